"""The detector, fitted to a log before a time and scored on the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.detection.dirichlet import rank_by_dirichlet
from grdpg_gpu.detection.ignore import Ignored, as_entries, without_ignored
from grdpg_gpu.detection.ranking import rank
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.detection.scoring.model import Model
from grdpg_gpu.detection.scoring.settings import Settings
from grdpg_gpu.detection.state.activity import DAY, Activity, natural_period
from grdpg_gpu.detection.state.batches import read_log, split_time
from grdpg_gpu.detection.state.contacts import Contacts, marked
from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.options import Time


def anomalies(
    events: Any,
    split: Time,
    *,
    model: str = "embedding",
    combiner: str = "fisher",
    waiting_time: bool = False,
    volume: bool | None = None,
    calibrate: bool | None = None,
    randomized: bool = False,
    n_components: int | None = None,
    ignore: Ignored = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Anomalies:
    """Learn from all events before ``split``, score the later ones, and rank every source.

    Parameters
    ----------
    events
        ``Events``, or a log that ``read_events`` takes with ``options``. Directed unless they say.
    split
        A time, or such as ``"70%"`` of the way from the first event to the last.
    model
        ``"embedding"`` uses all the evidence, as ``Detector`` does, and ``"popularity"`` all but
        the embedding. The others test new edges alone: ``"plain"`` by their ends' degrees, and
        ``"dirichlet"`` by a Dirichlet process at each target.
    combiner
        ``"fisher"``, ``"pearson"``, ``"george"``, ``"edgington"``, ``"stouffer"`` or ``"tippett"``.
    waiting_time
        Test how soon each edge formed, and not where it went.
    volume, calibrate
        Whether to test the number of new edges too, and whether to correct the p-values. Left
        out, ``"dirichlet"`` only corrects, ``"plain"`` does neither, and the others do both.
    randomized
        Break ties at random, which makes null p-values exactly uniform. The default is the mid-p.
    ignore
        Known scanners and (source, target) pairs, or a file of them.

    Examples
    --------
    >>> from grdpg_gpu import sample_enterprise
    >>> log = sample_enterprise(400, 300, n_departments=4, n_intruders=1, reach=12)
    >>> anomalies(log.events, log.split).ranks_of(log.intruders).tolist()
    [1]
    """
    settings = Settings(
        model, combiner, n_components, random_state, waiting_time, volume, calibrate, randomized
    )
    ignore, window = as_entries(ignore), "auto" if settings.holds_out else None
    log = read_log(events, options, split=split, window=window)
    time, (start, end) = split_time(log, split), log.span
    chosen = get_backend(
        for_task(backend, "anomalies"), len(log.records.rows) * (1 + log.symmetric)
    )
    period = _period(time - start, end - time)
    with chosen.working("rank the hosts"):
        contacts, activity = Contacts.of(log, chosen), Activity.blank(log, chosen, period, time)
        if model == "dirichlet" and ((contacts.first < time) & (time <= contacts.last)).any():
            raise InputError(
                "The dirichlet model counts events on each side of the split, so it needs that as "
                f"a time before the log is read. Give --split {log.spell(time)}."
            )
        contacts, names = contacts.spread(chosen, period, time), activity.names
        is_source = chosen.to_host(marked(chosen.xp, contacts.rows, len(names[0])))
        past, later = chosen.map(contacts.take, (contacts.first < time, contacts.first >= time))
        del contacts
        later, ignored = without_ignored(chosen, later, names, ignore)
        if not len(past.rows):
            raise InputError(f"Nothing but logoffs comes before the split {str(split)!r}.")
        is_source[ignored] = False
        listed = np.flatnonzero(is_source)
        if model == "dirichlet":
            return rank_by_dirichlet(activity, past, later, listed, settings)
        activity = activity.extended(past, names)
        del past
        fitted = Model(activity, replace(settings, is_long=end - time > DAY))
        exposure = max(1.0, (end - time) / period)
        return rank(fitted, later, names, listed, start=time, exposure=exposure)


def _period(training: float, test: float) -> float:
    """As long as the scored time, within reason: the training time must hold a few of them."""
    if test <= DAY and 4 * DAY <= training <= 64 * DAY:
        return DAY
    period = float(np.clip(test, training / 32, training / 4))
    return period // DAY * DAY if period >= DAY else natural_period(4 * period)
