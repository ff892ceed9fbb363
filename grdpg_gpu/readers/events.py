"""Event logs, streamed: memory follows the distinct pairs, and not the rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.interchange import behind_proxy
from grdpg_gpu.backends.protocol import Interner
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import Events, Records, spell_time
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.integers import index_integers
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.columns import USUAL_HEADINGS, find_column, simplify
from grdpg_gpu.readers.edges import EdgeRows, first_table, look_alikes, read_tables
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, list_files, shares_of
from grdpg_gpu.readers.formats import logs
from grdpg_gpu.readers.formats.frames import device_frame_head
from grdpg_gpu.readers.formats.logs import MISSING, is_zeek_head, open_log
from grdpg_gpu.readers.inputs import as_graph, as_paths, library_of_frame
from grdpg_gpu.readers.lists import names_as_text
from grdpg_gpu.readers.options import Column, ReadOptions
from grdpg_gpu.readers.paths import OTHER_SUFFIXES, PARQUET_SUFFIXES, has_banner, open_table
from grdpg_gpu.readers.tables import Batch, Table, open_frame
from grdpg_gpu.readers.text.delimited import open_text, split_head
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers
from grdpg_gpu.readers.text.times import Duration, Periods, Time, Times, check_units, to_times

if TYPE_CHECKING:
    from grdpg_gpu.backends.cpu.compiled.tally import Tally

_OTHER_HEADINGS = ("ts", "datetime", "date")


@dataclass(frozen=True, kw_only=True)
class LogOptions(ReadOptions):
    """The keywords of ``read_events``."""

    time: Column | None = None
    since: Time | None = None
    until: Time | None = None
    date_order: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order is dmy or mdy, not {self.date_order!r}.")
        if self.format not in (None, *MISSING):
            raise InputError(f"--format is one of {', '.join(MISSING)}, not {self.format!r}.")

    @property
    def needs_times(self) -> bool:
        return any(x is not None for x in (self.time, self.since, self.until, self.format))


def read_events(
    log: Any,
    *,
    time: Column | None = None,
    since: Time | None = None,
    until: Time | None = None,
    date_order: str | None = None,
    format: str | None = None,
    split: Time | None = None,
    window: Duration | None = None,
    **options: Any,
) -> Events:
    """Read a table of events, in any order, from files or a data frame.

    Parameters
    ----------
    log
        A path, the parts of one table, or a pandas, Polars or Arrow table.
    split, window
        A time, and a duration such as ``"1d"``. A pair's events are summed up separately on each
        side of the split and in each window, so that the log can be cut there.
    time
        The column of times, by heading or by position from 1, if it is not headed time.
    since, until
        Keep the events from ``since`` up to, and not at, ``until``.
    date_order
        ``"dmy"`` or ``"mdy"``, where no date such as 31/01/2024 tells.
    format
        ``"lanl-auth"``, ``"lanl-flows"``, ``"lanl-netflow"``, ``"lanl-redteam"`` or ``"zeek"``.
    options
        Those of ``read_graph``.
    """
    options |= dict(time=time, since=since, until=until, date_order=date_order, format=format)
    return _read(log, split, window, options, required=True)  # type: ignore[return-value]


def as_log(log: Any, *, split: Time | None = None, **options: Any) -> Events | Graph:
    """``read_events`` if the input has times, and otherwise ``as_graph``."""
    return _read(log, split, None, options, required=False)


def _read(
    log: Any, split: Time | None, window: Duration | None, given: dict[str, Any], *, required: bool
) -> Events | Graph:
    options = LogOptions(**given)
    periods = Periods.of(options.since, options.until, split, window, options.date_order)
    required |= options.needs_times
    asked = {"since": options.since, "until": options.until, "split": split, "window": window}
    if isinstance(log, Events):
        check_units(asked, log.span, log.dated)
        return log.between(periods.since, periods.until)
    if (parts := _parts(log, options, required)) is None:
        if required:
            raise InputError("This is a whole graph, without times. Give a table of events.")
        plain = given.keys() & ReadOptions.__annotations__.keys()
        return as_graph(log, **{name: given[name] for name in plain if given[name] is not None})
    name, tables, shares = parts
    first, tables = first_table(tables)
    if isinstance(first, Graph) and not required:
        return first
    if not isinstance(first, Table):
        raise InputError(f"There are no events in {name}.")
    if (time := _time_column(first, options)) is None:
        if required:
            raise InputError(f"{first.name} has no column headed time. Name it with --time.")
        return read_tables(tables, shares, options)  # type: ignore[return-value]
    found = _Log(first, time, options, periods)
    found.add_all(tables, shares)
    return found.to_events(asked)


def _parts(
    log: Any, options: LogOptions, required: bool
) -> tuple[str, Iterator[Any], list[float]] | None:
    """A name, the tables and each one's share of the work. None if this is no table on the host."""
    library = library_of_frame(log := behind_proxy(log))
    if library == "cudf" and not required and _time_column(device_frame_head(log), options) is None:
        return None
    if library:
        frame = log.to_arrow(preserve_index=False) if library == "cudf" else log
        return "the table", iter([open_frame(frame)]), [1.0]
    if not (parts := as_paths(log)):
        return None
    paths = list_files(parts)
    if not options.format and format_suffix(paths[0]) in OTHER_SUFFIXES:
        return None
    tables = (_open(path, options, alone=len(paths) == 1) for path in paths)
    return describe(paths[0]), tables, shares_of(paths)


def _open(path: Path, options: LogOptions, *, alone: bool) -> Table | Graph | None:
    """A pipe can be read only once, so a matrix that is found in place of a table is read here."""
    if not options.format and format_suffix(path) in (*PARQUET_SUFFIXES, *OTHER_SUFFIXES):
        return open_table(path, options)
    head = split_head(TextFile(path, options.encoding))
    if options.format or (options.source is None and is_zeek_head(head)):
        return open_log(head, options.format or "zeek")
    if has_banner(head):
        from grdpg_gpu.readers.formats.matrices import read_matrix_market

        return read_matrix_market(head, options) if alone else open_table(path, options)
    table = open_text(head, options)
    headings = {*USUAL_HEADINGS["time"], *_OTHER_HEADINGS}
    if isinstance(options.time, str) and not options.time.isdecimal():
        headings = {simplify(options.time)}
    if table and headings.intersection(map(simplify, table.doubtful_row or [])):
        return open_text(head, replace(options, header=True))
    return table


def _time_column(table: Table, options: LogOptions) -> int | None:
    found = find_column(table, "time", options.time)
    names = list(map(simplify, table.headings or []))
    others = (names.index(name) for name in _OTHER_HEADINGS if name in names)
    return next(others, None) if found is None else found


def _without(table: Table, column: int) -> Table:
    """The table with one column blank, so that it is taken for nothing else."""
    headings, samples = table.headings and list(table.headings), list(table.samples)
    samples[column] = [""] * len(samples[column])
    if headings:
        headings[column] = ""
    return replace(table, headings=headings, samples=samples)


class _Log(EdgeRows):
    """Keeps a short log's rows, and tallies a long one's."""

    options: LogOptions

    def __init__(self, first: Table, time: int, options: LogOptions, periods: Periods) -> None:
        super().__init__(_without(first, time), options)
        if time in self.columns.used:
            raise InputError("--time must be a column of its own.")
        self.time, self.periods, self.kinds = time, periods, set[tuple[bool, str | None]]()
        self.span = np.inf, -np.inf
        self._batches: list[tuple[Any, ...]] = []
        self._compiled: tuple[Interner, Tally] | None = None
        self._order = options.date_order

    def _add(self, table: Table) -> Iterator[None]:
        time = _time_column(table, self.options) if table.headings else self.time
        if time is None or time >= len(table.samples):
            raise InputError(f"{table.name} lacks the column of times that {self.first.name} has.")
        columns = self._columns_of(_without(table, time))
        time_marks, weight_marks = (
            marks_of([] if at is None else table.samples[at], self.options.decimal, table.delimiter)
            for at in (time, columns.weight)
        )
        # The first rows may settle the order of day and month. Their batch names any fault.
        with suppress(InputError):
            first_times = arrow.from_texts(table.samples[time])
            self._order = self._order or to_times(first_times, str, **time_marks).order
        order = self._order

        def convert(batch: Batch) -> tuple[Any, ...]:
            ends = [names_as_text(names, batch) for names in batch.columns[:2]]
            times = to_times(batch.columns[-1], batch.where, order=order, **time_marks)
            weights = np.ones(len(times.values))
            if columns.weight is not None:
                weights = to_numbers(batch.columns[2], batch.where, **weight_marks)
            codes = self._compiled and [self._compiled[0].find(*arrow.to_bytes(x)) for x in ends]
            return self._directions_in(batch, columns), ends, codes, times, weights

        for directions, *found in table.batches([*columns.used, time], convert):
            self.directions |= directions
            self._keep(*found)
            yield

    def _keep(self, ends: list[pa.Array], codes: Any, times: Times, weights: np.ndarray) -> None:
        if not len(times.values):
            return
        self.n_rows += len(times.values)
        self.kinds.add((times.dated, times.order))
        self.span = min(self.span[0], times.values.min()), max(self.span[1], times.values.max())
        self._batches.append(
            (ends, codes, self.periods.number(times.values), times.values, weights)
        )
        if self.n_rows >= logs.COMPILED_FROM:
            from grdpg_gpu.backends.cpu.compiled.tally import Tally

            self._compiled = self._compiled or (get_backend("cpu").interner(), Tally())
            while self._batches:
                self._tally(*self._compiled, *self._batches.pop(0))

    def _tally(
        self, interner: Interner, tally: "Tally", ends: list[pa.Array], codes: Any, *fields: Any
    ) -> None:
        """``fields`` are periods, times and weights. Names outside the span are not kept."""
        codes = codes or [np.full(len(end), -1, np.int32) for end in ends]
        kept = self.periods.holds(fields[1])
        for end, found in zip(ends, codes, strict=True):
            if len(unseen := np.flatnonzero((found < 0) & kept)):
                found[unseen] = interner.insert(*arrow.to_bytes(end.take(arrow.to_arrow(unseen))))
        tally.add(*(field if kept.all() else field[kept] for field in (*codes, *fields)))

    def _records(self) -> tuple[pa.Array, Records]:
        """Names, and records that point into them."""
        if self._compiled:
            interner, tally = self._compiled
            return arrow.from_bytes(*interner.names()), Records(*tally.totals())
        ends, _, *values = zip(*self._batches, strict=True)
        periods, times, weights = map(np.concatenate, values)
        encoded = pa.concat_arrays(
            [pair[end] for end in (0, 1) for pair in ends]
        ).dictionary_encode()
        rows, columns = arrow.to_numpy(encoded.indices).reshape(2, -1)
        records = Records(rows, columns, times, times, np.ones(len(times), np.int64), weights)
        kept = self.periods.holds(times)
        return encoded.dictionary, records.take(kept).merged(periods[kept])

    def to_events(self, asked: dict[str, Any]) -> Events:
        if not self.n_rows:
            raise InputError(f"There are no events in {self.first.name}.")
        directed, dated = self._settle_direction(), self._check_kinds()
        check_units(asked, self.span, dated)
        names, records = self._records()
        notes = [] if self.first.format == "zeek" else self.notes  # Its comments are its own.
        if self.first.format:
            missing = locate(names, arrow.from_texts([MISSING[self.first.format]]))[0]
            unknown = (records.rows == missing) | (records.columns == missing)
            if n_unknown := records.counts[unknown].sum():
                notes.append(f"Events left out for an unknown host: {n_unknown:,}.")
            records = records.take(~unknown)
        if not len(records.rows):
            start, end = (spell_time(time, dated) for time in self.span)
            raise InputError(
                f"No event of {self.first.name} is left to use. It runs from {start} to {end}: "
                "check --since and --until."
            )
        sides = [index_integers(get_backend("cpu"), end) for end in records[:2]]
        sources, targets = (names.take(arrow.to_arrow(used)) for used, _ in sides)
        records = records._replace(rows=sides[0][1][0], columns=sides[1][1][0])
        events = Events.from_records(
            sources, targets, records, directed=directed, bipartite=self.bipartite
        )
        notes += look_alikes(events.nodes)
        return replace(
            events, weighted=self.columns.weight is not None, dated=dated, notes=tuple(notes)
        )

    def _check_kinds(self) -> bool:
        """Return whether the times are dates."""
        dated, orders = map(set, zip(*self.kinds, strict=True))
        if len(dated) > 1 or orders >= {"dmy", "mdy"}:
            mixture = "numbers and dates" if len(dated) > 1 else "day-first and month-first dates"
            raise InputError(f"The times of {self.first.name} mix {mixture}. Write them one way.")
        return dated == {True}
