"""Threaded passes over edges and matrix entries."""

from collections.abc import Iterator

import numpy as np

from grdpg_gpu.backends import hashing
from grdpg_gpu.backends.cpu.compiled.jit import kernel, tasks
from grdpg_gpu.backends.protocol import Array, Entries, MatrixStatistics, Sparse
from grdpg_gpu.parallel.threads import n_threads, share

_mix, _pair, _uniform = kernel(hashing.mix), kernel(hashing.pair), kernel(hashing.uniform)

_RANGE_ENTRIES = 2**17  # sorted within a core's own cache
_MAX_RANGES = 1024  # more write streams than this thrash the cache
_TASK = 2**13  # rows or pairs
_BATCH = 2048  # entries


def partition(
    rows: Array, columns: Array, weights: Array | None, held: range, *, mirror: bool, loops: bool
) -> Iterator[Entries]:
    n_wanted = min(len(rows) * (1 + mirror) // _RANGE_ENTRIES + 1, _MAX_RANGES)
    first, n_rows = held.start, len(held)
    bits = max(1, n_rows // n_wanted).bit_length()
    n_ranges, n_tasks = -(-n_rows >> bits), 2 * n_threads()
    counts = np.zeros((n_tasks, n_ranges + 8), np.int64)  # padded: tasks share no cache line
    given = np.empty(0) if weights is None else weights
    edges = (rows, columns, given, first, n_rows, bits, mirror, loops)
    share(_deal, n_tasks, *edges, counts, np.empty(0, np.int64), np.empty(0, given.dtype))
    ends = counts.T.cumsum().reshape(counts.T.shape)
    keys = np.empty(ends[-1, -1], np.int64)
    dealt = np.empty(0 if weights is None else len(keys), given.dtype)
    share(_deal, n_tasks, *edges, np.ascontiguousarray(ends.T - counts), keys, dealt)
    for number in range(n_ranges):
        span = slice(ends[number, 0] - counts[0, number], ends[number, -1])
        start, stop = first + (number << bits), first + min((number + 1) << bits, n_rows)
        yield Entries(start, stop, keys[span], None if weights is None else dealt[span])


@kernel
def _deal(
    queue: Array,
    rows: Array,
    columns: Array,
    weights: Array,
    first: int,
    n_rows: int,
    bits: int,
    mirror: bool,
    loops: bool,
    cursors: Array,
    keys: Array,
    dealt: Array,
) -> None:
    """Advance a cursor per task and range of rows; with no ``keys`` to fill, that counts."""
    length = -(-len(rows) // len(cursors))
    for task in tasks(queue):
        cursor = cursors[task]
        for at in range(np.uint64(task * length), np.uint64(min((task + 1) * length, len(rows)))):
            row, column = np.int64(rows[at]), np.int64(columns[at])
            if row == column and not loops:
                continue
            for turned in range(1 + mirror):
                if np.uint64(row - first) < np.uint64(n_rows):
                    which = np.uint64((row - first) >> bits)
                    to = np.uint64(cursor[which])
                    cursor[which] += 1
                    if len(keys):
                        keys[to] = row << 32 | column << 1 | turned
                    if len(dealt):
                        dealt[to] = weights[at]
                row, column = column, row


def matrix_statistics(matrix: Sparse) -> MatrixStatistics:
    n_tasks = -(-matrix.shape[0] // _TASK)
    found = np.zeros((n_tasks, len(MatrixStatistics._fields)), np.uint64)
    values = np.empty(0, np.float32) if matrix.values is None else matrix.values
    share(_survey, n_tasks, matrix.offsets, matrix.columns, values, matrix.shape[1], found)
    return MatrixStatistics(*found.sum(axis=0).tolist())


@kernel
def _survey(
    queue: Array, offsets: Array, columns: Array, values: Array, n_columns: int, found: Array
) -> None:
    """Rows are spelled out a batch at a time, so that the loops over entries vectorise."""
    rows = np.empty(_BATCH + 16, np.uint32)
    for task in tasks(queue):
        row, last = task * _TASK, min((task + 1) * _TASK, len(offsets) - 1)
        tally = found[task]
        for start in range(np.int64(offsets[row]), np.int64(offsets[last]), _BATCH):
            stop = min(start + _BATCH, int(offsets[last]))
            at = start
            while at < stop:
                while offsets[row + 1] <= at:
                    row += 1
                if at == start and at > offsets[row]:
                    tally[1] += np.uint64(columns[at] <= columns[at - 1])
                for lane in range(16):  # overshoots; the next row overwrites
                    rows[np.uint64(at - start + lane)] = row
                at = min(at + 16, int(offsets[row + 1]))
            _survey_batch(rows, columns[start:stop], values[start:stop], n_columns, tally)


@kernel
def _survey_batch(rows: Array, columns: Array, values: Array, n_columns: int, tally: Array) -> None:
    n_outside = n_above = n_below = np.int64(0)
    n_unsorted = n_zero = n_not_finite = n_not_one = 0
    pattern = valued = np.uint64(0)
    for at in range(len(columns) - 1):
        n_unsorted += (rows[at] == rows[at + 1]) & (columns[at + 1] <= columns[at])
    for at in range(len(values)):
        n_zero += values[at] == 0
        n_not_finite += not abs(values[at]) < np.inf
        n_not_one += values[at] != 1
    for at in range(len(columns)):
        row, column = np.uint64(rows[at]), np.uint64(columns[at])
        n_outside += column >= np.uint64(n_columns)
        n_above += column > row
        n_below += column < row
        bits = other = _mix(_pair(min(row, column), max(row, column)))
        if n_not_one:  # Hashing is most of the work, so a weight of 1 is not hashed.
            value = np.float64(values[at])
            other = bits if value == 1 else _mix(bits ^ np.float64(value).view(np.uint64))
        pattern += bits if column > row else -bits if column < row else np.uint64(0)
        valued += other if column > row else -other if column < row else np.uint64(0)
    counts = (n_outside, n_unsorted, n_above, n_below, n_zero, n_not_finite, n_not_one)
    for field in range(len(counts)):
        tally[field] += np.uint64(counts[field])
    tally[7] += pattern
    tally[8] += valued


def fill_random(out: Array, key: int, first_row: int = 0) -> None:
    share(_fill_random, len(out), out, np.uint64(key), first_row)


@kernel
def _fill_random(queue: Array, out: Array, key: int, first_row: int) -> None:
    for task in tasks(queue):
        vector = out[task]
        for row in range(len(vector)):
            vector[row] = _uniform(_mix(_pair(np.uint64(task), np.uint64(first_row + row)) ^ key))


def entry_random(matrix: Sparse, key: int, *, symmetric: bool) -> Array:
    out = np.empty(matrix.n_entries, np.float32)
    n_tasks = -(-matrix.shape[0] // _TASK)
    share(_entry_random, n_tasks, matrix.offsets, matrix.columns, np.uint64(key), symmetric, out)
    return out


@kernel
def _entry_random(
    queue: Array, offsets: Array, columns: Array, key: int, symmetric: bool, out: Array
) -> None:
    for task in tasks(queue):
        for row in range(task * _TASK, min((task + 1) * _TASK, len(offsets) - 1)):
            for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                i, j = np.uint64(row), np.uint64(columns[at])
                out[at] = _uniform(
                    _mix((_pair(j, i) if symmetric and j < i else _pair(i, j)) ^ key)
                )


def pair_scores(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    out = np.empty(len(rows))
    share(_pair_scores, -(-len(rows) // _TASK), left, right, rows, columns, out)
    return out


@kernel
def _pair_scores(
    queue: Array, left: Array, right: Array, rows: Array, columns: Array, out: Array
) -> None:
    for task in tasks(queue):
        for at in range(task * _TASK, min((task + 1) * _TASK, len(rows))):
            score = 0.0
            for axis in range(left.shape[1]):
                score += np.float64(left[rows[at], axis]) * right[columns[at], axis]
            out[at] = score
