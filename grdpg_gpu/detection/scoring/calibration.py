"""Corrects a model's p-values by those that it gave to held-out data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

LEVEL = 0.01
"""A p-value under this is an alert, unless the user says otherwise."""

_FEWEST = 30
_FEWEST_CHECKED = 100
_MOST_KNOTS = 2048


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maps a log p-value to the log of the share of held-out ones that were as small.

    Held-out data may hold attacks. So the most extreme values are not counted: the tail goes on as
    a power of p that is fitted to the lowest tenth by its median, and is no steeper than p.
    """

    knots: np.ndarray | None = None
    """None leaves p-values as they are."""
    levels: np.ndarray | None = None
    slope: float = 1.0

    @classmethod
    def fit(cls, log_p: np.ndarray, tail_share: float = 0.005) -> Self:
        if (n := len(log_p)) < _FEWEST:
            return cls()
        ordered, n_tail, n_fitted = np.sort(log_p), max(10, int(n * tail_share)), max(20, n // 10)
        knots, counts = np.unique(np.append(ordered[n_tail:], 0), return_counts=True)
        levels = np.log((n_tail + np.cumsum(counts) - (counts - 1) / 2) / (n + 1))
        kept = np.unique(np.geomspace(1, len(knots), _MOST_KNOTS).round().astype(int)) - 1
        scale = (ordered[n_fitted] - ordered[n_fitted // 2]) / np.log(2)
        return cls(knots[kept], levels[kept], 1 / max(1.0, scale))

    def __call__(self, log_p: np.ndarray) -> np.ndarray:
        if self.knots is None or self.levels is None:
            return log_p
        beyond = self.slope * (log_p - self.knots[0]).clip(max=0)
        return np.interp(log_p, self.knots, self.levels) + beyond

    def no_smaller(self, log_p: np.ndarray) -> np.ndarray:
        """A quiet past never makes a host more alarming than the model says."""
        return np.maximum(log_p, self(log_p))


def holds_up(earlier: np.ndarray, later: np.ndarray) -> bool:
    """Whether a calibration on the earlier log p-values keeps the later ones' alerts rare."""
    enough = min(len(earlier), len(later)) >= _FEWEST_CHECKED
    return enough and has_few_alerts(Calibration.fit(earlier).no_smaller(later))


def has_few_alerts(log_p: np.ndarray) -> bool:
    """Whether chance could give so many alerts, at up to twice the stated rate."""
    n_alerts = int((log_p < np.log(LEVEL)).sum())
    return not n_alerts or bool(special.bdtrc(n_alerts - 1, len(log_p), 2 * LEVEL) > 0.05)


def within_source_correlation(log_p: np.ndarray, owners: np.ndarray) -> float:
    """Real hosts have habits, so that one odd edge makes the next less surprising."""
    if len(log_p) < _FEWEST:
        return 0.0
    z, counts = special.ndtri_exp(log_p.clip(max=-1e-9)), np.bincount(owners)
    z = (z - z.mean()) / max(z.std(), 1e-9)
    sums, squares = (np.bincount(owners, x)[counts > 1] for x in (z, z * z))
    counts = counts[counts > 1]
    return float(np.clip(((sums**2 - squares) / (counts - 1)).sum() / max(counts.sum(), 1), 0, 1))
