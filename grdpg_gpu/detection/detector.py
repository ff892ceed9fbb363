"""A detector that is kept from one day to the next."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.detection.ignore import Ignored, without_ignored
from grdpg_gpu.detection.ranking import rank
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.detection.scoring.model import Model
from grdpg_gpu.detection.scoring.settings import Settings
from grdpg_gpu.detection.state import storage
from grdpg_gpu.detection.state.activity import DAY, Activity, natural_period
from grdpg_gpu.detection.state.batches import Batch, extended_names, read_log
from grdpg_gpu.detection.state.contacts import marked
from grdpg_gpu.detection.state.storage import State
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, spell_time
from grdpg_gpu.graph.integers import distinct
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.periods import Duration, to_duration

_PERIODS_KEPT = 30
_LATEST_IN_SECONDS = 1e11  # the year 5138


class Detector:
    """Learns what is usual in a log, ranks the hosts of each new batch, and learns on.

    Each method takes ``Events``, or a log that ``read_events`` takes with ``options``.

    Parameters
    ----------
    period
        The length of a usual batch, such as ``"1h"``. Left out, a day; less while under four days
        have been learned.
    window
        How much is remembered. Left out, 30 days, or 30 periods if ``period`` is given.
    model, combiner, n_components
        As for ``anomalies``.

    Examples
    --------
    >>> from grdpg_gpu import sample_enterprise
    >>> log = sample_enterprise(400, 300, n_departments=4, n_intruders=1, reach=12)
    >>> detector = Detector().fit(log.events.between(until=log.split))
    >>> detector.score(log.events.between(log.split)).ranks_of(log.intruders).tolist()
    [1]
    """

    def __init__(
        self,
        *,
        period: Duration | None = None,
        window: Duration | None = None,
        model: str = "embedding",
        combiner: str = "fisher",
        n_components: int | None = None,
        backend: str | Backend = "auto",
        random_state: int = 0,
    ) -> None:
        if model == "dirichlet":
            raise InputError("The dirichlet model is for `anomalies` alone.")
        self.settings = Settings(model, combiner, n_components, random_state)
        self.period = None if period is None else to_duration(period, "--period")
        self.window = _PERIODS_KEPT * (self.period or DAY)
        self.window = self.window if window is None else to_duration(window, "--window")
        if self.window < 2 * (self.period or DAY):
            raise InputError("The window must hold two periods at least. Give a shorter --period.")
        self.backend = backend
        self.notes: tuple[str, ...] = ()
        """What the last ``fit`` or ``update`` did about repeated events, late ones and gaps."""
        self._state: State | None = None

    def fit(self, events: Any, **options: Any) -> Self:
        """Forget everything, and learn from the last window of these events."""
        log = self.read(events, **options)
        start, end = log.span
        backend = get_backend(for_task(self.backend, "anomalies"), len(log.records.rows))
        with backend.working("learn the events"):
            activity = Activity.blank(log, backend, self.period or natural_period(end - start))
            state = State(activity, {}, activity.names[0][:0], np.zeros(0))
            batch = Batch.of(state, log, skip_learned=True)
            if not len(batch.contacts.rows):
                raise InputError("The log has nothing but logoffs to learn from.")
            self._learn(state, batch)
            self.notes = batch.notes(activity, self.state.activity)
        return self

    def score(
        self, events: Any, *, ignore: Ignored = None, skip_learned: bool = False, **options: Any
    ) -> Anomalies:
        """Rank the sources of these events. The detector does not change.

        ``ignore`` has known scanners and (source, target) pairs, or is a file of them.
        ``skip_learned`` leaves out the events that ``update`` would take as repeats.
        """
        state, log = self.state, self.read(events, **options)
        backend = state.activity.backend
        with backend.working("rank the hosts"):
            names, contacts, *_ = Batch.of(state, log, skip_learned=skip_learned)
            start, end = contacts.span if len(contacts.rows) else (state.activity.span[1],) * 2
            n_periods = len(distinct(backend, state.activity.numbers_of(contacts)))
            exposure = max(1.0, min(n_periods, (end - start) / state.activity.period))
            contacts = without_ignored(backend, contacts, names, ignore)[0]
            listed = np.flatnonzero(
                backend.to_host(marked(backend.xp, contacts.rows, len(names[0])))
            )
            alerted = locate(state.alerted, names[0]) >= 0
            return rank(
                self._model,
                contacts,
                names,
                listed,
                start=start,
                exposure=exposure,
                alerted=alerted,
            )

    def update(self, events: Any, *, alerts: Anomalies | None = None, **options: Any) -> Self:
        """Learn these events too, unless they were learned before, and forget the oldest.

        ``alerts`` are remembered for the column ``alerted_before``. Left out, the events are
        scored, and those are the sources under p = 0.01.
        """
        state, log = self.state, self.read(events, **options)
        with state.activity.backend.working("learn the events"):
            batch = Batch.of(state, log, skip_learned=True)
            if len(batch.contacts.rows):
                alerts = self.score(log, skip_learned=True).alerts() if alerts is None else alerts
                hosts, positions = extended_names(state.alerted, alerts.sources)
                times = np.append(state.alert_times, np.zeros(len(hosts) - len(state.alerted)))
                times[positions] = alerts.split
                self._learn(state._replace(alerted=hosts, alert_times=times), batch)
            self.notes = batch.notes(state.activity, self.state.activity)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the state, whole or not at all. It holds no pickle, and later releases open it."""
        storage.save(Path(path), self.state, self.options)

    @classmethod
    def load(cls, path: str | PathLike[str], *, backend: str | Backend = "auto") -> Self:
        """Open what ``save`` wrote."""
        state, options = storage.load(Path(path), for_task(backend, "anomalies"))
        detector = cls(backend=backend, **options)
        detector._state = state
        return detector

    def read(self, events: Any, **options: Any) -> Events:
        """Read a log once, for several methods: in short windows, and of the learned kind."""
        window: Duration = self.period or "auto"
        if self._state is not None and not isinstance(events, Events):
            activity = self._state.activity
            window = activity.period
            if not any(options.get(name) is not None for name in ("directed", "symmetrize")):
                options["directed"] = None if activity.bipartite else activity.directed
                options["bipartite"] = options.get("bipartite") or activity.bipartite
        log = read_log(events, options, window=window)
        if self.period is None and (latest := log.records.last.max(initial=0)) > _LATEST_IN_SECONDS:
            raise InputError(
                f"A time of {latest:.16g} is not in seconds. Name its unit with --time-format, or "
                "give --period in that unit."
            )
        return log

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that make such a detector, but for the backend."""
        chosen = {
            name: getattr(self.settings, name) for name in ("model", "combiner", "n_components")
        }
        return chosen | {
            "period": self.period,
            "window": self.window,
            "random_state": self.settings.seed,
        }

    @property
    def state(self) -> State:
        if self._state is None:
            raise InputError("This detector has learned nothing yet. Call fit, or Detector.load.")
        return self._state

    @property
    def n_events(self) -> int:
        """How many the window holds."""
        activity = self.state.activity
        total = sum(float(period.counts.sum(dtype=np.float64)) for period in activity.periods)
        return round(total / (1 + activity.symmetric))

    @cached_property
    def _model(self) -> Model:
        return Model(self.state.activity, self.settings)

    def _learn(self, state: State, batch: Batch) -> None:
        activity = state.activity.extended(batch.contacts, batch.names, self.window)
        if self.period is None:
            start, end = activity.span
            activity = activity.coarsened(max(activity.period, natural_period(end - start)))
        activity = activity.compacted()
        start = activity.span[0]
        digests = {
            key: time for key, time in (state.digests | batch.digests).items() if time >= start
        }
        recent = state.alert_times >= start
        self._state = State(activity, digests, state.alerted[recent], state.alert_times[recent])
        vars(self).pop("_model", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __repr__(self) -> str:
        if self._state is None:
            return "<Detector: not fitted>"
        activity = self._state.activity
        start, end = (spell_time(time, activity.dated) for time in activity.span)
        return f"<Detector: {len(activity.keys):,} pairs, from {start} to {end}>"
