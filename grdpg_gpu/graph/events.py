"""An event log, summarised by pair."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import Reading


class Outcome(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    LOGOFF = 2


_WORDS = {
    Outcome.SUCCESS: "success successful succeeded ok accept accepted allow allowed true t 4624 "
    "sf s1 s2 s3 rsto rstr",
    Outcome.FAILURE: "fail failed failure reject rejected deny denied block blocked "
    "drop false f 4625 s0 rej rstos0 rstrh sh shr oth",
    Outcome.LOGOFF: "logoff logout 4634 4647",
}
OUTCOME_WORDS = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}
"""What logs write for each. The numbers are Windows' events, and what follows Zeek's states."""


def spell_time(time: float, dated: bool) -> str:
    if dated and abs(time) < 6e10:
        return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")
    return f"{time:.16g}"


def time_column(times: np.ndarray, dated: bool) -> np.ndarray:
    """Times as a log has them: dates, whole numbers or other numbers."""
    whole = bool((times == times.round()).all() and (abs(times) < 2**63).all())
    if dated:
        ticks = (times * 1e6).round().astype("M8[us]")
        return np.datetime_as_string(ticks, "s" if whole else "us", "UTC")
    return times.astype(np.int64) if whole else times


class Records(NamedTuple):
    """Each entry sums up some events of one ordered pair."""

    rows: np.ndarray
    columns: np.ndarray
    first: np.ndarray
    last: np.ndarray
    counts: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> Records:
        if chosen.dtype == bool:  # Six fields repay finding the places once.
            chosen = np.flatnonzero(chosen)
        return Records(*(field.take(chosen) for field in self))

    @property
    def keys(self) -> np.ndarray:
        return self.rows.astype(np.int64) << 32 | self.columns

    def merged(self) -> Records:
        """One entry for each pair, sorted."""
        return self._merged(np.argsort(keys := self.keys), [keys])[0]

    def merged_by(self, groups: np.ndarray) -> tuple[Records, np.ndarray]:
        """One entry for each pair in each group, and the group of each."""
        records, firsts = self._merged(np.lexsort(keys := [groups, self.keys]), keys)
        return records, groups[firsts]

    def _merged(self, order: np.ndarray, keys: list[np.ndarray]) -> tuple[Records, np.ndarray]:
        is_start = np.arange(len(order)) == 0
        for key in keys:
            is_start[1:] |= np.diff(key[order]) != 0
        starts = np.flatnonzero(is_start)
        merges = (np.minimum, np.minimum, np.minimum, np.maximum, np.add, np.add)
        fields = (f.reduceat(x[order], starts) for f, x in zip(merges, self, strict=True))
        return Records(*fields), order[starts]


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """Who contacted whom, when first and last, and how often. Make one with ``read_events``.

    Times are numbers as the log has them; dates become Unix seconds.
    """

    nodes: np.ndarray
    right_nodes: np.ndarray | None
    records: Records
    directed: bool = True
    weighted: bool = False
    dated: bool = False
    """Whether the log's times were dates."""
    n_loops: int = 0
    """How many events from a node to itself were dropped."""
    outcomes: np.ndarray | None = None
    """The ``Outcome`` of each record's events, if the log has them."""
    labels: np.ndarray | None = None
    """The text that each record's events have in the column that ``label`` named."""
    split: float | None = None
    """The time at which the log was read to be split."""
    symmetrize: str | None = None
    time_format: str | None = None
    date_order: str | None = None
    reading: Reading = Reading()  # noqa: RUF009
    notes: tuple[str, ...] = ()

    @classmethod
    def from_edges(
        cls,
        sources: Any,
        targets: Any,
        times: Any,
        *,
        directed: bool = True,
        bipartite: bool = False,
    ) -> Events:
        """Take the names at the two ends of each event, and its time as a number.

        >>> Events.from_edges(["a", "a", "b"], ["b", "b", "c"], [1, 5, 3])
        <Events: 3 events on 2 pairs of 3 nodes, from 1 to 5>
        """
        sources, targets, times = on_host(sources), on_host(targets), np.asarray(on_host(times))
        if times.dtype.kind not in "iuf" or not np.isfinite(times).all():
            raise InputError("Times must be finite numbers. For dates, give read_events a table.")
        if not len(sources) == len(targets) == len(times) > 0:
            raise InputError("Sources, targets and times must have one length, of at least 1.")
        each, ones, times = np.arange(len(times)), np.ones(len(times)), times.astype(np.float64)
        records = Records(each, each, times, times, ones.astype(np.int64), ones)
        return cls.from_records(sources, targets, records, directed=directed, bipartite=bipartite)

    @classmethod
    def from_records(
        cls, sources: Any, targets: Any, records: Records, *, directed: bool, bipartite: bool
    ) -> Events:
        """Number the nodes of records whose rows and columns index these two lists of names."""
        from grdpg_gpu.graph.names import index_names

        if bipartite:
            (nodes, (rows,)), (right_nodes, (columns,)) = index_names(sources), index_names(targets)
        else:
            right_nodes, (nodes, (rows, columns)) = None, index_names(sources, targets)
        records = records._replace(rows=rows[records.rows], columns=columns[records.columns])
        loops = (records.rows == records.columns) & (not bipartite)
        n_loops = int(records.counts[loops].sum())
        return cls(
            nodes, right_nodes, records.take(~loops), directed and not bipartite, n_loops=n_loops
        )

    @property
    def bipartite(self) -> bool:
        return self.right_nodes is not None

    @property
    def symmetric(self) -> bool:
        return not (self.directed or self.bipartite)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.nodes), len(self.nodes if self.right_nodes is None else self.right_nodes)

    @property
    def n_nodes(self) -> int:
        return sum(self.shape) if self.bipartite else len(self.nodes)

    @property
    def n_events(self) -> int:
        return int(self.records.counts.sum())

    @property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last event."""
        if not len(self.records.first):
            raise InputError("The log has no events between two different nodes.")
        return float(self.records.first.min()), float(self.records.last.max())

    def pairs(self) -> Records:
        """One entry for each pair. An undirected pair has the lower node as its row."""
        records = self.records
        if self.symmetric:
            ends = records.rows, records.columns
            records = records._replace(rows=np.minimum(*ends), columns=np.maximum(*ends))
        return records.merged()

    def between(self, since: float = -np.inf, until: float = np.inf) -> Events:
        """The events from ``since`` up to, and not at, ``until``. Every node stays."""
        first, last = self.records.first, self.records.last
        for cut in (since, until):
            if ((first < cut) & (cut <= last)).any():
                raise InputError(
                    f"The log was summarised across {self.spell(cut)}. Read it again with that "
                    "time as its split, or with a window that ends there."
                )
        return self.select((since <= first) & (first < until))

    def select(self, chosen: np.ndarray) -> Events:
        """Some of the records, by a mask or their positions. Every node stays."""
        outcomes, labels = (None if x is None else x[chosen] for x in (self.outcomes, self.labels))
        return replace(self, records=self.records.take(chosen), outcomes=outcomes, labels=labels)

    def to_graph(self, *, symmetrize: str | None = None, backend: str | Backend = "auto") -> Graph:
        """The graph with an edge for each pair."""
        records = self.records
        graph = Graph.from_indices(
            records.rows,
            records.columns,
            records.weights if self.weighted else None,
            self.nodes,
            self.right_nodes,
            directed=self.directed,
            symmetrize=symmetrize or self.symmetrize,
            backend=backend,
        )
        return replace(graph, n_loops=self.n_loops, notes=self.notes, reading=self.reading)

    def spell(self, time: float) -> str:
        """A time as the log would have it."""
        return spell_time(time, self.dated)

    def __repr__(self) -> str:
        span = ", from {} to {}".format(*map(self.spell, self.span)) if self.n_events else ""
        return (
            f"<Events: {self.n_events:,} events on {len(self.pairs().rows):,} pairs of "
            f"{self.n_nodes:,} nodes{span}>"
        )
