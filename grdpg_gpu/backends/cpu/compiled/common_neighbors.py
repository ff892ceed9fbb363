"""The overlap of pairs of sorted rows."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import kernel, prefetch

_N_MARKS = 1 << 13
_MOST_MARKED = 512
_AHEAD = 8


@kernel
def shared_sums(
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> np.ndarray:
    """Sum the weights of the columns that rows ``first[i]`` and ``second[i]`` share.

    Pairs usually come in runs with one first row. The low bits of its columns are marked, so that
    nearly all of a second row's columns are ruled out by one read each.
    """
    sums, marks, marked = np.zeros(len(first)), np.full(_N_MARKS, -1, np.int32), -1
    for i in range(len(first)):
        prefetch(offsets, np.uint64(second[min(i + 2 * _AHEAD, len(first) - 1)]))
        soon = np.uint64(offsets[second[min(i + _AHEAD, len(first) - 1)]])
        prefetch(columns, soon)
        prefetch(columns, soon + np.uint64(16))
        row = np.int32(first[i])
        start, stop = np.int64(offsets[row]), np.int64(offsets[row + 1])
        at, end = np.int64(offsets[second[i]]), np.int64(offsets[second[i] + 1])
        if stop - start <= _MOST_MARKED and end - at <= 16 * (stop - start):
            if marked != row:
                marked = row  # type: ignore[assignment]
                for entry in range(np.uint64(start), np.uint64(stop)):
                    marks[np.uint64(columns[entry] & _N_MARKS - 1)] = row
            for entry in range(np.uint64(at), np.uint64(end)):
                column = columns[entry]
                if marks[np.uint64(column & _N_MARKS - 1)] == row:
                    start = _last_up_to(columns, start, stop, column)
                    sums[i] += weights[column] if columns[start] == column else 0
            continue
        if stop - start > end - at:
            start, stop, at, end = at, end, start, stop
        for other in range(start, stop):
            at = _last_up_to(columns, at, end, columns[other])
            if columns[at] == columns[other]:
                sums[i] += weights[columns[other]]
    return sums


@kernel
def _last_up_to(columns: np.ndarray, at: int, end: int, column: int) -> int:
    """Bisect, without a branch to mispredict. Gives ``at`` if every column is greater."""
    width = end - at
    while width > 1:
        half = width >> 1
        at += half * (columns[at + half] <= column)
        width -= half
    return at
