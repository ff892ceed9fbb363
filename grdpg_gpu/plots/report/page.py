"""Puts the report together."""

import json
from collections.abc import Sequence
from functools import partial
from importlib.resources import files

import numpy as np
from matplotlib.colors import to_hex

from grdpg_gpu import __version__
from grdpg_gpu.clustering import maps, overview
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.embedding.dimension import MAX_DIMENSION
from grdpg_gpu.embedding.tables import as_arrow, node_columns
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.plots import charts
from grdpg_gpu.plots.report import map_data
from grdpg_gpu.plots.report.analysis import Analysis
from grdpg_gpu.plots.report.descriptions import MixingDescription, describe_spectrum
from grdpg_gpu.plots.report.markup import (
    Html,
    aside,
    bullets,
    join,
    names,
    picture,
    section,
    table,
    tag,
)
from grdpg_gpu.plots.style import GREY, colors

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' blob:; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)
_MOST_ROWS = 100
_MOST_PICTURED = 256
_N_MEMBERS = 3


def render(title: str, read: Sequence[str], analysis: Analysis, seed: int = 0) -> str:
    """``read`` is a sentence on the input and then its notes."""
    graph, clustering, scree, log_sections = analysis
    nodes = _Nodes(graph, clustering)
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", _asset("page.css")),
    ]
    drawn, scripts = _map(nodes, clustering, seed)
    body = [
        tag("h1", tag("bdi", title)),
        section("read", "What was read", tag("p", read[0]), bullets([*read[1:], nodes.spread()])),
        _spectrum(scree),
        _clusters(graph, clustering, nodes, scree.n_signal),
        drawn,
        *log_sections,
        tag("footer", f"grdpg {__version__}, on {clustering.backend}, with seed {seed}."),
    ]
    page = tag("html", tag("head", *head), tag("body", tag("main", *body), scripts), lang="en")
    return f"<!doctype html>\n{page}\n"


def _asset(name: str) -> Html:
    return Html((files(__package__) / name).read_text("utf-8"))


class _Nodes:
    """Each node's name, cluster and number of edges. If bipartite, targets follow sources."""

    def __init__(self, graph: Graph, clustering: Clustering) -> None:
        self.names = as_arrow(node_columns(graph.nodes, graph.right_nodes, {}, {})["node"])
        self.labels, self.degrees = overview.node_labels(clustering), overview.edge_counts(graph)
        self.n_sources, self.bipartite = graph.adjacency.shape[0], graph.bipartite

    def spread(self) -> Html:
        hub, n_isolated = int(self.degrees.argmax()), int((self.degrees == 0).sum())
        return join(
            [
                f"Edges at a node: {np.median(self.degrees):,.10g} at the median, and "
                f"{self.degrees[hub]:,} at most, at node ",
                names([self.names[hub].as_py()]),
                f". Nodes without any: {n_isolated:,}." if n_isolated else ".",
            ]
        )

    def best_connected(self, rows: np.ndarray) -> Html:
        sides = np.split(rows, [np.searchsorted(rows, self.n_sources)])
        best = (side[np.argsort(-self.degrees[side], kind="stable")[:_N_MEMBERS]] for side in sides)
        return join(
            (names(self.names[i].as_py() for i in side) for side in best if len(side)), " → "
        )


def _spectrum(scree: overview.Scree) -> Html:
    words = " ".join(describe_spectrum(scree))
    band = "The band is what the same edges give with random signs, which erase all structure."
    plot = picture(partial(charts.scree, scree), (8.5, 3.7), words)
    return section("spectrum", "Spectrum", tag("p", words), plot, aside(band))


def _clusters(graph: Graph, clustering: Clustering, nodes: _Nodes, n_signal: int) -> Html:
    k, notes = clustering.n_clusters, list(clustering.notes)
    if k == 1:
        whole = "The graph is not divided: there is one cluster. Ask for more with -k."
        return section("clusters", "Clusters", tag("p", whole), aside(*notes))
    if k > n_signal < MAX_DIMENSION and not clustering.origin.is_finest:
        notes.append(
            f"The spectrum shows fewer than {k:,} clusters, so some may follow chance: even a "
            "random graph can be cut into clusters that seem to lean."
        )
    if graph.has_negative_weights:
        notes.append("These figures count the edges of positive weight.")
    notes.append("Chance means the same edges, placed by the nodes' degrees alone.")
    mixing = overview.mixing(graph, clustering)
    habits, rows = MixingDescription(graph, mixing), []
    for a, color in enumerate(colors(min(k, _MOST_ROWS))):
        if len(members := np.flatnonzero(nodes.labels == a)):
            swatch = join([tag("span", class_="swatch", style=f"background:{to_hex(color)}"), a])
            facts = habits.habit(a), *habits.inside(a), habits.drawn_to(a)
            rows.append([swatch, f"{len(members):,}", *facts, nodes.best_connected(members)])
    if k > _MOST_ROWS:
        notes.append(f"The table has the {_MOST_ROWS} largest clusters.")
    if k > len(mixing.counts):
        notes.append(f"The figures cover the {len(mixing.counts):,} largest.")
    headings = ["Cluster", "Nodes", "Habit", "Inside", "By chance", "Drawn to", "Best connected"]
    parts = [tag("p", habits.overall()), bullets(habits.sentences())]
    if k <= _MOST_PICTURED:
        draw = partial(charts.block_matrix, mixing)
        parts.append(picture(draw, (5.6, 4.4), "The edges between clusters, over chance"))
    parts += [table(headings, rows, numeric=(1, 3, 4)), aside(*notes)]
    return section("clusters", "Clusters", *parts)


def _map(nodes: _Nodes, clustering: Clustering, seed: int) -> tuple[Html, Html]:
    from plotly.offline import get_plotlyjs

    preference = maps.hubs_and_others(nodes.degrees, seed)[: map_data.MOST_NODES]
    rows = np.sort(preference)
    places, d = maps.cluster_map(clustering, rows, seed)
    is_target = np.arange(len(nodes.labels)) >= nodes.n_sources
    chosen = map_data.MapNodes(
        nodes.names.take(as_arrow(rows)),
        places,
        nodes.labels[rows],
        nodes.degrees[rows],
        is_target[rows],
    )
    data, layout = map_data.pack(chosen, np.searchsorted(rows, preference))
    palette = [GREY, *map(to_hex, colors(clustering.n_clusters))]
    settings = layout | {"colors": palette, "bipartite": nodes.bipartite}
    scripts = [
        Html("<!-- Next is plotly.js, gzipped: copyright Plotly, Inc., under the MIT licence. -->"),
        tag(
            "script", Html(map_data.packed(get_plotlyjs().encode())), id="plotly", type="text/plain"
        ),
        tag("script", Html(data), id="nodes", type="text/plain", data_about=json.dumps(settings)),
        tag("script", _asset("map.js")),
    ]
    drawn = _map_section(clustering.n_clusters, d, layout["count"], len(nodes.labels))
    return drawn, join(scripts, "\n")


def _map_section(k: int, d: int, n_kept: int, n_nodes: int) -> Html:
    about = "These are the embedding's own coordinates."
    if d > 2:
        about = (
            f"Nodes that connect alike lie together. This is t-SNE of {d} dimensions, so the gaps "
            "between islands mean little."
        )
    about += " Drag to move, scroll to zoom, and double-click to go back."
    if n_kept < n_nodes:
        about += (
            f" To stay small, the page has {n_kept:,} of the {n_nodes:,} nodes: the best "
            "connected, and a sample of the rest. The cluster command lists them all."
        )
    prompt = "Find a node by name"
    choices = [tag("option", f"Cluster {a}", value=a + 1) for a in range(k)]
    controls = [
        tag("input", id="search", type="search", placeholder=prompt, aria_label=prompt),
        tag("select", tag("option", "All clusters", value=0), *choices, id="only", title="Show"),
        tag("span", "The map needs JavaScript.", id="shown", class_="aside"),
    ]
    return section(
        "map",
        "Map",
        tag("div", *controls, class_="controls"),
        tag("div", id="matches", role="status"),
        tag("div", tag("div", id="plot"), tag("div", id="tip", hidden=""), class_="frame"),
        aside(about),
    )
