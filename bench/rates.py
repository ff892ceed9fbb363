"""The CPU's rates, from which ``backend="auto"`` estimates a job: nanoseconds per matrix entry.

Each is the geometric mean over the graphs. ``backends/tasks.py`` holds those on one thread
(GRDPG_THREADS=1); a second run on more threads shows how well they share the work.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import grdpg_gpu as gg
from grdpg_gpu.parallel.threads import n_threads


def jobs(graph, folder):
    """Each task's name and call. A call on a graph starts with nothing cached."""
    entries = graph.to_scipy().tocoo()
    random = np.random.default_rng(0)
    kept = random.permutation(np.flatnonzero(entries.row < entries.col))
    ends = entries.row[kept], entries.col[kept]
    path = folder / "edges.parquet"
    pq.write_table(pa.table(ends, names=["source", "target"]), path)
    build = partial(gg.Graph.from_edges, *ends, backend="cpu")
    yield "read and build", partial(gg.read_graph, path, backend="cpu")
    yield "build", build
    for function in (gg.embed, gg.cluster):
        for count in (4, 16, None):
            yield f"{function.__name__} {count}", partial(function, build(), count, backend="cpu")
    yield "links", partial(gg.links, build(), top=10, backend="cpu")
    events = gg.Events.from_edges(*ends, random.random(len(kept)))
    yield "anomalies", partial(gg.anomalies, events, "80%", backend="cpu")


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m bench rates", description=__doc__)
    parser.add_argument("graphs", nargs="+", type=Path, help="files of about a million edges")
    parser.add_argument("--only", nargs="+", default=[""], help="tasks that start so")
    options = parser.parse_args(argv)
    # The first graph loads the compiled kernels, and is not timed.
    graphs = [gg.sample_sbm([3000] * 4, 0.001 + 0.004 * np.eye(4), backend="cpu").graph]
    graphs += [gg.read_graph(path, directed=False, backend="cpu") for path in options.graphs]
    rates = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for graph in graphs:
            for name, call in jobs(graph, Path(folder)):
                if name.startswith(tuple(options.only)):
                    start = time.perf_counter()
                    call()
                    rates[name].append(1e9 * (time.perf_counter() - start) / graph.n_entries)
    print(f"| Task, on {n_threads()} threads | ns per entry | Each graph |\n|---|---:|---|")
    for name, (_, *timed) in rates.items():
        each = ", ".join(f"{rate:,.0f}" for rate in timed)
        print(f"| {name} | {geometric_mean(timed):,.0f} | {each} |")
