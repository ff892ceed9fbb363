"""What every format is opened as: a table whose first rows are known, and what it declares."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.metadata import Skipped
from grdpg_gpu.parallel.threads import ordered_map

SAMPLE_ROWS = 1000
BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Batch:
    """Some rows of the chosen columns."""

    columns: list[pa.Array]
    where: Callable[[int], str]
    """Names a row of this batch for an error: "edges.csv, line 12"."""


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What a format says of its rows, so that nothing need be guessed. Columns count from 0."""

    ends: tuple[int, int] | None = None
    weight: int | None = None
    time: int | None = None
    outcome: tuple[int, ...] = ()
    directed: bool = False
    undirected_if_mutual: bool = False
    bipartite: bool = False
    rows_add_up: bool = False
    """Whether a pair weighs the sum of its rows, whichever end each gives first."""
    absent_weight: float | None = None
    unset: str | None = None
    """What a log writes for a value that it does not know."""
    n_rows: int = 0
    nodes: tuple[np.ndarray, np.ndarray | None] | None = None
    """The nodes and any right nodes, if the ends are positions among them."""


ZEEK = Declared(directed=True, unset="-", absent_weight=0)


@dataclass(kw_only=True)
class Table:
    """A table whose first rows have been seen, and whose columns can be streamed once."""

    name: str
    headings: list[str] | None
    samples: list[list[str]]
    """For each column, its first cells as text."""
    declared: Declared = field(default_factory=Declared)
    typed_text: frozenset[int] = frozenset()
    """The columns whose type is text, even where they hold digits."""
    constants: dict[int, str] = field(default_factory=dict)
    """The columns that a partitioned table keeps in the names of its folders."""
    delimiter: str | None = None
    doubtful_row: list[str] | None = None
    """A first row that is read as data, though the rest may show that it is not."""
    possible_counts: list[tuple[int, int]] = field(default_factory=list)
    """Nodes and edges, if the first row should prove to be a line of counts."""
    on_device: Callable[[int, int, int | None], Any] | None = None
    """Gives the ends and any weights as they lie on a GPU, if they can be used there."""
    expected: dict[int, pa.DataType] = field(default_factory=dict)
    """Types that text may be read as at once, which is quicker, where its cells all fit."""
    skipped: list[tuple[Skipped, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    share_read: float = 0.0

    def batches[T](self, columns: Sequence[int], convert: Callable[[Batch], T]) -> Iterator[T]:
        """``convert`` each batch of these columns on the thread pool, and yield in order."""
        stored = [column for column in columns if column not in self.constants] or [0]

        def work(job: tuple[Any, float]) -> tuple[T, float]:
            batch = self.read(stored, job[0])
            found, n_rows = dict(zip(stored, batch.columns, strict=True)), len(batch.columns[0])
            for column, value in self.constants.items():
                found[column] = pa.repeat(arrow.from_texts([value])[0], n_rows)
            return convert(Batch([found[column] for column in columns], batch.where)), job[1]

        jobs = self.jobs(stored)
        first = list(islice(jobs, 2))
        results = ordered_map(work, chain(first, jobs)) if first[1:] else map(work, first)
        for result, self.share_read in results:
            yield result

    def jobs(self, columns: Sequence[int]) -> Iterator[tuple[Any, float]]:
        """Pieces for ``read``, which runs on any thread, each with the share read by its end."""
        raise NotImplementedError

    def read(self, columns: Sequence[int], job: Any) -> Batch:
        raise NotImplementedError


@dataclass(kw_only=True)
class ArrowTable(Table):
    n_rows: int
    first_row: int = 0
    """What errors call the first row: files count from 1, and frames from 0."""
    arrays: Callable[[Sequence[int], range], Iterable[list[pa.Array]]]
    rows: range | None = None
    """Those that are to be read, if not all."""

    def jobs(self, columns: Sequence[int]) -> Iterator[tuple[Any, float]]:
        rows = range(self.n_rows) if self.rows is None else self.rows
        start = rows.start
        for arrays in self.arrays(columns, rows):
            job, start = (arrays, self.first_row + start), start + len(arrays[0])
            yield job, (start - rows.start) / len(rows)

    def read(self, columns: Sequence[int], job: tuple[list[pa.Array], int]) -> Batch:
        return Batch(job[0], lambda row: f"{self.name}, row {job[1] + row:,}")


def memory_table(
    name: str, headings: list[str], n_rows: int, column: Callable[[int, int], pa.Array]
) -> ArrowTable:
    """``column(i, n)`` gives the first n cells of column i. Only those in use are made whole."""

    def arrays(columns: Sequence[int], rows: range) -> Iterator[list[pa.Array]]:
        whole = [column(number, n_rows) for number in columns]
        for start in rows[::BATCH_ROWS]:
            yield [array.slice(start, min(BATCH_ROWS, rows.stop - start)) for array in whole]

    heads = [column(number, SAMPLE_ROWS) for number in range(len(headings))]
    return ArrowTable(name=name, headings=headings, n_rows=n_rows, arrays=arrays, **sampled(heads))


def sampled(heads: Sequence[pa.Array]) -> dict[str, Any]:
    """The ``samples`` and ``typed_text`` of a table that starts with these columns."""
    heads = list(map(arrow.plain, heads))
    typed_text = frozenset(i for i, head in enumerate(heads) if head.type == arrow.TEXT)
    return {"samples": list(map(_as_text, heads)), "typed_text": typed_text}


def _as_text(column: pa.Array) -> list[str]:
    try:
        return [cell or "" for cell in column.cast(arrow.TEXT).to_pylist()]
    except pa.ArrowException:
        return [str(column.type)] * len(column)
