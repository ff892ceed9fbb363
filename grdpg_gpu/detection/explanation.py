"""Says why a host alerts, in columns and in a sentence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from grdpg_gpu.detection.scoring.calibration import LEVEL
from grdpg_gpu.detection.scoring.evidence import CALLER
from grdpg_gpu.embedding.tables import Columns
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import spell_time, time_column

N_PARTNERS = 3
MOST_EXPLAINED = 10_000
_FEWEST_EXPLAINED = 1000  # More only if they are alerts.
_NOTABLE = np.log(0.1)

_CLAUSES = {
    "flood": "is one of {observed} new sources in a flood, where about {usual} is usual",
    "many_partners": "gained {observed} new partners, where {usual} were expected",
    "unlikely_partners": "contacted new partners that are unlikely for it",
    "unseen_target": "reached {observed} partners that nobody had contacted",
    "burst": "sent {observed} events to one partner, where its peak was {usual}",
    "busy": "sent {observed} events in all, where its peak was {usual}",
    "failures": "failed {observed} times, where its peak was {usual}",
    "refusals": "failed with {observed} partners never reached, where its peak was {usual}",
    "new_host": "was never seen before",
    "rare_source": "has seldom or never been a source",
    "callback": "called back a host that was never seen before",
}


class Pairs(NamedTuple):
    """The pairs of the explained sources, by rank."""

    offsets: np.ndarray
    targets: np.ndarray
    counts: np.ndarray
    failures: np.ndarray
    first: np.ndarray
    last: np.ndarray
    rises: np.ndarray
    """Each count over the pair's peak."""
    log_p: np.ndarray
    """NaN if the pair is not new."""
    is_unseen: np.ndarray
    """Whether nobody had contacted the target."""


class Flood(NamedTuple):
    """One incident, which one of its sources stands for."""

    target: str
    n_sources: int
    usual: float
    n_events: float
    first: float
    last: float


class _Row(NamedTuple):
    evidence: str
    observed: float
    usual: float
    partners: str
    events: int
    first_time: float
    last_time: float
    explanation: str


@dataclass(frozen=True, eq=False)
class Findings:
    """Arrays are by rank. But for the first two, they stop at ``MOST_EXPLAINED``."""

    alerted_before: np.ndarray
    incidents: pa.Array
    """The target of the flood that each source was part of, or null."""
    log_p: dict[str, np.ndarray]
    """What each kind of evidence gave."""
    counts: dict[str, tuple[np.ndarray, np.ndarray]]
    """What was observed and what is usual, for the kinds that count something."""
    standing: np.ndarray
    is_new: np.ndarray
    pairs: Pairs
    floods: dict[int, Flood]

    def columns(self, sources: np.ndarray, log_p: np.ndarray, dated: bool) -> Columns:
        """For the first sources, of which the alerts and the next few are explained."""
        n_rows, n_alerts = len(sources), int((log_p < np.log(LEVEL)).sum())
        count = min(max(n_alerts, _FEWEST_EXPLAINED), MOST_EXPLAINED, int((log_p < 0).sum()))
        rows = [self._row(at, str(sources[at]), dated) for at in range(count)]
        columns: Columns = {}
        for at, (name, kind) in enumerate(_Row.__annotations__.items()):
            cells = [row[at] for row in rows]
            values = np.array(cells, np.dtypes.StringDType() if kind is str else kind)
            known = arrow.to_arrow(time_column(values, dated) if name.endswith("time") else values)
            columns[name] = pa.concat_arrays([known, pa.nulls(n_rows - count, known.type)])
        return columns | {
            "alerted_before": self.alerted_before[:n_rows].astype(int),
            "incident": self.incidents[:n_rows],
            "explanation": columns.pop("explanation"),
        }

    def _row(self, at: int, source: str, dated: bool) -> _Row:
        part = slice(*self.pairs.offsets[at : at + 2])
        pairs = Pairs(self.pairs.offsets, *(field[part] for field in self.pairs[1:]))
        kinds = self._kinds(at, pairs)
        counts = {kind: (float(a[at]), float(b[at])) for kind, (a, b) in self.counts.items()}
        if flood := self.floods.get(at):
            kinds, counts["flood"] = ["flood"], flood[1:3]
            partners, n_partners, (events, first, last) = [flood.target], 1, flood[3:]
        else:
            chosen = _telling_pairs(kinds[0], pairs)
            partners, n_partners = list(map(str, pairs.targets[chosen[:N_PARTNERS]])), len(chosen)
            events = float(pairs.counts[chosen].sum(dtype=float))
            first, last = pairs.first[chosen].min(), pairs.last[chosen].max()
        counted = [counts[kind] for kind in kinds if kind in counts]
        observed, usual = counted[0] if counted else counts.get("many_partners", (n_partners, 0.0))
        counts["unseen_target"] = (pairs.is_unseen & ~np.isnan(pairs.log_p)).sum(), 0
        clauses = [_clause(kind, *counts.get(kind, (0, 0))) for kind in kinds]
        more = f" and {n_partners - len(partners):,} more" * (n_partners > len(partners))
        sentence = (
            f"{source} {', and '.join(clauses)}: {events:,.0f} event{'s' * (events != 1)} with "
            f"{', '.join(partners)}{more} from {spell_time(first, dated)} to "
            f"{spell_time(last, dated)}{'; it alerted before' * bool(self.alerted_before[at])}."
        )
        evidence, names = " | ".join(kinds), " | ".join(partners)
        return _Row(evidence, observed, round(usual, 2), names, int(events), first, last, sentence)

    def _kinds(self, at: int, pairs: Pairs) -> list[str]:
        """The strongest kind of evidence, and up to two more that are notable."""
        found = sorted((float(log_p[at]), kind) for kind, log_p in self.log_p.items())
        is_new_edge = ~np.isnan(pairs.log_p)
        kinds = [kind for log_p, kind in found[1:] if log_p < _NOTABLE]
        kinds = [found[0][1], *kinds]
        standing = "callback" if self.standing[at] == CALLER else "rare_source"
        names = {"standing": "new_host" if self.is_new[at] else standing}
        if is_new_edge.any() and pairs.is_unseen[np.nanargmin(pairs.log_p)]:
            names["unlikely_partners"] = "unseen_target"
        if {"burst", "busy"} <= set(kinds):  # One says it.
            kinds.remove("busy")
        return [names.get(kind, kind) for kind in kinds[:3]]


def _telling_pairs(kind: str, pairs: Pairs) -> np.ndarray:
    """The positions of the pairs that make up this evidence, from the most telling."""
    if kind == "burst":
        return pairs.rises.argmax(keepdims=True)
    if kind in ("failures", "refusals"):
        return np.argsort(-pairs.failures, kind="stable")[
            : np.count_nonzero(pairs.failures) or None
        ]
    if kind == "busy" or not (n_new := np.count_nonzero(~np.isnan(pairs.log_p))):
        return np.argsort(-pairs.counts, kind="stable")
    return np.argsort(pairs.log_p, kind="stable")[:n_new]


def _clause(kind: str, observed: float, usual: float) -> str:
    text = _CLAUSES[kind].format(observed=f"{observed:,.0f}", usual=f"{usual:,.{int(usual < 10)}f}")
    return text.replace("partners", "partner", 1) if observed == 1 else text
