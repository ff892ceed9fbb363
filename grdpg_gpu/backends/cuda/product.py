"""The sparse product on the GPU; ``kernels/product.cu`` has the kernels.

Each entry is one scattered read, which takes a quarter of the time from the card's cache that it
takes from memory. So where the vectors outgrow the cache, the columns are cut into panels whose
part of the vectors fits, and the panels are multiplied in turn.
"""

from functools import cache, cached_property

import cupy
import numpy as np

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.cuda.edges import stack_panels
from grdpg_gpu.backends.cuda.launch import WARP, blocks_for, launch
from grdpg_gpu.backends.protocol import Array, Backend, Fused, Layout, Pace, Sparse

_LONGEST = 256  # A longer row would hold up the rows that share its warp.
_PIECE = 1024
_WIDEST_BYTES = 64  # of one node's values
_PER_LANE = 6
_CACHE_SHARE = 0.4
_MOST_PANELS = 8  # Each passes over the whole output.
_NARROW = 2
_WAIT_ENTRIES = 4e7  # A product of this many takes as long as the host's part of a Lanczos step.


@cache
def _panel_bytes(device: int) -> float:
    return _CACHE_SHARE * cupy.cuda.runtime.getDeviceProperties(device)["l2CacheSize"]


def _n_panels(n_columns: int, width: int) -> int:
    return 1 + int(4 * width * n_columns // _panel_bytes(cupy.cuda.runtime.getDevice()))


class _LongRows:
    """The rows that are too long for part of a warp, cut into pieces."""

    def __init__(self, offsets: Array, rows: Array) -> None:
        self.rows, self.n_pieces = rows, 0
        self.first_pieces = self.starts = self.lengths = None
        if len(rows):
            starts, stops = offsets[rows], offsets[1:][rows]
            counts = (stops - starts - 1) // _PIECE + 1
            self.first_pieces = cupy.concatenate([cupy.zeros(1, np.int64), cupy.cumsum(counts)])
            self.n_pieces = int(self.first_pieces[-1])
            pieces = cupy.arange(self.n_pieces, dtype=np.int64)
            owners = cupy.searchsorted(self.first_pieces[1:], pieces, side="right")
            self.starts = starts[owners] + (pieces - self.first_pieces[owners]) * _PIECE
            self.lengths = cupy.minimum(stops[owners] - self.starts, _PIECE).astype(np.int32)


class Panels:
    """``matrix / unit`` as ``n_panels`` ranges of columns."""

    def __init__(self, matrix: Sparse, unit: float, n_panels: int) -> None:
        self._n_rows = n_rows = matrix.shape[0]
        self._matrix = matrix if n_panels == 1 else stack_panels(matrix, n_panels)
        self._unit = unit
        self._values: dict[np.dtype, Array] = {}
        stacked = self._matrix.offsets
        long = cupy.flatnonzero(stacked[1:] - stacked[:-1] > _LONGEST)
        ends = [0] * n_panels + [len(long)]
        if n_panels > 1 and len(long):
            ends = cupy.searchsorted(long, cupy.arange(n_panels + 1) * n_rows).tolist()
            long %= n_rows
        self._panels = []
        for panel in range(n_panels):
            offsets = stacked[panel * n_rows : (panel + 1) * n_rows + 1]
            self._panels.append((offsets, _LongRows(offsets, long[ends[panel] : ends[panel + 1]])))

    def multiply(self, x: Array, out: Array, fused: Fused) -> None:
        """Multiply at most ``_WIDEST_BYTES`` worth of vectors."""
        matrix, dtype, count = self._matrix, x.dtype, np.int32(len(x))
        width = 1 << (len(x) - 1).bit_length()
        lanes = max(1, width * x.itemsize // 16)
        packed = cupy.empty((x.shape[1], width), dtype)
        launch(
            "product.cu", "interleave", (dtype, width), blocks_for(len(packed) * lanes),
            x, count, len(packed), fused.right, packed,
        )  # fmt: skip
        mean_length = matrix.n_entries // max(matrix.shape[0], 1)
        group = np.int32(min(WARP, lanes << (mean_length // _PER_LANE).bit_length()))
        for offsets, long in self._panels:
            sums = cupy.empty((long.n_pieces, width), dtype) if long.n_pieces else None
            terms = (
                count, self._n_rows, out, fused.left, fused.diagonal, fused.own, fused.z,
                float(fused.alpha), float(fused.shift), float(fused.beta),
            )  # fmt: skip
            launch(
                "product.cu", "multiply", (dtype, offsets.dtype, width),
                blocks_for(long.n_pieces * WARP + self._n_rows),
                offsets, matrix.columns, self._values_as(dtype), packed, group, np.int32(_LONGEST),
                long.n_pieces, long.starts, long.lengths, sums, *terms,
            )  # fmt: skip
            launch(
                "product.cu", "finish_long", (dtype,), blocks_for(len(long.rows) * WARP),
                long.rows, len(long.rows), long.first_pieces, sums, np.int32(width), *terms,
            )  # fmt: skip
            fused = Fused(fused.alpha, fused.left, z=out, beta=1)

    def _values_as(self, dtype: np.dtype) -> Array | None:
        values = self._matrix.values
        if values is not None and dtype not in self._values:
            scaled = values if self._unit == 1 else values / self._unit
            self._values[dtype] = scaled.astype(dtype, copy=False)
        return self._values.get(dtype)


class CudaLayout(Layout):
    def __init__(
        self, backend: Backend, matrix: Sparse, *, symmetric: bool, largest: float | None = None
    ) -> None:
        super().__init__(matrix, largest)
        self._backend, self._matrix, self._symmetric = backend, matrix, symmetric
        self._arranged: dict[tuple[bool, int], Panels] = {}

    def pace(self, count: int) -> Pace:
        """Use a narrow block only where it can be read from the cache and a wide one cannot."""
        n = max(self.shape)
        if count < 24 and _n_panels(n, 16) > 4 and _n_panels(n, _NARROW) <= _MOST_PANELS:
            return Pace(_NARROW, 0.3)
        overhead = min(1 + _WAIT_ENTRIES / max(self.n_entries, 1), 5)
        return Pace(8 if count <= 6 else 32 if count > 14 and overhead > 2 else 16, overhead)

    @cached_property
    def _transposed(self) -> Sparse:
        matrix, shape = self._matrix, (self.shape[1], self.shape[0])
        return assemble(self._backend, matrix.columns, matrix.rows(cupy), matrix.values, shape)

    def multiply(self, x: Array, out: Array, fused: Fused, *, transpose: bool = False) -> None:
        transpose = transpose and not self._symmetric
        narrow = len(x) <= _NARROW and x.dtype == np.float32
        n_panels = _n_panels(x.shape[1], _NARROW)
        key = (transpose, n_panels if narrow and n_panels <= _MOST_PANELS else 1)
        if key not in self._arranged:
            self._arranged[key] = Panels(
                self._transposed if transpose else self._matrix, self.unit, key[1]
            )
        for group in fused.in_groups(x, out, _WIDEST_BYTES // x.itemsize):
            self._arranged[key].multiply(*group)
