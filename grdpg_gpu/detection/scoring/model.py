"""From a window of activity to a p-value for each host in a batch.

The past is replayed, and its later half is scored as a batch would be. That fits the edge rates
and the counts, and calibrates the p-values.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.detection.scoring.baselines import Baselines, Observation
from grdpg_gpu.detection.scoring.calibration import Calibration, holds_up, within_source_correlation
from grdpg_gpu.detection.scoring.edge_counts import CountModel
from grdpg_gpu.detection.scoring.edge_rates import MIXTURE, POPULARITY, EdgeRates, fit_mixture
from grdpg_gpu.detection.scoring.evidence import (
    CALLER,
    ESTABLISHED,
    Excess,
    Measurement,
    excesses,
    measure,
    without_attacks,
)
from grdpg_gpu.detection.scoring.factors import embed_pairs
from grdpg_gpu.detection.scoring.settings import Settings
from grdpg_gpu.detection.state.activity import Activity
from grdpg_gpu.detection.state.contacts import Contacts, marked, positions_in
from grdpg_gpu.graph.pair_set import PairSet
from grdpg_gpu.statistics.p_values import combine

_MOST_HELD_OUT = 14  # periods
_MOST_MEASURED = 100_000  # sources in all held-out periods
_MOST_FITTED = 50_000  # edges, for nine weights
_OUTGROWN = 1.25
_CHEAP_TO_EMBED = 2_000_000  # pairs
_DECISIVE_EDGE = np.log(1e-3)


class HostScores(NamedTuple):
    """Of the measured sources. P-values are natural logarithms."""

    log_p: np.ndarray
    parts: dict[str, np.ndarray]
    """What each kind of evidence gave."""
    expected: np.ndarray | None
    """New partners."""


class Scores(NamedTuple):
    seen: Observation
    measured: Measurement
    hosts: HostScores
    raw_edge_log_p: np.ndarray
    edge_log_p: np.ndarray
    targets: np.ndarray
    target_log_p: np.ndarray
    target_excesses: dict[str, Excess]


@dataclass(eq=False)
class _HeldOut:
    """A past period, without its scans and floods."""

    step: int
    start: float
    measured: Measurement
    target_log_p: np.ndarray


class Model:
    """Make and use it inside ``backend.working``."""

    def __init__(self, activity: Activity, settings: Settings) -> None:
        self.activity, self.settings, self.backend = activity, settings, activity.backend
        self.baselines = Baselines.blank(activity, robust=not settings.is_plain)
        held_out = self._replay()
        self.n_components = settings.n_components if settings.model == "embedding" else 0
        self.weights = POPULARITY if settings.is_plain else MIXTURE
        self.counts: CountModel | None = None
        self.level = self.correlation = self.n_newcomers = 0.0
        self.shares = np.ones(ESTABLISHED)
        self.edge_calibration = self.burst_calibration = Calibration()
        self.host_calibration = self.target_calibration = Calibration()
        self.is_calibrated = False
        self.rates, *past_rates = self._all_rates([period.step for period in held_out])
        if held_out:
            self._fit(held_out, past_rates)

    def score(
        self, contacts: Contacts, shape: tuple[int, int], start: float, exposure: float
    ) -> Scores:
        """Take one entry for each pair, in order. ``shape`` counts the batch's new hosts too."""
        backend, baselines = self.backend, self.baselines.padded(shape)
        pairs = positions_in(backend, self.activity.keys, contacts.keys)
        seen = baselines.observe(contacts, pairs, exposure)
        measured, (targets, found) = self._measure(baselines, seen, [1, 1])
        raw = self._edge_log_p(self._in_context(self.rates, measured), measured, start)
        corrected = self.edge_calibration(raw)
        hosts = self._hosts(measured, corrected, self._expected(measured, exposure))
        log_p = self.host_calibration.no_smaller(hosts.log_p)
        if not self.settings.is_plain:
            log_weights = self._log_weights(measured, exposure)
            # This is p / weight, bent so that a weight under 1 keeps large p-values in order.
            weights, p = np.exp(log_weights), np.exp(log_p)
            log_p = (log_p - np.log(weights + p * (1 - weights).clip(0))).clip(max=-1e-12)
            hosts.parts["standing"] = -log_weights
        return Scores(
            seen,
            measured,
            hosts._replace(log_p=log_p * measured.is_active),
            raw,
            corrected,
            targets,
            self.target_calibration.no_smaller(_least(found, *found)),
            found,
        )

    def _measure(self, baselines: Baselines, seen: Observation, strides: list[int]) -> Any:
        """The sources and, on another thread, the targets."""
        sides = (
            partial(measure, baselines, seen, directed=self.activity.directed, stride=strides[0]),
            partial(_target_excesses, baselines, seen, strides[1]),
        )
        return self.backend.map(call, sides)

    def _replay(self) -> list[_HeldOut]:
        n_periods, settings, baselines = len(self.activity.periods), self.settings, self.baselines
        n_held_out = min(n_periods // 2, _MOST_HELD_OUT) * settings.holds_out
        held_out: list[_HeldOut] = []
        for step, seen in enumerate(baselines.replay(self.activity)):
            if step < n_periods - n_held_out:
                continue
            if not held_out:  # Hosts that a scan or a flood brought in are not known.
                known = (int((hosts.n_periods > 0).sum()) for hosts in baselines.hosts)
                strides = [count * n_held_out // _MOST_MEASURED + 1 for count in known]
            measured, (_, found) = self._measure(baselines, seen, strides)
            start = self.activity.start_of(self.activity.periods[step].number)
            clean = without_attacks(self.backend, measured)
            held_out.append(_HeldOut(step, start, clean, _least(found, *found)))
        return held_out

    def _all_rates(self, steps: list[int]) -> list[EdgeRates]:
        """Those of the whole window, and those from before each of these periods.

        A small graph chooses the dimension, and is embedded anew whenever it has grown. A large
        one is solved only as it was before the first of the periods, and then brought up to date.
        """
        activity, xp, pairs = self.activity, self.backend.xp, self.baselines.pairs
        shape, settings = (activity.shape[0] + 1, activity.shape[1] + 1), self.settings
        is_large, last = len(activity.keys) > _CHEAP_TO_EMBED, len(activity.periods)
        found: dict[int, EdgeRates] = {}
        n_embedded, factors = 0, None
        for step in [*steps, last] if is_large else [last, *steps]:
            chosen = xp.flatnonzero((pairs.n_periods > 0) & (pairs.learned_at < step))
            known = PairSet(self.backend, activity.keys[chosen], shape)
            has_changed = not n_embedded <= len(chosen) <= n_embedded * _OUTGROWN
            if factors is None or step == last or (has_changed and not is_large):
                earlier = factors if is_large and n_embedded else None
                factors = embed_pairs(activity, known, self.n_components, settings.seed, earlier)
                n_embedded = 0 if step == last else len(chosen)
                if self.n_components is None and len(chosen):
                    self.n_components = factors[0].shape[1]
            found[step] = EdgeRates(
                self.backend,
                known,
                step - pairs.learned_at[chosen],
                step,
                activity.directed and not settings.is_plain,
                activity.bipartite,
                factors,
                None,
                settings.is_plain,
                settings.seed,
            )
        return [found[step] for step in (last, *steps)]

    def _in_context(self, rates: EdgeRates, measured: Measurement) -> EdgeRates:
        uses_batch = self.settings.is_long and not self.settings.is_plain
        return replace(rates, gained=measured.gained) if uses_batch else rates

    def _fit(self, held_out: list[_HeldOut], rates: list[EdgeRates]) -> None:
        periods = [period.measured for period in held_out]
        raw = self._fit_edges(held_out, list(map(self._in_context, rates, periods)))
        if self.settings.tests_volume:
            self._fit_counts(periods)
        standing = np.concatenate([period.standing[period.is_active] for period in periods])
        self.shares = (_standing_counts(standing) + 0.5) / (len(standing) + 1)
        if not self.settings.calibrates:
            return
        edges = [raw_p * ~period.is_reply for raw_p, period in zip(raw, periods, strict=True)]
        self.edge_calibration = Calibration.fit(np.concatenate(edges))
        firsts = np.cumsum([0, *(len(period.sources) for period in periods)])
        owners = np.concatenate([p.owners + at for p, at in zip(periods, firsts, strict=False)])
        corrected = self.edge_calibration(np.concatenate(edges))
        self.correlation = within_source_correlation(corrected, owners)
        bursts = [_least(period.excesses, "burst", "busy")[period.is_active] for period in periods]
        self.burst_calibration = Calibration.fit(np.concatenate(bursts))
        hosts = [
            self._hosts(
                period, self.edge_calibration(raw_p), self._means(period, _level(period))
            ).log_p[period.is_active]
            for period, raw_p in zip(periods, raw, strict=True)
        ]
        self.host_calibration = Calibration.fit(np.concatenate(hosts))
        self.target_calibration = Calibration.fit(
            np.concatenate([p.target_log_p for p in held_out])
        )
        if half := len(hosts) // 2:
            self.is_calibrated = holds_up(*map(np.concatenate, (hosts[:half], hosts[half:])))

    def _fit_edges(self, held_out: list[_HeldOut], all_rates: list[EdgeRates]) -> list[np.ndarray]:
        """Fit the mixture, and return each period's raw log p-values."""
        backend, xp = self.backend, self.backend.xp
        step = sum(len(period.measured.owners) for period in held_out) // _MOST_FITTED + 1

        def terms_and_masses(job: tuple[_HeldOut, EdgeRates]) -> tuple[Array, Array] | None:
            measured, rates = job[0].measured, job[1]
            if not len(chosen := np.flatnonzero(~measured.is_reply)[::step]):
                return None
            edges = measured.edges.take(backend.asarray(chosen))
            sources, owners = xp.unique(edges.rows, return_inverse=True)
            return rates.terms(edges.rows, edges.columns), rates.masses(sources)[:, owners]

        jobs = list(zip(held_out, all_rates, strict=True))
        if not self.settings.is_plain and (
            parts := [*filter(None, backend.map(terms_and_masses, jobs))]
        ):
            self.weights = fit_mixture(backend, *map(xp.hstack, zip(*parts, strict=True)))
        return [self._edge_log_p(rates, period.measured, period.start) for period, rates in jobs]

    def _fit_counts(self, periods: list[Measurement]) -> None:
        """A period's level of activity is a feature. A batch is given that of a busy one."""
        self.n_newcomers = sum(int((period.standing == 0).sum()) for period in periods)
        levels = np.array([_level(period) for period in periods])
        self.level = float(np.average(levels, weights=np.exp(levels)))
        features = np.hstack([self.backend.to_host(period.features) for period in periods])
        features = np.vstack([features, levels.repeat([len(p.sources) for p in periods])])
        if features.shape[1]:
            counts = np.concatenate([period.n_gains for period in periods])
            self.counts = CountModel.fit(features, counts.astype(np.float64))

    def _edge_log_p(self, rates: EdgeRates, measured: Measurement, start: float) -> np.ndarray:
        edges, settings = measured.edges, self.settings
        if not len(edges.rows):
            return np.zeros(0)
        ends = self.weights, edges.rows, edges.columns, edges.first
        if settings.waiting_time:
            p = rates.waiting_p(*ends, start)
        else:
            p = rates.destination_p(*ends, settings.draws(len(edges.rows), rates.n_periods))
        return self.backend.to_host(self.backend.xp.log(self.backend.xp.maximum(p, 1e-300)))

    def _count_model(self, measured: Measurement) -> CountModel:
        return self.counts or CountModel.guess(len(measured.features) + 1)

    def _means(self, measured: Measurement, level: float) -> np.ndarray | None:
        """Each source's expected gains in one period."""
        if not self.settings.tests_volume:
            return None
        weights = self._count_model(measured).weights
        logs = self.backend.asarray(weights[:-1], np.float32) @ measured.features
        logs = self.backend.to_host(logs).astype(np.float64) + weights[-1] * level
        # Until several newcomers have been seen, they are taken to start as the first sources did.
        shortfall = (np.log(max(self.baselines.first_gains, 1)) - logs).clip(0)
        logs += (measured.standing == 0) * shortfall / (1 + self.n_newcomers) ** 2
        return np.exp(logs.clip(-20, 20))

    def _expected(self, measured: Measurement, exposure: float) -> np.ndarray | None:
        """A long batch sets its own pace. A short one only raises it, if far busier than usual."""
        if (means := self._means(measured, self.level)) is None:
            return None
        known = measured.standing > 0
        model = self._count_model(measured)
        scale = model.matching_scale(measured.n_gains[known], means[known], exposure)
        return means * (scale if self.settings.is_long else max(exposure, scale / 1.5))

    def _hosts(self, measured: Measurement, edges: np.ndarray, means: Any) -> HostScores:
        """Combine the evidence, short of the last calibration."""
        counted, n_sources = ~measured.in_flood, len(measured.sources)
        edges = np.where(measured.is_reply, self.edge_calibration(np.zeros(1)), edges)
        owners = measured.owners[counted]
        if not self.settings.is_plain:  # No one edge settles it.
            edges = np.maximum(edges, (edges + 3 * _DECISIVE_EDGE) / 4)
        tests = [partial(combine, edges[counted], self.settings.combiner, owners, n_sources)]
        if means is not None:
            tests.append(partial(self._count_model(measured).log_p, measured.n_gains, means))
        log_p, *of_counts = self.backend.map(call, tests)
        if self.correlation:  # The sum of k correlated normal scores has this much more variance.
            others = (np.bincount(owners, minlength=n_sources) - 1).clip(0)
            spread = np.sqrt(1 + others * self.correlation)
            log_p = special.log_ndtr(special.ndtri_exp(log_p) / spread)
        parts = {"unlikely_partners": log_p}
        if of_counts:
            parts["many_partners"] = of_counts[0]
            both = log_p + parts["many_partners"]
            log_p = both + np.log1p(-both)  # Fisher's rule for two.
        if self.settings.is_plain:
            return HostScores(log_p.clip(max=0), parts, means)
        for kind, excess in measured.excesses.items():
            is_burst = kind in ("burst", "busy")
            parts[kind] = (
                self.burst_calibration.no_smaller(excess.log_p) if is_burst else excess.log_p
            )
        # A weighted harmonic mean, which any one kind can decide. A long batch blurs its bursts.
        bursts = np.minimum(parts["burst"], parts["busy"])
        failures = np.minimum(parts.get("failures", 0), parts.get("refusals", 0))
        weights = np.log([0.7, 0.1, 0.2] if self.settings.is_long else [0.25, 0.55, 0.2])
        inverse = np.logaddexp(
            np.logaddexp(weights[0] - log_p, weights[1] - bursts), weights[2] - failures
        )
        return HostScores(-inverse.clip(0), parts, means)

    def _log_weights(self, measured: Measurement, exposure: float) -> np.ndarray:
        """Give more of the false alarms to strangers, the rarer they are. The weights average 1.

        A weighted p-value is valid whatever the weights (Genovese, Roeder and Wasserman, 2006).
        """
        standing = measured.standing[measured.is_active]
        in_batch = (_standing_counts(standing) - 10) / max(len(standing), 1)  # after a renumbering
        shares = np.maximum(1 - (1 - self.shares) ** exposure, in_batch)
        odds = (((0.4 / shares) ** 3).clip(max=200) / [1, 2, 4, 8, 3]).clip(1)
        sizes = np.append(np.diff(shares[:CALLER], prepend=0), shares[CALLER])
        return np.log(np.append(odds, 1) / (1 + sizes @ (odds - 1)))[measured.standing]


def _standing_counts(standing: np.ndarray) -> np.ndarray:
    """How many sources were active in at most 0, 1, 2 and 3 periods, and how many called back."""
    counts = np.bincount(standing, minlength=ESTABLISHED)
    return np.append(np.cumsum(counts[:CALLER]), counts[CALLER])


def _level(measured: Measurement) -> float:
    return float(np.log(measured.n_gains[measured.standing > 0].sum() + 1))


def _least(found: dict[str, Excess], *kinds: str) -> np.ndarray:
    return np.min([found[kind].log_p for kind in kinds], axis=0).astype(np.float64)


def _target_excesses(
    baselines: Baselines, seen: Observation, stride: int
) -> tuple[np.ndarray, dict[str, Excess]]:
    xp = baselines.backend.xp
    targets = xp.flatnonzero(marked(xp, seen.contacts.columns, len(seen.gains[1])))[::stride]
    return baselines.backend.to_host(targets), excesses(baselines, seen, 1, targets)
