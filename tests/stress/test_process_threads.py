"""Calls from several threads, after ``fork``, on few cores, and in long loops."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grdpg_gpu.parallel import threads
from tests.stress.calls import CALLS, digest, inputs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

PRELUDE = """
import faulthandler, multiprocessing, os, sys, threading, time
from pathlib import Path
import grdpg_gpu as gg
faulthandler.dump_traceback_later(500, exit=True)
folder = Path(sys.argv[1])
def large():
    graph = gg.sample_sbm([2000, 2000], [[0.02, 0.002], [0.002, 0.02]], backend="cpu").graph
    assert type(graph.backend).__name__ == "ThreadedBackend"
    return graph
def work(_=None):
    graph = large()
    return gg.embed(graph, 2).positions.tobytes(), gg.cluster(graph, 2).labels.tobytes()
def blas():
    from threadpoolctl import threadpool_info
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}
def in_child(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(100)
"""


@pytest.fixture
def script(tmp_path):
    def script(text, **variables):
        root = str(Path(__file__).resolve().parents[2])
        environment = os.environ | {"PYTHONPATH": root, "GRDPG_THREADS": "3"} | variables
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + text, tmp_path]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.stderr, done.returncode) == ("", 0)
        return done.stdout

    return script


@pytest.mark.parametrize(
    "n", [120, pytest.param(6000, marks=[pytest.mark.slow, pytest.mark.large])]
)
def test_threads_that_share_inputs_get_the_bits_of_one_at_a_time(tmp_path, backend, n):
    alone, shared = inputs(tmp_path, n, backend), inputs(tmp_path, n, backend)
    expected = {name: digest(call(alone)) for name, call in CALLS.items()}
    names = [name for name in CALLS for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        for name, result in zip(names, pool.map(lambda k: CALLS[k](shared), names), strict=True):
            assert digest(result) == expected[name], name


FIRST_USE = """
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
names = [name for name in gg.__all__ if name[0].islower()]
with ThreadPoolExecutor(len(names)) as pool:
    assert all(map(callable, pool.map(lambda name: getattr(gg, name), names)))
    sys.setswitchinterval(5e-3)
    print(set(pool.map(work, range(4))) == {work()})
"""


def test_the_first_imports_may_come_from_several_threads(script):
    assert script(FIRST_USE) == "True\n"


@pytest.mark.slow
def test_so_may_the_first_compilation(script, tmp_path):
    assert script(FIRST_USE, NUMBA_CACHE_DIR=str(tmp_path)) == "True\n"


def test_blas_gets_its_threads_back_from_whichever_call_ends_last(script):
    text = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_limits
from grdpg_gpu.parallel.threads import single_threaded_blas
a, b = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
for first, last in [(a, b), (b, a)]:
    calls = {first: single_threaded_blas(), last: single_threaded_blas()}
    for thread in calls:
        thread.submit(calls[thread].__enter__).result()
    for thread in calls:
        print(blas(), end=" ")
        thread.submit(calls[thread].__exit__, None, None, None).result()
    print(blas(), end=" ")
with threadpool_limits(1):  # The caller's own limits still work.
    print(blas())
"""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    assert script(text, OPENBLAS_NUM_THREADS="2") == "{1} {1} {2} {1} {1} {2} {1}\n"


def test_a_thread_may_outlive_the_main_one(script):
    text = """
def late():
    threading.main_thread().join()
    print(len(work()))
threading.Thread(target=late).start()
"""
    assert script(text) == "2\n"


def test_a_map_inside_a_map_does_not_wait_for_itself(script):
    text = """
from grdpg_gpu.parallel.threads import ordered_map
faulthandler.dump_traceback_later(20, exit=True)
print(sum(ordered_map(lambda n: sum(ordered_map(abs, range(n))), range(20))))
"""
    assert script(text) == "1140\n"


def test_a_map_that_fails_leaves_no_work_running():
    running = set()

    def step(item):
        running.add(item)
        threading.Event().wait(0.05 * bool(item))
        running.remove(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        list(threads.ordered_map(step, range(50)))
    threading.Event().wait(0.01)
    assert not running


def test_a_fork_while_other_threads_are_in_calls(script):
    text = """
import numba
from grdpg_gpu.backends.cpu import threaded
from grdpg_gpu.backends.cpu.compiled import jit
expected, graph = work(), large()
def check():
    return blas(), work(), jit.kernel(lambda: 7)()
before = blas()
assert in_child(check) == (before, expected, 7)

# One thread is arranging a graph, and another is compiling.
parent, real, inside = os.getpid(), threaded.TiledLayout, threading.Barrier(3)
def stuck(*arguments, **options):
    if os.getpid() == parent:
        inside.wait()
        time.sleep(1000)
    return real(*arguments, **options)
def compiling():
    with numba.core.compiler_lock.global_compiler_lock:
        inside.wait()
        time.sleep(0.3)
threaded.TiledLayout = stuck
threading.Thread(target=gg.embed, args=(graph, 2), daemon=True).start()
threading.Thread(target=compiling).start()
inside.wait()
print(in_child(check) == (before, expected, 7))
"""
    assert script(text) == "True\n"


@pytest.mark.slow
def test_forks_at_any_moment_of_a_call(script):
    text = """
expected, done = work(), threading.Event()
def busy():
    while not done.is_set():
        assert work() == expected
threading.Thread(target=busy).start()
try:
    print(all(in_child(work) == expected for _ in range(100)))
finally:
    done.set()
"""
    assert script(text) == "True\n"


def test_a_containers_quota_limits_the_threads(script):
    text = """
from unittest.mock import mock_open, patch
from joblib.externals.loky.backend import context
from grdpg_gpu.parallel.threads import n_threads
os.cpu_count, os.sched_getaffinity = lambda: 64, lambda _: set(range(64))
context.open = mock_open(read_data="250000 100000")
with patch("os.path.exists", lambda path: path == "/sys/fs/cgroup/cpu.max"):
    print(n_threads())
"""
    assert script(text, GRDPG_THREADS="") == "3\n"


def test_a_child_that_is_bound_to_one_core_takes_one_thread(script):
    text = """
from grdpg_gpu.parallel.threads import n_threads
n_threads()
def bound():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return n_threads()
print(in_child(bound))
"""
    assert script(text, GRDPG_THREADS="") == "1\n"


def test_a_command_holds_arrow_and_blas_to_its_threads(script):
    text = """
from grdpg_gpu.cli.app import main
import atexit
atexit.register(lambda: print(sys.modules["pyarrow"].cpu_count(), blas()))
os.environ.pop("OPENBLAS_NUM_THREADS", None)
sys.argv[1:] = ["info", "--json", str(folder / "edges.csv")]
(folder / "edges.csv").write_text("1,2")
main()
"""
    assert script(text, OMP_NUM_THREADS="64").endswith("\n3 {1}\n")


@pytest.mark.slow
def test_no_call_wakes_the_threads_of_blas(script):
    """They are as many as the cores in sight, and they spin, which uses up a container's quota."""
    text = """
import numpy as np, scipy.linalg
from threadpoolctl import threadpool_limits
from tests.stress.calls import CALLS, inputs
threadpool_limits(4, "blas")
tasks = list(Path("/proc/self/task").iterdir())
tasks = [t for t in tasks if t.name != str(os.getpid()) and "python" in (t / "comm").read_text()]
given = inputs(folder, 12000, "cpu")
calls = CALLS | {"NumPy itself": lambda i: np.ones((500, 500)) @ np.ones((500, 500))}
def foreign_wakings():
    return [(task / "schedstat").read_text() for task in tasks]
def settled():
    while (now := foreign_wakings()) != (time.sleep(0.02) or foreign_wakings()):
        pass
    return now
for name, call in calls.items():
    before = settled()
    call(given)
    if settled() != before:
        print(name)
"""
    assert script(text, GRDPG_THREADS="2") == "NumPy itself\n"


LOOP = """
import gc, weakref
from tests.stress.calls import CALLS, inputs
from grdpg_gpu.backends.cpu.threaded import ThreadedBackend
givens = [inputs(folder), inputs(folder, backend=ThreadedBackend())]
calls = [call for name, call in CALLS.items() if name != "latent_position_test"]
calls.append(lambda i: i.embedding.save(folder / "again.parquet"))
def use(n_rounds):
    for _ in range(n_rounds):
        for given in givens:
            for call in calls:
                call(given)
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    held = [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
    # Pandas clears its dead references only now and then.
    return resident, sum(type(o) is not weakref.ref for o in gc.get_objects()), *held
before = use(3)
assert 10 * len(givens) * len(calls) >= 1000
print(*(b - a for a, b in zip(before, use(10))))
"""


@pytest.mark.slow
def test_a_thousand_calls_keep_no_memory_threads_or_files(script):
    n_bytes, n_objects, n_threads, n_files = map(int, script(LOOP, GRDPG_THREADS="2").split())
    assert n_bytes < 4 << 20 and n_objects < 100
    assert (n_threads, n_files) == (0, 0)
