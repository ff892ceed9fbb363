"""Measure the memory, speed and traffic of several single-threaded processes against one.

This file is also run by itself: to write the input, and as each of the launched processes.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.launch import local_job

DIMENSION = 10


def write_input(path, n_edges, n_nodes, degrees, names):
    import pyarrow as pa
    import pyarrow.parquet as pq

    from bench.graphs import block_model

    ends = block_model(np, int(n_nodes), int(n_edges), heavy_tailed=degrees == "heavy-tailed")[:2]
    if names == "text":
        hosts = pa.array([f"host-{node:07d}.example.com" for node in range(int(n_nodes))])
        ends = [hosts.take(end) for end in ends]
    pq.write_table(pa.table(list(ends), ["source", "target"]), path)


def command(report, *arguments):
    """Run ``grdpg``, and leave this process's figures in the folder ``report``."""
    import grdpg_gpu as gg
    from grdpg_gpu.backends.connection import MpiCommunicator
    from grdpg_gpu.cli import app as cli
    from grdpg_gpu.parallel import launcher

    figures = {"received": 0}
    move, embed = MpiCommunicator._move, gg.embed

    def counted_move(self, sends, receipts):
        figures["received"] += sum(vector.nbytes for _, vector in receipts)
        move(self, sends, receipts)

    def timed_embed(graph, *arguments, **options):
        graph.comm.total(0)  # All start together.
        figures.update(entries=graph.adjacency.n_entries, read=figures["received"], received=0)
        start = time.perf_counter()
        found = embed(graph, *arguments, **options)
        figures.update(solve=time.perf_counter() - start, products=found.convergence.n_products)
        figures["values"] = found.eigenvalues.tolist()
        return found

    MpiCommunicator._move, gg.embed = counted_move, timed_embed
    with cli.launch.one_voice():
        code = cli.run(arguments)
    figures["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    Path(report, f"{launcher.rank_and_size().rank}.json").write_text(json.dumps(figures))
    sys.exit(code)


def run(n_processes, *arguments):
    job = local_job(n_processes, "-m", "bench.mpi", *arguments, GRDPG_THREADS="1")
    if (done := subprocess.run(**job, capture_output=True)).returncode:
        sys.exit(done.stdout + done.stderr)


def measure(n_processes, edges):
    """The largest of each figure over the processes."""
    with tempfile.TemporaryDirectory() as report:
        output, start = Path(report, "out.parquet"), time.perf_counter()
        line = ["embed", edges, "-d", DIMENSION, "--backend", "cpu", "-o", output]
        run(n_processes, "command", report, *line)
        seconds = time.perf_counter() - start
        ranks = [json.loads(path.read_text()) for path in Path(report).glob("*.json")]
    return {name: max(rank[name] for rank in ranks) for name in ranks[0]} | {"whole": seconds}


def predicted(n_processes, n, n_entries, n_products, width=2):
    """The formulas of docs/mpi.md: each process's peak MiB, and the MB it receives in the solve."""
    building = 20 * n_entries / n_processes
    solving = (8 * n_entries + 16 * DIMENSION * n) / n_processes + (4 * DIMENSION + 8 * width) * n
    received = 4 * n * (n_products + DIMENSION + 2) * (1 - 1 / n_processes)
    return 220 + (28 * n + max(building, solving)) / 2**20, received / 1e6


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench mpi", description=__doc__)
    parser.add_argument("--edges", type=int, default=25_000_000)
    parser.add_argument("--nodes", type=int, help="a tenth of the edges, if left out")
    parser.add_argument("--degrees", choices=["even", "heavy-tailed"], default="even")
    parser.add_argument("--names", choices=["integers", "text"], default="integers")
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the input here, for the next run")
    options = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        graph = options.edges, options.nodes or options.edges // 10, options.degrees, options.names
        edges = (options.folder or Path(scratch)).resolve() / "{}-{}-{}-{}.parquet".format(*graph)
        if not edges.exists():
            run(1, "write_input", edges, *graph)
            measure(2, edges)  # Compiles the kernels.
        runs = [[measure(n, edges) for n in options.processes] for _ in range(options.repeats)]
    print(
        "| Processes | Solve, s | Command, s | Peak, MiB | By formula | Entries | Products "
        "| Received in reading, MB | In solving | By formula | Eigenvalues differ by |\n"
        + "|---:" * 11
        + "|"
    )
    for n, repeats in zip(options.processes, zip(*runs, strict=True), strict=True):
        m = {name: np.median([run[name] for run in repeats], axis=0) for name in repeats[0]}
        peak, received = predicted(n, graph[1], 2 * graph[0], m["products"])
        print(
            f"| {n} | {m['solve']:.2f} | {m['whole']:.2f} | {m['peak']:,.0f} | {peak:,.0f} "
            f"| {m['entries']:,.0f} | {m['products']:.0f} | {m['read'] / 1e6:,.0f} "
            f"| {m['received'] / 1e6:,.0f} | {received:,.0f} "
            f"| {abs(m['values'] / runs[0][0]['values'] - 1).max():.0e} |"
        )


if __name__ == "__main__":
    {"command": command, "write_input": write_input}[sys.argv[1]](*sys.argv[2:])
