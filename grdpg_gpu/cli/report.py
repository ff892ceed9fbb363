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

_LINKS_A_SOURCE = 3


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
    from grdpg_gpu.clustering.overview import graph_scree
    from grdpg_gpu.plots.report.page import render

    graph, more = log, []
    if isinstance(log, gg.Events):
        graph = log.to_graph(symmetrize=inputs.symmetrize, backend=inputs.backend)
        more = _timed_sections(log, inputs, split, seed)
    clustering = gg.cluster(graph, n_clusters, backend=inputs.backend, random_state=seed)
    scree = graph_scree(clustering.embedding.graph, seed)  # with the weights as clustered
    summary = summarize(log, clustering.backend)
    title = ", ".join(map(_title, inputs.edges[:3])) + ", …" * (len(inputs.edges) > 3)
    page = render(title, summary.lines, graph, clustering, scree, more, seed)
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
    from grdpg_gpu.readers.events import as_log

    asked = split or inputs.log_options() or inputs.date_order
    try:
        log = as_log(inputs.edges, split=split, **inputs.options())
    except InputError as error:
        if asked or not all(path.is_file() for path in inputs.files()):
            raise
        graph = inputs.read()  # Any other fault is raised again here.
        return replace(graph, notes=(*graph.notes, f"The times were not used. {error}"))
    if split and not isinstance(log, gg.Events):
        raise InputError("--split needs times. Name their column with --time.")
    return log


def _timed_sections(log: Any, inputs: Inputs, split: str | None, seed: int) -> list[Any]:
    """A log that is too short for a section gets a sentence in its place."""
    from grdpg_gpu.plots.report import timed

    shared: dict[str, Any] = {"backend": inputs.backend, "random_state": seed}
    undecided = inputs.directed is None and not (inputs.symmetrize or log.bipartite)
    arcs = replace(log, directed=True) if undecided else log  # as `grdpg anomalies` reads it
    try:
        found = gg.anomalies(arcs, split or "70%", date_order=inputs.date_order, **shared)
        anomalies = timed.anomalies_section(found, log)
    except InputError as error:
        if split:
            raise
        anomalies = timed.missing_section("anomalies", "Anomalies", str(error))
    try:
        links = timed.links_section(gg.links(log, top=_LINKS_A_SOURCE, **shared), log)
    except InputError as error:
        links = timed.missing_section("links", "Likely links", str(error))
    return [links, anomalies]
