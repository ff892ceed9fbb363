"""Connected components, on any backend."""

import numpy as np

from grdpg_gpu.backends import SOLO, Array, Backend, Communicator
from grdpg_gpu.backends.choice import THREADED_FROM
from grdpg_gpu.graph.graph import Graph

_ENTRIES_AT_ONCE = 1 << 24


def component_roots(graph: Graph) -> Array:
    """Give each node the lowest node of its weak component. Bipartite targets follow sources."""
    matrix = graph.adjacency
    if graph.backend.name == "cpu" and graph.comm.size == 1 and matrix.n_entries >= THREADED_FROM:
        from grdpg_gpu.backends.cpu.forest import lowest_roots

        first = matrix.shape[0] * graph.bipartite
        return lowest_roots(matrix.offsets, matrix.columns, first, graph.n_nodes, graph.symmetric)
    columns = matrix.columns + matrix.shape[0] if graph.bipartite else matrix.columns
    rows = matrix.rows(graph.backend.xp)
    return lowest_reached(graph.backend, graph.n_nodes, rows, columns, graph.comm)


def lowest_reached(
    backend: Backend, n: int, sources: Array, targets: Array, comm: Communicator = SOLO
) -> Array:
    """Give each node the lowest that it reaches, by the edges of all the processes."""
    xp = backend.xp

    def merge(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        nodes = xp.arange(n, dtype=np.int32)
        return backend.to_host(_hook(xp, backend.asarray(ours), nodes, backend.asarray(theirs)))

    roots = _hook(xp, xp.arange(n, dtype=np.int32), sources, targets)
    return roots if comm.size == 1 else backend.asarray(comm.merged(backend.to_host(roots), merge))


def _hook(xp: Array, roots: Array, sources: Array, targets: Array) -> Array:
    """Hook each root under its lowest neighbouring root, flatten the trees, and repeat."""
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
