"""Time `grdpg cluster` on a CSV of host names against a hand-written script, in fresh processes.

The script is `script` below: PyArrow, a tuned `eigsh` and scikit-learn. This file is also run by
itself, to write the input and as that script, so each function imports only what it uses.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

N_CLUSTERS = 10
ROOT = Path(__file__).resolve().parents[1]


def script(edges, output, ncv, tol):
    import pyarrow as pa
    import pyarrow.csv as pv
    from scipy.sparse import coo_array
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import KMeans

    table = pv.read_csv(edges)
    m = len(table)
    encoded = pa.chunked_array(table["source"].chunks + table["target"].chunks).dictionary_encode()
    names = encoded.chunk(0).dictionary
    ends = np.concatenate([chunk.indices for chunk in encoded.chunks])
    del table, encoded
    pa.default_memory_pool().release_unused()

    n, kept = len(names), ends[:m] != ends[m:]
    half = coo_array((kept, (ends[:m], ends[m:])), shape=(n, n)).tocsr()
    matrix = (half + half.T).astype(np.float32)
    del half, ends, kept
    degrees = np.diff(matrix.indptr)
    scales = ((degrees + degrees.mean()) ** -0.5).astype(np.float32)
    matrix.data = np.repeat(scales, degrees)
    matrix.data *= scales[matrix.indices]

    start = np.random.default_rng(0).standard_normal(n, np.float32)
    values, points = eigsh(matrix, N_CLUSTERS, tol=float(tol), ncv=int(ncv), v0=start)
    del matrix
    points *= np.sqrt(abs(values))
    points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-30)
    labels = KMeans(N_CLUSTERS, n_init=1, random_state=0, copy_x=False).fit_predict(points)
    pv.write_csv(pa.table({"node": names, "cluster": labels}), output)


def write_input(edges, truth, n_rows, degrees):
    """A block model of mean degree 20, whose nodes have names such as host-0012345.example.com."""
    import pyarrow as pa
    import pyarrow.csv as pv

    from bench.graphs import block_model

    n_nodes = int(n_rows) // 10
    sources, targets, blocks = block_model(
        np, n_nodes, int(n_rows), heavy_tailed=degrees == "heavy-tailed"
    )
    names = pa.array([f"host-{node:07d}.example.com" for node in range(n_nodes)])
    plain = pv.WriteOptions(quoting_style="none")
    table = pa.table({"source": names.take(sources), "target": names.take(targets)})
    pv.write_csv(table, edges, plain)
    pv.write_csv(pa.table({"node": names, "block": blocks}), truth, plain)


def run(*arguments):
    """Seconds and peak MiB of a Python process. It inherits this one's peak, so stay small."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as child:
        said = child.stderr.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(said)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def agreement(output, truth):
    import pyarrow.csv as pv
    from sklearn.metrics import adjusted_rand_score

    both = pv.read_csv(output).join(pv.read_csv(truth), "node")
    return adjusted_rand_score(both["block"].to_numpy(), both["cluster"].to_numpy())


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench job", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--degrees", choices=["even", "heavy-tailed"], default="even")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ncv", type=int, nargs="*", default=[21, 40], help="the script's")
    parser.add_argument("--tol", type=float, default=1e-4, help="the script's")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--folder", type=Path, help="keep the input here, for the next run")
    options = parser.parse_args(argv)

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        edges, truth = (
            folder / f"{options.degrees}-{options.rows}-{part}.csv" for part in ("edges", "truth")
        )
        if not truth.exists():
            run("-m", "bench.job", "write_input", edges, truth, options.rows, options.degrees)
        ours = ["-m", "grdpg_gpu", "cluster", edges, "-k", N_CLUSTERS, "--backend", options.backend]
        tools = {"grdpg cluster": lambda output: run(*ours, "-o", output)} | {
            f"script, ncv={ncv}": lambda output, ncv=ncv: run(
                "-m", "bench.job", "script", edges, output, ncv, options.tol
            )
            for ncv in options.ncv
        }
        outputs = {tool: Path(scratch, f"{number}.csv") for number, tool in enumerate(tools)}
        run(*ours, "-o", outputs["grdpg cluster"])  # Compiles the kernels, and warms the file.
        measured = [[tools[tool](outputs[tool]) for tool in tools] for _ in range(options.repeats)]
        print("| Tool | Seconds | Peak MiB | ARI |\n|---|---:|---:|---:|")
        for tool, (seconds, peak) in zip(tools, np.median(measured, axis=0), strict=True):
            print(
                f"| {tool} | {seconds:.2f} | {peak:,.0f} | {agreement(outputs[tool], truth):.4f} |"
            )


if __name__ == "__main__":
    {"script": script, "write_input": write_input}[sys.argv[1]](*sys.argv[2:])
