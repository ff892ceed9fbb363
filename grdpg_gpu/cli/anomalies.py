"""``grdpg anomalies``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize, time_column
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

_SHOWN_EDGES = 3
_SHOWN_HOSTS = 50


def anomalies(
    split: Annotated[
        str, typer.Option(metavar="TIME", help="Learn before this time, or such as 70%.")
    ],
    model: Annotated[
        Literal["embedding", "plain", "dirichlet"],
        typer.Option(help="What sets the rate of a new pair."),
    ] = "embedding",
    combiner: Annotated[
        Literal["fisher", "pearson", "george", "edgington", "stouffer", "tippett"],
        typer.Option(help="How a source's p-values are combined."),
    ] = "fisher",
    waiting_time: Annotated[
        bool, typer.Option("--waiting-time", help="Test when an edge formed, not where it went.")
    ] = False,
    volume: Annotated[
        bool | None, typer.Option(help="Test the number of new edges. Left out, if embedding.")
    ] = None,
    calibrate: Annotated[
        bool | None, typer.Option(help="Correct the p-values. Left out, unless plain.")
    ] = None,
    randomized: Annotated[
        bool, typer.Option("--randomized/--mid-p", help="How ties between targets are broken.")
    ] = False,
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
    n_components: Dimension = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Rank hosts by their new edges: rank,source,p_value,…"""
    from grdpg_gpu.detection.anomalies import check_tests, directed_by_default
    from grdpg_gpu.readers.lists import read_hosts
    from grdpg_gpu.statistics.p_values import BOUNDS

    check_tests(model, combiner, bool(waiting_time or volume), n_components)
    if bounds and (randomized or combiner not in BOUNDS):
        raise InputError(f"--bounds needs --mid-p, and one of the combiners {', '.join(BOUNDS)}.")
    outputs.check([*inputs.files(), *([truth] if truth else [])], new_edges=new_edges)
    hosts = read_hosts(truth, inputs.encoding) if truth else None
    log = gg.read_events(inputs.edges, split=split, **directed_by_default(inputs.options()))
    result = gg.anomalies(
        log,
        split,
        model=model,
        combiner=combiner,
        waiting_time=waiting_time,
        volume=volume,
        calibrate=calibrate,
        randomized=randomized,
        n_components=n_components,
        backend=inputs.backend,
        random_state=seed,
        date_order=inputs.date_order,
    )
    summary = _summary(log, result)
    if hosts is not None:
        _add_truth(summary, hosts, result)
    more = {new_edges: _edge_columns(result.edges, log)} if new_edges else {}
    outputs.write(_host_columns(result, bounds), summary, more=more)


def _host_columns(result: Any, bounds: bool) -> dict[str, Any]:
    import numpy as np

    columns = result.table_columns()
    if "expected" in columns:
        columns["expected"] = columns["expected"].round(2)
    if bounds:
        columns["log10_p_bound"] = result.log_p_bounds / np.log(10)
        columns["new_host"] = columns.pop("new_host")
    # Each host's edges start with its most surprising.
    text, starts = np.dtypes.StringDType(), np.cumsum(result.n_new_edges) - result.n_new_edges
    reasons = np.zeros(len(starts), text)
    for place in range(_SHOWN_EDGES):
        has = result.n_new_edges > place
        at = starts[has] + place
        p = np.strings.mod(" (p=%.2g)", np.exp(result.edges.log_p_values[at])).astype(text)
        reasons[has] += " | " * (place > 0) + result.edges.targets[at].astype(text) + p
    return columns | {"most_surprising": reasons}


def _edge_columns(edges: Any, log: Any) -> dict[str, Any]:
    import numpy as np

    return {
        "rank": edges.ranks,
        "source": edges.sources,
        "target": edges.targets,
        "time": time_column(edges.times, log),
        "p_value": np.exp(edges.log_p_values),
    }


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
