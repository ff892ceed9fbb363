"""What every table of edges offers, and the tables that Arrow already understands."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.names import MissingName, NameIndex, as_column
from grdpg_gpu.parallel.threads import ordered_map
from grdpg_gpu.readers.files import refusing_damage, size_bytes
from grdpg_gpu.readers.limits import FREE_ARRAY_BYTES, check_expansion

SAMPLE_ROWS = 1000
EMBEDDING_KEY = "grdpg"
"""The entry of Parquet metadata that marks a saved embedding."""
_BATCH_ROWS = 1 << 17


class Skipped(StrEnum):
    """A kind of line that is not an edge, and what a note calls it."""

    COMMENTS = "Comment lines"
    HEADERS = "Copies of the header"


@dataclass(frozen=True)
class Batch:
    """Some rows of the chosen columns."""

    columns: list[pa.Array]
    where: Callable[[int], str]
    """Names a row of this batch for an error: "edges.csv, line 12"."""

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Report a missing name with its place in the file."""
        try:
            yield
        except MissingName as missing:
            raise InputError(
                f"{self.where(missing.row)}: a name is missing. Fill or remove that row."
            ) from None

    def names(self, column: int) -> pa.Array:
        """A column of names of any type, as ``TEXT``. A missing name is refused."""
        names = self.columns[column]
        if names.type == arrow.TEXT and not names.null_count and arrow.lengths(names).all():
            return names
        with self.naming_rows():
            found = NameIndex(1).prepare(names)
        return (found if isinstance(found, pa.Array) else arrow.to_arrow(found)).cast(arrow.TEXT)


@dataclass(kw_only=True)
class Table:
    """A table whose first rows have been seen, and whose columns can be streamed once."""

    name: str
    headings: list[str] | None
    samples: list[list[str]]
    """For each column, its first cells as text."""
    delimiter: str | None = None
    comments: list[str] = field(default_factory=list)
    """The comment lines above the table."""
    notes: list[str] = field(default_factory=list)
    skipped: list[tuple[Skipped, int]] = field(default_factory=list)
    """How many lines of each kind the batches so far have left out."""
    doubtful_row: list[str] | None = None
    """A first row that is read as data, but is a header unless its names recur."""
    format: str | None = None
    """That of a log, such as ``"zeek"``."""
    share_read: float = 0.0
    """How much of the table the batches so far have been."""

    def batches[T](self, columns: Sequence[int], convert: Callable[[Batch], T]) -> Iterator[T]:
        """``convert`` each batch of these columns on the thread pool, and yield in order."""
        raise NotImplementedError

    def _map[T](
        self, convert: Callable[[Any], T], jobs: Iterator[tuple[Any, float]]
    ) -> Iterator[T]:
        """On the thread pool, unless there is only one job. Each comes with its ``share_read``."""
        first = list(islice(jobs, 2))
        mapping: Any = ordered_map if first[1:] else map
        for result, share in mapping(lambda job: (convert(job[0]), job[1]), chain(first, jobs)):
            self.share_read = share
            yield result


@dataclass(kw_only=True)
class ArrowTable(Table):
    n_rows: int
    first_row: int
    """What errors call the first row: files count from 1, and frames from 0."""
    read: Callable[[Sequence[int]], Iterable[list[pa.Array]]]
    rows: range | None = None
    """Those of a Parquet file that are to be read, if not all."""

    def batches[T](self, columns: Sequence[int], convert: Callable[[Batch], T]) -> Iterator[T]:
        return self._map(convert, self._numbered(columns))

    def _numbered(self, columns: Sequence[int]) -> Iterator[tuple[Batch, float]]:
        start = self.first_row
        for arrays in self.read(columns):
            batch = Batch(arrays, lambda row, start=start: f"{self.name}, row {start + row:,}")  # type: ignore[misc]
            start += len(arrays[0])
            yield batch, (start - self.first_row) / max(self.n_rows, 1)


def checked_parquet(path: Path) -> Any:
    """A ``ParquetFile``, to be used within ``refusing_bad_parquet``."""
    import pyarrow.parquet as pq

    size = size_bytes(path)
    file = pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True)
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    if sum(group.num_rows for group in groups) != file.metadata.num_rows:
        raise pa.ArrowInvalid("its row groups do not add up to its rows")
    # A run of equal rows takes no room in the file, and eight bytes or more each once it is read.
    unpacked = sum(max(group.total_byte_size, 8 * group.num_rows) for group in groups)
    check_expansion(str(path), size, unpacked, FREE_ARRAY_BYTES)
    return file


def open_parquet(path: Path, *, edges: bool = True) -> Table:
    with refusing_bad_parquet(path):
        file = checked_parquet(path)
        if edges and EMBEDDING_KEY.encode() in (file.metadata.metadata or {}):
            raise InputError(
                f"{path} is a saved embedding, which holds no edges. Give the graph's own file "
                "here, or read this one with grdpg_gpu.load."
            )
        headings = file.schema_arrow.names
        head = next(file.iter_batches(SAMPLE_ROWS), None)
        samples = [_sample(c) for c in head.columns] if head else [[] for _ in headings]

    def read(columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [headings[column] for column in columns]
        with refusing_bad_parquet(path), file:
            groups, at = (None, 0) if table.rows is None else _row_groups(file.metadata, table.rows)
            rows = range(table.n_rows) if table.rows is None else table.rows
            for whole in file.iter_batches(_BATCH_ROWS, groups, names) if rows else ():
                batch = whole[max(rows.start - at, 0) : min(rows.stop - at, len(whole))]
                batch.validate(full=True)
                if len(batch):
                    yield [batch[name] for name in names]
                if (at := at + len(whole)) >= rows.stop:
                    break
            if rows and at < rows.stop:
                raise pa.ArrowInvalid(f"it ends after {at:,} of its {table.n_rows:,} rows")

    table = ArrowTable(
        name=str(path),
        headings=headings,
        samples=samples,
        n_rows=file.metadata.num_rows,
        first_row=1,
        read=read,
    )
    return table


def _row_groups(metadata: Any, rows: range) -> tuple[list[int], int]:
    """The groups that hold some of these rows, and the row with which the first begins."""
    sizes = (metadata.row_group(number).num_rows for number in range(metadata.num_row_groups))
    starts = [0, *accumulate(sizes)]
    first = bisect_right(starts, rows.start) - 1
    return list(range(first, bisect_left(starts, rows.stop))), starts[first]


@contextmanager
def refusing_bad_parquet(path: Path) -> Iterator[None]:
    try:
        with refusing_damage(path):
            yield
    except (pa.ArrowException, KeyError) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def open_frame(frame: Any) -> Table:
    """A pandas, Polars or Arrow table. Only the chosen columns are ever converted whole."""
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    if hasattr(frame, "iloc"):
        headings, series = map(str, frame.columns), [column for _, column in frame.items()]
        heads = [column.iloc[:SAMPLE_ROWS] for column in series]
        # Three unnamed rows of three may be weighted edges.
        if frame.index.equals(frame.columns) and list(frame.columns) not in ([0, 1], [0, 1, 2]):
            raise InputError(
                "This frame has the same labels on its rows and columns, so it is a matrix and "
                "not a table of edges. Use Graph.from_matrix(frame.to_numpy(), nodes=frame.index)."
            )
    else:
        frame = pa.table(frame)
        headings, series = frame.column_names, frame.columns
        heads = [column[:SAMPLE_ROWS] for column in series]

    def read(columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        arrays = [as_column(series[column]) for column in columns]
        for start in range(0, len(frame), _BATCH_ROWS):
            yield [array.slice(start, _BATCH_ROWS) for array in arrays]

    return ArrowTable(
        name="the table",
        headings=list(headings),
        samples=[_sample(as_column(head)) for head in heads],
        n_rows=len(frame),
        first_row=0,
        read=read,
    )


def _sample(column: pa.Array) -> list[str]:
    try:
        column = arrow.decoded(column) if pa.types.is_dictionary(column.type) else column
        return [cell or "" for cell in column.cast(arrow.TEXT).to_pylist()]
    except pa.ArrowException:
        return [str(column.type)] * len(column)
