"""From file to card: batches cross the bus once, behind the reader, and make the CPU's graph."""

import threading

import numpy as np
import pyarrow as pa
import pyarrow.csv as pv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends import choice
from grdpg_gpu.backends.choice import PendingBackend
from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.graph import names
from grdpg_gpu.readers import files, tables

N_NODES, N_EDGES = 500, 6000


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("grdpg_gpu.backends.cuda.transfer._PIECE_BYTES", 1024)
    monkeypatch.setattr(tables, "BATCH_ROWS", 700)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(names, "_COMPILED_FROM", 1000)


def write(path, rename=lambda ends: ends, weighted=False):
    random = np.random.default_rng(0)
    sources, targets = map(rename, random.integers(N_NODES, size=(2, N_EDGES)))
    weights = {"weight": random.integers(1, 9, N_EDGES) / 4} if weighted else {}
    table = pa.table({"source": sources, "target": targets, **weights})
    (pq.write_table if path.suffix == ".parquet" else pv.write_csv)(table, path)
    return path


def assert_same_graph(found, expected):
    for side in ("nodes", "right_nodes"):
        assert_array_equal(getattr(found, side), getattr(expected, side), strict=True)
    assert (found.n_edges, found.n_loops) == (expected.n_edges, expected.n_loops)
    assert not (found.to_scipy() != expected.to_scipy()).nnz
    assert not found.on_device


def late(change):
    """Rename only the last rows, so that earlier ones are on the device by then."""
    return lambda ends: [*map(str, ends[:-50]), *(str(change(end)) for end in ends[-50:])]


NAMINGS = {
    "from zero": lambda ends: ends,
    "with gaps": lambda ends: 3 * ends + 1,
    "scattered": lambda ends: 1_000_003 * ends - 10**8,
    "wider at the end": late(lambda end: end + 2**40),
    "text": lambda ends: [f"host{end}" for end in ends],
    "text at the end": late(lambda end: f"host{end}"),
}


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", [{"symmetrize": "sum"}, {"directed": True}, {"bipartite": True}])
def test_the_graph_is_the_cpus(cuda, tmp_path, naming, suffix, kind):
    path = write(tmp_path / f"edges.{suffix}", NAMINGS[naming], weighted="directed" not in kind)
    graph = gg.read_graph(path, backend=cuda, **kind)

    assert graph.backend is cuda
    assert_same_graph(graph, gg.read_graph(path, backend="cpu", **kind))


@pytest.mark.parametrize(
    ("naming", "names_up", "names_down"),
    [("from zero", 0, 0), ("with gaps", 0, 8 * N_NODES), ("text", 4 * N_NODES, 0)],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_byte_crosses_once(cuda, machine, tmp_path, naming, names_up, names_down, weighted):
    path = write(tmp_path / "edges.parquet", NAMINGS[naming], weighted)
    tally = machine.start_tally()
    gg.read_graph(path, directed=True, backend=cuda)

    edge_bytes = N_EDGES * (4 + 4 + 8 * weighted)
    assert 0 <= sum(tally.uploads) - edge_bytes - names_up < 100
    assert 0 <= sum(tally.downloads) - names_down < 100
    assert tally.n_synchronisations <= (16 if weighted else 7)


def test_batches_cross_while_the_file_is_read(cuda, machine, tmp_path, monkeypatch):
    crossed, result = [], PendingBackend.result

    def note_and_choose(self, n_entries):
        crossed.append(sum(tally.uploads))
        return result(self, n_entries)

    monkeypatch.setattr(PendingBackend, "result", note_and_choose)
    tally = machine.start_tally()
    gg.read_graph(write(tmp_path / "edges.csv"), backend=cuda)
    assert crossed[0] >= 8 * N_EDGES - 2 * 1024


def test_reading_does_not_wait_for_cuda_to_start(tmp_path, monkeypatch):
    """The start ends only once the whole file has been read."""
    read, problem, result = threading.Event(), probe.problem, PendingBackend.result
    path = write(tmp_path / "edges.csv")
    choice.forget_devices()
    monkeypatch.setattr(probe, "gpu_is_present", lambda: True)
    monkeypatch.setattr(probe, "problem", lambda device: problem(device) if read.wait(20) else "!")
    monkeypatch.setattr(PendingBackend, "result", lambda *given: read.set() or result(*given))
    graph = gg.read_graph(path, backend="cuda")

    assert graph.backend.name == "cuda"
    assert_same_graph(graph, gg.read_graph(path, backend="cpu"))


def test_a_first_row_is_judged_on_the_device(cuda, tmp_path):
    path = tmp_path / "edges.csv"
    rows = "".join(f"n{i},n{i + 1}\n" for i in range(2000))
    path.write_text(rows)
    assert gg.read_graph(path, backend=cuda).n_edges == 2000
    path.write_text("alpha,omega\n" + rows)
    with pytest.raises(gg.InputError, match="--header or --no-header"):
        gg.read_graph(path, backend=cuda)


@given(st.lists(st.tuples(st.integers(0, 900), st.sampled_from([np.int32, np.int64])), max_size=8))
def test_a_buffer_is_not_refilled_before_its_copy_ends(cuda, monkeypatch, batches):
    """Here a copy happens as late as it may: when the host waits for it."""
    import cupy

    queued, copy = [], cupy.ndarray.set

    class LateEvent:
        done = False

        def __init__(self):
            self.copy = queued.pop()

        def synchronize(self):
            copy(*self.copy)

    random = np.random.default_rng(0)
    parts = [random.integers(np.iinfo(dtype).max, size=n, dtype=dtype) for n, dtype in batches]
    with monkeypatch.context() as patch:
        patch.setattr(cupy.ndarray, "set", lambda *ends, stream: queued.append(ends))
        patch.setattr(cupy.cuda.Stream, "record", lambda stream: LateEvent())
        column = cuda.growing_column(np.int32)
        for part in parts:
            column.append(part)
        assert column.take().tolist() == [value for part in parts for value in part.tolist()]
        assert not len(column.take())
