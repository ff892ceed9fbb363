"""``report``: puts the page together."""

import base64
import html
import io
import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from grdpg_gpu import __version__
from grdpg_gpu.atomic import replacing
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.clustering import overview
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.embedding.dimension import MAX_DIMENSION
from grdpg_gpu.errors import GrdpgError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.plots import charts
from grdpg_gpu.plots.report import descriptions, events, islands
from grdpg_gpu.plots.report.analysis import Analysis, analyze, paths_in
from grdpg_gpu.plots.report.node_data import MOST_DETAILED, Nodes, numbers_among
from grdpg_gpu.plots.style import GREY, colors
from grdpg_gpu.prediction.task import Links
from grdpg_gpu.readers.options import Time

_MOST_PICTURED = 256  # clusters, in the block matrix
_N_COLORS = 64
_N_NAMED = 3

_DRAWING = threading.Lock()  # Matplotlib's settings are shared by all threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_DRAWING.acquire, after_in_parent=_DRAWING.release, after_in_child=_DRAWING.release
    )


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A page, which a notebook shows, and the results on it."""

    html: str
    title: str
    input: Graph | Events
    """What was read: ``Events`` if it has times."""
    clustering: Clustering
    anomalies: Anomalies | None
    eigenvalues: np.ndarray
    """Those that stand out of the noise."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page, whole or not at all."""
        with replacing(Path(path)) as stream:
            stream.write(self.html.encode(errors="replace"))

    def __repr__(self) -> str:
        return f"<Report: {self.title}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="{html.escape(self.title)}" srcdoc="{html.escape(self.html)}" '
            'sandbox="allow-scripts allow-downloads" style="width:100%;height:50rem;border:0">'
            "</iframe>"
        )


def report(
    graph: Any,
    n_clusters: int | None = None,
    *,
    split: Time | None = None,
    title: str | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Report:
    """Make one offline page: what was found, who is in which cluster, a map and any alerts.

    Parameters
    ----------
    graph
        Anything that ``read_graph`` or ``read_events`` takes, with their ``options``.
    n_clusters
        K; chosen from the data if left out.
    split
        In a log with times, alerts are sought after this one.
    title
        Left out, the file's name and the graph's size.
    """
    try:
        import jinja2
    except ImportError as error:
        raise GrdpgError("A report needs Jinja. Install it with `pip install jinja2`.") from error
    backend = for_task(backend, "cluster", n_clusters)
    analysis = analyze(graph, n_clusters, split, backend, random_state, options)
    title = title or _title(paths_in(graph), analysis.graph)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,.0f}".format, "counted": descriptions.counted}
    templates.policies["json.dumps_function"] = partial(json.dumps, default=lambda x: x.tolist())
    page = templates.get_template("page.html").render(_contents(analysis), title=title)
    anomalies = analysis.anomalies if isinstance(analysis.anomalies, Anomalies) else None
    eigenvalues = analysis.scree.values[: analysis.scree.n_signal]
    return Report(page, title, analysis.log, analysis.clustering, anomalies, eigenvalues)


def _title(paths: list[Path], graph: Graph) -> str:
    """The sizes tell files of one name apart. A folder's name may be private, so it is left out."""
    counts = (graph.n_nodes, "node"), (graph.n_edges, "edge")
    size = " and ".join(descriptions.counted(*count) for count in counts)
    if not paths or paths == [Path("-")]:
        return f"A graph of {size}"
    others = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    return f"{paths[0].name}{others}: {size}"


def _contents(analysis: Analysis) -> dict[str, Any]:
    """What the template needs. Its scripts read ``facts`` and ``packed``."""
    log, graph, clustering = analysis.log, analysis.graph, analysis.clustering
    nodes, alerts, links, span = Nodes(analysis), None, [], None
    if isinstance(log, Events):
        span = [events.when(log, time) for time in log.span]
        if isinstance(analysis.anomalies, Anomalies):
            alerts = events.describe_alerts(analysis.anomalies, log, nodes)
        if isinstance(analysis.links, Links):
            links = events.describe_links(analysis.links, log, nodes)
    hubs = np.argsort(-nodes.degrees, kind="stable")[:_N_NAMED]
    alerted = alerts["nodes"] if alerts else np.zeros(0, int)
    mentioned = np.array([*hubs, *alerted[alerted >= 0], *(x for row in links for x in row[:2])])
    packed, kept, facts = nodes.pack(mentioned)

    def named(node: int) -> dict[str, Any]:
        return {"name": nodes.names[node].as_py(), "number": int(np.searchsorted(kept, node))}

    facts |= {
        "frame": [islands.WIDTH, islands.HEIGHT],
        "colors": list(map(to_hex, colors(_N_COLORS))),
        "grey": GREY,
        "bipartite": graph.bipartite,
        "level": analysis.levels.index(clustering),
        "levels": list(map(_clusters, analysis.levels)),
        "alerts": alerts and alerts | {"nodes": numbers_among(kept, alerted)},
    }
    spectrum = " ".join(descriptions.describe_spectrum(analysis.scree))
    return _mixing(analysis) | {
        "version": __version__,
        "analysis": analysis,
        "graph": graph,
        "span": span,
        "alerts": alerts,
        "links": [(named(source), named(target), chance) for source, target, chance in links],
        "hubs": list(map(named, hubs)),
        "degrees": {"median": np.median(nodes.degrees), "most": int(nodes.degrees.max())},
        "groups": descriptions.describe_clusters(clustering.clusters),
        "spectrum": spectrum,
        "scree": _picture(partial(charts.scree, analysis.scree), (7.5, 3.5)),
        "n_kept": len(kept),
        "n_detailed": MOST_DETAILED,
        "facts": facts,
        "packed": packed,
    }


def _clusters(clustering: Clustering) -> dict[str, Any]:
    table = clustering.clusters
    sources = overview.node_labels(clustering)[: len(clustering.nodes)]
    return {
        "sizes": table.sizes,
        "sources": np.bincount(sources + 1, minlength=len(table.sizes) + 1)[1:],
        "habits": descriptions.habits(table),
        "inside": list(map(descriptions.percent, table.inside_shares)),
        "partners": table.partners,
        "shares": [list(map(descriptions.percent, shares)) for shares in table.partner_shares],
    }


def _mixing(analysis: Analysis) -> dict[str, Any]:
    graph, clustering, k = analysis.graph, analysis.clustering, analysis.clustering.n_clusters
    notes = list(clustering.notes)
    if k > max(analysis.scree.n_signal, 1) < MAX_DIMENSION and not clustering.origin.is_finest:
        notes.append(
            f"The spectrum shows fewer than {k:,} clusters, so some may follow chance: even a "
            "random graph can be cut into clusters that seem to keep to themselves."
        )
    if graph.has_negative_weights:
        notes.append("The shares count the edges of positive weight.")
    if not 1 < k <= _MOST_PICTURED:
        return {"cluster_notes": notes, "attractions": [], "block_matrix": None}
    mixing = overview.mixing(graph, clustering)
    return {
        "cluster_notes": notes,
        "attractions": descriptions.Attractions(graph, mixing).sentences(),
        "block_matrix": _picture(partial(charts.block_matrix, mixing), (5.6, 4.4)),
    }


def _picture(draw: Callable[..., Any], size: tuple[float, float]) -> str:
    """The address of what ``draw(ax=…)`` plots, whatever the user's Matplotlib settings are."""
    with _DRAWING, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams["svg.hashsalt"] = "grdpg"  # or each run has other identifiers
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
