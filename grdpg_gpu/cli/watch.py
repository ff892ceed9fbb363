"""``grdpg watch``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from grdpg_gpu.cli.alerts import Alerts, DailyModel, Period, Window, summarize_ranks
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, conclude
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError


def watch(
    state: Annotated[
        Path, typer.Option(metavar="PATH", readable=False, help="Where what was learned is kept.")
    ],
    period: Period = None,
    window: Window = None,
    model: DailyModel = None,
    n_components: Dimension = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Left out, 0.")] = None,
    *,
    alerts: Alerts,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Score new events and then learn them, from cron: rank,source,p_value,…"""
    from grdpg_gpu.cli.output import whole_table
    from grdpg_gpu.detection.watch import watch
    from grdpg_gpu.embedding.tables import as_table

    outputs.check([*inputs.files(), *filter(None, [alerts.ignore])], **alerts.paths)
    if state.resolve() in [
        path.resolve() for path in (outputs.path, *alerts.paths.values()) if path
    ]:
        raise InputError("--state needs a file of its own.")
    asked = {"period": period, "window": window, "model": model, "n_components": n_components}
    settings = {k: v for k, v in (asked | {"random_state": seed}).items() if v is not None}
    cut: Any = {"threshold": alerts.threshold, "budget": alerts.budget, "ignore": alerts.ignore}
    with watch(inputs.edges, state, settings=settings, **cut, **inputs.options()) as run:
        summary, shown = _summary(run), run.shown
        if alerts.targets and shown.targets is None:
            raise InputError("The plain model ranks no targets. Leave out --targets.")
        if outputs.json and not outputs.path:  # The table is not written, so this has the alerts.
            summary.facts["alerts"] = as_table(run.alerts.table_columns()).to_pylist()
        written = []
        if len(run.ranked.sources) or not (outputs.path and outputs.path.is_file()):
            written = outputs.send(
                whole_table(shown.table_columns(), outputs.path), alerts.tables(shown)
            )
        else:
            summary.add(f"Left {outputs.path} as it was, so that its alerts are not lost.")
        conclude(summary, written, outputs.json)


def _summary(run: Any) -> Summary:
    detector, activity = run.detector, run.detector.state.activity
    if len(run.ranked.sources):
        summary = summarize_ranks(run.log, run.ranked)
    else:
        reason = "This is the first run" if run.is_first else "No event is new"
        summary = summarize(run.log, run.ranked.backend)
        summary.add(f"{reason}, so there is nothing to score.", n_sources=0, n_alerts=0)
    start, end = map(run.log.spell, activity.span)
    return summary.add(
        f"The state has {counted(detector.n_events, 'event')} on "
        f"{counted(len(activity.keys) // (1 + activity.symmetric), 'pair')}, in "
        f"{counted(len(activity.periods), 'period')} from {start} to {end}.",
        detector.notes,
        first_run=run.is_first,
        n_state_events=detector.n_events,
        n_periods=len(activity.periods),
    )
