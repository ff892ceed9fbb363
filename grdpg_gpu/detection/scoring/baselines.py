"""What is usual for each pair and host, learned a period at a time from a log that may be dirty.

Two rules keep an attack from becoming normal. A level may grow only by a fixed factor in a period.
And the pairs that a scan or a flood opens stay unknown, unless they turn out to be habits.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.detection.state.activity import Activity
from grdpg_gpu.detection.state.contacts import Contacts, marked, totals

SLACK = 5.0
"""Added to both counts before one is compared with the other, so that small ones say little."""

_GROWTH = 3.0
_FADING = 0.9  # of a peak, in each active period: half is left after a week
_SMALLEST_SURGE = 50.0  # new partners in a period
_HABIT = 7  # periods
_SETTLED = 5  # active periods, after which a pair is judged by its own peak alone
_MEMORIES = (0.4, 0.9)
_MOST_RISE = 10.0
_CROWD = 10


class PairLevels(NamedTuple):
    n_periods: Array
    """In how many it had a success."""
    peak: Array
    learned_at: Array
    """When it became known, in periods from the first."""


class HostLevels(NamedTuple):
    """Of hosts as sources, or of hosts as targets."""

    n_periods: Array
    last_active: Array
    last_gain: Array
    degree: Array
    recent_gains: Array
    """The moving average of its new partners in an active period."""
    usual_gains: Array
    """The same with a longer memory."""
    peak_gains: Array
    n_surges: Array
    peak_opening: Array
    """Of events with one new partner."""
    usual_rise: Array
    """The moving average of the logarithm of its highest count over that pair's peak."""
    peak_events: Array
    peak_failures: Array
    peak_refusals: Array
    """Of partners with which it failed, and has never succeeded."""


class Observation(NamedTuple):
    """A batch beside the baselines. Where there are two arrays, the sources' come first."""

    contacts: Contacts
    """One entry for each pair, in order."""
    exposure: float
    """Its length in periods, from 1."""
    is_new: Array
    """Marks each pair's first success."""
    is_refused: Array
    in_flood: Array
    usual_counts: Array
    gains: tuple[Array, Array]
    """Each host's new partners."""
    surges: tuple[Array, Array]
    """Above this many gains, a source is scanning and a target is flooded."""

    @property
    def rises(self) -> Array:
        """Each pair's successes over its usual count."""
        return (self.contacts.successes + SLACK) / (self.usual_counts + SLACK)

    @property
    def scanners(self) -> Array:
        return self.gains[0] > self.surges[0]


@dataclass(eq=False)
class Baselines:
    """Each array ends with an entry that stays 0, for the pairs and hosts that were never seen."""

    backend: Backend
    period: float
    robust: bool
    """Whether to look for scans and floods."""
    pairs: PairLevels
    hosts: tuple[HostLevels, HostLevels]
    network: list[list[float]] = field(default_factory=list)
    """For each period: many gains for a source and for a target, and many events on a new pair."""
    first_gains: float = 0.0
    """The partners of a usual source in the first period, when all were new."""
    n_learned: int = 0
    habit: int = _HABIT
    """What happens in so many periods is no attack."""

    @classmethod
    def blank(cls, activity: Activity, *, robust: bool) -> Self:
        def zeros(levels: Any, size: int) -> Any:
            return levels._make(activity.backend.xp.zeros(size + 1, "f4") for _ in levels._fields)

        hosts = zeros(HostLevels, activity.shape[0]), zeros(HostLevels, activity.shape[1])
        return cls(
            activity.backend, activity.period, robust, zeros(PairLevels, len(activity.keys)), hosts
        )

    def padded(self, shape: tuple[int, int]) -> Self:
        """With room for the hosts that a batch adds."""
        xp = self.backend.xp

        def longer(levels: HostLevels, size: int) -> HostLevels:
            more = xp.zeros(size + 1 - len(levels.degree), np.float32)
            return HostLevels(*(xp.concatenate([x, more]) for x in levels)) if len(more) else levels

        return replace(
            self, hosts=(longer(self.hosts[0], shape[0]), longer(self.hosts[1], shape[1]))
        )

    def replay(self, activity: Activity) -> Iterator[Observation]:
        """Observe each period, and learn it once the caller has looked."""
        xp, periods = self.backend.xp, activity.periods
        n_active = xp.zeros(len(activity.keys), np.int32)
        for period in periods:
            n_active[period.pairs] += 1
        self.habit = min(_HABIT, (len(periods) + 1) // 2)
        is_habit = n_active >= self.habit
        # In the first period all is new, so a host may gain as many partners as it later visits
        # in a few periods.
        revisited = xp.flatnonzero(n_active > 1)
        for end, hosts in zip(activity.ends, self.hosts, strict=True):
            revisits = totals(
                self.backend, end[revisited], n_active[revisited] - 1, len(hosts.degree)
            )
            hosts.peak_gains[:] = revisits * min(1, _HABIT / 2 / max(len(periods) - 1, 1))
        for period in periods:
            habits = is_habit[period.pairs]
            seen = self.observe(activity.contacts_in(period), period.pairs, habits=habits)
            if not self.n_learned:
                self.first_gains = _quantile(xp, seen.gains[0][seen.gains[0] > 0], 0.5)
            yield seen
            self._learn(seen, period.pairs, habits, period.offsets / np.float32(activity.period))

    def observe(
        self, contacts: Contacts, pairs: Array, exposure: float = 1.0, habits: Array | None = None
    ) -> Observation:
        """``pairs`` has each entry's position in the table, or −1. Only a replay knows habits."""
        backend, xp, sources = self.backend, self.backend.xp, self.hosts[0]
        n_periods, succeeded = self.pairs.n_periods[pairs], contacts.counts > contacts.failures
        is_new, is_refused = (n_periods == 0) & succeeded, (n_periods == 0) & ~succeeded
        new = xp.flatnonzero(is_new)

        def gains_of(side: int) -> Array:
            return totals(backend, contacts[side][new], None, len(self.hosts[side].degree))

        gains: Any = tuple(backend.map(gains_of, (0, 1)))
        if habits is not None:
            many_gains = [_quantile(xp, side[side > 0], 0.98) for side in gains]
            self.network.append([*many_gains, _quantile(xp, contacts.counts[new], 0.99)])
        *many_gains, opening = np.median(self.network[1:] or self.network, axis=0).tolist()
        floor = _SMALLEST_SURGE if self.robust else 2.0**32
        surges: Any = tuple(
            (floor + _GROWTH * xp.maximum(xp.maximum(hosts.peak_gains, hosts.degree / 20), many))
            * exposure
            for hosts, many in zip(self.hosts, many_gains, strict=True)
        )
        in_flood = xp.zeros(len(is_new), bool)
        if (flooded := gains[1] > surges[1]).any():
            inflow = new[flooded[contacts.columns[new]]]
            in_flood[inflow] = _crowded(
                xp, contacts.columns[inflow], contacts.first[inflow] / self.period
            )
            in_flood = in_flood if habits is None else in_flood & ~habits
        openings = xp.maximum(sources.peak_opening, np.float32(opening) * (sources.n_periods < 2))
        usual = xp.maximum(self.pairs.peak[pairs], openings[contacts.rows] * (n_periods < _SETTLED))
        return Observation(
            contacts, exposure, is_new, is_refused, in_flood, usual * exposure, gains, surges
        )

    def _learn(self, seen: Observation, pairs: Array, habits: Array, moments: Array) -> None:
        """``moments`` says how far into the period each pair started, from 0 to 1."""
        backend, xp, contacts = self.backend, self.backend.xp, seen.contacts
        is_first, successes = self.n_learned == 0, contacts.successes
        withheld = seen.is_new & ~habits & (seen.in_flood | seen.scanners[contacts.rows])
        counts = xp.minimum(successes, _GROWTH * (seen.usual_counts + SLACK)) * ~withheld
        counts = xp.where(habits, successes, counts) if is_first else counts
        kept, new = xp.flatnonzero(counts), xp.flatnonzero(seen.is_new & (counts > 0))
        moments = self.n_learned + xp.minimum(moments[new], np.float32(0.999))
        learned = pairs[kept]
        self.pairs.n_periods[learned] += 1
        self.pairs.peak[learned] = xp.maximum(self.pairs.peak[learned] * _FADING, counts[kept])
        self.pairs.learned_at[pairs[new]] = moments
        self.n_learned += 1
        risen = xp.flatnonzero(((rises := seen.rises) > 1) & ~withheld)
        rises = xp.log(xp.minimum(rises[risen], _MOST_RISE))

        def learn_hosts(side: int) -> None:
            hosts, ends = self.hosts[side], contacts[side]
            size, gainers = len(hosts.degree), ends[new]
            active, gains = marked(xp, ends[~withheld], size), totals(backend, gainers, None, size)
            returning, fading = active & (hosts.n_periods > 0), 1 - np.float32(1 - _FADING) * active
            share = 1 / xp.maximum(hosts.n_periods, 1)
            for mean, memory in zip(
                (hosts.recent_gains, hosts.usual_gains), _MEMORIES, strict=True
            ):
                mean += returning * (gains - mean) * xp.maximum(share, 1 - memory)
            highest = xp.zeros(size, np.float32)
            xp.maximum.at(highest, ends[risen], rises)
            hosts.usual_rise[:] += (
                returning * (highest - hosts.usual_rise) * xp.maximum(share, 0.1) * (share < 1)
            )
            surged = seen.gains[side] > seen.surges[side]
            hosts.n_surges[:] += surged
            usual_gains = seen.gains[side] * (~surged | (hosts.n_surges >= self.habit))
            hosts.peak_gains[:] = 0 if is_first else xp.maximum(hosts.peak_gains, usual_gains)
            events = totals(backend, ends, counts, size)
            xp.maximum(hosts.peak_events * fading, events, out=hosts.peak_events)
            hosts.peak_opening[:] *= fading
            xp.maximum.at(hosts.peak_opening, gainers, counts[new] * returning[gainers])
            if contacts.failures.any():
                for peak, values in [
                    (hosts.peak_failures, contacts.failures),
                    (hosts.peak_refusals, seen.is_refused.astype(np.float32)),
                ]:
                    most = np.inf if is_first else _GROWTH * (peak + SLACK)
                    found = xp.minimum(totals(backend, ends, values, size), most)
                    xp.maximum(peak * fading, found, out=peak)
            xp.maximum.at(hosts.last_gain, gainers, moments)
            xp.maximum(
                hosts.last_active, active * np.float32(self.n_learned), out=hosts.last_active
            )
            hosts.degree[:] += gains
            hosts.n_periods[:] += active

        list(backend.map(learn_hosts, (0, 1)))


def _quantile(xp: Any, values: Array, level: float) -> float:
    sample = xp.sort(values[:: len(values) // 100_000 + 1])
    return float(sample[int(level * (len(sample) - 1))]) if len(sample) else 0.0


def _crowded(xp: Any, targets: Array, times: Array) -> Array:
    """Mark the first contacts that came in a crowd: not those that merely share its target."""
    order = xp.lexsort(xp.stack([times, targets.astype(np.float64)]))
    times, targets = times[order], targets[order]
    same = targets[_CROWD:] == targets[:-_CROWD]
    durations = times[_CROWD:] - times[:-_CROWD]
    longest = 10 * xp.median(durations[same]) + 2e-3  # of a period: times may be rounded
    is_dense, crowded = same & (durations <= longest), xp.zeros(len(order), bool)
    for shift in range(_CROWD + 1):
        crowded[order[shift : shift + len(is_dense)]] |= is_dense
    return crowded
