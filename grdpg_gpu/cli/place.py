"""``grdpg place``."""

from pathlib import Path
from typing import Annotated

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Inputs, Outputs
from grdpg_gpu.cli.summary import Summary, counted


def place(
    saved: Annotated[
        Path,
        typer.Argument(
            metavar="EMBEDDING", readable=False, help="What `grdpg embed -o FILE.parquet` saved."
        ),
    ],
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Place new nodes in a saved embedding, by their edges to known ones: node,x1,…,xd."""
    from dataclasses import replace

    from grdpg_gpu.embedding.tables import length, position_columns
    from grdpg_gpu.embedding.transform import direction_options

    outputs.check([saved, *inputs.files()])
    embedding = gg.load(saved, backend=inputs.backend)
    known = embedding.graph
    direction = direction_options(known, inputs.directed, inputs.bipartite)
    unweighted = inputs.unweighted or (not known.weighted and inputs.weight is None)
    new = replace(inputs, **direction, unweighted=unweighted).read()
    placed = embedding.transform(new)
    n_placed = length(columns := position_columns(placed))
    summary = Summary().add_graph(new).add_embedding(embedding)
    summary.add(f"Placed {counted(n_placed, 'new node')}.", placed.notes, n_placed=n_placed)
    outputs.write(columns, summary)
