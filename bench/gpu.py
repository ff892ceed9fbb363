"""Everything that needs a GPU: the test suite, compute-sanitizer and the benchmark."""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-rfE"]
# These tests launch every kernel. Without CuPy's pool, each array has bounds of its own.
KERNEL_TESTS = [
    *PYTEST,
    "-k",
    "cuda",
    "--no-pool",
    "tests/backends",
    "tests/solvers/test_kmeans.py",
]
SANITIZE = ["compute-sanitizer", "--error-exitcode=1", "--target-processes=application-only"]
OURS_ONLY = "--kernel-name-exclude=regex=cupy|cub|thrust|gemm|gemv|cusparse|cutlass"
CHECKS = {
    "suite": [*PYTEST, "-n", "10", "-k", "cuda", "--ignore=tests/cuda"],
    **{
        tool: [*SANITIZE, OURS_ONLY, f"--tool={tool}", *KERNEL_TESTS]
        for tool in ("memcheck", "racecheck", "synccheck")
    },
}


def check(command):
    start = time.perf_counter()
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    lines = (done.stdout + done.stderr).splitlines()
    if done.returncode:
        print(*lines[-300:], sep="\n", flush=True)
    return {
        "passed": not done.returncode,
        "seconds": round(time.perf_counter() - start),
        "summary": [line for line in lines if " passed" in line or "SUMMARY" in line],
    }


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m bench gpu", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "bench/results/gpu.json")
    parser.add_argument("--only", choices=["checks", "speed"])
    parser.add_argument("--most-edges", type=float, default=1e9, help="1e9 needs an 80 GB card")
    parser.add_argument("--commit", help="for a copy of the source that has no .git")
    options = parser.parse_args(argv)
    describe = ["git", "-C", ROOT, "describe", "--always", "--dirty"]
    commit = options.commit or subprocess.check_output(describe, text=True).strip()

    from bench import gpu_speed

    start = time.perf_counter()
    results = {"commit": commit, **gpu_speed.machine()}

    def record(name, value):
        print(name, json.dumps(value), flush=True)
        results.setdefault(name, []).append(value)
        results["seconds"] = round(time.perf_counter() - start)
        options.output.parent.mkdir(exist_ok=True)
        options.output.write_text(json.dumps(results, indent=1) + "\n")

    if options.only != "speed":
        with ThreadPoolExecutor() as pool:
            for name, outcome in zip(CHECKS, pool.map(check, CHECKS.values()), strict=True):
                record("checks", {"name": name, **outcome})
    if options.only != "checks":
        for name, row in gpu_speed.measure(options.most_edges):
            record(name, row)
        record("summary", gpu_speed.summarize(results))
    return int(not all(outcome["passed"] for outcome in results.get("checks", [])))
