"""Node names: from columns of names to positions, and back.

A name is text as typed. A plain integer (``7``, but not ``007`` or ``+7``) is kept as a number,
which is faster and is the same name as its text.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Array, Backend, Interner
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.integers import counts_from_zero, index_integers

# Under this many names, Arrow's hash table is done before the compiled one has been loaded.
_COMPILED_FROM = 500_000
_BATCH = 1 << 17
_MOST_TYPED_NAMES = 20_000
_HOST = get_backend("cpu")
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]*)$"


class MissingName(InputError):
    """A name is null, NaN or empty. Readers turn ``row`` into a file and a line."""

    def __init__(self, row: int) -> None:
        super().__init__(row)  # Unpickling calls this again, with the same arguments.
        self.row = row

    def __str__(self) -> str:
        return f"The node name at position {self.row:,} is missing. Drop or fill that row."


@dataclass(frozen=True)
class _Found:
    """The interner's codes for a batch, and the places and text of any names that it lacked."""

    codes: np.ndarray
    unseen: np.ndarray
    names: pa.Array | None

    def __len__(self) -> int:
        return len(self.codes)


class NameIndex:
    """Numbers the names in columns that arrive in batches, without keeping their text.

    ``prepare`` does most of the work, and may run on many threads while one thread calls ``add``.
    """

    def __init__(self, n_columns: int) -> None:
        # With an interner, ``_numbers`` are its codes. Before that they are the names that came
        # while all were integers, and ``_texts`` holds those that came after.
        self._backend = _HOST
        self._numbers = [_HOST.growing_column(np.int32) for _ in range(n_columns)]
        self._texts: list[list[pa.Array]] = [[] for _ in range(n_columns)]
        self._interner: Interner | None = None
        self._n_names = 0
        self.all_integers = True

    def prepare(self, names: pa.Array) -> Any:
        batch = integers_or_text(names)
        if self._interner is None:
            return batch
        text = _text(batch)
        codes = self._interner.find(*arrow.to_bytes(text))
        unseen = np.flatnonzero(codes < 0)
        return _Found(codes, unseen, text.take(arrow.to_arrow(unseen)) if len(unseen) else None)

    def add(self, column: int, batch: Any) -> None:
        if self._interner is not None:
            self._numbers[column].append(self._intern(batch))
            return
        self._n_names += len(batch)
        self.all_integers &= isinstance(batch, np.ndarray)
        if self.all_integers:
            self._numbers[column].append(batch)
            return
        self._texts[column].append(_text(batch))
        if self._n_names >= _COMPILED_FROM:
            self.interner()

    def move_to(self, backend: Backend) -> None:
        """Gather the numbers on this backend from now on."""
        for column, earlier in enumerate(self._numbers):
            self._numbers[column] = backend.growing_column(np.int32)
            self._numbers[column].append(earlier.take())
        self._backend = backend

    def interner(self) -> Interner:
        """The table of the names so far, as text. One added to it is a node without edges."""
        if self._interner is None:
            self._interner, self.all_integers = self._backend.interner(), False
            for number in range(len(self._numbers)):
                batches = self._take_batches(number)
                self._numbers[number] = self._backend.growing_column(np.int32)
                for earlier in batches:
                    self.add(number, earlier)
        return self._interner

    def integers(self) -> list[Array]:
        """The columns themselves, if ``all_integers``. Empties the index."""
        return [numbers.take() for numbers in self._numbers]

    def finish(self, backend: Backend = _HOST) -> tuple[np.ndarray, list[Array]]:
        """The sorted names, and on ``backend`` each column as int32 positions in them.

        Empties the index.
        """
        if self.all_integers:
            columns = self.integers()
            common = np.result_type(*(column.dtype for column in columns))
            columns = [backend.asarray(column, common) for column in columns]
            nodes, columns = index_integers(backend, *columns)
            if counts_from_zero(backend, nodes):
                return np.arange(len(nodes), dtype=np.int64), columns
            return backend.to_host(nodes).astype(np.int64), columns
        if self._interner is None:
            texts = [list(map(_text, self._take_batches(n))) for n in range(len(self._numbers))]
            encoded = pa.concat_arrays(list(chain(*texts))).dictionary_encode()
            names, order = encoded.dictionary, arrow.to_numpy(pc.sort_indices(encoded.dictionary))
            sizes = [sum(map(len, batches)) for batches in texts]
            columns = _split(arrow.to_numpy(encoded.indices).copy(), sizes)
        else:
            order, names = self._interner.order(), arrow.from_bytes(*self._interner.names())
            columns, self._interner = self.integers(), None
        order = _numeric_order(names, order)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order), dtype=np.int32)
        columns = [backend.asarray(column) for column in columns]
        renumber(backend, columns, ranks)
        nodes = arrow.to_strings(names, order)
        del names, order, ranks
        if len(columns[0]) > _BATCH:  # Or malloc keeps what reading and sorting used.
            pa.system_memory_pool().release_unused()
        return nodes, columns

    def _take_batches(self, column: int) -> list[Any]:
        texts, self._texts[column] = self._texts[column], []
        with self._backend.working("number the names"):
            numbers = self._backend.to_host(self._numbers[column].take())
        return [*_batches(numbers, _BATCH), *texts]

    def _intern(self, batch: Any) -> np.ndarray:
        assert self._interner is not None
        if not isinstance(batch, _Found):
            return self._interner.insert(*arrow.to_bytes(_text(batch)))
        if batch.names is not None:
            batch.codes[batch.unseen] = self._interner.insert(*arrow.to_bytes(batch.names))
        return batch.codes


def index_names(*columns: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted distinct names in these columns, and each column as int32 positions in them.

    The names are an int64 array if all are plain integers, and a string array otherwise.
    """
    index = NameIndex(len(columns))
    for number, column in enumerate(map(as_column, columns)):
        for start in range(0, len(column), _BATCH):
            try:
                index.add(number, index.prepare(column.slice(start, _BATCH)))
            except MissingName as missing:
                raise MissingName(start + missing.row) from None
    return index.finish()


def holds_text(column: pa.Array) -> bool:
    return arrow.plain(column[:0]).type == arrow.TEXT


def names_as_text(names: pa.Array) -> pa.Array:
    """A column of names of any type, as ``TEXT``."""
    return names if names.type == arrow.TEXT else _text(integers_or_text(names))


def look_alikes(nodes: np.ndarray) -> list[str]:
    """Names are as typed, so say when two of them may be one node.

    Typed graphs are small. In a large one, the first names are enough to show 7 beside 7.0.
    """
    if nodes.dtype.kind != "T" or not len(nodes):
        return []
    nodes = nodes if len(nodes) <= _MOST_TYPED_NAMES else nodes[: _MOST_TYPED_NAMES // 10]
    folded = pc.utf8_lower(pc.utf8_normalize(arrow.to_arrow(nodes), "NFKC"))
    folded = pc.replace_substring_regex(folded, r"^0*(-?\d+)(\.0)?$|\.$", r"\1")
    codes = arrow.to_numpy(folded.dictionary_encode().indices)
    uses = np.bincount(codes)
    if uses.max() == 1:
        return []
    first, second = nodes[codes == uses.argmax()][:2]
    return [
        "Names that differ only in case, Unicode form, leading zeros or a final . or .0 are "
        f"different nodes, such as {first[:40]!r} and {second[:40]!r}."
    ]


def renumber(backend: Backend, columns: list[Array], numbers: np.ndarray) -> None:
    """Replace each position by its entry in ``numbers``, in place."""
    table = backend.asarray(numbers)
    batches = [batch for column in columns for batch in _batches(column, backend.batch_size)]
    for batch, renumbered in zip(batches, backend.map(table.take, batches), strict=True):
        batch[:] = renumbered


def as_column(values: Any) -> pa.Array:
    """One Arrow array from a NumPy, pandas, Polars or Arrow column, or a list."""
    if getattr(values, "ndim", 1) != 1:
        raise InputError(f"Expected one column, not an array of shape {values.shape}.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufTU":
        return arrow.to_arrow(values)
    if isinstance(values, pa.Array):
        return values
    try:
        streams = hasattr(values, "__arrow_c_stream__")
        column = pa.chunked_array(values) if streams else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        column = None
    if column is None or pa.types.is_nested(column.type):
        # Mixed types, or objects such as the tuples that NetworkX allows.
        return arrow.from_texts(list(map(_as_name, values)))
    if isinstance(column, pa.ChunkedArray):
        column = column.cast(arrow.TEXT) if pa.types.is_string(column.type) else column
        return column.combine_chunks()
    return column


def _as_name(value: Any) -> str:
    nan = isinstance(value, float) and value != value
    return "" if nan or value is None or type(value).__name__ == "NAType" else str(value)


def integers_or_text(names: pa.Array) -> np.ndarray | pa.Array:
    """The names as integers if all are plain ones, and else as text. None may be missing."""
    if (names := arrow.plain(names)).null_count:
        raise MissingName(int(arrow.to_numpy(names.is_null()).argmax()))
    if pa.types.is_floating(names.type):
        values = arrow.to_numpy(names)
        if np.isnan(values).any():
            raise MissingName(int(np.isnan(values).argmax()))
    try:
        text = names.cast(arrow.TEXT) if not _holds_integers(names) else None
    except pa.ArrowException:
        raise InputError(f"Node names must be text or integers, not {names.type}.") from None
    if text is None:
        return _narrow(arrow.to_numpy(names.cast(pa.int64())))
    offsets, data = arrow.to_bytes(text)
    lengths = np.diff(offsets)
    if not lengths.all():
        raise MissingName(int(lengths.argmin()))
    if not len(text):
        return np.zeros(0, np.int32)
    try:
        text.slice(0, 16).cast(pa.int64())  # Arrow converts the whole column before it objects.
        values = arrow.to_numpy(text.cast(pa.int64()))
    except pa.ArrowInvalid:
        return text
    # Arrow also takes 007, -0 and 0x1F, which all have a zero first. Sixteen F's would be −1.
    signed = data[offsets[:-1]] == ord("-")
    leading = data[offsets[:-1] + signed]
    plain = np.where(values == 0, lengths == 1, (leading != ord("0")) & (leading != ord("+")))
    return _narrow(values) if plain.all() else text


def _holds_integers(names: pa.Array) -> bool:
    """Whole floats count: that is what pandas makes of integers beside a missing value."""
    if not (pa.types.is_integer(names.type) or pa.types.is_floating(names.type)):
        return False
    try:
        names.cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def _narrow(values: np.ndarray) -> np.ndarray:
    fits = not len(values) or (values.min() >= -(2**31) and values.max() < 2**31)
    return values.astype(np.int32) if fits else values


def _text(batch: np.ndarray | pa.Array) -> pa.Array:
    return (arrow.to_arrow(batch) if isinstance(batch, np.ndarray) else batch).cast(arrow.TEXT)


def _numeric_order(names: pa.Array, order: np.ndarray) -> np.ndarray:
    """Turn the order of the text into that of the numbers, for integers too long for int64."""
    for part in (names.slice(0, 16), names):
        if pc.match_substring_regex(part, _PLAIN_INTEGER).false_count:
            return order
    signs = np.where(arrow.to_numpy(pc.starts_with(names, "-")), -1, 1)[order]
    return order[np.lexsort((signs * np.arange(len(order)), signs * arrow.lengths(names)[order]))]


def _split(values: np.ndarray, sizes: Iterable[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(list(sizes))[:-1])


def _batches(values: Array, size: int) -> list[Array]:
    return [values[start : start + size] for start in range(0, len(values), size)]
