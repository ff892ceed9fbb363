"""The sparse products on the GPU; ``kernels/product.cu`` and ``blocks.cu`` have the kernels."""

from functools import partial

import cupy
import numpy as np

from grdpg_gpu.backends.blocks import PASS_BYTES, RowLayout, ScaledRows, sum_type
from grdpg_gpu.backends.cuda.launch import WARP, blocks_for, launch
from grdpg_gpu.backends.protocol import (
    Array,
    BlockProduct,
    BlockTerms,
    ProductTerms,
    SolverAdvice,
    Sparse,
)

_LONGEST = 256  # A longer row would hold up the rows that share its warp.
_PIECE = 1024
_ENTRIES_PER_THREAD = 6
_TILE, _PART = 32, 8  # as in blocks.cu
_WAIT_ENTRIES = 4e7  # A product of this many takes as long as the host's part of a Lanczos step.


class _LongRows:
    """The rows that are too long for part of a warp, cut into pieces."""

    def __init__(self, offsets: Array) -> None:
        lengths = offsets[1:] - offsets[:-1]
        counts = cupy.where(lengths > _LONGEST, (lengths - 1) // _PIECE + 1, 0)
        # Both sizes come back in one wait.
        totals = cupy.stack([(counts > 0).sum(), counts.sum()])
        self.n_rows, self.n_pieces = totals.tolist()
        self.rows = self.first_pieces = self.starts = self.lengths = None
        if self.n_rows:
            numbers = cupy.arange(self.n_rows, dtype=np.int64)
            self.rows = cupy.searchsorted(cupy.cumsum(counts > 0), numbers, side="right")
            ends = cupy.cumsum(counts[self.rows], dtype=np.int64)
            self.first_pieces = cupy.concatenate([cupy.zeros(1, np.int64), ends])
            pieces = cupy.arange(self.n_pieces, dtype=np.int64)
            owners = cupy.searchsorted(ends, pieces, side="right")
            rows = self.rows[owners]
            self.starts = offsets[rows] + (pieces - self.first_pieces[owners]) * _PIECE
            self.lengths = cupy.minimum(offsets[rows + 1] - self.starts, _PIECE).astype(np.int32)


class DeviceRows(ScaledRows):
    """``matrix / unit``, ready for both kinds of product."""

    def __init__(self, matrix: Sparse, unit: float) -> None:
        super().__init__(matrix, unit)
        self._long = _LongRows(matrix.offsets)

    def _threads_per_row(self, threads_per_entry: int) -> int:
        mean_length = self.matrix.n_entries // max(self.matrix.shape[0], 1)
        return min(WARP, threads_per_entry << (mean_length // _ENTRIES_PER_THREAD).bit_length())

    def multiply(self, x: Array, out: Array, fused: ProductTerms) -> None:
        """Multiply as many vectors as one pass takes, or fewer."""
        matrix, long, dtype, count = self.matrix, self._long, x.dtype, np.int32(len(x))
        n_rows, width = matrix.shape[0], 1 << (len(x) - 1).bit_length()
        lanes = max(1, width * x.itemsize // 16)
        packed = cupy.empty((x.shape[1], width), dtype)
        vectors, n_blocks = (x, count, len(packed), fused.right), blocks_for(len(packed) * lanes)
        launch("product.cu", "interleave", (dtype, width), n_blocks, *vectors, packed)
        sums = cupy.empty((long.n_pieces, width), dtype) if long.n_pieces else None
        entries = matrix.offsets, matrix.columns, self.values_as(dtype), packed
        division = np.int32(self._threads_per_row(lanes)), np.int32(_LONGEST)
        pieces = long.n_pieces, long.starts, long.lengths, sums
        scalars = float(fused.alpha), float(fused.shift), float(fused.beta)
        terms = count, n_rows, out, fused.left, fused.diagonal, fused.own, fused.z, *scalars
        types = dtype, matrix.offsets.dtype, width
        n_blocks = blocks_for(long.n_pieces * WARP + n_rows)
        launch("product.cu", "multiply", types, n_blocks, *entries, *division, *pieces, *terms)
        hubs = long.rows, long.n_rows, long.first_pieces, sums, np.int32(width)
        launch("product.cu", "finish_long", (dtype,), blocks_for(long.n_rows * WARP), *hubs, *terms)

    def block_product(self, width: int) -> BlockProduct:
        """Each has its own room for the long rows' sums, so that a step allocates nothing."""
        return partial(self._multiply_block, cupy.empty((self._long.n_pieces, width)))

    def _multiply_block(self, sums: Array, x: Array, out: Array, terms: BlockTerms) -> None:
        matrix, long, (n_rows, width) = self.matrix, self._long, out.shape
        group = self._threads_per_row(min(width, _TILE) // _PART)
        blocks_per_tile = blocks_for(long.n_pieces * WARP + n_rows * group)
        entries = matrix.offsets, matrix.columns, self.values_as(sum_type(out)), x, n_rows
        division = np.int32(group), np.int32(_LONGEST), np.int32(blocks_per_tile)
        pieces = long.n_pieces, long.starts, long.lengths
        ending = sums, np.int32(width), *terms, out
        types = x.dtype, out.dtype, matrix.offsets.dtype
        n_blocks = blocks_per_tile * -(-width // _TILE)
        launch(
            "blocks.cu", "multiply_block", types, n_blocks, *entries, *division, *pieces, *ending
        )
        hubs = long.rows, long.n_rows, long.first_pieces
        n_blocks = blocks_for(long.n_rows * width // _PART)
        launch("blocks.cu", "finish_long_rows", (out.dtype,), n_blocks, *hubs, *ending)


class CudaLayout(RowLayout[DeviceRows]):
    arrange = DeviceRows

    def solver_advice(self, count: int) -> SolverAdvice:
        overhead = min(1 + _WAIT_ENTRIES / max(self.n_entries, 1), 5)
        return SolverAdvice(
            8 if count <= 6 else 32 if count > 14 and overhead > 2 else 16, overhead, True
        )

    def multiply(
        self, x: Array, out: Array, fused: ProductTerms, *, transpose: bool = False
    ) -> None:
        rows = self.rows(transpose)
        for group in fused.in_groups(x, out, PASS_BYTES // x.itemsize):
            rows.multiply(*group)

    def block_product(self, width: int, *, transpose: bool = False) -> BlockProduct:
        return self.rows(transpose).block_product(width)
