"""``grdpg features``."""

from pathlib import Path
from typing import Annotated

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Covariates, Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary


def features(
    n_components: Annotated[
        int | None,
        typer.Option("-d", "--components", min=1, metavar="N", help="Dimensions. Left out, 128."),
    ] = None,
    covariates: Covariates = None,
    nodes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="A table of nodes that must have a row."),
    ] = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Write rows for machine learning: node,x1,…,xd. As Parquet, that is a saved embedding."""
    outputs.check([*inputs.files(), *filter(None, [covariates, nodes])])
    inputs = inputs.for_task("embed", n_components or 128)
    graph = inputs.read()
    result = gg.features(
        graph,
        n_components,
        covariates=covariates,
        nodes=nodes,
        backend=inputs.backend,
        random_state=seed,
    )
    summary = Summary().add_graph(graph).add_embedding(result)
    outputs.write(result.table_columns(), summary, saving=result)
