"""Ranks hosts by how surprising their new edges are."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.detection.calibration import CalibratedTests, EdgeScores, among_themselves
from grdpg_gpu.detection.dirichlet import dirichlet_log_p
from grdpg_gpu.embedding.history import History
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, Records
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.events import read_events
from grdpg_gpu.readers.options import Time
from grdpg_gpu.statistics.p_values import BOUNDS, combine, mid_p_bound

MODELS = ("embedding", "plain", "dirichlet")


class NewEdges(NamedTuple):
    """The new edges, by their source's rank and then from the most surprising."""

    ranks: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    log_p_values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Anomalies(Tabular):
    """Every source of the log, from the most anomalous. Logarithms are natural."""

    sources: np.ndarray
    log_p_values: np.ndarray
    n_new_edges: np.ndarray
    expected: np.ndarray | None
    """How many new edges the volume test expected."""
    is_new: np.ndarray
    """Whether the host was first seen after the split."""
    log_p_bounds: np.ndarray | None
    """Of the edges alone: what their combined mid-p values guarantee, if the model is right."""
    edges: NewEdges
    split: float
    model: str
    n_components: int | None
    calibrated: bool
    backend: str
    notes: tuple[str, ...] = ()

    @property
    def p_values(self) -> np.ndarray:
        return np.exp(self.log_p_values)

    def ranks_of(self, hosts: Any) -> np.ndarray:
        """The rank of each of these hosts, from 1; 0 for one that is never a source."""
        return locate(self.sources, hosts) + 1

    def table_columns(self, *, bounds: bool = False) -> Columns:
        columns = {"rank": np.arange(1, len(self.sources) + 1), "source": self.sources}
        columns |= {"p_value": self.p_values, "log10_p": self.log_p_values / np.log(10)}
        columns["new_edges"] = self.n_new_edges
        if self.expected is not None:
            columns["expected"] = self.expected.round(2)
        if bounds and self.log_p_bounds is not None:
            columns["log10_p_bound"] = self.log_p_bounds / np.log(10)
        return columns | {"new_host": self.is_new * 1, "most_surprising": self.most_surprising()}

    def most_surprising(self) -> np.ndarray:
        """The targets of each source's three least likely new edges, with their p-values."""
        text, starts = np.dtypes.StringDType(), np.cumsum(self.n_new_edges) - self.n_new_edges
        reasons = np.zeros(len(starts), text)
        for place in range(3):
            at = starts[has := self.n_new_edges > place] + place
            p = np.strings.mod(" (p=%.2g)", np.exp(self.edges.log_p_values[at])).astype(text)
            reasons[has] += " | " * (place > 0) + self.edges.targets[at].astype(text) + p
        return reasons

    def __repr__(self) -> str:
        return (
            f"<Anomalies: {len(self.sources):,} sources with {len(self.edges.ranks):,} new edges, "
            f"by the {self.model} model, on {self.backend}>"
        )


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
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Anomalies:
    """Learn from the events before ``split``, test each later new edge, and rank the sources.

    Parameters
    ----------
    events
        ``Events``, or a log that ``read_events`` takes with ``options``. Directed unless they say.
    split
        A time, or such as ``"70%"``: when that share of the pairs had appeared.
    model
        How fast an unseen pair connects. ``"embedding"``: by its score and by popularity.
        ``"plain"``: by popularity alone. ``"dirichlet"``: a Dirichlet process at each target.
    combiner
        ``"fisher"``, ``"pearson"``, ``"george"``, ``"edgington"``, ``"stouffer"`` or ``"tippett"``.
    waiting_time
        Test how soon each edge formed, and not where it went.
    volume, calibrate
        Whether to test the number of new edges too, and whether to correct the p-values. Left
        out, ``"embedding"`` does both, ``"dirichlet"`` corrects, and ``"plain"`` does neither.
    randomized
        Break ties at random, which makes null p-values exactly uniform. The default is the mid-p.

    Examples
    --------
    >>> from grdpg_gpu import sample_enterprise
    >>> log = sample_enterprise(400, 300, n_departments=4, n_intruders=1, reach=12)
    >>> anomalies(log.events, log.split).ranks_of(log.intruders).tolist()
    [1]
    """
    check_tests(model, combiner, n_components, waiting_time=waiting_time, volume=volume)
    log, backend = read_log(events, split, options), for_task(backend, "anomalies")
    # The Dirichlet model sends its own counts to the backend, so its history stays on the host.
    whole = History.of(log, "cpu" if model == "dirichlet" else backend, random_state)
    chosen = get_backend(backend, len(whole)) if model == "dirichlet" else whole.backend
    random = np.random.default_rng([random_state, 4]) if randomized else None
    with chosen.working("rank the hosts"):
        time = whole.split_time(split)
        training = whole.cut(time)[0]
        is_new = ~training.backend.to_host(training.seen[0])
        if model == "embedding":
            n_components = n_components or training.dimension
        volume = model == "embedding" if volume is None else volume
        calibrate = model != "plain" if calibrate is None else calibrate
        tests = CalibratedTests(n_components, combiner, waiting_time, volume, random)
        notes, expected = [], None
        if model == "dirichlet":
            scores, raw = _dirichlet(chosen, log, whole, time, tests)
            log_p = raw.by_source(combine, combiner)
            log_p = among_themselves(log_p) if calibrate else log_p
        else:
            if calibrate:
                tests = tests.calibrated_on(training, time, log.span[1] - time)
                if not (calibrate := tests.calibrated):
                    notes.append("Too few pairs appear late in the training time to calibrate on.")
            else:
                notes.append("Without calibration, the p-values are not rates of false alarm.")
            raw, log_p, expected = tests.run(whole, time, log.span[1])
            scores = tests.corrected(raw)
    bounds = raw.by_source(mid_p_bound, combiner) if combiner in BOUNDS and not randomized else None
    order = np.lexsort((-scores.counts, log_p))
    by_source = log.nodes[scores.sources], log_p, scores.counts, expected, is_new[scores.sources]
    ranked: Any = (None if values is None else values[order] for values in (*by_source, bounds))
    facts: Any = time, model, n_components, calibrate, chosen.name, tuple(notes)
    return Anomalies(*ranked, *(_ranked_edges(whole, scores, order), *facts))


def check_tests(model: str, combiner: str, n_components: int | None, **tests: Any) -> None:
    """Refuse choices that do not go together, before a long read."""
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    if model == "dirichlet" and (tests["waiting_time"] or tests["volume"]):
        raise InputError("The dirichlet model has no waiting times and no volume test.")
    if n_components is not None and (model != "embedding" or n_components < 1):
        raise InputError(
            f"A dimension is a number from 1 for the embedding model, not {n_components} for "
            f"{model!r}."
        )
    combine([], combiner)


def read_log(events: Any, split: Time, options: dict[str, Any]) -> Events:
    """A log is directed unless the options say otherwise."""
    return read_events(events, split=split, default_directed=True, **options)


def _dirichlet(
    backend: Backend, log: Events, whole: History, time: float, tests: CalibratedTests
) -> tuple[EdgeScores, EdgeScores]:
    """The scores of the new pairs, and of all that are active after the split, which count."""

    def arcs(events: Events) -> Records:
        pairs = events.pairs()
        back = pairs._replace(rows=pairs.columns, columns=pairs.rows)
        return Records(*map(np.append, pairs, back)).merged() if log.symmetric else pairs

    if ((log.records.first < time) & (time <= log.records.last)).any():
        raise InputError(
            "The dirichlet model counts events on each side of the split, so it needs that as a "
            f"time before the log is read. Give --split {log.spell(time)}."
        )
    past, later = arcs(log.between(until=time)), arcs(log.between(time))
    log_p = dirichlet_log_p(backend, past, later, log.shape, tests.draws(len(later.rows)))
    active = EdgeScores(
        later.rows, later.columns, later.first, log_p, np.flatnonzero(whole.degrees(0))
    )
    new = ~np.isin(later.keys, past.keys)
    return EdgeScores._make([*(part[new] for part in active[:4]), active.sources]), active


def _ranked_edges(whole: History, scores: EdgeScores, order: np.ndarray) -> NewEdges:
    ranks = np.argsort(order)[np.searchsorted(scores.sources, scores.rows)] + 1
    by_rank = np.lexsort((scores.log_p, ranks))
    rows, columns, times, log_p = (part[by_rank] for part in scores[:4])
    return NewEdges(ranks[by_rank], whole.names[0][rows], whole.names[1][columns], times, log_p)
