import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import block_diag
from sklearn.linear_model import LogisticRegression

import grdpg_gpu as gg
from tests.planted import agreement, block_graph

ALIKE, OPPOSED = 0.05 + np.eye(3), 1.02 - np.eye(3)


def accuracy(rows, labels, step=10):
    return LogisticRegression().fit(rows[::step], labels[::step]).score(rows, labels)


@pytest.mark.parametrize(("table", "sign"), [(ALIKE, 1), (OPPOSED, -1)])
@pytest.mark.parametrize("directed", [False, True])
def test_a_plain_classifier_finds_blocks_of_either_sign(backend, table, sign, directed):
    adjacency, labels = block_graph([70, 50, 40], table, 20, directed=directed)
    found = gg.features(adjacency, 12, backend=backend)
    assert accuracy(found.positions, labels) > 0.95
    assert_allclose(np.linalg.norm(found.positions, axis=1), 2, rtol=1e-5)
    assert np.sign(found.eigenvalues[:2]).tolist() == [sign, sign] and found.right_positions is None


def test_eigenvalues_are_rayleigh_quotients_of_the_random_walk(backend):
    adjacency = block_graph([40, 30, 20], OPPOSED, 10)[0]
    found = gg.features(adjacency, 6, backend=backend)
    rows, degrees = found.positions.astype(float), adjacency.sum(axis=1)
    assert_allclose(
        found.eigenvalues, (rows * (adjacency @ rows)).sum(0) / (degrees @ rows**2), atol=1e-5
    )


def test_signed_weights_tell_friends_from_foes(backend):
    adjacency, _ = block_graph([80], [[1]], 12)
    sides = np.where(np.arange(80) % 3, 1, -1)
    found = gg.features(adjacency * np.outer(sides, sides), 4, backend=backend)
    assert accuracy(found.positions, sides, 4) == 1


def test_heavy_weights_do_not_hide_the_blocks():
    adjacency, labels = block_graph([150, 100, 100], ALIKE, 10)
    rows, columns = np.nonzero(np.triu(adjacency.toarray()))
    weights = np.random.default_rng(1).lognormal(0, 4, len(rows))
    assert (
        accuracy(gg.features(gg.Graph.from_edges(rows, columns, weights)).positions, labels) > 0.97
    )


def test_both_sides_of_a_bipartite_graph_share_the_axes(backend):
    adjacency, labels = block_graph([40, 30, 30], ALIKE, 12, right_sizes=[20, 20, 20])
    found = gg.features(adjacency, 6, backend=backend)
    model = LogisticRegression().fit(found.positions, labels)
    assert model.score(found.right_positions, np.arange(60) // 20) > 0.95
    assert (found.transform(adjacency[:5]).positions * found.positions[:5]).sum(
        axis=1
    ).min() > 4 * 0.9


def test_small_components_get_rows_that_tell_them_apart(backend):
    parts = [block_graph([60, 50, 40], ALIKE, 20)[0], *[1 - np.eye(3)] * 20]
    rows = gg.features(block_diag(parts), 16, backend=backend).positions[150:]
    nearest = (rows @ rows.T - 8 * np.eye(60)).argmax(axis=1)
    assert_allclose(np.linalg.norm(rows, axis=1), 2, rtol=1e-5)
    assert np.mean(nearest // 3 == np.arange(60) // 3) > 0.9


def test_listed_nodes_come_first_and_isolated_ones_are_zero(backend):
    graph = gg.Graph.from_edges(list("abcde"), list("bcaec"), backend=backend)
    found = gg.features(graph, nodes=["e", "lonely", "a"])
    assert found.nodes.tolist() == ["e", "lonely", "a", "b", "c", "d"]
    assert found.graph.to_scipy()[0].nonzero()[0].tolist() == [4, 5]
    assert found.positions.any(axis=1).tolist() == [True, False, True, True, True, True]
    with pytest.raises(gg.InputError, match="1 are repeats"):
        gg.features(graph, nodes=["a", "a"])


@pytest.mark.parametrize("table", [ALIKE, OPPOSED])
def test_a_saved_result_places_a_twin_beside_its_node(backend, table, tmp_path):
    adjacency = block_graph([60, 50, 40], table, 16)[0]
    found = gg.features(adjacency, 8, backend=backend)
    found.save(tmp_path / "f.parquet")
    saved, partners = gg.load(tmp_path / "f.parquet", backend=backend), adjacency[7].nonzero()[0]

    twin = saved.transform(gg.Graph.from_edges([999] * len(partners), partners, directed=True))

    assert_array_equal(saved.positions, found.positions)
    assert twin.nodes.tolist() == [999] and twin.positions[0] @ found.positions[7] > 4 * 0.98
    assert_allclose(np.linalg.norm(twin.positions), 2, rtol=1e-5)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14), st.booleans())
def test_every_node_of_a_tiny_graph_that_has_an_edge_has_a_row_of_length_2(edges, bipartite):
    graph = gg.Graph.from_edges(*np.array([*edges, (0, 1)]).T, bipartite=bipartite)
    lengths = np.linalg.norm(gg.features(graph).positions, axis=1)
    assert_allclose(lengths, 2 * (graph.degrees > 0), atol=1e-5)


@pytest.mark.parametrize("count", [0, 5, 1.5])
def test_a_dimension_that_the_graph_cannot_have_is_refused(count):
    with pytest.raises(gg.InputError, match="from 1 to 4"):
        gg.features(gg.Graph.from_edges([0, 1, 2], [1, 2, 3]), count)


def test_papers_are_classified_from_a_tenth_of_their_labels(shared_data):
    folder = shared_data / "labelled" / "cora"
    found = gg.features(folder / "edges.csv.gz")
    labels = pd.read_csv(folder / "labels.csv.gz", index_col="node").label[found.nodes]
    assert accuracy(found.positions, labels.to_numpy()) > 0.75


def test_features_can_be_clustered(backend, tmp_path):
    adjacency, labels = block_graph([60, 50, 40], ALIKE, 20)
    found = gg.features(adjacency, 8, backend=backend)
    found.save(tmp_path / "f.parquet")
    for given_rows, k in [
        (found, 3),
        (gg.load(tmp_path / "f.parquet"), 3),
        (gg.features(adjacency), None),
    ]:
        assert agreement(gg.cluster(given_rows, k).labels, labels) == 1
    with pytest.raises(gg.InputError, match="n_clusters"):
        gg.cluster(found)
