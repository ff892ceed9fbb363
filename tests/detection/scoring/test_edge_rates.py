import numpy as np
import pytest
from numpy.testing import assert_allclose

from grdpg_gpu.detection.scoring import edge_rates
from grdpg_gpu.detection.scoring.edge_rates import MIXTURE, POPULARITY, EdgeRates
from grdpg_gpu.graph.pair_set import PairSet


def made(backend, n, *, plain=False, in_context=False):
    """Rates among n hosts and one never seen, the dense graph, and some new edges in order."""
    random = np.random.default_rng(0)
    known = (random.random((n + 1, n + 1)) < random.uniform(0.02, 0.3, n + 1)) & ~np.eye(
        n + 1, dtype=bool
    )
    known[n] = known[:, n] = False
    new = (random.random(known.shape) < 2 / n) & ~known & ~np.eye(n + 1, dtype=bool)
    factors = random.normal(0, 0.2, (2, n + 1, 3)).astype(np.float32) * (not plain)
    factors[:, n] = 0
    rates = EdgeRates(
        backend,
        PairSet.of(backend, *map(backend.asarray, np.nonzero(known)), known.shape),
        backend.asarray(random.uniform(0, 5, known.sum()), np.float32),
        5,
        not plain,
        False,
        tuple(map(backend.asarray, factors)),
        backend.asarray(new.sum(axis=0) * (np.arange(n + 1) < n), float) if in_context else None,
        plain,
        0,
    )
    return rates, known, factors, np.nonzero(new)


@pytest.mark.parametrize("in_context", [False, True])
def test_destination_p_values_are_their_definition(backend, in_context):
    with backend.working("test"):
        rates, known, factors, (rows, columns) = made(backend, 60, in_context=in_context)
        ends = map(backend.asarray, (rows, columns))
        found = backend.to_host(rates.destination_p(MIXTURE, *ends, None, 0.5))
        masses = MIXTURE @ backend.to_host(rates.masses(backend.xp.arange(61)))
        parts = rates.tilts, rates.appeals, rates.discoveries, rates.intruders_choice
        tilts, appeals, discoveries, choices = map(backend.to_host, parts)
    activity, w = known.sum(axis=1) + 0.5, MIXTURE

    def dense(share):
        scores = (factors[0] @ factors[1].T).clip(0) * (w[0] * tilts[0] + w[1] * tilts[1] * share)
        appeal = w[2:5] @ appeals[:3] + w[5] * appeals[3] * share
        rates = scores + np.outer(activity, appeal) + w[8] * known.T
        rates[known | np.eye(61, dtype=bool)] = 0
        rates[:, 60] = w[6] * activity + w[7] * discoveries
        return rates

    own = dense(1 - 1 / np.bincount(columns, minlength=61).clip(1) if in_context else 1)
    assert_allclose(masses, dense(1).sum(axis=1), rtol=1e-4)
    expected = []
    for i, j, row in zip(rows, columns, dense(1)[rows], strict=True):
        row[j] = own[i, j]
        oddness = row / np.append(choices[:60], 0.03)
        tied = np.isclose(oddness, oddness[j], rtol=1e-5, atol=0)
        expected.append(row @ np.where(tied, 0.5, oddness < oddness[j]) / row.sum())
    assert_allclose(found, expected, rtol=1e-3)


def test_plain_edges_take_their_targets_in_turn(backend):
    with backend.working("test"):
        rates, known, _, (rows, columns) = made(backend, 60, plain=True)
        times = np.random.default_rng(1).random(len(rows))
        ends = map(backend.asarray, (rows, columns, times))
        found = backend.to_host(rates.destination_p(POPULARITY, *ends, 0.5))
    appeal = (known.sum(axis=0) + 0.5) * ~(known | np.diag(np.arange(61) < 60))
    for edge in np.argsort(times):
        row, j = appeal[rows[edge]], columns[edge]
        mid_p = row @ (1 + np.sign(row[j] - row)) / 2 / row.sum()
        assert found[edge] == pytest.approx(mid_p, rel=1e-2)
        row[j] *= j == 60


def test_sampled_targets_give_nearly_the_exact_p_values(backend, monkeypatch):
    def p_values():
        with backend.working("test"):
            rates, *_, ends = made(backend, 600)
            return backend.to_host(
                rates.destination_p(MIXTURE, *map(backend.asarray, ends), None, 0.5)
            )

    exact = p_values()
    monkeypatch.setattr(edge_rates, "EXACT_TERMS", 0)
    assert 0 < np.mean(abs(exact - p_values())) < 0.03
