"""Event logs, streamed: memory follows the distinct pairs, and not the rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.interchange import behind_proxy
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.accumulator import EventAccumulator
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.names import look_alikes
from grdpg_gpu.readers.edge_table import EdgeTable
from grdpg_gpu.readers.options import FILE_OPTIONS, ReadOptions, Time
from grdpg_gpu.readers.periods import (
    Cuts,
    Duration,
    GrowingWindows,
    Periods,
    clock_of,
    split_share,
    time_in,
)
from grdpg_gpu.readers.source import Parts, open_edges


def read_events(
    log: Any, *, split: Time | None = None, window: Duration | None = None, **options: Any
) -> Events:
    """Read a table of events, in any order, from files or a data frame.

    Parameters
    ----------
    log
        A path, the parts of one table, a table in memory, or a graph whose edges have times.
    split, window
        A time or a share of the log's span such as ``"70%"``, and a duration such as ``"1d"``. A
        pair's events are summed up separately on each side of the split and in each window, so
        that the log can be cut there. ``window="auto"`` gives days, or less in a short log.
    time
        The column of times, by heading or by position from 1, if it is not headed time.
    time_format
        A ``strptime`` pattern; ``"s"``, ``"ms"``, ``"us"`` or ``"ns"`` for Unix time;
        ``"excel"`` for a spreadsheet's days; or ``"number"``.
    date_order
        ``"dmy"`` or ``"mdy"``, where no date such as 31/01/2024 tells.
    since, until
        Keep the events from ``since`` up to, and not at, ``until``.
    outcome, label
        The column that tells successes from failures and logoffs, and one of any text. A pair's
        events are summed up separately for each. ``outcome=False`` ignores any outcomes.
    options
        Those of ``read_graph``.
    """
    chosen = ReadOptions.of(options)
    cuts = Cuts(chosen.since, chosen.until, split, window)
    if isinstance(log, Events):
        return _obeying(log, chosen, cuts)
    return to_events(
        log if isinstance(log, Graph) else open_edges(behind_proxy(log), chosen), chosen, cuts
    )


def to_events(opened: Parts | Graph, options: ReadOptions, cuts: Cuts) -> Events:
    if isinstance(opened, Graph) or options.time is False:
        raise InputError("This is a whole graph, without times. Give a table of events.")
    return gather_events(EdgeTable(opened, options, cuts, timed=True))


def gather_events(table: EdgeTable) -> Events:
    """Without a column of times, every event is at time 0."""
    periods, share = table.periods, split_share(table.cuts.split)

    def numbering() -> Any:
        return (GrowingWindows(periods.split) if table.cuts.window == "auto" else periods).number

    with EventAccumulator(None if share else numbering()) as sums:
        for batch in table.batches(lambda edges: sums.prepare(*edges)):
            sums.add(batch)
        table.finish()
        if not sums.n_events:
            table.refuse_empty()
        if share:
            start, end = sums.span
            periods = periods._replace(split=start + share * (end - start))
        events = sums.finish(numbering(), directed=table.directed, bipartite=table.bipartite)
    rows, columns = events.records[:2]
    is_unsure = table.may_be_two_kinds and events.nodes.dtype.kind == "i"
    if is_unsure and (events.n_loops or np.isin(rows, columns, kind="table").any()):
        table.refuse_two_kinds()
    if table.declared.undirected_if_mutual and not table.options.has_direction:
        back = events.records._replace(rows=columns, columns=rows)
        events = replace(events, directed=not np.isin(back.keys, events.records.keys).all())
    sides = [events.nodes, events.right_nodes][: 1 + events.bipartite]
    nodes, right_nodes = table.typed_names((events.nodes, events.right_nodes), sides)
    reading = table.reading(*look_alikes(events.nodes))
    return replace(
        events,
        nodes=nodes,
        right_nodes=right_nodes,
        weighted=table.weighted,
        symmetrize=table.symmetrize,
        dated=table.dated,
        time_format=table.clock.format,
        date_order=table.clock.order,
        split=None if table.cuts.split is None else periods.split,
        reading=reading,
        notes=reading.notes,
    )


def _obeying(events: Events, options: ReadOptions, cuts: Cuts) -> Events:
    """The options that can still apply to a log that has been read."""
    read = (
        "format",
        "decimal",
        "source",
        "target",
        "weight",
        "skip_missing",
        "time",
        "outcome",
        "label",
    )
    options.refuse("Events, which have been read", *read, *FILE_OPTIONS)
    if options.has_direction and options.bipartite != events.bipartite:
        raise InputError("Events cannot become bipartite, or stop being so. Read the log again.")
    events = replace(
        events,
        directed=options.is_directed(events.directed),
        symmetrize=options.symmetrize or (None if options.directed else events.symmetrize),
        weighted=events.weighted and options.weight is not False,
        outcomes=None if options.outcome is False else events.outcomes,
        time_format=options.time_format or events.time_format,
        date_order=options.date_order or events.date_order,
    )
    if any(cut is not None for cut in cuts):
        cuts.check(clock_of(events), events.span, events.dated)
        events = events.between(*Periods.of(cuts, clock_of(events))[:2])
    if cuts.split is None or (split_share(cuts.split) and events.split is not None):
        return events
    return replace(events, split=time_in(events, cuts.split, "--split"))
