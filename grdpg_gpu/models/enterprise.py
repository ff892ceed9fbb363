"""A company's authentication log, with planted intruders.

Workstations belong to departments, and contact their department's servers and a few central ones.
Most pairs are habits from the first day; the rest appear over time. Some workstations join late.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, Records

DAY = 86_400
MAX_PAIRS = 20_000_000
MAX_DAYS = 3650

_SHARES = (0.82, 0.15, 0.03)  # Of a workstation's contacts: its department, central servers, any.
_HABITS, _LATECOMERS, _TRAINING = 0.7, 0.02, 0.7
_BATCH = 1 << 20
_HOST = get_backend("cpu")


@dataclass(frozen=True, eq=False)
class Enterprise:
    """Computers are named C1, C2, …, sources first. Times are seconds from 0."""

    names: np.ndarray
    departments: np.ndarray
    """Of each computer; −1 for a central server."""
    split: int
    """A midnight before which no intruder acts."""
    attacks: tuple[np.ndarray, np.ndarray, np.ndarray]
    """The intruders' events: times, and sources and targets as positions in ``names``."""
    n_events: int
    days: int
    _pairs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    _seed: int

    @property
    def intruders(self) -> np.ndarray:
        return self.names[np.unique(self.attacks[1])]

    @property
    def n_pairs(self) -> int:
        return len(self._pairs[0])

    def batches(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The log in order of time, a million events at a time: times, sources and targets."""
        births, sources, targets, rates = self._pairs
        random, totals = np.random.default_rng([self._seed, 1]), np.cumsum(rates)
        n_repeats = self.n_events - len(births)
        n_batches = n_repeats // _BATCH + 1
        for batch in range(n_batches):
            count = n_repeats // n_batches + (batch < n_repeats % n_batches)
            moments = (batch + np.sort(random.random(count))) / n_batches
            reach = totals[np.searchsorted(births, moments, "right") - 1]
            repeated = _HOST.search(totals, random.random(count) * reach)
            born = np.arange(*np.searchsorted(births, np.array([batch, batch + 1]) / n_batches))
            moments = np.concatenate([births[born], moments])
            order = np.argsort(moments, kind="stable")
            pairs = np.concatenate([born, repeated])[order]
            yield _seconds(moments[order], self.days), sources[pairs], targets[pairs]

    @property
    def events(self) -> Events:
        """The whole log, in memory."""
        times, sources, targets = map(np.concatenate, zip(*self.batches(), strict=True))
        each = np.ones(len(times), np.int64)
        records = Records(sources, targets, times * 1.0, times * 1.0, each, each * 1.0)
        return Events.from_records(self.names, self.names, records, directed=True, bipartite=False)


def sample_enterprise(
    n_sources: int = 2000,
    n_targets: int = 1000,
    *,
    n_departments: int = 10,
    n_pairs: int | None = None,
    n_events: int | None = None,
    n_intruders: int = 4,
    reach: int = 8,
    days: int = 30,
    random_state: int = 0,
) -> Enterprise:
    """Simulate a log with exactly these numbers of computers, distinct pairs and events.

    Left out, there are about 25 pairs a source and 10 events a pair. Each intruder is an ordinary
    workstation that, after ``split``, also contacts ``reach`` servers of other departments, chosen
    in proportion to their popularity.

    >>> log = sample_enterprise(200, 100, n_departments=4, n_pairs=1500, n_events=9000)
    >>> log.events.n_events, len(log.intruders)
    (9000, 4)
    """
    least = max(n_sources, n_targets) * 2 + n_intruders * reach
    most = min(n_sources * n_targets // 4, MAX_PAIRS)
    if n_pairs is None:
        n_pairs = max(least, n_sources * min(25, n_targets // max(4 * n_departments, 1)))
    n_events = 10 * n_pairs if n_events is None else n_events
    for name, value, low, high in [
        ("sources", n_sources, 20, MAX_PAIRS // 4),
        ("targets", n_targets, 20, MAX_PAIRS // 4),
        ("departments", n_departments, 2, min(n_sources, n_targets // 4, 10_000)),
        ("intruders", n_intruders, 0, n_sources // 2),
        ("servers in reach", reach, 1, n_targets // 4),
        ("pairs", n_pairs, least, most),
        ("events", n_events, n_pairs, 10**11),
        ("days", days, 3, MAX_DAYS),
    ]:
        if not low <= value <= high:
            raise InputError(
                f"At these sizes, the number of {name} is from {low:,} to {high:,}, not {value:,}."
            )
    random = np.random.default_rng([random_state, 0])
    homes = random.permutation(n_sources) % n_departments
    n_central = max(2, min(n_targets // 50, 40))
    places = np.append(np.full(n_central, -1), np.arange(n_targets - n_central) % n_departments)
    keys = _ordinary_pairs(random, homes, places, n_pairs - n_intruders * reach)
    sources, targets = np.divmod(keys, n_targets)

    # Moments run from 0 to 1 at the pace of the company's activity.
    clock, split = _clock(days), round(_TRAINING * days) * DAY
    habit = random.random(len(keys)) < _HABITS
    births = random.random(len(keys)) * np.where(habit, clock[24], 1)
    joins = random.random(n_sources) * (random.random(n_sources) < _LATECOMERS)
    births = joins[sources] + births * (1 - joins[sources])
    births[births.argmin()] = 0

    intruders = random.choice(np.flatnonzero(joins == 0), n_intruders, replace=False)
    popularity = np.bincount(targets, minlength=n_targets) * (places >= 0)
    victims = [
        _victims(
            random, popularity * (places != homes[intruder]), targets[sources == intruder], reach
        )
        for intruder in intruders
    ]
    moments = random.uniform(clock[split // 3600] + 1e-9, 1, n_intruders * reach)
    attacks = (
        np.sort(moments),
        *(
            x[np.argsort(moments)]
            for x in (intruders.repeat(reach), np.array(victims, int).ravel() + n_sources)
        ),
    )
    rates = np.append(random.lognormal(0, 1.5, len(keys)), np.zeros(len(moments)))
    pairs = [*map(np.append, (births, sources, targets + n_sources), attacks), rates]
    order = np.argsort(pairs[0])
    names = np.strings.add(
        "C", np.arange(1, n_sources + n_targets + 1).astype(np.dtypes.StringDType())
    )
    timed: Any = _seconds(attacks[0], days), *attacks[1:]
    ordered: Any = tuple(field[order] for field in pairs)
    departments = np.append(homes, places)
    return Enterprise(names, departments, split, timed, n_events, days, ordered, random_state)


def _ordinary_pairs(
    random: np.random.Generator, homes: np.ndarray, places: np.ndarray, n_pairs: int
) -> np.ndarray:
    """Distinct ``source × n_targets + target``, with every computer in some pair."""
    n_sources, n_targets = len(homes), len(places)
    activity, by_place = random.lognormal(0, 0.5, n_sources), np.argsort(places, kind="stable")
    totals = np.append(0, np.cumsum(random.lognormal(0, 1, n_targets)))
    bounds = totals[np.searchsorted(places[by_place], np.arange(-1, places.max() + 2))]

    def contacts(sources: np.ndarray) -> np.ndarray:
        kind = random.choice(3, len(sources), p=_SHARES)
        group = np.where(kind == 0, homes[sources] + 1, 0)
        draws = random.uniform(bounds[group], np.where(kind == 2, bounds[-1], bounds[group + 1]))
        return sources * n_targets + by_place[_HOST.search(totals[1:], draws)]

    staff, sizes = np.argsort(homes, kind="stable"), np.bincount(homes)
    users = staff[(np.cumsum(sizes) - sizes)[places] + random.integers(sizes[places])]
    keys = np.append(contacts(np.arange(n_sources)), users * n_targets + np.arange(n_targets))
    shares = np.cumsum(activity / activity.sum())
    while True:
        order = np.argsort(keys)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys = keys[np.sort(np.minimum.reduceat(order, starts))]  # the first of each
        if len(keys) >= n_pairs:
            return keys[:n_pairs]
        keys = np.append(keys, contacts(_HOST.search(shares / shares[-1], random.random(n_pairs))))


def _victims(
    random: np.random.Generator, appeal: np.ndarray, known: np.ndarray, reach: int
) -> np.ndarray:
    appeal[known] = 0
    if np.count_nonzero(appeal) < reach:
        raise InputError(
            f"An intruder has under {reach} unusual servers to reach. Ask for fewer pairs."
        )
    return random.choice(len(appeal), reach, replace=False, p=appeal / appeal.sum())


def _clock(days: int) -> np.ndarray:
    """The share of all activity before each hour: it peaks at 13:00, and weekends are quiet."""
    day, hour = np.divmod(np.arange(24 * days), 24)
    pace = 0.1 + np.exp(-((hour - 12.5) ** 2) / 18) * np.where(day % 7 < 5, 1, 0.15)
    return np.append(0, np.cumsum(pace)) / pace.sum()


def _seconds(moments: np.ndarray, days: int) -> np.ndarray:
    return np.interp(moments, _clock(days), 3600 * np.arange(24 * days + 1)).astype(np.int64)
