"""``grdpg report``."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

import grdpg_gpu as gg
from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.options import Clusters, Inputs, Json, Seed, conclude
from grdpg_gpu.cli.summary import counted
from grdpg_gpu.errors import GrdpgError, InputError


def report(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", readable=False, help="The page.")
    ] = Path("report.html"),
    n_clusters: Clusters = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Look for anomalies after this time. Left out, 70%."),
    ] = None,
    seed: Seed = 0,
    json: Json = False,
    *,
    inputs: Inputs,
) -> None:
    """Write one offline page: the spectrum, the clusters in words, and a map to search."""
    from grdpg_gpu.cli.output import check_path, write_all

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {output}: a report is a page, so name it .html.")
    check_path(output, inputs.files())
    if not find_spec("plotly"):
        raise GrdpgError("A report needs Plotly. Install it with `pip install plotly`.")
    log = _read(inputs.for_task("cluster", n_clusters), split)
    from grdpg_gpu.plots.report.analysis import analyze
    from grdpg_gpu.plots.report.page import render

    analysis = analyze(log, n_clusters, split=split, seed=seed, **inputs.options())
    clustering, scree = analysis.clustering, analysis.scree
    summary = summarize(log, clustering.backend)
    title = ", ".join(map(_title, inputs.edges[:3])) + ", …" * (len(inputs.edges) > 3)
    page = render(title, summary.lines, analysis, seed)
    write_all({output: lambda stream: stream.write(page.encode(errors="replace"))})

    values = scree.values[: scree.n_signal]
    summary.add(
        f"Found {counted(clustering.n_clusters, 'cluster')}.",
        clustering.notes,
        n_clusters=clustering.n_clusters,
        eigenvalues=values,
        signature=[(values > 0).sum(), (values < 0).sum()],
    )
    conclude(summary, [output], json)


def _title(path: Path) -> str:
    return "standard input" if path == Path("-") else path.name or str(path)


def _read(inputs: Inputs, split: str | None) -> Any:
    """``Events`` if there are times. A column of times that nobody asked for may be unreadable."""
    from grdpg_gpu.readers.inputs import as_log

    asked = split or inputs.log_options()
    try:
        log = as_log(inputs.edges, split=split, window="auto", **inputs.options())
    except InputError as error:
        if asked or not all(path.is_file() for path in inputs.files()):
            raise
        graph = inputs.read()  # Any other fault is raised again here.
        return replace(graph, notes=(*graph.notes, f"The times were not used. {error}"))
    if split and not isinstance(log, gg.Events):
        raise InputError("--split needs times. Name their column with --time.")
    return log
