"""Whether a source made more new edges than sources like it do."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from grdpg_gpu.inference import regression
from grdpg_gpu.inference.history import History

_SHAPES = np.geomspace(0.05, 200, 37)
_POISSON = 1e6
_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class Volume:
    """Counts are negative binomial, because real hosts vary far more than Poisson counts do."""

    weights: np.ndarray | None = None
    """Of the log mean on ``traits_of``. None: Poisson, in proportion to the unseen pairs' rates."""
    shape: float = _POISSON

    @classmethod
    def fit(cls, traits: np.ndarray, counts: np.ndarray) -> "Volume":
        weights = prior = np.append(np.log(counts.mean() + 1e-3), np.zeros(len(traits) - 1))
        shape = 1.0
        for _ in range(3):
            weights = regression.fit(
                traits, regression.negative_binomial(counts, shape), prior, _RIDGE
            )
            means = np.exp(weights @ traits)
            shape = max(_SHAPES, key=lambda r: _log_pmf(counts, means, r).sum())
        return cls(weights, float(shape))

    def test(
        self, masses: np.ndarray, traits: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's expected count, and the log of its upper mid-p value."""
        means = masses + 1e-9 if self.weights is None else np.exp(self.weights @ traits)
        # Match the network's total, in which no one scanner may count for much.
        scale = (counts.sum() + 0.5) / means.sum()
        for _ in range(10):
            usual = scale * means
            most = usual + 3 + 6 * np.sqrt(usual + usual**2 / self.shape)
            scale = (np.minimum(counts, most).sum() + 0.5) / means.sum()
        means = scale * means
        share, log_pmf = means / (means + self.shape), _log_pmf(counts, means, self.shape)
        above = special.betainc(counts + 1, self.shape, share)
        ratio = (share * (counts + self.shape) / (counts + 1)).clip(max=1 - 1e-9)
        # Where the tail underflows, it is geometric.
        far = log_pmf + np.log(0.5 + ratio / (1 - ratio))
        near = np.logaddexp(np.log(above.clip(1e-300)), log_pmf - np.log(2))
        return means, np.where(above > 1e-280, near, far).clip(max=0)


def traits_of(
    earlier: History, whole: History, masses: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """Past and recent activity, how much is left to contact, and who else got in touch."""
    sides = [0, 1] if earlier.origin.directed else [0]
    counts = [
        earlier.degrees(side, memory)[sources] for side in sides for memory in (None, 0.2, 0.03)
    ]
    new = ~earlier.seen[0][sources]
    traits = np.array([*np.log(np.array(counts) + 0.2), np.log(masses + 1e-2)])
    # A source with no past differs from the average one by its own weight alone.
    traits = (traits - traits[:, ~new].mean(axis=1, keepdims=True)) * ~new
    if earlier.origin.directed:  # A host that is busy in earnest is contacted by new partners too.
        incoming = (whole.degrees(1) - earlier.degrees(1))[sources]
        traits = np.vstack(
            [traits, np.log(incoming + 0.5) - np.log(incoming + 0.5).mean(), incoming == 0]
        )
    return np.vstack([np.ones(len(sources)), traits, new])


def _log_pmf(counts: np.ndarray, means: np.ndarray, shape: float) -> np.ndarray:
    ways = -special.betaln(counts + 1, shape) - np.log(counts + shape)
    return ways - shape * np.log1p(means / shape) - counts * np.log1p(shape / means)
