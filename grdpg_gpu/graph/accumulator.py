"""Batches of edges to the fields of a ``Graph``: what a reader feeds."""

from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.choice import PendingBackend, get_backend
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.graph.agreement import agreed_names
from grdpg_gpu.graph.edges import assembled, building_bytes
from grdpg_gpu.graph.integers import counts_from_zero
from grdpg_gpu.graph.names import NameIndex, find_names

_FEW_EDGES = 100_000


class EdgeAccumulator:
    """Gathers edges on the backend that will hold the graph, from the moment that it is ready.

    ``prepare`` batches on any threads, and ``add`` them in order on one. Then call ``number_nodes``
    and ``assemble``. Several processes gather on the host, where they exchange their edges.
    """

    def __init__(
        self, choice: str | Backend, comm: Communicator = SOLO, *, bipartite: bool, weighted: bool
    ) -> None:
        self._pending, self._comm = PendingBackend(choice, comm), comm
        self._bipartite, self._weighted = bipartite, weighted
        self._indexes = [NameIndex(1), NameIndex(1)] if bipartite else [NameIndex(2)]
        self._holder = self._backend = get_backend("cpu")
        self._weights = self._holder.growing_column(np.float64)
        self._n_edges = 0
        self._nodes: list[np.ndarray] = []
        self._ends: list[Array] = []

    def prepare(self, sources: pa.Array, targets: pa.Array) -> tuple[Any, Any]:
        return self._indexes[0].prepare(sources), self._indexes[-1].prepare(targets)

    def add(self, ends: tuple[Any, Any], weights: np.ndarray | None) -> None:
        self._indexes[0].add(0, ends[0])
        self._indexes[-1].add(0 if self._bipartite else 1, ends[1])
        if weights is not None:
            self._weights.append(weights)
        self._n_edges += len(ends[0])

    def expect(self, share_read: float, *, directed: bool) -> None:
        """Say how much of the input the edges so far are, or 0 if that is not known."""
        n_read = self._n_entries(self._n_edges, directed)
        ready = self._pending.expect(n_read / (share_read or 1), n_read)
        if ready is not None and ready is not self._holder:
            for index in self._indexes:
                index.move_to(ready)
            earlier, self._weights = self._weights, ready.growing_column(np.float64)
            self._weights.append(earlier.take())
            self._holder = ready

    def number_nodes(self, *, directed: bool) -> list[np.ndarray]:
        """End the input. Returns the sorted names on the host, of both sides if bipartite."""
        comm = self._comm
        self._backend = self._pending.result(self._n_entries(comm.total(self._n_edges), directed))
        held_bytes = self._n_edges * (8 + 8 * self._weighted) * (self._holder is self._backend)
        need_bytes = building_bytes(self._n_edges, self._weighted) - held_bytes
        self._give_back_memory()
        with self._backend.working("build the graph", need_bytes):
            if comm.size == 1:
                self._holder = self._backend
                sides = [index.finish(self._backend) for index in self._indexes]
            else:
                sides = [agreed_names(index, comm) for index in self._indexes]
        self._nodes = [nodes for nodes, _ in sides]
        self._ends = [end for _, ends in sides for end in ends]
        self._give_back_memory()
        return self._nodes

    def count_uses(self, end: int, names: pa.Array) -> np.ndarray:
        """How often each of these names of sources (0) or targets (1) stands on its side."""
        holder, nodes = self._holder, self._nodes[-end]
        columns = [self._ends[end]] if self._bipartite else self._ends
        counts = np.zeros(len(names), np.int64)
        with holder.working("count names"):
            found = holder.asarray(find_names(nodes, names))
            for column in filter(len, columns):
                counts += holder.to_host(holder.xp.bincount(column, minlength=len(nodes))[found])
        return self._comm.allreduce(counts)

    def assemble(self, *, directed: bool, symmetrize: str | None) -> dict[str, Any]:
        shape = len(self._nodes[0]), len(self._nodes[-1])
        names = [None if _need_no_names(nodes) else nodes for nodes in self._nodes]
        edges, self._ends, self._nodes = self._ends, [], []
        with self._backend.working("build the graph"):
            edges.append(self._weights.take() if self._weighted else None)
            return assembled(self._backend, self._comm, edges, shape, names, directed, symmetrize)

    def _n_entries(self, n_edges: int, directed: bool) -> int:
        return n_edges * (1 if directed or self._bipartite else 2)

    def _give_back_memory(self) -> None:
        if self._n_edges > _FEW_EDGES:
            pa.default_memory_pool().release_unused()


def _need_no_names(nodes: np.ndarray) -> bool:
    return nodes.dtype.kind == "i" and counts_from_zero(get_backend("cpu"), nodes)
