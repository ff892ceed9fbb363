"""The nodes that are most like given ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.embedding.matrices import FEATURE_LENGTH, FEATURES
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import cross, unit_rows
from grdpg_gpu.graph.lookup import find_names, names_at
from grdpg_gpu.solvers.inner_products import checked_top, largest_inner_products

if TYPE_CHECKING:
    from grdpg_gpu.embedding.result import Embedding

INNER_PRODUCTS = 1 << 31
"""Each stage of the search may take this many, or ``LEAST_EFFORT`` for each node."""
LEAST_EFFORT = 4096
_RECALL_NODES = 100


@dataclass(frozen=True, eq=False, repr=False)
class SimilarNodes(Tabular):
    """Pairs of names: each node that was asked about, with its nearest others from the nearest."""

    nodes: Array
    others: Array
    similarities: Array
    """Cosines."""
    recall: float
    """The share of the truly nearest that was found, on sampled nodes; 1 if ``exact``."""
    exact: bool
    backend: str
    notes: tuple[str, ...] = ()

    def table_columns(self) -> Columns:
        return {"node": self.nodes, "other": self.others, "similarity": self.similarities}

    def __repr__(self) -> str:
        return f"<SimilarNodes: {len(self.similarities):,} pairs, on {self.backend}>"


def similar_nodes(embedding: Embedding, nodes: Any, top: int, side: str) -> SimilarNodes:
    graph, backend, xp = embedding.graph, embedding.graph.backend, embedding.graph.backend.xp
    if side not in ("source", "target") or (side == "target" and not graph.bipartite):
        raise InputError(f"side must be 'source', or 'target' in a bipartite graph, not {side!r}.")
    names: Array = graph.right_nodes if side == "target" else graph.nodes
    with backend.working("find similar nodes"):
        rows = xp.arange(len(names)) if nodes is None else find_names(names, nodes, backend)
        top, points = checked_top(top, len(rows), len(names) - 1), _directions(embedding, side)
        placed = xp.linalg.norm(points, axis=1) > 0
        n_asked, rows = len(rows), rows[placed[rows]]

        def nearest(rows: Array, effort: int) -> tuple[Array, Array, bool]:
            selves = Sparse(xp.arange(len(rows) + 1), rows, None, (len(rows), len(names)))
            options = {"allowed": placed, "excluded": selves, "effort": effort}
            return largest_inner_products(backend, points[rows], points, top, **options)

        others, cosines, exact = nearest(
            rows, max(LEAST_EFFORT, INNER_PRODUCTS // max(len(rows), 1))
        )
        recall = 1.0
        if not exact:
            sample = slice(None, None, max(1, len(rows) // _RECALL_NODES))
            bars = nearest(rows[sample], len(names))[1].min(axis=1, keepdims=True)
            recall = float((cosines[sample] >= bars - 1e-6).mean())
        order = xp.argsort(-cosines, axis=1, kind="stable")
        others, cosines = (xp.take_along_axis(x, order, axis=1) for x in (others, cosines))
        found = others >= 0
        named = partial(names_at, backend, names, on_device=graph.on_device)
        pairs = named(rows[found.nonzero()[0]]), named(others[found])
        similarities = graph.output(xp.clip(cosines[found], -1, 1))
    note = f"Nodes at the origin, which are like no other: {n_asked - len(rows):,}."
    notes = (note,) * (len(rows) < n_asked)
    return SimilarNodes(*pairs, similarities, recall, exact, backend.name, notes)


def _directions(embedding: Embedding, side: str) -> Array:
    """Unit points whose inner products are the cosines between rows of X I_pq Yᵀ.

    That matrix is the same in every frame. In a directed graph a node's column counts too.
    Features have no such freedom, and are taken as they are.
    """
    graph, backend, xp = embedding.graph, embedding.graph.backend, embedding.graph.backend.xp
    left = backend.asarray(embedding.positions)
    right = left if graph.symmetric else backend.asarray(embedding.right_positions)
    if side == "target":
        left, right = right, left
    if embedding.matrix == FEATURES:
        return left / FEATURE_LENGTH
    signs = np.where(on_host(embedding.eigenvalues) < 0, -1.0, 1.0)

    def rows(own: Array, other: Array) -> Array:
        """With YᵀY = R Rᵀ, the rows of X I_pq R have the same inner products."""
        squares, axes = np.linalg.eigh(cross(backend, other, other))
        root = signs[:, None] * axes * np.sqrt(squares.clip(0))
        root /= max(abs(root).max() * float(abs(own).max()), 1e-300)
        return unit_rows(xp, (own @ backend.asarray(root, own.dtype)).astype(np.float32))

    if graph.directed:
        return unit_rows(xp, xp.concatenate([rows(left, right), rows(right, left)], axis=1))
    return rows(left, right)
