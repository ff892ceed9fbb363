"""``grdpg report``."""

from pathlib import Path
from typing import Annotated

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Clusters, Inputs, Json, Seed, conclude
from grdpg_gpu.cli.summary import counted
from grdpg_gpu.errors import InputError


def report(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", readable=False, help="The page.")
    ] = Path("report.html"),
    n_clusters: Clusters = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Look for anomalies after this time. Left out, 70%."),
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Left out, the file and its folder.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
    *,
    inputs: Inputs,
) -> None:
    """Write one offline page: what was found, who is where, a map and any alerts."""
    from grdpg_gpu.cli.output import check_path, write_all

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {output}: a report is a page, so name it .html.")
    check_path(output, inputs.files())
    page = gg.report(
        inputs.edges, n_clusters, split=split, title=title, random_state=seed, **inputs.options()
    )
    write_all({output: lambda stream: stream.write(page.html.encode(errors="replace"))})

    clustering, values = page.clustering, page.eigenvalues
    summary = summarize(page.input, clustering.backend).add(
        f"Found {counted(clustering.n_clusters, 'cluster')}.",
        clustering.notes,
        n_clusters=clustering.n_clusters,
        eigenvalues=values,
        signature=[(values > 0).sum(), (values < 0).sum()],
    )
    conclude(summary, [output], json)
