"""The size of a report on a million nodes, how soon a browser shows it, and the plots' times."""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import grdpg_gpu as gg

N_BLOCKS, DEGREE = 10, 20
AFTER_PAINT = """() => new Promise(done =>
    requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""


def planted(n):
    """Six blocks that keep to themselves, and two pairs that attract each other."""
    table = 0.025 + np.eye(N_BLOCKS)[[0, 1, 2, 3, 4, 5, 7, 6, 9, 8]]
    return gg.sample_sbm([n // N_BLOCKS] * N_BLOCKS, table * DEGREE / (n * table.mean()))


def write_edges(graph, style, path):
    """Names are shuffled, so that their order says nothing of the blocks."""
    random, entries = np.random.default_rng(0), graph.to_scipy().tocoo()
    if style == "hosts":
        names = pa.array([f"host{i}" for i in random.permutation(graph.n_nodes)])
    else:
        names = pa.array([random.bytes(16).hex() for _ in range(graph.n_nodes)])
    once = entries.row < entries.col
    ends = {"source": names.take(entries.row[once]), "target": names.take(entries.col[once])}
    pq.write_table(pa.table(ends), path)


def opening_seconds(path, n_times=5):
    """From the start of navigation to a drawn map, each time with an empty cache."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(n_times):
            with browser.new_context(offline=True) as context:
                page = context.new_page()
                page.goto(path.as_uri())
                page.wait_for_selector("#plot[data-ready]")
                yield page.evaluate(AFTER_PAINT) / 1000


def time_plots(graph):
    from matplotlib.figure import Figure

    from grdpg_gpu import plots

    embedding, clustering = gg.embed(graph, N_BLOCKS), gg.cluster(graph, N_BLOCKS)
    for plot, *arguments in [
        (plots.scree, embedding),
        (plots.coordinates, embedding, clustering),
        (plots.simplex, gg.memberships(embedding)),
        (plots.block_matrix, clustering),
        (plots.tsne, embedding, clustering),
    ]:
        figure, start = Figure(), time.perf_counter()
        plot(*arguments, ax=figure.subplots())
        figure.savefig(io.BytesIO())
        print(f"plots.{plot.__name__}: {time.perf_counter() - start:.1f} s", flush=True)


def main(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", default="hosts", choices=["hosts", "hashes", "plots"])
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="where to copy the page")
    options = parser.parse_args(argv)
    graph = planted(options.nodes).graph
    print(graph, flush=True)
    if options.what == "plots":
        return time_plots(graph)
    with tempfile.TemporaryDirectory() as folder:
        edges, page = Path(folder, "edges.parquet"), Path(folder, "report.html")
        write_edges(graph, options.what, edges)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "grdpg_gpu", "report", edges, "-o", page], check=True)
        print(f"Made in {time.perf_counter() - start:.0f} s: {page.stat().st_size / 1e6:.2f} MB")
        if options.keep:
            shutil.copy(page, options.keep)
        print("Opened in", *(f"{seconds:.2f}" for seconds in opening_seconds(page)), "s")
