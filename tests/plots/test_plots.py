import io
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

import grdpg_gpu as gg
from grdpg_gpu import plots
from grdpg_gpu.clustering import maps
from grdpg_gpu.plots import scatter
from tests.planted import blobs, block_graph

RATES = [[0.1, 1, 0.1], [1, 0.1, 0.1], [0.1, 0.1, 1.2]]
ADJACENCY, LABELS = block_graph([60, 50, 40], RATES, 30)
AWKWARD = ["$x^2$", r"$\nope{$", "_hidden\x1b<b>"]


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(ax):
    """What a viewer would read."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    return list(ElementTree.fromstring(svg.getvalue()).itertext())


@pytest.mark.parametrize("embedded", [False, True])
def test_scree_parts_signed_signal_from_noise(backend, ax, embedded):
    graph, dense = gg.Graph.from_matrix(ADJACENCY, backend=backend), ADJACENCY.toarray()
    if not embedded:
        dense /= np.sqrt(np.outer(*[dense.sum(axis=0) + dense.sum(axis=0).mean()] * 2))
    values = np.linalg.eigvalsh(dense)

    assert plots.scree(gg.embed(graph, 6) if embedded else graph, ax=ax) is ax

    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_allclose(drawn["Positive"], values[:-3:-1], rtol=1e-2)
    assert_allclose(drawn["Negative"], values[:1], rtol=1e-2)
    edge = ax.patches[0].get_height() / 2
    assert abs(drawn["In the noise"]).max() < edge < 1.4 * abs(drawn["In the noise"]).max()


def test_cluster_ellipses_hold_their_level(ax):
    sample = gg.sample_sbm([900, 600], [[0.1, 0.4], [0.4, 0.2]])
    embedding = gg.embed(sample.graph, 2)
    ellipses = plots.coordinates(embedding, sample.labels, level=0.8, ax=ax).collections[1]
    for block, centre in enumerate(ellipses.get_offsets()):
        points = (embedding.positions[sample.labels == block] - centre) @ [1, 1j]
        points = np.asarray(points) * np.exp(-1j * np.radians(ellipses.get_angles()[block]))
        x, y = (
            points.real / ellipses.get_widths()[block],
            points.imag / ellipses.get_heights()[block],
        )
        assert np.mean(np.hypot(x, y) < 0.5) == pytest.approx(0.8, abs=0.04)


def test_node_ellipses_are_those_of_the_covariances(ax):
    embedding = gg.embed(ADJACENCY, 3)
    covariances = gg.covariances(embedding)
    drawn = plots.coordinates(embedding, dimensions=(2, 1), ellipses=covariances, ax=ax)
    centres, widths = drawn.collections[1].get_offsets(), drawn.collections[1].get_widths()
    node = np.flatnonzero(embedding.positions[:, 2] == centres[0, 0])[0]
    assert widths[0] == pytest.approx(gg.ellipses(covariances[node], axes=(2, 1)).widths)


def test_a_sample_misses_no_cluster(ax, monkeypatch):
    monkeypatch.setattr(scatter, "MOST_POINTS", 20)
    labels = np.append(np.zeros(148, int), [1, -1])
    dots = plots.coordinates(gg.embed(ADJACENCY, 2), labels, ax=ax).collections[0]
    assert len(dots.get_offsets()) == 20 and len(np.unique(dots.get_facecolors(), axis=0)) == 3
    assert {"20 of 150 nodes", "None"} <= set(texts(ax))


def test_block_matrix_of_a_clustering_is_the_ratio_to_chance(backend, ax):
    clustering = gg.cluster(ADJACENCY, 3, backend=backend)
    members = np.eye(3)[clustering.labels]
    counts = members.T @ ADJACENCY @ members
    chance = np.outer(counts.sum(axis=0), counts.sum(axis=0)) / counts.sum()
    image = plots.block_matrix(clustering, ax=ax).images[0]
    assert_allclose(image.get_array(), (counts / chance).clip(image.norm.vmin))


def test_simplex_puts_each_node_at_its_weights(ax):
    found = gg.memberships(ADJACENCY, 3)
    plots.simplex(found, ax=ax)
    expected = found.weights @ ax.patches[0].get_xy()[:3]
    assert_allclose(np.sort(ax.collections[0].get_offsets(), 0), np.sort(expected, 0), atol=1e-6)
    assert_allclose(plots.block_matrix(found, ax=ax).images[0].get_array(), found.block_matrix)


def test_roc_keeps_the_area_of_a_long_curve(ax):
    false = np.linspace(0, 1, 100_001)
    line = plots.roc({"root": (false, false**0.5)}, ax=ax).lines[0]
    assert len(line.get_xdata()) < 3000 and "root (AUC 0.667)" in texts(ax)
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(2 / 3, abs=1e-4)
    links = gg.links(ADJACENCY, split="70%")
    assert f"blend (AUC {links.evaluation.auc['blend']:.3f})" in texts(plots.roc(links, ax=ax))


def test_tsne_keeps_blocks_apart(backend, ax):
    dots = plots.tsne(gg.embed(ADJACENCY, 3, backend=backend), LABELS, ax=ax).collections[0]
    shades = np.unique(dots.get_facecolors(), axis=0, return_inverse=True)[1]
    places = np.asarray(dots.get_offsets())
    assert KNeighborsClassifier(1).fit(places[::2], shades[::2]).score(places, shades) == 1


def test_nodes_beyond_the_landmarks_land_among_their_like(backend, monkeypatch):
    monkeypatch.setattr(maps, "max_points", lambda backend: 150)
    points, labels = blobs([2000, 900, 100], 6)
    places = maps.flatten(backend, points.T, 0 * labels, 0)
    assert KNeighborsClassifier(5).fit(places[::5], labels[::5]).score(places, labels) == 1


def test_a_gpu_with_cuml_uses_its_tsne(cuda, monkeypatch):
    def make(*, n_components, perplexity, random_state, output_type):
        assert (n_components, output_type) == (2, "cupy") and random_state < 2**32
        return SimpleNamespace(fit_transform=lambda x: cuda.asarray(x.get()[:, :2]))

    monkeypatch.setitem(sys.modules, "cuml.manifold", SimpleNamespace(TSNE=make))
    points = np.random.default_rng(0).random((2500, 3))
    assert_allclose(
        maps.flatten(cuda, points, np.zeros(2500, int), 2**40), points[:, :2], atol=0.02
    )


@pytest.mark.parametrize("kind", [{"directed": True}, {"right_sizes": [10, 12, 14]}])
def test_directed_and_bipartite_graphs_are_drawn(ax, kind):
    clustering = gg.cluster(block_graph([20, 20, 20], RATES, 12, **kind)[0], 3)
    embedding = clustering.embedding
    for plot in (plots.coordinates, plots.tsne):
        dots = plot(embedding, clustering, ax=Figure().subplots()).collections[0]
        assert len(dots.get_offsets()) == embedding.graph.n_nodes
    assert "Singular" in plots.scree(embedding, ax=ax).get_ylabel()
    assert "source" in plots.block_matrix(clustering, ax=ax).get_ylabel()


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: plots.coordinates(gg.embed(ADJACENCY, 2), np.array(AWKWARD)[LABELS], ax=ax),
        lambda ax: plots.block_matrix(RATES, names=AWKWARD, ax=ax),
        lambda ax: plots.roc(dict.fromkeys(AWKWARD, ([0, 1], [0, 1])), ax=ax),
    ],
)
def test_names_stay_text(ax, draw):
    shown = {text.removesuffix(" (AUC 0.500)") for text in texts(draw(ax))}
    assert {*AWKWARD[:2], r"_hidden\x1b<b>"} <= shown


def test_what_cannot_be_drawn_is_refused(ax):
    embedding = gg.embed(ADJACENCY, 2)
    for plot, given, options, cause in [
        (plots.coordinates, embedding, {"dimensions": (0, 2)}, "two of the 2"),
        (plots.coordinates, embedding, {"labels": [0, 1]}, "150 nodes"),
        (plots.coordinates, embedding, {"ellipses": "nodes"}, "ellipses"),
        (plots.tsne, ADJACENCY, {}, "Call embed"),
        (plots.simplex, embedding, {}, "Call memberships"),
        (plots.block_matrix, embedding, {}, "square"),
        (plots.roc, gg.links(ADJACENCY, top=1), {}, "split"),
    ]:
        with pytest.raises(gg.InputError, match=cause):
            plot(given, ax=ax, **options)
