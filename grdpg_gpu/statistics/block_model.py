"""A stochastic block model, fitted to a graph whose blocks are given."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import find_names, locate
from grdpg_gpu.models.model import Latent, Model, group_by_scale
from grdpg_gpu.models.thinning import EdgeProbabilities, grouped_cells
from grdpg_gpu.readers.inputs import as_graph

MAX_BLOCKS = 5000
"""The block matrix is dense."""


@dataclass(frozen=True, eq=False, repr=False)
class BlockModel:
    """Node i links to another, j, with probability min(1, θᵢ θ'ⱼ B[zᵢ, zⱼ]). Arrays are NumPy."""

    nodes: np.ndarray
    labels: np.ndarray
    """z: each node's place in ``blocks``."""
    blocks: np.ndarray
    """The distinct labels that were given, sorted."""
    block_matrix: np.ndarray
    """B."""
    degree_factors: np.ndarray
    """θ, whose mean in each block is 1. Of the sources, if the graph is directed."""
    right_degree_factors: np.ndarray
    """θ', which is θ unless the graph is directed."""
    directed: bool
    backend: str

    def probabilities(self, sources: Any, targets: Any) -> np.ndarray:
        """The probability of an edge for each pair of node names."""
        rows, columns = (find_names(self.nodes, on_host(names)) for names in (sources, targets))
        if len(rows) != len(columns):
            raise InputError(f"There are {len(rows):,} sources but {len(columns):,} targets.")
        return self._of_pairs(get_backend("cpu"))(rows, columns) * (rows != columns)

    def sample(self, *, backend: str | Backend = "auto", random_state: int = 0) -> Graph:
        """Draw a graph on the same nodes."""
        scales = np.maximum(self.degree_factors, self.right_degree_factors)
        order, sizes, largest, first = group_by_scale(scales, self.labels)
        labels = self.labels[first]

        def bounds(a: Array, b: Array) -> Array:
            return (largest[a] * largest[b] * self.block_matrix[labels[a], labels[b]]).clip(max=1)

        cells = partial(grouped_cells, sizes, bounds, self.directed)
        no_positions = partial(Latent, np.zeros((len(self.nodes), 0)))
        model = Model(len(self.nodes), cells, no_positions, self._of_pairs, order, self.directed)
        return replace(model.sample(backend, random_state).graph, names=(self.nodes, None))

    def _of_pairs(self, backend: Backend) -> EdgeProbabilities:
        arrays = self.degree_factors, self.right_degree_factors, self.labels, self.block_matrix
        out, into, z, table = map(backend.asarray, arrays)
        return lambda i, j: backend.xp.minimum(out[i] * into[j] * table[z[i], z[j]], 1)

    def __repr__(self) -> str:
        return f"<BlockModel: {len(self.nodes):,} nodes in {len(self.blocks):,} blocks>"


def fit_block_model(
    graph: Any,
    labels: Any,
    *,
    degree_corrected: bool = True,
    backend: str | Backend = "auto",
    **options: Any,
) -> BlockModel:
    """Fit the model that expects as many edges between each two blocks as the graph has.

    Weights and loops are ignored.

    Parameters
    ----------
    graph
        Anything that ``embed`` takes, but for a bipartite graph. ``options`` are ``read_graph``'s.
    labels
        Each node's block: a ``Clustering``, a dictionary or pandas series keyed by name, or an
        array in the order of the graph's nodes.
    degree_corrected
        Whether each node has a factor in proportion to its degree.

    Examples
    --------
    >>> square = Graph.from_edges(list("abcd"), list("bcda"))
    >>> fit_block_model(square, [0, 1, 0, 1]).block_matrix
    array([[0., 1.],
           [1., 0.]])
    """
    graph = as_graph(graph, backend=backend, **options).on(backend)
    graph.check_whole("fit_block_model")
    if graph.bipartite:
        raise InputError("A block model is fitted to a graph with one kind of node.")
    nodes, chosen = on_host(graph.nodes), graph.backend
    blocks, z = np.unique(_in_order_of(nodes, labels), return_inverse=True)
    if (k := len(blocks)) > MAX_BLOCKS:
        raise InputError(f"There are {k:,} blocks, and the limit is {MAX_BLOCKS:,}.")
    with chosen.working("count the edges between blocks", 24 * graph.n_entries):
        rows, columns = graph.adjacency.rows(chosen.xp), graph.adjacency.columns
        rows, columns, own = rows[rows != columns], columns[rows != columns], chosen.asarray(z)
        counted = [(own[rows] * k + own[columns], k * k), (rows, len(z)), (columns, len(z))]
        edges, *degrees = (
            chosen.to_host(chosen.graphs.group_sums(groups, None, n)) for groups, n in counted
        )
    sizes, factors = np.bincount(z), [np.ones(len(z))] * 2
    if degree_corrected:
        means = [(np.bincount(z, x) / sizes)[z] for x in degrees]
        factors = [
            np.divide(x, mean, np.ones(len(z)), where=mean > 0)
            for x, mean in zip(degrees, means, strict=True)
        ]
    pairs = np.outer(sizes, sizes) - np.diag(np.bincount(z, factors[0] * factors[1]))
    table = edges.reshape(k, k) / pairs.clip(1e-9)
    return BlockModel(nodes, z, blocks, table, factors[0], factors[1], graph.directed, chosen.name)


def _in_order_of(nodes: np.ndarray, labels: Any) -> np.ndarray:
    if hasattr(labels, "labels") and hasattr(labels, "nodes"):
        names, labels = labels.nodes, labels.labels
    elif hasattr(labels, "keys"):
        names, labels = (
            np.array(part, object).tolist() for part in zip(*labels.items(), strict=True)
        )
    else:
        names = nodes
    labels = np.asarray(on_host(labels))
    if labels.shape != (len(names),):
        raise InputError(f"Give one label for each of {len(names):,} nodes, not {labels.shape}.")
    if len(missing := nodes[(places := locate(np.asarray(on_host(names)), nodes)) < 0]):
        raise InputError(f"{len(missing):,} nodes have no label, such as {str(missing[0])!r}.")
    return labels[places]
