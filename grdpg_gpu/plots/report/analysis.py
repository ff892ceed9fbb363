"""Everything that a report finds out about a graph or an event log."""

from typing import Any, NamedTuple

from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.clustering.clusters import cluster
from grdpg_gpu.clustering.overview import Scree, graph_scree
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.plots.report.markup import Html
from grdpg_gpu.readers.inputs import as_graph


class Analysis(NamedTuple):
    graph: Graph
    clustering: Clustering
    scree: Scree
    log_sections: list[Html]


def analyze(
    log: Graph | Events,
    n_clusters: int | None = None,
    *,
    split: str | None = None,
    backend: str | Backend = "auto",
    seed: int = 0,
    **options: Any,
) -> Analysis:
    """``options`` are those that ``log`` was read with."""
    graph, sections = as_graph(log, backend=backend), []
    if isinstance(log, Events):
        from grdpg_gpu.plots.report.events import log_sections

        sections = log_sections(log, split, options, backend=backend, random_state=seed)
    clustering = cluster(graph, n_clusters, backend=backend, random_state=seed)
    scree = graph_scree(clustering.embedding.graph.with_edges(), seed)  # with weights as clustered
    return Analysis(graph, clustering, scree, sections)
