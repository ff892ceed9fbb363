import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.embedding.matrices import MATRICES
from grdpg_gpu.embedding.preparation import reweighted
from grdpg_gpu.graph.metadata import WeightChange
from grdpg_gpu.readers import as_graph
from tests.planted import block_graph

EXACT = {"tol": 1e-10, "dtype": "float64"}
OPPOSED = [[0.1, 1], [1, 0.2]]


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize("matrix", MATRICES)
def test_training_rows_return_to_their_positions(backend, matrix, scaled):
    adjacency = 3 * block_graph([20, 25], OPPOSED, 12)[0]
    embedding = gg.embed(adjacency, 3, matrix=matrix, scaled=scaled, backend=backend, **EXACT)
    assert_allclose(embedding.transform(adjacency[:9]), embedding.positions[:9], atol=1e-8)


@pytest.mark.parametrize("right_sizes", [None, [9, 14]])
@pytest.mark.parametrize(
    "options", [{}, {"matrix": "regularized"}, {"matrix": "regularized", "tau": 2.0}]
)
def test_sources_and_targets_return_to_their_positions(backend, right_sizes, options):
    adjacency = block_graph([20, 25], OPPOSED, 8, directed=True, right_sizes=right_sizes)[0]
    embedding = gg.embed(adjacency, 2, backend=backend, **options, **EXACT)
    assert_allclose(embedding.transform(adjacency), embedding.positions, atol=1e-8)
    targets = embedding.transform(adjacency.T, side="target")
    assert_allclose(targets, embedding.right_positions, atol=1e-8)


@pytest.mark.parametrize("matrix", ["adjacency", "normalized", "regularized"])
def test_new_nodes_of_a_disassortative_graph_land_in_their_own_block(backend, matrix):
    adjacency, labels = block_graph([80, 70], OPPOSED, 40)
    held = np.arange(150) % 10 == 0
    embedding = gg.embed(adjacency[~held][:, ~held], 2, matrix=matrix, backend=backend)
    centres = np.array([embedding.positions[labels[~held] == k].mean(0) for k in (0, 1)])

    placed = embedding.transform(adjacency[held][:, ~held]).positions

    assert embedding.signature == (1, 1)
    nearest = np.linalg.norm(placed[:, None] - centres, axis=2).argmin(1)
    assert nearest.tolist() == labels[held].tolist()


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"bipartite": True}])
def test_a_named_twin_lands_on_its_original(backend, kind):
    sources, targets = list("aabbcdde"), list("bccddaea")
    graph = gg.Graph.from_edges(sources, targets, backend=backend, **kind)
    embedding = gg.embed(graph, 2, matrix="regularized", **EXACT)
    twin = {"source": ["new", "new", "d", "e", "x"], "target": ["b", "c", "new", "new", "y"]}

    placed = embedding.transform(pa.table(twin))

    assert placed.nodes[0] == "new" and placed.nodes[1] == "x"
    assert_allclose(placed.positions[0], embedding.positions[0], atol=1e-8)
    assert not placed.positions[1].any() and placed.notes[0].endswith(": 1.")
    if kind:
        assert_allclose(placed.right_positions[0], embedding.right_positions[0], atol=1e-8)


def test_zero_eigenvalues_are_left_out(backend):
    star = gg.embed(gg.Graph.from_edges([0] * 4, [1, 2, 3, 4], backend=backend), 3, **EXACT)
    assert_allclose(star.transform(np.eye(5)[0]).positions[0], star.positions[1], atol=1e-12)


def test_edges_that_place_nothing_are_refused():
    graph = gg.Graph.from_edges([0, 1, 2], [1, 2, 3])
    embedding = gg.embed(graph, 2, matrix="normalized")
    for edges, cause in [
        (graph, "already"),
        (np.ones((1, 3)), "each of the 4"),
        (-np.ones((1, 4)), "negative"),
        (gg.Graph.from_edges([9], [1], directed=True), "kind"),
    ]:
        with pytest.raises(gg.InputError, match=cause):
            embedding.transform(edges)


def test_named_edges_go_through_the_logarithm_once(backend):
    old = gg.Graph.from_edges([0, 0, 1, 2], [1, 2, 2, 3], [100, 30, 2, 7], backend=backend)
    new = gg.Graph.from_edges([9, 9], [1, 2], [100, 30])
    embedding = gg.embed(gg.log_weights(old), 2, backend=backend)
    for edges in (new, gg.log_weights(new)):
        assert_allclose(embedding.transform(edges).positions[0], embedding.positions[0], atol=1e-4)


def test_a_given_tau_holds_for_both_sides_even_if_it_is_the_mean_degree():
    matrix = np.array([[1.0, 1, 0, 1], [0, 1, 1, 1], [1, 0, 1, 1]])
    embedding = gg.embed(matrix, 2, matrix="regularized", tau=3)
    placed = embedding.transform(matrix.T, side="target")
    assert_allclose(placed.positions, embedding.right_positions, atol=1e-5)


CHANGES = {
    "none": lambda graph: graph,
    "log": gg.log_weights,
    "ranks": gg.pass_to_ranks,
    "power": lambda graph: reweighted(graph, WeightChange("power", (0.5,))),
    "log of ranks": lambda graph: gg.log_weights(gg.pass_to_ranks(graph)),
    "dropped": lambda graph: as_graph(graph, weight=False),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("n_weights", [1, 50, 10**6])
def test_a_twin_lands_on_its_node_however_weights_were_changed(
    backend, tmp_path, change, n_weights
):
    sources, targets = np.triu_indices(120, 1)
    sizes = np.random.default_rng(0).integers(n_weights, size=len(sources)) + 100
    sizes[:119] = 1 if n_weights == 1 else sizes[:119]  # A row of ones has no weights to store.
    flows = pa.table({"u": sources, "v": targets, "bytes": sizes, "weight": -sizes})
    twin = flows[:119].set_column(0, "u", pa.array([999] * 119))
    first = gg.embed(CHANGES[change](as_graph(flows, weight="bytes")), 1, backend=backend)
    first.save(tmp_path / "e.parquet")

    for embedding in (first, gg.load(tmp_path / "e.parquet", backend=backend)):
        for edges in (twin, as_graph(twin, weight="bytes")):
            assert_allclose(embedding.transform(edges).positions[0], first.positions[0], rtol=1e-3)
    if change != "dropped":
        row = np.append(0, sizes[:119])
        assert_allclose(first.transform(row).positions[0], first.positions[0], rtol=1e-3)


def test_weights_that_were_changed_already_are_not_changed_again():
    embedding = gg.embed(gg.log_weights(gg.Graph.from_edges([0, 0], [1, 2], [50, 900])), 2)
    twin = gg.log_weights(gg.Graph.from_edges([9], [0], [900]))
    assert_allclose(embedding.transform(twin).positions[0], embedding.positions[2], rtol=1e-5)
