"""Runs the main job on a graph whose answer is known."""

import numpy as np

from grdpg_gpu.backends.choice import THREADED_FROM, get_backend
from grdpg_gpu.clustering.clusters import cluster
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.errors import GrdpgError
from grdpg_gpu.graph.graph import Graph


def self_check(backend: str) -> str:
    """Check construction, Lanczos and k-means on a backend's compiled kernels; say what passed."""
    # A complete bipartite graph on a and b nodes has the eigenvalues ±√(ab), and no others.
    a, b = 20, 500
    sources, targets = np.divmod(np.arange(a * b), b)
    graph = Graph.from_edges(sources, targets + a, backend=get_backend(backend, THREADED_FROM))
    values = embed(graph, 2, backend=graph.backend).eigenvalues
    if not np.allclose(values, [100, -100], rtol=1e-4):
        raise GrdpgError(f"The eigenvalues came out as {values}, not 100 and -100.")
    labels = cluster(graph, 2, method="kmeans", backend=graph.backend).labels
    if not np.array_equal(labels == labels[0], np.arange(a + b) < a):
        raise GrdpgError("k-means did not separate the two sides of a bipartite graph.")
    return "construction, eigenvalues and clusters are right"
