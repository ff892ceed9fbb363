import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from tests.planted import agreement, blobs, block_graph, many_blocks


def within_groups_of_four(blocks, random):
    sibling = blocks // 4 * 4 + random.integers(4, size=len(blocks))
    return np.where(random.random(len(blocks)) < 0.7, blocks, sibling)


@pytest.mark.parametrize("bipartite", [False, True])
@pytest.mark.parametrize("k", [None, 3])
def test_levels_are_nested_and_hold_both_planted_ones(backend, k, bipartite):
    *ends, truth = many_blocks(12, 30, 50, within_groups_of_four, noise=0.05)
    found = gg.cluster(gg.Graph.from_edges(*ends, bipartite=bipartite, backend=backend), k)
    levels = pickle.loads(pickle.dumps(found)).levels
    assert_array_equal(levels[found.level], found.labels)
    for coarse, fine in pairwise(levels):
        assert coarse.max() < fine.max() == len(set(zip(coarse, fine, strict=True))) - 1
    assert max(agreement(level, truth // 4) for level in levels) == 1
    assert agreement(levels[-1], truth) > 0.98
    finest = found.at_level(-1)
    assert (finest.n_clusters, finest.level) == (12, len(levels) - 1)
    assert_array_equal(finest.at_level(found.level).labels, found.labels)


def test_a_random_graph_has_one_level_of_one_cluster(backend):
    found = gg.cluster(block_graph([180], [[1]], 20)[0], backend=backend)
    assert [set(level) for level in found.levels] == [{0}]
    with pytest.raises(gg.InputError, match="from 0 to 0"):
        found.at_level(1)


def test_each_cluster_says_what_it_is(backend):
    adjacency, truth = block_graph([70, 60, 50], [[12, 1, 2], [1, 1, 12], [2, 12, 1]], 30)
    table = gg.cluster(adjacency, backend=backend).clusters
    members = np.eye(3)[truth]
    shares = members.T @ adjacency @ members
    shares /= shares.sum(axis=1, keepdims=True)
    assert table.sizes.tolist() == [70, 60, 50]
    assert table.keeps_to_itself.tolist() == [True, False, False]
    assert table.partners == [[2, 1], [2, 0], [1, 0]]
    assert_allclose(table.inside_shares, shares.diagonal())
    assert_allclose(table.partner_shares[0], shares[0, [2, 1]])
    degrees = adjacency.sum(axis=1)
    for cluster, hubs in enumerate(table.members):
        assert_array_equal(degrees[hubs], np.sort(degrees[truth == cluster])[:-4:-1])


def test_members_of_both_modes_are_named():
    graph = gg.Graph.from_edges(list("aabcc"), [1, 2, 1, 3, 4], bipartite=True)
    columns = gg.cluster(graph, 2).clusters.table_columns()
    assert columns["members"].to_pylist() == ["a; 1; b", "c; 3; 4"]


@pytest.mark.parametrize("method", ["auto", "kmeans", "gmm"])
def test_snapshots_show_a_node_that_changes_its_cluster(backend, method):
    graphs = [block_graph([40, 40], [[20, 1], [1, 20]], 25, seed=seed) for seed in range(3)]
    stack, truth = np.array([graph.toarray() for graph, _ in graphs]), np.tile(graphs[0][1], (3, 1))
    swapped = np.r_[79, 1:79, 0]
    stack[2], truth[2] = stack[2][swapped][:, swapped], truth[2, swapped]
    snapshots = gg.embed_snapshots(stack, 2, matrix="regularized", backend=backend)
    found = gg.cluster(snapshots, 2, method=method, backend=backend)
    assert found.labels.shape == (3, 80)
    assert agreement(found.labels.ravel(), truth.ravel()) == 1
    assert found.table_columns()["window"].tolist() == [0] * 80 + [1] * 80 + [2] * 80


@pytest.mark.parametrize(("method", "k"), [("kmeans", 2), ("gmm", 2), ("gmm", None)])
def test_positions_are_clustered_as_points(backend, method, k):
    points, truth = blobs([60, 40], 2)
    assert_array_equal(gg.cluster(points.T, k, method=method, backend=backend).labels, truth)
