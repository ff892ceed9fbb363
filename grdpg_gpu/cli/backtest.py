"""``grdpg backtest``."""

from pathlib import Path
from typing import Annotated

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.alerts import DailyModel, Ignore, Period, Window
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import counted

_THRESHOLDS = (0.01, 0.001, 0.0001, 0.00001)


def backtest(
    split: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start then. Left out, after 7 periods.")
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Attackers, with or without times."),
    ] = None,
    threshold: Annotated[float, typer.Option(metavar="P", help="What counts as an alert.")] = 0.01,
    top: Annotated[int, typer.Option(min=1, metavar="K", help="How many are read a day.")] = 5,
    ignore: Ignore = None,
    period: Period = None,
    window: Window = None,
    model: DailyModel = None,
    n_components: Dimension = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Replay a log day by day, as watch would: start,sources,alerts,…"""
    from grdpg_gpu.detection.state.batches import read_log

    outputs.check([*inputs.files(), *filter(None, [truth, ignore])])
    log = read_log(inputs.edges, inputs.options(), window=period or "auto")
    result = gg.backtest(
        log,
        split,
        truth=truth,
        threshold=threshold,
        top=top,
        ignore=ignore,
        period=period,
        window=window,
        model=model or "embedding",
        n_components=n_components,
        backend=inputs.backend,
        random_state=seed,
    )
    columns = result.table_columns()
    rates = {p: result.alerts_per_period(p) for p in sorted({threshold, *_THRESHOLDS})[::-1]}
    summary = summarize(log, result.backend).add(
        f"Scored {counted(len(columns['start']), 'period')}. Alerts in each, on average: "
        f"{', '.join(f'{rate:,.1f} under {p:g}' for p, rate in rates.items())}.",
        n_periods=len(columns["start"]),
        alerts_per_period={f"{p:g}": rate for p, rate in rates.items()},
    )
    if result.is_attacker is not None:
        hits = [float(result.hits(by_rule=by_rule).sum()) for by_rule in (False, True)]
        precisions = [result.average_precision(by_rule=by_rule) for by_rule in (False, True)]
        summary.add(
            f"Of {counted(int(result.is_attacker.sum()), 'attacker')}, counted in each period, "
            f"{hits[0]:.4g} are in the top {top}, at an average precision of {precisions[0]:.3f}. "
            f"The rule of new partners over old ones gives {hits[1]:.4g} and {precisions[1]:.3f}. "
            f"Of the other sources, {result.false_alarm_rate:.1%} alert.",
            n_attackers=int(result.is_attacker.sum()),
            hits=hits[0],
            rule_hits=hits[1],
            average_precision=precisions[0],
            rule_average_precision=precisions[1],
            false_alarm_rate=result.false_alarm_rate,
        )
    outputs.write(columns, summary)
