"""``grdpg embed``."""

from typing import Annotated, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.launch import all_processes
from grdpg_gpu.cli.options import Covariates, Dimension, Inputs, Matrix, Outputs, Seed
from grdpg_gpu.cli.preparation import Preparation
from grdpg_gpu.cli.summary import Summary


def embed(
    n_components: Dimension = None,
    matrix: Annotated[Matrix, typer.Option(help="The matrix to decompose.")] = "adjacency",
    order: Annotated[
        Literal["magnitude", "largest", "smallest"] | None,
        typer.Option(help="Which eigenvalues. Left out: smallest of a Laplacian, else magnitude."),
    ] = None,
    dimension: Annotated[
        Literal["noise-edge", "elbow", "cross-validation"],
        typer.Option(help="The rule that chooses d when -d is left out."),
    ] = "noise-edge",
    tau: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="X", help="Of the regularized matrix. Left out, the mean degree."
        ),
    ] = None,
    scaled: Annotated[
        bool | None,
        typer.Option(
            "--scaled/--unscaled",
            help="Scale by the roots of the eigenvalues. Left out, all but a Laplacian's are.",
        ),
    ] = None,
    tol: Annotated[
        float, typer.Option(metavar="X", help="The relative residual of each pair.")
    ] = 1e-4,
    dtype: Annotated[
        Literal["float32", "float64"], typer.Option(help="Of the output.")
    ] = "float32",
    errors: Annotated[
        bool, typer.Option("--errors", help="Add each coordinate's standard error: se1,…,sed.")
    ] = False,
    covariates: Covariates = None,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
    preparation: Preparation,
) -> None:
    """Write each node's position: node,x1,…,xd. As Parquet, that is a saved embedding."""
    from grdpg_gpu.embedding.tables import numbered, position_columns

    inputs = inputs.for_task("embed", n_components)
    with all_processes([*inputs.log_options(), *preparation.given()]) as comm:
        outputs.check([*inputs.files(), *filter(None, [covariates])])
        graph = preparation.apply(inputs.read(comm))
        if errors:
            from grdpg_gpu.statistics.alignment import check_undirected
            from grdpg_gpu.statistics.covariances import check_covered

            check_undirected("--errors", graph)
            check_covered("--errors", matrix, order, graph.weighted, n_components)
        result = gg.embed(
            graph,
            n_components,
            matrix=matrix,
            order=order,
            dimension=dimension,
            tau=tau,
            scaled=scaled,
            tol=tol,
            dtype=dtype,
            covariates=covariates,
            backend=inputs.backend,
            random_state=seed,
        )
    summary = Summary().add_graph(graph).add_embedding(result)
    del graph  # Frees this process's share of the edges, which the result does not keep.
    more = numbered("se", gg.standard_errors(result)) if errors else {}
    outputs.write(position_columns(result, **more), summary, saving=result)
