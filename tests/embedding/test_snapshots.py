import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.planted import block_graph

RATES = np.array([[1, 0.1, 0.1], [0.1, 1, 0.1], [0.1, 0.1, 1]])


def sequence(size, **kind):
    return [(1 + t) * block_graph([size] * 3, RATES, 8, seed=t, **kind)[0] for t in range(3)]


def gram(snapshots):
    flat = snapshots.positions.reshape(-1, snapshots.positions.shape[2])
    return (flat * np.sign(snapshots.eigenvalues)) @ flat.T


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"right_sizes": [4, 5, 6]}])
def test_the_unfolded_embedding_is_the_dense_svd(backend, kind, side):
    graphs = sequence(10, **kind)
    _, values, right = np.linalg.svd(
        np.hstack([(g.T if side == "source" else g).toarray() for g in graphs])
    )
    found = gg.embed_snapshots(graphs, 3, side=side, tol=1e-8, backend=backend)
    assert_allclose(gram(found), right[:3].T * values[:3] @ right[:3], atol=1e-5)


@pytest.mark.parametrize("size", [8, 35])
def test_the_omnibus_embedding_is_that_of_the_dense_matrix(backend, size):
    graphs = [g.toarray() for g in sequence(size)]
    graphs[1][0, 0] = 5
    values, vectors = np.linalg.eigh(np.block([[(a + b) / 2 for a in graphs] for b in graphs]))
    kept = np.argsort(-abs(values))[:3]
    found = gg.embed_snapshots(graphs, 3, method="omnibus", tol=1e-7, backend=backend)
    assert_allclose(found.eigenvalues, values[kept], rtol=1e-6)
    assert_allclose(gram(found), vectors[:, kept] * values[kept] @ vectors[:, kept].T, atol=1e-4)


def test_only_the_nodes_that_changed_move():
    before = block_graph([100] * 3, RATES, 90)[0]
    order = np.r_[100:105, 5:100, 0:5, 105:300]  # Ten nodes trade communities.
    after = block_graph([100] * 3, RATES, 90, seed=1)[0][order][:, order]
    movement = gg.embed_snapshots([before, after]).movement[0]
    assert sorted(np.argsort(-movement)[:10]) == [*range(5), *range(100, 105)]


def test_the_windows_of_a_log_are_its_graphs(backend):
    log = {"time": [35, 10, 19, 12, 30, 31], "source": list("abacba"), "target": list("bcbdca")}
    found = gg.embed_snapshots(pa.table(log), 2, window=10, backend=backend)
    graphs = [gg.Graph.from_edges(list(a), list(b)) for a, b in [("abc", "bcd"), ("ab", "bc")]]
    assert found.starts.tolist() == [10, 20, 30] and not found.positions[1].any()
    assert_allclose(
        abs(found.positions[::2]), abs(gg.embed_snapshots(graphs, 2).positions), atol=1e-5
    )


def test_bad_requests_are_refused():
    log = pa.table({"time": [0, 5, 1e12], "source": list("aab"), "target": list("bbc")})
    for graphs, asked, message in [
        (log, {"window": 1}, "longer windows"),
        (log, {}, "list of graphs"),
        (gg.read_events(log, until=9), {"window": 2}, "summarised"),
        (sequence(5, directed=True), {"method": "omnibus"}, "undirected"),
    ]:
        with pytest.raises(gg.InputError, match=message):
            gg.embed_snapshots(graphs, 1, **asked)
