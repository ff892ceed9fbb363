"""Whether a source made more new edges than sources like it do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.history import History
from grdpg_gpu.solvers import regression

_SHAPES = np.geomspace(0.05, 200, 37)
_N_SHAPES = 50
_MOST_FITTED = 20_000  # sources, to find the shape
_POISSON = 1e6
_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class CountModel:
    """Counts are negative binomial, because real hosts vary far more than Poisson counts do."""

    weights: np.ndarray | None = None
    """Of the log mean on ``count_features``. None: Poisson, in proportion to the open rates."""
    shapes: tuple[float, ...] = (_POISSON,)
    """Equally likely, and rising. A few sources leave the shape in doubt, which widens the tail."""

    @classmethod
    def fit(cls, features: np.ndarray, counts: np.ndarray) -> "CountModel":
        step = -(-len(counts) // _MOST_FITTED)
        weights = prior = np.append(np.log(counts.mean() + 1e-3), np.zeros(len(features) - 1))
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
        return cls(weights, tuple(shapes.tolist()))

    def test(
        self, masses: np.ndarray, features: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's expected count, and the log of its upper mid-p value."""
        means = masses + 1e-9 if self.weights is None else np.exp(self.weights @ features)
        # Match the network's total, in which no one scanner may count for much.
        scale = (counts.sum() + 0.5) / means.sum()
        for _ in range(10):
            usual = scale * means
            most = usual + 3 + 6 * np.sqrt(usual + usual**2 / np.median(self.shapes))
            scale = (np.minimum(counts, most).sum() + 0.5) / means.sum()
        means = scale * means
        shapes, times = np.unique(self.shapes, return_counts=True)
        tails = [_log_mid_p(counts, means, shape) for shape in shapes]
        log_p = special.logsumexp(tails, axis=0, b=times[:, None] / times.sum())
        return means, log_p.clip(max=0)


def count_features(
    earlier: History, whole: History, masses: np.ndarray, sources: Array
) -> np.ndarray:
    """Past and recent activity, how much is left to contact, and who else got in touch."""
    to_host, sides = earlier.backend.to_host, [0, 1] if earlier.origin.directed else [0]
    counts = [
        to_host(earlier.degrees(side, memory)[sources])
        for side in sides
        for memory in (None, 0.2, 0.03)
    ]
    new = ~to_host(earlier.seen[0][sources])
    features = np.array([*np.log(np.array(counts) + 0.2), np.log(masses + 1e-2)])
    # A source with no past differs from the average one by its own weight alone.
    features = (features - features[:, ~new].mean(axis=1, keepdims=True)) * ~new
    if earlier.origin.directed:  # A host that is busy in earnest is contacted by new partners too.
        incoming = to_host((whole.degrees(1) - earlier.degrees(1))[sources])
        features = np.vstack(
            [features, np.log(incoming + 0.5) - np.log(incoming + 0.5).mean(), incoming == 0]
        )
    return np.vstack([np.ones(len(sources)), features, new])


def _log_pmf(counts: np.ndarray, means: np.ndarray, shape: Any) -> np.ndarray:
    ways = -special.betaln(counts + 1, shape) - np.log(counts + shape)
    return ways - shape * np.log1p(means / shape) - counts * np.log1p(shape / means)


def _log_mid_p(counts: np.ndarray, means: np.ndarray, shape: float) -> np.ndarray:
    share, log_pmf = means / (means + shape), _log_pmf(counts, means, shape)
    above = special.betainc(counts + 1, shape, share)
    ratio = (share * (counts + shape) / (counts + 1)).clip(max=1 - 1e-9)
    # Where the tail underflows, it is geometric.
    far = log_pmf + np.log(0.5 + ratio / (1 - ratio))
    near = np.logaddexp(np.log(above.clip(1e-300)), log_pmf - np.log(2))
    return np.where(above > 1e-280, near, far)
