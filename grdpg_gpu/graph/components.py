"""Connected components, on any backend."""

import numpy as np

from grdpg_gpu.backends import Array, Backend
from grdpg_gpu.graph.graph import Graph

_ENTRIES_AT_ONCE = 1 << 24


def component_roots(graph: Graph) -> Array:
    """Give each node the lowest node of its weak component. Bipartite targets follow sources."""
    matrix = graph.adjacency
    columns = matrix.columns + matrix.shape[0] if graph.bipartite else matrix.columns
    return lowest_reached(graph.backend, graph.n_nodes, matrix.rows(graph.backend.xp), columns)


def lowest_reached(backend: Backend, n: int, sources: Array, targets: Array) -> Array:
    """Hook each root under its lowest neighbouring root, flatten the trees, and repeat."""
    xp = backend.xp
    roots = xp.arange(n, dtype=np.int32)
    for start in range(0, len(sources), _ENTRIES_AT_ONCE):
        a, b = (ends[start : start + _ENTRIES_AT_ONCE] for ends in (sources, targets))
        while True:
            a, b = roots[a], roots[b]
            apart = xp.flatnonzero(a != b)
            if not len(apart):
                break
            a, b = a[apart], b[apart]
            xp.minimum.at(roots, xp.maximum(a, b), xp.minimum(a, b))
            while ((above := roots[roots]) != roots).any():
                roots = above
    return roots
