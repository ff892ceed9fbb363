import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import block_diag, csr_array, diags_array
from sklearn.neighbors import kneighbors_graph

from grdpg_gpu import BackendError, Graph, InputError, cluster, embed, load
from grdpg_gpu.clustering import candidates, selection
from tests.planted import agreement, block_graph

MIXED = [[12, 1, 1], [1, 1, 12], [1, 12, 1]]
METHODS = ["auto", "kmeans", "gmm"]


def clique(n):
    return csr_array(np.ones((n, n)) - np.eye(n))


def path(n):
    return diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])


def joined(parts, links=()):
    adjacency = block_diag(parts, format="lil")
    for i, j in links:
        adjacency[i, j] = adjacency[j, i] = 1
    return csr_array(adjacency)


@pytest.mark.parametrize("method", METHODS)
def test_two_triangles(backend, method):
    found = cluster(joined([clique(3)] * 2), 2, method=method, backend=backend)
    assert agreement(found.labels, [0, 0, 0, 1, 1, 1]) == 1
    assert (found.backend, found.n_from_neighbors, found.n_unassigned) == (backend.name, 0, 0)


@pytest.mark.parametrize("sizes", [(5, 4), (4, 4), (10, 7), (20, 20), (30, 5), (5, 4, 6)])
@pytest.mark.parametrize("method", METHODS)
def test_cliques_joined_by_single_edges(backend, method, sizes):
    graph = joined(list(map(clique, sizes)), [(end - 1, end) for end in np.cumsum(sizes)[:-1]])
    found = cluster(graph, len(sizes), method=method, backend=backend)
    assert agreement(found.labels, np.repeat(range(len(sizes)), sizes)) == 1


@pytest.mark.parametrize("k", [3, None])
@pytest.mark.parametrize("method", METHODS)
def test_both_kinds_of_structure_at_once(backend, method, k):
    adjacency, truth = block_graph([70, 60, 50], MIXED, 30)
    found = cluster(adjacency, k, method=method, backend=backend)
    assert_array_equal(found.labels, truth)  # numbered by falling size
    assert found.n_clusters == 3
    assert found.embedding.signature == (2, 1)
    assert (found.probabilities is not None) == (method == "gmm")


@pytest.mark.large
@pytest.mark.parametrize("seed", range(3))
def test_mixed_block_models_of_mean_degree_16(backend, seed):
    rates = [[8, 1, 1, 1], [1, 8, 1, 1], [1, 1, 1, 8], [1, 1, 8, 1]]
    adjacency, truth = block_graph([400] * 4, rates, 16, seed=seed)
    assert agreement(cluster(adjacency, backend=backend).labels, truth) > 0.95


@pytest.mark.large
@pytest.mark.parametrize("k", [4, None])
def test_a_large_block_model_takes_one_solve(backend, monkeypatch, k):
    monkeypatch.setattr(candidates, "LARGE", 0)
    monkeypatch.setattr(selection, "LARGE", 0)
    monkeypatch.setattr(candidates, "_n_light_vectors", None)
    monkeypatch.setattr(selection, "BlockSearch", None)
    adjacency, truth = block_graph([400] * 4, 6 * np.eye(4) + 1, 16)
    found = cluster(joined([adjacency, clique(5), clique(6), path(9)]), k, backend=backend)
    assert agreement(found.labels[:1600], truth) > 0.95
    assert found.n_unassigned == 20


@pytest.mark.parametrize(("method", "k"), [("auto", 2), ("gmm", 2), ("gmm", None)])
def test_karate_club(backend, method, k):
    networkx = pytest.importorskip("networkx")
    club = networkx.karate_club_graph()
    adjacency = networkx.to_scipy_sparse_array(club, weight=None)
    truth = [club.nodes[node]["club"] for node in club]
    d = None if k else 2
    found = cluster(adjacency, k, method=method, n_components=d, backend=backend)
    assert agreement(found.labels, truth) > 0.85


@pytest.mark.large
def test_dangling_cliques_do_not_take_over(backend):
    adjacency, truth = block_graph([500, 500], [[8, 1], [1, 8]], 10)
    links = [(100 * i, 1000 + 5 * i) for i in range(10)]
    found = cluster(joined([adjacency] + [clique(5)] * 10, links), 2, backend=backend)
    assert agreement(found.labels[:1000], truth) > 0.9


@pytest.mark.large
def test_small_dense_components_do_not_take_the_clusters(backend):
    adjacency, truth = block_graph([400, 400], [[9, 1], [1, 9]], 12)
    found = cluster(joined([adjacency, clique(40), clique(40)]), 2, backend=backend)
    assert agreement(found.labels[:800], truth) > 0.95
    assert set(found.labels[800:]) == {-1}


@pytest.mark.parametrize("size", [60, pytest.param(400, marks=pytest.mark.large)])
@pytest.mark.parametrize("method", METHODS)
def test_no_label_comes_from_rounding_noise(backend, method, size):
    adjacency, truth = block_graph([size, size], [[9, 1], [1, 9]], 30)
    n = 2 * size
    parts = [adjacency, path(50), path(50), clique(3), clique(4), csr_array((2, 2))]
    graph = joined(parts, [(0, n), (n - 1, n + 50)])
    found = cluster(graph, 2, method=method, backend=backend)
    assert set(found.labels[-9:]) == {-1}
    assert found.n_unassigned == 9
    assert found.notes[-1].endswith("9.")
    if method != "auto":  # whose lightly regularized candidate reaches along the tails
        assert 80 <= found.n_from_neighbors <= 100
        assert found.notes[-2].endswith(f"{found.n_from_neighbors}.")
    for tail in (found.labels[n + 10 : n + 50], found.labels[n + 60 : n + 100]):
        assert len(set(tail)) == 1
    if method == "auto":
        assert agreement(found.labels[:-9], np.r_[truth, [0] * 50, [1] * 50]) == 1
    if method == "gmm":
        assert_allclose(found.probabilities.sum(axis=1), found.labels >= 0, atol=1e-6)
        assert_array_equal(found.probabilities.argmax(axis=1)[:-9], found.labels[:-9])


@pytest.mark.parametrize("method", METHODS)
def test_clusters_that_only_direction_shows(backend, method):
    adjacency, truth = block_graph(
        [50] * 3, [[5, 10, 0], [0, 5, 10], [10, 0, 5]], 30, directed=True
    )
    assert agreement(cluster(adjacency, 3, method=method, backend=backend).labels, truth) == 1


@pytest.mark.parametrize("matrix", [None, "regularized"])
@pytest.mark.parametrize("method", METHODS)
def test_the_sides_of_a_bipartite_graph_share_numbers(backend, method, matrix):
    rates = [[1, 12, 1], [1, 1, 12], [12, 1, 1]]
    adjacency, truth = block_graph([50, 40, 30], rates, 40, right_sizes=[60, 80, 70])
    found = cluster(adjacency, 3, method=method, matrix=matrix, backend=backend)
    assert_array_equal(found.labels, truth)
    assert_array_equal(found.right_labels, np.repeat([2, 0, 1], [60, 80, 70]))
    if method == "gmm":
        assert_array_equal(found.right_probabilities.argmax(axis=1), found.right_labels)
    assert (len(found.right_nodes), found.n_from_neighbors) == (210, 0)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
@pytest.mark.parametrize("method", METHODS)
def test_clusters_that_only_weights_show_in_any_unit(backend, method, unit):
    adjacency, truth = block_graph([70, 40], np.ones((2, 2)), 60)
    weighted = adjacency * np.where(truth[:, None] == truth, 5 * unit, unit)
    assert_array_equal(cluster(weighted, 2, method=method, backend=backend).labels, truth)


@pytest.mark.parametrize("spread", [3, 15])
def test_a_few_huge_weights_do_not_hide_the_clusters(backend, spread):
    adjacency, truth = block_graph([70, 60, 50], MIXED, 30)
    weights = np.triu(np.random.default_rng(0).lognormal(0, spread, (180, 180)))
    found = cluster(adjacency * (weights + weights.T), backend=backend)
    assert_array_equal(found.labels, truth)
    assert "hide structure" in found.notes[0]


def test_friends_and_enemies(backend):
    adjacency, truth = block_graph([50, 45, 40], np.ones((3, 3)), 50)
    signed = adjacency * np.where(truth[:, None] == truth, 1, -1)
    assert_array_equal(cluster(signed, 3, backend=backend).labels, truth)


@pytest.mark.parametrize("matrix", ["adjacency", "normalized", "laplacian", "normalized-laplacian"])
def test_an_embedding_is_clustered_as_given(backend, matrix):
    adjacency, truth = block_graph([60, 50], [[12, 1], [1, 12]], 25)
    embedding = embed(adjacency, 2, matrix=matrix, backend=backend)
    before = embedding.positions.copy()
    for method in ("auto", "kmeans"):
        found = cluster(embedding, method=method)
        assert found.embedding is embedding
        assert_array_equal(found.labels, truth)
    assert_array_equal(embedding.positions, before)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_a_saved_embedding_is_clustered_without_its_edges(backend, tmp_path, method, directed):
    adjacency, truth = block_graph([70, 60, 50], MIXED, 30, directed=directed)
    embed(joined([adjacency, clique(3)]), 3).save(tmp_path / "saved.parquet")
    found = cluster(load(tmp_path / "saved.parquet", backend=backend), method=method)
    assert_array_equal(found.labels, np.append(truth, [-1] * 3))
    assert "labelled -1: 3. Cluster the graph itself" in found.notes[-1]


def test_a_random_graph_is_one_cluster(backend):
    found = cluster(block_graph([180], [[1]], 20)[0], backend=backend)
    assert (found.n_clusters, set(found.labels)) == (1, {0})


@pytest.mark.large
def test_k_comes_from_a_gap_where_eigenvalues_trail_into_the_noise(backend):
    random = np.random.default_rng(0)
    truth = np.repeat(range(3), 300)
    points = random.normal(size=(900, 6)) + 4 * np.eye(6)[truth]
    nearest = kneighbors_graph(points, 15)
    found = cluster(nearest.maximum(nearest.T), backend=backend)
    assert found.n_clusters == found.embedding.n_components == 3
    assert agreement(found.labels, truth) > 0.95


@pytest.mark.large
def test_twenty_blocks_are_counted(backend):
    adjacency, truth = block_graph([60] * 20, 40 * np.eye(20) + 1, 30)
    assert agreement(cluster(adjacency, backend=backend).labels, truth) > 0.99


def test_equal_components_are_clusters(backend):
    found = cluster(joined([clique(3)] * 4), backend=backend)
    assert agreement(found.labels, np.repeat(range(4), 3)) == 1


@pytest.mark.parametrize("seed", range(40))
def test_any_tiny_graph_gets_valid_labels(seed):
    random = np.random.default_rng(seed)
    sources, targets = random.integers(0, 2 + seed // 4, (2, 1 + seed // 2))
    weights = [None, random.random(len(sources)), random.normal(size=len(sources))][seed % 3]
    for kind in ({"symmetrize": "sum"}, {"directed": True}, {"bipartite": True}):
        graph = Graph.from_edges(sources, targets + (seed < 8) * 2, weights, **kind)
        for method in METHODS:
            k = int(random.integers(len(graph.nodes) + 1)) or None
            found = cluster(graph, k, method=method)
            assert found.labels.shape == graph.nodes.shape
            assert -1 <= found.labels.min() <= found.labels.max() < found.n_clusters
            assert found.labels.max() >= 0


def test_one_seed_gives_the_same_labels(backend):
    adjacency, _ = block_graph([150], [[1]], 6)
    first, second = (cluster(adjacency, 4, backend=backend, random_state=5) for _ in range(2))
    assert_array_equal(first.labels, second.labels)
    assert set(first.labels) >= {0, 1, 2, 3}


def test_names_follow_labels_through_a_pickle():
    graph = Graph.from_edges(list("axaxbyabc"), list("byczczddd"))
    found = pickle.loads(pickle.dumps(cluster(graph, 2)))
    assert set(found.nodes[found.labels == found.labels[-1]]) == set("xyz")


def test_device_input_gives_device_labels(cuda):
    adjacency, truth = block_graph([70, 60, 50], MIXED, 30)
    graph = Graph.from_edges(*map(cuda.asarray, adjacency.nonzero()))
    for method in METHODS:
        found = cluster(graph, 3, method=method)
        assert isinstance(found.labels, cuda.xp.ndarray)
        assert isinstance(found.embedding.positions, cuda.xp.ndarray)
        assert_array_equal(cuda.to_host(found.labels), truth)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "from 1 to 4,096"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": 5}, "5 clusters of 4 nodes"),
        ({"method": "louvain"}, "auto, kmeans, gmm"),
        ({"kmeans": "sklearn"}, "'native' or 'cuml'"),
        ({"kmeans": "cuml", "method": "gmm"}, "no Gaussian mixture"),
        ({"random_state": -1}, "random_state"),
        ({"matrix": "modularity"}, "matrix must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        cluster(clique(4), **options)


@pytest.mark.parametrize("k", [None, 2])
def test_a_graph_without_edges_is_refused(k):
    with pytest.raises(InputError, match="no edges"):
        cluster(csr_array((4, 4)), k)


def test_cuml_is_refused_on_the_cpu():
    with pytest.raises(BackendError, match="runs on a GPU"):
        cluster(clique(4), 2, kmeans="cuml", backend="cpu")
