"""A Gaussian mixture over true positions, learned from noisy ones whose covariances are known.

This is the "extreme deconvolution" EM of Bovy, Hogg and Roweis (2011), run on a sample of nodes.
The members of a component share their mean noise. A node's own is taken at its estimate, so it is
least for the nodes that chance has carried furthest out, and would hold them there.
"""

from dataclasses import dataclass, replace

import numpy as np

from grdpg_gpu.backends import Array, Backend, get_backend
from grdpg_gpu.solvers.mixture import fit_mixture

SAMPLE_SIZE = 4096
_MOST_STEPS = 50
_LEAST_GAIN = 1e-4  # in log-likelihood per node


@dataclass(frozen=True, eq=False)
class Prior:
    """A mixture of K Gaussians in the embedding's frame, in NumPy arrays."""

    shares: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)
    noises: np.ndarray
    """(K, d, d): the covariance of a member's estimate about its true position."""


def condition(backend: Backend, prior: Prior, x: Array) -> tuple[Array, Array, np.ndarray, Array]:
    """Each node's posterior, a mixture.

    Returns its shares (K, m) and means (K, m, d); the covariances (K, d, d), which all nodes have
    alike; and each node's log evidence.
    """
    xp, totals = backend.xp, prior.covariances + prior.noises
    precisions = np.linalg.inv(totals)
    heights = np.log(prior.shares) - np.linalg.slogdet(totals)[1] / 2
    gaps = x - backend.asarray(prior.means)[:, None]
    pulls = gaps @ backend.asarray(precisions)
    logs = backend.asarray(heights)[:, None] - (gaps * pulls).sum(axis=2) / 2
    peaks = logs.max(axis=0)
    shares = xp.exp(logs - peaks)
    sums = shares.sum(axis=0)
    spreads = prior.covariances @ precisions @ prior.noises
    means = x - pulls @ backend.asarray(prior.noises)
    return shares / sums, means, (spreads + spreads.swapaxes(1, 2)) / 2, xp.log(sums) + peaks


def learn_prior(x: np.ndarray, errors: np.ndarray, k: int | None, doubt: float, seed: int) -> Prior:
    """Fit the prior to points on the host. Without ``k``, BIC chooses it from 1 to 2d + 2.

    ``doubt`` is the relative error of ``errors`` themselves, apart from sampling.
    """
    (n, d), host = x.shape, get_backend("cpu")
    most = None if k else max(1, min(2 * d + 2, n // (d + 1)))
    start = fit_mixture(host, np.ascontiguousarray(x.T), k or 1, most_k=most, seed=seed)
    shares = start.probabilities.astype(np.float64)
    means, spreads, evidence = x[None], errors.mean(axis=0) / 100, -np.inf
    for _ in range(_MOST_STEPS):
        prior = _maximize(shares, means, spreads, errors)
        shares, means, spreads, logs = condition(host, prior, x)
        if abs(logs.mean() - evidence) < _LEAST_GAIN:
            break
        evidence = logs.mean()
    # A spread under the error of the noise's own variance cannot be told from none.
    floor = prior.noises * (doubt + np.sqrt(2 / (n * prior.shares + 1)))[:, None, None]
    return replace(prior, covariances=prior.covariances + floor)


def _maximize(shares: Array, means: Array, spreads: Array, errors: Array) -> Prior:
    shares = shares + 1e-12
    weights = (shares / shares.sum(axis=1, keepdims=True))[..., None]
    centres = (weights * means).sum(axis=1)
    gaps = means - centres[:, None]
    scatter = spreads + (weights * gaps).swapaxes(1, 2) @ gaps
    return Prior(shares.mean(axis=1), centres, scatter, np.tensordot(weights[..., 0], errors, 1))
