"""``grdpg snapshots``."""

from typing import Annotated, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Dimension, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import counted


def snapshots(
    window: Annotated[
        str, typer.Option(metavar="DURATION", help="Such as 1d, 6h, or a number in the log's unit.")
    ],
    n_components: Dimension = None,
    method: Annotated[
        Literal["unfolded", "omnibus"], typer.Option(help="How the windows are joined.")
    ] = "unfolded",
    side: Annotated[
        Literal["source", "target"], typer.Option(help="Whom to follow, if edges have a direction.")
    ] = "source",
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Write each node's position in each window of a log: node,start,moved,x1,…,xd."""
    outputs.check(inputs.files())
    log = gg.read_events(inputs.edges, window=window, **inputs.options())
    result = gg.embed_snapshots(
        log,
        n_components,
        window=window,
        method=method,
        side=side,
        random_state=seed,
        since=inputs.since,
        backend=inputs.backend,
    )
    n_windows, n_nodes, d = result.positions.shape
    from grdpg_gpu.graph.events import time_column

    starts = time_column(result.starts, log.dated).repeat(n_nodes)
    summary = summarize(log, result.backend).add(
        f"Embedded {counted(n_windows, 'window')} in {counted(d, 'dimension')} by the {method} "
        f"method on {result.backend}.",
        result.notes,
        n_windows=n_windows,
        n_components=d,
        eigenvalues=result.eigenvalues,
    )
    outputs.write(result.table_columns() | {"start": starts}, summary)
