"""A log's events, summed by ordered pair, on the backend."""

from typing import Any, NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.graph.events import Events, Outcome
from grdpg_gpu.graph.integers import distinct


class Contacts(NamedTuple):
    """Each entry sums up some events from one source to one target."""

    rows: Array
    columns: Array
    counts: Array
    failures: Array
    """How many of ``counts`` failed."""
    first: Array
    last: Array

    @classmethod
    def of(cls, log: Events, backend: Backend) -> Self:
        """Leave out logoffs, and enter an undirected pair in both directions."""
        if log.outcomes is not None:
            log = log.select(log.outcomes != Outcome.LOGOFF)
        xp, records = backend.xp, log.records
        rows, columns = (backend.asarray(x, np.int32) for x in (records.rows, records.columns))
        first, last = (backend.asarray(x, np.float64) for x in (records.first, records.last))
        counts, failures = backend.asarray(records.counts, np.float32), xp.zeros(len(rows), "f4")
        if log.outcomes is not None:
            failures = counts * backend.asarray(log.outcomes == Outcome.FAILURE)
        found = cls(rows, columns, counts, failures, first, last)
        return (
            found.joined(xp, found._replace(rows=columns, columns=rows)) if log.symmetric else found
        )

    @property
    def keys(self) -> Array:
        return pair_keys(self.rows, self.columns)

    @property
    def successes(self) -> Array:
        return self.counts - self.failures

    @property
    def span(self) -> tuple[float, float]:
        return float(self.first.min()), float(self.last.max())

    def take(self, chosen: Array) -> Self:
        chosen = chosen.nonzero()[0] if chosen.dtype == bool else chosen
        return type(self)(*(field[chosen] for field in self))

    def joined(self, xp: Any, *others: Self) -> Self:
        return type(self)(*map(xp.concatenate, zip(self, *others, strict=True)))

    def merged(self, backend: Backend) -> Self:
        """One entry for each pair, in the order of their keys."""
        xp, keys = backend.xp, self.keys
        order = keys.argsort()
        ordered = type(self)(*backend.map(lambda field: field[order], self))
        starts = run_starts(xp, keys[order])
        if starts.all():
            return ordered
        runs, merged = xp.cumsum(starts) - 1, ordered.take(starts)
        xp.minimum.at(merged.first, runs, ordered.first)
        xp.maximum.at(merged.last, runs, ordered.last)
        counts, failures = (totals(backend, runs, x, len(merged.rows)) for x in ordered[2:4])
        return merged._replace(counts=counts, failures=failures)

    def spread(self, backend: Backend, period: float, origin: float) -> Self:
        """Cut each entry that spans periods, sharing its events among those that have any."""
        xp = backend.xp
        if (self.first == self.last).all():
            return self
        starts, ends = (period_numbers(xp, x, period, origin) for x in (self.first, self.last))
        if (starts == ends).all():
            return self
        numbers = distinct(backend, xp.concatenate([starts, ends]))
        starts, ends = numbers.searchsorted(starts), numbers.searchsorted(ends)
        n_parts = xp.maximum(xp.minimum(ends - starts + 1, self.counts), 1).astype(np.int64)
        owners = xp.arange(len(n_parts)).repeat(n_parts)
        parts, sizes = self.take(owners), n_parts[owners]
        places = xp.arange(len(owners)) - (xp.cumsum(n_parts) - n_parts)[owners]
        steps = (ends - starts)[owners] * places // xp.maximum(sizes - 1, 1)
        middles = origin + period * (numbers[starts[owners] + steps] + 0.5)
        first = xp.where(places == 0, parts.first, xp.minimum(middles, parts.last))
        last = xp.where(places == sizes - 1, parts.last, first)
        counts, failures = (
            (x // sizes + (places < x % sizes)).astype(np.float32) for x in parts[2:4]
        )
        return parts._replace(counts=counts, failures=failures, first=first, last=last)


def period_numbers(xp: Any, times: Array, period: float, origin: float) -> Array:
    numbers = times - origin
    numbers /= period
    return xp.floor(numbers, out=numbers)


def pair_keys(rows: Array, columns: Array) -> Array:
    keys = rows.astype(np.int64)
    keys <<= 32
    keys |= columns
    return keys


def totals(backend: Backend, groups: Array, values: Array | None, n_groups: int) -> Array:
    """Sum each group's values, or count its members, as float32."""
    return backend.graphs.group_sums(groups, values, n_groups).astype(np.float32)


def run_starts(xp: Any, ordered: Array) -> Array:
    """Mark the first of each run of equal values."""
    starts = xp.ones(len(ordered), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def positions_in(backend: Backend, ordered: Array, values: Array) -> Array:
    """Where each value is in a sorted array, or −1."""
    if not len(ordered):
        return backend.xp.full(len(values), -1)
    found = backend.xp.minimum(backend.search(ordered, values), len(ordered) - 1)
    return backend.xp.where(ordered[found] == values, found, -1)


def marked(xp: Any, positions: Array, size: int) -> Array:
    """A mask that is true at these positions."""
    mask = xp.zeros(size, bool)
    mask[positions] = True
    return mask
