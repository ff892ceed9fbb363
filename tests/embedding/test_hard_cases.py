"""Small inputs of the kinds that break spectral tools, each with its closed-form answer."""

import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg

pytestmark = pytest.mark.usefixtures("route")


def matrix_of(*graphs):
    return sp.block_diag([nx.to_scipy_sparse_array(graph) for graph in graphs], "csr")


def assert_values(embedding, expected):
    assert_allclose(embedding.eigenvalues, expected, rtol=2e-5, atol=1e-12)
    assert np.isfinite(embedding.positions).all()


def reconstruction(embedding):
    return (embedding.positions * np.sign(embedding.eigenvalues)) @ embedding.positions.T


def test_signs_are_kept(backend):
    adjacency = matrix_of(nx.complete_bipartite_graph(20, 30))
    embedding = gg.embed(adjacency, 2, backend=backend)
    assert_values(embedding, [24.494897, -24.494897])
    assert embedding.signature == (1, 1)
    assert_allclose(reconstruction(embedding), adjacency.toarray(), atol=1e-4)


def test_more_dimensions_than_the_rank_give_exact_zeros(backend):
    embedding = gg.embed(matrix_of(nx.star_graph(50)), 3, backend=backend)
    assert_values(embedding, [7.071068, -7.071068, 0])
    assert embedding.signature == (1, 1)
    assert not embedding.positions[:, 2].any()


def test_breakdown_at_the_first_step(backend):
    assert_values(gg.embed(matrix_of(*[nx.complete_graph(10)] * 5), 5, backend=backend), [9] * 5)


@pytest.mark.large
def test_no_ghost_eigenvalues(backend):
    embedding = gg.embed(matrix_of(nx.grid_2d_graph(50, 50)), 6, backend=backend)
    assert_values(embedding, [3.992413, -3.992413, 3.981048, 3.981048, -3.981048, -3.981048])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(i, marks=pytest.mark.large) for i in range(1, 6))]
)
def test_every_copy_of_a_repeated_eigenvalue_is_found(backend, seed):
    cycles = matrix_of(*[nx.cycle_graph(51)] * 4)
    assert_values(gg.embed(cycles, 4, backend=backend, random_state=seed), [2] * 4)


def test_positive_values_win_a_tie_at_the_cut(backend):
    embedding = gg.embed(matrix_of(*[nx.star_graph(4)] * 21), 20, backend=backend)
    assert_values(embedding, [2] * 20)
    assert any("tie" in note for note in embedding.notes)


def heavy_tailed():
    ends = (np.random.default_rng(0).random((2, 300_000)) ** 3 * 100_000).astype(int)
    return sp.coo_array((np.ones(2 * ends.shape[1]), (ends.ravel(), ends[::-1].ravel()))).tocsr()


@pytest.mark.parametrize(
    "make",
    [
        lambda: matrix_of(*[nx.complete_graph(3)] * 2),
        pytest.param(heavy_tailed, marks=pytest.mark.large),
    ],
)
def test_one_seed_gives_the_same_bits(backend, make):
    adjacency = make()
    runs = {
        gg.embed(adjacency, 2, backend=backend, random_state=3).positions.tobytes()
        for _ in range(10)
    }
    assert len(runs) == 1


def test_tiny_graphs(backend):
    triangle = matrix_of(nx.complete_graph(3))
    assert_values(gg.embed(triangle, 3, backend=backend), [2, -1, -1])
    assert_values(gg.embed(gg.Graph.from_edges([0], [1], backend=backend), 2), [1, -1])
    with pytest.raises(gg.InputError, match="from 1 to 3"):
        gg.embed(triangle, 4, backend=backend)


def test_obvious_clusters_stay_apart(backend):
    labels = gg.cluster(matrix_of(*[nx.complete_graph(3)] * 2), 2, backend=backend).labels
    assert_array_equal(labels == labels[0], [True] * 3 + [False] * 3)


def test_a_full_matrix(backend):
    assert_values(gg.embed(sp.coo_array(np.ones((200, 200))), 1, backend=backend), [200])


def test_bad_weights(backend):
    with pytest.raises(gg.InputError, match=r"row 1 .* nan"):
        gg.Graph.from_edges([0, 1], [1, 2], [1, np.nan], backend=backend)
    signed = gg.Graph.from_edges([0, 1], [1, 2], [1, -2], backend=backend)
    assert_values(gg.embed(signed, 2), [2.236068, -2.236068])
    with pytest.raises(gg.InputError, match="1 of 2 edges have a negative weight"):
        gg.embed(signed, 2, matrix="normalized")


def test_an_isolated_node_has_a_row_of_zeros(backend):
    adjacency = matrix_of(nx.complete_graph(4), nx.empty_graph(1))
    embedding = gg.embed(adjacency, 1, matrix="normalized", backend=backend)
    assert_values(embedding, [1])
    assert_allclose(embedding.positions[:, 0], [0.5] * 4 + [0], atol=1e-6)
    assert embedding.positions[4, 0] == 0


def test_loops_stay_in_matrices_and_leave_tables(backend):
    looped = np.array([[1.0, 1, 0], [1, 0, 1], [0, 1, 0]])
    assert_values(gg.embed(looped, 3, matrix="laplacian", backend=backend), [0, 1, 3])
    assert_values(gg.embed(looped, 1, backend=backend), [1.801938])
    table = gg.Graph.from_edges([0, 0, 1], [0, 1, 2], backend=backend)
    assert_values(gg.embed(table, 1), [1.414214])
    assert (table.n_edges, table.n_loops) == (2, 1)


def test_parallel_edges_add_only_weights(backend):
    for weights, value in ((None, 1.414214), ([1, 1, 1], 2.236068)):
        graph = gg.Graph.from_edges([0, 0, 1], [1, 1, 2], weights, backend=backend)
        assert_values(gg.embed(graph, 2), [value, -value])


def test_a_stored_zero_is_no_edge(backend):
    joined = matrix_of(nx.complete_graph(4), nx.complete_graph(3)).toarray()
    joined[0, 4] = joined[4, 0] = 7
    joined = sp.csr_array(joined)
    joined.data[joined.data == 7] = 0
    embedding = gg.embed(joined, 2, backend=backend)
    assert embedding.graph.n_edges == 9
    assert_values(embedding, [3, 2])


@pytest.mark.parametrize(
    ("value_type", "index_type"),
    [(bool, np.int32), (np.int8, np.int64), (np.int64, np.int32),
     *(pytest.param(*types, marks=pytest.mark.large)
       for types in ((bool, np.int64), (np.int8, np.int32), (np.int64, np.int64)))],
)  # fmt: skip
def test_value_and_index_types(backend, value_type, index_type):
    complete = sp.csr_array((1 - np.eye(200)).astype(value_type))
    complete.indices, complete.indptr = (
        a.astype(index_type) for a in (complete.indices, complete.indptr)
    )
    assert_values(gg.embed(complete, 1, backend=backend), [199])


@pytest.mark.parametrize("targets", [[2, 7, 1], [7, 1, 2]])
def test_rows_keep_their_names(backend, targets):
    embedding = gg.embed(gg.Graph.from_edges(np.full(3, 10), np.array(targets), backend=backend), 2)
    assert embedding.nodes.tolist() == [1, 2, 7, 10]
    assert_allclose(
        np.linalg.norm(embedding.positions, axis=1), [0.759836] * 3 + [1.316074], rtol=1e-5
    )
    assert_allclose(embedding.score([10, 1], [7, 2]), [1, 0], atol=1e-5)


def test_left_and_right_signs_agree(backend):
    arcs = np.zeros((10, 10))
    arcs[:4, 4:] = 1
    embedding = gg.embed(arcs, 1, directed=True, backend=backend)
    assert_values(embedding, [4.898979])
    assert_allclose(embedding.positions @ embedding.right_positions.T, arcs, atol=1e-5)


def test_names_and_keys_past_32_bits(backend):
    pair = gg.Graph.from_edges(np.array([0]), np.array([2147483653]), backend=backend)
    assert pair.nodes.tolist() == [0, 2147483653]
    steps = np.arange(70_000, dtype=np.int32)
    path = gg.Graph.from_edges(steps[:-1], steps[1:], backend=backend)
    assert path.n_edges == 69_999
    assert (path.to_scipy().diagonal(1) == 1).all()


N_LEAVES = 100_000
SPOKES = {"source": np.zeros(N_LEAVES, int), "target": np.arange(1, N_LEAVES + 1)}
STARS = {
    "arrays": lambda path: gg.Graph.from_edges(*SPOKES.values()),
    "csr": lambda path: gg.Graph.from_edges(*SPOKES.values()).to_scipy(),
    "coo": lambda path: sp.coo_matrix(gg.Graph.from_edges(*SPOKES.values()).to_scipy()),
    "networkx": lambda path: nx.star_graph(N_LEAVES),
    "igraph": lambda path: pytest.importorskip("igraph").Graph.Star(N_LEAVES + 1),
    "pandas": lambda path: pd.DataFrame(SPOKES),
    "polars": lambda path: pytest.importorskip("polars").DataFrame(SPOKES),
    "arrow": lambda path: pa.table(SPOKES),
    "file": lambda path: pd.DataFrame(SPOKES).to_csv(path, index=False) or path,
}


@pytest.mark.large
@pytest.mark.parametrize("route", ["default"])
@pytest.mark.parametrize("kind", STARS)
def test_no_hidden_square_arrays(backend, kind, tmp_path):
    star = STARS[kind](tmp_path / "star.csv")
    gg.embed(star, 2, backend=backend)  # Compiling while tracing is slow.
    tracemalloc.start()
    try:
        assert_values(gg.embed(star, 2, backend=backend), [316.227766, -316.227766])
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()


@pytest.mark.large
def test_the_chosen_dimension_is_not_capped_by_size(backend):
    blocks = np.repeat(np.arange(20), 50)
    chances = np.where(blocks[:, None] == blocks, 0.6, 0.01)
    upper = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
    assert gg.embed(upper | upper.T, backend=backend).n_components == 20


def test_rounding_is_not_direction(backend):
    rng = np.random.default_rng(0)
    half = sp.random_array((40, 40), density=0.2, rng=rng, dtype=np.float32)
    scaling = sp.diags_array(rng.random(40, np.float32) + 0.5)
    scaled = scaling @ (half + half.T) @ scaling
    assert (scaled != scaled.T).nnz
    embedding = gg.embed(scaled, 6, backend=backend)
    assert not embedding.graph.directed
    assert_values(
        embedding, sorted(np.linalg.eigvalsh(scaled.toarray()), key=lambda v: -abs(v))[:6]
    )
    assert embedding.signature[1] > 0


def test_duplicate_entries_add_and_the_input_is_unchanged(backend):
    parts = ([1.0, 2, 3], [1, 1, 0], [0, 2, 3])
    twice = sp.csr_array(parts, shape=(2, 2))
    assert_values(gg.embed(twice, 2, backend=backend), [3, -3])
    assert (twice.data.tolist(), twice.indices.tolist(), twice.indptr.tolist()) == parts
