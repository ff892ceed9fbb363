"""Improve a few clusters under a degree-corrected block model, with soft memberships.

A node of cluster a draws the cluster of each of its neighbours from row a of a table. A directed
graph has one table for each direction, and a bipartite graph one for each side. Labels come as a
list, with one array for each side. ``refined`` takes and gives them whole.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.backends.protocol import Array, Backend, ProductTerms
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.kmeans import row_sums

_MOST_ROUNDS = 10
_SETTLED = 1e-3  # the share of nodes that may still be changing cluster


class _View(NamedTuple):
    """One way in which the nodes of a side look at their neighbours."""

    side: int
    other: int
    transpose: bool
    scale: Array | None


def refined(graph: Graph, labels: list[Array], k: int) -> list[Array]:
    """Run damped mean-field EM. No cluster is emptied, and the label −1 stays.

    The model cannot tell a directed graph's senders from its receivers, as the rows can. So there,
    if it moves over a quarter of the nodes, it has found other clusters, and is undone.
    """
    found = _MeanField(graph, k).refine(labels)
    is_overturned = graph.directed and 4 * int((found[0] != labels[0]).sum()) > graph.n_nodes
    return labels if is_overturned else found


class _MeanField:
    def __init__(self, graph: Graph, k: int) -> None:
        self._graph, self._k = graph, k
        last = int(graph.bipartite)
        self._views = [_View(0, last, False, _weight_scale(graph, transpose=False))]
        if not graph.symmetric:
            self._views.append(_View(last, 0, True, _weight_scale(graph, transpose=True)))

    def _own(self, labels: list[Array]) -> list[Array]:
        return [space.own(side) for space, side in zip(self._graph.spaces, labels, strict=False)]

    def _one_hot(self, labels: list[Array]) -> list[Array]:
        clusters = self._graph.backend.xp.arange(self._k, dtype=np.int32)[:, None]
        return [(side == clusters).astype(np.float32) for side in labels]

    def _count(self, view: _View, members: list[Array], out: Array) -> Array:
        """Put each node's neighbours per cluster in ``out``, and return each cluster's."""
        graph = self._graph
        graph.multiply(
            members[view.other], out, ProductTerms(left=view.scale), transpose=view.transpose
        )
        return graph.spaces[view.side].inner(members[view.side], out)

    def refine(self, labels: list[Array]) -> list[Array]:
        """A round waits for the device once, to learn whether it was the last."""
        backend, xp, k = self._graph.backend, self._graph.backend.xp, self._k
        comm, labels = self._graph.comm, self._own(labels)
        members = self._one_hot(labels)
        counts = [xp.empty_like(members[view.side]) for view in self._views]
        n_used, _ = self._progress(labels, labels)
        for _ in range(_MOST_ROUNDS):
            terms: list[list[tuple[Array, Array]]] = [[] for _ in labels]
            for view, out in zip(self._views, counts, strict=True):
                table = self._count(view, members, out) + 1 / k
                logs = xp.log(table / table.sum(axis=1, keepdims=True))
                terms[view.side].append((backend.asarray(logs, np.float32), out))
            moved = list(map(partial(_update, backend, comm), labels, members, terms))
            n_still_used, n_changed = self._progress(labels, moved)
            if n_still_used < n_used:
                break
            labels = moved
            if n_changed <= _SETTLED * self._graph.n_nodes:
                break
        return [space.join(side) for space, side in zip(self._graph.spaces, labels, strict=False)]

    def _progress(self, before: list[Array], after: list[Array]) -> tuple[int, int]:
        """How many labels are in use after a round, and how many nodes it moved."""
        backend = self._graph.backend
        facts = backend.xp.zeros((len(after), self._k + 2), np.int64)
        for row, old, new in zip(facts, before, after, strict=True):
            row[new + 1] = 1
            row[-1] = backend.xp.count_nonzero(old != new)
        facts = self._graph.comm.allreduce(backend.to_host(facts))
        return int(np.count_nonzero(facts[:, :-1])), int(facts[:, -1].sum())


def _update(
    backend: Backend,
    comm: Communicator,
    labels: Array,
    members: Array,
    terms: list[tuple[Array, Array]],
) -> Array:
    """Move ``members`` half way to the posterior, and return the likeliest clusters."""
    xp, (k, n) = backend.xp, members.shape
    sizes = comm.allreduce(row_sums(backend, members))
    prior = backend.asarray(xp.log(sizes + 1e-30)[:, None], np.float32)
    numbers = xp.arange(1, k + 1, dtype=np.float32)[:, None]
    likeliest = xp.empty_like(labels)

    def visit(chunk: slice) -> None:
        logs = prior
        for table, counts in terms:
            logs = table @ counts[:, chunk] + logs
        logs -= logs.max(axis=0)
        assigned = labels[chunk] >= 0
        likeliest[chunk] = (((logs == 0) * numbers).max(axis=0) * assigned - 1).astype(np.int32)
        xp.exp(xp.maximum(logs, -40, out=logs), out=logs)  # underflow is slow
        logs *= assigned / logs.sum(axis=0)
        logs += members[:, chunk]
        xp.multiply(logs, 0.5, out=members[:, chunk])

    list(backend.map(visit, backend.points.chunks(n, 4 * k)))
    return likeliest


def _weight_scale(graph: Graph, *, transpose: bool) -> Array | None:
    """Make each node's weights average 1: its evidence is its number of edges, in any unit."""
    if not graph.weighted:
        return None
    xp, matrix = graph.backend.xp, graph.adjacency
    if transpose:
        counts = xp.zeros(matrix.shape[1], np.int64)
        if matrix.n_entries:
            counts = xp.bincount(matrix.columns, minlength=matrix.shape[1])
        counts, totals = graph.comm.combined(counts), graph.right_degrees
    else:
        counts, totals = map(graph.spaces[0].own, (xp.diff(matrix.offsets), graph.degrees))
    return (counts / xp.maximum(totals / graph.layout.unit, 1e-28)).astype(np.float32)
