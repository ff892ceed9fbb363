"""Rows of a product of sparse matrices, each summed in a hash table that stays in the cache."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import kernel, prefetch
from grdpg_gpu.backends.protocol import Array

type Matrix = tuple[Array, Array, Array]
"""Offsets, columns and float32 values."""

_AHEAD = 6
_LOW = 0x7FFFFFFF


@kernel
def largest_in_product(
    a: Matrix, b: Matrix, width: int, offsets: Array, excluded: Array, columns: Array, values: Array
) -> None:
    """Fill each row of ``columns`` and ``values``. ``offsets`` divides ``excluded`` into rows."""
    keys, sums, used = _table(a, b, width)
    bits, heap = sums.view(np.int32), np.empty(columns.shape[1], np.int64)
    for row in range(len(columns)):
        mask, n_used = _sum_row(a, b, row, width, keys, sums, used)
        for at in range(offsets[row], offsets[row + 1]):
            sums[_slot(keys, mask, excluded[at])] = 0
        heap[:] = _LOW
        for slot in used[:n_used]:
            # Positive floats are in the order of their bits. Of equals, the lower column wins.
            entry = np.int64(bits[slot]) << 32 | _LOW - keys[slot]
            if entry > heap[0]:
                _replace_least(heap, entry)
        for place, entry in enumerate(heap):
            column = _LOW - (entry & _LOW)
            columns[row, place] = column if entry > _LOW else -1
            values[row, place] = sums[_slot(keys, mask, column)] if entry > _LOW else 0
        _clear(keys, sums, used[:n_used])


@kernel
def product_entries(a: Matrix, b: Matrix, width: int, rows: Array, columns: Array) -> Array:
    """The entries at these places, which are in order of row."""
    keys, sums, used = _table(a, b, width)
    found, mask, n_used = np.empty(len(rows), np.float32), 0, 0
    for at in range(len(rows)):
        if at == 0 or rows[at] != rows[at - 1]:
            _clear(keys, sums, used[:n_used])
            mask, n_used = _sum_row(a, b, rows[at], width, keys, sums, used)
        found[at] = sums[_slot(keys, mask, columns[at])]
    return found


@kernel
def _table(a: Matrix, b: Matrix, width: int) -> tuple[Array, Array, Array]:
    size = 1
    for row in range(len(a[0]) - 1):
        size = max(size, _table_size(a, b, row, width))
    return np.full(size, -1, np.int32), np.zeros(size, np.float32), np.empty(size + 1, np.uint32)


@kernel
def _table_size(a: Matrix, b: Matrix, row: int, width: int) -> int:
    """A power of two: several slots for each term, or one for each column."""
    n_terms, size = 0, 2
    for middle in a[1][a[0][row] : a[0][row + 1]]:
        n_terms += b[0][np.uint64(middle + 1)] - b[0][np.uint64(middle)]
    while size <= min(8 * n_terms, width):
        size *= 2
    return size


@kernel
def _sum_row(
    a: Matrix, b: Matrix, row: int, width: int, keys: Array, sums: Array, used: Array
) -> tuple[int, int]:
    """Return the table's mask, and how many of its slots are now listed in ``used``."""
    mask, n_used, (offsets, columns, values) = _table_size(a, b, row, width) - 1, 0, b
    for step in range(a[0][row], a[0][row + 1]):
        soon = np.uint64(offsets[np.uint64(a[1][min(step + _AHEAD, len(a[1]) - 1)])])
        for line in (np.uint64(0), np.uint64(16)):
            prefetch(columns, soon + line)
            prefetch(values, soon + line)
        middle, weight = a[1][step], a[2][step]
        for at in range(np.uint64(offsets[middle]), np.uint64(offsets[middle + 1])):
            slot = _slot(keys, mask, columns[at])
            used[np.uint64(n_used)] = slot
            n_used += keys[slot] < 0
            keys[slot] = columns[at]
            sums[slot] += weight * values[at]
    return mask, n_used


@kernel
def _slot(keys: Array, mask: int, column: int) -> np.uint64:
    """Where a column is, or would go. An odd multiplier permutes the slots."""
    slot = np.uint64(column * 40503 + (column >> 16) * (column > mask) & mask)
    while (keys[slot] != column) & (keys[slot] >= 0):
        slot = np.uint64(np.int64(slot) + 1 & mask)
    return slot


@kernel
def _clear(keys: Array, sums: Array, used: Array) -> None:
    for slot in used:
        keys[slot], sums[slot] = -1, 0


@kernel
def _replace_least(heap: Array, entry: int) -> None:
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= entry:
            break
        heap[at], at = heap[child], child
    heap[at] = entry
