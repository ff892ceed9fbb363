"""Shared neighbours, whatever the direction of the edges."""

from functools import cached_property
from typing import Any

import numpy as np

from grdpg_gpu.backends import Array
from grdpg_gpu.backends.choice import THREADED_FROM
from grdpg_gpu.inference.history import History, among, entries_of, spans

_STEP = 1 << 20
_FAN = 24  # How many neighbours a walk of two steps tries at each step.


class Neighbors:
    def __init__(self, history: History) -> None:
        self._backend, self._graph = history.backend, history.graph.symmetrized()
        xp, matrix = self._backend.xp, self._graph.adjacency
        self._sizes = xp.diff(matrix.offsets)
        self._weights = 1 / xp.log(xp.maximum(self._sizes, 2).astype(np.float64))

    @cached_property
    def _keys(self) -> Array:
        matrix = self._graph.adjacency
        return matrix.rows(self._backend.xp).astype(np.int64) << 32 | matrix.columns

    def adamic_adar(self, rows: Array, columns: Array) -> Array:
        """Σ 1 / log(degree) over each pair's shared neighbours, at the cost of the lower degree."""
        backend, xp, matrix = self._backend, self._backend.xp, self._graph.adjacency
        if backend.name == "cpu" and matrix.n_entries >= THREADED_FROM:
            from grdpg_gpu.backends.cpu.overlaps import overlaps

            return overlaps(matrix.offsets, matrix.columns, self._weights, rows, columns)
        swap = self._sizes[rows] > self._sizes[columns]
        small, large = xp.where(swap, columns, rows), xp.where(swap, rows, columns)
        sums = xp.zeros(len(rows))
        for part in spans(backend.to_host(self._sizes[small]), _STEP):
            owners, entries = entries_of(xp, matrix.offsets, small[part])
            middle = matrix.columns[entries]
            shared = among(xp, self._keys, large[part][owners] << 32 | middle)
            owners, middle = owners[shared], middle[shared]
            if len(owners):
                starts = xp.flatnonzero(xp.diff(owners, prepend=-1))
                runs = backend.run_sums(self._weights[middle], xp.append(starts, len(owners)))
                sums[part.start + owners[starts]] = runs
        return sums

    @cached_property
    def steps(self) -> tuple[Any, Any]:
        """Two SciPy matrices whose product is Adamic–Adar over each node's most telling walks.

        Those go through its least popular neighbours, to their most popular ones.
        """
        from scipy.sparse import csr_array

        matrix = self._graph.adjacency.converted(self._backend.to_host)
        sizes, weights = map(self._backend.to_host, (self._sizes, self._weights))
        by_size, ranks = np.argsort(sizes, kind="stable"), np.empty(len(sizes), np.int32)
        ranks[by_size] = np.arange(len(sizes))
        keys = np.repeat(np.arange(len(sizes)) << 32, sizes) | ranks[matrix.columns]
        keys.sort()
        columns = by_size.astype(np.int32)[keys.astype(np.int32)]
        counts = sizes.clip(max=_FAN)
        offsets = np.append(0, np.cumsum(counts)).astype(matrix.offsets.dtype)
        out, on = (
            columns[np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)]
            for first in (matrix.offsets[:-1], matrix.offsets[1:] - counts)
        )
        return (
            csr_array((weights[out], out, offsets), matrix.shape),
            csr_array((np.ones(len(on)), on, offsets), matrix.shape),
        )
