import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import grdpg_gpu as gg
from grdpg_gpu.statistics.p_values import COMBINERS
from tests.detection.logs import DAY, company, days, scan


def test_intruders_come_first_with_the_edges_that_gave_them_away(backend):
    log = company(n_intruders=2)
    found = gg.anomalies(log.events, log.split, n_components=3, backend=backend)

    assert sorted(found.ranks_of(log.intruders)) == [1, 2] and found.calibrated
    assert found.backend == backend.name and len(found.sources) == 200
    attacks = set(zip(*(log.names[end] for end in log.attacks[1:]), strict=True))
    assert set(zip(found.edges.sources[:5], found.edges.targets[:5], strict=True)) <= attacks
    assert (np.diff(found.log_p_values) >= 0).all() and found.ranks_of(["C350"]).tolist() == [0]


def test_only_the_embedding_sees_that_popular_servers_are_of_other_departments():
    log = gg.sample_enterprise(1000, 500, n_departments=5)
    ranks = [
        gg.anomalies(log.events, log.split, model=m).ranks_of(log.intruders)
        for m in ("embedding", "popularity")
    ]
    assert max(ranks[0]) <= 5 < np.median(ranks[1])


def test_few_clean_hosts_raise_an_alarm():
    log = company(2000, 600)
    found = gg.anomalies(log.events, log.split)
    assert 0.001 < np.mean(found.p_values < 0.01) <= 0.02
    # No popular server is taken for flooded, which would leave its pairs unlearned.
    assert found.n_new_edges.sum() == (log.events.pairs().first >= log.split).sum()


def test_seventy_percent_of_a_month_is_its_twenty_first_day():
    log = company(n_intruders=2)
    found = gg.anomalies(log.events, "70%")
    assert (
        found.split / DAY == pytest.approx(21, abs=0.2) and max(found.ranks_of(log.intruders)) == 2
    )


def test_a_day_is_ranked_as_the_detector_ranks_it():
    once = gg.anomalies(days(0, 22), 21 * DAY)
    daily = gg.Detector().fit(days(0, 21)).score(days(21, 22))
    ours = once.log_p_values[once.ranks_of(daily.sources) - 1]
    np.testing.assert_allclose(ours, daily.log_p_values, atol=0.1)


@pytest.mark.parametrize("model", ["embedding", "popularity", "plain", "dirichlet"])
def test_a_scanner_first_seen_after_the_split_is_ranked(model):
    sweep = "new", company().names[250:340], 21 * DAY + 5
    found = gg.anomalies(days(0, 30, sweep), 21 * DAY, model=model)
    assert (found.sources[0], found.is_new[0], found.n_new_edges[0]) == ("new", True, 90)


@pytest.mark.parametrize("model", ["embedding", "plain", "dirichlet"])
def test_ignored_hosts_and_pairs_are_not_tested(model):
    log = days(0, 23, scan(22, 90), scan(22, 90, "C6"))
    ignore = ["C5", *(("C6", f"X{i}") for i in range(89))]
    found = gg.anomalies(log, 22 * DAY, model=model, ignore=ignore)
    assert found.ranks_of(["C5"]).tolist() == [0] and found.ranks_of(["C6"]) > 0
    assert [name for name in found.edges.targets if name[0] == "X"] == ["X89"]


@pytest.mark.parametrize("waiting_time", [False, True])
def test_p_values_are_uniform_when_the_model_is_true(waiting_time):
    random = np.random.default_rng(0)
    past = random.random((200, 150)) < random.uniform(0, 0.3, 150)
    waits = random.exponential(1e3 / np.outer(past.sum(1) + 0.5, past.sum(0) + 0.5))
    rows, columns = np.nonzero(past | (waits < 0.2))
    times = np.where(past, -1, waits)[rows, columns]
    events = gg.Events.from_edges(rows, columns, times, bipartite=True)

    found = gg.anomalies(events, 0, model="plain", waiting_time=waiting_time, randomized=True)

    assert stats.kstest(np.exp(found.edges.log_p_values), "uniform").pvalue > 0.01
    assert stats.kstest(found.p_values, "uniform").pvalue > 0.01


def test_targets_that_others_have_left_are_surprising():
    """Each target is in use for a while, and the intruder takes the favourites of the split."""
    random = np.random.default_rng(0)
    sources, times = random.integers(300, size=6000), random.uniform(0, 100, 6000)
    targets = (2 * times + random.uniform(0, 20, 6000)).astype(int)
    stale = np.setdiff1d(np.arange(120, 140), targets[sources == 7])[-8:]
    planted = np.full(8, 7), stale, np.full(8, 80)
    sources, targets, times = map(np.append, (sources, targets, times), planted)
    events = gg.Events.from_edges(sources, targets, times * DAY, bipartite=True)
    found = gg.anomalies(events, 70 * DAY)
    assert found.sources[0] == 7 and set(found.edges.targets[:8]) == set(stale)


def test_a_host_that_answers_its_callers_is_not_an_intruder():
    random = np.random.default_rng(0)
    busy = random.pareto(2, 400) + 0.2
    askers, times = random.integers(400, size=4000), random.uniform(0, 100, 4000)
    asked = random.choice(400, 4000, p=busy / busy.sum())
    strangers, late = random.permutation(400)[:20], np.full(20, 80)
    sources = np.concatenate([askers, asked, strangers, np.full(20, 500), np.full(20, 501)])
    targets = np.concatenate([asked, askers, np.full(20, 500), strangers, strangers])
    times = np.concatenate([times, times + 0.1, late, late + 1, late + 1])
    found = gg.anomalies(gg.Events.from_edges(sources, targets, times), 70)
    answerer, intruder = found.ranks_of([500, 501]) - 1
    assert intruder == 0 and found.p_values[answerer] > 1e3 * found.p_values[intruder]


@pytest.mark.parametrize("combiner", COMBINERS)
def test_a_source_gets_the_combination_of_its_edges(combiner):
    log = company(n_intruders=2)
    found = gg.anomalies(log.events, log.split, model="plain", combiner=combiner)
    own = found.edges.log_p_values[found.edges.sources == found.sources[0]]
    assert found.log_p_values[0] == pytest.approx(gg.combine(own, combiner))
    assert found.log_p_bounds is None or found.log_p_bounds[0] > found.log_p_values[0]


@pytest.mark.parametrize(
    "asked",
    [{}, {"waiting_time": True}, {"model": "dirichlet"}, {"model": "plain", "volume": True}],
)
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=12), st.booleans(), st.booleans())
def test_tiny_logs_rank_every_source(asked, rows, directed, bipartite):
    rows = [*rows, (0, 1, 0), (0, 1, 4)]
    events = gg.Events.from_edges(*np.array(rows).T, directed=directed, bipartite=bipartite)
    found = gg.anomalies(events, 2, **asked)
    assert (found.log_p_values <= 0).all() and np.isfinite(found.log_p_values).all()
    assert (
        set(found.to_frame().source) >= {a for a, b, _ in rows if a != b} and not found.calibrated
    )


@pytest.mark.parametrize(
    ("split", "asked", "message"),
    [
        (0, {}, "Nothing comes before.*runs from 0 to"),
        (10**9, {}, "Nothing comes after"),
        ("2024-01-01", {}, "plain number"),
        (9000, {"combiner": "mean"}, "fisher"),
        (9000, {"model": "dirichlet", "volume": True}, "no waiting times"),
        (9000, {"model": "plain", "n_components": 2}, "dimension"),
        (9000, {"ignore": [("a", "b", "c")]}, "pairs"),
    ],
)
def test_bad_requests_are_refused(split, asked, message):
    with pytest.raises(gg.InputError, match=message):
        gg.anomalies(company().events, split, **asked)


def test_a_handful_of_clean_sources_raises_few_alarms():
    """Each has good days and bad, which ten sources are too few to measure well."""
    random, p_values, popularity = np.random.default_rng(5), [], 1 / np.arange(50, 2050)
    for _ in range(25):
        counts = random.poisson(random.lognormal(4, 0.5, (10, 1)) * random.gamma(5, 0.2, (10, 4)))
        sources, days = np.divmod(np.arange(40).repeat(counts.ravel()), 4)
        targets = random.choice(2000, len(days), p=popularity / popularity.sum())
        log = gg.Events.from_edges(
            sources, targets, days + random.random(len(days)), bipartite=True
        )
        p_values.append(gg.anomalies(log, 3, n_components=2).p_values)
    assert np.mean(np.array(p_values) < 0.01) <= 0.02


def test_a_log_that_changes_its_ways_is_not_called_calibrated():
    hosts = company().names[:40]
    found = gg.anomalies(days(0, 22, (np.tile(hosts, 3000), "C203", 21 * DAY + 9)), 21 * DAY)
    assert not found.calibrated and "not rates of false alarm" in found.notes[0]


def test_a_result_is_a_plain_value():
    found = gg.anomalies(days(0, 23, scan(22, 90)), 22 * DAY)
    for twin in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found)):
        assert twin.to_frame().equals(found.to_frame())
