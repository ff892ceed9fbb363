"""``grdpg similar``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Backend, Outputs
from grdpg_gpu.cli.summary import Summary, counted


def similar(
    saved: Annotated[
        Path,
        typer.Argument(
            metavar="EMBEDDING",
            readable=False,
            help="What `grdpg features` or `grdpg embed` saved as Parquet.",
        ),
    ],
    node: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this node. It may be repeated.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many for each node.")] = 10,
    side: Annotated[
        Literal["source", "target"], typer.Option(help="Which nodes of a bipartite graph.")
    ] = "source",
    backend: Backend = "auto",
    *,
    outputs: Outputs,
) -> None:
    """Find each node's nearest others in a saved embedding: node,other,similarity."""
    outputs.check([saved])
    embedding = gg.load(saved, backend=backend)
    found = embedding.similar(node, top=top, side=side)
    how = "an exact search" if found.exact else f"a search that finds {found.recall:.1%} of them"
    summary = Summary().add_graph(embedding.graph).add_embedding(embedding)
    summary.add(
        f"Listed {counted(len(found.similarities), 'nearest pair')}, by {how}.",
        found.notes,
        recall=found.recall,
        exact=found.exact,
    )
    outputs.write(found.table_columns(), summary)
