"""Passes over the matrix and waits for the device, against the products of ``eigsh``.

These are counts, so they need no GPU. Graphs of up to ``--most-entries`` run the CUDA backend and
its kernels on the stand-in for CuPy. Larger ones run the same solver on the CPU, without waits.
"""

import argparse
import os

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.stats import gmean

import grdpg_gpu as gg
from bench.workloads import LARGE, ready_made
from tests.cuda import stand_in

DIMENSION = 16
GRAPHS = {
    "tuned on": (
        "labelled/polblogs",
        "labelled/cora",
        "labelled/cora-programming",
        "labelled/pubmed",
        "labelled/facebook-pages",
        "large/lanl-user-computer",
        "large/com-dblp",
    ),
    "held out": (
        "labelled/email-eu-core",
        "labelled/eurosis",
        "labelled/cora-operating-systems",
        "labelled/actor",
        "tasks/dblp-venues",
        "large/web-notredame",
        "large/cnr-2000",
    ),
}


def undirected(name):
    """The graph's pairs, without weights or direction."""
    path = LARGE.parent / name / "edges.csv.gz"
    matrix = gg.read_graph(path, directed=True, weight=False, backend="cpu").to_scipy()
    return sp.csr_array(matrix + matrix.T > 0, dtype=np.float32)


def eigsh_products(matrix):
    """With cupyx's default basis. Returns the count, and the sizes of the eigenvalues."""
    calls = []
    counted = LinearOperator(matrix.shape, lambda x: calls.append(1) or matrix @ x, dtype="f")
    values = eigsh(counted, DIMENSION, ncv=DIMENSION + 32, tol=1e-4, rng=0)[0]
    return len(calls), np.sort(abs(values))[::-1]


def count(adjacency, dimension, matrix, backend):
    """Returns the embedding, and its waits from a graph with nothing cached."""
    graph = gg.Graph.from_matrix(adjacency, backend=backend)
    tally = stand_in.machine.start_tally()
    embedding = gg.embed(graph, dimension, matrix=matrix, scaled=False)
    return embedding, tally.n_synchronisations


def real_row(name, adjacency, matrix, backend):
    explicit = ready_made(adjacency, matrix)
    n_products, sizes = eigsh_products(explicit)
    found, n_waits = count(adjacency, DIMENSION, matrix, backend)
    u, values, record = found.positions.astype(float), found.eigenvalues, found.convergence
    residual = (np.linalg.norm(explicit @ u - u * values, axis=0) / abs(values)).max()
    if residual > 1e-4 or (abs(values) < sizes * (1 - 3e-4)).any():
        raise AssertionError(f"{name}, {matrix}: residual {residual:.1e}, or a missing eigenvalue")
    print(
        f"| {name.partition('/')[2]} | {matrix} | {n_products} | {record.n_passes} "
        f"| {n_waits or '(CPU)'} | {record.method} | {residual:.0e} |",
        flush=True,
    )
    return n_products / record.n_passes


def hard_graphs():
    """Flat and low-rank spectra, with their dimensions."""
    path = sp.diags_array([np.ones(99)] * 2, offsets=[1, -1])
    star = sp.coo_array((np.ones(5000), (np.zeros(5000, int), np.arange(1, 5001))), (5001, 5001))
    yield "A star of 5,000 leaves", star + star.T, 4
    yield "100 cliques of 50", sp.kron(sp.eye_array(100), sp.csr_array(1 - np.eye(50))), 8
    yield "A 100 × 100 grid", sp.kronsum(path, path), 8


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m bench passes", description=__doc__)
    parser.add_argument("--most-entries", type=float, default=4e5)
    most_entries = parser.parse_args(argv).most_entries
    stand_in.install()
    os.environ["GRDPG_SOLVER"] = "subspace"
    print("| Graph | Matrix | `eigsh`'s products | Passes | Waits | Finished by | Residual |")
    for half, names in GRAPHS.items():
        ratios = []
        for name in names:
            adjacency = undirected(name)
            backend = "cuda" if adjacency.nnz <= most_entries else "cpu"
            ratios += [real_row(name, adjacency, m, backend) for m in ("adjacency", "regularized")]
        print(f"Products over passes, {half}: {gmean(ratios):.2f}, least {min(ratios):.2f}")
    for name, adjacency, dimension in hard_graphs():
        found, n_waits = count(sp.csr_array(adjacency), dimension, "adjacency", "cuda")
        print(f"{name}, d = {dimension}: {found.convergence.n_passes} passes, {n_waits} waits")
