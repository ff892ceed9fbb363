"""What the commands on event logs share."""

from typing import Any

from grdpg_gpu.cli.summary import Summary, counted


def summarize(log: Any, backend: str) -> Summary:
    """Start a summary with ``Events``, or with a ``Graph`` if there were no times."""
    if not hasattr(log, "records"):
        return Summary().add_graph(log)
    n_pairs, (start, end) = len(log.pairs().rows), map(log.spell, log.span)
    kind = "bipartite" if log.bipartite else "directed" if log.directed else "undirected"
    loops = f"Dropped {counted(log.n_loops, 'event')} from a node to itself."
    return Summary().add(
        f"Read {counted(log.n_events, 'event')} from {start} to {end}, on "
        f"{counted(n_pairs, 'pair')} of {counted(log.n_nodes, 'node')}: {kind}.",
        [*([loops] if log.n_loops else []), *log.notes],
        n_nodes=log.n_nodes,
        n_edges=n_pairs,
        n_events=log.n_events,
        directed=log.directed,
        bipartite=log.bipartite,
        n_loops=log.n_loops,
        backend=backend,
    )
