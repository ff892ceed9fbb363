"""The small regressions that links and anomalies fit on held-out edges."""

from collections.abc import Callable

import numpy as np

Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From linear predictors: a concave log-likelihood, its slope in each, and minus its curvature."""


def fit(
    features: np.ndarray, likelihood: Likelihood, prior: np.ndarray, ridge: float
) -> np.ndarray:
    """Newton's method on (features, cases), pulled towards ``prior``; the first feature is 1."""
    pull = np.where(np.arange(len(prior)) == 0, 1e-3, ridge)

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            value, slopes, curvatures = likelihood(weights @ features)
        return value - pull @ (weights - prior) ** 2 / 2, slopes, curvatures

    weights, (value, slopes, curvatures) = prior, evaluate(prior)
    for _ in range(50):
        gradient = features @ slopes - pull * (weights - prior)
        step = np.linalg.solve((features * curvatures) @ features.T + np.diag(pull), gradient)
        if gradient @ step < 1e-6:
            break
        while not (trial := evaluate(weights + step))[0] >= value:
            step /= 2
        weights, (value, slopes, curvatures) = weights + step, trial
    return weights


def logistic(outcomes: np.ndarray) -> Likelihood:
    def likelihood(logits: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        totals = np.logaddexp(0, logits)
        chances = np.exp(logits - totals)
        return outcomes @ logits - totals.sum(), outcomes - chances, chances * (1 - chances)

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
