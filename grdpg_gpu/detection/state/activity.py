"""All that a detector knows of the past: how often each pair was active in each recent period."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.detection.state.contacts import (
    Contacts,
    marked,
    pair_keys,
    period_numbers,
    positions_in,
    run_starts,
    totals,
)
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.integers import distinct

DAY = 86_400.0
LONGEST_GAP = 7
"""A longer gap in the log ages the past by only this many periods, so an outage erases nothing."""

type Names = tuple[np.ndarray, np.ndarray]
"""Of the sources and of the targets: one array twice, unless the log is bipartite."""


class Period(NamedTuple):
    """The pairs that were active from ``origin + number × period`` until the next."""

    number: int
    pairs: Array
    """Rising positions in the table of pairs."""
    counts: Array
    failures: Array
    offsets: Array
    """From the start of the period to each pair's first event."""


@dataclass(frozen=True, eq=False)
class Activity:
    backend: Backend
    names: Names
    directed: bool
    bipartite: bool
    dated: bool
    period: float
    origin: float
    keys: Array
    """The table of pairs: ``row << 32 | column``, sorted."""
    periods: tuple[Period, ...]
    """Those with events, in order."""

    @classmethod
    def blank(cls, log: Events, backend: Backend, period: float, origin: float = 0.0) -> Self:
        """The hosts of this log, with no events yet."""
        names = log.nodes, log.nodes if log.right_nodes is None else log.right_nodes
        keys = backend.xp.zeros(0, np.int64)
        return cls(backend, names, log.directed, log.bipartite, log.dated, period, origin, keys, ())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.names[0]), len(self.names[1])

    @property
    def symmetric(self) -> bool:
        return not (self.directed or self.bipartite)

    @cached_property
    def ends(self) -> tuple[Array, Array]:
        """The row and the column of each pair."""
        return (self.keys >> 32).astype(np.int32), self.keys.astype(np.int32)

    @property
    def span(self) -> tuple[float, float]:
        """From the start of the first period to the end of the last."""
        return self.start_of(self.periods[0].number), self.start_of(self.periods[-1].number + 1)

    def start_of(self, number: float) -> float:
        return self.origin + number * self.period

    def numbers_of(self, contacts: Contacts) -> Array:
        """The period in which each entry starts."""
        return period_numbers(self.backend.xp, contacts.first, self.period, self.origin)

    def contacts_in(self, period: Period) -> Contacts:
        times = self.start_of(period.number) + period.offsets.astype(np.float64)
        rows, columns = (end[period.pairs] for end in self.ends)
        return Contacts(rows, columns, period.counts, period.failures, times, times)

    def extended(self, contacts: Contacts, names: Names, window: float = np.inf) -> Self:
        """Add entries that each lie in one period, and drop the periods before the window.

        ``names`` starts with the known hosts.
        """
        backend, xp, keys = self.backend, self.backend.xp, contacts.keys
        order, numbers = keys.argsort(), self.numbers_of(contacts)
        numbered = distinct(backend, numbers[run_starts(xp, numbers)]).tolist()
        numbers, keys = backend.map(lambda values: values[order], (numbers, keys))
        if self.periods:
            table = distinct(backend, xp.concatenate([self.keys, keys]))
            pairs, moved = (table.searchsorted(x).astype(np.int32) for x in (keys, self.keys))
        else:
            starts = run_starts(xp, keys)
            table, pairs, moved = keys[starts], xp.cumsum(starts, dtype=np.int32) - 1, None

        def added(number: float) -> Period:
            chosen = xp.flatnonzero(numbers == number)
            entries = order[chosen]
            offsets = (contacts.first[entries] - self.start_of(number)).astype(np.float32)
            counts, failures = contacts.counts[entries], contacts.failures[entries]
            return self._summed(Period(int(number), pairs[chosen], counts, failures, offsets))

        every = np.unique([*numbered, *(period.number for period in self.periods)])
        elapsed = np.cumsum(np.diff(every, prepend=every[0]).clip(max=LONGEST_GAP))
        oldest = every[elapsed[-1] - elapsed < window / self.period][0]
        kept = self._renumbered([old for old in self.periods if old.number >= oldest], moved)
        periods = [*kept, *backend.map(added, [number for number in numbered if number >= oldest])]
        return replace(self, names=names, keys=table, periods=self._in_order(periods))

    def coarsened(self, period: float) -> Self:
        """Merge the periods into longer ones, each a whole number of them."""
        factor = round(period / self.period)

        def moved(old: Period) -> Period:
            number, place = divmod(old.number, factor)
            return old._replace(number=number, offsets=old.offsets + place * self.period)

        if factor == 1:
            return self
        return replace(self, period=period, periods=self._in_order(map(moved, self.periods)))

    def compacted(self) -> Self:
        """Without the pairs and the hosts that no period has."""
        xp, periods = self.backend.xp, self.periods
        kept = xp.zeros(len(self.keys), bool)
        for period in periods:
            kept[period.pairs] = True
        ends = [end[kept] for end in self.ends]
        hosts = [marked(xp, end, size) for end, size in zip(ends, self.shape, strict=True)]
        hosts = hosts if self.bipartite else [hosts[0] | hosts[1]] * 2
        sources, targets = (
            side[self.backend.to_host(mask)] for side, mask in zip(self.names, hosts, strict=True)
        )
        rows, columns = ((xp.cumsum(mask) - 1)[end] for mask, end in zip(hosts, ends, strict=True))
        return replace(
            self,
            names=(sources, targets if self.bipartite else sources),
            keys=pair_keys(rows, columns),
            periods=tuple(self._renumbered(periods, xp.cumsum(kept, dtype=np.int32) - 1)),
        )

    def without_repeats(self, contacts: Contacts) -> Contacts:
        """Take out what a longer copy of a learned file has in common with it.

        Such a copy's pairs start, in each period, at the very times that were learned.
        """
        backend, xp, numbers = self.backend, self.backend.xp, self.numbers_of(contacts)
        is_apart, parts = xp.ones(len(numbers), bool), []
        for period in self.periods:
            if not (inside := numbers == period.number).any():
                continue
            part, known = contacts.take(inside).merged(backend), self.contacts_in(period)
            at = positions_in(backend, known.keys, part.keys)
            known = known.take(at)
            again = (at >= 0) & (abs(known.first - part.first) <= self.period * 2.0**-22)
            counts = part.counts - known.counts * again
            failures = xp.minimum(xp.maximum(part.failures - known.failures * again, 0), counts)
            parts.append(part._replace(counts=counts, failures=failures).take(counts > 0))
            is_apart &= ~inside
        return contacts.take(is_apart).joined(xp, *parts) if parts else contacts

    @staticmethod
    def _renumbered(periods: Iterable[Period], positions: Array) -> Iterable[Period]:
        return (period._replace(pairs=positions[period.pairs]) for period in periods)

    def _in_order(self, periods: Iterable[Period]) -> tuple[Period, ...]:
        """Sort these, and merge those with one number."""
        xp, number_of = self.backend.xp, attrgetter("number")

        def merged(parts: list[Period]) -> Period:
            if len(parts) == 1:
                return parts[0]
            fields = [xp.concatenate(field) for field in zip(*(p[1:] for p in parts), strict=True)]
            order = fields[0].argsort()
            return self._summed(Period(parts[0].number, *(field[order] for field in fields)))

        groups = groupby(sorted(periods, key=number_of), number_of)
        return tuple(merged(list(parts)) for _, parts in groups)

    def _summed(self, period: Period) -> Period:
        """Merge each pair's entries, which stand side by side."""
        xp = self.backend.xp
        if (starts := run_starts(xp, period.pairs)).all():
            return period
        runs, offsets = xp.cumsum(starts) - 1, period.offsets[starts]
        xp.minimum.at(offsets, runs, period.offsets)
        counts, failures = (totals(self.backend, runs, x, len(offsets)) for x in period[2:4])
        return Period(period.number, period.pairs[starts], counts, failures, offsets)


def natural_period(duration: float) -> float:
    """A day or, for a short log, the longest half, quarter, … of one that fits in it four times."""
    return DAY * 2.0 ** min(np.floor(np.log2(duration / 4 / DAY)), 0) if duration > 0 else DAY
