import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.inputs import read_graph

BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "rectangular"])
def test_matrix_market_agrees_with_scipy(read, any_blocks, dense, symmetry):
    A = np.random.default_rng(0).integers(-2, 3, (6, 6)) / 4
    A = {"general": A, "symmetric": A + A.T, "skew-symmetric": A - A.T}.get(symmetry, A[:4])
    out = io.BytesIO()
    declared = symmetry.replace("rectangular", "general")
    scipy.io.mmwrite(out, A if dense else sp.coo_array(A), symmetry=declared)

    graph = read(out.getvalue(), "a.mtx")

    assert_array_equal(graph.to_scipy().toarray(), A)
    assert graph.nodes.tolist() == list(range(1, len(A) + 1))
    assert graph.bipartite == (symmetry == "rectangular")


def test_the_banner_decides_whatever_the_suffix(read, edges):
    graph = read("%%MatrixMarket matrix coordinate pattern symmetric\n4 4 2\n2 1\n3 3\n", "a.txt")
    assert (graph.n_nodes, edges(graph)) == (4, {(1, 2): 1, (3, 3): 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER + "3 3 2\n1 2 1\n", "declares 2 entries and has 1"),
        (BANNER + "3 3 1\n1 2 1\n2 1 1\n", "declares 1 entries and has 2"),
        (BANNER + "3 3 2\n1 2 1\n4 1 1\n", "line 4: the index 4"),
        (BANNER + "3 3 1\n0 2 1\n", "line 3: the index 0"),
        (BANNER + "3 3 1\n1 2 nan\n", "line 3: the entry 'nan'"),
        (BANNER + "1000000000000 1000000000000 1\n1 2 1\n", "declares 1,000,000,000,000 nodes"),
        (BANNER + "2000000000 2000000000 1\n1 2 1\n", "declares 2,000,000,000 nodes"),
        (BANNER + "2000000000 2000000000 2000000000\n1 2 1\n", "truncated"),
        (BANNER + "1 2\n2 3\n", "line 2: expected the size line"),
        (BANNER.replace("real", "complex") + "1 1 0\n", "real, integer or pattern"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", "both sides"),
        ("3 2\n1 2\n2 3\n", "does not start with"),
    ],
)
def test_bad_matrix_market_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "a.mtx")


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_npz(tmp_path, layout):
    A = np.array([[1.0, 2, 0], [2, 0, 3], [0, 3, 0]])
    sp.save_npz(tmp_path / "a.npz", sp.coo_array(A).asformat(layout))
    assert_array_equal(read_graph(tmp_path / "a.npz").to_scipy().toarray(), A)
    assert_array_equal(read_graph(tmp_path / "a.npz", weight=False).to_scipy().toarray(), A != 0)


def test_bad_npz_is_refused(tmp_path, read):
    arrays = {"data": [1.0], "indices": [9], "indptr": [0, 1, 1], "shape": [2, 2], "format": "csr"}
    np.savez(tmp_path / "outside.npz", **arrays)
    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "pickled.npz", **arrays | {"data": np.array([None])})
    (tmp_path / "cut.npz").write_bytes((tmp_path / "outside.npz").read_bytes()[:-30])
    (tmp_path / "empty.npz").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            read_graph(path)


@pytest.mark.parametrize("n", [0, 3])
def test_a_matrix_without_entries_is_a_graph_without_edges(tmp_path, read, n):
    sp.save_npz(tmp_path / "a.npz", sp.csr_array((n, n)))
    for graph in (read(f"{BANNER}{n} {n} 0\n", "a.mtx"), read_graph(tmp_path / "a.npz")):
        assert (graph.n_nodes, graph.n_edges, graph.symmetric) == (n, 0, True)
