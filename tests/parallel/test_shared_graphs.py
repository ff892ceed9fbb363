"""Threads play the processes: every result must be that of one process."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.clustering.labelling import propagate_labels
from grdpg_gpu.embedding.dimension import RULES
from grdpg_gpu.embedding.matrices import MATRICES
from grdpg_gpu.graph.components import component_roots
from tests.planted import agreement, block_graph
from tests.ranks import on_ranks

RATES = [[1, 9, 1], [9, 1, 1], [1, 1, 12]]
KINDS = ["undirected", "weighted", "signed", "directed", "bipartite"]


def planted(kind, size=120):
    sizes = [size, size + 10, size + 20]
    right = [size // 2] * 3 if kind == "bipartite" else None
    matrix, _ = block_graph(sizes, RATES, 16, directed=kind == "directed", right_sizes=right)
    if kind != "undirected":  # Weights grow along the rows, so each slice has its own largest.
        rows, columns = matrix.nonzero()
        matrix.data = 1e3 * (1 + (rows + columns) / size)
        matrix.data *= np.where((kind == "signed") & (rows + columns < size), -1, 1)
    return matrix


def low_rank(embedding):
    left, right = embedding.positions, embedding.right_positions
    return left * np.sign(embedding.eigenvalues) @ (left if right is None else right).T


def assert_same_embedding(found, expected):
    assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=1e-4, atol=1e-9)
    scores = low_rank(expected)
    assert_allclose(low_rank(found), scores, atol=2e-3 * abs(scores).max())
    assert found.tau == pytest.approx(expected.tau)


@pytest.mark.parametrize("kind", KINDS)
def test_embeddings_match(backend, kind):
    matrix = planted(kind, 40 if backend.name == "cuda" else 120)
    expected = gg.embed(matrix, 3, backend=backend)
    found = on_ranks(3, lambda comm: gg.embed(matrix, 3, backend=backend, comm=comm))
    assert_same_embedding(found[0], expected)
    assert_allclose(found[0].positions, expected.positions, atol=1e-2 * expected.positions.max())
    assert all((other.positions == found[0].positions).all() for other in found)


@pytest.mark.parametrize("matrix", MATRICES)
def test_every_matrix_matches(matrix):
    adjacency = planted("weighted")
    found = on_ranks(2, lambda comm: gg.embed(adjacency, 2, matrix=matrix, tol=1e-6, comm=comm))
    assert_same_embedding(found[1], gg.embed(adjacency, 2, matrix=matrix, tol=1e-6))


@pytest.mark.parametrize("kind", ["undirected", "bipartite"])
@pytest.mark.parametrize("rule", RULES)
def test_the_dimension_rules_agree(rule, kind):
    matrix = planted(kind)
    found = on_ranks(2, lambda comm: gg.embed(matrix, dimension=rule, comm=comm))
    assert found[0].n_components == gg.embed(matrix, dimension=rule).n_components > 1


@pytest.mark.parametrize("method", ["auto", "kmeans", "gmm"])
@pytest.mark.parametrize("kind", KINDS)
def test_clusters_match(backend, kind, method):
    if backend.name == "cuda" and method != "auto":
        kind = "undirected"
    matrix = planted(kind, 30 if backend.name == "cuda" else 120)
    options = {"method": method, "backend": backend}
    expected = gg.cluster(matrix, 3, **options)
    for found in on_ranks(3, lambda comm: gg.cluster(matrix, 3, comm=comm, **options)):
        assert_array_equal(found.labels, expected.labels)
        assert_array_equal(found.right_labels, expected.right_labels)
        assert found.notes == expected.notes
        if method == "gmm":
            assert_allclose(found.probabilities, expected.probabilities, atol=1e-2)


@pytest.mark.parametrize("k", [3, None])
@pytest.mark.parametrize("directed", [False, True])
def test_tails_small_components_and_heavy_weights_match(directed, k):
    core = planted("directed" if directed else "weighted").tocoo()
    n = core.shape[0]
    tail, pairs = np.arange(n, n + 80), np.arange(n + 80, n + 100, 2)
    sources, targets = np.r_[core.row, tail - 1, pairs], np.r_[core.col, tail, pairs + 1]
    weights = np.where(sources + targets == 200, 1e9, 1.0)
    graph = gg.Graph.from_edges(sources, targets, weights, directed=directed)
    expected = gg.cluster(graph, k)
    found = on_ranks(5, lambda comm: gg.cluster(graph, k, comm=comm))[3]
    assert expected.n_unassigned == found.n_unassigned == 20
    assert found.notes[0] == expected.notes[0]
    assert found.n_from_neighbors > 50 or not k  # Left to choose, the tail is a cluster.
    assert agreement(found.labels, expected.labels) == 1


@pytest.mark.parametrize("weights", [None, [2.0, -3.0]])
def test_processes_may_have_no_rows(backend, weights):
    graph = gg.Graph.from_edges([0, 1], [1, 2], weights, backend=backend)
    assert 0 in on_ranks(5, lambda comm: len(graph.shared(comm).held))
    for method in ("auto", "gmm"):
        found = on_ranks(5, lambda comm, m=method: gg.cluster(graph, 2, method=m, comm=comm))[0]
        assert agreement(found.labels, gg.cluster(graph, 2, method=method).labels) == 1
    assert_same_embedding(found.embedding, gg.embed(graph, 2))


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(7, 12)), min_size=1, max_size=15),
    st.sampled_from([{}, {"directed": True}, {"bipartite": True}]),
    st.integers(2, 5),
)
def test_any_small_graph_has_its_whole_spectrum(pairs, kind, size):
    graph = gg.Graph.from_edges(*np.transpose(pairs), **kind)
    d = min(graph.adjacency.shape)
    found = on_ranks(size, lambda comm: gg.embed(graph, d, comm=comm))[-1]
    assert_allclose(low_rank(found), graph.to_scipy().toarray(), atol=1e-4)
    labels = on_ranks(size, lambda comm: gg.cluster(graph, comm=comm))[0].labels
    assert agreement(labels, gg.cluster(graph).labels) == 1


def test_components_and_long_paths_cross_processes(backend):
    order = np.random.default_rng(0).permutation(300)
    links = np.delete(np.arange(299), [99, 199])
    graph = gg.Graph.from_edges(order[links], order[links + 1], backend=backend)

    def spread(part):
        labels = np.full(300, -1, np.int32)
        labels[order[[0, 100]]] = 0, 1
        labels = backend.asarray(labels)
        propagate_labels(backend, part.adjacency, labels, 2, part.comm)
        return backend.to_host(labels), backend.to_host(component_roots(part))

    for labels, roots in on_ranks(3, lambda comm: spread(graph.shared(comm))):
        assert_array_equal(labels[order], np.repeat([0, 1, -1], 100))
        assert_array_equal(roots[order], np.repeat(order.reshape(3, 100).min(axis=1), 100))


def test_moved_positions_are_clustered_alike():
    embedding = gg.embed(planted("undirected"), 3)
    assert np.sign(embedding.eigenvalues).tolist() == [1, 1, -1]
    boost = np.float32([[1, 0, 0], [0, np.cosh(1), np.sinh(1)], [0, np.sinh(1), np.cosh(1)]])
    moved = replace(embedding, positions=embedding.positions @ boost)
    found = on_ranks(3, lambda comm: gg.cluster(moved, 3, method="gmm", comm=comm))[0]
    assert_array_equal(found.labels, gg.cluster(moved, 3, method="gmm").labels)
    assert found.n_from_neighbors == found.n_unassigned == 0


def test_a_result_stands_alone(tmp_path):
    edges = planted("undirected")
    plain = on_ranks(2, lambda comm: gg.embed(edges, 3, comm=comm))[0]
    matrix = planted("weighted")
    found, expected = (
        on_ranks(2, lambda comm: gg.embed(matrix, 3, comm=comm))[1],
        gg.embed(matrix, 3),
    )
    assert_allclose(gg.standard_errors(plain), gg.standard_errors(gg.embed(edges, 3)), rtol=1e-2)
    found.save(tmp_path / "found.parquet")
    loaded = gg.load(tmp_path / "found.parquet")
    assert_allclose(loaded.graph.degrees, expected.graph.degrees)
    assert_allclose(found.score([0, 5], [200, 130]), expected.score([0, 5], [200, 130]), rtol=1e-2)


@pytest.mark.parametrize(
    "use", [gg.largest_component, gg.memberships, partial(gg.links, top=3), gg.Graph.to_scipy]
)
def test_other_functions_refuse_a_share(use):
    graph = gg.Graph.from_matrix(planted("undirected", 20))
    share = on_ranks(2, graph.shared)[0]
    with pytest.raises(gg.InputError, match="runs on one process"):
        use(share)


def test_different_graphs_are_refused():
    graphs = [sp.csr_array(np.eye(4)[order]) for order in ([1, 0, 3, 2], [2, 3, 0, 1])]
    with pytest.raises(gg.InputError, match="different graphs"):
        on_ranks(2, lambda comm: gg.embed(graphs[comm.rank], 1, comm=comm))
