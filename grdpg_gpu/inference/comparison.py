"""Scores for the dimension d and the number of blocks K of a stochastic block model."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends import get_backend
from grdpg_gpu.embedding import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_seed, cross
from grdpg_gpu.geometry.canonical import full_frame
from grdpg_gpu.inference.alignment import signs_of
from grdpg_gpu.solvers.mixture import fit_mixture

MOST_CLUSTERS = 20
_SAMPLE_SIZE = 8192
_N_STEPS = 5
_RIDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Comparison:
    """One entry for each model, the best first, in NumPy arrays."""

    n_components: np.ndarray
    n_clusters: np.ndarray
    scores: np.ndarray
    """Log-likelihood less the BIC penalty, 0 for the best. Not log probabilities: they are not
    calibrated, and uneven degrees raise K."""

    @property
    def best(self) -> tuple[int, int]:
        """(d, K)"""
        return int(self.n_components[0]), int(self.n_clusters[0])


def compare_models(
    embedding: Embedding, most_clusters: int = 8, *, random_state: int = 0
) -> Comparison:
    """Score each (d, K) with d ≤ K, on an embedding in more dimensions than are needed.

    Within a block, the first d coordinates are Gaussian, and the rest independent noise of mean 0.
    Up to 8,192 nodes are used.

    References
    ----------
    Sanna Passino and Heard (2020), Bayesian estimation of the latent dimension and communities in
    stochastic blockmodels.
    """
    seed, signs = checked_seed(random_state), signs_of(embedding, "compare_models")
    backend, n = embedding.graph.backend, embedding.graph.n_nodes
    most = min(MOST_CLUSTERS, n)
    if not (isinstance(most_clusters, Integral) and 1 <= most_clusters <= most):
        raise InputError(f"most_clusters must be from 1 to {most}, not {most_clusters!r}.")
    with backend.working("compare the models"), progress.task("Comparing models") as report:
        points = backend.asarray(embedding.positions)
        values, forward, _ = full_frame(cross(backend, points, points), signs, "The positions")
        rows = np.random.default_rng(seed).choice(n, min(n, _SAMPLE_SIZE), replace=False)
        x = backend.to_host(points[backend.asarray(rows)]) @ (forward * np.sqrt(n / abs(values)))
        models = [
            (d, k) for k in range(1, most_clusters + 1) for d in range(1, min(k, len(signs)) + 1)
        ]
        scores = np.empty(len(models))
        for at, (d, k) in enumerate(models):
            scores[at] = _score(x, d, k, seed)
            report((at + 1) / len(models))
    order = np.argsort(-scores, kind="stable")
    dimensions, counts = np.array(models)[order].T
    return Comparison(dimensions, counts, scores[order] - scores.max())


def _score(x: np.ndarray, d: int, k: int, seed: int) -> float:
    """Start from the mixture of the first d coordinates, and take a few EM steps with them all."""
    (n, width), signal, squares = x.shape, x[:, :d], x[:, d:] ** 2
    start = fit_mixture(
        get_backend("cpu"), np.ascontiguousarray(signal.T), k, n_starts=4, seed=seed
    )
    shares = start.probabilities.astype(np.float64)
    for _ in range(_N_STEPS):
        counts = shares.sum(axis=1, keepdims=True) + 1e-9
        weights = shares / counts
        gaps = signal - (weights @ signal)[:, None]
        spreads = (gaps * weights[..., None]).swapaxes(1, 2) @ gaps + _RIDGE * np.eye(d)
        variances = weights @ squares + _RIDGE
        distances = (gaps @ np.linalg.inv(spreads) * gaps) @ np.ones(d) + (
            1 / variances
        ) @ squares.T
        volumes = np.linalg.slogdet(spreads)[1] + np.log(variances).sum(axis=1)
        logs = np.log(counts / n) - (distances + volumes[:, None]) / 2
        totals = np.logaddexp.reduce(logs, axis=0)
        shares = np.exp(logs - totals)
    n_parameters = k * (1 + width + d * (d + 1) // 2) - 1
    return float(totals.sum() - n_parameters * np.log(n) / 2)
