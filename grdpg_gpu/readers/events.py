"""``Events`` from any input that has times."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from grdpg_gpu.backends.interchange import behind_proxy
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.columns import USUAL_HEADINGS, simplify
from grdpg_gpu.readers.edges import first_table, read_tables
from grdpg_gpu.readers.event_rows import OTHER_TIME_HEADINGS, EventRows, LogOptions, time_column
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, list_files, shares_of
from grdpg_gpu.readers.formats.frames import device_frame_head
from grdpg_gpu.readers.formats.logs import is_zeek_head, open_log
from grdpg_gpu.readers.inputs import as_graph, as_paths, library_of_frame
from grdpg_gpu.readers.options import Column, ReadOptions
from grdpg_gpu.readers.paths import OTHER_SUFFIXES, PARQUET_SUFFIXES, has_banner, open_table
from grdpg_gpu.readers.tables import Table, open_frame
from grdpg_gpu.readers.text.delimited import open_text, split_head
from grdpg_gpu.readers.text.times import Duration, Periods, Time, check_units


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
    if (time := time_column(first, options)) is None:
        if required:
            raise InputError(f"{first.name} has no column headed time. Name it with --time.")
        return read_tables(tables, shares, options)  # type: ignore[return-value]
    found = EventRows(first, time, options, periods)
    found.add_all(tables, shares)
    return found.to_events(asked)


def _parts(
    log: Any, options: LogOptions, required: bool
) -> tuple[str, Iterator[Any], list[float]] | None:
    """A name, the tables and each one's share of the work. None if this is no table on the host."""
    library = library_of_frame(log := behind_proxy(log))
    if library == "cudf" and not required and time_column(device_frame_head(log), options) is None:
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
    headings = {*USUAL_HEADINGS["time"], *OTHER_TIME_HEADINGS}
    if isinstance(options.time, str) and not options.time.isdecimal():
        headings = {simplify(options.time)}
    if table and headings.intersection(map(simplify, table.doubtful_row or [])):
        return open_text(head, replace(options, header=True))
    return table
