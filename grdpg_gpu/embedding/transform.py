"""Places new nodes in an embedding, by solving its eigenvalue equation for one more row.

Of the training graph this uses the names, the kind, the backend and the degrees: no edge.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, ProductTerms
from grdpg_gpu.embedding.learning.nodes import undirected
from grdpg_gpu.embedding.matrices import FEATURE_LENGTH, FEATURES
from grdpg_gpu.embedding.preparation import reweighted
from grdpg_gpu.embedding.tables import Columns, Tabular, position_columns
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import unit_rows
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import BaseGraph
from grdpg_gpu.readers.formats.frames import is_frame
from grdpg_gpu.readers.headings import USUAL_HEADINGS, simplify
from grdpg_gpu.readers.inputs import as_graph

if TYPE_CHECKING:
    from grdpg_gpu.embedding.result import Embedding


@dataclass(frozen=True, eq=False, repr=False)
class Placement(Tabular):
    """New nodes in the frame of an ``Embedding``. ``np.asarray`` gives ``positions``."""

    nodes: Array
    positions: Array
    """A node with no edge to a known one is at the origin."""
    right_positions: Array | None = None
    right_nodes: Array | None = None
    notes: tuple[str, ...] = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.positions, dtype, copy=copy)

    def table_columns(self) -> Columns:
        return position_columns(self)

    def __repr__(self) -> str:
        n_nodes = len(self.nodes) + (0 if self.right_nodes is None else len(self.right_nodes))
        return f"<Placement: {n_nodes:,} new nodes in {self.positions.shape[1]} dimensions>"


def place(embedding: Embedding, new_edges: Any, side: str, options: dict[str, Any]) -> Placement:
    if side not in ("source", "target"):
        raise InputError(f"side must be 'source' or 'target', not {side!r}.")
    if embedding.n_covariate_axes and embedding.matrix != FEATURES:
        raise InputError(
            "This embedding used covariates, so edges alone cannot place a node in it. Embed the "
            "larger graph, or use features, which places a node by its neighbours."
        )
    known, new_edges = embedding.graph, native(new_edges)
    if embedding.matrix == FEATURES and isinstance(new_edges, Graph):
        new_edges = undirected(new_edges)
    if hasattr(new_edges, "shape") and not (is_frame(new_edges) or isinstance(new_edges, Events)):
        rows = new_edges.reshape(1, -1) if len(new_edges.shape) == 1 else new_edges
        new = as_graph(rows, backend=known.backend, **options | {"bipartite": True})
        return _place_rows(embedding, _on_scale_of(known, new), side == "target")
    new, notes = read_new_edges(known, new_edges, options), []
    if known.weighted and _used_weights(known) and not new.weighted:
        notes.append("The embedded graph had weights, and each of these edges weighs 1.")
    return _place_named(embedding, _on_scale_of(known, new), notes)


def read_new_edges(known: BaseGraph, edges: Any, options: dict[str, Any]) -> Graph:
    """Read them as the embedded ones were: of that kind, and with that column of weights."""
    directed, bipartite = options.get("directed"), options.get("bipartite")
    if directed not in (None, known.directed) or (bipartite and not known.bipartite):
        raise InputError(f"The embedded graph is {known.kind}. Leave out the direction.")
    if isinstance(edges, Graph) and edges.kind != known.kind:
        raise InputError(f"The new edges, {edges}, are not of the embedded kind, {known}.")
    weight, column = options.get("weight"), known.reading.weight
    if weight is not None and weight is not False and not _used_weights(known):
        raise InputError("The embedded graph had no weights. Leave out --weight.")
    if not _used_weights(known):
        weight = False
    elif weight is None and not isinstance(edges, Graph | Events):
        weight = None if simplify(str(column)) in USUAL_HEADINGS["weight"] else column
    kind = {"directed": None if known.bipartite else known.directed, "bipartite": known.bipartite}
    options = options | kind | {"weight": weight, "backend": known.backend}
    return as_graph(edges, **options).on(known.backend)


def _used_weights(known: BaseGraph) -> bool:
    """An augmented diagonal gives weights to a graph that was read without, and ones are none."""
    return known.weighted if known.reading.weight is None else known.reading.weight is not False


def _on_scale_of(known: BaseGraph, new: Graph) -> Graph:
    """Change the weights as the embedded ones were, but for any changes that they have had."""
    for change in known.weight_changes[len(new.weight_changes) :]:
        if change.kind != "ranks" or change.parameters:
            new = reweighted(new, change)
        elif new.weighted and new.extreme_weight(max) > 1:
            raise InputError(
                "The embedded weights were ranks, and a file of format version 1 cannot rank new "
                "ones. Embed the graph again, or give weights from 0 to 1."
            )
    return new


def _place_rows(embedding: Embedding, new: Graph, as_targets: bool) -> Placement:
    n_known, n_columns = len(_partners(embedding, as_targets)), new.adjacency.shape[1]
    if n_columns != n_known:
        raise InputError(
            f"A matrix of new edges needs a column for each of the {n_known:,} embedded nodes, "
            f"and this has {n_columns:,}."
        )
    with new.backend.working("place the new nodes"):
        every = np.arange(new.adjacency.shape[0])
        positions = _solve(embedding, new, every, np.arange(n_known), as_targets, transpose=False)
        return Placement(new.nodes, new.output(positions))


def _place_named(embedding: Embedding, new: Graph, notes: list[str]) -> Placement:
    from grdpg_gpu.graph.lookup import locate

    known, backend = embedding.graph, new.backend
    rows = locate(known.nodes, new.nodes)
    columns = locate(known.right_nodes, new.right_nodes) if new.bipartite else rows
    sources, targets = np.flatnonzero(rows < 0), np.flatnonzero(columns < 0)
    if not len(sources) + len(targets):
        raise InputError(
            "Every node of these edges is in the embedding already. To place known nodes by "
            "other edges, give those as the rows of a matrix."
        )

    def names(nodes: Array, chosen: np.ndarray) -> Array:
        return nodes[chosen if isinstance(nodes, np.ndarray) else backend.asarray(chosen)]

    with backend.working("place the new nodes"):
        left, right = _solve(embedding, new, sources, columns, False, transpose=False), None
        if not new.symmetric:
            right = _solve(embedding, new, targets, rows, True, transpose=True)
        old_rows, old_columns = backend.asarray(rows >= 0), backend.asarray(columns >= 0)
        alike = old_rows[new.adjacency.rows(backend.xp)] == old_columns[new.adjacency.columns]
        if n_unused := int(alike.sum()) // (1 + new.symmetric):
            notes.append(f"Unused edges, between two known or two new nodes: {n_unused:,}.")
        sides = [side for side in (left, right) if side is not None]
        rows_of_nodes = backend.xp.concatenate(sides, axis=0 if new.bipartite else 1)
        if n_at_origin := int((rows_of_nodes == 0).all(axis=1).sum()):
            notes.append(f"At the origin, with no edge to a placed node: {n_at_origin:,}.")
        right = None if right is None else new.output(right)
        right_nodes = names(new.right_nodes, targets) if new.bipartite else None
        return Placement(names(new.nodes, sources), new.output(left), right, right_nodes, (*notes,))


def _partners(embedding: Embedding, as_targets: bool) -> Array:
    use_left = as_targets or embedding.right_positions is None
    return embedding.positions if use_left else embedding.right_positions


def _solve(
    embedding: Embedding,
    new: Graph,
    wanted: np.ndarray,
    places: np.ndarray,
    as_targets: bool,
    *,
    transpose: bool,
) -> Array:
    """Positions of the ``wanted`` rows of ``new``; ``places`` finds its columns among the known."""
    backend, xp = new.backend, new.backend.xp
    # A row of features is scaled to one length at the end, so degrees do not matter to it.
    matrix = "adjacency" if embedding.matrix == FEATURES else embedding.matrix
    if matrix != "adjacency" and new.has_negative_weights:
        raise InputError(f"matrix={matrix!r} needs positive degrees, but a new weight is negative.")
    partners, at = backend.asarray(_partners(embedding, as_targets)), backend.asarray(places)
    weighted = new.weighted or embedding.graph.weighted
    d, dtype = embedding.n_components, np.float64 if weighted else partners.dtype
    # But for the adjacency, a last vector counts each row's weight to known nodes.
    vectors = xp.empty((d + (matrix != "adjacency"), len(places)), dtype)
    vectors[:d], vectors[d:] = partners.take(at, axis=0).T, 1
    if matrix not in ("adjacency", "laplacian"):
        vectors[:d] /= embedding.degree_scales(right=not as_targets, empty=np.inf)[at]
    vectors[:, xp.flatnonzero(at < 0)] = 0
    sums = xp.empty((len(vectors), new.adjacency.shape[transpose]), dtype)
    new.layout.multiply(vectors, sums, ProductTerms(new.layout.unit), transpose=transpose)
    sums = sums[:, backend.asarray(wanted)].T
    sums, degrees = sums[:, :d], sums[:, d:]
    values = backend.asarray(embedding.eigenvalues)
    if matrix == "adjacency":
        divisors = values
    elif matrix == "laplacian":
        divisors = (degrees - values) * (degrees > 0)
        if ((degrees > 0) & (abs(divisors) <= 2 * embedding.tol * values)).any():
            raise InputError(
                "A new node's degree equals an eigenvalue of the Laplacian, which leaves its "
                "position undetermined. Use matrix='normalized-laplacian'."
            )
    else:
        if matrix == "normalized-laplacian":
            values = (1 - values) * (abs(1 - values) > 2 * embedding.tol)
        divisors = values * xp.sqrt(degrees + embedding.added_degree(right=as_targets))
    positions = sums / xp.where(divisors == 0, np.inf, divisors)
    if embedding.matrix == FEATURES:
        positions = FEATURE_LENGTH * unit_rows(xp, positions)
    return backend.asarray(positions, partners.dtype)
