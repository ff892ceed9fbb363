"""What a history says of a pair of nodes that has not appeared, as named numbers."""

from functools import cached_property
from math import isqrt

import numpy as np

from grdpg_gpu.backends.graphs import among, entry_keys
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.matrices import graph_matrix
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.history import History
from grdpg_gpu.prediction.walks import SharedNeighbors, ThreeStepWalks
from grdpg_gpu.solvers.eigen.singular import Gram
from grdpg_gpu.solvers.eigen.sketch import sketch

_MEMORIES = {"degree": None, "recent activity": 0.2, "latest activity": 0.03}
_MOST_RANKS = {True: 256, False: 128}  # Without two modes, shared neighbours tell the fine detail.
_MOST_COORDINATES = 1 << 25


class LowRank:
    """Estimates of the adjacency from its leading eigenvectors, at several ranks.

    Real graphs are not of low rank: axes far beyond the ``dimension`` that stands out of the noise
    still tell the best pairs from good ones. They are sketched, as far as memory allows.
    """

    def __init__(
        self, graph: Graph, dimension: int, most_rank: int, seed: int, start: Spectrum | None
    ) -> None:
        self.backend, shape = graph.backend, graph.adjacency.shape
        rank = min(most_rank, max(8 * dimension, 32), _MOST_COORDINATES // graph.n_nodes)
        rank = min(rank, min(shape) // 3)
        if rank >= 2 * dimension:
            values, sizes, *vectors = _sketched(graph, rank, seed)
            weights = _tapered_weights(values, sizes, dimension)
        else:
            count = min(dimension, *shape)
            found = spectrum(graph, count, matrix="regularized", tol=1e-2, seed=seed, start=start)
            values, vectors = found.values, [found.vectors, found.right_vectors]
            weights = {"embedding": values}
        self.widest = self.backend.asarray([*weights.values()][-1], np.float32)
        self.n_ranks = len(weights)
        if graph.symmetric:
            weights["positive axes"] = [*weights.values()][self.n_ranks // 2].clip(0)
        self.names = list(weights)
        self._weights = self.backend.asarray([*weights.values()], np.float32)
        self.left = self._points(vectors[0], graph.degrees)
        self.right = self.left if graph.symmetric else self._points(vectors[1], graph.right_degrees)

    def _points(self, vectors: Array, degrees: Array) -> Array:
        points = self.backend.as_points(vectors, np.ones(len(vectors)), np.dtype(np.float32))
        scales = self.backend.xp.sqrt(degrees + degrees.mean()) * (degrees > 0)
        points *= scales.astype(np.float32)[:, None]
        return points

    def __call__(self, rows: Array, columns: Array) -> Array:
        """One row for each of ``names``."""
        xp, step = self.backend.xp, max(1, self.backend.batch_size // (4 * self.left.shape[1]))
        found = xp.empty((len(rows), len(self.names)), np.float32)
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            terms = self.left.take(rows[part], axis=0)
            terms *= self.right.take(columns[part], axis=0)
            found[part] = terms @ self._weights.T
        return found.T


def _tapered_weights(
    values: np.ndarray, sizes: np.ndarray, dimension: int
) -> dict[str, np.ndarray]:
    """At each rank an axis counts by how far it exceeds the last, so that none enters abruptly."""
    most = len(values)
    least = max(most // 16, min(dimension + 1, 16))
    ranks = {"embedding": least, "wider embedding": isqrt(least * most), "widest embedding": most}
    cuts = {name: 0.99 * sizes[rank - 1] for name, rank in ranks.items()}
    return {
        name: np.sign(values) * (sizes - cut).clip(0) / (1 - cut / sizes[0])
        for name, cut in cuts.items()
    }


def _sketched(graph: Graph, rank: int, seed: int) -> tuple[np.ndarray, np.ndarray, Array, Array]:
    """Values, sizes, and left and right vectors of the regularized matrix."""
    matrix = graph_matrix(graph, "regularized")
    if graph.symmetric:
        found = sketch(matrix, rank, n_rounds=2, seed=seed)
        return found.values, found.sizes, found.vectors, None
    gram = Gram(matrix)
    found = sketch(gram, rank, n_rounds=2, lowest=0.0, seed=seed)
    values, other = np.sqrt(found.values.clip(0)), gram.other.empty(rank, np.float32)
    gram.across(found.vectors, other)
    other /= graph.backend.asarray(values.clip(1e-3)[:, None], np.float32)
    return values, values, *((other, found.vectors) if gram.on_right else (found.vectors, other))


class PairFeatures:
    """Of one end alone (``traits``), and of both. A node −1 is one that has no edge."""

    def __init__(
        self, history: History, dimension: int, two_mode: bool, start: Spectrum | None
    ) -> None:
        """``start`` has rough eigenvectors, of this graph or one like it."""
        self.graph, xp = history.graph, history.backend.xp
        self.low_rank = LowRank(self.graph, dimension, _MOST_RANKS[two_mode], history.seed, start)
        self.walks = (ThreeStepWalks if two_mode else SharedNeighbors)(self.graph)
        self.traits = [_traits(history, side) for side in (0, 1)]
        self._log_degrees = [next(iter(traits.values())) for traits in self.traits]
        self._log_total = float(xp.log(xp.exp(self._log_degrees[1]).sum(dtype=np.float64)))
        self.two_mode, self.has_replies = two_mode, self.graph.directed and not two_mode
        ends = ["mean degree", "degree gap"] if history.symmetric else ["source", "target"]
        walks = "three-step walks" if two_mode else "shared neighbours"
        self.names = [*ends, walks, *self.low_rank.names]
        self.names += ["any shared neighbour"] * (not two_mode) + [
            "reverse edge"
        ] * self.has_replies
        self.n_interacting = 3 + self.low_rank.n_ranks
        """The first of ``names``, whose products with one another are features too."""

    @cached_property
    def _edge_keys(self) -> Array:
        return entry_keys(self.graph.backend.xp, self.graph.adjacency)

    def of_pairs(self, rows: Array, columns: Array) -> Array:
        """One float32 row for each of ``names``."""
        xp = self.graph.backend.xp
        found = xp.empty((len(self.names), len(rows)), np.float32)
        source, target = self._log_degrees[0][rows], self._log_degrees[1][columns]
        # Evidence counts against the rate that the degrees alone would give.
        scales = 2 * xp.exp(self._log_total - source - target)
        if self.graph.symmetric:
            source, target = (source + target) / 2, abs(source - target) / 2
        found[0], found[1] = source / 2 - 1, target / 2 - 1
        known = (rows >= 0) & (columns >= 0)
        rows, columns = xp.maximum(rows, 0), xp.maximum(columns, 0)
        walks, stop = self.walks(rows, columns).astype(np.float32), 3 + len(self.low_rank.names)
        found[2] = xp.arcsinh(walks * scales) if self.two_mode else xp.log1p(4 * walks)
        found[3:stop] = self.low_rank(rows, columns)
        found[3:stop] = xp.arcsinh(found[3:stop] * scales)
        if not self.two_mode:
            found[stop] = walks > 0
        if self.has_replies:
            found[-1] = among(xp, self._edge_keys, columns << 32 | rows)
        found[2:] *= known
        return found


def _traits(history: History, side: int) -> dict[str, Array]:
    """The logarithms of each node's degrees, its own first, and then those of a node with none."""
    xp, traits = history.backend.xp, {}
    role = "" if history.symmetric else ("source ", "target ")[side]
    ways = {"": side} | ({"reverse ": 1 - side} if history.origin.directed else {})
    for way, end in ways.items():
        for name, memory in [*_MEMORIES.items()][: None if history.timed else 1]:
            counts = xp.concatenate([history.degrees(end, memory), xp.zeros(1)])
            traits[role + way + name] = xp.log(counts + (0.1 if memory else 0.5)).astype(np.float32)
    return traits
