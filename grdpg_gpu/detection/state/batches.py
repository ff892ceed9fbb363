"""From a log to a batch in a detector's own terms, without what it has learned before."""

from typing import Any, NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.hashing import mix
from grdpg_gpu.detection.state.activity import DAY, LONGEST_GAP, Activity, Names
from grdpg_gpu.detection.state.contacts import Contacts
from grdpg_gpu.detection.state.storage import State
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import Events, spell_time
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.events import read_events
from grdpg_gpu.readers.options import Time
from grdpg_gpu.readers.periods import Cuts, Duration, clock_of, time_in


def read_log(
    events: Any,
    options: dict[str, Any],
    *,
    split: Time | None = None,
    window: Duration | None = "auto",
) -> Events:
    """``read_events``, in windows short enough to show a burst. Directed unless it says."""
    if isinstance(events, Events):
        return read_events(events, **options) if options else events
    return read_events(events, split=split, default_directed=True, **{"window": window} | options)


def split_time(log: Events, split: Time) -> float:
    """A user's split as a time with events on both sides."""
    time, (start, end) = time_in(log, split, "--split"), log.span
    Cuts(split=split).check(clock_of(log), (start, end), log.dated)
    if not start < time <= end:
        raise InputError(
            f"Nothing comes {'before' if time <= start else 'after'} the split {str(split)!r}: "
            f"the log runs from {log.spell(start)} to {log.spell(end)}."
        )
    return time


class Batch(NamedTuple):
    names: Names
    """The known hosts, and then the batch's new ones."""
    contacts: Contacts
    """Each entry lies in one period."""
    digests: dict[str, float]
    """Of each day's events, with the time of the last."""
    n_repeated: int

    @classmethod
    def of(cls, state: State, log: Events, *, skip_learned: bool) -> Self:
        activity, backend = state.activity, state.activity.backend
        if (log.directed, log.bipartite) != (activity.directed, activity.bipartite):
            kind = ("undirected", "directed", "bipartite")[
                activity.directed + 2 * activity.bipartite
            ]
            raise InputError(f"The detector learned a log that is {kind}. Read with --{kind}.")
        digests: dict[str, float] = {}
        n_repeated = 0.0
        if skip_learned:
            digests, days = _digests(log, max(DAY, activity.period))
            if (repeated := np.array([digest in state.digests for digest in digests])[days]).any():
                n_repeated, log = log.records.counts[repeated].sum(), log.select(~repeated)
        sources = targets = extended_names(activity.names[0], log.nodes)
        if log.right_nodes is not None:
            targets = extended_names(activity.names[1], log.right_nodes)
        contacts = Contacts.of(log, backend).spread(backend, activity.period, activity.origin)
        contacts = contacts._replace(
            rows=backend.asarray(sources[1], np.int32)[contacts.rows],
            columns=backend.asarray(targets[1], np.int32)[contacts.columns],
        )
        if skip_learned:
            whole, contacts = contacts.counts, activity.without_repeats(contacts)
            n_repeated += _n_events(activity, whole) - _n_events(activity, contacts.counts)
        return cls((sources[0], targets[0]), contacts, digests, round(n_repeated))

    def notes(self, before: Activity, after: Activity) -> tuple[str, ...]:
        """What learning this batch did about repeats, late events and gaps."""
        contacts, notes = self.contacts, []

        def spelled(time: float) -> str:
            return spell_time(time, before.dated)

        if self.n_repeated:
            notes.append(f"Events left out because they were learned before: {self.n_repeated:,}.")
        if not len(contacts.rows):
            return tuple(notes)
        is_old = contacts.first < after.span[0]
        if n_old := _n_events(before, contacts.counts[is_old]):
            oldest = spelled(after.span[0])
            notes.append(f"Events not learned because the window starts at {oldest}: {n_old:,}.")
        if before.periods:
            is_late = ~is_old & (contacts.first < before.span[1] - before.period)
            if n_late := _n_events(before, contacts.counts[is_late]):
                notes.append(
                    f"Late events, learned with the periods that they are from: {n_late:,}."
                )
            if (start := contacts.span[0]) >= before.span[1] + before.period:
                notes.append(
                    f"There is a gap from {spelled(before.span[1])} to {spelled(start)}. It does "
                    f"not count as quiet time, and ages the past by {LONGEST_GAP} periods at most."
                )
        return tuple(notes)


def extended_names(known: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The known names and then the others, and the position of each of ``names`` in those."""
    if known is names or not len(known):
        return names, np.arange(len(names))
    positions = locate(known, names)
    if not (is_new := positions < 0).any():
        return known, positions
    positions[is_new] = len(known) + np.arange(is_new.sum())
    kind = known.dtype if known.dtype == names.dtype else np.dtypes.StringDType()
    return np.concatenate([known.astype(kind), names[is_new].astype(kind)]), positions


def _n_events(activity: Activity, counts: Any) -> int:
    return round(float(counts.sum(dtype=np.float64)) / (1 + activity.symmetric))


def _digests(log: Events, length: float) -> tuple[dict[str, float], np.ndarray]:
    """Sum up each day's events in a way that no order or grouping changes. Gives each one's day."""
    records, sources = log.records, _hashes(log.nodes)
    targets = sources if log.right_nodes is None else _hashes(log.right_nodes)
    numbers, days = np.unique(records.first // length, return_inverse=True)
    pairs = mix(mix(sources)[records.rows] + targets[records.columns])
    sums, first, last = np.zeros(len(numbers), np.uint64), *np.outer([np.inf, -np.inf], numbers**0)
    np.add.at(sums, days, pairs * records.counts.astype(np.uint64))
    np.minimum.at(first, days, records.first)
    np.maximum.at(last, days, records.last)
    found = zip(sums.tolist(), first.tolist(), last.tolist(), strict=True)
    return {f"{total:x} {start!r} {end!r}": end for total, start, end in found}, days


def _hashes(names: np.ndarray) -> np.ndarray:
    offsets, data = arrow.to_bytes(arrow.to_arrow(names).cast(arrow.TEXT))
    places = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
    sums = np.append(np.uint64(0), np.cumsum(mix((places << 8 | data[: len(places)]).view("u8"))))
    return np.diff(sums[offsets])
