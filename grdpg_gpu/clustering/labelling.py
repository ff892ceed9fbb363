"""From eigenvectors to labels: which rows can be trusted, and what becomes of the others."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.graphs import entries_of
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.clustering.block_table import block_table
from grdpg_gpu.embedding.matrices import GraphMatrix, graph_matrix
from grdpg_gpu.embedding.spectrum import Spectrum
from grdpg_gpu.graph.components import lowest_reached
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.kmeans import squared_lengths
from grdpg_gpu.solvers.operators import Space

_MOST_WAVES = 32

type Labeller = Callable[[Array, int], Array]
"""Takes ``(d, n)`` coordinates and K to ``(n,)`` int32 labels."""


class NodePoints(NamedTuple):
    """The points of one side of a graph."""

    coordinates: Array  # (d, n_local)
    resolved: Array  # (n,) bool: whether the point stands above the solver's error
    space: Space


class Labelling(NamedTuple):
    labels: list[Array]  # for each side
    k: int
    n_from_neighbors: int = 0
    probabilities: tuple[Array, ...] = ()  # for each side, from a mixture
    is_light: bool = False  # whether it comes from a matrix with little or no regularization
    is_final: bool = False  # whether it is so clear that no other candidate need be weighed
    is_finest: bool = False  # whether its clusters are known to hold no others


def resolved_points(graph: Graph, found: Spectrum, scales: np.ndarray) -> list[NodePoints]:
    """Scale the vectors, leaving out those whose scale is 0.

    A bipartite graph has two sides. A node of a directed graph joins its two rows in one.
    """
    xp, tau = graph.backend.xp, None if found.is_default_tau else found.tau
    used = np.flatnonzero(scales) if scales.any() else np.arange(1)
    scales = scales[used] / (scales.max() or 1)
    operator = graph_matrix(graph, found.matrix, tau) if isinstance(graph, Graph) else None
    sides = []
    for side, vectors in enumerate(found.sides):
        if len(used) < len(vectors):
            vectors = vectors[graph.backend.asarray(used)]
        coordinates = vectors * graph.backend.asarray(scales[:, None], vectors.dtype)
        resolved = _resolved(
            graph, replace(found, values=found.values[used]), operator, coordinates, side
        )
        sides.append(NodePoints(coordinates, resolved, graph.spaces[side]))
    if graph.directed:
        joined = xp.concatenate(
            [rows.coordinates * rows.space.own(rows.resolved) for rows in sides]
        )
        return [NodePoints(joined, sides[0].resolved | sides[1].resolved, graph.spaces[0])]
    return sides


def _resolved(
    graph: Graph, found: Spectrum, operator: GraphMatrix | None, x: Array, side: int
) -> Array:
    """Find the rows that meet their own part of the equation M x = λ x.

    A residual of tol for the whole vector says nothing of one short row. What is left of other
    eigenvectors, in a small component or far from the kept ones, fails there by the eigenvalue gap.
    """
    backend, xp = graph.backend, graph.backend.xp
    space = graph.spaces[side]
    lengths, tol = space.join(squared_lengths(backend, x)), max(found.tol, 1e-5)
    if operator is None:  # Without edges, only length tells: the error may gather on a few rows.
        return lengths > min(len(lengths) * tol**2, tol) * lengths.mean()
    values = found.values / operator.unit
    if found.matrix.endswith("laplacian") or not values.any():
        return (lengths > tol**2 * lengths.mean()) & (graph.degrees != 0)
    x = x.astype(np.float64) if operator.needs_float64 else x
    image, values = _step(graph, operator, x, side), values ** (2 - graph.symmetric)
    # Rounding in the product swamps the equation of an eigenvalue far under the largest.
    testable = abs(values) * tol > np.finfo(x.dtype).eps * abs(values).max()
    inverses = np.divide(1, values, out=np.zeros_like(values), where=testable)
    inverses, testable = (backend.asarray(a[:, None], x.dtype) for a in (inverses, testable))
    errors = xp.empty(space.n_local, lengths.dtype)

    def measure(chunk: slice) -> None:
        error = image[:, chunk] * inverses
        error -= x[:, chunk] * testable
        error *= error
        errors[chunk] = error.sum(axis=0)

    list(backend.map(measure, backend.points.chunks(x.shape[1], len(x) * x.itemsize)))
    errors = space.join(errors)
    excess = errors - tol * lengths
    resolved = (excess < 0) & (lengths > errors.mean() + 1e-24 * lengths.mean())
    if resolved.all() or graph.has_negative_weights:
        return resolved
    # One row of noise can pass by chance, but not together with its neighbours.
    nearby = _step(graph, operator, space.own(excess)[None].astype(x.dtype), side)
    return resolved & (space.join(nearby[0]) <= 0)


def _step(graph: Graph, operator: GraphMatrix, x: Array, side: int) -> Array:
    """M x or, for singular vectors, there and back."""
    image = graph.backend.xp.empty_like(x)
    if graph.symmetric:
        operator.apply(x, image)
        return image
    there, back = (operator.apply_transpose, operator.apply)[:: -1 if side else 1]
    between = graph.spaces[1 - side].empty(len(x), x.dtype)
    there(x, between)
    back(between, image)
    return image


def onto_sphere(backend: Backend, rows: NodePoints) -> NodePoints:
    """Keep only each point's direction, which does not depend on its degree. Works in place."""
    lengths = backend.xp.sqrt(squared_lengths(backend, rows.coordinates))
    rows.coordinates[...] /= backend.xp.where(lengths > 0, lengths, 1)
    return rows


def label_points(graph: Graph, sides: list[NodePoints], k: int, labeller: Labeller) -> Labelling:
    """Cluster the resolved rows, and give the others their neighbours' cluster, or −1."""
    labels = [label_resolved(graph.backend, rows, k, labeller) for rows in sides]
    if graph.bipartite:
        labels[1] = renumbered(graph.backend, labels[1], matching_sides(graph, labels, k))
    return from_neighbors(graph, labels, k)


def label_resolved(backend: Backend, rows: NodePoints, k: int, labeller: Labeller) -> Array:
    if rows.resolved.all():
        return rows.space.join(labeller(rows.coordinates, k))
    kept = backend.xp.flatnonzero(rows.space.own(rows.resolved))
    labels = backend.xp.full(rows.space.n_local, -1, np.int32)
    if rows.resolved.any():
        labels[kept] = labeller(rows.coordinates.take(kept, axis=1), k)
    return rows.space.join(labels)


def from_neighbors(graph: Graph, labels: list[Array], k: int) -> Labelling:
    if not isinstance(graph, Graph):
        return Labelling(labels, k)
    joined = graph.backend.xp.concatenate(labels)
    n_missing = int((joined < 0).sum())
    if n_missing:
        propagate_labels(graph.backend, graph.symmetrized().adjacency, joined, k, graph.comm)
        n_missing -= int((joined < 0).sum())
    return Labelling(by_side(graph, joined), k, n_missing)


def by_side(graph: Graph, labels: Array) -> list[Array]:
    n_sources = graph.adjacency.shape[0]
    return [labels[:n_sources], labels[n_sources:]] if graph.bipartite else [labels]


def propagate_labels(
    backend: Backend, matrix: Sparse, labels: Array, k: int, comm: Communicator = SOLO
) -> None:
    """Give each node labelled −1 the commonest label among its neighbours, wave after wave.

    ``matrix`` is symmetric. Nodes from which no label can be reached stay at −1. Each process
    has its own rows of the matrix, and all the labels.
    """
    xp = backend.xp
    unlabelled = xp.flatnonzero(labels < 0).astype(np.int32)
    owners, entries = entries_of(xp, matrix.offsets, unlabelled)
    voters = nodes = unlabelled[owners]
    neighbours = matrix.columns[entries]
    for wave in range(_MOST_WAVES + 1):
        known = labels[neighbours] >= 0
        if not comm.total(bool(known.any())):
            return
        if wave == _MOST_WAVES:
            # A long tail would take a wave per node, so each piece that is left votes as one.
            pieces = lowest_reached(backend, len(labels), nodes[~known], neighbours[~known], comm)
            voters = pieces[nodes]
        keys = voters[known].astype(np.int64) * k + labels[neighbours[known]]
        keys = comm.concatenate(keys) if wave == _MOST_WAVES else keys
        keys, votes = xp.unique(keys, return_counts=True)
        tally = xp.zeros(len(labels), np.uint64)
        xp.maximum.at(tally, keys // k, (votes * k + keys % k).astype(np.uint64))
        won = tally[voters].astype(np.int64)
        labels[nodes] = xp.where(won > 0, won % k, -1).astype(np.int32)
        labels[:] = comm.combined(labels, "maximum")
        waiting = xp.flatnonzero(won == 0)
        voters = nodes = nodes[waiting]
        neighbours = neighbours[waiting]


def matching_sides(graph: Graph, labels: list[Array], k: int) -> np.ndarray:
    """For each cluster of a bipartite graph's targets, the cluster of sources that it goes with."""
    from scipy.optimize import linear_sum_assignment

    table = block_table(graph.with_edges(), labels, k).toarray()
    table /= np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)) + 1e-30)
    return linear_sum_assignment(table.T, maximize=True)[1]


def renumbered(backend: Backend, labels: Array, numbers: np.ndarray) -> Array:
    return backend.asarray(np.append(-1, numbers), np.int32)[labels + 1]
