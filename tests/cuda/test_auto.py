"""``backend="auto"`` takes the GPU for the jobs that would end sooner there."""

import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import grdpg_gpu as gg
from grdpg_gpu.backends import choice, tasks
from grdpg_gpu.backends.choice import PendingBackend, get_backend
from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.cli.app import run


@pytest.fixture(autouse=True)
def starts(monkeypatch):
    """A process on two cores that has not used CUDA. Lists the threads that start it."""
    import cupy

    threads, count = [], cupy.cuda.runtime.getDeviceCount
    monkeypatch.setattr(
        "cupy.cuda.runtime.getDeviceCount",
        lambda: threads.append(threading.current_thread()) or count(),
    )
    monkeypatch.setattr(tasks, "n_threads", lambda: 2)
    choice.forget_devices()
    yield threads
    choice.forget_devices()


def chosen(n_entries, task="embed", dimension=4):
    return get_backend(for_task("auto", task, dimension), n_entries).name


def test_a_short_job_does_not_start_cuda(starts):
    assert chosen(4_000_000) == chosen(30_000_000, "build", None) == "cpu"
    assert not starts


@pytest.mark.parametrize(
    ("task", "dimension"), [("embed", 128), ("embed", None), ("cluster", 16), ("links", None)]
)
def test_a_longer_job_on_the_same_graph_does(task, dimension):
    assert chosen(4_000_000, task, dimension) == "cuda"


def test_more_cores_keep_a_job_on_the_cpu(monkeypatch):
    monkeypatch.setattr(tasks, "n_threads", lambda: 64)
    assert chosen(40_000_000) == "cpu"
    monkeypatch.setattr(tasks, "n_threads", lambda: 1)
    assert chosen(40_000_000) == "cuda"


def test_cuda_that_has_started_takes_shorter_jobs_but_no_tiny_ones():
    get_backend("cuda")
    assert (chosen(4_000_000), chosen(50_000, "links", None)) == ("cuda", "cpu")


def test_so_does_cuda_that_the_caller_has_started(monkeypatch):
    monkeypatch.setattr("cupy.cuda.driver.ctxGetCurrent", lambda: 0x7F00)
    assert chosen(4_000_000) == "cuda"


def test_a_graph_that_the_card_cannot_hold_stays_on_the_cpu(machine, monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", 8 << 30)
    assert (chosen(10**8), chosen(10**9)) == ("cuda", "cpu")


def test_the_outermost_task_counts_and_a_named_backend_is_kept():
    links = for_task("auto", "links")
    assert for_task(links, "build") is links
    assert get_backend(for_task("cpu", "links"), 10**9).name == "cpu"


def test_cuda_starts_beside_the_reader_only_for_input_that_repays_it(starts):
    small = PendingBackend("auto")
    assert small.expect(4_000_000, 100_000) is None
    assert small.result(4_000_000).name == "cpu"
    assert not starts

    large = PendingBackend("auto")
    large.expect(400_000_000, 100_000)
    assert large.result(400_000_000).name == "cuda"
    assert starts and threading.current_thread() not in starts


def test_reading_hides_some_of_the_start():
    build = for_task("auto", "build")
    assert not tasks.gpu_ends_sooner(build, 9e7, started=False)
    assert tasks.gpu_ends_sooner(build, 9e7, started=False, n_unread=9e7)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A small graph, on a CPU so slow that only the number of dimensions decides."""
    monkeypatch.setattr(choice, "THREADED_FROM", 1000)
    for task in ("embed", "cluster"):
        monkeypatch.setitem(tasks.RATES, task, tasks.Rate(0, 70_000))
    graph = gg.sample_sbm([100] * 2, 0.02 + 0.16 * np.eye(2), backend="cpu").graph
    ends = graph.to_scipy().nonzero()
    pq.write_table(pa.table(ends, names=["source", "target"]), tmp_path / "edges.parquet")
    return tmp_path / "edges.parquet"


@pytest.mark.parametrize("function", [gg.embed, gg.cluster])
def test_functions_tell_auto_their_job(path, function, monkeypatch):
    monkeypatch.setattr(tasks, "_USUAL_DIMENSION", 1)
    graph, pinned = gg.read_graph(path), gg.read_graph(path, backend="cpu")
    assert [function(source, 2).backend for source in (path, graph)] == ["cpu", "cpu"]
    assert [function(source, 16).backend for source in (graph, path)] == ["cuda", "cuda"]
    assert function(pinned, 16).backend == function(graph, 16, backend="cpu").backend == "cpu"


def test_a_cpu_that_is_asked_for_does_the_inner_steps_too(path, starts, monkeypatch):
    monkeypatch.setattr(tasks, "_USUAL_DIMENSION", 1)
    graph = gg.read_graph(path)
    monkeypatch.setitem(tasks.RATES, "embed", tasks.Rate(1e9))
    gg.cluster(graph, 2, method="kmeans", backend="cpu")
    gg.memberships(graph, 2, backend="cpu")
    gg.links(graph, top=1, backend="cpu")
    assert not starts


@pytest.mark.parametrize(("command", "option"), [("embed", "-d"), ("cluster", "-k")])
def test_commands_tell_auto_their_job_before_they_read(path, starts, capfd, command, option):
    assert run([command, str(path), option, "2", "--json"]) == 0
    assert '"backend": "cpu"' in capfd.readouterr().out
    assert not starts
    assert run([command, str(path), option, "16", "--json"]) == 0
    assert '"backend": "cuda"' in capfd.readouterr().out
    assert threading.current_thread() not in starts


def test_a_gpu_that_fails_while_the_file_is_read(path, machine, monkeypatch, caplog):
    monkeypatch.setattr(probe, "gpu_is_present", lambda: True)
    monkeypatch.setattr(machine, "driver_version", 12040)
    assert gg.embed(path, 16).backend == "cpu"
    assert ["too old" in message for message in caplog.messages] == [True]
    with pytest.raises(gg.BackendError, match="too old"):
        gg.read_graph(path, backend="cuda")
