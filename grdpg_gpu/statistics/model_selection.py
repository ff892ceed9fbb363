"""Scores for the dimension d and the number of blocks K of a stochastic block model."""

from dataclasses import dataclass

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.communicator import SOLO
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.geometry.arrays import checked_count, checked_seed, cross
from grdpg_gpu.geometry.canonical import full_frame
from grdpg_gpu.solvers.kmeans import choose_starts, lloyd, standardize
from grdpg_gpu.statistics.alignment import signs_of
from grdpg_gpu.statistics.sampling_error import SamplingError

MOST_CLUSTERS = 20
_SAMPLE_SIZE = 4096
_LOST = 0.28  # Noise alone gives a dimension a share of 1/4, and more in a sparse graph.
_N_HUBS, _HUB_SHARE = 64, 0.05
_FREEDOM = 8
_MOST_STEPS, _LEAST_GAIN = 40, 1e-4
_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Comparison:
    """One entry for each model, the best first, in NumPy arrays."""

    n_components: np.ndarray
    n_clusters: np.ndarray
    scores: np.ndarray
    """Log-likelihood, less penalties for parameters and for blocks that overlap; 0 for the best.
    They rank the models, and are not log probabilities."""

    @property
    def best(self) -> tuple[int, int]:
        """(d, K)"""
        return int(self.n_components[0]), int(self.n_clusters[0])


def compare_models(
    embedding: Embedding,
    most_clusters: int = 8,
    *,
    degree_correction: bool = True,
    random_state: int = 0,
) -> Comparison:
    """Score each (d, K) with d ≤ K, on an embedding in more dimensions than are needed.

    Within a block, the first d coordinates scatter about one point, and the rest about 0. Those
    that are lost in the noise are left out, and d does not reach them. Up to 4,096 nodes are used.

    Parameters
    ----------
    degree_correction
        Whether a block's nodes may differ in degree. Blocks that differ in nothing else then count
        as one. A graph with negative weights has no such correction.

    References
    ----------
    Sanna Passino and Heard (2020), Bayesian estimation of the latent dimension and communities in
    stochastic blockmodels.
    """
    seed, signs = checked_seed(random_state), signs_of(embedding, "compare_models")
    graph = embedding.graph
    checked_count(most_clusters, "most_clusters", MOST_CLUSTERS)
    with graph.backend.working("compare the models"), progress.task("Comparing models") as report:
        x, sizes = _sample(embedding, signs, degree_correction, seed)
        models = [
            (d, k)
            for k in range(1, min(most_clusters, len(x)) + 1)
            for d in range(1, min(k, x.shape[1]) + 1)
        ]
        scores, overlaps = np.empty(len(models)), {}
        for at, (d, k) in enumerate(models):
            score, overlaps[d, k] = _fit_t_mixture(
                x, sizes, d, _kmeans_shares(x[:, :d], sizes, k, seed)
            )
            # Few edges leave a block skewed, and BIC alone would fit that with further blocks.
            # So those beyond the d that the dimensions demand are charged for overlapping.
            scores[at] = score - max(overlaps[d, k] - overlaps[d, d], 0)
            report((at + 1) / len(models))
    order = np.argsort(-scores, kind="stable")
    dimensions, counts = np.array(models)[order].T
    return Comparison(dimensions, counts, scores[order] - scores.max())


def _sample(
    embedding: Embedding, signs: np.ndarray, corrected: bool, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Some nodes' whitened rows on the host, and their sizes, which divide their variances.

    A row is a sum over the node's edges. Over its degree, it is a mean of as many draws, from a law
    that its block alone decides.
    """
    graph, backend = embedding.graph, embedding.graph.backend
    joined = np.arange(graph.n_nodes)
    if not graph.has_negative_weights:
        joined = backend.to_host(backend.xp.flatnonzero(graph.degrees > 0))
    chosen = np.random.default_rng(seed).choice(joined, min(len(joined), _SAMPLE_SIZE), False)
    rows, sizes = backend.asarray(chosen), np.ones(len(chosen))
    if graph.has_negative_weights:
        points = backend.asarray(embedding.positions)
        frame = full_frame(cross(backend, points, points), signs, "The positions")
        x = backend.to_host(points[rows]) @ frame.forward
    else:
        noise = SamplingError(embedding, signs)
        x = backend.to_host(noise.points[rows] - noise.biases(rows)) @ noise.frame.forward
        x = x[:, _above_noise(noise)]
        if corrected:
            sizes = backend.to_host(graph.degrees[rows] / graph.degrees[rows].mean())
    x = x / sizes[:, None]
    return x / np.sqrt(sizes @ x**2 / len(x)).clip(1e-150), sizes


def _above_noise(noise: SamplingError) -> np.ndarray:
    """Which dimensions are signal, the first at least. The adjacency also gives a hub its own."""
    backend, shares = noise.backend, noise.noise_shares
    if noise.matrix == "adjacency":
        hubs = backend.xp.argsort(noise.degrees)[-_N_HUBS:]
        rows, degrees = backend.to_host(noise.points[hubs]), backend.to_host(noise.degrees[hubs])
        values, forward, _ = noise.frame
        of_one_hub = (degrees[:, None] * (rows @ forward) ** 2).max(axis=0) / abs(values) ** 3
        shares = np.where(of_one_hub > _HUB_SHARE, 1, shares)
    return (shares < _LOST) | (np.arange(len(shares)) == 0)


def _kmeans_shares(signal: np.ndarray, sizes: np.ndarray, k: int, seed: int) -> np.ndarray:
    """(k, n): each node's share of each block, by k-means."""
    host = get_backend("cpu")
    cloud, _, unit = standardize(host, np.ascontiguousarray(signal.T), sizes, SOLO)
    centres, costs, _ = lloyd(host, cloud, choose_starts(host, cloud, k, 3, seed), unit**-2)
    gaps = cloud.coordinates.T - centres[costs.argmin()][:, None]
    return np.eye(k)[:, (gaps**2).sum(axis=2).argmin(axis=0)]


def _fit_t_mixture(
    x: np.ndarray, sizes: np.ndarray, d: int, shares: np.ndarray
) -> tuple[float, float]:
    """Fit a mixture of Student's t by EM.

    Returns its log-likelihood less the BIC penalty, and −log of the likeliest labels' chance.
    """
    (n, width), signal, squares = x.shape, x[:, :d], x[:, d:] ** 2
    weights, total = sizes, -np.inf
    for _ in range(_MOST_STEPS):
        counts, weights = shares.sum(axis=1, keepdims=True) + 1e-9, shares * weights
        gaps = signal - (weights @ signal / (weights.sum(axis=1, keepdims=True) + 1e-9))[:, None]
        spreads = gaps.mT * (weights / counts)[:, None] @ gaps + _RIDGE * np.eye(d)
        variances = weights @ squares / counts + _RIDGE
        distances = (gaps @ np.linalg.inv(spreads) * gaps) @ np.ones(d) + 1 / variances @ squares.T
        volumes = np.linalg.slogdet(spreads)[1] + np.log(variances).sum(axis=1)
        stretches = 1 + sizes * distances / _FREEDOM
        logs = np.log(counts / n) - (volumes[:, None] + (_FREEDOM + width) * np.log(stretches)) / 2
        peaks = logs.max(axis=0)
        shares = np.exp(logs - peaks)
        sums = shares.sum(axis=0)
        shares, weights = shares / sums, sizes * (1 + width / _FREEDOM) / stretches
        before, total = total, (peaks + np.log(sums)).mean()
        if total - before < _LEAST_GAIN:
            break
    n_parameters = len(shares) * (1 + width + d * (d + 1) // 2) - 1
    return float(n * total - n_parameters * np.log(n) / 2), float(np.log(sums).sum())
