"""A set of ordered pairs of nodes, on the backend."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend, Sparse


@dataclass(frozen=True, eq=False)
class PairSet:
    backend: Backend
    keys: Array
    """``row << 32 | column``, sorted."""
    shape: tuple[int, int]

    @classmethod
    def of(cls, backend: Backend, rows: Array, columns: Array, shape: tuple[int, int]) -> PairSet:
        """From distinct pairs, as int64."""
        keys = rows << 32 | columns
        keys.sort()
        return cls(backend, keys, shape)

    @cached_property
    def columns(self) -> Array:
        return self.keys.astype(np.int32)

    @cached_property
    def offsets(self) -> Array:
        return self.keys.searchsorted(self.backend.xp.arange(self.shape[0] + 1) << 32)

    def within(self, targets: Array, values: Array | None = None) -> Sparse:
        """The matrix of these columns alone, in their order. ``values`` has one for each pair."""
        xp = self.backend.xp
        places = xp.full(self.shape[1], -1, np.int32)
        places[targets] = xp.arange(len(targets), dtype=np.int32)
        columns = places[self.columns]
        kept = xp.flatnonzero(columns >= 0)
        values = None if values is None else values[kept]
        offsets = kept.searchsorted(self.offsets) if len(kept) else 0 * self.offsets
        return Sparse(offsets, columns[kept], values, (self.shape[0], len(targets)))
