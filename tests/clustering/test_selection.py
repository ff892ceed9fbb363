"""K left out, many blocks, weights and geometric graphs, all through ``cluster``."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import block_diag, csr_array, diags_array, kronsum, triu
from sklearn.datasets import make_circles, make_moons
from sklearn.neighbors import kneighbors_graph

import grdpg_gpu as gg
from tests.planted import agreement, block_graph, many_blocks

PARTNERS = {
    "communities": lambda a, random: a,
    "pairs": lambda a, random: a ^ 1,
    "four partners": lambda a, random: a + random.choice([1, 7], len(a)),
}


def lattice(side):
    path = diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1])
    return kronsum(path, path)


def reweighted(adjacency, weights):
    upper = triu(adjacency).tocsr()
    upper.data = weights(upper.nnz, np.random.default_rng(0)).astype(float)
    return upper + upper.T


@pytest.mark.parametrize("k", [30, pytest.param(150, marks=pytest.mark.large)])
@pytest.mark.parametrize("kind", PARTNERS)
def test_many_blocks_are_counted_and_found(backend, kind, k):
    *ends, truth = many_blocks(k, 24, 30, PARTNERS[kind], noise=0.1)
    found = gg.cluster(gg.Graph.from_edges(*ends, backend=backend))
    assert found.n_clusters == k
    assert agreement(found.labels, truth) > 0.99


@pytest.mark.large
@pytest.mark.parametrize("k", [90, 100, 110])
def test_many_clusters_are_as_many_as_asked(backend, k):
    *ends, truth = many_blocks(100, 25, 20)
    found = gg.cluster(gg.Graph.from_edges(*ends, backend=backend), k)
    assert len(set(found.labels)) == found.n_clusters == k
    assert agreement(found.labels, truth) > (0.99 if k == 100 else 0.85)


@pytest.mark.large
def test_many_blocks_of_a_directed_weighted_graph(backend):
    *ends, truth = many_blocks(80, 25, 24, lambda a, random: a + 1)
    weights = np.random.default_rng(1).zipf(2, len(ends[0]))
    found = gg.cluster(gg.Graph.from_edges(*ends, weights, directed=True, backend=backend))
    assert agreement(found.labels, truth) > 0.99


@pytest.mark.large
@pytest.mark.parametrize("k", [None, 80])
def test_many_blocks_of_two_modes_are_paired(backend, k):
    *ends, truth = many_blocks(80, 25, 30, lambda a, random: a + 3)
    found = gg.cluster(gg.Graph.from_edges(*ends, bipartite=True, backend=backend), k)
    both = np.append(truth + 3, truth) % 80
    assert agreement(np.append(found.labels, found.right_labels), both) > 0.99


@pytest.mark.large
@pytest.mark.parametrize("directed", [False, True])
def test_blocks_of_unequal_size(backend, directed):
    sizes = np.random.default_rng(0).multinomial(3000, np.random.default_rng(0).dirichlet([2] * 20))
    adjacency, truth = block_graph(
        sizes, 37 * np.eye(20) + 1, 20 - 10 * directed, directed=directed
    )
    assert agreement(gg.cluster(adjacency, backend=backend).labels, truth) > 0.95


@pytest.mark.large
def test_weak_blocks_are_not_cut_along_their_noise(backend):
    adjacency, truth = block_graph([800, 800], [[4, 1], [1, 4]], 6)
    found = gg.cluster(adjacency, backend=backend)
    assert found.n_clusters == 2
    assert agreement(found.labels, truth) > 0.4


def test_many_separate_cliques(backend):
    sizes = np.arange(40) % 3 + 3
    cliques = block_diag([csr_array(1 - np.eye(size)) for size in sizes], format="csr")
    assert agreement(gg.cluster(cliques, backend=backend).labels, np.repeat(range(40), sizes)) == 1


@pytest.mark.parametrize(
    "weights",
    [
        lambda m, random: np.append(30, np.ones(m - 1)),
        lambda m, random: np.append(1e6, np.ones(m - 1)),
        lambda m, random: random.zipf(2, m),
        lambda m, random: np.ceil(random.lognormal(0, 2.5, m)),
    ],
    ids=["one of 30", "one of a million", "zipf", "lognormal"],
)
def test_weights_do_not_hide_blocks(backend, weights):
    adjacency, truth = block_graph([60] * 4, 25 * np.eye(4) + 1, 16)
    graph = gg.Graph.from_matrix(reweighted(adjacency, weights), backend=backend)
    embedding = gg.embed(graph)
    assert embedding.n_components == 4
    assert "hide structure" in embedding.notes[0]
    assert agreement(gg.cluster(embedding, method="kmeans").labels, truth) > 0.98
    assert agreement(gg.cluster(graph).labels, truth) > 0.98
    assert agreement(gg.memberships(graph).weights.argmax(axis=1), truth) > 0.98


def test_mild_weights_are_embedded_as_given(backend):
    adjacency = block_graph([60] * 2, [[9, 1], [1, 9]], 20)[0]
    weighted = reweighted(adjacency, lambda m, random: random.uniform(1, 2, m))
    values = gg.embed(weighted, backend=backend).eigenvalues
    assert np.allclose(values, np.linalg.eigvalsh(weighted.toarray())[:-3:-1], rtol=1e-4)


@pytest.mark.parametrize("heaviest", [8, 1e6])
def test_blocks_that_only_weights_show(backend, heaviest):
    adjacency, truth = block_graph([60] * 3, np.ones((3, 3)), 70)
    weighted = (adjacency * np.where(truth[:, None] == truth, 8, 1)).tolil()
    weighted[0, 1] = weighted[1, 0] = heaviest
    assert agreement(gg.cluster(csr_array(weighted), backend=backend).labels, truth) == 1


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("is_bridged", [False, True])
def test_two_lattices(backend, is_bridged, k):
    adjacency = block_diag([lattice(10), lattice(6)], format="lil")
    adjacency[0, 100] = adjacency[100, 0] = is_bridged
    found = gg.cluster(csr_array(adjacency), k, backend=backend)
    assert_array_equal(found.labels, [0] * 100 + [1] * 36)


@pytest.mark.large
@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize("n_bridges", [0, 1])
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_neighbour_graphs(backend, shape, n_bridges, k):
    options = {"noise": 0.05, "random_state": 0}
    points, truth = (
        make_moons(800, **options) if shape == "moons" else make_circles(800, factor=0.4, **options)
    )
    nearest = kneighbors_graph(points, 10).tolil()
    nearest[truth.argmin(), truth.argmax()] = n_bridges
    found = gg.cluster(csr_array(nearest + nearest.T) / 2, k, backend=backend)
    assert agreement(found.labels, truth) == 1


@pytest.mark.large
def test_a_default_embedding_clusters_as_its_graph_does(backend):
    random, truth = np.random.default_rng(0), np.repeat(range(3), 300)
    activity = 1 + random.pareto(1.5, 900)
    chances = np.outer(activity, activity) * np.where(truth[:, None] == truth, 6e-3, 6e-4)
    upper = np.triu(random.random(chances.shape) < chances, 1)
    embedding = gg.embed(csr_array(upper | upper.T), backend=backend)
    assert agreement(gg.cluster(embedding).labels, truth) > 0.85


def test_a_connectome(shared_data):
    pandas = pytest.importorskip("pandas")
    folder = shared_data / "tasks" / "drosophila-right"
    found = gg.cluster(folder / "edges.csv.gz", directed=True)
    truth = pandas.read_csv(folder / "labels.csv.gz", index_col="node").label[found.nodes]
    assert agreement(found.labels, truth) >= 0.36
