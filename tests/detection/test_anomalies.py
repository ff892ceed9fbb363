from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import grdpg_gpu as gg
from grdpg_gpu.detection import dirichlet, edge_rates
from grdpg_gpu.detection.calibration import EdgeScores, within_source_correlation
from grdpg_gpu.detection.edge_counts import CountModel
from grdpg_gpu.embedding.history import History
from grdpg_gpu.graph.events import Records
from grdpg_gpu.statistics.p_values import COMBINERS


@cache
def company(n_sources=200, n_targets=150, n_intruders=2, seed=0):
    log = gg.sample_enterprise(
        n_sources, n_targets, n_departments=3, n_intruders=n_intruders, reach=10, random_state=seed
    )
    return log, log.events


def test_intruders_come_first_with_the_edges_that_gave_them_away(backend):
    log, events = company()
    found = gg.anomalies(events, log.split, n_components=3, backend=backend)

    assert sorted(found.ranks_of(log.intruders)) == [1, 2] and found.calibrated
    assert found.backend == backend.name and len(found.sources) == 200
    attacks = set(zip(*(log.names[end] for end in log.attacks[1:]), strict=True))
    assert set(zip(found.edges.sources[:5], found.edges.targets[:5], strict=True)) <= attacks
    assert (np.diff(found.log_p_values) >= 0).all() and found.ranks_of(["C350"]).tolist() == [0]


def test_few_clean_hosts_raise_an_alarm():
    log, events = company(2000, 600, 0)
    assert 0.001 < np.mean(gg.anomalies(events, log.split).p_values < 0.01) <= 0.02


@pytest.mark.parametrize("model", ["embedding", "plain", "dirichlet"])
def test_a_scanner_first_seen_after_the_split_is_ranked(model):
    log, _ = company(n_intruders=0)
    times, sources, targets = map(np.concatenate, zip(*log.batches(), strict=True))
    scan = np.full(90, log.split + 5), np.full(90, 999), np.arange(300, 390)
    times, sources, targets = map(np.append, (times, sources, targets), scan)

    found = gg.anomalies(gg.Events.from_edges(sources, targets, times), log.split, model=model)

    assert (found.sources[0], found.is_new[0], found.n_new_edges[0]) == (999, True, 90)


@pytest.mark.parametrize("n_components", [None, 3])
def test_destination_p_values_are_their_definition(backend, n_components):
    random = np.random.default_rng(0)
    sources, times = random.integers(60, size=(2, 900))
    targets = 3 * (20 * random.random(900) ** 2).astype(int) + sources % 3
    whole = History.of(gg.Events.from_edges(sources, targets, times), backend, 0)
    earlier, later = whole.cut(whole.time_at(0.7))
    with backend.working("test"):
        rates = edge_rates.EdgeRates.of(earlier, whole, n_components)
        found = backend.to_host(rates.destination_p(later.rows, later.columns, 0.5))
        masses = backend.to_host(rates.totals(backend.xp.arange(60)))
        names = "tilts", "appeals", "activity", "gained", "present"
        host = SimpleNamespace(**{name: backend.to_host(getattr(rates, name)) for name in names})
        taken, known = (part.graph.to_scipy().toarray() + np.eye(60) for part in (whole, earlier))
        edges = list(zip(later.rows.tolist(), later.columns.tolist(), strict=True))
        left, right = map(backend.to_host, rates.factors) if n_components else np.zeros((2, 60, 1))

    def rate(tilts, appeals):
        w = rates.weights
        scores = (left @ right.T).clip(0) * (w[:2] @ tilts)
        return scores + np.outer(host.activity, w[2:6] @ appeals) + w[6] * taken.T

    dense, own = rate(host.tilts, host.appeals), 1 - 1 / host.gained.clip(1)
    without_own = rate(host.tilts * [own**0, own], host.appeals * [*[own**0] * 3, own])
    dense *= host.present
    chosen = host.appeals[0] + 1 / host.present.sum() if n_components else 1
    dense[known > 0] = 0
    assert_allclose(masses, dense.sum(axis=1), rtol=1e-4)
    expected = []
    for i, j in edges:
        dense[i, j] = without_own[i, j]
        oddness = dense[i] / chosen
        tied = np.isclose(oddness, oddness[j], rtol=1e-5, atol=0)
        expected.append(dense[i] @ np.where(tied, 0.5, oddness < oddness[j]) / dense[i].sum())
        dense[i, j] = 0
    assert_allclose(found, expected, rtol=1e-3)


def test_sampled_targets_give_nearly_the_exact_p_values(backend, monkeypatch):
    log, events = company()
    asked = {"n_components": 3, "calibrate": False, "backend": backend}
    exact = gg.anomalies(events, log.split, **asked).edges
    monkeypatch.setattr(edge_rates, "EXACT_TERMS", 0)
    monkeypatch.setattr(edge_rates, "_FEWEST_LANDMARKS", 100)
    sampled = gg.anomalies(events, log.split, **asked).edges
    p = [np.exp(e.log_p_values[np.argsort(e.sources + e.targets)]) for e in (exact, sampled)]
    assert 0 < np.mean(abs(p[0] - p[1])) < 0.06


@pytest.mark.parametrize("waiting_time", [False, True])
def test_p_values_are_uniform_when_the_model_is_true(waiting_time):
    random = np.random.default_rng(0)
    past = random.random((200, 150)) < random.uniform(0, 0.3, 150)
    waits = random.exponential(1e3 / np.outer(past.sum(1) + 0.5, past.sum(0) + 0.5))
    rows, columns = np.nonzero(past | (waits < 0.2))
    events = gg.Events.from_edges(
        rows, columns, np.where(past, -1, waits)[rows, columns], bipartite=True
    )

    found = gg.anomalies(events, 0, model="plain", waiting_time=waiting_time, randomized=True)

    assert stats.kstest(np.exp(found.edges.log_p_values), "uniform").pvalue > 0.01
    assert stats.kstest(found.p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("truth", [0, 0.3])
def test_the_correlation_of_a_sources_edges_is_recovered(truth):
    random = np.random.default_rng(0)
    rows = np.sort(random.integers(2000, size=9000))
    z = truth**0.5 * random.normal(size=2000)[rows] + (1 - truth) ** 0.5 * random.normal(size=9000)
    scores = EdgeScores(rows, None, None, stats.norm.logcdf(z), np.arange(2000))
    assert within_source_correlation(scores) == pytest.approx(truth, abs=0.03)


def test_targets_that_others_have_left_are_surprising():
    """Each target is in use for a while, and the intruder takes the favourites of the split."""
    random = np.random.default_rng(0)
    sources, times = random.integers(300, size=6000), random.uniform(0, 100, 6000)
    targets = (2 * times + random.uniform(0, 20, 6000)).astype(int)
    stale = np.setdiff1d(np.arange(120, 140), targets[sources == 7])[-8:]
    ends = map(np.append, (sources, targets, times), (np.full(8, 7), stale, np.full(8, 80)))
    found = gg.anomalies(gg.Events.from_edges(*ends, bipartite=True), 70)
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
    assert intruder == 0 and found.p_values[answerer] > 1e6 * found.p_values[intruder]


def test_dirichlet_p_values_are_their_definition(backend):
    random = np.random.default_rng(0)
    counts = random.poisson(3, (2, 12, 9)) * (random.random((2, 12, 9)) < 0.4)
    past, later = (Records(*np.nonzero(c), None, None, c[c > 0], None) for c in counts)
    alpha = dirichlet._concentration(np, counts[0].sum(0), (counts[0] > 0).sum(0))
    shares = (counts[0].sum(1) + 0.5) / (counts[0].sum() + 6)
    chances = (alpha * shares[:, None] + counts[0]) / (alpha + counts[0].sum(0))
    ends = zip(later.rows, later.columns, strict=True)
    mid_p = np.array(
        [chances[:, j] @ (1 + np.sign(chances[i, j] - chances[:, j])) / 2 for i, j in ends]
    )
    assert_allclose(
        np.exp(dirichlet.dirichlet_log_p(backend, past, later, (12, 9), 0.5)),
        1 - (1 - mid_p) ** later.counts,
    )


def test_volume_p_values_are_poisson_mid_p_values_that_never_underflow():
    counts = np.append(np.random.default_rng(0).poisson(3, 500), [900, 901])
    means, log_p = CountModel().test(np.ones(502), None, counts)
    assert means[0] == pytest.approx(3, rel=0.1)
    expected = stats.poisson.sf(counts, means) + stats.poisson.pmf(counts, means) / 2
    assert_allclose(np.exp(log_p[:500]), expected[:500], rtol=1e-3)
    assert -np.inf < log_p[-1] < log_p[-2] < -3000


@pytest.mark.parametrize("combiner", COMBINERS)
def test_a_source_gets_the_combination_of_its_edges(combiner):
    log, events = company()
    found = gg.anomalies(events, log.split, model="plain", combiner=combiner)
    own = found.edges.log_p_values[found.edges.sources == found.sources[0]]
    assert found.log_p_values[0] == pytest.approx(gg.combine(own, combiner))
    assert found.log_p_bounds is None or found.log_p_bounds[0] > found.log_p_values[0]


@pytest.mark.parametrize("asked", [{}, {"waiting_time": True}, {"model": "dirichlet"}])
@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=12), st.booleans(), st.booleans())
def test_tiny_logs_rank_every_source(asked, rows, directed, bipartite):
    rows = [*rows, (0, 1, 0), (0, 1, 4)]
    events = gg.Events.from_edges(*np.array(rows).T, directed=directed, bipartite=bipartite)
    found = gg.anomalies(events, 2, **asked)
    assert (found.log_p_values <= 0).all() and np.isfinite(found.log_p_values).all()
    assert set(found.sources) >= {a for a, b, _ in rows if a != b}


@pytest.mark.parametrize(
    ("split", "asked", "message"),
    [
        (0, {}, "Nothing comes before.*runs from 0 to"),
        (10**9, {}, "Nothing comes after"),
        ("2024-01-01", {}, "plain number"),
        (9000, {"combiner": "mean"}, "fisher"),
        (9000, {"model": "dirichlet", "volume": True}, "no waiting times"),
        (9000, {"model": "plain", "n_components": 2}, "dimension"),
    ],
)
def test_bad_requests_are_refused(split, asked, message):
    with pytest.raises(gg.InputError, match=message):
        gg.anomalies(company()[1], split, **asked)


def test_a_handful_of_clean_sources_raises_few_alarms():
    """Each has good days and bad, which ten sources are too few to measure well."""
    random, p_values, popularity = np.random.default_rng(5), [], 1 / np.arange(50, 2050)
    for _ in range(40):
        counts = random.poisson(random.lognormal(4, 0.5, (10, 1)) * random.gamma(5, 0.2, (10, 4)))
        sources, days = np.divmod(np.arange(40).repeat(counts.ravel()), 4)
        targets = random.choice(2000, len(days), p=popularity / popularity.sum())
        log = gg.Events.from_edges(
            sources, targets, days + random.random(len(days)), bipartite=True
        )
        p_values.append(gg.anomalies(log, 3, n_components=2).p_values)
    assert np.mean(np.array(p_values) < 0.01) <= 0.02


def test_the_dirichlet_model_is_calibrated_and_keeps_its_order():
    log, events = company(2000, 600, 0)
    found, raw = (
        gg.anomalies(events, log.split, model="dirichlet", calibrate=c) for c in (None, False)
    )
    assert 0.002 < np.mean(found.p_values < 0.01) < 0.02 and np.mean(raw.p_values < 0.01) > 0.1
    assert found.calibrated and (found.sources[:500] == raw.sources[:500]).all()
