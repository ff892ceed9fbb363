"""A Gaussian mixture over true positions, learned from noisy ones whose covariances are known.

This is the "extreme deconvolution" EM of Bovy, Hogg and Roweis (2011), run on a sample of nodes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends import Array, get_backend
from grdpg_gpu.solvers.mixture import fit_mixture

SAMPLE_SIZE = 4096
_MOST_STEPS = 30
_LEAST_GAIN = 1e-3  # in log-likelihood per node


@dataclass(frozen=True, eq=False)
class Prior:
    """A mixture of K Gaussians in the embedding's frame, in NumPy arrays."""

    shares: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)


def condition(xp: Any, prior: Prior, x: Array, errors: Array) -> tuple[Array, Array, Array, Array]:
    """Each node's posterior, a mixture: its shares (m, K), means and covariances, and evidence.

    The prior's arrays must be where ``x`` is.
    """
    totals, gaps = errors[:, None] + prior.covariances, x[:, None] - prior.means
    precisions = xp.linalg.inv(totals)
    pulls = (precisions @ gaps[..., None])[..., 0]
    logs = xp.log(prior.shares) - (xp.linalg.slogdet(totals)[1] + (gaps * pulls).sum(axis=2)) / 2
    peaks = logs.max(axis=1, keepdims=True)
    shares = xp.exp(logs - peaks)
    sums = shares.sum(axis=1, keepdims=True)
    means = prior.means + (prior.covariances @ pulls[..., None])[..., 0]
    spreads = prior.covariances @ precisions @ errors[:, None]
    return shares / sums, means, (spreads + spreads.swapaxes(2, 3)) / 2, xp.log(sums) + peaks


def learn_prior(x: np.ndarray, errors: np.ndarray, k: int | None, doubt: float, seed: int) -> Prior:
    """Fit the prior to points on the host. Without ``k``, BIC chooses it from 1 to 2d + 2.

    ``doubt`` is the relative error of ``errors`` themselves, apart from sampling.
    """
    n, d = x.shape
    most = None if k else max(1, min(2 * d + 2, n // (d + 1)))
    start = fit_mixture(
        get_backend("cpu"), np.ascontiguousarray(x.T), k or 1, most_k=most, seed=seed
    )
    shares = start.probabilities.T.astype(np.float64)
    means, spreads = np.repeat(x[:, None], shares.shape[1], axis=1), errors[:, None] / 100
    evidence = -np.inf
    for _ in range(_MOST_STEPS):
        prior = _maximize(shares, means, spreads)
        shares, means, spreads, logs = condition(np, prior, x, errors)
        if logs.mean() - evidence < _LEAST_GAIN:
            break
        evidence = logs.mean()
    # A spread under the error of the noise's own variance cannot be told from none.
    counts = shares.sum(axis=0) + 1
    typical = np.tensordot(shares.T, errors, 1) / counts[:, None, None]
    floor = typical * (doubt + np.sqrt(2 / counts))[:, None, None]
    return Prior(prior.shares, prior.means, prior.covariances + floor + 1e-9 * errors.mean(axis=0))


def _maximize(shares: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> Prior:
    shares = shares + 1e-12
    weights = shares / shares.sum(axis=0)
    centres = (weights[..., None] * means).sum(axis=0)
    gaps = means - centres
    scatter = spreads + gaps[..., :, None] * gaps[..., None, :]
    return Prior(shares.mean(axis=0), centres, (weights[..., None, None] * scatter).sum(axis=0))
