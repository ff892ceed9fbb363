"""``grdpg anomalies``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize, time_column
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

_SHOWN_HOSTS = 50


@dataclass(frozen=True, kw_only=True)
class Tests:
    model: Annotated[
        Literal["embedding", "plain", "dirichlet"],
        typer.Option(help="What sets the rate of a new pair."),
    ] = "embedding"
    combiner: Annotated[
        Literal["fisher", "pearson", "george", "edgington", "stouffer", "tippett"],
        typer.Option(help="How a source's p-values are combined."),
    ] = "fisher"
    waiting_time: Annotated[
        bool, typer.Option("--waiting-time", help="Test when an edge formed, not where it went.")
    ] = False
    volume: Annotated[
        bool | None, typer.Option(help="Test the number of new edges. Left out, if embedding.")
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
    new_edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each new edge with its p-value.")
    ] = None,
    seed: Seed = 0,
    *,
    tests: Tests,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Rank hosts by their new edges: rank,source,p_value,…"""
    import numpy as np

    from grdpg_gpu.detection.anomalies import check_tests, read_log
    from grdpg_gpu.readers.lists import read_hosts
    from grdpg_gpu.statistics.p_values import BOUNDS

    check_tests(**vars(tests))
    if bounds and (tests.randomized or tests.combiner not in BOUNDS):
        raise InputError(f"--bounds needs --mid-p, and one of the combiners {', '.join(BOUNDS)}.")
    outputs.check([*inputs.files(), *([truth] if truth else [])], new_edges=new_edges)
    hosts = read_hosts(truth) if truth else None
    log = read_log(inputs.edges, split, inputs.options())
    asked: Any = vars(tests) | {"backend": inputs.backend}
    result = gg.anomalies(log, split, random_state=seed, **asked)
    summary = _summary(log, result)
    if hosts is not None:
        _add_truth(summary, hosts, result)
    ranks, sources, targets, times, log_p = result.edges
    edges = {"rank": ranks, "source": sources, "target": targets, "time": time_column(times, log)}
    more = {new_edges: edges | {"p_value": np.exp(log_p)}} if new_edges else {}
    outputs.write(result.table_columns(bounds=bounds), summary, more=more)


def _summary(log: Any, result: Any) -> Summary:
    n_low, n_new = int((result.p_values < 0.01).sum()), int(result.is_new.sum())
    dimensions = f" in {counted(result.n_components, 'dimension')}" if result.n_components else ""
    return summarize(log, result.backend).add(
        f"Ranked {counted(len(result.sources), 'source')} ({n_new:,} new) by "
        f"{counted(len(result.edges.ranks), 'new edge')} from {log.spell(result.split)}, with the "
        f"{'calibrated ' * result.calibrated}{result.model} model{dimensions}: "
        f"{n_low:,} under p = 0.01.",
        result.notes,
        model=result.model,
        split=result.split,
        n_components=result.n_components,
        calibrated=result.calibrated,
        n_sources=len(result.sources),
        n_new_edges=len(result.edges.ranks),
        top=result.sources[:10],
    )


def _add_truth(summary: Summary, hosts: list[str], result: Any) -> None:
    found = zip(hosts, result.ranks_of(hosts).tolist(), strict=True)
    ranks = {host: rank or None for host, rank in sorted(found, key=lambda x: (not x[1], x[1]))}
    summary.add(f"Ranks of {counted(len(ranks), 'known intruder')}:", truth=ranks)
    for host, rank in list(ranks.items())[:_SHOWN_HOSTS]:
        summary.add(f"  {host}  {rank or 'is never a source in this log'}")
    if len(ranks) > _SHOWN_HOSTS:
        summary.add(f"  and {len(ranks) - _SHOWN_HOSTS:,} more, which --json lists.")
