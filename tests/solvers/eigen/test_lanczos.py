"""Lanczos on planted spectra, at the block widths and overheads of every kind of device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from grdpg_gpu import Graph, embed
from grdpg_gpu.backends.protocol import SolverAdvice
from grdpg_gpu.errors import ConvergenceError
from grdpg_gpu.solvers.eigen import lanczos
from grdpg_gpu.solvers.eigen.filters import Chebyshev
from grdpg_gpu.solvers.eigen.problem import Eigenproblem
from grdpg_gpu.solvers.eigen.solve import eigenpairs
from tests.solvers.eigen.planted_spectra import NOISE, Diagonal, check

PACES = [
    SolverAdvice(2, 0.3),
    SolverAdvice(4, 1),
    SolverAdvice(16, 1),
    SolverAdvice(16, 5),
    SolverAdvice(32, 5),
]


@given(
    st.lists(st.sampled_from([-40, -3, -1.5, 1.01, 1.5, 3, 3.001, 1000]), max_size=12),
    st.integers(1, 14),
    st.sampled_from(PACES),
    st.sampled_from(["magnitude", "largest", "smallest"]),
)
def test_outliers_over_noise(outliers, count, advice, order):
    check(np.concatenate([outliers, NOISE[::3] * 0.9 + 0.05]), count, advice, order)


@pytest.mark.parametrize("seed", range(15, 25))
def test_copies_survive_a_change_of_filter(seed):
    path = 1 + np.cos(np.linspace(0, np.pi, 244))
    values = np.concatenate([[2.0] * 5, path, np.linspace(0.5, 1.5, 285)])
    found, _ = eigenpairs(
        Diagonal(values), Eigenproblem(14, "magnitude", 1e-4), dtype=np.float64, seed=seed
    )
    assert_allclose(found.values, np.sort(values)[::-1][:14], rtol=2e-4)


def test_eigenvalues_far_closer_than_the_tolerance_are_not_told_apart():
    path = 2 * np.cos(np.linspace(0, np.pi, 12_000))
    assert check(path, 4, SolverAdvice(2, 3)).n_products < len(path)


@pytest.mark.parametrize("degree", [1, 3, 8])
def test_the_filter_is_a_chebyshev_polynomial(degree):
    operator = Diagonal(np.linspace(-3, 4, 50))
    ones, out, scratch = np.ones((3, 1, 50))
    Chebyshev(degree, 0.5, 2).apply(operator, ones, out, scratch, ones[:0])
    assert_allclose(out[0], np.polynomial.Chebyshev.basis(degree)((operator.values - 0.5) / 2))


def test_running_out_of_steps_is_an_error(monkeypatch):
    monkeypatch.setattr(lanczos, "MAX_STEPS", 12)
    with pytest.raises(ConvergenceError, match=r"has not converged after 1\d products"):
        eigenpairs(Diagonal(NOISE), Eigenproblem(3, "magnitude", 1e-4))


@pytest.mark.parametrize(("width", "n_groups"), [(16, 20), (32, 40)])
def test_a_wide_block_breaks_down_among_twin_nodes(backend, width, n_groups, monkeypatch):
    """Twins round alike, so the rounding error of a product has a low rank too."""
    for seed in range(8):
        random = np.random.default_rng(seed)
        groups = random.integers(n_groups, size=300)
        joined = np.triu(random.random((n_groups, n_groups)) < 0.5)
        adjacency = (joined | joined.T)[groups][:, groups].astype(float)
        graph = Graph.from_matrix(adjacency, backend=backend)
        monkeypatch.setattr(type(graph.layout), "solver_advice", lambda *_: SolverAdvice(width, 1))
        expected = np.sort(abs(np.linalg.eigvalsh(adjacency)))[::-1][:3]
        assert_allclose(abs(embed(graph, 3).eigenvalues), expected, rtol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_a_tight_cluster_wider_than_the_block_is_found_whole(seed):
    random = np.random.default_rng(seed)
    cluster = 1.2 * (1 + 10 ** random.uniform(-4, -2.3) * random.random(6))
    check(np.concatenate([cluster, [1.01], NOISE[::4]]), 7, SolverAdvice(4, 1), seed=seed)


@pytest.mark.parametrize("value", [-0.5, 0.5])
def test_a_filter_damps_nothing_that_comes_before_the_last_value(value):
    problem = Eigenproblem(3, "magnitude", 1e-2)
    edges = problem.interval(value, 0)[1] * np.array([-1, 1])
    assert problem.keys(edges).max() == pytest.approx(problem.keys(np.array(value)))
