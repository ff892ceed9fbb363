"""Other libraries' arrays on a GPU are used in place. No part of those libraries runs here."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.readers.inputs import as_graph, as_log
from tests.foreign import Exported, Frame, Interfaced, Proxy, Series, SparseTensor, Tensor

ENDS = 3 * np.random.default_rng(0).integers(100, size=(2, 4000))
WEIGHTS = np.random.default_rng(1).random(4000)


@pytest.fixture(params=[Exported, Interfaced, Tensor, Series])
def foreign(request, cuda):
    if request.param is Series:
        return lambda array: Series(array, cuda.asarray)
    return lambda array: request.param(cuda.asarray(array))


def assert_expected(graph):
    expected = gg.Graph.from_edges(*ENDS, WEIGHTS, directed=True)
    assert graph.backend.name == "cuda"
    assert graph.nodes.tolist() == expected.nodes.tolist()
    assert_allclose(graph.to_scipy().toarray(), expected.to_scipy().toarray())


def test_columns_are_used_in_place(foreign, machine):
    given = [foreign(column) for column in (*ENDS, WEIGHTS)]
    tally = machine.start_tally()
    graph = gg.Graph.from_edges(*given, directed=True)
    assert sum(tally.uploads + tally.downloads) < 1000
    embedding = gg.embed(graph, 1, tol=1e-2)
    tally = machine.start_tally()
    scores = embedding.score(*given[:2])
    found = gg.links(embedding, pairs=given[:2], method="grdpg")

    assert sum(tally.uploads + tally.downloads) < 1000
    assert native(given[0]).data.ptr == given[0].array.data.ptr
    assert_allclose(found.scores.get(), scores.get(), rtol=1e-5)
    assert_expected(graph)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "dense", "edge_index"])
def test_tensors_stay_on_the_device(cuda, machine, layout):
    matrix = np.zeros((100, 100), int)
    matrix[*ENDS // 3] = ENDS[0] != ENDS[1]
    if layout in ("dense", "edge_index"):
        tensor = Tensor(cuda.asarray(matrix if layout == "dense" else ENDS))
    else:
        tensor = SparseTensor(scipy.sparse.coo_array(matrix).asformat(layout), cuda.asarray)
    tally = machine.start_tally()
    graph = as_graph(tensor, directed=True)

    assert sum(tally.uploads + tally.downloads) < 1000
    assert is_on_device(graph.nodes)
    assert_array_equal(graph.to_scipy().toarray(), matrix)


def test_an_array_is_used_on_its_own_device(cuda, machine, monkeypatch):
    monkeypatch.setattr(machine, "n_devices", 2)
    with cuda.xp.cuda.Device(1):
        given = [Tensor(cuda.xp.asarray(end)) for end in ENDS]
    assert gg.Graph.from_edges(*given).adjacency.columns.device.id == 1


def test_the_producer_is_told_our_stream(cuda):
    given = Exported(cuda.asarray(WEIGHTS))
    with cuda.xp.cuda.Stream() as stream:
        native(given)
    assert given.streams == [stream.ptr]


def test_text_and_missing_cells_of_cudf_are_read_as_those_of_pandas(cuda):
    def graph(*columns):
        return gg.Graph.from_edges(*(Series(column, cuda.asarray) for column in columns))

    assert graph(["a", "b"], ["b", "c"]).nodes.tolist() == ["a", "b", "c"]
    with pytest.raises(gg.InputError, match="position 1 is missing"):
        graph([0, 1], [1, None])
    with pytest.raises(gg.InputError, match="weight nan"):
        graph([0, 1], [1, 2], [1.0, None])


@pytest.fixture
def frame(cuda):
    columns = {"source": ENDS[0], "target": ENDS[1], "weight": WEIGHTS}
    return Frame({name: Series(column, cuda.asarray) for name, column in columns.items()})


def test_under_cudf_pandas_data_stays_and_results_are_numpy(frame, machine):
    tally = machine.start_tally()
    graphs = [
        as_graph(Proxy(frame), directed=True),
        gg.Graph.from_edges(*map(Proxy, frame.values()), directed=True),
    ]
    assert sum(tally.uploads + tally.downloads) < len(WEIGHTS)
    for graph in graphs:
        assert type(graph.nodes) is type(gg.embed(graph, 1, tol=1e-2).positions) is np.ndarray
        assert_expected(graph)


def test_a_frame_is_a_log_if_it_has_times(cuda, frame):
    assert_expected(as_log(frame, directed=True))
    frame["time"] = Series(np.arange(len(WEIGHTS)), cuda.asarray)
    assert isinstance(as_log(frame), gg.Events)
