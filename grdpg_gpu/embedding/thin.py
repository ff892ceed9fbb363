"""Recognises long, thin graphs, whose Laplacians are better factored than multiplied."""

import numpy as np

from grdpg_gpu.embedding.matrices import GraphMatrix
from grdpg_gpu.graph.components import component_roots
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.eigen.shift_invert import MOST_FILL, Factored

_LEAST_DEPTH = 48
_MOST_ENTRIES = 2**30 // MOST_FILL  # SuperLU counts in 32 bits


def factored(graph: Graph, laplacian: GraphMatrix) -> Factored | None:
    """Write the Laplacian out, if factoring it is likely to beat Lanczos.

    Lanczos takes some ten steps for each level of a breadth-first search. The factors hold a dense
    block about as wide as the widest level.
    """
    if graph.comm.size > 1 or graph.n_entries + graph.n_nodes > _MOST_ENTRIES:
        return None
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.csgraph import dijkstra

    adjacency = graph.to_scipy()
    roots = graph.backend.to_host(component_roots(graph))
    starts = np.flatnonzero(roots == np.arange(len(roots)))
    levels = dijkstra(adjacency, indices=starts, unweighted=True, min_only=True).astype(np.int64)
    if (depth := int(levels.max())) < _LEAST_DEPTH:
        return None
    width = int(np.unique(levels << 32 | roots, return_counts=True)[1].max())
    n_cycles = graph.n_edges - graph.n_nodes + len(starts)  # A tree has no dense block at all.
    if min(width, n_cycles) ** 3 > 32 * depth * graph.n_entries:
        return None
    matrix = adjacency.astype(np.float64) / graph.layout.unit
    if laplacian.left is not None:
        scales = diags_array(graph.backend.to_host(laplacian.left))
        matrix = scales @ matrix @ scales
    # Light edges are the bottlenecks, as resistances in series.
    smallest = 1 / (np.mean(1 / matrix.data.clip(1e-200)) * depth**2)
    matrix = diags_array(-graph.backend.to_host(laplacian.diagonal)) - matrix
    return Factored(csc_array(matrix), len(starts), smallest)
