"""``grdpg cluster``."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.launch import all_processes
from grdpg_gpu.cli.options import Clusters, Dimension, Inputs, Matrix, Outputs, Seed
from grdpg_gpu.cli.preparation import Preparation
from grdpg_gpu.cli.summary import Summary, counted, listed
from grdpg_gpu.errors import InputError


def cluster(
    n_clusters: Clusters = None,
    method: Annotated[
        Literal["auto", "kmeans", "gmm"],
        typer.Option(help="The default recipe, plain k-means, or a Gaussian mixture."),
    ] = "auto",
    n_components: Dimension = None,
    matrix: Annotated[
        Matrix | None, typer.Option(help="The matrix to embed. Left out, the method's own.")
    ] = None,
    kmeans: Annotated[Literal["native", "cuml"], typer.Option(help="Whose k-means.")] = "native",
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="With gmm, add a column for each cluster.")
    ] = False,
    seed: Seed = 0,
    *,
    outputs: Outputs,
    inputs: Inputs,
    preparation: Preparation,
) -> None:
    """Write each node's cluster: node,cluster."""
    import numpy as np

    if probabilities and method != "gmm":
        raise InputError("--probabilities needs --method gmm.")
    inputs = inputs.for_task("cluster" if method == "auto" else "embed", n_components or n_clusters)
    with all_processes([*inputs.log_options(), *preparation.given()]) as comm:
        outputs.check(inputs.files())
        saved = inputs.saved()
        if saved and preparation != Preparation():
            raise InputError(
                "A saved embedding is clustered as it is. Give the graph to change it."
            )
        graph = saved.graph if saved else preparation.apply(inputs.read(comm))
        result = gg.cluster(
            saved or graph,
            n_clusters,
            method=method,
            n_components=n_components,
            matrix=matrix,
            kmeans=kmeans,
            backend=inputs.backend,
            random_state=seed,
        )
    shown = (
        result if probabilities else replace(result, probabilities=None, right_probabilities=None)
    )
    columns = shown.table_columns()

    sizes = np.bincount(columns["cluster"] + 1, minlength=result.n_clusters + 1)[1:].tolist()
    summary = Summary().add_graph(graph).add_embedding(result.embedding)
    summary.add(
        f"Found {counted(result.n_clusters, 'cluster')}, of sizes {listed(sizes, 'd')}.",
        result.notes,
        backend=result.backend,
        n_clusters=result.n_clusters,
        cluster_sizes=sizes,
        n_from_neighbors=result.n_from_neighbors,
        n_unassigned=result.n_unassigned,
    )
    outputs.write(columns, summary)
