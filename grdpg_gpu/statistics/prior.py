"""A Gaussian mixture over true positions, learned from noisy ones whose covariances are known.

This is the "extreme deconvolution" EM of Bovy, Hogg and Roweis (2011), run on a sample of nodes.
The members of a component share their mean noise, which grows toward its hubs. A node's own is
taken at its estimate, so it is least for the nodes that chance has carried inward, and would hold
them there.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.solvers.mixture import fit_mixture

SAMPLE_SIZE = 4096
_MOST_STEPS = 50
_TAIL_SHARE, _TAIL_VARIANCE = 0.03, 9.0
_LEAST_GAIN = 1e-4  # in log-likelihood per node


@dataclass(frozen=True, eq=False)
class Prior:
    """A mixture of K Gaussians in the embedding's frame, in NumPy arrays."""

    shares: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)
    noises: np.ndarray
    """(K, d, d): the covariance of an estimate about its true position, at each mean."""
    slopes: np.ndarray
    """(K, d): at the position x, that covariance is larger by the share slopeᵀ(x − mean) ≥ 0."""

    @cached_property
    def heavy_tailed(self) -> "Prior":
        """With a rare, wide twin of each component. A Gaussian's thin tail would pull hubs in."""
        return Prior(
            np.outer([1 - _TAIL_SHARE, _TAIL_SHARE], self.shares).ravel(),
            np.concatenate([self.means] * 2),
            np.concatenate([self.covariances, _TAIL_VARIANCE * self.covariances]),
            np.concatenate([self.noises] * 2),
            np.concatenate([self.slopes] * 2),
        )

    @cached_property
    def frames(self) -> tuple[np.ndarray, ...]:
        """For each component, a frame in which its noise is the identity and it is diagonal.

        Gives the map to that frame, the map back, and there its variances, slope and log height.
        """
        roots = np.linalg.cholesky(self.noises)
        whiten = np.linalg.inv(roots)
        spreads, turns = np.linalg.eigh(whiten @ self.covariances @ whiten.mT)
        axes, spreads = (roots @ turns).mT, spreads.clip(0)[:, None]
        slopes = axes @ self.slopes[..., None] * (spreads / (spreads + 1)).mT
        heights = np.log(self.shares) - np.linalg.slogdet(self.covariances + self.noises)[1] / 2
        return whiten.mT @ turns, axes, spreads, slopes, heights[:, None]


class MixturePosterior(NamedTuple):
    """Each node's posterior, a mixture. A part's covariance is axesᵀ diag(variances) axes."""

    shares: Array  # (K, m)
    means: Array  # (K, m, d)
    variances: Array  # (K, m, d)
    axes: Array  # (K, d, d)
    log_likelihoods: Array  # (m,)


def condition(backend: Backend, prior: Prior, x: Array) -> MixturePosterior:
    xp, centres = backend.xp, backend.asarray(prior.means[:, None])
    forward, axes, spreads, slopes, heights = map(backend.asarray, prior.frames)
    gaps = (x - centres) @ forward
    logs = heights - (gaps**2 @ (0.5 / (spreads + 1)).swapaxes(1, 2))[..., 0]
    peaks = logs.max(axis=0)
    shares = xp.exp(logs - peaks)
    sums = shares.sum(axis=0)
    noises = 1 + xp.maximum(gaps @ slopes, 0)
    kept = spreads / (spreads + noises)
    means = centres + (kept * gaps) @ axes
    return MixturePosterior(shares / sums, means, kept * noises, axes, xp.log(sums) + peaks)


def learn_prior(x: np.ndarray, errors: np.ndarray, k: int | None, doubt: float, seed: int) -> Prior:
    """Fit the prior to points on the host. Without ``k``, BIC chooses it from 1 to 2d + 2.

    ``doubt`` is the relative error of ``errors`` themselves, apart from sampling.
    """
    (n, d), host = x.shape, get_backend("cpu")
    # No more parameters than points.
    most = None if k else max(1, min(2 * d + 2, 2 * n // ((d + 1) * (d + 2))))
    start = fit_mixture(host, np.ascontiguousarray(x.T), k or 1, most_k=most, n_starts=3, seed=seed)
    shares = start.probabilities.astype(np.float64)
    means, spreads, previous = x[None], errors.mean(axis=0) / 100, -np.inf
    for _ in range(_MOST_STEPS):
        prior = _maximize(x, errors, shares, means, spreads)
        shares, means, variances, axes, logs = condition(host, prior, x)
        spreads = axes.mT * (_weights(shares)[:, None] @ variances) @ axes
        if abs(logs.mean() - previous) < _LEAST_GAIN:
            break
        previous = logs.mean()
    # A spread under the error of the noise's own variance cannot be told from none.
    floor = prior.noises * (doubt + np.sqrt(2 / (n * prior.shares + 1)))[:, None, None]
    return replace(prior, covariances=prior.covariances + floor)


def _weights(shares: np.ndarray) -> np.ndarray:
    return (shares + 1e-12) / (shares + 1e-12).sum(axis=1, keepdims=True)


def _maximize(x: Array, errors: Array, shares: Array, means: Array, spreads: Array) -> Prior:
    weights = _weights(shares)[:, None]
    centres, noises = weights @ means, np.tensordot(weights[:, 0], errors, 1)
    gaps = means - centres
    scatter = spreads + gaps.mT * weights @ gaps
    sizes = np.tensordot(np.linalg.inv(noises), errors, ([1, 2], [1, 2])) / x.shape[1]
    trends = (x - weights @ x).mT * weights @ sizes[..., None]
    slopes = np.linalg.solve(scatter + noises, trends)[..., 0]
    return Prior(shares.mean(axis=1) + 1e-12, centres[:, 0], scatter, noises, slopes)
