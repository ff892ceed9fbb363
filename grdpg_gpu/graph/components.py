"""Connected components, on any backend."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.graphs import join_components
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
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


def only_rows(graph: Graph, kept: Array) -> Graph:
    """Empty the rows that are not ``kept``, which must make up whole components."""
    xp, matrix = graph.backend.xp, graph.adjacency
    offsets = xp.zeros_like(matrix.offsets)
    offsets[1:] = xp.cumsum(xp.diff(matrix.offsets) * kept)
    entries = kept[matrix.rows(xp)]
    values = None if matrix.values is None else matrix.values[entries]
    return replace(graph, adjacency=Sparse(offsets, matrix.columns[entries], values, matrix.shape))


def subgraph(graph: Graph, kept: Array) -> Graph:
    """The ``kept`` nodes of an undirected graph, which make up whole components, numbered anew."""
    xp, held = graph.backend.xp, graph.held
    if (n := int(kept.sum())) == len(kept):
        return graph
    matrix, numbers = only_rows(graph, kept).adjacency, xp.cumsum(kept, dtype=np.int32) - 1
    offsets = xp.concatenate([matrix.offsets[:-1][kept], matrix.offsets[-1:]])
    matrix = Sparse(offsets, numbers.astype(np.int32)[matrix.columns], matrix.values, (n, n))
    if held is not None:
        held = range(int(kept[: held.start].sum()), int(kept[: held.stop].sum()))
    return replace(graph, adjacency=matrix, names=(None, None), held=held)
