"""``grdpg place``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Inputs, Outputs
from grdpg_gpu.cli.summary import Summary, counted, kind_of
from grdpg_gpu.errors import InputError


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

    from grdpg_gpu.embedding.tables import position_columns

    outputs.check([saved, *inputs.files()])
    embedding = gg.load(saved, backend=inputs.backend)
    known = embedding.graph
    if inputs.directed not in (None, known.directed) or inputs.bipartite > known.bipartite:
        raise InputError(
            f"{saved} is of a graph that is {kind_of(known)}. Leave out the direction."
        )
    new = replace(
        inputs,
        directed=None if known.bipartite else known.directed,
        bipartite=known.bipartite,
        unweighted=inputs.unweighted or (not known.weighted and inputs.weight is None),
    ).read()
    new = _on_scale_of(known, new)
    placed = embedding.transform(new)
    columns = position_columns(placed)
    summary = Summary().add_graph(new).add_embedding(embedding)
    n_placed = len(columns["node"])
    notes = list(placed.notes)
    moved: Any = sum(column != 0 for name, column in columns.items() if name[0] in "xy")
    if n_at_origin := int((moved == 0).sum()):
        notes.append(f"At the origin, with no edge to a placed node: {n_at_origin:,}.")
    if known.weighted and not new.weighted:
        notes.append("The embedded graph had weights, and each of these edges weighs 1.")
    summary.add(f"Placed {counted(n_placed, 'new node')}.", notes, n_placed=n_placed)
    outputs.write(columns, summary)


def _on_scale_of(known: Any, new: Any) -> Any:
    """Repeat the ``--reweight`` that the embedded graph's notes record."""
    notes = " ".join(known.notes)
    if "weights by log(1 + weight)" in notes:
        return gg.log_weights(new)
    if "weights by their ranks" in notes and new.weighted and new.to_scipy().max() > 1:
        raise InputError(
            "The embedded weights were ranks, from 0 to 1, and a saved embedding cannot rank new "
            "ones. Give weights on that scale, or embed with --reweight log."
        )
    return new
