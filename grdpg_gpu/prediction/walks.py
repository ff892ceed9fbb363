"""Shared neighbours, whatever the direction of the edges."""

import numpy as np

from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.embedding.history import History

_FAN = 24  # How many neighbours a walk of two steps tries at each step.
_KNOWN = -1e9


class SharedNeighbors:
    def __init__(self, history: History) -> None:
        self._history, self._matrix = history, history.graph.symmetrized().adjacency
        xp = history.backend.xp
        self._sizes = xp.diff(self._matrix.offsets)
        self._weights = 1 / xp.log(xp.maximum(self._sizes, 2).astype(np.float64))

    def adamic_adar(self, rows: Array, columns: Array) -> Array:
        """Σ 1 / log(degree) over each pair's shared neighbours, at the cost of the lower degree."""
        return self._history.backend.graphs.shared_sums(self._matrix, self._weights, rows, columns)

    def walks(self) -> tuple[Sparse, Sparse]:
        """Two matrices whose product is Adamic–Adar over each node's most telling walks.

        Those go through its least popular neighbours, to their most popular ones. One more walk,
        of great negative weight, marks each pair that is taken.
        """
        xp, matrix, taken = self._history.backend.xp, self._matrix, self._history.taken
        n, counts = matrix.shape[0], xp.minimum(self._sizes, _FAN)
        by_size, ranks = xp.argsort(self._sizes, kind="stable"), xp.empty(n, np.int32)
        ranks[by_size] = xp.arange(n, dtype=np.int32)
        keys = matrix.rows(xp).astype(np.int64) << 32 | ranks[matrix.columns]
        keys.sort()
        columns = by_size.astype(np.int32)[keys.astype(np.int32)]
        index_type = np.int32 if 2 * len(taken.keys) + 2 * matrix.n_entries < 2**31 else np.int64
        offsets = xp.zeros(n + 1, index_type)
        offsets[1:] = xp.cumsum(counts)
        steps = xp.arange(int(offsets[-1]))
        owners = Sparse(offsets, steps, None, matrix.shape).rows(xp)
        least, most = (
            columns[steps + (first - offsets[:-1])[owners]]
            for first in (matrix.offsets[:-1], matrix.offsets[1:] - counts)
        )
        # Row i of the first ends with a step to row n + i of the second, which is taken's row i.
        out_offsets = offsets + xp.arange(n + 1, dtype=index_type)
        out, weights = xp.empty(len(steps) + n, np.int32), xp.full(len(steps) + n, _KNOWN)
        out[out_offsets[1:] - 1] = xp.arange(n, 2 * n, dtype=np.int32)
        out[steps + owners], weights[steps + owners] = least, self._weights[least]
        on_offsets = xp.concatenate([offsets[:-1], (taken.offsets + len(steps)).astype(index_type)])
        on = xp.concatenate([most, taken.columns])
        return (
            Sparse(out_offsets, out, weights, (n, 2 * n)),
            Sparse(on_offsets, on, xp.ones(len(on)), (2 * n, n)),
        )
