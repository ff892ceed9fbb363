"""The one door: any input, as a stream of typed rows. Graphs, logs and pairs are made from it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu import progress
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import OUTCOME_WORDS, spell_time
from grdpg_gpu.graph.metadata import Reading, Skipped
from grdpg_gpu.readers.columns import EdgeColumns, are_one_kind, choose_columns, unused_columns
from grdpg_gpu.readers.headings import simplify
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.periods import Cuts, Periods
from grdpg_gpu.readers.source import Parts
from grdpg_gpu.readers.tables import Batch, Table
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers
from grdpg_gpu.readers.text.times import Clock, check_numbers

MISSING_MARKERS = ("\\N", "-", "?", "NULL", "null", "None", "nan", "NaN", "N/A", "#N/A", "<NA>")
"""What databases, logs, Python and spreadsheets write for no value. NA may be Namibia."""


class Edges(NamedTuple):
    """Some rows. No name is missing, and the numbers are finite."""

    sources: pa.Array
    targets: pa.Array
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    outcomes: np.ndarray | None = None
    labels: pa.Array | None = None


class EdgeTable:
    """The rows of all the parts of an input, which can be streamed once."""

    def __init__(
        self, parts: Parts, options: ReadOptions, cuts: Cuts | None = None, *, timed: bool = False
    ) -> None:
        self.parts, self.options, self.declared = parts, options, parts.first.declared
        self.name, self.columns = (
            parts.first.name,
            choose_columns(parts.first, options, timed=timed),
        )
        if timed and not self.columns.time:
            raise InputError(f"{self.name} has no column headed time. Name it with --time.")
        self.bipartite = options.bipartite or (
            self.declared.bipartite and not options.has_direction
        )
        self.weighted = bool(self.columns.weight) or self.declared.rows_add_up
        self.weighted &= options.weight is not False
        self.cuts = cuts or Cuts(options.since, options.until)
        self.clock = self._clock()
        self.periods = Periods.of(self.cuts, self.clock)
        self.n_rows, self.share_read, self.span = 0, 0.0, (np.inf, -np.inf)
        self.doubtful_rows: list[tuple[str, list[str]]] = []
        self._typed_text = [False, False]
        self._skipped: Counter[Skipped] = Counter()
        self._notes: list[str] = []
        # Threads add to these two, in any order.
        self._directions = {"directed"} if self.declared.directed else set()
        self._spellings: set[tuple[bool, str | None]] = set()

    @property
    def directed(self) -> bool:
        declared = (
            self._directions == {"directed"} if self._directions else self.options.default_directed
        )
        return not self.bipartite and self.options.is_directed(declared)

    @property
    def symmetrize(self) -> str | None:
        adds = self.declared.rows_add_up and self.weighted and not (self.directed or self.bipartite)
        return self.options.symmetrize or ("sum" if adds else None)

    @property
    def dated(self) -> bool:
        return any(dated for dated, _ in self._spellings)

    @property
    def may_be_two_kinds(self) -> bool:
        """Whether equal numbers at the two ends may be different nodes."""
        is_settled = self.options.has_direction or self.bipartite or self._directions
        return not (is_settled or are_one_kind(self.parts.first, self.columns.ends))

    def batches[T](self, convert: Callable[[Edges], T], *, named: bool = True) -> Iterator[T]:
        """``convert`` each batch on the thread pool, and yield in order.

        Unless ``named``, the ends of a format that lists its nodes are positions in that list.
        """
        done = 0.0
        with progress.task("Reading") as report:
            for table, share in self.parts.tables:
                for result in self._batches_of(table, convert, named) if table else ():
                    report(share_read := done + share * table.share_read)  # type: ignore[union-attr]
                    self.share_read = share_read
                    yield result
                done += share

    def _batches_of[T](
        self, table: Table, convert: Callable[[Edges], T], named: bool
    ) -> Iterator[T]:
        columns = self._columns_of(table)
        if (row := table.doubtful_row) and not columns.time and len(row) > max(columns.ends):
            self.doubtful_rows.append((table.name, [row[end] for end in columns.ends]))
        for side, end in enumerate(columns.ends):
            self._typed_text[side] |= end in table.typed_text
        marks = {
            column: marks_of(table.samples[column], self.options.decimal, table.delimiter)
            for column in (*columns.weight, *columns.time)
        }
        table.expected = dict.fromkeys(
            set(columns.outcome) - {*columns.ends}, pa.dictionary(pa.int32(), arrow.TEXT)
        )
        for column in marks if not (self.clock.format or columns.time[1:]) else ():
            if all(map(str.isdecimal, table.samples[column])):
                table.expected[column] = pa.int64()

        def work(batch: Batch) -> tuple[T, int, int, tuple[float, float]]:
            rows = _Rows(dict(zip(columns.used, batch.columns, strict=True)), batch.where)
            self._drop_missing(rows, columns, table)
            n_missing, span = len(batch.columns[0]) - len(rows), (np.inf, -np.inf)
            edges = self._typed(rows, columns, marks, named)
            if edges.times is not None and len(rows):
                span = edges.times.min(), edges.times.max()
                if span[0] < self.periods.since or span[1] >= self.periods.until:
                    kept = (self.periods.since <= edges.times) & (edges.times < self.periods.until)
                    edges = Edges(*(_take(field, np.flatnonzero(kept)) for field in edges))
            return convert(edges), len(batch.columns[0]), n_missing, span

        for result, n_rows, n_missing, span in table.batches(columns.used, work):
            self.n_rows += n_rows
            self._skipped[Skipped.MISSING] += n_missing
            self.span = min(self.span[0], span[0]), max(self.span[1], span[1])
            yield result
        for kind, count in table.skipped:
            self._skipped[kind] += count
        self._notes += table.notes

    def _drop_missing(self, rows: "_Rows", columns: EdgeColumns, table: Table) -> None:
        skips, unset = self.options.skip_missing, table.declared.unset
        markers = MISSING_MARKERS * (skips is not False)
        if unset and skips is None:  # Its format says what is missing.
            skips, markers = True, (unset,)
        for end in columns.ends:
            if (missing := _find_missing(rows[end], markers)) is None:
                continue
            if skips is False:
                place = rows.where(int(missing.argmax()))
                raise InputError(f"{place}: a name is missing. Fill or remove that row.")
            if not skips:
                name = rows[end][row := int(missing.argmax())].as_py()
                marker = f" If {name!r} is a name, give --no-skip-missing." * (name in markers)
                raise InputError(
                    f"{rows.where(row)}: a name is missing. Give --skip-missing to drop such "
                    f"rows.{marker}"
                )
            rows.drop(missing)
        weight = columns.weight if table.declared.absent_weight is None else ()
        for column in (*weight, *columns.time) if self.options.skip_missing else ():
            if (missing := _find_missing(rows[column], (*markers, "NA"))) is not None:
                rows.drop(missing)

    def _typed(
        self, rows: "_Rows", columns: EdgeColumns, marks: dict[int, Any], named: bool
    ) -> Edges:
        edges, declared = Edges(*(rows[end] for end in columns.ends)), self.declared
        if declared.nodes and named:
            sides: Any = declared.nodes[0], declared.nodes[self.bipartite]
            edges = Edges(
                *(arrow.to_arrow(x).take(at) for x, at in zip(sides, edges, strict=False))
            )
        weights = np.ones(len(rows)) if self.weighted and not columns.weight else None
        for column in columns.weight:
            cells = rows[column]
            if declared.absent_weight is not None:
                cells = _filled(cells, declared.absent_weight, declared.unset)
            weights = to_numbers(cells, rows.where, **marks[column])
        for column in columns.direction:
            kinds = pc.unique(rows[column].cast(arrow.TEXT)).to_pylist()
            self._directions.update(kind.lower() for kind in kinds if kind)
        times = None
        if columns.time:
            cells = _joined([rows[column] for column in columns.time])
            times, dated, order = self.clock.read(cells, rows.where, **marks[columns.time[0]])
            self._spellings.update([(dated, order)] if len(rows) else [])
        found = [_outcomes(rows, at, strict=bool(self.options.outcome)) for at in columns.outcome]
        labels = [rows[column].cast(arrow.TEXT) for column in columns.label]
        outcomes = np.maximum.reduce(found) if found else None
        return Edges(*edges[:2], weights, times, outcomes, *labels)

    def _clock(self) -> Clock:
        """The first rows may settle the order of day and month."""
        first, time = self.parts.first, self.columns.time
        clock = Clock(self.options.time_format, self.options.date_order)
        cells = (
            [x for x in first.samples[time[0]] if x not in ("", *MISSING_MARKERS)] if time else []
        )
        if time and not (clock.format or self.declared.unset):
            check_numbers(
                self.name, simplify(first.headings[time[0]]) if first.headings else "", cells
            )
        return clock.settled_by(cells)

    def _columns_of(self, table: Table) -> EdgeColumns:
        """A later part has the first one's headings in any order, or none and its width."""
        first = self.parts.first
        if table is first or (table.headings is None and len(table.samples) == len(first.samples)):
            return self.columns
        if table.headings and first.headings:
            options = replace(self.options, outcome=self.options.outcome or False)
            columns = choose_columns(table, options, timed=bool(self.columns.time))
            if self.columns.outcome and not columns.outcome:
                names = [first.headings[column] for column in self.columns.outcome]
                found = [table.headings.index(name) for name in names if name in table.headings]
                columns = replace(columns, outcome=tuple(found))
            here = [simplify(table.headings[column]) for column in columns.used]
            if here == [simplify(first.headings[column]) for column in self.columns.used]:
                return columns
        raise InputError(
            f"{table.name} does not have the columns of {first.name}. "
            "Give only the files that are parts of one table."
        )

    def finish(self, comm: Communicator = SOLO) -> None:
        """Hold the rows, those of all the processes, to what their format declares."""
        own = self._skipped, self._directions, self._spellings, self.doubtful_rows, self.span
        skipped, directions, spellings, doubtful, spans = zip(*comm.allgather(own), strict=True)
        self._directions, self._spellings = set().union(*directions), set().union(*spellings)
        self.doubtful_rows = [row for rows in doubtful for row in rows]
        self.span = min(start for start, _ in spans), max(end for _, end in spans)
        self.n_rows, self._skipped = comm.total(self.n_rows), sum(skipped, Counter())
        if self.n_rows < self.declared.n_rows:
            raise InputError(
                f"{self.name} declares {self.declared.n_rows:,} edges and has {self.n_rows:,}: it "
                "is truncated. To read it anyway, remove its line of counts."
            )
        if self.n_rows == self._skipped[Skipped.MISSING] and not self.declared.nodes:
            raise InputError(
                f"There are no {'events' if self.columns.time else 'edges'} in {self.name}."
            )
        if len(self._directions) > 1 and not self.options.has_direction:
            kinds = " and ".join(map(repr, sorted(self._directions)[:3]))
            raise InputError(
                f"The Type column of {self.name} mixes {kinds} edges. "
                "Give --directed or --undirected."
            )
        self._notes += self._check_times()

    def reading(self, *remarks: str) -> Reading:
        first, counts, notes = self.parts.first, self._skipped, [*self._notes, *remarks]
        headings = dict(enumerate(first.headings or []))
        unused = [] if self.declared.unset else unused_columns(first, self.columns)
        return Reading(
            weight=next(
                (headings.get(at) or at + 1 for at in self.columns.weight),
                None if self.weighted else False,
            ),
            unused_columns=tuple(headings.get(at) or at + 1 for at in unused),
            skipped=tuple((kind, counts[kind]) for kind in Skipped if counts[kind]),
            remarks=tuple(dict.fromkeys(notes)),
        )

    def typed_names(self, names: tuple[Any, Any], sides: list[Any]) -> tuple[Any, Any]:
        """``names``, but as text where a column of that type held only digits."""
        typed = self._typed_text if self.bipartite else [any(self._typed_text)]
        found = list(names)
        for side, (nodes, is_text) in enumerate(zip(sides, typed, strict=True)):
            found[side] = (
                nodes.astype(np.dtypes.StringDType(), copy=False) if is_text else names[side]
            )
        return found[0], found[1]

    def _check_times(self) -> list[str]:
        if not self._spellings:
            return []
        dated, orders = map(set, zip(*self._spellings, strict=True))
        if len(dated) > 1 or orders >= {"dmy", "mdy"}:
            mixture = "numbers and dates" if len(dated) > 1 else "day-first and month-first dates"
            raise InputError(f"The times of {self.name} mix {mixture}. Write them one way.")
        self.clock = replace(self.clock, order=max(orders, key=bool))
        notes = self.cuts.check(self.clock, self.span, self.dated)
        if self.span[1] < self.periods.since or self.span[0] >= self.periods.until:
            self.refuse_empty()
        return notes

    def refuse_empty(self) -> None:
        start, end = (spell_time(time, self.dated) for time in self.span)
        raise InputError(
            f"No event of {self.name} is left to use. It runs from {start} to {end}: "
            "check --since and --until."
        )

    def refuse_two_kinds(self) -> None:
        raise InputError(
            f"The sources and the targets of {self.name} share some numbers. If they are two kinds "
            "of thing, such as users and films, give --bipartite. If they are one, give "
            "--undirected or --directed."
        )


class _Rows:
    """A batch by column, whose rows keep their places in the file when some are dropped."""

    def __init__(self, cells: dict[int, pa.Array], where: Callable[[int], str]) -> None:
        self._cells, self.where = cells, where

    def __getitem__(self, column: int) -> pa.Array:
        return arrow.plain(self._cells[column])

    def encoded(self, column: int) -> pa.DictionaryArray:
        if pa.types.is_dictionary((cells := self._cells[column]).type) and not cells.null_count:
            return cells
        return self[column].cast(arrow.TEXT).dictionary_encode(null_encoding="encode")

    def __len__(self) -> int:
        return len(next(iter(self._cells.values())))

    def drop(self, dropped: np.ndarray) -> None:
        kept, where = np.flatnonzero(~dropped), self.where
        self._cells = {column: _take(cells, kept) for column, cells in self._cells.items()}
        self.where = lambda row: where(int(kept[row]))


def _take(field: Any, rows: np.ndarray) -> Any:
    if isinstance(field, pa.Array):
        return field.take(arrow.to_arrow(rows))
    return None if field is None else field[rows]


def _find_missing(cells: pa.Array, markers: tuple[str, ...]) -> np.ndarray | None:
    """Which cells are null, NaN, blank or a marker; None if none is."""
    if cells.type != arrow.TEXT:
        found = cells.is_null(nan_is_null=True)
    elif cells.null_count or arrow.may_hold(cells, ("", *markers)):
        found = pc.or_(cells.is_null(), pc.is_in(cells, arrow.from_texts(("", *markers))))
    else:
        return None
    return arrow.to_numpy(found) if found.true_count else None


def _filled(cells: pa.Array, value: float, unset: str | None) -> pa.Array:
    """With ``value`` for each cell that its format leaves out."""
    absent = cells.is_null()
    if cells.type == arrow.TEXT:
        absent = pc.or_(absent, pc.is_in(cells, arrow.from_texts(["", unset or ""])))
    filler = arrow.from_texts([f"{value:g}"]).cast(cells.type)[0]
    return pc.if_else(absent, filler, cells) if absent.true_count else cells


def _joined(columns: list[pa.Array]) -> pa.Array:
    """A date and a time of day, as one."""
    if len(columns) == 1:
        return columns[0]
    texts = [column.cast(arrow.TEXT) for column in columns]
    return pc.binary_join_element_wise(*texts, arrow.from_texts([" "])[0])


def _outcomes(rows: _Rows, column: int, *, strict: bool) -> np.ndarray:
    """Unless ``strict``, an unknown word is a success."""
    encoded = rows.encoded(column)
    words = [str(word or "").strip().lower() for word in encoded.dictionary.to_pylist()]
    codes = arrow.to_numpy(encoded.indices)
    if strict and (unknown := set(words) - {"", *OUTCOME_WORDS, *map(str.lower, MISSING_MARKERS)}):
        row = int((codes == words.index(min(unknown))).argmax())
        raise InputError(
            f"{rows.where(row)}: the outcome {min(unknown)[:40]!r} is none of "
            f"{', '.join(OUTCOME_WORDS)}."
        )
    return np.array([OUTCOME_WORDS.get(word, 0) for word in words], np.int8).take(codes)
