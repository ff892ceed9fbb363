"""The sparse product on the GPU; ``kernels/product.cu`` describes the method."""

from functools import cached_property

import cupy
import numpy as np

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.cuda.launch import WARP, blocks_for, launch
from grdpg_gpu.backends.protocol import Array, Backend, Fused, Layout, Sparse

_LONGEST = 256  # A longer row would hold up the rows that share its warp.
_PIECE = 1024
_WIDEST_BYTES = 64  # of one node's values
_PER_LANE = 8


class Rows:
    """Compressed rows, with the long ones cut into pieces."""

    def __init__(self, matrix: Sparse, unit: float) -> None:
        self._matrix, self._unit = matrix, unit
        self._values: dict[np.dtype, Array] = {}
        offsets = matrix.offsets
        self._long = cupy.flatnonzero(offsets[1:] - offsets[:-1] > _LONGEST)
        self._n_pieces, self._first_pieces, self._starts, self._lengths = 0, None, None, None
        if len(self._long):
            starts, stops = offsets[self._long], offsets[self._long + 1]
            self._first_pieces = cupy.zeros(len(starts) + 1, np.int64)
            self._first_pieces[1:] = cupy.cumsum((stops - starts - 1) // _PIECE + 1)
            self._n_pieces = int(self._first_pieces[-1])
            pieces = cupy.arange(self._n_pieces, dtype=np.int64)
            owners = cupy.searchsorted(self._first_pieces, pieces, side="right") - 1
            self._starts = starts[owners] + (pieces - self._first_pieces[owners]) * _PIECE
            self._lengths = cupy.minimum(stops[owners] - self._starts, _PIECE).astype(np.int32)

    def multiply(self, x: Array, out: Array, fused: Fused) -> None:
        """Multiply at most ``_WIDEST_BYTES`` worth of vectors."""
        matrix, dtype, count = self._matrix, x.dtype, np.int32(len(x))
        n_rows, n_columns = matrix.shape
        width = 1 << (len(x) - 1).bit_length()
        lanes = max(1, width * x.itemsize // 16)
        packed = cupy.empty((n_columns, width), dtype)
        launch(
            "product.cu", "interleave", (dtype, width), blocks_for(n_columns * lanes),
            x, count, n_columns, fused.right, packed,
        )  # fmt: skip
        group = min(WARP, lanes << (matrix.n_entries // (_PER_LANE * max(n_rows, 1))).bit_length())
        sums = cupy.empty((self._n_pieces, width), dtype) if self._n_pieces else None
        terms = (
            count, n_rows, out, fused.left, fused.diagonal, fused.own, fused.z,
            float(fused.alpha), float(fused.shift), float(fused.beta),
        )  # fmt: skip
        launch(
            "product.cu", "multiply", (dtype, matrix.offsets.dtype, width),
            blocks_for(self._n_pieces * WARP + n_rows),
            matrix.offsets, matrix.columns, self._values_as(dtype), packed, np.int32(group),
            np.int32(_LONGEST), self._n_pieces, self._starts, self._lengths, sums, *terms,
        )  # fmt: skip
        launch(
            "product.cu", "finish_long", (dtype,), blocks_for(len(self._long) * WARP),
            self._long, len(self._long), self._first_pieces, sums, np.int32(width), *terms,
        )  # fmt: skip

    def _values_as(self, dtype: np.dtype) -> Array | None:
        values = self._matrix.values
        if values is not None and dtype not in self._values:
            scaled = values if self._unit == 1 else values / self._unit
            self._values[dtype] = scaled.astype(dtype, copy=False)
        return self._values.get(dtype)


class CudaLayout(Layout):
    def __init__(self, backend: Backend, matrix: Sparse, *, symmetric: bool) -> None:
        super().__init__(matrix)
        self._backend, self._matrix, self._symmetric = backend, matrix, symmetric
        self._rows = Rows(matrix, self.unit)
        self.width = 8

    @cached_property
    def _columns(self) -> Rows:
        if self._symmetric:
            return self._rows
        matrix, shape = self._matrix, (self.shape[1], self.shape[0])
        turned = assemble(self._backend, matrix.columns, matrix.rows(cupy), matrix.values, shape)
        return Rows(turned, self.unit)

    def multiply(self, x: Array, out: Array, fused: Fused, *, transpose: bool = False) -> None:
        rows = self._columns if transpose else self._rows
        for group in fused.in_groups(x, out, _WIDEST_BYTES // x.itemsize):
            rows.multiply(*group)
