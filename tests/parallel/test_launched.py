"""Real processes under ``mpiexec``, connected by shared memory."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.csv as pv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from bench.launch import MPIEXEC, ROOT, local_job
from tests.planted import block_graph

needs_mpi = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="needs mpi4py and mpiexec"
)
RATES = [[1, 9, 1], [9, 1, 1], [1, 1, 12]]
MAIN = "from grdpg_gpu.cli.app import main\nmain()"


def write_parts(size, prefix=""):
    """Two parts, of which the second is tiny."""
    matrix, _ = block_graph([size, size + 5, size + 10], RATES, 16, directed=True)
    rows = [f"{prefix}{s},{prefix}{t}\n" for s, t in zip(*matrix.nonzero(), strict=True)]
    Path("parts").mkdir(exist_ok=True)
    for name, part in (("a", rows[:-5]), ("b", rows[-5:])):
        Path(f"parts/{name}.csv").write_text("source,target\n" + "".join(part))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_parts(150)


def launched(size, *arguments):
    job = local_job(size, *arguments, MPIEXEC_TIMEOUT="120")
    return subprocess.run(**job, capture_output=True, stdin=subprocess.DEVNULL, timeout=150)


def grdpg(size, line, before=""):
    return launched(size, "-c", f"{before}\n{MAIN}", *line.split())


@needs_mpi
@pytest.mark.parametrize(
    ("size", "options"), [(2, "--errors"), (3, "--directed"), (5, "--bipartite")]
)
def test_embed_saves_what_one_process_would(size, options):
    write_parts(150, prefix="host" * (size == 3))
    done = grdpg(size, f"embed parts -d 3 -o out.parquet --json {options}")
    assert done.returncode == 0, done.stderr
    graph = gg.read_graph("parts", directed=size == 3, bipartite=size == 5)
    found, expected = gg.load("out.parquet"), gg.embed(graph, 3)
    assert json.loads(done.stdout)["n_edges"] == graph.n_edges
    assert done.stderr.count("Embedded") == done.stderr.count(f"on {size} processes") == 1
    assert_array_equal(found.nodes, expected.nodes)
    assert_allclose(found.eigenvalues, expected.eigenvalues, rtol=1e-4)
    pairs = graph.nodes[:400], graph.nodes[-400:]
    assert_allclose(found.score(*pairs), expected.score(*pairs), atol=1e-3)


@needs_mpi
@pytest.mark.parametrize(("size", "method"), [(2, "gmm"), (3, "auto"), (5, "kmeans")])
def test_cluster_labels_as_one_process_would(size, method):
    done = grdpg(size, f"cluster parts -k 3 --directed --method {method} -o out.csv")
    assert done.returncode == 0, done.stderr
    expected, found = gg.cluster("parts", 3, method=method, directed=True), pv.read_csv("out.csv")
    assert found["node"].to_pylist() == expected.nodes.tolist()
    assert found["cluster"].to_pylist() == expected.labels.tolist()


@needs_mpi
def test_more_processes_than_nodes_print_one_table():
    Path("path.csv").write_text("source,target\n1,2\n2,3\n")
    done = grdpg(5, "embed path.csv -d 1")
    assert done.returncode == 0, done.stderr
    table = np.loadtxt(done.stdout.splitlines()[1:], delimiter=",")
    assert_allclose(table, np.c_[[1, 2, 3], np.array([1, 2**0.5, 1]) / 2 * 2**0.25], rtol=1e-5)


@needs_mpi
def test_a_bad_row_stops_all_and_is_reported_once():
    with open("parts/b.csv", "a") as part:
        part.write("1,2,3\n")
    done = grdpg(3, "embed parts -d 3 -o out.csv")
    assert done.returncode == 2
    assert done.stderr.count("Error") == done.stderr.count("b.csv, line 7: expected 2 cells") == 1
    assert os.listdir() == ["parts"]


@needs_mpi
@pytest.mark.parametrize(
    ("fault", "said"), [("os.kill(os.getpid(), 9)", 0), ("np.empty(2**60, bool)", 1)]
)
def test_a_process_lost_in_the_solve_ends_the_job(fault, said):
    before = f"""
import os, numpy as np
from grdpg_gpu.parallel import launcher
from grdpg_gpu.solvers.eigen.krylov import Krylov
if launcher.rank_and_size().rank == 1:
    Krylov.ritz = lambda self: (open("reached", "w"), {fault})
"""
    done = grdpg(3, "embed parts -d 3 -o out.csv", before)
    assert done.returncode != 0 and "TIMED OUT" not in done.stdout + done.stderr
    assert done.stderr.count("Error: Out of memory") == said
    assert sorted(os.listdir()) == ["parts", "reached"]


@needs_mpi
@pytest.mark.parametrize(
    ("line", "before", "message"),
    [
        ("links parts --top 3", "", "`grdpg links` runs on one process"),
        ("embed parts --largest-component", "", "--largest-component runs on one process"),
        ("cluster parts --since 5", "", "--since runs on one process"),
        ("embed parts", "import sys; sys.modules['mpi4py'] = None", "mpi4py does not load"),
        ("embed parts", "import os, sys; sys.argv.append(f'-d{os.getpid()}')", "different argu"),
    ],
    ids=["command", "option", "log", "no mpi4py", "arguments"],
)
def test_what_cannot_be_shared_is_refused_once(line, before, message):
    done = grdpg(2, f"{line} -o out.csv", before)
    assert done.returncode != 0 and done.stderr.count(message) == 1
    assert os.listdir() == ["parts"]


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"SLURM_NTASKS": "4"}, 0),
        ({"SLURM_STEP_NUM_TASKS": "4"}, 1),
        ({"SLURM_STEP_NUM_TASKS": "4", "GRDPG_MPI": "0"}, 0),
    ],
)
def test_a_slurm_step_needs_mpi_and_a_batch_script_does_not(variables, code):
    script = f"import sys; sys.modules['mpi4py'] = None\n{MAIN}"
    environment = os.environ | {"PYTHONPATH": str(ROOT), "SLURM_PROCID": "0"} | variables
    line = [sys.executable, "-c", script, "embed", "parts", "-d", "1", "-o", "out.csv"]
    assert subprocess.run(line, env=environment, capture_output=True).returncode == code
    assert Path("out.csv").exists() == (code == 0)


@needs_mpi
def test_python_goes_on_after_an_error_and_in_subgroups():
    script = """
import grdpg_gpu as gg, numpy as np
from mpi4py import MPI
from grdpg_gpu.backends.connection import as_communicator
from grdpg_gpu.parallel import mpi
mpi._MESSAGE_BYTES = 1000
world = MPI.COMM_WORLD
try:
    gg.embed("parts", 3, tol=2 if world.rank == 2 else 1e-4, comm=world)
except gg.InputError as error:
    said = str(error)
graph = gg.read_graph("parts", comm=world.Split(world.rank % 2))
values = gg.embed(graph, 3).eigenvalues
assert np.allclose(values, gg.embed("parts", 3).eigenvalues, rtol=1e-4)
largest = as_communicator(world).combined(np.roll([5, 0, 1, 1], world.rank), "maximum")
found = world.gather((said[:8], graph.comm.size, largest.tolist()))
print(*found or [], sep="\\n", end="")
"""
    done = launched(3, "-c", script)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"('tol must', {n}, [5, 5, 5, 1])" for n in (2, 1, 2)]


@needs_mpi
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_processes_and_their_launcher_connect_only_over_loopback():
    script = """
import glob, os
from mpi4py import MPI
MPI.COMM_WORLD.alltoall([bytes(10**6)] * 2)
links = [link for pid in (os.getpid(), os.getppid()) for link in glob.glob(f"/proc/{pid}/fd/*")]
held = {os.path.basename(os.path.realpath(link)) for link in links}
rows = [line.split() for table in glob.glob("/proc/self/net/tcp*") for line in open(table)]
print(*(row[2].split(":")[0] for row in rows if f"socket:[{row[9]}]" in held), "0")
MPI.COMM_WORLD.barrier()
"""
    done = launched(2, "-c", script)
    assert done.returncode == 0, done.stderr
    assert {int(peer, 16) for peer in done.stdout.split()} <= {0, 0x0100007F}


@needs_mpi
@pytest.mark.parametrize("n_cards", [1, 2])
def test_cuda_blocks_go_by_nccl_unless_a_card_is_shared(request, n_cards):
    if not request.config.getoption("--stand-in"):
        pytest.skip("needs --stand-in")
    write_parts(30)
    done = launched(2, ROOT / "tests/parallel/on_cards.py", "parts", n_cards)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["devices"] == [0, n_cards - 1] and (found["groups"] > 0) == (n_cards == 2)
    assert found["labels"] == gg.cluster("parts", 3, directed=True, backend="cpu").labels.tolist()


@needs_mpi
def test_processes_share_a_real_cuda_card(request, cuda):
    if request.config.getoption("--stand-in"):
        pytest.skip("needs a GPU")
    done = grdpg(2, "cluster parts -k 3 --directed --backend cuda:0 -o out.csv")
    assert done.returncode == 0, done.stderr
    expected = gg.cluster("parts", 3, directed=True, backend=cuda)
    assert pv.read_csv("out.csv")["cluster"].to_pylist() == expected.labels.tolist()
