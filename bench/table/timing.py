"""Times one statement in a process of its own. A measurement is (seconds, peak MiB), or None."""

import ctypes
import io
import json
import multiprocessing
import os
import signal
import string
import subprocess
import sys
import time
from dataclasses import replace
from importlib import import_module

import numpy as np
import scipy.sparse as sp

import grdpg_gpu as gg
from bench.contenders import memory_mib
from bench.launch import ROOT

_MODULES = {
    "estimators": "grdpg_gpu.estimators",
    "manifold": "sklearn.manifold",
    "peers": "bench.table.peers",
    "plots": "grdpg_gpu.plots",
    "stats": "scipy.stats",
}
_REPEAT_FOR_S = 1.0

# The least that a program needs to do a command's job.
_SCRIPT = """
def written(result, path):
    import pyarrow.csv
    from grdpg_gpu.embedding.tables import as_table
    pyarrow.csv.write_csv(as_table(result.table_columns()), path)
"""
# A child inherits its parent's peak, so a small Python stands between. It waits without a timeout,
# which would round the time up to 50 ms.
_BETWEEN = """
import resource, signal, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=subprocess.DEVNULL)
signal.signal(signal.SIGALRM, lambda *_: (child.kill(), print("null"), sys.exit()))
signal.alarm(int(sys.argv[1]))
code = child.wait()
print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024])
sys.exit(code)
"""
_GRASPOLOGIC = """
import json, sys, time, graspologic, scipy.sparse as sp
matrix, other_matrix = (sp.csr_array(sp.load_npz(path)) for path in sys.argv[2:])
times = []
while sum(times) < 2:
    start = time.perf_counter()
    eval(sys.argv[1])
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), None]))
"""


def _drawn(axes):
    axes.figure.savefig(io.BytesIO())
    import_module("matplotlib.pyplot").close(axes.figure)


def _inputs(code, scene):
    """A graph is copied without what it has cached, as if it had just been read."""
    found = {name: getattr(scene, name) for name in code.co_names if name in dir(scene)}
    return {name: replace(x) if isinstance(x, gg.Graph) else x for name, x in found.items()}


def in_process(statement, scene, warm_up, limit_s):
    """The best time of a second's calls, and the first call's peak over the memory before it."""
    code = compile(statement, "<row>", "eval")
    tools = {name: import_module(home) for name, home in _MODULES.items() if name in code.co_names}
    tools |= {"gg": gg, "np": np, "drawn": _drawn}
    for each in (warm_up, scene):
        _inputs(code, each)  # here, so that the next row has them too

    def child(pipe):
        signal.alarm(limit_s)
        eval(code, tools | _inputs(code, warm_up))  # imports, and loads compiled code
        signal.alarm(limit_s)
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/clear_refs", "w") as peak:
            peak.write("5")
        before, times, mib = memory_mib("VmRSS"), [], None
        while sum(times) < _REPEAT_FOR_S * (3 if len(times) < 2 else 1) and len(times) < 200:
            names, start = tools | _inputs(code, scene), time.perf_counter()
            eval(code, names)
            times.append(time.perf_counter() - start)
            mib = memory_mib("VmHWM") - before if mib is None else mib
        pipe.send((min(times), mib))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child, args=(theirs,))
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError(f"{statement} failed with {process.exitcode}.")
    return ours.recv() if ours.poll() else None


def _filled(text, scene):
    names = (name for _, name, _, _ in string.Formatter().parse(text) if name)
    return text.format(**{name: getattr(scene, name) for name in names})


def as_command(statement, scene, limit_s):
    """A whole process, for a command line or for Python that does the same."""
    statement = _filled(statement, scene)
    arguments = ["-m", "grdpg_gpu", *statement.split()[1:]]
    if not statement.startswith("grdpg "):
        imports = "import grdpg_gpu as gg" if "gg." in statement else "import peers"
        arguments = ["-c", f"{imports}\n{_SCRIPT}\n{statement}"]
    path = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "bench" / "table")))}
    runs = []
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < 3 * _REPEAT_FOR_S:
        done = subprocess.run(
            [sys.executable, "-c", _BETWEEN, str(limit_s), sys.executable, *arguments],
            capture_output=True, text=True, env=os.environ | path,
        )  # fmt: skip
        if done.stdout.strip() == "null":
            return None
        if done.returncode:
            raise RuntimeError(f"{statement} failed: {done.stderr}")
        runs.append(json.loads(done.stdout))
    return min(runs)


def in_graspologic(statement, scene, python, limit_s):
    paths = [scene.folder / f"{name}.npz" for name in ("matrix", "other_matrix")]
    for path in paths:
        sp.save_npz(path, getattr(scene, path.stem), compressed=False)
    command = [python, "-c", _GRASPOLOGIC, statement, *paths]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=limit_s + 30)
    except subprocess.TimeoutExpired:
        return None
    return json.loads(done.stdout)
