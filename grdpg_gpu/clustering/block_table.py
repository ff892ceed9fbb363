"""The table of edges between clusters, and what it says of a partition."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from grdpg_gpu.backends.graphs import QUANTUM, Cells
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.graph.graph import Graph

if TYPE_CHECKING:
    from scipy.sparse import coo_array


def as_counts(graph: Graph) -> Sparse:
    """Scale positive weights so that they vary as counts do: their sum is that of their squares.

    The evidence in a weighted graph then does not depend on its unit.
    """
    xp, values = graph.backend.xp, graph.adjacency.values
    if values is None:
        return graph.adjacency
    counts = xp.empty(len(values), np.float32)
    xp.divide(values, graph.extreme_weight(max), out=counts, casting="same_kind")
    total, squares = (graph.comm.total(float(x.sum(dtype=np.float64))) for x in (counts, counts**2))
    counts *= total / squares / QUANTUM
    xp.maximum(xp.rint(counts, out=counts), 1, out=counts)
    counts *= QUANTUM
    return replace(graph.adjacency, values=counts)


def contracted(
    graph: Graph, matrix: Sparse, row_labels: Array, column_labels: Array, shape: tuple[int, int]
) -> Cells:
    """``GraphOps.contract`` of a matrix that is divided among the processes as the graph is."""
    cells = graph.backend.graphs.contract(matrix, row_labels, column_labels, shape)
    if graph.comm.size == 1:
        return cells
    return graph.backend.graphs.sum_cells(Cells(*map(graph.comm.concatenate, cells)), shape)


def block_table(graph: Graph, labels: list[Array], k: int) -> "coo_array":
    """The positive weight from each cluster to each, on the host. ``labels`` are by side."""
    from scipy.sparse import coo_array

    xp, matrix = graph.backend.xp, graph.adjacency
    if graph.has_negative_weights:
        matrix = replace(matrix, values=xp.maximum(matrix.values, 0))
    cells = contracted(graph, matrix, labels[0], labels[-1] + 1, (k, k + 1))
    cells = cells.select(xp.flatnonzero((cells.columns > 0) & (cells.sums > 0)))
    rows, columns, sums = map(graph.backend.to_host, cells)
    return coo_array((sums, (rows, columns - 1)), shape=(k, k)).tocsr().tocoo()


def lifts(table: "coo_array") -> np.ndarray:
    """Each cell over what it would hold, were edges placed by the degrees alone."""
    shares = table.sum(axis=0) / table.sum()
    return table.data / table.sum(axis=1)[table.row] / shares[table.col]


def log_likelihood(table: "coo_array") -> float:
    """How much likelier the edges are with these clusters than with degrees alone."""
    return float(table.data @ np.log(lifts(table))) if table.nnz else 0.0


def assortativity(table: "coo_array") -> float:
    """Newman's coefficient: modularity, over the most that clusters of these sizes could have."""
    chance = (table.sum(axis=0) / table.sum()) @ (table.sum(axis=1) / table.sum())
    return float((table.diagonal().sum() / table.sum() - chance) / max(1 - chance, 1e-12))
