"""Replays a log period by period, to count the alerts and to compare them with known attacks."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.graphs import among
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.detection.detector import Detector
from grdpg_gpu.detection.ignore import Ignored, as_entries
from grdpg_gpu.detection.result import check_cut
from grdpg_gpu.detection.scoring.calibration import LEVEL
from grdpg_gpu.detection.state.activity import DAY, natural_period
from grdpg_gpu.detection.state.batches import Batch, read_log, split_time
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, time_column
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.lists import read_hosts_and_times
from grdpg_gpu.readers.options import Time
from grdpg_gpu.readers.periods import Duration, clock_of, to_duration

_FIRST_PERIODS = 7
_HARMLESS = ["", "-", "0", "false", "normal", "benign"]


class _Attacks(NamedTuple):
    sources: np.ndarray
    first: np.ndarray
    last: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Tabular):
    """An entry for each source in each period, by period and then by rank."""

    starts: np.ndarray
    """Of each entry's period."""
    sources: np.ndarray
    log_p_values: np.ndarray
    rule: np.ndarray
    """The source's new partners, over one plus its partners before."""
    is_attacker: np.ndarray | None
    threshold: float
    top: int
    dated: bool
    backend: str

    def select(self, chosen: np.ndarray) -> Self:
        """Some of the entries, by a mask."""
        arrays = {k: x[chosen] for k, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **arrays)

    def alerts_per_period(self, threshold: float) -> float:
        n_alerts = np.count_nonzero(self.log_p_values < np.log(threshold))
        return n_alerts / max(len(np.unique(self.starts)), 1)

    @property
    def false_alarm_rate(self) -> float:
        """The share of the innocent entries, or without a truth of all, that alert."""
        alerts = self.log_p_values < np.log(self.threshold)
        innocent = alerts if self.is_attacker is None else alerts[~self.is_attacker]
        return float(innocent.sum() / max(len(innocent), 1))

    def hits(self, *, by_rule: bool = False) -> np.ndarray:
        """The attackers among each period's ``top``. Sources tied at the cut share its places."""
        scores, periods = self._scores(by_rule), np.unique(self.starts, return_inverse=True)[1]
        order = np.lexsort((-scores, periods))
        scores, periods, truth = scores[order], periods[order], self._truth[order]
        ties = np.cumsum(
            (np.diff(scores, prepend=np.nan) != 0) | (np.diff(periods, prepend=-1) != 0)
        )
        in_top = np.arange(len(order)) - periods.searchsorted(periods) < self.top
        chances = np.bincount(ties, in_top)[ties] / np.bincount(ties)[ties]
        return np.bincount(periods, chances * truth)

    def average_precision(self, *, by_rule: bool = False) -> float:
        """Over all sources and periods together."""
        from sklearn.metrics import average_precision_score

        found = self._truth.any() and average_precision_score(self._truth, self._scores(by_rule))
        return float(found)

    def table_columns(self) -> Columns:
        starts, periods = np.unique(self.starts, return_inverse=True)
        alerts = self.log_p_values < np.log(self.threshold)
        counted = {"sources": np.ones(len(alerts)), "alerts": alerts}
        if self.is_attacker is not None:
            counted |= {"attackers": self.is_attacker, "true_alerts": alerts & self.is_attacker}
        columns = {name: np.bincount(periods, x).astype(int) for name, x in counted.items()}
        if self.is_attacker is not None:
            columns |= {"hits": self.hits().round(2), "rule_hits": self.hits(by_rule=True).round(2)}
        return {"start": time_column(starts, self.dated)} | columns

    @property
    def _truth(self) -> np.ndarray:
        if self.is_attacker is None:
            raise InputError("This backtest has no attackers to find. Give it a truth.")
        return self.is_attacker

    def _scores(self, by_rule: bool) -> np.ndarray:
        return self.rule if by_rule else -self.log_p_values

    def __repr__(self) -> str:
        return f"<Backtest: {len(np.unique(self.starts)):,} periods, on {self.backend}>"


def backtest(
    events: Any,
    split: Time | None = None,
    *,
    truth: Any = None,
    threshold: float = LEVEL,
    top: int = 5,
    ignore: Ignored = None,
    period: Duration | None = None,
    window: Duration | None = None,
    model: str = "embedding",
    n_components: int | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Backtest:
    """Score each period with a ``Detector`` that has learned all before it, attacks and all.

    Parameters
    ----------
    events
        ``Events``, or a log that ``read_events`` takes with ``options``.
    split
        Start with the period of this time. Left out, after seven periods or half of the log.
    truth
        ``Events`` whose sources are attackers in their periods, hosts that always are, or a file
        of either. Left out, the sources of any labelled events: a label is none if it is blank,
        ``-``, ``0``, ``false``, ``normal`` or ``benign``.
    threshold, top
        The p-value under which a source alerts, and how many are read each period.
    ignore, period, window, model, n_components
        As for ``Detector``.

    Examples
    --------
    >>> from grdpg_gpu import sample_enterprise
    >>> log = sample_enterprise(100, 100, n_departments=2, days=9)
    >>> backtest(log.events, split=7 * 86400)
    <Backtest: 2 periods, on cpu>
    """
    check_cut(threshold, None)
    if top < 1:
        raise InputError(f"top is a number of sources from 1, not {top}.")
    ignore, log = as_entries(ignore), read_log(events, options, window=period or "auto")
    attacks = _attacks(truth, log)
    duration = log.span[1] - log.span[0]
    length = natural_period(duration / 2) if period is None else to_duration(period, "--period")
    detector = Detector(
        period=period or (None if length == DAY else length),
        window=window,
        model=model,
        n_components=n_components,
        backend=backend,
        random_state=random_state,
    )
    numbers = log.records.first // length
    if (numbers != log.records.last // length).any():
        raise InputError(
            f"These events were summed up across periods. Read them with window={length:g}."
        )
    order = np.argsort(numbers, kind="stable")
    periods, starts = np.unique(numbers[order], return_index=True)
    n_learned = min(_FIRST_PERIODS, len(periods) // 2)
    if split is not None:
        n_learned = int(periods.searchsorted(split_time(log, split) // length))
    if not n_learned:
        raise InputError("A backtest needs a whole period to learn from first. Try --period.")
    detector.fit(log.select(order[: starts[n_learned]]))
    parts, later = [], np.split(order, starts[1:])[n_learned:]
    with progress.task("Replaying") as report:
        for number, chosen in zip(periods[n_learned:].tolist(), later, strict=True):
            ranked = detector.score(batch := log.select(chosen), ignore=ignore)
            rule = _rule(detector, batch, ranked.sources)
            is_attacker = _are_attackers(ranked.sources, attacks, number * length, length)
            start = np.full(len(rule), number * length)
            parts.append((start, ranked.sources, ranked.log_p_values, rule, is_attacker))
            detector.update(batch, alerts=ranked.alerts(threshold))
            report(len(parts) / len(later))
    starts, sources, log_p, rule, is_attacker = map(np.concatenate, zip(*parts, strict=True))
    known = None if attacks is None else is_attacker
    return Backtest(starts, sources, log_p, rule, known, threshold, top, log.dated, ranked.backend)


def _rule(detector: Detector, events: Events, sources: np.ndarray) -> np.ndarray:
    """Each source's new partners, over one plus its partners in the window."""
    activity, backend = detector.state.activity, detector.state.activity.backend
    with backend.working("apply the rule"):
        names, contacts, *_ = Batch.of(detector.state, events, skip_learned=False)
        contacts = contacts.merged(backend)
        new = contacts.rows[~among(backend.xp, activity.keys, contacts.keys)]
        gained, known = (
            backend.graphs.group_sums(rows, None, len(names[0])) for rows in (new, activity.ends[0])
        )
        return backend.to_host(gained / (1 + known))[locate(names[0], sources)]


def _attacks(truth: Any, log: Events) -> _Attacks | None:
    if truth is None and log.labels is not None:
        truth = log.select(~np.isin(np.strings.lower(log.labels), _HARMLESS))
    if isinstance(truth, Events):
        return _Attacks(truth.nodes[truth.records.rows], truth.records.first, truth.records.last)
    if truth is None:
        return None
    hosts, times = truth, None
    if isinstance(truth, str | PathLike):
        hosts, times = read_hosts_and_times(Path(truth), clock_of(log))
    ever = np.full(len(hosts), np.inf)
    return _Attacks(np.array(hosts), *((-ever, ever) if times is None else (times, times)))


def _are_attackers(
    sources: np.ndarray, attacks: _Attacks | None, start: float, length: float
) -> np.ndarray:
    if (
        attacks is None
        or not (now := (attacks.first < start + length) & (attacks.last >= start)).any()
    ):
        return np.zeros(len(sources), bool)
    return locate(np.unique(attacks.sources[now]), sources) >= 0
