"""Moves columns between NumPy and Arrow, through their buffers.

``pyarrow.array``, ``pyarrow.scalar`` and ``to_numpy`` import pandas wherever it is installed,
which takes longer than a small job does.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

TEXT = pa.large_string()


def to_numpy(column: pa.Array) -> np.ndarray:
    """A read-only view of a column of numbers that has no nulls."""
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).view(bool)
    return np.from_dlpack(column)


def to_arrow(values: np.ndarray) -> pa.Array:
    """Numbers as they are, and anything else as text."""
    if values.dtype.kind not in "iuf":
        items = values.tolist()
        return from_texts(items if values.dtype.kind in "TU" else list(map(str, items)))
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Sequence[str]) -> pa.Array:
    joined = "".join(texts)
    lengths = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(lengths, np.int64, len(texts)), out=offsets[1:])
    return from_bytes(offsets, np.frombuffer(joined.encode(), np.uint8))


def from_bytes(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def to_bytes(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Views of a ``TEXT`` column: entry i is ``data[offsets[i]:offsets[i + 1]]``."""
    _, offsets, data = column.buffers()
    if not len(column):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    offsets = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    return offsets, np.frombuffer(data or b"", np.uint8)


def plain(column: pa.Array) -> pa.Array:
    """The values of a categorical column, and text of any kind as ``TEXT``."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    return column.cast(TEXT) if column.type in (pa.string(), pa.string_view()) else column


def with_nulls(column: pa.Array, missing: np.ndarray) -> pa.Array:
    """For a column of numbers that has none yet."""
    valid = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(column.type, len(column), [valid, column.buffers()[1]])


def may_hold(column: pa.Array, words: Sequence[str]) -> bool:
    """False if no entry of a ``TEXT`` column has the length and the last byte of one of these."""
    offsets, data = to_bytes(column)
    sizes, ends = np.diff(offsets), [word.encode()[-1] for word in words if word]
    if not (len(sizes) and sizes.all()):
        return bool(len(sizes))
    lasts = data.take(offsets[1:] - 1)
    if lasts.min() >= ord("0") and lasts.max() <= ord("9"):  # The usual names.
        return False
    return bool(np.isin(lasts[sizes <= max(map(len, words))], ends).any())


def lengths(column: pa.Array) -> np.ndarray:
    """The bytes in each entry of a ``TEXT`` column."""
    return np.diff(to_bytes(column)[0])


def to_strings(column: pa.Array, order: np.ndarray) -> np.ndarray:
    """``column[order]`` as a NumPy array of strings."""
    strings = np.empty(len(order), np.dtypes.StringDType())
    step = 1 << 14  # Few Python strings are alive at once.
    for start in range(0, len(order), step):
        part = column.take(to_arrow(order[start : start + step]))
        strings[start : start + step] = part.to_pylist()
    return strings
