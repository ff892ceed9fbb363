"""Whether a source gained more partners than sources like it do."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from grdpg_gpu.solvers import regression

_SHAPES = np.geomspace(0.05, 200, 37)
_N_SHAPES = 50
_MOST_FITTED = 20_000  # sources, to find the shape
_RIDGE = 2.0
_TAIL_POWER = 3.0
_PRIOR_GAINS = 20.0
_FEW = 8


@dataclass(frozen=True, eq=False)
class CountModel:
    """A negative binomial regression, because real hosts vary far more than Poisson counts do."""

    weights: np.ndarray
    """Of the log mean on the features, of which the first is 1 and the second the log degree."""
    shapes: tuple[float, ...] = (0.5,)
    """Equally likely, and rising. A few sources leave the shape in doubt, which widens the tail."""

    @classmethod
    def guess(cls, n_features: int) -> Self:
        """With nothing held out: a source gains as many partners as it has."""
        return cls(np.eye(n_features)[1])

    @classmethod
    def fit(cls, features: np.ndarray, counts: np.ndarray) -> Self:
        step, centre = -(-len(counts) // _MOST_FITTED), features[1:].mean(axis=1)
        features = features - np.append(0, centre)[:, None]
        weights = prior = np.append(np.log(counts.mean() + 1e-3), np.zeros(len(centre)))
        shape = 1.0
        for _ in range(3):
            likelihood = regression.negative_binomial(counts, shape)
            weights = regression.fit(features, likelihood, prior, _RIDGE)
            # The weights fit a few sources far better than they will foresee them.
            means = np.exp(regression.left_out(features, likelihood, weights, _RIDGE))
            fits = _log_pmf(counts[::step], means[::step], _SHAPES[:, None]).sum(axis=1)
            shape = _SHAPES[fits.argmax()]
        levels = (np.arange(_N_SHAPES) + 0.5) / _N_SHAPES
        shapes = _SHAPES[np.searchsorted(np.cumsum(special.softmax(fits)), levels)]
        return cls(np.append(weights[0] - weights[1:] @ centre, weights[1:]), tuple(shapes))

    def matching_scale(self, counts: np.ndarray, means: np.ndarray, start: float) -> float:
        """The factor on the means that gives the counts' total, in which no scanner weighs much."""
        step = len(counts) // 100_000 + 1
        counts, means, scale = counts[::step], means[::step], start
        for _ in range(10):
            usual = scale * means
            most = usual + 3 + 6 * np.sqrt(usual + usual**2 / np.median(self.shapes))
            found = np.minimum(counts, most).sum()
            scale = (found + _PRIOR_GAINS) / (means.sum() + _PRIOR_GAINS / start)
        return scale

    def log_p(self, counts: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The upper mid-p value. Real counts have heavier tails, so it falls at most as a power."""
        shapes, times = np.unique(self.shapes, return_counts=True)
        total = np.zeros(len(counts))
        for shape, chance in zip(shapes, times / times.sum(), strict=True):
            total += chance * _mid_p(counts, means, shape)
        least = -1 - _TAIL_POWER * np.log((counts + 0.2) / (means + 0.2)).clip(0)
        return np.maximum(np.log(total.clip(1e-300, 1)), least)


def _mid_p(counts: np.ndarray, means: np.ndarray, shape: float) -> np.ndarray:
    """Most counts are small, and summing their terms is far quicker than the beta function."""
    shares = means / (means + shape)
    masses, p = (1 - shares) ** shape, np.ones(len(counts))
    left = np.flatnonzero(counts)
    for count in range(1, _FEW + 1):
        p[left] -= masses[left]
        masses[left] *= shares[left] * (count - 1 + shape) / count
        left = left[counts[left] > count]
    masses[left] = np.exp(_log_pmf(counts[left], means[left], shape))
    p[left] = special.betainc(counts[left], shape, shares[left])
    return p - masses / 2


def _log_pmf(counts: np.ndarray, means: np.ndarray, shape: np.ndarray | float) -> np.ndarray:
    ways = -special.betaln(counts + 1, shape) - np.log(counts + shape)
    return ways - shape * np.log1p(means / shape) - counts * np.log1p(shape / means)
