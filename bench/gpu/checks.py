"""The tests and compute-sanitizer, side by side and within a time limit."""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress

from bench.gpu.worker import signal_group
from bench.launch import ROOT

_GRACE_S = 3
_PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-rfE"]
_PYTEST += ["-k", "cuda"]
_KERNEL_TESTS = ["tests/backends", "tests/solvers/test_kmeans.py"]  # They launch every kernel.


def _sanitized(tool):
    return [
        "compute-sanitizer",
        f"--tool={tool}",
        "--error-exitcode=1",
        "--target-processes=application-only",
        "--kernel-name-exclude=regex=cupy|cub|thrust|gemm|gemv|cusparse|cutlass",
        *_PYTEST,
        "--no-pool",  # Without CuPy's pool, each array has bounds of its own.
        *_KERNEL_TESTS,
    ]


MAIN = {
    "check kernels and solvers": [*_PYTEST, "-n", "10", "tests/backends", "tests/solvers"],
    "check memcheck": _sanitized("memcheck"),
}
FURTHER = {
    "check the whole suite": [*_PYTEST, "-n", "10", "--ignore=tests/cuda"],
    "check racecheck": _sanitized("racecheck"),
    "check synccheck": _sanitized("synccheck"),
}


def run(commands, limit_s):
    """Start all the commands, and yield the name and the outcome of each."""
    deadline, started = time.monotonic() + limit_s - _GRACE_S, {}
    with ExitStack() as stack:
        for name, command in commands.items():
            if limit_s <= _GRACE_S:
                yield name, {"skipped": "out of time"}
            elif not shutil.which(command[0]):
                yield name, {"skipped": f"{command[0]} is not installed"}
            else:
                log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
                process = stack.enter_context(
                    subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, process_group=0)
                )
                stack.callback(signal_group, process.pid, signal.SIGKILL)
                started[name] = process, log
        for name, (process, log) in started.items():
            in_time = _ends_by(process, deadline)
            if not in_time:  # Once interrupted, pytest reports the failures so far.
                signal_group(process.pid, signal.SIGINT)
                _ends_by(process, deadline + _GRACE_S)
            log.seek(0)
            yield name, _outcome(process.returncode if in_time else None, log.read())


def _ends_by(process, deadline):
    with suppress(subprocess.TimeoutExpired):
        process.wait(deadline - time.monotonic())
    return process.returncode is not None


def _outcome(status, output):
    lines = output.splitlines()
    if status == 0:
        return {"passed": [line for line in lines if re.search(r"\d+ passed|SUMMARY", line)]}
    if status is None and not re.search(r"\d+ failed|ERROR SUMMARY: [1-9]", output):
        return {"unfinished": "out of time", "output": lines[-5:]}
    return {"error": "failed", "output": lines[-300:]}
