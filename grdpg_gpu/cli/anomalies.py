"""``grdpg anomalies``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.alerts import Alerts, summarize_ranks
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

_SHOWN_HOSTS = 50


@dataclass(frozen=True, kw_only=True)
class Tests:
    model: Annotated[
        Literal["embedding", "popularity", "plain", "dirichlet"],
        typer.Option(help="The last two test new edges alone."),
    ] = "embedding"
    combiner: Annotated[
        Literal["fisher", "pearson", "george", "edgington", "stouffer", "tippett"],
        typer.Option(help="How the p-values of a source's edges are combined."),
    ] = "fisher"
    waiting_time: Annotated[
        bool, typer.Option("--waiting-time", help="Test when an edge formed, not where it went.")
    ] = False
    volume: Annotated[
        bool | None, typer.Option(help="Test the number of new edges. Left out, as the model does.")
    ] = None
    calibrate: Annotated[
        bool | None, typer.Option(help="Correct the p-values. Left out, unless plain.")
    ] = None
    randomized: Annotated[
        bool, typer.Option("--randomized/--mid-p", help="How ties between targets are broken.")
    ] = False
    n_components: Dimension = None


def anomalies(
    split: Annotated[str, typer.Option(metavar="TIME", help="Learn before then, or such as 70%.")],
    bounds: Annotated[
        bool, typer.Option("--bounds", help="Add the bound on the edges' combined mid-p values.")
    ] = False,
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Known intruders: print their ranks."),
    ] = None,
    seed: Seed = 0,
    *,
    tests: Tests,
    alerts: Alerts,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Rank the hosts of a log after a time: rank,source,p_value,…"""
    from grdpg_gpu.detection.ignore import as_entries
    from grdpg_gpu.detection.result import check_cut
    from grdpg_gpu.detection.scoring.settings import Settings
    from grdpg_gpu.detection.state.batches import read_log
    from grdpg_gpu.detection.watch import allowance
    from grdpg_gpu.readers.lists import read_hosts
    from grdpg_gpu.statistics.p_values import BOUNDS

    check_cut(alerts.threshold, alerts.budget)
    if (settings := Settings(**vars(tests))).is_plain and alerts.targets:
        raise InputError(
            f"The {tests.model} model ranks no targets. Leave out --model or --targets."
        )
    if bounds and (tests.randomized or tests.combiner not in BOUNDS):
        raise InputError(f"--bounds needs --mid-p, and one of the combiners {', '.join(BOUNDS)}.")
    outputs.check([*inputs.files(), *filter(None, [truth, alerts.ignore])], **alerts.paths)
    hosts, ignore = read_hosts(truth) if truth else None, as_entries(alerts.ignore)
    window = "auto" if settings.holds_out else None
    log = read_log(inputs.edges, inputs.options(), split=split, window=window)
    result = gg.anomalies(
        log, split, ignore=ignore, backend=inputs.backend, random_state=seed, **vars(tests)
    )
    summary = summarize_ranks(log, result)
    if hosts is not None:
        _add_truth(summary, hosts, result)
    shown = result.alerts(alerts.threshold, allowance(alerts.budget, log, result))
    outputs.write(shown.table_columns(bounds=bounds), summary, more=alerts.tables(shown))


def _add_truth(summary: Summary, hosts: list[str], result: Any) -> None:
    found = zip(hosts, result.ranks_of(hosts).tolist(), strict=True)
    ranks = {host: rank or None for host, rank in sorted(found, key=lambda x: (not x[1], x[1]))}
    summary.add(f"Ranks of {counted(len(ranks), 'known intruder')}:", truth=ranks)
    for host, rank in list(ranks.items())[:_SHOWN_HOSTS]:
        summary.add(f"  {host}  {rank or 'is never a source in this log'}")
    if len(ranks) > _SHOWN_HOSTS:
        summary.add(f"  and {len(ranks) - _SHOWN_HOSTS:,} more, which --json lists.")
