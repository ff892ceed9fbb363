"""The wide solver: on planted spectra, on each matrix of a graph, and where it hands over."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.blocks import finish_product, widened
from grdpg_gpu.backends.protocol import SolverAdvice
from grdpg_gpu.solvers.eigen.correction import CorrectedBlock
from grdpg_gpu.solvers.eigen.problem import Eigenproblem
from grdpg_gpu.solvers.eigen.solve import eigenpairs
from grdpg_gpu.solvers.operators import BlockOperator, SolverState
from tests.planted import block_graph
from tests.solvers.eigen.planted_spectra import NOISE, Diagonal, check

WIDE = SolverAdvice(16, 5, wide=True)
RATES = [[1, 9, 1], [9, 1, 1], [1, 1, 9]]


@pytest.fixture
def wide(monkeypatch):
    monkeypatch.setenv("GRDPG_SOLVER", "subspace")


@pytest.mark.parametrize(("degree", "center"), [(2, 0), (5, 0), (6, -0.5)])
def test_the_correction_applies_a_chebyshev_polynomial_and_keeps_exact_residuals(degree, center):
    values = np.linspace(-2, 1.6, 200)
    operator, state = Diagonal(values), SolverState(iter([1]), print)
    block = CorrectedBlock(operator.space, operator.block_operator(16, float), 16, float, state)
    block.start()
    shifts = np.linspace(1.5, 2, 16)
    block.rotate(np.eye(16), shifts)
    polynomial = np.polynomial.Chebyshev.basis(degree, [center - 1.5, center + 1.5])
    expected = block.vectors * polynomial(values) / polynomial(shifts)[:, None]

    block.filter(degree, center, 1.5)

    assert_allclose(block.vectors, expected, atol=0.03 * max(1, abs(expected).max()))
    assert_allclose(block.stacked[16:], (values - shifts[:, None]) * block.vectors, atol=1e-12)
    assert state.n_passes == 1 + degree


@given(
    st.lists(st.sampled_from([-40, -3, -1.5, -1.01, 1.01, 1.5, 3, 3.001, 1000]), max_size=20),
    st.integers(1, 18),
    st.sampled_from([NOISE[::3], np.zeros(500), np.repeat([1.0, -1, 0.3], 170)]),
)
def test_outliers_over_any_bulk(outliers, count, bulk):
    check(np.concatenate([outliers, bulk, np.linspace(0.1, 0.9, 20)]), count, WIDE)


@pytest.mark.parametrize("order", ["largest", "smallest"])
def test_either_end_of_a_semidefinite_matrix(order):
    values = np.concatenate([[0.1, 0.2, 0.2, 3.8, 3.8, 3.9], NOISE + 2])
    assert check(values, 3, WIDE, order).method == "subspace"


def test_every_copy_is_found_and_the_positive_ones_win_a_tie():
    values = np.concatenate([[3.0] * 5, [-2.0] * 4, [1.9999] * 4, NOISE])
    found, record = eigenpairs(Diagonal(values, WIDE), Eigenproblem(10, "magnitude", 1e-4))
    assert record.method == "subspace"
    assert_allclose(found.values, [3] * 5 + [1.9999] * 4 + [-2], rtol=1e-5)


@pytest.mark.parametrize("hidden", [-1.05, 1.05])
def test_one_value_behind_thousands_of_copies_is_not_missed(hidden):
    check(np.concatenate([[hidden], np.ones(3000), np.zeros(1000)]), 4, WIDE)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("outliers", [[], [5, -2, 1.05], [-1.04]])
def test_all_values_above_a_floor_and_no_others(outliers, seed):
    values = np.concatenate([outliers, np.tile(NOISE, 4)])
    problem = Eigenproblem(20, "magnitude", 1e-2, 1.02, 1.02, widest_tie=2e-3)
    found, record = eigenpairs(Diagonal(values, WIDE), problem, seed=seed)
    assert record.method == "subspace"
    assert_allclose(found.values, outliers, rtol=1e-2)


def test_residuals_are_measured_and_not_taken_on_trust(monkeypatch):
    values = np.concatenate([[3, 2.5, -2], NOISE])

    def coupled(x, out, terms):
        x = widened(x)
        neighbours = np.roll(x, 1, axis=0) + np.roll(x, -1, axis=0)
        finish_product(values[:, None] * x + 0.01 * neighbours, out, terms)

    monkeypatch.setattr(Diagonal, "block_operator", lambda *_: BlockOperator(coupled, None))
    assert check(values, 3, WIDE).method == "lanczos"


def dense_matrix(adjacency, matrix):
    rows, columns = adjacency.sum(axis=1), adjacency.sum(axis=0)
    if matrix in ("adjacency", "laplacian"):
        return adjacency if matrix == "adjacency" else np.diag(rows) - adjacency
    added = matrix == "regularized"
    left, right = (np.where(d > 0, d + added * d.mean(), np.inf) ** -0.5 for d in (rows, columns))
    scaled = left[:, None] * adjacency * right
    return np.diag(rows > 0) - scaled if matrix == "normalized-laplacian" else scaled


@pytest.mark.parametrize(
    "matrix", ["adjacency", "normalized", "regularized", "laplacian", "normalized-laplacian"]
)
def test_every_matrix_of_a_weighted_graph_with_an_isolated_node(backend, wide, matrix):
    rates = np.eye(3) + 0.03 if matrix.endswith("laplacian") else RATES
    adjacency = np.pad(block_graph([100] * 3, rates, 24)[0].toarray(), (0, 1))
    adjacency = adjacency * (3 + np.add.outer(*[np.arange(301) % 2] * 2))
    count = 3 + matrix.endswith("laplacian")

    found = gg.embed(adjacency, count, matrix=matrix, scaled=False, backend=backend)

    dense, u, values = dense_matrix(adjacency, matrix), found.positions, found.eigenvalues
    exact = np.linalg.eigvalsh(dense)
    exact = exact if matrix.endswith("laplacian") else exact[np.argsort(-abs(exact))]
    assert found.convergence.method == "subspace"
    assert_allclose(values, exact[:count], rtol=1e-5, atol=1e-12)
    assert_allclose(u.T @ u, np.eye(count), atol=1e-4)
    assert (np.linalg.norm(dense @ u - u * values, axis=0) <= 1e-4 * abs(values) + 1e-5).all()


@pytest.mark.parametrize(("matrix", "size"), [("adjacency", 80), ("regularized", 130)])
def test_singular_triplets_from_either_side(backend, wide, matrix, size):
    adjacency = block_graph([100] * 3, RATES, 24, right_sizes=[size] * 3)[0].toarray()

    found = gg.embed(adjacency, 3, matrix=matrix, scaled=False, backend=backend)

    dense, values = dense_matrix(adjacency, matrix), found.eigenvalues
    assert found.convergence.method == "subspace"
    assert_allclose(values, np.linalg.svd(dense, compute_uv=False)[:3], rtol=1e-5)
    u, v = found.positions, found.right_positions
    assert (np.linalg.norm(dense @ v - u * values, axis=0) <= 1e-4 * values).all()
    assert (np.linalg.norm(dense.T @ u - v * values, axis=0) <= 1e-4 * values).all()


def test_one_seed_gives_the_same_bits(backend, wide):
    adjacency = block_graph([100] * 3, RATES, 24)[0]
    first, second = (gg.embed(adjacency, 3, backend=backend) for _ in range(2))
    assert first.convergence.method == "subspace"
    assert_array_equal(first.positions, second.positions)


def test_flat_and_low_rank_spectra_go_to_lanczos_early():
    """Within 1.3 times the passes that Lanczos makes alone, in blocks of 64 bytes."""
    path = 2 * np.cos(np.arange(1, 101) * np.pi / 101)
    grid, cliques = np.add.outer(path, path).ravel(), np.repeat([49.0, -1], [100, 4900])
    for values, most_passes in ((grid, 1.3 * 198), (cliques, 1.3 * 26)):
        record = check(values, 8, WIDE)
        assert record.method == "lanczos"
        assert record.n_passes <= most_passes


def test_a_star_costs_one_wide_pass(backend, monkeypatch):
    star = sp.csr_array((np.ones(400), (np.zeros(400, int), np.arange(1, 401))), (401, 401))
    n_passes = []
    for solver in ("lanczos", "subspace"):
        monkeypatch.setenv("GRDPG_SOLVER", solver)
        found = gg.embed(star + star.T, 4, backend=backend)
        assert_allclose(found.eigenvalues, [20, -20, 0, 0], rtol=1e-5)
        n_passes.append(found.convergence.n_passes)
    assert n_passes[1] <= n_passes[0] + 2


def test_an_unknown_solver_is_refused(monkeypatch):
    monkeypatch.setenv("GRDPG_SOLVER", "arnoldi")
    with pytest.raises(gg.InputError, match="subspace or lanczos, not 'arnoldi'"):
        gg.embed(np.ones((4, 4)), 1)
