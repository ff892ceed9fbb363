"""A mixture of Gaussians with full covariances, fitted by EM.

The points are whitened first, so the starts, the ridge and therefore the labels are the same for
any invertible linear map of them. A log density is linear in the products of pairs of (x, 1), and
the M step needs only sums of the same products: each half of a step is one matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.points import PointCloud
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.solvers.kmeans import (
    N_STARTS,
    choose_starts,
    draw_sample,
    lloyd,
    sample_size,
    standardize,
)

MOST_DIMENSIONS = 512
_RIDGE = 1e-6  # as a share of the variance of all the points
_PRIOR_POINTS = 2
_TRIAL_WORK = 1 << 22  # points × d², over the solutions of one k-means that EM starts from


class _Phase(NamedTuple):
    gain: float  # in log-likelihood per point
    n_steps: int
    tied: bool = False  # whether all components share one covariance


class _Spread(NamedTuple):
    """What is known of whitened points before any fit."""

    variance: float  # of all the points with their noise, in every direction
    noise: np.ndarray | None  # (d, d)


_TIED = _Phase(1e-5, 60, tied=True)
_TRIAL = _Phase(1e-4, 15)  # every start, on the sample
_FIT = _Phase(1e-4, 200)  # the best start, on the sample
_POLISH = _Phase(3e-4, 100)  # on every point


@dataclass(frozen=True, eq=False)
class Mixture:
    labels: Array  # (n,) int32, on the backend
    probabilities: Array  # (k, n) float32, on the backend
    log_likelihood: float


def fit_mixture(
    backend: Backend,
    coordinates: Array,
    k: int,
    *,
    most_k: int | None = None,
    noise: float = 0.0,
    n_starts: int = N_STARTS,
    seed: int = 0,
    comm: Communicator = SOLO,
) -> Mixture:
    """Fit ``k`` Gaussians to the points whose ``(d, n)`` coordinates this process holds.

    With ``most_k``, BIC chooses the number from ``k`` to ``most_k``. ``noise`` is the points' own
    error, as a share of their second moment about zero. Each covariance is then drawn toward that
    error as if by two more points, so that no component collapses on repeated or aligned points.
    """
    if len(coordinates) > MOST_DIMENSIONS:
        raise InputError(
            f"A Gaussian mixture takes up to {MOST_DIMENSIONS} dimensions, not "
            f"{len(coordinates):,}. Lower n_components, or use k-means."
        )
    n_points = sum(comm.allgather(coordinates.shape[1]))
    cloud, spread, log_scale = _whiten(backend, coordinates, n_points, noise, comm)
    # Covariances need more points than centres do, and get them where products are few.
    size = max(sample_size(most_k or k), 2**22 // max(len(coordinates) + 1, 11) ** 2)
    sample = draw_sample(backend, cloud, size, seed, comm)
    d, n_seen = sample.coordinates.shape

    @cache
    def fit(count: int) -> tuple[float, np.ndarray]:
        forms, mean = _best_start(backend, sample, count, spread, n_starts, seed)
        return _bic(mean * n_seen, count, d, n_seen), forms

    k = comm.broadcast(_argmin_count(lambda count: fit(count)[0], k, most_k or k))
    forms, _ = _iterate(backend, cloud, comm.broadcast(fit(k)[1]), spread, _POLISH, comm)
    probabilities = backend.xp.empty((k, coordinates.shape[1]), np.float32)
    log_likelihood = float(_expect(backend, cloud, forms, comm, probabilities)[1][0])
    log_likelihood += n_points * log_scale
    labels = probabilities.argmax(axis=0).astype(np.int32)
    return Mixture(labels, probabilities, log_likelihood)


def _argmin_count(score: Callable[[int], float], low: int, high: int) -> int:
    """Climb in growing strides until three bring no gain, then walk to the nearest minimum."""
    best, count, n_misses = low, low, 0
    while count < high and n_misses < 3:
        count = min(count + max(1, count // 4), high)
        best, n_misses = (count, 0) if score(count) < score(best) else (best, n_misses + 1)
    for step in (-1, 1):
        while low <= best + step <= high and score(best + step) < score(best):
            best += step
    return best


def _bic(log_likelihood: float, k: int, d: int, n_points: int) -> float:
    return float((k * (d + 1) * (d + 2) // 2 - 1) * np.log(n_points) - 2 * log_likelihood)


def _whiten(
    backend: Backend, coordinates: Array, n_points: int, noise: float, comm: Communicator
) -> tuple[PointCloud, _Spread, float]:
    """Return points with one variance in every direction, their spread, and the log Jacobian."""
    xp = backend.xp
    cloud, origin, unit = standardize(backend, coordinates.astype(np.float64), None, comm)
    centred = (coordinates - backend.asarray(origin[:, None])) / unit
    covariance = comm.allreduce(backend.to_host(centred @ centred.T)) / n_points
    error = noise * (covariance + np.outer(origin / unit, origin / unit))
    variances, axes = comm.broadcast(np.linalg.eigh(covariance + error))
    # Under this, a direction holds only the rounding of the coordinates.
    kept = variances > max(np.finfo(coordinates.dtype).eps ** 2, 1e-14 * variances[-1])
    if not kept.any():
        flat = cloud._replace(coordinates=xp.zeros_like(cloud.coordinates[:1]))
        return flat, _Spread(1.0, None), 0.0
    whiten = (axes[:, kept] / np.sqrt(variances[kept])).T
    cloud, _, white_unit = standardize(backend, backend.asarray(whiten) @ centred, None, comm)
    error = whiten @ error @ whiten.T / white_unit**2
    log_scale = -np.log(np.sqrt(variances[kept]) * unit * white_unit).sum()
    return cloud, _Spread(white_unit**-2, error if noise else None), float(log_scale)


def _best_start(
    backend: Backend, sample: PointCloud, k: int, spread: _Spread, n_starts: int, seed: int
) -> tuple[np.ndarray, float]:
    """Run EM from k-means solutions. Returns the best fit and its log-likelihood per point.

    Whitening squashes the directions in which clusters differ. So k-means runs again, in the metric
    of the one covariance that the first clusters share.
    """
    d = len(sample.coordinates)
    first = _kmeans_starts(backend, sample, k, np.eye(d) / spread.variance, n_starts, seed)
    tied, _ = _iterate(backend, sample, first[:1], spread, _TIED, SOLO)
    lower = np.zeros((d, d))
    lower[np.tril_indices(d)] = tied[0, 0, : -d - 1]
    second = _kmeans_starts(backend, sample, k, -lower - lower.T, n_starts, seed)
    forms = np.concatenate([tied, second, first])
    forms, means = _iterate(backend, sample, forms, spread, _TRIAL, SOLO)
    forms, means = _iterate(backend, sample, forms[[means.argmax()]], spread, _FIT, SOLO)
    return forms, float(means[0])


def _kmeans_starts(
    backend: Backend, sample: PointCloud, k: int, precision: np.ndarray, n_starts: int, seed: int
) -> np.ndarray:
    """The best few distinct k-means solutions in this metric, as mixtures."""
    d, root = len(precision), np.linalg.cholesky(precision)
    mapped = backend.asarray(root.T) @ sample.coordinates.astype(np.float64)
    cloud, origin, unit = standardize(backend, mapped, sample.weights, SOLO)
    cloud = draw_sample(backend, cloud, sample_size(k), seed, SOLO)
    starts = choose_starts(backend, cloud, k, n_starts, seed)
    centres, costs, _ = lloyd(backend, cloud, starts, unit**-2)
    order = np.argsort(costs)
    distinct = order[np.diff(costs[order], prepend=-np.inf) > 1e-4 * costs[order]]
    n_trials = max(1, _TRIAL_WORK // (sample.coordinates.shape[1] * (d + 1) ** 2))
    centres = (centres[distinct[:n_trials]] * unit + origin) @ np.linalg.inv(root)
    # Gaussians this narrow give each point to its nearest centre.
    narrow = np.broadcast_to(1e-4 * np.linalg.inv(precision), (*centres.shape, d))
    return _quadratic_forms(np.full(centres.shape[:2], 1 / k), centres, narrow)


def _iterate(
    backend: Backend,
    cloud: PointCloud,
    forms: np.ndarray,
    spread: _Spread,
    phase: _Phase,
    comm: Communicator,
) -> tuple[np.ndarray, np.ndarray]:
    """EM on several mixtures at once. Returns them, and their log-likelihoods per point."""
    previous = means = np.full(len(forms), -np.inf)
    for _ in range(phase.n_steps):
        moments, log_likelihoods = _expect(backend, cloud, forms, comm)
        forms = _maximize(moments, len(cloud.coordinates), spread, phase.tied)
        forms = comm.broadcast(forms)
        previous, means = means, log_likelihoods / moments[..., -1].sum(axis=1)
        if (means - previous < phase.gain).all():
            break
    return forms, means


def _expect(
    backend: Backend,
    cloud: PointCloud,
    forms: np.ndarray,
    comm: Communicator,
    out: Array | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's sums of products, and each mixture's log-likelihood.

    Given ``out``, the first mixture's posterior probabilities go there in place of the sums.
    """
    xp, (d, n), (n_runs, k, n_products) = backend.xp, cloud.coordinates.shape, forms.shape
    coefficients = backend.asarray(forms.reshape(-1, n_products))

    def visit(chunk: slice) -> tuple[Array, Array]:
        x = cloud.coordinates[:, chunk].astype(np.float64)
        products = xp.empty((n_products, x.shape[1]))  # the lower triangle of (x, 1)(x, 1)ᵀ
        for j in range(d):
            xp.multiply(x[: j + 1], x[j], out=products[j * (j + 1) // 2 :][: j + 1])
        products[-d - 1 : -1], products[-1] = x, 1
        shares = (coefficients @ products).reshape(n_runs, k, -1)
        peaks = shares.max(axis=1, keepdims=True)
        shares -= peaks
        xp.exp(xp.maximum(shares, -80, out=shares), out=shares)  # underflow is slow
        totals = shares.sum(axis=1, keepdims=True)
        weights = 1 if cloud.weights is None else cloud.weights[chunk]
        shares *= weights / totals
        log_likelihoods = ((xp.log(totals) + peaks) * weights).sum(axis=(1, 2))
        if out is not None:
            out[:, chunk] = shares[0]
            return 0, log_likelihoods
        return shares.reshape(n_runs * k, -1) @ products.T, log_likelihoods

    moments, log_likelihoods = xp.zeros((n_runs * k, n_products)), xp.zeros(n_runs)
    for part in backend.map(visit, backend.points.chunks(n, 2 * (n_products + n_runs * k))):
        moments += part[0]
        log_likelihoods += part[1]
    sums = comm.allreduce(backend.to_host(moments)).reshape(forms.shape)
    return sums, comm.allreduce(backend.to_host(log_likelihoods))


def _maximize(moments: np.ndarray, d: int, spread: _Spread, tied: bool) -> np.ndarray:
    rows, columns = np.tril_indices(d + 1)
    mass = moments[..., -1:]
    square = np.empty((*moments.shape[:2], d + 1, d + 1))
    square[..., rows, columns] = square[..., columns, rows] = moments / mass
    means = square[..., d, :d]
    covariances = square[..., :d, :d] - means[..., None] * means[..., None, :]
    if spread.noise is not None:
        pull = _PRIOR_POINTS / (mass[..., None] + _PRIOR_POINTS)
        covariances += pull * (spread.noise - covariances)
    covariances += _RIDGE * spread.variance * np.eye(d)
    shares = mass[..., 0] / mass.sum(axis=1)
    if tied:
        covariances[:] = (shares[..., None, None] * covariances).sum(axis=1, keepdims=True)
    return _quadratic_forms(shares, means, covariances)


def _quadratic_forms(shares: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The coefficients of log(share · density) on the products of pairs of (x, 1)."""
    d = means.shape[-1]
    lift = np.concatenate([np.broadcast_to(np.eye(d), covariances.shape), -means[..., None]], -1)
    square = -lift.swapaxes(-1, -2) @ np.linalg.solve(covariances, lift) / 2
    square[..., d, d] += np.log(shares) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    rows, columns = np.tril_indices(d + 1)
    return square[..., rows, columns] * np.where(rows == columns, 1, 2)
