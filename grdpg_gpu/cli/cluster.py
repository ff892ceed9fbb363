"""``grdpg cluster``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.launch import all_processes
from grdpg_gpu.cli.options import Covariates, Dimension, Inputs, Matrix, Outputs, Seed
from grdpg_gpu.cli.preparation import Preparation
from grdpg_gpu.cli.summary import Summary, counted, listed
from grdpg_gpu.errors import InputError


def cluster(
    n_clusters: Annotated[
        int | None,
        typer.Option("-k", min=1, metavar="N", help="How many. Left out, the data decides."),
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(
            metavar="N|all", help="Write another level, from 0 for the coarsest, or add them all."
        ),
    ] = None,
    clusters: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="Also write what each cluster is. A number in place of FILE is taken as -k.",
        ),
    ] = None,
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
    covariates: Covariates = None,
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
    if level not in (None, "all") and not level.removeprefix("-").isdecimal():
        raise InputError(f"--level must be a whole number or 'all', not {level!r}.")
    if str(clusters).isdecimal():
        n_clusters, clusters = int(str(clusters)), None
    inputs = inputs.for_task("cluster" if method == "auto" else "embed", n_components or n_clusters)
    with all_processes([*inputs.log_options(), *preparation.given()]) as comm:
        outputs.check([*inputs.files(), *filter(None, [covariates])], clusters=clusters)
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
            covariates=covariates,
            random_state=seed,
        )
    if level not in (None, "all"):
        result = result.at_level(int(level))
    columns = result.table_columns(all_levels=level == "all", probabilities=probabilities)

    sizes = np.bincount(columns["cluster"] + 1, minlength=result.n_clusters + 1)[1:].tolist()
    summary = Summary().add_graph(graph)
    if result.origin.is_embedding_solved:
        summary.add_embedding(result.embedding)
    if level:
        counts = [result.at_level(i).n_clusters for i in range(len(result.levels))]
        words = f"The levels have {listed(counts, 'd')} clusters; this is level {result.level}."
        summary.add(words, level=result.level, level_sizes=counts)
    summary.add(
        f"Found {counted(result.n_clusters, 'cluster')}, of sizes {listed(sizes, 'd')}.",
        result.notes,
        backend=result.backend,
        n_clusters=result.n_clusters,
        cluster_sizes=sizes,
        n_from_neighbors=result.n_from_neighbors,
        n_unassigned=result.n_unassigned,
    )
    more = {clusters: result.clusters.table_columns()} if clusters else None
    outputs.write(columns, summary, more=more)
