"""The graphs and problems of the CPU benchmark."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import grdpg_gpu as gg
from bench.graphs import block_model

LARGE = Path(__file__).resolve().parents[2] / "shared" / "data" / "large"


class Workload(NamedTuple):
    graph: str  # "DEGREES NODES EDGES", or a folder in LARGE
    matrix: str
    d: int
    kind: str = "undirected"  # or directed, bipartite, weighted

    def __str__(self):
        return f"{self.graph}, {self.kind}; {self.matrix}, d={self.d}"


WORKLOADS = [
    Workload("even 10k 150k", "adjacency", 10),
    Workload("even 50k 750k", "adjacency", 128),
    Workload("even 200k 3M", "adjacency", 10),
    Workload("even 200k 3M", "adjacency", 32),
    Workload("heavy 200k 3M", "regularized", 10, "directed"),
    Workload("even 500k 8M", "regularized", 10, "weighted"),
    Workload("even 1M 15M", "adjacency", 10),
    Workload("heavy 1M 10M", "adjacency", 2),
    Workload("heavy 1M 10M", "regularized", 10),
    Workload("even 5M 75M", "adjacency", 10),
    Workload("com-dblp", "adjacency", 16),
    Workload("com-dblp", "regularized", 16),
    Workload("cnr-2000", "adjacency", 16, "directed"),
    Workload("cnr-2000", "adjacency", 64),
    Workload("web-notredame", "adjacency", 16),
    Workload("web-notredame", "regularized", 16, "directed"),
    Workload("lanl-user-computer", "adjacency", 16, "bipartite"),
]


def adjacency(workload):
    """Return float32 compressed rows, or None if the data set is not there."""
    shape = {kind: workload.kind == kind for kind in ("directed", "bipartite")}
    degrees, *sizes = workload.graph.split()
    if sizes:
        n_nodes, n_edges = (int(float(s.replace("k", "e3").replace("M", "e6"))) for s in sizes)
        sources, targets, _ = block_model(np, n_nodes, n_edges, heavy_tailed=degrees == "heavy")
        weights = None
        if workload.kind == "weighted":
            weights = np.random.default_rng(0).lognormal(0, 0.5, n_edges).astype(np.float32)
            shape["symmetrize"] = "max"
        graph = gg.Graph.from_edges(sources, targets, weights, backend="cpu", **shape)
    elif (path := LARGE / workload.graph / "edges.csv.gz").exists():
        graph = gg.read_graph(path, backend="cpu", **shape)
    else:
        return None
    return graph.to_scipy().astype(np.float32)


def ready_made(adjacency, matrix):
    """The matrix whose eigenpairs are wanted, in float64."""
    exact = adjacency.astype(np.float64)
    if matrix == "regularized":
        left, right = ((d + d.mean()) ** -0.5 for d in (exact.sum(axis=1), exact.sum(axis=0)))
        exact.data *= np.repeat(left, np.diff(exact.indptr)) * right[exact.indices]
    return exact


def save(path, matrix):
    sp.save_npz(path, matrix, compressed=False)
