"""Event logs, streamed: memory follows the distinct pairs, and not the rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Interner, Tally
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import Events, Records, spell_time
from grdpg_gpu.graph.integers import index_integers
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.columns import find_column, simplify
from grdpg_gpu.readers.edges import EdgeRows, look_alikes
from grdpg_gpu.readers.formats.logs import MISSING
from grdpg_gpu.readers.options import Column, ReadOptions
from grdpg_gpu.readers.tables import Batch, Table
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers
from grdpg_gpu.readers.text.times import Periods, Time, Times, check_units, to_times

OTHER_TIME_HEADINGS = ("ts", "datetime", "date")
COMPILED_FROM = 400_000
"""Fewer rows are read before compiled kernels would have loaded."""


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


def time_column(table: Table, options: LogOptions) -> int | None:
    found = find_column(table, "time", options.time)
    names = list(map(simplify, table.headings or []))
    others = (names.index(name) for name in OTHER_TIME_HEADINGS if name in names)
    return next(others, None) if found is None else found


def _without(table: Table, column: int) -> Table:
    """The table with one column blank, so that it is taken for nothing else."""
    headings, samples = table.headings and list(table.headings), list(table.samples)
    samples[column] = [""] * len(samples[column])
    if headings:
        headings[column] = ""
    return replace(table, headings=headings, samples=samples)


class EventRows(EdgeRows):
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
        time = time_column(table, self.options) if table.headings else self.time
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
            ends = [batch.names(0), batch.names(1)]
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
        if self.n_rows >= COMPILED_FROM:
            backend = get_backend("cpu")
            self._compiled = self._compiled or (backend.interner(), backend.tally())
            while self._batches:
                self._tally(*self._compiled, *self._batches.pop(0))

    def _tally(
        self, interner: Interner, tally: Tally, ends: list[pa.Array], codes: Any, *fields: Any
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
        self._pool(self.comm)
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
