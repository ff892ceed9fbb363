"""One run of a daily job: score the new events, hand over the alerts, and only then learn."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu import atomic
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.detection.detector import Detector
from grdpg_gpu.detection.ignore import Ignored, as_entries
from grdpg_gpu.detection.result import Anomalies, check_cut
from grdpg_gpu.detection.state.activity import DAY
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events


class Run(NamedTuple):
    detector: Detector
    """It has learned the log, but is not yet saved."""
    log: Events
    ranked: Anomalies
    """Empty if the run is the first, or had no new events."""
    shown: Anomalies
    """What any threshold and budget leave of it."""
    alerts: Anomalies
    """The same or, with neither, the sources under p = 0.01."""
    is_first: bool


@contextmanager
def watch(
    events: Any,
    state: Path,
    *,
    threshold: float | None = None,
    budget: int | None = None,
    ignore: Ignored = None,
    settings: dict[str, Any],
    backend: str | Backend = "auto",
    **options: Any,
) -> Iterator[Run]:
    """Write the alerts inside the block: the state is replaced once it ends without an error.

    A run that is stopped sooner changes nothing, so that the next one finds the same alerts.
    ``settings`` are the keywords of ``Detector`` that the user gave. A run waits for any other.
    """
    check_cut(threshold, budget)
    ignore, wanted = as_entries(ignore), Detector(backend=backend, **settings)
    with _locked(state):
        if is_first := not state.exists():
            detector = wanted.fit(log := wanted.read(events, **options))
            ranked = detector.score(log.select(np.zeros(0, int)))
        else:
            detector = Detector.load(state, backend=backend)
            _check_settings(detector, wanted, settings, state)
            log = detector.read(events, **options)
            ranked = detector.score(log, ignore=ignore, skip_learned=True)
        shown = ranked.alerts(threshold, allowance(budget, log, ranked, detector.state.alert_times))
        alerts = ranked.alerts() if threshold is None and budget is None else shown
        before = None if is_first else detector.state
        if not is_first:
            detector.update(log, alerts=alerts)
        yield Run(detector, log, ranked, shown, alerts, is_first)
        if detector.state is not before:
            detector.save(state)


def allowance(budget: int | None, log: Events, ranked: Anomalies, spent: Any = ()) -> int | None:
    """A daily budget over the scored days, less the alerts whose times are on the first of them."""
    if budget is None:
        return None
    n_days = max(1, round((log.span[1] - ranked.split) / DAY))
    return max(0, budget * n_days - int((np.array(spent) // DAY == ranked.split // DAY).sum()))


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    """The system lifts the lock when its process ends, however that happens."""
    try:
        if atomic.is_stream(state):
            raise InputError(f"--state needs the name of a plain file, and {state} is not one.")
        atomic.check_writable(state)
        lock = Path(f"{state.resolve()}.lock").open("ab")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot write {state}: {error.strerror}.") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _check_settings(saved: Detector, wanted: Detector, given: dict[str, Any], path: Path) -> None:
    for name in given:
        if (value := saved.options[name]) != wanted.options[name]:
            raise InputError(
                f"{path} was learned with {name} = {value}. Leave that option out, or learn anew "
                "with another --state."
            )
