"""Connected components, on any backend."""

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.graphs import join_components
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.graph.graph import Graph


def component_roots(graph: Graph) -> Array:
    """Give each node the lowest node of its weak component. Bipartite targets follow sources."""
    symmetric = graph.symmetric and graph.comm.size == 1  # A share of the rows is not symmetric.
    roots = graph.backend.graphs.component_roots(
        graph.adjacency, bipartite=graph.bipartite, symmetric=symmetric
    )
    return _over_processes(graph.backend, roots, graph.comm)


def lowest_reached(
    backend: Backend, n: int, sources: Array, targets: Array, comm: Communicator = SOLO
) -> Array:
    """Give each node the lowest that it reaches, by the edges of all the processes."""
    xp = backend.xp
    roots = join_components(xp, xp.arange(n, dtype=np.int32), sources, targets)
    return _over_processes(backend, roots, comm)


def _over_processes(backend: Backend, roots: Array, comm: Communicator) -> Array:
    def merge(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        nodes = backend.xp.arange(len(roots), dtype=np.int32)
        joined = join_components(backend.xp, backend.asarray(ours), nodes, backend.asarray(theirs))
        return backend.to_host(joined)

    return roots if comm.size == 1 else backend.asarray(comm.merged(backend.to_host(roots), merge))
