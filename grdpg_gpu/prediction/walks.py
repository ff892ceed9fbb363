"""Short walks between the ends of a pair: of two steps, or of three in a two-mode graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.graphs import entries_of, rows_of
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.graph.graph import Graph

_WALKS = 1 << 28
"""About how many walks may be followed from all the sources, unless that leaves each too few."""
_LEAST_FAN = 16
_MOST_PEERS = 300
_ALL_PEERS = 1 << 24


class SharedNeighbors:
    """Adamic–Adar, whatever the direction of the edges."""

    def __init__(self, graph: Graph) -> None:
        self.backend, self._matrix = graph.backend, graph.symmetrized().adjacency
        xp = graph.backend.xp
        self._degrees = xp.diff(self._matrix.offsets)
        self._weights = 1 / xp.log(xp.maximum(self._degrees, 2).astype(np.float64))

    def __call__(self, rows: Array, columns: Array) -> Array:
        """Σ 1 / log(degree) over each pair's shared neighbours, at the cost of the lower degree."""
        return self.backend.graphs.shared_sums(self._matrix, self._weights, rows, columns)

    def last_steps(self, appeal: Array) -> Sparse:
        """From each node to its most appealing neighbours."""
        return heaviest(self.backend.xp, self._matrix, appeal, 4 * _fan(self._matrix))

    def first_steps(self, sources: Array) -> Sparse:
        """The matrix whose product with ``last_steps`` sums the walks from these sources."""
        steps = rows_of(self.backend.xp, self._matrix, sources)
        return replace(steps, values=self._weights[steps.columns].astype(np.float32))


class ThreeStepWalks:
    """From a source to its targets, back to the sources most like it, and on to their targets.

    With M = D^-½ A D^-½, the score is A MᵀM D^½, scaled so that a source's scores add up to its
    degree. Of the sources reached, only the heaviest are followed: its peers.
    """

    def __init__(self, graph: Graph) -> None:
        self.backend, self._matrix = graph.backend, graph.adjacency
        self._peers = _peers(graph)
        self._onward = self.last_steps(graph.backend.xp.ones(self._matrix.shape[1], np.float32))

    def __call__(self, rows: Array, columns: Array) -> Array:
        xp = self.backend.xp
        order = xp.argsort(rows, kind="stable")
        sources, places = xp.unique(rows[order], return_inverse=True)
        found = xp.empty(len(rows), np.float32)
        found[order] = self.backend.graphs.product_entries(
            self.first_steps(sources), self._onward, places, columns[order]
        )
        return found

    def last_steps(self, appeal: Array) -> Sparse:
        return heaviest(self.backend.xp, self._matrix, appeal, 64 * _fan(self._matrix))

    def first_steps(self, sources: Array) -> Sparse:
        return rows_of(self.backend.xp, self._peers, sources)


def _peers(graph: Graph) -> Sparse:
    """The weights of the walks of two steps from each source to others."""
    backend, xp, matrix = graph.backend, graph.backend.xp, graph.adjacency
    degrees, popularity = (
        xp.maximum(x, 1).astype(np.float32) for x in (graph.degrees, graph.right_degrees)
    )
    back = heaviest(xp, transposed(graph), degrees**-0.5, 2 * _fan(matrix))
    n = matrix.shape[0]
    count = min(_fan(matrix), max(_LEAST_FAN, _ALL_PEERS // n), _MOST_PEERS, n)
    height = max(1, backend.batch_size // (4 * count))

    def of_batch(start: int) -> tuple[Array, Array, Array]:
        sources = xp.arange(start, min(start + height, n))
        steps = rows_of(xp, matrix, sources)
        steps = replace(steps, values=popularity[steps.columns] ** -0.5)
        selves = Sparse(xp.arange(len(sources) + 1), sources, None, (len(sources), n))
        peers, weights = backend.graphs.largest_in_product(steps, back, count, selves)
        weights *= degrees[peers] ** -0.5
        n_walks = (weights * degrees[peers]).sum(axis=1)
        weights *= (degrees[sources] / xp.maximum(n_walks, 1e-30))[:, None]
        return (peers >= 0).sum(axis=1), peers[peers >= 0], weights[peers >= 0]

    batches = backend.map(of_batch, range(0, n, height))
    counts, peers, weights = map(xp.concatenate, zip(*batches, strict=True))
    return Sparse(
        xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)]), peers, weights, (n, n)
    )


def transposed(graph: Graph) -> Sparse:
    matrix = graph.adjacency
    rows = matrix.rows(graph.backend.xp)
    return assemble(graph.backend, matrix.columns, rows, None, matrix.shape[::-1])


def heaviest(xp: Any, matrix: Sparse, weights: Array, count: int) -> Sparse:
    """Give each entry the float32 weight of its column, and keep each row's heaviest ``count``."""
    values, lengths = weights[matrix.columns], xp.diff(matrix.offsets)
    if not len(long := xp.flatnonzero(lengths > count)):
        return replace(matrix, values=values)
    owners, entries = entries_of(xp, matrix.offsets, long)
    ranks = xp.empty(len(weights), np.int64)
    ranks[xp.argsort(-weights, kind="stable")] = xp.arange(len(weights))
    keys = owners.astype(np.int64) << 32 | ranks[matrix.columns[entries]]
    bars = xp.sort(keys)[xp.cumsum(lengths[long]) - lengths[long] + count]
    kept = xp.ones(matrix.n_entries, bool)
    kept[entries] = keys < bars[owners]
    offsets = xp.zeros_like(matrix.offsets)
    offsets[1:] = xp.cumsum(xp.minimum(lengths, count))
    return Sparse(offsets, matrix.columns[kept], values[kept], matrix.shape)


def _fan(matrix: Sparse) -> int:
    """How many ways a walk may go on from each entry."""
    return max(_LEAST_FAN, _WALKS // max(matrix.n_entries, 1))
