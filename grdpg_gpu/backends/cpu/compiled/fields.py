"""Picks a time and two names out of plain lines, several times faster than a CSV parser."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.cpython.unsafe import numbers

from grdpg_gpu.backends.cpu.compiled.jit import _address, intrinsic, kernel

_COMMA, _NEWLINE, _ZERO = b",\n0"
_MOST_DIGITS = 15  # float64 holds these exactly.
_LANES = 64
trailing_zeros: Any = numbers.trailing_zeros


@intrinsic
def _separators(typing: Any, text: Any, index: Any) -> Any:
    """A bit for each of the 64 bytes from this index: whether it ends a cell. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pack = ir.VectorType(cgutils.int8_t, _LANES)
        address = _address(context, builder, text, arguments[0], arguments[1], pack)
        chunk = builder.load(address, align=1)
        found = (builder.icmp_unsigned("==", chunk, pack([x] * _LANES)) for x in (_COMMA, _NEWLINE))
        return builder.bitcast(builder.or_(*found), ir.IntType(_LANES))

    return types.int64(text, types.int64), emit


@kernel
def find_ends(text: np.ndarray, ends: np.ndarray, width: int) -> bool:
    """Fill ``ends`` with −1, then where each cell ends. False unless all lines have ``width``."""
    ends[0], n_found, start = -1, 1, 0
    while start + _LANES <= len(text) and n_found + _LANES <= len(ends):
        bits = _separators(text, start)
        while bits:
            ends[np.uint64(n_found)] = start + trailing_zeros(bits)
            bits, n_found = bits & (bits - 1), n_found + 1
        start += _LANES
    for at in range(start, len(text)):
        if text[at] == _COMMA or text[at] == _NEWLINE:
            if n_found == len(ends):
                return False
            ends[n_found], n_found = at, n_found + 1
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
