"""The overlap of pairs of sorted rows."""

import numpy as np

from grdpg_gpu.backends.cpu.jit import kernel


@kernel
def overlaps(
    offsets: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    short: np.ndarray,
    long: np.ndarray,
) -> np.ndarray:
    """Sum the weights of the columns that rows ``short[i]`` and ``long[i]`` share."""
    sums = np.zeros(len(short))
    for i in range(len(short)):
        at, end = np.int64(offsets[long[i]]), np.int64(offsets[long[i] + 1])
        for entry in range(offsets[short[i]], offsets[short[i] + 1]):
            column, width = columns[entry], end - at
            while width > 1:  # Bisection without a branch to mispredict.
                half = width >> 1
                at += half * (columns[at + half] <= column)
                width -= half
            if at < end and columns[at] == column:
                sums[i] += weights[column]
    return sums
