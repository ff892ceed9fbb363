"""The small regressions that links and anomalies fit on held-out edges."""

from collections.abc import Callable

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Array

type Likelihood = Callable[[Array], tuple[float, Array, Array]]
"""From linear predictors: a concave log-likelihood, its slope in each, and minus its curvature."""

_FAR = 3.0  # One step tells nothing of what lies further.


def fit(
    features: Array,
    likelihood: Likelihood,
    prior: np.ndarray,
    ridge: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Newton's method on (features, cases), pulled towards ``prior``; the first feature is 1.

    The cases stay on their backend. Only the weights, gradient and Hessian are on the host.
    """
    backend, pull = get_backend("auto", data=features), _pull(features, ridge)

    def evaluate(weights: np.ndarray) -> tuple[float, Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            value, slopes, curvatures = likelihood(backend.asarray(weights) @ features)
        return float(value) - pull @ (weights - prior) ** 2 / 2, slopes, curvatures

    weights = prior if start is None else start
    value, slopes, curvatures = evaluate(weights)
    for _ in range(50):
        gradient = backend.to_host(features @ slopes) - pull * (weights - prior)
        hessian = backend.to_host((features * curvatures) @ features.T) + np.diag(pull)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        while not (trial := evaluate(weights + step))[0] >= value:
            step /= 2
        weights, (value, slopes, curvatures) = weights + step, trial
    return weights


def left_out(
    features: np.ndarray, likelihood: Likelihood, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """Each case's linear predictor had it been left out of the fit, by one of Newton's steps."""
    _, slopes, curvatures = likelihood(fitted := weights @ features)
    hessian = (features * curvatures) @ features.T + np.diag(_pull(features, ridge))
    reach = (features * (np.linalg.inv(hessian) @ features)).sum(axis=0)
    return fitted - (reach * slopes / (1 - reach * curvatures).clip(1e-9)).clip(-_FAR, _FAR)


def _pull(features: np.ndarray, ridge: float) -> np.ndarray:
    return np.where(np.arange(len(features)) == 0, 1e-3, ridge)


def logistic(outcomes: Array, offsets: Array = 0.0, shares: Array = 1.0) -> Likelihood:
    """``offsets`` are added to the log odds, and ``shares`` say how much each case counts."""

    def likelihood(logits: Array) -> tuple[float, Array, Array]:
        logits = logits + offsets
        totals = np.logaddexp(0, logits)
        chances = np.exp(logits - totals)
        value = (shares * (outcomes * logits - totals)).sum()
        return value, shares * (outcomes - chances), shares * chances * (1 - chances)

    return likelihood


def negative_binomial(counts: np.ndarray, shape: float) -> Likelihood:
    """Of log means, up to a term in the shape alone."""
    draws, base = counts + shape, np.log(shape)

    def likelihood(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        totals = np.logaddexp(base, logs)
        shares = np.exp(logs - totals)
        value = counts @ logs - draws @ totals
        return value, counts - draws * shares, draws * shares * (1 - shares)

    return likelihood
