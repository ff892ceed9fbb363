"""Ranks hosts by how surprising their new edges are."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends import Backend
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, Records
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.inference.combiners import BOUNDS, combine, mid_p_bound
from grdpg_gpu.inference.history import History
from grdpg_gpu.inference.surprise import Rates, dirichlet_log_p
from grdpg_gpu.inference.volume import Volume
from grdpg_gpu.readers.events import read_events
from grdpg_gpu.readers.times import Time

MODELS = ("embedding", "plain", "dirichlet")
_FEWEST_HELD_OUT = 30
_TAIL = 10  # Past the tenth most extreme held-out value, counting says too little.


class NewEdges(NamedTuple):
    """The new edges, by their source's rank and then from the most surprising."""

    ranks: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    log_p_values: np.ndarray


@dataclass(frozen=True, eq=False)
class Anomalies:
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


class _Scores(NamedTuple):
    """A window's new edges, by source and then by time, and the sources to rank."""

    rows: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    log_p: np.ndarray
    sources: np.ndarray

    def by_source(self, rule: Any, combiner: str) -> np.ndarray:
        return rule(
            self.log_p, combiner, np.searchsorted(self.sources, self.rows), len(self.sources)
        )

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(np.searchsorted(self.sources, self.rows), minlength=len(self.sources))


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
        Whether to test the number of new edges too, and whether to fit the model and correct its
        p-values on the end of the training time. Left out, both are on for ``"embedding"`` only.
    randomized
        Break ties at random, which makes null p-values exactly uniform. The default is the mid-p.

    Examples
    --------
    >>> from grdpg_gpu import sample_enterprise
    >>> log = sample_enterprise(400, 300, n_departments=4, n_intruders=1, reach=12)
    >>> anomalies(log.events, log.split).ranks_of(log.intruders).tolist()
    [1]
    """
    check_tests(model, combiner, bool(waiting_time or volume or calibrate), n_components)
    log = read_events(events, split=split, **directed_by_default(options))
    whole = History.of(log, backend, random_state)
    time = whole.split_time(split, options.get("date_order"))
    training = whole.cut(time)[0]
    random = np.random.default_rng([random_state, 4]) if randomized else None
    with whole.backend.working("rank the hosts"):
        if model == "embedding":
            n_components = n_components or choose_dimension(
                training.graph, "noise-edge", seed=random_state
            )
        tests = _Tests(
            n_components,
            combiner,
            waiting_time,
            model == "embedding" if volume is None else volume,
            random,
        )
        notes, expected = [], None
        if model == "dirichlet":
            scores, log_p, raw = _dirichlet(log, whole, time, tests)
        else:
            if model == "embedding" if calibrate is None else calibrate:
                tests = tests.calibrated_on(training, time, log.span[1] - time)
                notes += (
                    []
                    if tests.calibrated
                    else ["Too few pairs appear late in the training time to calibrate on."]
                )
            raw, log_p, expected = tests.run(whole, time, log.span[1])
            scores = _recalibrated(raw, tests.edge_reference)
    bounds = raw.by_source(mid_p_bound, combiner) if combiner in BOUNDS and not randomized else None
    order = np.lexsort((-scores.counts, log_p))
    return Anomalies(
        log.nodes[scores.sources[order]], log_p[order], scores.counts[order],
        None if expected is None else expected[order], ~training.seen[0][scores.sources[order]],
        None if bounds is None else bounds[order], _ranked_edges(whole, scores, order), time, model,
        n_components, tests.calibrated, whole.backend.name, tuple(notes),
    )  # fmt: skip


def check_tests(model: str, combiner: str, extras: bool, n_components: int | None) -> None:
    """Refuse choices that do not go together, before a long read."""
    if model not in MODELS:
        raise InputError(f"model must be one of {', '.join(MODELS)}, not {model!r}.")
    if model == "dirichlet" and extras:
        raise InputError("The dirichlet model has no waiting times, volume test or calibration.")
    if n_components is not None and (model != "embedding" or n_components < 1):
        raise InputError(
            f"A dimension is a number from 1 for the embedding model, not {n_components} for "
            f"{model!r}."
        )
    combine([], combiner)


def directed_by_default(options: dict[str, Any]) -> dict[str, Any]:
    undecided = options.get("directed") is None and not options.get("symmetrize")
    return options | {"directed": True} if undecided else options


@dataclass(frozen=True, eq=False)
class _Tests:
    """The tests to run on a window, with what a held-out one taught."""

    n_components: int | None
    combiner: str
    waiting_time: bool
    with_volume: bool
    random: np.random.Generator | None
    mixture: np.ndarray | None = None
    volume: Volume = field(default_factory=Volume)
    edge_reference: np.ndarray | None = None
    host_reference: np.ndarray | None = None

    @property
    def calibrated(self) -> bool:
        return self.host_reference is not None

    def draws(self, count: int) -> Any:
        return 0.5 if self.random is None else 1 - self.random.random(count)

    def calibrated_on(self, training: History, end: float, duration: float) -> "_Tests":
        """Rehearse on the end of the training time: as long as the test, within reason."""
        fewest = min(0.3, 500 / len(training))
        start = float(np.clip(end - duration, training.time_at(0.6), training.time_at(1 - fewest)))
        start = max(start, min(end - (end - training.times[0]) / 2, training.time_at(1 - fewest)))
        earlier, later = training.cut(start)
        if min(len(earlier), len(later)) < _FEWEST_HELD_OUT:
            return self
        rates = (
            self._rates(training, earlier).fitted(later)
            if self.n_components
            else self._rates(training, earlier)
        )
        scores = self._score(training, rates, later, (start, end))
        tests = replace(self, mixture=rates.weights, edge_reference=np.sort(scores.log_p))
        masses = rates.weights @ rates.masses(scores.sources)
        tests = replace(tests, volume=Volume.fit(earlier, masses, scores.sources, scores.counts))
        return replace(tests, host_reference=np.sort(tests._hosts(earlier, masses, scores)[0]))

    def run(self, whole: History, start: float, end: float) -> tuple[_Scores, np.ndarray, Any]:
        """Return the edges' raw scores, and each source's log p-value and expected count."""
        earlier, later = whole.cut(start)
        rates = self._rates(whole, earlier)
        scores = self._score(whole, rates, later, (start, end))
        masses = rates.weights @ rates.masses(scores.sources) if self.with_volume else None
        log_p, expected = self._hosts(earlier, masses, scores)
        # A quiet rehearsal never makes a host more alarming than the model says.
        return scores, np.maximum(log_p, _calibrated(log_p, self.host_reference)), expected

    def _rates(self, whole: History, earlier: History) -> Rates:
        rates = Rates.of(earlier, whole.seen[1] & whole.roles[1], self.n_components)
        return rates if self.mixture is None else replace(rates, weights=self.mixture)

    def _score(
        self, whole: History, rates: Rates, later: History, span: tuple[float, float]
    ) -> _Scores:
        order = np.argsort(later.arcs[0], kind="stable")
        rows, columns, times = (part[order] for part in later.arcs)
        if not len(rows):
            p = np.ones(0)
        elif self.waiting_time:
            p = rates.waiting_p(rows, columns, times, span)
        else:
            p = rates.destination_p(rows, columns, self.draws(len(rows)))
        return _Scores(rows, columns, times, np.log(p), np.flatnonzero(whole.degrees(0)))

    def _hosts(self, earlier: History, masses: Any, scores: _Scores) -> tuple[np.ndarray, Any]:
        log_p = _recalibrated(scores, self.edge_reference).by_source(combine, self.combiner)
        if not self.with_volume:
            return log_p, None
        expected, log_volume = self.volume.test(earlier, masses, scores.sources, scores.counts)
        both = log_p + log_volume
        return (both + np.log1p(-both)).clip(max=0), expected  # Fisher's rule for two.


def _recalibrated(scores: _Scores, reference: np.ndarray | None) -> _Scores:
    return scores._replace(log_p=_calibrated(scores.log_p, reference))


def _calibrated(log_p: np.ndarray, reference: np.ndarray | None) -> np.ndarray:
    """The log of the share of sorted held-out values as extreme, in a way that keeps the order.

    Beyond the last few, the tail is a power of p that is fitted to those, and no steeper than p.
    """
    if reference is None:
        return log_p
    n_tail = min(_TAIL, len(reference) - 1)
    knots, counts = np.unique(np.append(reference[n_tail:], 0), return_counts=True)
    levels = np.log((n_tail + np.cumsum(counts) - (counts - 1) / 2) / (len(reference) + 1))
    slope = 1 / max(1.0, (knots[0] - reference[:n_tail]).sum() / max(n_tail, 1))
    return np.interp(log_p, knots, levels) + slope * (log_p - knots[0]).clip(max=0)


def _dirichlet(
    log: Events, whole: History, time: float, tests: _Tests
) -> tuple[_Scores, np.ndarray, _Scores]:
    """Every pair that is active after the split counts, new or not."""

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
    log_p = dirichlet_log_p(past, later, log.shape, tests.draws(len(later.rows)))
    active = _Scores(
        later.rows, later.columns, later.first, log_p, np.flatnonzero(whole.degrees(0))
    )
    new = ~np.isin(later.keys, past.keys)
    scores = _Scores(*(part[new] for part in active[:4]), active.sources)  # type: ignore[call-arg]
    return scores, active.by_source(combine, tests.combiner), active


def _ranked_edges(whole: History, scores: _Scores, order: np.ndarray) -> NewEdges:
    ranks = np.argsort(order)[np.searchsorted(scores.sources, scores.rows)] + 1
    by_rank = np.lexsort((scores.log_p, ranks))
    rows, columns, times, log_p = (part[by_rank] for part in scores[:4])
    return NewEdges(ranks[by_rank], whole.names[0][rows], whole.names[1][columns], times, log_p)
