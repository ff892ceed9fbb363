"""The figures that describe a graph at a glance: its spectrum, and how its clusters mix."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, noise_edge, signal, signal_matrix
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.spectrum import spectrum
from grdpg_gpu.graph.components import component_roots
from grdpg_gpu.graph.graph import Graph

_TOL = 1e-3  # as the default clustering has it, so that the two count alike
_N_IN_NOISE = 6
_MOST_MIXED = 4096  # clusters
_LARGE = 1_000_000  # entries, from which eigenvalues inside the noise take long to find


class Scree(NamedTuple):
    values: np.ndarray
    """Signed eigenvalues or, unless ``signed``, singular values."""
    n_signal: int
    """How many of the first values stand out of the noise."""
    edge: float | None
    matrix: str
    signed: bool


def graph_scree(graph: Graph, seed: int) -> Scree:
    """The values that choose the dimension and, unless the graph is large, a few more."""
    matrix = signal_matrix(graph)
    values = signal(graph, tol=_TOL, seed=seed).values
    n_signal = len(values)
    more = _N_IN_NOISE if graph.adjacency.n_entries < _LARGE else int(not n_signal)
    if more and n_signal < MAX_DIMENSION:
        count = min(n_signal + more, *graph.adjacency.shape)
        values = spectrum(graph, count, matrix=matrix, tol=1e-2, seed=seed).values
    return Scree(values, n_signal, noise_edge(graph, seed=seed), matrix, graph.symmetric)


def embedding_scree(embedding: Embedding, seed: int) -> Scree:
    """An embedding's own values, with the noise edge if its matrix has one."""
    graph, values, edge = embedding.graph, on_host(embedding.eigenvalues), None
    with graph.backend.working("find the noise edge"):
        if not isinstance(graph, Graph):
            pass
        elif embedding.matrix == "adjacency":
            # Random signs hide a change of sign, and negative weights are never regularized.
            weights = graph.adjacency.values
            ones = graph.backend.xp.ones(graph.adjacency.n_entries, np.float32)
            negated = replace(graph.adjacency, values=-abs(ones if weights is None else weights))
            edge = noise_edge(replace(graph, adjacency=negated), seed=seed)
        elif embedding.matrix == "regularized" and embedding.is_default_tau:
            edge = noise_edge(graph, seed=seed)
    n_signal = len(values) if edge is None else int((abs(values) > edge).sum())
    return Scree(values, n_signal, edge, embedding.matrix, graph.symmetric)


class Mixing(NamedTuple):
    """(K, K) tables, from the row's cluster to the column's. An undirected edge goes both ways."""

    counts: np.ndarray
    weights: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Where each row's weight goes."""
        return _ratio(self.weights, self.weights.sum(axis=1, keepdims=True))

    @property
    def chance(self) -> np.ndarray:
        """(K,) where any weight would go, were edges placed by the degrees alone."""
        return _ratio(self.weights.sum(axis=0), self.weights.sum())

    @property
    def lifts(self) -> np.ndarray:
        """The weight over that of chance; NaN where a cluster has no edge to give or to take."""
        return _ratio(self.shares, self.chance)

    @property
    def leanings(self) -> np.ndarray:
        """1 where a row clearly favours a column, −1 where it clearly avoids it, and else 0.

        Clearly: its odds are 1.5 times off those of chance, and its share 3 standard errors.
        """
        shares, chance, n = self.shares, self.chance, self.counts.sum(axis=1, keepdims=True)
        clear = n * (shares - chance) ** 2 > 9 * chance * (1 - chance)
        observed, expected = shares * (1 - chance), chance * (1 - shares)
        favours = clear & (observed > 1.5 * expected) & (self.counts >= 3)
        return favours.astype(int) - (clear & (1.5 * observed < expected))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def mixing(graph: Graph, clustering: Clustering) -> Mixing:
    """Count the edges between the largest clusters. Those of negative weight are left out."""
    from scipy.sparse import csr_array

    k, left = min(clustering.n_clusters, _MOST_MIXED), on_host(clustering.labels)
    right = on_host(clustering.right_labels) if graph.bipartite else left
    # Nodes in no cluster go to one more, which is dropped.
    left, right = (
        np.where(side < 0, k, side.clip(max=k)).astype(np.int32) for side in (left, right)
    )
    members = csr_array((np.ones(len(left)), (left, np.arange(len(left)))), (k + 1, len(left)))
    matrix, tables = graph.to_scipy(), []
    for cap in (np.sign, np.asarray)[: 1 + graph.weighted]:
        entries = cap(matrix.data.clip(0)), right[matrix.indices], matrix.indptr
        tables.append((members @ csr_array(entries, (len(left), k + 1))).toarray()[:k, :k])
    return Mixing(tables[0], tables[-1])


def edge_counts(graph: Graph) -> np.ndarray:
    """The number of edges at each node, in or out, on the host. Targets follow sources."""
    backend, matrix = graph.backend, graph.adjacency
    with backend.working("count the edges"):
        out = np.diff(backend.to_host(matrix.offsets))
        if graph.symmetric:
            return out
        into = np.bincount(backend.to_host(matrix.columns), minlength=matrix.shape[1])
    return np.append(out, into) if graph.bipartite else out + into


def graph_statistics(graph: Graph) -> dict[str, Any]:
    """The components, and the spread of the numbers of edges at a node and of any weights."""
    degrees = edge_counts(graph)
    with graph.backend.working("describe the graph"):
        sizes = np.bincount(graph.backend.to_host(component_roots(graph)))
        extremes = {f.__name__: graph.extreme_weight(f) for f in (min, max) if graph.weighted}
    return {
        "n_isolated": int(np.count_nonzero(degrees == 0)),
        "n_connected_components": int(np.count_nonzero(sizes)),
        "largest_component": int(sizes.max()),
        "degree": {f.__name__: f(degrees).item() for f in (np.min, np.median, np.mean, np.max)},
    } | ({"weight": extremes} if extremes else {})


def node_labels(clustering: Clustering) -> np.ndarray:
    """On the host. If bipartite, targets follow sources."""
    sides = (clustering.labels, clustering.right_labels)
    return np.concatenate([on_host(side) for side in sides if side is not None])
