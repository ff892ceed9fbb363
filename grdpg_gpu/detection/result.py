"""Ranked hosts, as ``anomalies`` and ``Detector.score`` return them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.detection.explanation import N_PARTNERS, Findings
from grdpg_gpu.detection.scoring.calibration import LEVEL
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import time_column
from grdpg_gpu.graph.lookup import locate


class NewEdges(NamedTuple):
    """The new edges, by their source's rank and then from the most surprising."""

    ranks: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    log_p_values: np.ndarray


@dataclass(frozen=True, eq=False)
class Targets(Tabular):
    """The hosts that were contacted, from the most anomalous."""

    targets: np.ndarray
    log_p_values: np.ndarray
    evidence: np.ndarray
    observed: np.ndarray
    usual: np.ndarray

    def table_columns(self) -> Columns:
        counts = {"observed": self.observed, "usual": self.usual.astype(float).round(2)}
        ranking = _ranking_columns("target", self.targets, self.log_p_values)
        return ranking | {"evidence": self.evidence} | counts


@dataclass(frozen=True, eq=False, repr=False)
class Anomalies(Tabular):
    """Sources, from the most anomalous. Logarithms are natural."""

    sources: np.ndarray
    log_p_values: np.ndarray
    n_new_edges: np.ndarray
    expected: np.ndarray | None
    """How many new edges the volume test expected."""
    is_new: np.ndarray
    """Whether the host was never seen before."""
    log_p_bounds: np.ndarray | None
    """Of the edges alone: what their combined mid-p values guarantee, if the model is right."""
    edges: NewEdges
    split: float
    """When the scored events start."""
    dated: bool
    model: str
    n_components: int | None
    calibrated: bool
    """Whether both the held-out periods and this batch bear out the p-values."""
    backend: str
    targets: Targets | None = None
    findings: Findings | None = None
    """What the explanations are made from."""
    notes: tuple[str, ...] = ()

    @property
    def p_values(self) -> np.ndarray:
        return np.exp(self.log_p_values)

    def ranks_of(self, hosts: Any) -> np.ndarray:
        """The rank of each of these hosts, from 1; 0 for one that is not ranked."""
        return locate(self.sources, hosts) + 1

    def alerts(self, threshold: float | None = LEVEL, budget: int | None = None) -> Self:
        """Only the sources under this p-value, and at most ``budget``. None sets no limit."""
        check_cut(threshold, budget)
        limit = np.inf if threshold is None else np.log(threshold)
        count = len(np.flatnonzero(self.log_p_values < limit)[:budget])
        n_edges = int(self.n_new_edges[:count].sum())
        return replace(
            self,
            sources=self.sources[:count],
            log_p_values=self.log_p_values[:count],
            n_new_edges=self.n_new_edges[:count],
            expected=None if self.expected is None else self.expected[:count],
            is_new=self.is_new[:count],
            log_p_bounds=None if self.log_p_bounds is None else self.log_p_bounds[:count],
            edges=NewEdges(*(field[:n_edges] for field in self.edges)),
        )

    def table_columns(self, *, bounds: bool = False) -> Columns:
        columns = _ranking_columns("source", self.sources, self.log_p_values)
        columns["new_edges"] = self.n_new_edges
        if self.expected is not None:
            columns["expected"] = self.expected.round(2)
        if bounds and self.log_p_bounds is not None:
            columns["log10_p_bound"] = self.log_p_bounds / np.log(10)
        columns |= {"new_host": self.is_new.astype(int), "most_surprising": self.most_surprising()}
        if self.findings is not None:
            columns |= self.findings.columns(self.sources, self.log_p_values, self.dated)
        return columns

    def explanations(self) -> list[str]:
        """A sentence for each alert, and for the sources next in rank."""
        found = self.table_columns().get("explanation")
        return [] if found is None else found.drop_null().to_pylist()

    def edge_columns(self) -> Columns:
        """rank, source, target, time and p_value of each new edge."""
        ranks, sources, targets, times, log_p = self.edges
        names = {"rank": ranks, "source": sources, "target": targets}
        return names | {"time": time_column(times, self.dated), "p_value": np.exp(log_p)}

    def most_surprising(self) -> pa.Array:
        """The targets of each source's three least likely new edges, with their p-values."""
        starts, shown = (
            np.cumsum(self.n_new_edges) - self.n_new_edges,
            self.n_new_edges.clip(0, N_PARTNERS),
        )
        offsets = np.append(0, np.cumsum(shown))
        at = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], shown)
        # Two digits leave few distinct values to spell.
        log_p, kinds = np.unique(self.edges.log_p_values[at].round(3), return_inverse=True)
        spelled = arrow.from_texts([f"(p={p:.2g})" for p in np.exp(log_p).tolist()])
        space, bar = arrow.from_texts([" ", " | "])
        targets = arrow.to_arrow(self.edges.targets[at]).cast(arrow.TEXT)
        texts = pc.binary_join_element_wise(targets, spelled.take(arrow.to_arrow(kinds)), space)
        return pc.binary_join(pa.LargeListArray.from_arrays(arrow.to_arrow(offsets), texts), bar)

    def __repr__(self) -> str:
        return (
            f"<Anomalies: {len(self.sources):,} sources with {len(self.edges.ranks):,} new edges, "
            f"by the {self.model} model, on {self.backend}>"
        )


def check_cut(threshold: float | None, budget: int | None) -> None:
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(f"The threshold is a p-value above 0 and up to 1, not {threshold}.")
    if budget is not None and budget < 0:
        raise InputError(f"The budget is a number of alerts from 0, not {budget}.")


def _ranking_columns(role: str, hosts: np.ndarray, log_p: np.ndarray) -> Columns:
    ranks = np.arange(1, len(hosts) + 1)
    return {"rank": ranks, role: hosts, "p_value": np.exp(log_p), "log10_p": log_p / np.log(10)}
