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
    from grdpg_gpu.embedding.tables import length, position_columns
    from grdpg_gpu.embedding.transform import read_new_edges

    outputs.check([saved, *inputs.files()])
    embedding = gg.load(saved, backend=inputs.backend)
    new = read_new_edges(embedding.graph, inputs.edges, inputs.options())
    placed = embedding.transform(new)
    n_placed = length(columns := position_columns(placed))
    summary = Summary().add_graph(new).add_embedding(embedding)
    summary.add(f"Placed {counted(n_placed, 'new node')}.", placed.notes, n_placed=n_placed)
    outputs.write(columns, summary)
