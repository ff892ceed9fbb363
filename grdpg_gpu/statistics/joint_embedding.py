"""One set of axes for several graphs: the multiple adjacency spectral embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend, ProductTerms
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.learning.nodes import with_nodes
from grdpg_gpu.embedding.tables import Columns, Tabular, position_columns
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.names import index_names
from grdpg_gpu.readers.inputs import as_graph


@dataclass(frozen=True, eq=False, repr=False)
class JointEmbedding(Tabular):
    """Graph t's adjacency is about ``positions @ scores[t] @ right_positions.T``."""

    nodes: Array
    positions: Array
    """(n, d), with orthonormal columns."""
    right_nodes: Array | None
    """The targets, if the graphs are bipartite."""
    right_positions: Array | None
    """None if the graphs are undirected: then they are ``positions``."""
    scores: np.ndarray
    """(graphs, d, d). These compare the graphs with one another."""
    singular_values: np.ndarray
    """Of all the graphs' own positions side by side: those kept, and then the rest."""
    backend: str

    def table_columns(self) -> Columns:
        return position_columns(self)

    def __repr__(self) -> str:
        n_graphs, d, _ = self.scores.shape
        return (
            f"<JointEmbedding: {n_graphs:,} graphs on {len(self.nodes):,} nodes in {d} dimensions, "
            f"on {self.backend}>"
        )


def embed_jointly(
    graphs: Sequence[Any],
    n_components: int | None = None,
    *,
    tol: float = 1e-4,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> JointEmbedding:
    """Find the subspace that several graphs share, and what each is within it (MASE).

    Each graph is embedded alone, and the leading singular vectors of all those positions are kept.

    Parameters
    ----------
    graphs
        A list of anything that ``embed`` takes, all of one kind. Nodes are matched by name, and
        one that a graph lacks has no edges there. ``options`` are those of ``read_graph``.
    n_components
        The dimension d. Left out, it is the largest that stands out of the noise in any graph.

    Examples
    --------
    >>> edge = Graph.from_edges(["a"], ["b"])
    >>> heavier = Graph.from_edges(["a"], ["b"], [3.0])
    >>> embed_jointly([edge, heavier], 1).scores.ravel().round(4)
    array([1., 3.])

    References
    ----------
    Arroyo, Athreya, Cape, Chen, Priebe and Vogelstein (2021), Inference for multiple heterogeneous
    networks with a common invariant subspace.
    """
    if not isinstance(graphs, Sequence) or isinstance(graphs, str) or not graphs:
        raise InputError("Give a list of graphs.")
    parts = [as_graph(graph, backend=backend, **options).on(backend) for graph in graphs]
    if len({(part.directed, part.bipartite) for part in parts}) > 1:
        raise InputError(
            "The graphs must be all undirected, all directed or all bipartite. Say which with "
            "directed= or bipartite=."
        )
    first = parts[0]
    names = [_union([part.nodes for part in parts])]
    names += [_union([part.right_nodes for part in parts])] if first.bipartite else []
    parts = [with_nodes(part.on(first.backend), *names) for part in parts]
    with_edges = [part for part in parts if part.n_edges] or parts
    if n_components is None:
        n_components = max(choose_dimension(x, "noise-edge", seed=random_state) for x in with_edges)
    first, xp = parts[0], first.backend.xp
    with first.backend.working("embed the graphs jointly"):
        options = {"tol": tol, "backend": first.backend, "random_state": random_state}
        alone = [embed(part, n_components, **options) for part in with_edges]
        left, values = _shared_axes(first, [one.positions for one in alone])
        right = (
            left if first.symmetric else _shared_axes(first, [x.right_positions for x in alone])[0]
        )
        scores, image = [], xp.empty_like(left)
        for part in parts:
            part.multiply(right, image, ProductTerms(part.layout.unit))
            scores.append(first.spaces[0].inner_on_host(left, image))
        left, right = (first.output(first.backend.asarray(x.T, np.float32)) for x in (left, right))
    return JointEmbedding(
        first.nodes,
        left,
        first.right_nodes,
        None if first.symmetric else right,
        np.array(scores),
        values,
        first.backend.name,
    )


def _union(names: list[Array]) -> Array:
    """In their own order if every graph has the same names, and otherwise sorted."""
    on_cpu = list(map(on_host, names))
    if all(x.dtype == on_cpu[0].dtype and np.array_equal(x, on_cpu[0]) for x in on_cpu):
        return names[0]
    return index_names(*on_cpu)[0]


def _shared_axes(graph: Graph, positions: list[Array]) -> tuple[Array, np.ndarray]:
    """The leading left singular vectors of these points side by side, and all singular values."""
    backend, d = graph.backend, positions[0].shape[1]
    vectors = backend.xp.concatenate([backend.asarray(x).T for x in positions])
    vectors = backend.asarray(vectors, np.float64)
    squares, rotation = np.linalg.eigh(backend.to_host(backend.inner(vectors, vectors)))
    values, rotation = np.sqrt(squares[::-1].clip(0)), rotation[:, ::-1][:, :d]
    rotation = rotation * np.sign(rotation[abs(rotation).argmax(axis=0), np.arange(d)])
    axes = backend.xp.empty_like(vectors[:d])
    backend.combine(
        rotation / np.where(values > 1e-7 * values[0], values, np.inf)[:d], vectors, axes
    )
    return axes, values
