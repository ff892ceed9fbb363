"""Each kind of attack is found and explained, and none spoils the scores of other hosts."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.graph.events import Outcome
from tests.detection.logs import (
    DAY,
    at,
    busiest_pair,
    company,
    days,
    events_of,
    flood,
    log_p_of,
    row_of,
    rows_of,
    scan,
    strangers,
)

TODAY = 22
_FITTED = {}


@pytest.fixture
def detector(backend):
    """Scoring does not change it, so tests can share it."""
    if backend not in _FITTED:
        _FITTED[backend] = fitted(backend)
    return _FITTED[backend]


def fitted(backend, *extras):
    return gg.Detector(n_components=3, backend=backend).fit(days(0, TODAY, *extras))


def today(*extras):
    return days(TODAY, TODAY + 1, *extras)


def unvisited(host):
    """Servers that this host never contacts, from the least popular."""
    sources, targets, _ = rows_of()
    names, counts = np.unique(targets, return_counts=True)
    return [name for name in names[counts.argsort()] if name not in set(targets[sources == host])]


def test_an_event_scores_the_same_alone_as_in_its_day(detector):
    whole = detector.score(today(scan(TODAY, 300), flood(TODAY, 300)))
    ordinary = np.flatnonzero(np.isin(whole.edges.sources, company().names[10:200]))[::4]
    alone = [
        detector.score(events_of([field[[edge]] for field in whole.edges[1:4]]))
        for edge in ordinary
    ]
    edges = [result.edges.log_p_values[0] for result in alone]
    assert_allclose(edges, whole.edges.log_p_values[ordinary], rtol=1e-3)
    assert len(alone) >= 5 and sum(result.p_values[0] < 0.01 for result in alone) <= 1


def test_a_scan_in_the_past_leaves_the_next_day_as_it_was(backend, detector):
    day = today(("C7", unvisited("C7")[:5], at(TODAY, 5)))
    clean, dirty = detector.score(day), fitted(backend, scan(TODAY - 1, 3000)).score(day)
    assert_allclose(log_p_of(dirty, clean.sources), clean.log_p_values, atol=0.3, rtol=0.1)
    assert dirty.sources[0] == "C7" and dirty.calibrated


@pytest.mark.parametrize("attack", [scan, flood])
def test_an_attack_on_the_scored_day_leaves_the_others_as_they_were(detector, attack):
    clean, dirty = detector.score(today()), detector.score(today(attack(TODAY, 2000)))
    others = np.setdiff1d(clean.sources, ["C5"])
    assert_allclose(log_p_of(dirty, others), log_p_of(clean, others), atol=0.05)


def test_names_that_only_the_scored_day_has_do_not_thin_the_calibration():
    clean, dirty = (
        gg.anomalies(days(0, 23, *x), 22 * DAY, model="popularity")
        for x in ([], [flood(22, 30_000)])
    )
    assert_allclose(log_p_of(dirty, clean.sources), clean.log_p_values, atol=0.05)


def burst(day, count):
    return *busiest_pair(), at(day, 10 * count)


@pytest.mark.parametrize(
    ("attack", "kind"), [(scan, "many_partners"), (flood, "flood"), (burst, "bu")]
)
def test_an_attack_on_three_days_is_still_one_on_the_fourth(backend, attack, kind):
    learned = fitted(backend, *(attack(TODAY - ago, 2000) for ago in (1, 2, 3)))
    first = learned.score(today(attack(TODAY, 2000))).to_frame().iloc[0]
    assert first.p_value < 1e-3 and kind in first.evidence


def test_a_new_daily_habit_is_normal_after_a_week():
    learned = fitted("cpu", *(scan(TODAY - ago, 300) for ago in range(1, 9)))
    assert log_p_of(learned.score(today(scan(TODAY, 300))), ["C5"]) > np.log(0.01)


def test_a_flood_is_one_incident_and_its_target_ranks_first(detector):
    bystander = "lone", "C205", TODAY * DAY + 100
    found = detector.score(today(flood(TODAY, 2000), [[x] for x in bystander]))
    table = found.to_frame()
    members = table[table.incident == "C205"]
    assert set(members.source) == set(strangers(2000, "S")) and (members.p_value < 0.5).sum() == 1
    assert (table.evidence[0], table.observed[0], table.partners[0]) == ("flood", 2000, "C205")
    assert found.targets.targets[0] == "C205" and len(found.alerts().sources) < 8


def test_hosts_that_answer_a_scan_do_not_alert(detector):
    servers = company().names[200:240]
    found = detector.score(
        today(("new", servers, at(TODAY, 40)), (servers, "new", at(TODAY, 40) + 1))
    )
    assert found.sources[0] == "new" and log_p_of(found, servers).min() > np.log(0.001)


def test_a_target_never_seen_is_as_odd_as_the_rarest_known_one(detector):
    found = [
        detector.score(today(("C5", targets, at(TODAY, 3))))
        for targets in (strangers(3), unvisited("C5")[:3])
    ]
    unseen, rare = (x.edges.log_p_values[x.edges.sources == "C5"][:3] for x in found)
    assert unseen.max() <= rare.min() and found[0].sources[0] == "C5"
    assert "unseen_target" in row_of(found[0], "C5").evidence


def test_a_burst_on_a_known_pair_ranks_first_and_explains_itself(detector):
    source, target = busiest_pair()
    row = detector.score(events_of((source, target, at(TODAY, 100_000)))).to_frame().iloc[0]
    assert (row.observed, row.events, row.new_edges, row.alerted_before) == (100_000, 100_000, 0, 0)
    assert (row.first_time, row.last_time) == (at(TODAY)[0], at(TODAY)[0] + 599)
    assert row.explanation.startswith(f"{source} sent 100,000 events") and row.partners == target
    assert detector.score(today(burst(TODAY, 10_000))).sources[0] == source and row.usual < 500


def test_a_host_never_seen_is_evidence_in_itself(detector):
    found = detector.score(today(("new", busiest_pair()[1], at(TODAY))))
    row = row_of(found, "new")
    assert row["rank"] <= 5 and row.new_host and row.evidence.startswith("new_host")


def test_a_server_that_always_has_many_new_clients_is_not_flooded():
    crowds = [(strangers(200, f"{day}-"), "web", at(day, 200)) for day in range(TODAY + 1)]
    found = fitted("cpu", *crowds[:-1]).score(today(crowds[-1]))
    assert found.to_frame().incident.isna().all() and len(found.alerts().sources) < 8


def with_outcome(events, source, outcome):
    chosen = events.nodes[events.records.rows] == source
    chosen &= events.records.first % DAY == at(0)[0]
    return replace(events, outcomes=np.where(chosen, outcome, Outcome.SUCCESS).astype(np.int8))


def test_failures_are_told_from_successes(backend):
    targets = unvisited("C5")[:12]
    tried = with_outcome(today(("C5", targets, at(TODAY))), "C5", Outcome.FAILURE)
    detector = fitted(backend)
    found = detector.score(tried)
    assert found.sources[0] == "C5" and row_of(found, "C5").evidence.startswith("refusals")
    assert not set(found.edges.targets[found.edges.sources == "C5"]) & set(targets)

    entered = detector.update(tried).score(events_of(("C5", targets[:1], at(TODAY + 1))))
    assert entered.n_new_edges.tolist() == [1]


def test_a_logoff_is_no_new_edge(detector):
    left = with_outcome(events_of((["C5", "C6"], "new", at(TODAY))), "C5", Outcome.LOGOFF)
    assert detector.score(left).sources.tolist() == ["C6"]
