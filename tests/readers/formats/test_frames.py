import tracemalloc
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers import as_graph

COLUMNS = {"Weight": [1.5, 2], "dst": ["7", "b"], "src": ["007", "7"], "extra": [[1], []]}
EDGES = {("007", "7"): 1.5, ("7", "b"): 2}


@pytest.fixture(params=["arrow", "batch", "pandas", "polars", "lazy"])
def frame(request):
    if request.param in ("arrow", "batch"):
        return pa.table if request.param == "arrow" else pa.record_batch
    library = pytest.importorskip(request.param.replace("lazy", "polars"))
    return library.LazyFrame if request.param == "lazy" else library.DataFrame


def test_frames(frame, edges):
    graph = as_graph(frame(COLUMNS))
    assert edges(graph) == EDGES
    assert "'extra'" in graph.notes[0]
    assert edges(as_graph(frame({"a": [10, 2], "b": [2, 7]}), directed=True)) == {
        (10, 2): 1,
        (2, 7): 1,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dst": ["7", None]}, "row 1: a name is missing"),
        ({"dst": [7.0, float("nan")]}, "row 1: a name is missing"),
        ({"Weight": [1.0, None]}, "row 1: the weight is missing"),
        ({"Weight": [1.0, float("inf")]}, "row 1: the weight inf"),
        ({"Weight": ["1", "x"]}, "row 1: the weight 'x'"),
    ],
)
def test_bad_cells_are_refused_by_row(frame, change, message):
    with pytest.raises(InputError, match=message):
        as_graph(frame(COLUMNS | change))


def test_categories_and_mixed_objects(edges):
    pd = pytest.importorskip("pandas")
    source = pd.Categorical(["007", "7"], categories=["unused", "7", "007"])
    graph = as_graph(pd.DataFrame(COLUMNS | {"src": source, "dst": [7, "b"]}))
    assert (graph.n_nodes, edges(graph)) == (3, EDGES)
    pl = pytest.importorskip("polars")
    assert edges(as_graph(pl.DataFrame(COLUMNS).cast({"src": pl.Categorical}))) == EDGES


def test_frames_that_could_be_misread_are_refused():
    pd = pytest.importorskip("pandas")
    with pytest.raises(InputError, match="is a matrix"):
        as_graph(pd.DataFrame(np.ones((3, 3)), index=list("abc"), columns=list("abc")))
    with pytest.raises(InputError, match="several columns"):
        as_graph(pd.DataFrame([[1, 2, 3]]), source=1, target=2)
    assert as_graph(pd.DataFrame([[1, 2, 5], [2, 3, 5], [3, 4, 5]])).n_edges == 3


def test_other_objects():
    graph = Graph.from_edges([0], [1])
    assert as_graph(graph) is graph
    assert as_graph(np.ones((3, 3))).n_edges == 6
    assert as_graph(sp.csr_matrix(np.triu(np.ones((3, 3)), 1)), directed=True).n_edges == 3
    with pytest.raises(InputError, match=r"Graph\.from_edges"):
        as_graph([(0, 1), (1, 2)])


@pytest.mark.parametrize("kind", ["path", "arrow", "pandas", "networkx", "igraph"])
def test_a_large_star_takes_little_memory(tmp_path, kind):
    n = 100_000
    columns = {"source": np.zeros(n, int), "target": np.arange(1, n + 1)}
    if kind == "path":
        star = tmp_path / "star.txt"
        star.write_text("".join(f"0 {leaf}\n" for leaf in range(1, n + 1)))
    elif kind in ("arrow", "pandas"):
        star = (
            pa.table(columns) if kind == "arrow" else pytest.importorskip(kind).DataFrame(columns)
        )
    else:
        library = pytest.importorskip(kind)
        star = library.star_graph(n) if kind == "networkx" else library.Graph.Star(n + 1)
    as_graph(star)  # Imports and compilation are not what is measured.
    tracemalloc.start()
    try:
        graph = as_graph(star)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert (graph.n_nodes, graph.n_edges) == (n + 1, n)


class DeviceFrame:
    """The part of cuDF's interface that the reader uses, over an Arrow table."""

    __module__ = "cudf.core.dataframe"

    def __init__(self, table, backend):
        self.table, self.backend, self.columns = table, backend, table.column_names

    def __len__(self):
        return len(self.table)

    def head(self, n):
        return DeviceFrame(self.table[:n], self.backend)

    def to_arrow(self, preserve_index):
        return self.table

    def __getitem__(self, name):
        values = self.table[name].to_numpy()
        return SimpleNamespace(
            dtype=values.dtype,
            null_count=self.table[name].null_count,
            to_cupy=lambda: self.backend.asarray(values),
        )


def test_integer_names_stay_on_the_device(cuda, edges):
    table = pa.table({"src": [5, 9], "dst": [9, 30], "weight": [1.5, 2]})
    with cuda.working("test"):
        graph = as_graph(DeviceFrame(table, cuda), backend=cuda)
        assert graph.on_device
        assert cuda.to_host(graph.nodes).tolist() == [5, 9, 30]
    assert graph.to_scipy().toarray().tolist() == [[0, 1.5, 0], [1.5, 0, 2], [0, 2, 0]]


def test_other_names_of_a_device_frame_are_numbered_on_the_host(edges):
    assert edges(as_graph(DeviceFrame(pa.table(COLUMNS), None), backend="cpu")) == EDGES
