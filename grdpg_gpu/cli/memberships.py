"""``grdpg memberships``."""

from typing import Annotated

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.options import Inputs, Outputs, Seed
from grdpg_gpu.cli.summary import Summary, counted, listed


def memberships(
    n_blocks: Annotated[
        int | None,
        typer.Option(
            "-k", "--blocks", min=1, max=20, metavar="N", help="Left out, the data decides."
        ),
    ] = None,
    degree_correction: Annotated[
        bool | None,
        typer.Option(
            "--degree-correction/--no-degree-correction",
            help="Give each node its own level of activity. Left out, the data decides.",
        ),
    ] = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
) -> None:
    """Write each node's mixture of blocks: node,m1,…,mk. EDGES may be a saved embedding."""
    outputs.check(inputs.files())
    source = inputs.saved() or inputs.for_task("embed", n_blocks).read()
    backend = "auto" if isinstance(source, gg.Embedding) else inputs.backend
    result = gg.memberships(
        source, n_blocks, degree_correction=degree_correction, backend=backend, random_state=seed
    )
    shares = result.weights.mean(axis=0, dtype="float64").tolist()
    corrected = result.degree_factors is not None
    summary = Summary().add_graph(result.embedding.graph).add_embedding(result.embedding)
    summary.add(
        f"Found {counted(len(shares), 'block')} {'with' if corrected else 'without'} degree "
        f"correction, of shares {listed(shares, '.3f')}.",
        result.notes,
        n_blocks=len(shares),
        block_shares=shares,
        block_matrix=result.block_matrix,
        degree_correction=corrected,
        n_unreached=result.n_unreached,
    )
    outputs.write(result.table_columns(), summary)
