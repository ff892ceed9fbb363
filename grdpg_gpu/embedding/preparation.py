"""Changes to a graph before it is embedded. Each takes what ``embed`` does, and gives a Graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.embedding.dimension import signal_strengths
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.components import component_roots
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import WeightChange
from grdpg_gpu.readers.inputs import as_graph

_MOST_QUANTILES = 4096


def largest_component(graph: Any) -> Graph:
    """Keep the connected component with the most nodes, the first of equals. Names are kept.

    Direction is ignored in finding it.

    >>> largest_component(Graph.from_edges(["a", "x", "y"], ["b", "y", "z"])).nodes.tolist()
    ['x', 'y', 'z']
    """
    graph = as_graph(graph)
    backend, xp, matrix = graph.backend, graph.backend.xp, graph.adjacency
    if not graph.n_edges:
        raise InputError("The graph has no edges, so no component is the largest.")
    with backend.working("find the largest component", 16 * matrix.n_entries):
        roots = component_roots(graph)
        inside = roots == xp.bincount(roots).argmax()
        if inside.all():
            return graph
        sides = inside[: matrix.shape[0]], inside[-matrix.shape[1] :]
        rows, columns = map(xp.flatnonzero, sides)
        offsets = xp.zeros(len(rows) + 1, matrix.offsets.dtype)
        offsets[1:] = xp.cumsum(xp.diff(matrix.offsets)[rows])
        numbers = (xp.cumsum(sides[1], dtype=np.int32) * sides[1] - 1).take(matrix.columns)
        entries = numbers >= 0
        values = None if matrix.values is None else matrix.values[entries]
        part = Sparse(offsets, numbers[entries], values, (len(rows), len(columns)))
        left, right = (
            None if names is None else names[kept if is_on_device(names) else backend.to_host(kept)]
            for names, kept in ((graph.nodes, rows), (graph.right_nodes, columns))
        )
        n_kept = len(rows) + len(columns) * graph.bipartite
        note = f"Kept the largest component: {n_kept:,} of {graph.n_nodes:,} nodes."
        return replace(_with_entries(graph, part, note), names=(left, right))


def pass_to_ranks(graph: Any) -> Graph:
    """Replace each weight by its rank among the matrix's entries, over their number plus one.

    Equal weights share their mean rank. A graph without weights is returned as it is.

    >>> path = Graph.from_edges([0, 1, 2], [1, 2, 3], [1e9, 2, 30], directed=True)
    >>> pass_to_ranks(path).to_scipy().data
    array([0.75, 0.25, 0.5 ])
    """
    graph = as_graph(graph)
    xp, values = graph.backend.xp, graph.adjacency.values
    if values is None:
        return graph
    if graph.has_negative_weights:
        raise InputError(
            "Ranks would lose the sign of this graph's negative weights. Take logarithms instead "
            "(log_weights, --reweight log)."
        )
    with graph.backend.working("rank the weights", 40 * len(values)):
        order = xp.argsort(values)
        ordered, ranks = values[order], xp.empty(len(values))
        is_first = xp.ones(len(values), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        bounds = xp.append(xp.flatnonzero(is_first), len(values))
        shared = (bounds[:-1] + bounds[1:] + 1) / (2 * len(values) + 2)
        ranks[order] = shared[xp.cumsum(is_first) - 1]
        # New weights are ranked among all the distinct ones, or among evenly spaced quantiles.
        at = xp.arange(len(shared))
        if len(shared) > _MOST_QUANTILES:
            at = shared.searchsorted(xp.linspace(0, 1, _MOST_QUANTILES)).clip(0, len(shared) - 1)
        table = graph.backend.to_host(xp.concatenate([ordered[bounds[at]], shared[at]]))
    return _with_weights(graph, ranks, WeightChange("ranks", tuple(table.tolist())))


def log_weights(graph: Any) -> Graph:
    """Replace each weight w by log(1 + w), or by −log(1 − w) if it is negative.

    A graph without weights is returned as it is.
    """
    graph = as_graph(graph)
    return reweighted(graph, WeightChange("log")) if graph.weighted else graph


def reweighted(graph: Graph, change: WeightChange) -> Graph:
    """Change the weights, and record it so that ``transform`` can do the same to new edges."""
    xp, matrix = graph.backend.xp, graph.adjacency
    with graph.backend.working("change the weights", 24 * matrix.n_entries):
        weights = xp.ones(matrix.n_entries) if matrix.values is None else matrix.values
        return _with_weights(graph, change.apply(xp, weights), change)


def informative_weights(graph: Graph, *, seed: int = 0, only_if_hidden: bool = False) -> Graph:
    """Keep the weights, or take their ranks or drop them: whichever shows the most structure.

    ``only_if_hidden`` keeps them unless they hide a dimension, or half of what stands out.
    """
    if not (graph.weighted and graph.n_edges):
        return graph
    with graph.backend.working("judge the weights"):
        is_signed = graph.has_negative_weights
        signs = graph.backend.xp.sign(graph.adjacency.values) if is_signed else None
        plain = _with_weights(graph, signs, WeightChange("power", (0.0,)))
        shown = {plain: signal_strengths(plain, seed=seed)}
        if not (is_dominated := _is_dominated(graph)):
            own = signal_strengths(graph, seed=seed)
            bar = (0.5 if only_if_hidden else 0.9) * shown[plain].sum()
            if len(own) >= max(1, len(shown[plain])) and own.sum() >= bar:
                return graph
        if not is_signed:
            ranks = reweighted(graph, _ranks_in_sample(graph))
            shown[ranks] = signal_strengths(ranks, seed=seed)
    best = max(shown, key=lambda other: shown[other].sum())
    if len(shown[best]) or (is_dominated and not only_if_hidden):
        return replace(
            best, notes=(*best.notes[:-1], f"{best.notes[-1]} As given, they hide structure.")
        )
    return graph


def _ranks_in_sample(graph: Graph) -> WeightChange:
    """Ranks among a thousand of the weights, which takes no sort of them all."""
    assert graph.adjacency.values is not None
    values = graph.adjacency.values[:: -(-graph.n_entries // 1000)].astype(np.float64)
    sample = graph.backend.to_host(graph.comm.concatenate(values))
    weights, counts = np.unique(sample, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2) / (len(sample) + 1)
    return WeightChange("ranks", (*weights.tolist(), *ranks.tolist()))


def _is_dominated(graph: Graph) -> bool:
    """Whether the weights count as under half as many equal edges, and under 16 for each node."""
    assert graph.adjacency.values is not None
    sizes = abs(graph.adjacency.values) / graph.layout.unit
    total, squares = (graph.comm.total(float(x.sum(dtype=np.float64))) for x in (sizes, sizes**2))
    return bool(total**2 < min(graph.n_entries / 2, 16 * graph.adjacency.shape[0]) * squares)


def augment_diagonal(graph: Any) -> Graph:
    """Set each diagonal entry to the node's degree over n − 1, in place of any loop.

    That estimates the probability of the loop that is never seen, whose absence shrinks the
    positions in a small, dense graph. Degrees add up absolute weights, and a directed graph takes
    the mean of the two directions'.

    >>> augment_diagonal(Graph.from_edges([0, 0], [1, 2])).to_scipy().diagonal()
    array([1. , 0.5, 0.5])
    """
    graph = as_graph(graph)
    if graph.bipartite:
        raise InputError("A bipartite graph has no diagonal to augment.")
    graph.check_whole("augment_diagonal")
    if not graph.n_edges:
        return graph
    from scipy.sparse import csr_array, diags_array

    backend, n = graph.backend, graph.n_nodes
    with backend.working("augment the diagonal", 24 * graph.n_entries):
        host = graph.adjacency.converted(backend.to_host)
        values = np.ones(host.n_entries) if host.values is None else host.values.astype(np.float64)
        matrix = csr_array((values, host.columns, host.offsets), host.shape)
        if graph.directed or graph.n_entries != 2 * graph.n_edges:  # There may be loops.
            matrix = matrix - diags_array(matrix.diagonal())
        sizes = abs(matrix) if graph.has_negative_weights else matrix
        degrees = sizes.sum(axis=1)
        degrees = degrees if graph.symmetric else (degrees + sizes.sum(axis=0)) / 2
        matrix = matrix + diags_array(degrees / max(n - 1, 1))
        augmented = Sparse(
            matrix.indptr, matrix.indices.astype(np.int32, copy=False), matrix.data, host.shape
        )
        note = "Gave each node a loop of its degree over n − 1."
        return _with_entries(graph, augmented.converted(backend.asarray), note)


def _with_weights(graph: Graph, values: Array, change: WeightChange) -> Graph:
    names = {"log": "log(1 + weight)", "ranks": "their ranks"}
    power = 0.0 if change.kind in names else change.parameters[0]
    name = names.get(change.kind, f"their power of {power:.2g}" if power else "their signs")
    name = "1" if values is None else name
    note = f"Replaced the weights by {name}."
    adjacency, changes = replace(graph.adjacency, values=values), (*graph.weight_changes, change)
    return replace(graph, adjacency=adjacency, weight_changes=changes, notes=(*graph.notes, note))


def _with_entries(graph: Graph, matrix: Sparse, note: str) -> Graph:
    n_edges = matrix.n_entries - (
        graph.backend.matrix_statistics(matrix).n_below if graph.symmetric else 0
    )
    return replace(graph, adjacency=matrix, n_edges=n_edges, notes=(*graph.notes, note))
