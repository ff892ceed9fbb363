"""On an awkward graph, whatever interprets an embedding gives finite numbers or an InputError."""

import dataclasses
import re
from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, triu

import grdpg_gpu as gg
from grdpg_gpu import plots
from grdpg_gpu.clustering.overview import graph_scree

pytestmark = pytest.mark.filterwarnings("error")
edges = gg.Graph.from_edges


def weighted(lowest, highest, n=2000):
    blocks = np.array([[30, 5], [5, 30]]) / n
    ends = triu(gg.sample_sbm([n // 2] * 2, blocks).graph.to_scipy()).nonzero()
    return edges(*ends, 10 ** np.random.default_rng(0).uniform(lowest, highest, len(ends[0])))


def grid(side):
    at = np.arange(side**2).reshape(side, side)
    return edges(np.append(at[:-1], at[:, :-1]), np.append(at[1:], at[:, 1:]))


NODES = np.arange(1, 2001)
GRAPHS = {
    "one edge": lambda: edges([0], [1]),
    "clique": lambda: gg.Graph.from_matrix(1 - np.eye(8)),
    "kite": lambda: edges([0, 1, 2, 3, 4, 0], [1, 2, 3, 4, 5, 2]),
    "isolated": lambda: gg.Graph.from_matrix(csr_array(([1, 1], ([0, 1], [1, 0])), (2000, 2000))),
    "star": lambda: edges(0 * NODES, NODES),
    "path": lambda: edges(NODES - 1, NODES),
    "tree": lambda: edges((NODES - 1) // 2, NODES),
    "grid": lambda: grid(45),
    "pairs": lambda: edges(NODES[::2] - 1, NODES[::2]),
    "triangles": lambda: edges(np.arange(2100), np.arange(2100) // 3 * 3 + np.arange(1, 2101) % 3),
    "wide weights": lambda: weighted(-6, 6),
    "huge weights": lambda: weighted(20, 32),
}
TINY = ["one edge", "clique", "kite"]


@cache
def graph_of(name):
    return GRAPHS[name]()


@cache
def embedded(name):
    graph = graph_of(name)
    return gg.embed(graph, graph.n_nodes if name in TINY else 2)


def drawn(plot, *arguments):
    return plot(*arguments, ax=Figure().subplots()).figure.draw_without_rendering()


def log_of(graph):
    ends = triu(graph.to_scipy()).nonzero()
    return gg.Events.from_edges(*ends, np.random.default_rng(0).random(len(ends[0])))


def report(graph):
    pytest.importorskip("jinja2")
    page = gg.report(graph).html
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"(?s)<script.*|data:[^\"]*", "", page))


def posterior(embedding, prior):
    found = gg.posterior(embedding, prior=prior)
    assert np.linalg.eigvalsh(found.covariances.astype(float)).min() > 0
    return found, found.draws(2), found.edge_intervals([0], [1])


OF_EMBEDDINGS = {
    "ellipses": lambda e: gg.ellipses(gg.covariances(e)),
    "standard_errors": gg.standard_errors,
    "flat posterior": lambda e: posterior(e, "flat"),
    "mixture posterior": lambda e: posterior(e, "mixture"),
    "compare_models": gg.compare_models,
    "memberships": gg.memberships,
    "align": lambda e: assert_allclose(gg.align(e, e), np.eye(e.n_components), atol=1e-4),
    "transform": lambda e: assert_allclose(
        e.transform(e.graph.to_scipy()), e.positions, atol=1e-2 * abs(e.positions).max()
    ),
    "coordinates": lambda e: drawn(plots.coordinates, e),
}
OF_GRAPHS = {
    "memberships": gg.memberships,
    "top links": lambda g: gg.links(g, top=3),
    "bare links": lambda g: gg.links(g, top=3, method="grdpg"),
    "given links": lambda g: gg.links(g, pairs=([0], [1])),
    "tested links": lambda g: drawn(plots.roc, gg.links(g, split="70%")),
    "anomalies": lambda g: gg.anomalies(log_of(g), "70%"),
    "latent_position_test": lambda g: gg.latent_position_test(g, gg.augment_diagonal(g)),
    "snapshots": lambda g: gg.embed_snapshots([g, g]),
    "omnibus": lambda g: gg.embed_snapshots([g, g], method="omnibus"),
    "preparation": lambda g: gg.log_weights(gg.pass_to_ranks(gg.largest_component(g))),
    "scree": lambda g: drawn(plots.scree, g),
    "report": report,
}
OF_WEIGHTS = {"compare_models", "memberships", "align", "transform", "coordinates"}
REFUSALS = {
    ("one edge", "tested links"): "has one edge",
    ("isolated", "tested links"): "has one edge",
    ("one edge", "anomalies"): "Nothing comes before",
    ("isolated", "anomalies"): "Nothing comes before",
    **{(name, "tested links"): "nothing to tell apart" for name in ("star", "pairs", "clique")},
}


def assert_finite(result):
    if isinstance(result, gg.Graph):
        result = result.to_scipy().data
    if dataclasses.is_dataclass(result):
        result = vars(result)
    if isinstance(result, dict | tuple):
        for part in result.values() if isinstance(result, dict) else result:
            assert_finite(part)
    elif isinstance(result, np.ndarray | float) and np.asarray(result).dtype.kind == "f":
        assert np.isfinite(result).all()


def graphs(quick):
    return [pytest.param(n, marks=[] if n in quick else pytest.mark.slow) for n in GRAPHS]


@pytest.mark.parametrize("job", OF_EMBEDDINGS)
@pytest.mark.parametrize("name", graphs([*TINY, "isolated", "star", "pairs", "huge weights"]))
def test_an_awkward_embedding_is_interpreted(name, job):
    if "weights" in name and job not in OF_WEIGHTS:
        with pytest.raises(gg.InputError, match="does not cover a weighted graph"):
            OF_EMBEDDINGS[job](embedded(name))
    else:
        assert_finite(OF_EMBEDDINGS[job](embedded(name)))


@pytest.mark.parametrize("job", OF_GRAPHS)
@pytest.mark.parametrize("name", graphs(TINY))
def test_an_awkward_graph_is_interpreted(name, job):
    if (name, job) in REFUSALS:
        with pytest.raises(gg.InputError, match=REFUSALS[name, job]):
            OF_GRAPHS[job](graph_of(name))
    else:
        assert_finite(OF_GRAPHS[job](graph_of(name)))


@pytest.mark.parametrize("job", OF_GRAPHS)
def test_an_empty_graph_is_refused(job):
    with pytest.raises(gg.InputError, match=r"no edges|at least 1"):
        OF_GRAPHS[job](gg.Graph.from_matrix(csr_array((50, 50))))


@pytest.mark.parametrize("name", TINY)
def test_there_may_be_as_many_blocks_and_dimensions_as_nodes(name):
    graph, n = graph_of(name), graph_of(name).n_nodes
    assert_finite(gg.posterior(embedded(name), prior="mixture", n_clusters=n))
    assert_finite(gg.compare_models(embedded(name), n))
    assert_finite(gg.embed_snapshots([graph, graph], n))
    assert_allclose(gg.memberships(graph, n).weights.sum(axis=1), 1, rtol=1e-5)
    assert len(gg.links(graph, top=n, n_components=n).scores) == n * (n - 1) - 2 * graph.n_edges
    drawn(plots.block_matrix, gg.cluster(graph, n))
    drawn(plots.tsne, embedded(name))


@pytest.mark.parametrize("power", [-30, 30])
def test_memberships_do_not_depend_on_the_unit_of_weight(power):
    usual, scaled = (gg.memberships(gg.embed(weighted(p, p + 1), 2)) for p in (0, power))
    assert_allclose(scaled.weights, usual.weights, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_scree_reaches_into_the_noise(seed):
    """Eigenvalues there are close together, and of both signs."""
    random, n, k = np.random.default_rng(seed), 30_000, 2 + seed % 5
    factors = np.minimum(1 + random.pareto(2.5, n), 10)
    blocks = (0.15 + np.eye(k)) * 8 / (0.15 + 1 / k) / n
    graph = gg.sample_sbm([n // k] * k, blocks, degree_factors=factors, random_state=seed).graph
    scree = graph_scree(graph, 0)
    assert scree.n_signal == k and abs(scree.values[k:]).max() < 1.02 * scree.edge


@pytest.mark.parametrize(
    ("draw", "n_edges"),
    [
        (lambda: gg.sample_sbm([1], [[1]]), 0),
        (lambda: gg.sample_sbm([40, 40], np.zeros((2, 2))), 0),
        (lambda: gg.sample_sbm([1] * 30, np.ones((30, 30))), 435),
        (lambda: gg.sample_sbm([1, 2000], [[0, 1], [1, 0]]), 2000),
        (lambda: gg.sample_sbm([2] * 300, np.eye(300)), 300),
        (lambda: gg.sample_sbm([3], [[1]], degree_factors=[1, 1, 1e-12]), 1),
        (lambda: gg.sample_mmsbm(30, np.ones((2, 2)), 1e-6), 435),
        (lambda: gg.sample_rdpg(np.eye(50)), 0),
        (lambda: gg.sample_rdpg(np.zeros((50, 2))), 0),
        (lambda: gg.sample_grdpg([[1e3, 1e3]] * 20, [1, -1]), 0),
        (lambda: gg.sample_hoff(100.0 * np.arange(2000)[:, None], 150), 1999),
        (lambda: gg.sample_hoff(np.zeros((30, 3)), 50), 435),
        (lambda: gg.sample_hoff([[0], [1e-6], [1e12]], 50), 1),
        (lambda: gg.sample_kernel(np.ones((30, 1)), lambda x, y: (x - y)[:, 0]), 0),
    ],
)
def test_a_model_of_certain_edges_draws_just_those(draw, n_edges):
    assert draw().graph.n_edges == n_edges
