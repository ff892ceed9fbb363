import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata

import grdpg_gpu as gg

KINDS = [{"symmetrize": "sum"}, {"directed": True}, {"bipartite": True}]


def scattered(backend, kind, seed=0, *, lowest=1):
    """A sparse graph of many components, with names and with tied weights."""
    random = np.random.default_rng(seed)
    sources, targets = np.char.add("n", random.integers(0, 90, (2, 70)).astype(str))
    weights = random.integers(lowest, 6, 70).astype(float)
    return gg.Graph.from_edges(sources, targets, weights, backend=backend, **kind)


def dense(graph):
    return graph.to_scipy().toarray()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_largest_component_keeps_its_names_and_weights(backend, kind, seed):
    graph = scattered(backend, kind, seed)
    labels = connected_components(graph.symmetrized().to_scipy())[1]
    inside = labels == np.bincount(labels).argmax()
    rows, columns = inside[: len(graph.nodes)], inside[-graph.adjacency.shape[1] :]
    expected = dense(graph)[rows][:, columns]

    part = gg.largest_component(graph)

    assert 2 < part.n_nodes < graph.n_nodes
    assert_array_equal(dense(part), expected)
    assert_array_equal(part.nodes, graph.nodes[rows])
    if graph.bipartite:
        assert_array_equal(part.right_nodes, graph.right_nodes[columns])
    assert part.n_edges == np.count_nonzero(np.triu(expected) if graph.symmetric else expected)
    assert gg.largest_component(part) is part


def test_the_rows_of_a_matrix_keep_their_numbers():
    matrix = np.zeros((5, 5))
    matrix[[1, 3, 3, 4, 4], [3, 1, 4, 3, 4]] = 1
    part = gg.largest_component(matrix)
    assert (part.nodes.tolist(), part.n_edges) == ([1, 3, 4], 3)


def test_names_on_a_device_stay_there(cuda):
    graph = gg.Graph.from_edges(*map(cuda.asarray, np.array([[3, 10, 20], [5, 20, 30]])))
    assert gg.largest_component(graph).nodes.get().tolist() == [10, 20, 30]


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_are_scipys(backend, kind):
    graph = scattered(backend, kind)
    weights = graph.to_scipy().data
    assert_allclose(gg.pass_to_ranks(graph).to_scipy().data, rankdata(weights) / (len(weights) + 1))
    assert_array_equal(graph.to_scipy().data, weights)


def test_logarithms_keep_signs(backend):
    weights = [np.e - 1, 1 - np.e**2, 1e-30]
    graph = gg.Graph.from_edges([0, 1, 2], [1, 2, 3], weights, directed=True, backend=backend)
    assert_allclose(gg.log_weights(graph).to_scipy().data, [1, -2, 1e-30])


@pytest.mark.parametrize("change", [gg.pass_to_ranks, gg.log_weights])
def test_a_graph_without_weights_gets_none(change):
    graph = gg.Graph.from_edges([0, 1], [1, 2])
    assert change(graph) is graph


@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_diagonal_is_replaced_by_the_mean_absolute_degree(backend, kind):
    matrix = dense(scattered(backend, kind, lowest=-3))
    looped = gg.Graph.from_matrix(matrix + 7 * np.eye(len(matrix)), backend=backend)
    degrees = (abs(matrix).sum(axis=0) + abs(matrix).sum(axis=1)) / 2
    augmented = gg.augment_diagonal(looped)
    assert_allclose(dense(augmented), matrix + np.diag(degrees / (len(matrix) - 1)))
    assert augmented.directed == looped.directed


def test_an_augmented_clique_has_its_true_positions(backend):
    clique = gg.Graph.from_matrix(1 - np.eye(6), backend=backend)
    assert_allclose(gg.embed(gg.augment_diagonal(clique), 1).positions, 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "matrix", "message"),
    [
        (gg.largest_component, np.zeros((3, 3)), "no edges"),
        (gg.pass_to_ranks, np.eye(3) - 1, "negative weights"),
        (gg.augment_diagonal, np.ones((2, 3)), "bipartite"),
    ],
)
def test_what_has_no_meaning_is_refused(change, matrix, message):
    with pytest.raises(gg.InputError, match=message):
        change(matrix)
