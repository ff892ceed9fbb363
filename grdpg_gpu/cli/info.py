"""``grdpg info``."""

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
    from grdpg_gpu.clustering.overview import graph_statistics

    facts = Summary().add_graph(graph).facts | graph_statistics(graph)
    if json:
        show_json(facts)
        return
    shown = {
        "Nodes": f"{graph.n_nodes:,}",
        "Edges": f"{graph.n_edges:,}",
        "Kind": kind_of(graph),
        "Sides": "{:,} sources, {:,} targets".format(*graph.adjacency_shape) * graph.bipartite,
        "Degree": _spread(facts["degree"]),
        "Weight": _spread(facts.get("weight", {})),
        "Components": f"{facts['n_connected_components']:,}; the largest has "
        f"{facts['largest_component']:,} nodes",
        "Isolated": f"{facts['n_isolated']:,}",
    }
    terminal.show_facts({heading: fact for heading, fact in shown.items() if fact})
    terminal.show(*facts["notes"])


def _spread(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.7g}" for name, value in figures.items())
