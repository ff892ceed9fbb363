"""``grdpg info``."""

from typing import Any

from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.options import Inputs, Json, show_json
from grdpg_gpu.cli.summary import Summary, kind_of


def info(inputs: Inputs, json: Json = False) -> None:
    """Describe a graph, or a saved embedding."""
    if embedding := inputs.saved():
        summary = Summary().add_graph(embedding.graph).add_embedding(embedding)
        show_json(summary.facts) if json else terminal.show(*summary.lines)
        return
    graph = inputs.for_task("build").read()
    import numpy as np

    from grdpg_gpu.clustering.overview import edge_counts
    from grdpg_gpu.graph.components import component_roots

    backend, matrix, degrees = graph.backend, graph.adjacency, edge_counts(graph)
    with backend.working("describe the graph"):
        sizes = np.bincount(backend.to_host(component_roots(graph)))
        sizes = sizes[sizes > 0]
        weights = graph.weighted and {f.__name__: graph.extreme_weight(f) for f in (min, max)}

    facts: dict[str, Any] = Summary().add_graph(graph).facts | {
        "n_isolated": int(np.count_nonzero(degrees == 0)),
        "n_connected_components": len(sizes),
        "largest_component": int(sizes.max()),
        "degree": {
            "min": int(degrees.min()),
            "median": float(np.median(degrees)),
            "mean": float(degrees.mean()),
            "max": int(degrees.max()),
        },
    }
    if weights:
        facts["weight"] = weights
    if json:
        show_json(facts)
        return
    shown = {
        "Nodes": f"{graph.n_nodes:,}",
        "Edges": f"{graph.n_edges:,}",
        "Kind": kind_of(graph),
        "Sides": "{:,} sources, {:,} targets".format(*matrix.shape) if graph.bipartite else "",
        "Degree": _spread(facts["degree"]),
        "Weight": _spread(facts.get("weight", {})),
        "Components": f"{len(sizes):,}; the largest has {sizes.max():,} nodes",
        "Isolated": f"{facts['n_isolated']:,}",
    }
    terminal.show_facts({heading: fact for heading, fact in shown.items() if fact})
    terminal.show(*facts["notes"])


def _spread(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.7g}" for name, value in figures.items())
