"""The sparse product on the CPU.

Random reads from memory set the pace of a loop over compressed rows. So the matrix is cut into
square tiles whose slice of the output stays in a core's own cache, and an entry is one 32-bit word:
its row and column within the tile. One arrangement serves the matrix and its transpose.
"""

import threading
from functools import cached_property, partial
from typing import Any

import numpy as np

from grdpg_gpu.backends.blocks import RowLayout, ScaledRows
from grdpg_gpu.backends.cpu.compiled.block_product import multiply_block
from grdpg_gpu.backends.cpu.compiled.jit import broadcast, kernel, load, store, tasks, zeros
from grdpg_gpu.backends.protocol import (
    Array,
    Backend,
    BlockProduct,
    ProductTerms,
    SolverAdvice,
    Sparse,
)
from grdpg_gpu.parallel.threads import n_threads, share

_TILE_BYTES = 2**19  # of output per tile
_STAGE = 1024  # float32 terms that can be added in a row with an error under 2e-5
_PACKED_AT_ONCE = 2**14
# Within a tile, entries go by bands of columns that fit in the first-level cache, if a band holds
# enough of them to repay loading it.
_BAND_BITS = 12
_BAND_ENTRIES = 2**13

type Tiles = tuple[int, Array, Array, Array]
"""The bits of a tile's side, where each tile's entries start, their words, and their values."""


class TiledLayout(RowLayout[ScaledRows]):
    arrange = ScaledRows
    transpose_is_faster = True

    def __init__(
        self, backend: Backend, matrix: Sparse, *, symmetric: bool, largest: float | None = None
    ) -> None:
        super().__init__(backend, matrix, symmetric=symmetric, largest=largest)
        n_rows, n_columns = matrix.shape
        self._scratch = threading.local()
        # Every strip of tiles reads all of x, so the traffic grows as (n·width)².
        self._widest = 4 if max(matrix.shape) < 1_500_000 else 2
        side = min(_TILE_BYTES // (4 * self._widest), min(matrix.shape) // (4 * n_threads()))
        self._bits = max(8, side.bit_length() - 1)
        grid = (-(-n_rows >> self._bits), -(-n_columns >> self._bits))
        n_bands = grid[0] * -(-n_columns >> _BAND_BITS)
        banded = self._bits > _BAND_BITS and matrix.n_entries >= _BAND_ENTRIES * n_bands
        self._bounds = np.empty((grid[0], grid[1] + 1), np.int64)
        self._words = np.empty(matrix.n_entries, np.uint32)
        values = np.empty(0, np.float32) if matrix.values is None else matrix.values
        self._exact = np.empty_like(values)
        rows, tiles = (matrix.offsets, matrix.columns, values), self._tiles(self._exact)
        share(_cut, grid[0], rows, self.unit, _BAND_BITS if banded else self._bits, tiles)
        self._values = {self._exact.dtype: self._exact}

    def _tiles(self, values: Array) -> Tiles:
        return self._bits, self._bounds, self._words, values

    @cached_property
    def _long_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self._matrix.offsets) > _STAGE)

    @cached_property
    def _long_columns(self) -> np.ndarray:
        if self._symmetric:
            return self._long_rows
        ones, counts = (np.ones((1, n), np.float32) for n in self.shape)
        self._group(
            ones, counts, ProductTerms(), True, np.empty(0, np.float32), np.empty(0, np.int64)
        )
        return np.flatnonzero(counts > _STAGE)

    def solver_advice(self, count: int) -> SolverAdvice:
        width = self._widest if count >= 24 else 2
        return SolverAdvice(
            width,
            0.2 + 8 * width * min(self.shape) / (self.n_entries + 2 * width * max(self.shape)),
        )

    def multiply(
        self, x: Array, out: Array, fused: ProductTerms, *, transpose: bool = False
    ) -> None:
        # Entries are in order of row, so the transpose reads x in order, and is the faster.
        transpose = transpose or self._symmetric
        if x.dtype not in self._values:
            self._values[x.dtype] = self._exact.astype(x.dtype)
        long = self._long_columns if transpose else self._long_rows
        for group in fused.in_groups(x, out, self._widest):
            self._group(*group, transpose, self._values[x.dtype], long)

    def block_product(self, width: int, *, transpose: bool = False) -> BlockProduct:
        return partial(multiply_block, self.rows(transpose))

    def _group(
        self, x: Array, out: Array, fused: ProductTerms, transpose: bool, values: Array, long: Array
    ) -> None:
        width = 2 if len(x) <= 2 else 4
        size = width * x.shape[1] * x.itemsize
        if len(getattr(self._scratch, "packed", ())) <= size:
            self._scratch.packed = np.empty(size + 1, np.uint8)
        packed = self._scratch.packed[:size].view(x.dtype)
        lanes = (0,) * width
        none = np.empty((0, 0), x.dtype)
        left, right, diagonal = (
            none.ravel() if factor is None else factor
            for factor in (fused.left, fused.right, fused.diagonal)
        )
        own, z = (none if term is None else term for term in (fused.own, fused.z))
        share(_interleave, -(-x.shape[1] // _PACKED_AT_ONCE), x, right, packed, lanes, work=x.size)
        scalars = np.array([fused.alpha, fused.shift, fused.beta], x.dtype)
        terms, n_strips = (left, diagonal, own, z, scalars), -(-out.shape[1] >> self._bits)
        operands = self._tiles(values), transpose, long, (packed, lanes), out, terms
        share(_multiply, n_strips, *operands, work=self.n_entries + out.size)


@kernel
def _cut(queue: Array, rows: Any, unit: float, band_bits: int, tiles: Tiles) -> None:
    """Sort each strip of rows by band, within the range that it has in the compressed rows."""
    (offsets, columns, values), (bits, bounds, words, moved) = rows, tiles
    mask, finer = (1 << bits) - 1, bits - band_bits
    cursors = np.empty(bounds.shape[1] << finer, np.uint64)
    # Neighbouring entries count into different cells, so that none waits for the one before.
    counts = np.empty(4 * len(cursors), np.int64)
    one = np.uint64(1)
    for strip in tasks(queue):
        first, last = strip << bits, min((strip + 1) << bits, len(offsets) - 1)
        for cell in range(len(counts)):
            counts[cell] = 0
        for at in range(np.uint64(offsets[first]), np.uint64(offsets[last])):
            counts[np.uint64(4 * (columns[at] >> band_bits)) + at % np.uint64(4)] += 1
        position = np.int64(offsets[first])
        for band in range(len(cursors)):
            cursors[band] = position
            for cell in range(4 * band, 4 * band + 4):
                position += counts[cell]
        for tile in range(bounds.shape[1]):
            bounds[strip, tile] = cursors[tile << finer]
        for row in range(first, last):
            for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                which = np.uint64(columns[at] >> band_bits)
                to = cursors[which]
                cursors[which] = to + one
                words[to] = (row & mask) << 16 | columns[at] & mask
                if len(values):
                    moved[to] = values[at] / unit


@kernel
def _interleave(queue: Array, x: Array, right: Array, packed: Array, lanes: Any) -> None:
    """Put each node's values side by side, so that one read fetches them all."""
    width = len(lanes)
    for task in tasks(queue):
        first = task * _PACKED_AT_ONCE
        for node in range(np.uint64(first), np.uint64(min(first + _PACKED_AT_ONCE, x.shape[1]))):
            factor = right[node] if len(right) else np.float32(1)
            for lane in range(width):
                value = x[lane, node] * factor if lane < len(x) else np.float32(0)
                packed[node * np.uint64(width) + np.uint64(lane)] = value


@kernel
def _multiply(
    queue: Array, tiles: Tiles, transpose: bool, long: Array, packed: Any, out: Array, terms: Any
) -> None:
    (bits, bounds, words, values), (x, lanes) = tiles, packed
    left, diagonal, own, z, scalars = terms
    width, zero = len(lanes), zeros(x, lanes)
    y = np.empty(width << bits, x.dtype)
    carried = np.empty(width * min(len(long), 1 << bits), x.dtype)
    for strip in tasks(queue):
        first, last = strip << bits, min((strip + 1) << bits, out.shape[1])
        hubs = long[_count_below(long, first) : _count_below(long, last)]
        stage = max(_STAGE, 4 * len(hubs)) if len(hubs) else 1 << 62
        for node in range(last - first):
            store(y, node * width, zero)
        for hub in range(len(hubs)):
            store(carried, hub * width, zero)
        n_seen = 0
        for other in range(len(bounds) if transpose else bounds.shape[1] - 1):
            i, j = (other, strip) if transpose else (strip, other)
            start, source = bounds[i, j], x[(other << bits) * width :]
            while start < bounds[i, j + 1]:
                stop = min(start + stage - n_seen, bounds[i, j + 1])
                if len(values):
                    _add(words[start:stop], values[start:stop], transpose, source, y, lanes)
                else:
                    _add(words[start:stop], None, transpose, source, y, lanes)
                n_seen += stop - start
                start = stop
                if n_seen == stage:
                    # Carry off the long rows' sums, leaving behind what the carry rounds away.
                    n_seen = 0
                    for hub in range(len(hubs)):
                        to = (hubs[hub] - first) * width
                        old, recent = load(carried, hub * width, zero), load(y, to, zero)
                        store(carried, hub * width, old + recent)
                        store(y, to, recent - ((old + recent) - old))
        for hub in range(len(hubs)):
            to = (hubs[hub] - first) * width
            store(y, to, load(y, to, zero) + load(carried, hub * width, zero))
        for lane in range(len(out)):
            for node in range(np.uint64(first), np.uint64(last)):
                value = y[(node - np.uint64(first)) * np.uint64(width) + np.uint64(lane)]
                if len(left):
                    value *= left[node]
                if len(diagonal):
                    value += diagonal[node] * own[lane, node]
                value *= scalars[0]
                if len(own):
                    value += scalars[1] * own[lane, node]
                if len(z):
                    value += scalars[2] * z[lane, node]
                out[lane, node] = value


@kernel
def _add(words: Array, values: Any, transpose: bool, x: Array, y: Array, lanes: Any) -> None:
    """Add the terms of some entries of one tile."""
    width, zero = len(lanes), zeros(x, lanes)

    def add(at: Any, shift: int) -> None:
        word = np.int64(words[at])
        term = load(x, (word >> shift & 0xFFFF) * width, zero)
        if values is not None:
            term = term * broadcast(values[at], zero)
        to = (word >> (16 - shift) & 0xFFFF) * width
        store(y, to, load(y, to, zero) + term)

    if transpose:
        for at in range(len(words)):
            add(at, 16)
        return
    # In order of row, each sum would wait for the one before: take four places in turn.
    part = len(words) // 4
    for at in range(part):
        for way in range(4):
            add(np.uint64(at + way * part), 0)
    for at in range(4 * part, len(words)):
        add(at, 0)


@kernel
def _count_below(ordered: Array, limit: int) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < limit else (low, middle)
    return low
