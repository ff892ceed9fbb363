from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

import grdpg_gpu as gg
from grdpg_gpu.embedding.learning import similarity
from tests.planted import block_graph

TABLE = [[1, 0.1, 0.1], [0.1, 0.1, 1], [0.1, 1, 0.1]]


def embedded(backend, **kind):
    return gg.embed(block_graph([30, 25, 20], TABLE, 12, **kind)[0], 3, backend=backend)


def nearest(rows, top):
    cosines = normalize(rows) @ normalize(rows).T
    np.fill_diagonal(cosines, -np.inf)
    return cosines, -np.sort(-cosines)[:, :top].ravel()


@pytest.mark.parametrize(
    ("kind", "side"),
    [({}, "source"), ({"directed": True}, "source"), ({"right_sizes": [9, 8, 7]}, "target")],
)
def test_the_nearest_have_the_most_alike_rows_of_the_estimated_matrix(backend, kind, side):
    embedding = embedded(backend, **kind)
    right = embedding.positions if embedding.right_positions is None else embedding.right_positions
    matrix = (embedding.positions * np.sign(embedding.eigenvalues)) @ right.T
    rows = matrix.T if side == "target" else np.hstack([normalize(matrix), normalize(matrix.T)])
    cosines, best = nearest(rows, 4)

    found = embedding.similar(top=4, side=side)

    assert found.exact and found.nodes.tolist() == np.arange(len(rows)).repeat(4).tolist()
    assert_allclose(found.similarities, best, atol=1e-5)
    assert_allclose(found.similarities, cosines[found.nodes, found.others], atol=1e-5)


def test_the_frame_does_not_matter(backend):
    embedding = embedded(backend)
    change = gg.random_transformation(np.sign(embedding.eigenvalues), random_state=1)
    moved = replace(embedding, positions=embedding.positions @ change)
    assert abs(change @ change.T - np.eye(3)).max() > 0.1
    assert_allclose(moved.similar().similarities, embedding.similar().similarities, atol=1e-5)


def test_named_nodes_of_a_saved_file_keep_their_order(backend, tmp_path):
    graph = gg.Graph.from_edges(list("aabbxxyy"), list("cdcdzwzw"), backend=backend)
    gg.features(graph, 3, nodes=["lonely"]).save(tmp_path / "f.parquet")
    saved = gg.load(tmp_path / "f.parquet", backend=backend)
    found = saved.similar(["x", "lonely", "a"], top=1)
    assert found.to_frame().iloc[:, :2].to_numpy().tolist() == [["x", "y"], ["a", "b"]]
    assert found.notes[0].endswith(": 1.") and "lonely" not in saved.similar(top=99).others
    with pytest.raises(gg.InputError, match="no node named 'q'"):
        saved.similar("q")


def test_an_approximate_search_reports_its_recall(backend, monkeypatch):
    embedding = embedded(backend)
    bars = embedding.similar(top=2).similarities[1::2].repeat(2)
    monkeypatch.setattr(similarity, "INNER_PRODUCTS", 0)
    monkeypatch.setattr(similarity, "LEAST_EFFORT", 14)
    found = embedding.similar(top=2)
    assert not found.exact and 0.3 < found.recall < 1
    assert found.recall == pytest.approx(np.mean(found.similarities >= bars - 1e-6))
