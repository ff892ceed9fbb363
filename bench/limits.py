"""How far ``embed`` is from the machine's limits, and how it bears load, first use and size."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np

import grdpg_gpu as gg
from bench import speed, workloads
from bench.contenders import memory_mib
from bench.graphs import block_model
from bench.workloads import Workload
from grdpg_gpu.backends.cpu.compiled.tiles import TiledLayout
from grdpg_gpu.parallel.threads import n_threads

SAMPLE = [
    Workload("even 200k 3M", "adjacency", 10),
    Workload("even 1M 15M", "adjacency", 10),
    Workload("heavy 1M 10M", "regularized", 10),
    Workload("com-dblp", "regularized", 16),
]


def seconds(call, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def bandwidth():
    """The share of a solve spent in products, and their bytes per second against a plain copy's."""
    source, target = np.ones((2, n_threads(), 2**26 // n_threads()))
    with ThreadPoolExecutor(n_threads()) as pool:
        copy_rate = (
            2 * source.nbytes / seconds(lambda: list(pool.map(np.copyto, target, source)), 5)
        )
    print(f"Copy: {copy_rate / 1e9:.0f} GB/s, read and written")
    multiply, products = TiledLayout.multiply, []

    def timed_multiply(layout, x, out, *rest, **options):
        elapsed = seconds(lambda: multiply(layout, x, out, *rest, **options))
        # One word an entry, and one read of the vectors' values at its column.
        products.append((elapsed, layout.n_entries * (4 + 4 * len(x)) + out.nbytes))

    for workload in SAMPLE:
        if (adjacency := workloads.adjacency(workload)) is None:
            continue
        with patch.object(TiledLayout, "multiply", timed_multiply):
            for _ in range(2):
                products.clear()
                start = time.perf_counter()
                gg.embed(adjacency, workload.d, matrix=workload.matrix, backend="cpu")
        total, (inside, moved) = time.perf_counter() - start, np.sum(products, axis=0)
        print(
            f"{workload}: products take {inside / total:.0%} of the time, at "
            f"{moved / inside / 1e9:.0f} GB/s, {moved / inside / copy_rate:.0%} of the copy's"
        )


def busy():
    """Against tuned eigsh, while another program spins on one of the cores."""
    spin = f"import os\nos.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\nwhile True: pass"
    gains = []
    with subprocess.Popen([sys.executable, "-c", spin]) as other:
        try:
            for workload in SAMPLE:
                with speed.arena(workload) as arena:
                    if arena:
                        row = speed.compare(arena, ["tuned_wide"], 2)
                        gains.append(speed.gain(row, row["rival"]))
                        print(speed.table_row(row), flush=True)
        finally:
            other.kill()
    print(f"With a busy core: mean {geometric_mean(gains):.2f}, worst {min(gains):.2f}")


def start_up():
    """Whole processes: the help, a small graph, and a larger one before and after compilation."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}

        def run(*arguments):
            command = [sys.executable, "-m", "grdpg_gpu", *arguments]
            subprocess.run(
                command, env=environment, cwd=speed.ROOT, capture_output=True, check=True
            )

        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        for path, n_nodes in ((small, 300), (large, 20_000)):
            np.savetxt(path, np.transpose(block_model(np, n_nodes, 15 * n_nodes)[:2]), "%d", ",")
        print(f"grdpg --help: {seconds(lambda: run('--help'), 3):.2f} s")
        print(f"grdpg cluster, 300 nodes: {seconds(lambda: run('cluster', small), 3):.2f} s")
        first, later = (
            seconds(lambda: run("cluster", large, "--backend", "cpu")) for _ in range(2)
        )
        print(f"grdpg cluster, 20,000 nodes: {first:.1f} s on first use, then {later:.1f} s")


def largest():
    """200M edges on 10M nodes, from edge arrays."""
    sources, targets, _ = block_model(np, 10**7, 2 * 10**8)
    Path("/proc/self/clear_refs").write_text("5")
    start = time.perf_counter()
    graph = gg.Graph.from_edges(sources, targets, backend="cpu")
    built = time.perf_counter()
    found = gg.embed(graph, 10)
    print(
        f"{graph}: built in {built - start:.1f} s, "
        f"embedded in {time.perf_counter() - built:.1f} s, signature {found.signature}, "
        f"peak {memory_mib('VmHWM') / 1024:.1f} GiB with the edge arrays"
    )


def main(argv):
    parts = {part.__name__: part for part in (bandwidth, busy, start_up, largest)}
    parser = argparse.ArgumentParser(prog="python -m bench limits", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args(argv).only:
        parts[name]()
