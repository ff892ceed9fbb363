"""From a window's new edges to a p-value for each source, calibrated on held-out edges."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from grdpg_gpu.detection.edge_counts import CountModel, count_features
from grdpg_gpu.detection.edge_rates import EdgeRates
from grdpg_gpu.embedding.history import History
from grdpg_gpu.statistics.p_values import combine

_FEWEST_HELD_OUT = 30
_MOST_KNOTS = 4096
_TAIL = 10  # Past the tenth most extreme held-out value, counting says too little.


class EdgeScores(NamedTuple):
    """A window's new edges, by source and then by time, and the sources to rank. On the host."""

    rows: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    log_p: np.ndarray
    sources: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        return np.searchsorted(self.sources, self.rows)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=len(self.sources))

    def by_source(self, rule: Any, combiner: str) -> np.ndarray:
        return rule(self.log_p, combiner, self.owners, len(self.sources))


@dataclass(frozen=True, eq=False)
class CalibratedTests:
    """The tests to run on a window, with what a held-out one taught."""

    n_components: int | None
    combiner: str
    waiting_time: bool
    with_volume: bool
    random: np.random.Generator | None
    mixture: np.ndarray | None = None
    volume: CountModel = field(default_factory=CountModel)
    correlation: float = 0.0
    """Between the p-values of two edges of one source."""
    edge_reference: np.ndarray | None = None
    volume_reference: np.ndarray | None = None
    host_reference: np.ndarray | None = None

    @property
    def calibrated(self) -> bool:
        return self.host_reference is not None

    def draws(self, count: int) -> Any:
        return 0.5 if self.random is None else 1 - self.random.random(count)

    def calibrated_on(self, training: History, end: float, duration: float) -> "CalibratedTests":
        """Hold out the end of the training time: as long as the test, within reason."""
        latest = training.time_at(1 - min(0.3, 500 / len(training)))
        start = float(np.clip(end - duration, training.time_at(0.6), latest))
        start = max(start, min((float(training.times[0]) + end) / 2, latest))
        earlier, later = training.cut(start)
        if min(len(earlier), len(later)) < _FEWEST_HELD_OUT:
            return self
        rates = EdgeRates.of(earlier, training, self.n_components)
        rates = rates.fitted(later) if self.n_components else rates
        scores = self._score(training, rates, later, (start, end))
        tests = replace(self, mixture=rates.weights, edge_reference=np.sort(scores.log_p))
        tests = replace(tests, correlation=within_source_correlation(tests.corrected(scores)))
        masses, features = self._volumes(training, rates)
        if self.with_volume:
            volume = CountModel.fit(features, scores.counts)
            reference = np.sort(volume.test(masses, features, scores.counts)[1])
            tests = replace(tests, volume=volume, volume_reference=reference)
        return replace(tests, host_reference=np.sort(tests._hosts(scores, masses, features)[0]))

    def run(self, whole: History, start: float, end: float) -> tuple[EdgeScores, np.ndarray, Any]:
        """Return the edges' raw scores, and each source's log p-value and expected count."""
        earlier, later = whole.cut(start)
        rates = EdgeRates.of(earlier, whole, self.n_components)
        rates = rates if self.mixture is None else replace(rates, weights=self.mixture)
        scores = self._score(whole, rates, later, (start, end))
        log_p, expected = self._hosts(scores, *self._volumes(whole, rates))
        return scores, _no_smaller(log_p, self.host_reference), expected

    def corrected(self, scores: EdgeScores) -> EdgeScores:
        return scores._replace(log_p=calibrated(scores.log_p, self.edge_reference))

    def _score(
        self, whole: History, rates: EdgeRates, later: History, span: tuple[float, float]
    ) -> EdgeScores:
        backend, xp = whole.backend, whole.backend.xp
        order = xp.argsort(later.arcs[0], kind="stable")
        rows, columns, times = (part[order] for part in later.arcs)
        if not len(rows):
            p = xp.ones(0)
        elif self.waiting_time:
            p = rates.waiting_p(rows, columns, times, span)
        else:
            p = rates.destination_p(rows, columns, self.draws(len(rows)))
        rows, columns = rows.astype(np.int32), columns.astype(np.int32)
        found = rows, columns, times, xp.log(p), xp.flatnonzero(whole.degrees(0))
        return EdgeScores(*map(backend.to_host, found))

    def _volumes(self, whole: History, rates: EdgeRates) -> tuple[Any, Any]:
        if not self.with_volume:
            return None, None
        sources = whole.backend.xp.flatnonzero(whole.degrees(0))
        masses = whole.backend.to_host(rates.totals(sources))
        return masses, count_features(rates.history, whole, masses, sources)

    def _hosts(self, scores: EdgeScores, masses: Any, features: Any) -> tuple[np.ndarray, Any]:
        log_p, counts = self.corrected(scores).by_source(combine, self.combiner), scores.counts
        if self.correlation:  # The sum of k correlated normal scores has this much more variance.
            spread = np.sqrt(1 + (counts - 1).clip(0) * self.correlation)
            log_p = special.log_ndtr(special.ndtri_exp(log_p) / spread)
        if not self.with_volume:
            return log_p, None
        expected, log_volume = self.volume.test(masses, features, counts)
        both = log_p + _no_smaller(log_volume, self.volume_reference)
        return (both + np.log1p(-both)).clip(max=0), expected  # Fisher's rule for two.


def within_source_correlation(scores: EdgeScores) -> float:
    """Real hosts have habits, so that one odd edge makes the next less surprising."""
    z, counts = special.ndtri_exp(scores.log_p.clip(max=-1e-9)), scores.counts
    z = (z - z.mean()) / max(z.std(), 1e-9)
    sums, squares = (np.bincount(scores.owners, x, len(counts))[counts > 1] for x in (z, z * z))
    counts = counts[counts > 1]
    return float(np.clip(((sums**2 - squares) / (counts - 1)).sum() / max(counts.sum(), 1), 0, 1))


def calibrated(log_p: np.ndarray, reference: np.ndarray | None, n_tail: int = _TAIL) -> np.ndarray:
    """The log of the share of sorted held-out values as extreme, in a way that keeps the order.

    Beyond the last few, the tail is a power of p that is fitted to those, and no steeper than p.
    """
    if reference is None:
        return log_p
    n_tail = min(n_tail, len(reference) - 1)
    knots, counts = np.unique(np.append(reference[n_tail:], 0), return_counts=True)
    levels = np.log((n_tail + np.cumsum(counts) - (counts - 1) / 2) / (len(reference) + 1))
    slope = 1 / max(1.0, (knots[0] - reference[:n_tail]).sum() / max(n_tail, 1))
    step = -(-len(knots) // _MOST_KNOTS)  # Past the first few thousand, some will do.
    kept = np.r_[: min(len(knots) - 1, _MOST_KNOTS), _MOST_KNOTS : len(knots) - 1 : step, -1]
    return np.interp(log_p, knots[kept], levels[kept]) + slope * (log_p - knots[0]).clip(max=0)


def among_themselves(log_p: np.ndarray) -> np.ndarray:
    """With nothing held out, take most sources as clean, and fit the tail to the lowest tenth."""
    return np.maximum(log_p, calibrated(log_p, np.sort(log_p), max(_TAIL, len(log_p) // 10)))


def _no_smaller(log_p: np.ndarray, reference: np.ndarray | None) -> np.ndarray:
    """A quiet held-out window never makes a host more alarming than the model says."""
    return np.maximum(log_p, calibrated(log_p, reference))
