"""Everything that a report finds out about a graph or an event log."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from grdpg_gpu.atomic import is_stream
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.clustering.clusters import MAX_CLUSTERS, cluster
from grdpg_gpu.clustering.overview import Scree, graph_scree
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.detection.anomalies import anomalies
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.embedding.learning.features import features
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.links import links
from grdpg_gpu.prediction.task import Links
from grdpg_gpu.readers.inputs import as_graph, as_log
from grdpg_gpu.readers.options import TIME_OPTIONS, ReadOptions, Time

_LINKS_A_SOURCE = 3
_N_FEATURES = 32
_MOST_ENTRIES_FOR_FEATURES = 2_000_000  # Beyond it, the clustering's own embedding serves.


class Analysis(NamedTuple):
    log: Events | Graph
    graph: Graph
    clustering: Clustering
    levels: list[Clustering]
    """From coarse to fine, with ``clustering`` among them."""
    embedding: Embedding
    """Which says what nodes are alike."""
    scree: Scree
    anomalies: Anomalies | str | None
    """Or why the log gives none. None without times."""
    links: Links | str | None
    seed: int


def analyze(
    source: Any,
    n_clusters: int | None,
    split: Time | None,
    backend: str | Backend,
    seed: int,
    options: dict[str, Any],
) -> Analysis:
    log = _read(source, split, options | {"backend": backend})
    graph = as_graph(log, backend=backend)
    shared: dict[str, Any] = {"backend": graph.backend, "random_state": seed}
    unusual: Anomalies | str | None = None
    likely: Links | str | None = None
    if isinstance(log, Events):
        is_decided = options.get("directed") is not None or options.get("symmetrize")
        is_decided = is_decided or log.bipartite or isinstance(source, Events)
        arcs = log if is_decided else replace(log, directed=True)  # as `anomalies` reads a file
        try:
            unusual = anomalies(arcs, "70%" if split is None else split, **shared)
        except InputError as error:
            if split is not None:
                raise
            unusual = str(error)
        try:
            likely = links(log, top=_LINKS_A_SOURCE, **shared)
        except InputError as error:
            likely = str(error)

    clustering = cluster(graph, n_clusters, **shared)
    levels = [
        level
        for level in map(clustering.at_level, range(len(clustering.levels)))
        if level is clustering or level.n_clusters <= 4 * MAX_CLUSTERS
    ]
    scree = graph_scree(clustering.embedding.graph.with_edges(), seed)  # with weights as clustered
    embedding = clustering.embedding
    is_small = graph.adjacency.n_entries <= _MOST_ENTRIES_FOR_FEATURES
    if is_small and min(graph.adjacency_shape) > 4 * _N_FEATURES and not graph.has_negative_weights:
        embedding = features(graph, _N_FEATURES, **shared)
    return Analysis(log, graph, clustering, levels, embedding, scree, unusual, likely, seed)


def paths_in(source: Any) -> list[Path]:
    parts = source if isinstance(source, list | tuple) else [source]
    return [Path(part) for part in parts if isinstance(part, str | PathLike)]


def _read(source: Any, split: Time | None, options: dict[str, Any]) -> Events | Graph:
    """``Events`` if there are times. A column of times that nobody asked for may be unreadable."""
    try:
        log = as_log(source, split=split, window="auto", **options)
    except InputError as error:
        is_asked = split is not None or ReadOptions.of(options).given(*TIME_OPTIONS)
        if is_asked or any(path == Path("-") or is_stream(path) for path in paths_in(source)):
            raise
        graph = as_graph(source, **options)  # Any other fault is raised again here.
        return replace(graph, notes=(*graph.notes, f"The times were not used. {error}"))
    if split is not None and not isinstance(log, Events):
        raise InputError("--split needs times. Name their column with --time.")
    return log
