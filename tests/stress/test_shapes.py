"""Graphs of the shapes that stall eigensolvers, against closed forms. Each has a full-size twin."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.solvers.eigen import shift_invert

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("error")]


def sizes(quick, full):
    return pytest.mark.parametrize("size", [quick, pytest.param(full, marks=pytest.mark.slow)])


def lattice(*shape, weights=None):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    lines = [np.moveaxis(nodes, axis, 0) for axis in range(len(shape))]
    sources = np.concatenate([line[:-1].ravel() for line in lines])
    targets = np.concatenate([line[1:].ravel() for line in lines])
    return gg.Graph.from_edges(sources, targets, weights and weights(len(sources)))


def tree(parents):
    return gg.Graph.from_edges(np.arange(1, len(parents) + 1), parents)


def wide_weights(count):
    return 10 ** np.random.default_rng(0).uniform(-6, 6, count)


def laplacian(graph, normalized=False):
    adjacency = graph.to_scipy().astype(np.float64)
    degrees = adjacency.sum(axis=1)
    scales = sp.diags_array(degrees**-0.5 if normalized else np.ones(len(degrees)))
    return scales @ (sp.diags_array(degrees) - adjacency) @ scales


def assert_eigenpairs(embedding, matrix, expected=None):
    """Checks the promised residual afresh, and that the vectors are orthonormal."""
    values, vectors = embedding.eigenvalues, embedding.positions.astype(np.float64)
    vectors /= np.linalg.norm(vectors, axis=0)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    assert (residuals <= np.where(values, 1.05e-4 * abs(values), 1e-9 * abs(matrix).max())).all()
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-3)
    if expected is not None:  # Values within the tolerance tie, so only their sizes are fixed.
        assert_allclose(abs(values), expected, rtol=3e-4)


def largest(values, count):
    return np.sort(abs(np.ravel(values)))[::-1][:count]


def path_values(n):
    return 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1))


@sizes(3000, 1_000_000)
def test_a_long_path(backend, size):
    graph = lattice(size).on(backend)
    assert_eigenpairs(gg.embed(graph, 4), graph.to_scipy(), largest(path_values(size), 4))
    for matrix, length, scale in [("laplacian", size, 4), ("normalized-laplacian", size - 1, 2)]:
        found = gg.embed(graph, 4, matrix=matrix, dtype="float64")
        expected = scale * np.sin(np.pi * np.arange(4) / (2 * length)) ** 2
        assert_eigenpairs(found, laplacian(graph, scale == 2), expected)
        assert found.convergence.n_products < 100


@sizes(40, 300)
def test_a_grid_with_the_dimension_left_out(backend, size):
    graph = lattice(size, size).on(backend)
    found, line = gg.embed(graph), path_values(size)
    expected = largest(np.add.outer(line, line), found.n_components)
    assert_eigenpairs(found, graph.to_scipy(), expected)


@sizes(50, 500)
def test_the_laplacian_of_three_grids_has_every_copy(backend, size):
    graph = gg.Graph.from_matrix(sp.block_diag([lattice(size, size).to_scipy()] * 3))
    found = gg.embed(graph, 12, matrix="laplacian", dtype="float64", backend=backend)
    step = 4 * np.sin(np.pi / (2 * size)) ** 2
    assert_eigenpairs(found, laplacian(graph), step * np.repeat([0, 1, 2], [3, 6, 3]))
    assert found.convergence.method == "shift-invert"


def test_factors_that_do_not_fit_leave_the_work_to_lanczos(monkeypatch):
    monkeypatch.setattr(shift_invert, "MOST_FILL", 1)
    found = gg.embed(graph := lattice(50, 50), 3, matrix="laplacian", dtype="float64")
    assert found.convergence.method == "lanczos"
    assert_eigenpairs(found, laplacian(graph), 4 * np.sin(np.pi / 100) ** 2 * np.array([0, 1, 1]))


@pytest.mark.parametrize("method", ["shift-invert", "lanczos"])
def test_a_hub_with_a_long_tail(backend, method, monkeypatch):
    if method == "lanczos":
        monkeypatch.setattr("grdpg_gpu.embedding.thin._LEAST_DEPTH", np.inf)
    graph = tree(np.where(np.arange(20_300) < 20_000, 0, np.arange(20_300)))
    found = gg.embed(graph, 12, matrix="normalized-laplacian", dtype="float64", backend=backend)
    assert_eigenpairs(found, laplacian(graph, True))
    assert (found.signature, found.convergence.method) == ((11, 0), method)


@sizes(11, 20)
def test_a_binary_tree(backend, size):
    graph = tree(np.arange(2**size - 2) // 2).on(backend)
    expected = np.repeat([path_values(size)[0], path_values(size - 1)[0]], 2) * 2**0.5
    assert_eigenpairs(gg.embed(graph, 4), graph.to_scipy(), expected)
    assert set(gg.cluster(graph, 2).labels.tolist()) == {0, 1}


@sizes(20_000, 5_000_000)
def test_a_hub(backend, size):
    graph = tree(np.zeros(size, int)).on(backend)
    assert_allclose(gg.embed(graph, 4).eigenvalues, size**0.5 * np.array([1, -1, 0, 0]), rtol=2e-5)
    assert_allclose(gg.embed(graph).eigenvalues, [size**0.5], rtol=2e-5)
    assert_allclose(gg.embed(graph, 3, matrix="normalized-laplacian").eigenvalues, [0, 1, 1])
    labels = gg.cluster(graph, 2).labels
    assert labels[0] == 1 and not labels[1:].any()


@sizes(1000, 100_000)
def test_tiny_components_stay_whole(backend, size):
    centres = np.repeat(3 * np.arange(size), 2)
    graph = gg.Graph.from_edges(centres, centres + np.tile([1, 2], size), backend=backend)
    assert_eigenpairs(gg.embed(graph, 8), graph.to_scipy(), [2**0.5] * 8)
    assert not gg.embed(graph, 8, matrix="laplacian").eigenvalues.any()
    for k in (3, None):
        labels = gg.cluster(graph, k).labels.reshape(size, 3)
        assert (labels == labels[:, :1]).all() and labels.min() == 0


@pytest.mark.parametrize("call", [gg.embed, gg.cluster])
@pytest.mark.parametrize("n", [0, 1, 5000])
def test_an_empty_graph_is_refused(backend, call, n):
    with pytest.raises(gg.InputError, match=r"no edges|empty|no nodes"):
        call(sp.csr_array((n, n)), backend=backend)


@sizes(120, 1500)
def test_as_many_dimensions_and_clusters_as_nodes(backend, size):
    graph = gg.sample_sbm([size], [[20 / size]]).graph.on(backend)
    found, adjacency = gg.embed(graph, size, dtype="float64"), graph.to_scipy().toarray()
    rebuilt = (found.positions * np.sign(found.eigenvalues)) @ found.positions.T
    assert_allclose(rebuilt, adjacency, atol=1e-6)
    assert sorted(gg.cluster(graph, size).labels.tolist()) == list(range(size))
    for call in (gg.embed, gg.cluster):
        with pytest.raises(gg.InputError, match="Cannot"):
            call(graph, size + 1)


@sizes(600, 4000)
@pytest.mark.parametrize("matrix", ["adjacency", "normalized-laplacian"])
def test_weights_over_twelve_orders_of_magnitude(backend, size, matrix):
    ends = np.random.default_rng(1).integers(size, size=(2, 10 * size))
    graph = gg.Graph.from_edges(*ends, wide_weights(10 * size), symmetrize="max", backend=backend)
    exact = graph.to_scipy() if matrix == "adjacency" else laplacian(graph, True)
    values = np.linalg.eigvalsh(exact.toarray())
    expected = largest(values, 6) if matrix == "adjacency" else np.append(0, values[1:6])
    assert_eigenpairs(gg.embed(graph, 6, matrix=matrix, dtype="float64"), exact, expected)


@sizes(50, 300)
def test_a_grid_with_such_weights(backend, size):
    graph = lattice(size, size, weights=wide_weights).on(backend)
    found = gg.embed(graph, 6, matrix="normalized-laplacian", dtype="float64")
    assert_eigenpairs(found, laplacian(graph, True))
    assert found.signature == (5, 0)


def test_clusters_survive_such_weights(backend):
    sample = gg.sample_sbm([600, 400], [[0.01, 0.12], [0.12, 0.03]])
    edges = sp.triu(sample.graph.to_scipy()).tocoo()
    graph = gg.Graph.from_edges(edges.row, edges.col, wide_weights(edges.nnz), backend=backend)
    assert np.mean(gg.cluster(graph).labels == sample.labels) > 0.98


def test_a_nearly_cut_path_has_its_eigenvalue_to_within_rounding():
    weights = np.ones(2999)
    weights[1499] = 1e-9
    found = gg.embed(lattice(3000, weights=lambda _: weights), 2, matrix="laplacian")
    assert_allclose(found.eigenvalues, [0, 1e-9 * 4 / 3000], rtol=0, atol=4e-15)


@pytest.mark.parametrize("size", [4, 150])
def test_nearly_disconnected_cliques_have_theirs(backend, size):
    adjacency = np.kron(np.eye(2), 1 - np.eye(size))
    bridge = adjacency[0, size] = adjacency[size, 0] = 1e-12 * size * (size - 1)
    found = gg.embed(adjacency, 2, matrix="normalized-laplacian", backend=backend)
    assert_allclose(found.eigenvalues, [0, 2 * bridge / size / (size - 1)], rtol=0, atol=1e-14)
