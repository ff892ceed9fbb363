"""Picks a time and two names out of plain lines, several times faster than a CSV parser."""

import numpy as np

from grdpg_gpu.backends.cpu.jit import kernel

_COMMA, _NEWLINE, _ZERO = b",\n0"
_MOST_DIGITS = 15  # float64 holds these exactly.
_PIECE = 1 << 12


@kernel
def find_ends(text: np.ndarray, ends: np.ndarray, width: int) -> bool:
    """Fill ``ends`` with −1, then where each cell ends. False unless all lines have ``width``."""
    found = np.empty(_PIECE + 1, np.int32)
    ends[0], n_found = -1, 1
    for start in range(0, len(text), _PIECE):
        count = np.uint64(0)
        for at in range(np.uint64(start), np.uint64(min(start + _PIECE, len(text)))):
            found[count] = at  # Written every time, and kept only at an end: no branch.
            count += np.uint64((text[at] == _COMMA) | (text[at] == _NEWLINE))
        if n_found + np.int64(count) > len(ends):
            return False
        for i in range(np.int64(count)):
            ends[np.uint64(n_found + i)] = found[np.uint64(i)]
        n_found += np.int64(count)
    if n_found < len(ends):
        return False
    for cell in range(width, len(ends), width):  # noqa: SIM110
        if text[ends[cell]] != _NEWLINE:
            return False
    return True


@kernel
def read_digits(text: np.ndarray, ends: np.ndarray, width: int, values: np.ndarray) -> bool:
    """Read the first cell of each line. False unless all are whole numbers."""
    for row in range(len(values)):
        start, stop, value = ends[row * width] + 1, ends[row * width + 1], 0
        plain = 0 < stop - start <= _MOST_DIGITS
        for at in range(np.uint64(start), np.uint64(stop)):
            digit = np.int64(text[at]) - _ZERO
            plain &= (digit >= 0) & (digit <= 9)
            value = 10 * value + int(digit)
        if not plain:
            return False
        values[row] = value
    return True


@kernel
def copy_names(
    text: np.ndarray, ends: np.ndarray, width: int, offsets: np.ndarray, data: np.ndarray
) -> bool:
    """Copy the cell after each ``width``-th end. False if one is empty or may need cleaning."""
    filled = offsets[0] = 0
    for row in range(len(offsets) - 1):
        start, stop = ends[row * width] + 1, ends[row * width + 1]
        plain = start < stop
        for at in range(np.uint64(start), np.uint64(stop)):
            plain &= (text[at] > ord("'")) & (text[at] < 127)  # No space, quote or accent.
            data[np.uint64(filled)] = text[at]
            filled += 1
        if not plain:
            return False
        offsets[row + 1] = filled
    return True
