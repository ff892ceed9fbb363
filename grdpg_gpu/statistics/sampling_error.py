"""The sampling error of embedded positions, estimated from the graph itself.

Each embedding solves xᵢ = Σⱼ Aᵢⱼ zⱼ, with xᵢ on the scale where xᵢᵀ I_pq xⱼ estimates an edge's
probability pᵢⱼ. So xᵢ has covariance Σⱼ pᵢⱼ(1 − pᵢⱼ) zⱼzⱼᵀ. A few hundred *landmarks* stand for all
j, which keeps the cost linear and still lets each pᵢⱼ be clipped to [0, 1].
"""

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.geometry.arrays import cross, each_chunk
from grdpg_gpu.geometry.canonical import full_frame

_LEAST_ADDED, _MOST_ADDED = 0.25, 2.0
_ADDED_SHARE = 0.3  # Set on simulations; `python -m bench models coverage` tries it on others.
_N_COUNTED = 512


class SamplingError:
    """Covariances of ``points``: the embedding's positions, on the scale of probabilities.

    Make and use it inside ``backend.working``.
    """

    def __init__(self, embedding: Embedding, signs: np.ndarray) -> None:
        graph = embedding.graph
        self.backend = backend = graph.backend
        xp, given = backend.xp, backend.asarray(embedding.positions)
        self.frame = full_frame(cross(backend, given, given), signs, "The positions")
        self.signs, self.matrix = signs, embedding.matrix
        self.degrees, self.points = graph.degrees, given
        self.divisors = xp.ones(len(given))
        if embedding.matrix != "adjacency":
            scales = embedding.degree_scales(empty=1)
            self.divisors, self.points = scales**2, given * scales.astype(given.dtype)[:, None]
        self.toward_degree = signs * cross(backend, self.points, xp.ones((len(given), 1)))[:, 0]
        """A point's product with this is its fitted degree."""
        # A weighted edge is taken as a count of events of the typical weight.
        self._event = graph.typical_weight
        # Squares of weights can pass the range of float32.
        self._dtype = np.dtype(np.float64) if graph.weighted else given.dtype
        self._choose_landmarks(given)
        self.added_edges = self._edges_to_add()

    def _edges_to_add(self) -> float:
        """How many edges to add to each node's variance, in each dimension.

        A variance taken at the estimate is too small just where the estimate is too low. Adding 2
        removes the bias from (count − mean)² / count for a large Poisson count, but would swamp a
        small one. So it is held to a share of the lower quartile of the nodes' counts.
        """
        backend = self.backend
        joined = backend.to_host(backend.xp.flatnonzero(self.degrees > 0))
        rows = backend.asarray(np.random.default_rng(0).choice(joined, _N_COUNTED))
        forward = self.frame.forward * np.sqrt(abs(self.frame.eigenvalues))
        one_edge = backend.to_host(self._one_edge[self._cells]).reshape(len(forward), -1)
        sizes, axes = np.linalg.eigh(forward.T @ one_edge @ forward)
        whiten = forward @ axes / np.sqrt(np.maximum(sizes, 1e-12 * sizes.max()))
        counts = np.linalg.eigvalsh(whiten.T @ backend.to_host(self.of_points(rows, 0)) @ whiten)
        edges = min(_ADDED_SHARE * float(np.quantile(counts, 0.25)), _MOST_ADDED)
        # Dividing by the root of the degree already steadies the variance in one dimension.
        return max(edges * (1 - (self.matrix == "normalized") / len(forward)), _LEAST_ADDED)

    def _choose_landmarks(self, given: Array) -> None:
        backend, xp, (values, forward, back) = self.backend, self.backend.xp, self.frame
        n, d = given.shape
        whiten, leverages = backend.asarray(forward / np.sqrt(abs(values))), xp.empty(n)

        def measure(rows: slice) -> None:
            leverages[rows] = xp.square(given[rows].astype(np.float64) @ whiten) @ xp.ones(d)

        each_chunk(backend, n, 8 * d, measure)
        shares = backend.to_host(leverages / d + self.degrees / self.degrees.sum()) / 2
        chosen, stands_for = _systematic(shares, max(512, 48 * d))
        rows = backend.asarray(chosen)
        divisors = backend.to_host(self.divisors[rows])
        points = backend.to_host(self.points[rows]).astype(np.float64)
        # Rows of the eigenvectors, stretched so that the landmarks' sum of squares is everyone's.
        units = points @ forward / np.sqrt(abs(values) * divisors[:, None])
        sizes, axes = np.linalg.eigh((units.T * stands_for) @ units)
        units = units @ (axes / np.sqrt(np.maximum(sizes, 1e-6))) @ axes.T
        duals = units * np.sign(values) / np.sqrt(abs(values) * divisors[:, None])
        self._partners = backend.asarray((points * self.signs).T, self._dtype)

        # Noise pushes an eigenvalue outward by a factor that follows from its share of the noise.
        variances = backend.to_host(self._variances(self.points[rows]))
        noise = (stands_for / divisors) @ variances @ (duals**2 * stands_for[:, None])
        self.noise_shares = noise / abs(values)
        duals = duals * 2 / (1 + np.sqrt(np.maximum(1 - 4 * self.noise_shares, 0))) @ back

        terms = (duals[:, :, None] * duals[:, None, :]) * stands_for[:, None, None]
        one_edge = (self._event or 1) ** 2 * (units**2).sum(axis=1)
        upper, cells = np.triu_indices(d), np.zeros((d, d), np.int64)
        cells[upper] = cells[upper[::-1]] = np.arange(len(upper[0]))
        terms = terms[:, upper[0], upper[1]]
        self._terms = backend.asarray(terms, self._dtype)
        self._one_edge = backend.asarray(one_edge @ terms, self._dtype)
        self._cells = backend.asarray(cells.ravel())
        self.bytes_each = len(chosen) * self._dtype.itemsize // 2

    def _variances(self, points: Array) -> Array:
        chances = points.astype(self._dtype, copy=False) @ self._partners
        chances *= (1 - chances) if self._event is None else self._event
        return self.backend.xp.maximum(chances, 0, out=chances)

    def of_points(self, rows: slice | Array, added_edges: float) -> Array:
        """Return the covariances of these rows of ``points``."""
        packed = self._variances(self.points[rows]) @ self._terms
        packed += added_edges * self._one_edge
        d = len(self.signs)
        return packed.take(self._cells, axis=1).reshape(-1, d, d)

    def of_positions(self, rows: slice | Array, added_edges: float) -> Array:
        """Those of the embedding's own rows. A normalized row is xᵢ/√tᵢ, and tᵢ varies with xᵢ."""
        covariances = self.of_points(rows, added_edges)
        if self.matrix != "normalized":
            return covariances
        toward = self.backend.asarray(self.toward_degree, self._dtype)
        degrees = self.divisors[rows].astype(self._dtype)[:, None]
        half = self.points[rows] / (2 * degrees)
        with_degree = (covariances.reshape(-1, len(toward)) @ toward).reshape(half.shape)
        with_degree -= half * (with_degree @ toward)[:, None] / 2
        mixed = half[:, :, None] * with_degree[:, None, :]
        return (covariances - (mixed + mixed.swapaxes(1, 2))) / degrees[:, :, None]

    def biases(self, rows: slice | Array) -> Array:
        """How far its own edges carry each row outward, by moving its neighbours toward it.

        Along an eigenvector that is the share (the variance of its degree) / λ² of the row, less
        the mean share, which the eigenvalue takes up. Only the adjacency's hubs are far from it.
        """
        xp, points = self.backend.xp, self.points[rows]
        if self.matrix != "adjacency":
            return xp.zeros_like(points)
        values, forward, back, mean = (
            self.backend.asarray(a, self._dtype) for a in (*self.frame, self.noise_shares)
        )
        canonical = points @ forward
        variances = xp.maximum(
            self.degrees[rows].astype(self._dtype) - canonical**2 @ abs(values), 0
        )
        return canonical * xp.clip(variances[:, None] / values**2 - mean, -1, 1) @ back

    @property
    def notes(self) -> tuple[str, ...]:
        """Past a share of 1/4, an eigenvalue is no larger than noise alone would make it."""
        if not (n_lost := int((self.noise_shares > 0.22).sum())):
            return ()
        return (
            f"{n_lost} of the {len(self.signs)} dimensions hardly stand above the noise, so their "
            "errors are not reliable. Use fewer dimensions.",
        )


def _systematic(shares: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw about ``size`` nodes by their shares. Returns them, and how many each stands for."""
    if len(shares) <= 4 * size:
        return np.arange(len(shares)), np.ones(len(shares))
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    ends = np.cumsum(shares)
    chosen, counts = np.unique(np.searchsorted(ends, marks * ends[-1]), return_counts=True)
    return chosen, counts * ends[-1] / (size * shares[chosen])
