import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.embedding import storage
from grdpg_gpu.embedding.matrices import MATRICES
from grdpg_gpu.graph.metadata import WeightChange
from tests.planted import block_graph

OPPOSED = [[0.1, 1], [1, 0.2]]
KINDS = {"undirected": {}, "directed": {"directed": True}, "bipartite": {"right_sizes": [9, 14]}}
STORED = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "e.parquet"


def reloaded(embedding, path, **options):
    embedding.save(path)
    return gg.load(path, **options)


@pytest.mark.parametrize(
    ("kind", "matrix"),
    [("undirected", matrix) for matrix in MATRICES]
    + [(kind, matrix) for kind in list(KINDS)[1:] for matrix in ("adjacency", "regularized")],
)
def test_a_loaded_embedding_scores_and_places_as_the_original(backend, path, kind, matrix):
    adjacency = 2.5 * block_graph([20, 25], OPPOSED, 10, **KINDS[kind])[0]
    first = gg.embed(adjacency, 3, matrix=matrix, backend=backend)

    again = reloaded(first, path, backend=backend)

    assert repr(again) == repr(first) and repr(again.graph) == repr(first.graph)
    assert again.positions.dtype == np.float32 and again.tau == first.tau
    for name in ("positions", "right_positions", "eigenvalues", "nodes", "right_nodes"):
        assert_array_equal(getattr(again, name), getattr(first, name))
    assert_array_equal(again.convergence.residuals, first.convergence.residuals)
    assert_array_equal(again.score([0, 30], [20, 5]), first.score([0, 30], [20, 5]))
    for side, rows in {"source": adjacency[:4], "target": adjacency.T.tocsr()[:4]}.items():
        assert_array_equal(again.transform(rows, side=side), first.transform(rows, side=side))


@given(st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True), st.booleans())
def test_any_names_come_back(path, names, bipartite):
    graph = gg.Graph.from_edges(names, [7, 7, 8], bipartite=bipartite)
    again = reloaded(gg.embed(graph, 1, dtype="float64"), path)
    assert again.nodes.tolist() == graph.nodes.tolist() and again.positions.dtype == np.float64
    assert not bipartite or again.right_nodes.tolist() == [7, 8]


def test_an_embedding_on_a_gpu_is_saved(cuda, path):
    ends = [cuda.asarray(np.array(end)) for end in ([5, 5, 5, 9], [6, 7, 9, 7])]
    first = gg.embed(gg.Graph.from_edges(*ends), 2, matrix="regularized")
    again = reloaded(first, path)
    assert again.nodes.tolist() == [5, 6, 7, 9]
    assert_array_equal(again.positions, first.positions.get())
    assert first.to_frame()["x2"].tolist() == again.positions[:, 1].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_is_the_plain_table_of_positions(path, kind):
    pd = pytest.importorskip("pandas")
    embedding = gg.embed(block_graph([20, 25], OPPOSED, 10, **KINDS[kind])[0], 2)
    embedding.save(path)
    last = {"undirected": [], "directed": ["y1", "y2"], "bipartite": ["side"]}[kind]
    assert list(pd.read_parquet(path)) == ["node", "x1", "x2", *last]
    pd.testing.assert_frame_equal(pd.read_parquet(path), embedding.to_frame())
    assert json.loads(pq.read_schema(path).metadata[b"grdpg"])["version"] == storage.VERSION


@pytest.mark.parametrize("weight", [1, 3])
def test_what_needs_no_edges_works_on_a_loaded_embedding(backend, path, weight):
    graph = gg.sample_mmsbm(300, [[0.1, 0.7], [0.7, 0.2]], 0.5).graph.to_scipy()
    graph.data[:] = 1 + (weight - 1) * (graph.tocoo().row + graph.tocoo().col) % 5
    first = gg.embed(graph, 2, backend=backend)
    again = reloaded(first, path, backend=backend)
    assert_allclose(gg.memberships(again).weights, gg.memberships(first).weights, atol=1e-4)
    assert_allclose(gg.align(again, first), np.eye(2), atol=1e-5)
    if weight == 1:
        assert_allclose(gg.covariances(again), gg.covariances(first), rtol=1e-5)


def test_what_needs_edges_says_so(path):
    again = reloaded(gg.embed(block_graph([20, 25], OPPOSED, 10)[0], 1), path)
    for call in (again.graph.to_scipy, lambda: gg.embed(again.graph), lambda: gg.embed(path)):
        with pytest.raises(gg.InputError, match="saved embedding"):
            call()


def test_metadata_is_pickled_without_edges():
    graph = gg.Graph.from_edges(["a", "a"], ["b", "c"], [2.0, 4.0], directed=True)
    metadata = pickle.loads(pickle.dumps(graph.metadata()))
    assert (metadata.degrees.tolist(), metadata.right_degrees.tolist()) == ([6, 0, 0], [0, 2, 4])


def test_the_weights_of_new_edges_count_only_if_the_old_ones_did(path):
    star = reloaded(gg.embed(gg.Graph.from_edges([0] * 4, [1, 2, 3, 4]), 2), path)
    leaf = pa.table({"source": [5], "target": [0], "weight": [100]})
    assert_allclose(star.transform(leaf).positions[0], star.positions[1], atol=1e-6)


def test_degrees_may_take_several_pieces(path, monkeypatch):
    monkeypatch.setattr(storage, "_PIECE_BYTES", 10)
    first = gg.embed(block_graph([20, 25], OPPOSED, 10)[0], 2)
    assert_array_equal(reloaded(first, path).graph.degrees, first.graph.degrees)


def test_version_1_is_still_read():
    """The file holds the regularized embedding of a hub with four leaves, at weight 2."""
    assert sorted(os.listdir(STORED)) == [
        f"version-{i + 1}.parquet" for i in range(storage.VERSION)
    ]
    star = gg.load(STORED / "version-1.parquet")

    entry = 2 / np.sqrt((8 + 3.2) * (2 + 3.2))
    assert star.nodes.tolist() == ["007", "=1+1", "NA", "Zoë", "hub"]
    assert_allclose(star.eigenvalues, [2 * entry, -2 * entry], rtol=1e-6)
    assert_allclose(star.score(["hub", "NA"], ["007", "Zoë"]), [entry, 0], atol=1e-6)
    leaf = star.transform(pa.table({"source": ["new"], "target": ["hub"], "weight": [2]}))
    assert_allclose(leaf.positions[0], star.positions[0], atol=1e-6)


def test_version_2_is_still_read():
    """The file holds the embedding of a hub whose leaves sent 10, 20 and 90 bytes, ranked."""
    star = gg.load(STORED / "version-2.parquet")

    ranks = np.array([1.5, 3.5, 5.5]) / 7
    assert star.nodes.tolist() == ["a", "b", "c", "hub"]
    assert_allclose(star.eigenvalues, np.linalg.norm(ranks) * np.array([1, -1]), rtol=1e-6)
    leaves = star.transform(pa.table({"u": ["x", "y"], "v": ["hub"] * 2, "bytes": [90, 15]}))
    assert_allclose(
        leaves.positions, [star.positions[2], star.positions[:2].mean(axis=0)], atol=1e-6
    )


def test_version_1_cannot_rank_new_weights():
    star = gg.load(STORED / "version-1.parquet")
    ranked = replace(star, graph=replace(star.graph, weight_changes=(WeightChange("ranks"),)))
    with pytest.raises(gg.InputError, match="cannot rank"):
        ranked.transform(pa.table({"source": ["new"], "target": ["hub"], "weight": [2]}))


def newer(table):
    header = json.loads(table.schema.metadata[b"grdpg"]) | {"version": 99}
    return table.replace_schema_metadata({"grdpg": json.dumps(header)})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (newer, "version 99.*Upgrade"),
        (lambda table: table.replace_schema_metadata(), "not a saved embedding"),
        (lambda table: table.replace_schema_metadata({"grdpg": "[]"}), "damaged"),
        (lambda table: table.slice(1), "4 rows, not 5"),
        (lambda table: table.take([4, 3, 2, 1, 0]), "checksum"),
        (lambda table: table.drop_columns("x2"), "edited.*x2"),
    ],
)
def test_an_edited_file_is_refused(path, edit, message):
    pq.write_table(edit(pq.read_table(STORED / "version-1.parquet")), path)
    with pytest.raises(gg.InputError, match=message):
        gg.load(path)


def test_a_damaged_or_missing_file_is_refused(path):
    whole = (STORED / "version-1.parquet").read_bytes()
    for damaged in (whole[:-20], whole.replace(b"Zo", b"Jo"), b"node,x1\n"):
        path.write_bytes(damaged)
        with pytest.raises(gg.InputError, match=r"e\.parquet"):
            gg.load(path)
    with pytest.raises(gg.InputError, match="No such file"):
        gg.load(path.with_name("gone.parquet"))


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    def fail(columns, stream, metadata):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    star = gg.load(STORED / "version-1.parquet")
    path.write_text("earlier")
    monkeypatch.setattr(storage, "write_parquet", fail)
    with pytest.raises(gg.GrdpgError, match="No space"):
        star.save(path)
    with pytest.raises(gg.InputError, match=r"\.parquet"):
        star.save(path.with_suffix(".csv"))
    assert (path.read_text(), os.listdir(path.parent)) == ("earlier", [path.name])
