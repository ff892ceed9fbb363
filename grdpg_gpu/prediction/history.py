"""A graph's pairs in order of first appearance: what links learns from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import names_at
from grdpg_gpu.readers.options import Time
from grdpg_gpu.readers.periods import split_share, time_in


@dataclass(frozen=True, eq=False)
class History:
    """Each pair stands once, on the backend. Without times, pairs are in a random order."""

    origin: Events | Graph
    backend: Backend
    rows: Array
    columns: Array
    times: Array
    shape: tuple[int, int]
    seed: int

    @classmethod
    def of(cls, log: Events | Graph, backend: str | Backend, seed: int) -> History:
        if isinstance(log, Events):
            pairs, shape = log.pairs(), log.shape
            chosen = get_backend(backend, len(pairs.rows) * (1 + log.symmetric))
        else:
            shape = log.adjacency.shape
            stays = backend == "auto" and not log.backend.provisional
            chosen = log.backend if stays else get_backend(backend, log.n_entries)
            log = log.on(chosen)
        with chosen.working("order the pairs"):
            if isinstance(log, Events):
                rows, columns, times = map(chosen.asarray, (pairs.rows, pairs.columns, pairs.first))
                order = chosen.xp.argsort(times, kind="stable")
                rows, columns, times = rows[order], columns[order], times[order]
            else:
                rows, columns = _shuffled_pairs(log, seed)
                times = chosen.xp.arange(len(rows), dtype=np.float64)
            if not len(rows):
                raise InputError("There are no edges between two different nodes to learn from.")
            rows, columns = rows.astype(np.int64, copy=False), columns.astype(np.int64, copy=False)
        history = cls(log, chosen, rows, columns, times, shape, seed)
        if isinstance(log, Graph) and len(rows) == log.n_edges:  # There is no need to build it.
            matrix, on_device = replace(log.adjacency, values=None), is_on_device(rows)
            vars(history)["graph"] = replace(
                log, adjacency=matrix, names=(None, None), on_device=on_device
            )
        return history

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def timed(self) -> bool:
        return isinstance(self.origin, Events)

    @property
    def symmetric(self) -> bool:
        return self.origin.symmetric

    @property
    def names(self) -> tuple[Array, Array]:
        """Those of the rows and of the columns, on the GPU if the input was."""
        log = self.origin
        return log.nodes, log.right_nodes if log.bipartite else log.nodes

    def part(self, chosen: Any) -> History:
        ends = {name: getattr(self, name)[chosen] for name in ("rows", "columns", "times")}
        return replace(self, **ends)

    def cut(self, time: float) -> tuple[History, History]:
        """The pairs that appeared before this time, and the rest."""
        at = int(self.times.searchsorted(self.backend.xp.full(1, time))[0])
        return self.part(slice(at)), self.part(slice(at, None))

    def time_at(self, share: float) -> float:
        """When this share of the pairs had appeared; after the first of them, if possible."""
        n_first = int(self.times.searchsorted(self.times[:1], "right")[0])
        return float(self.times[min(max(round(share * len(self)), n_first), len(self) - 1)])

    def split_time(self, split: Time) -> float:
        """Turn a user's split, a time or a percentage, into a time with pairs before it."""
        log = self.origin
        if (share := split_share(split)) is not None:
            time = self.time_at(share)
        elif isinstance(log, Events):
            time = time_in(log, split, "--split")
        else:
            raise InputError(
                "These edges have no times. Name their column with --time, or hold out edges at "
                "random with a percentage, such as --split 70%."
            )
        start, end = log.span if isinstance(log, Events) else (0, len(self) - 1)
        if not start < time <= end:
            span = (
                f"runs from {log.spell(start)} to {log.spell(end)}"
                if isinstance(log, Events)
                else "has one edge"
            )
            side = "before" if time <= start else "after"
            raise InputError(f"Nothing comes {side} the split {str(split)!r}: the log {span}.")
        return time

    @cached_property
    def graph(self) -> Graph:
        """Unweighted, with numbered nodes."""
        right = np.arange(self.shape[1]) if self.origin.bipartite else None
        edges = self.rows, self.columns, None, np.arange(self.shape[0]), right
        return Graph.from_indices(*edges, directed=self.origin.directed, backend=self.backend)

    def degrees(self, side: int, memory: float | None = None) -> Array:
        """Count each row's (0) or column's (1) pairs.

        With ``memory``, a pair's count falls by e each time that share of all pairs follows it.
        """
        if memory is None or not self.timed:
            return self.graph.right_degrees if side else self.graph.degrees
        ages = 1 - self.times.searchsorted(self.times, "right") / len(self)
        weights = self.backend.xp.exp(-ages / memory)
        ends = (self.rows, self.columns) if self.symmetric else [(self.rows, self.columns)[side]]
        return sum(self.backend.graphs.group_sums(end, weights, self.shape[side]) for end in ends)

    @cached_property
    def seen(self) -> tuple[Array, Array]:
        """Which rows and which columns are nodes with an edge."""
        rows, columns = self.degrees(0) > 0, self.degrees(1) > 0
        return (rows, columns) if self.origin.bipartite else (rows | columns, rows | columns)

    @cached_property
    def two_mode(self) -> bool:
        """Whether the graph is bipartite, by name or because no node both sends and receives."""
        if self.origin.directed:
            return not (self.degrees(0) * self.degrees(1)).any()
        return self.origin.bipartite

    @cached_property
    def roles(self) -> tuple[Array, Array]:
        """Which rows can be sources and which columns targets."""
        if self.origin.directed and self.two_mode:
            return self.degrees(0) > 0, self.degrees(1) > 0
        return self.backend.xp.ones(self.shape[0], bool), self.backend.xp.ones(self.shape[1], bool)

    @cached_property
    def dimension(self) -> int:
        """How many dimensions stand out of the noise."""
        return choose_dimension(self.graph, "noise-edge", seed=self.seed)

    def output(self, array: Array) -> Array:
        """Hand numbers over on the GPU if the input was there, and otherwise as NumPy."""
        on_device = getattr(self.origin, "on_device", False)
        return self.backend.asarray(array) if on_device else self.backend.to_host(array)

    def named(self, side: int, nodes: Array) -> Array:
        """The names of some rows (0) or columns (1), as results hold them."""
        on_device = getattr(self.origin, "on_device", False)
        return names_at(self.backend, self.names[side], nodes, on_device=on_device)


def _shuffled_pairs(graph: Graph, seed: int) -> tuple[Array, Array]:
    """The order is drawn on the host, so that one seed means the same on every backend."""
    backend, xp = graph.backend, graph.backend.xp
    columns, rows = graph.adjacency.columns, graph.adjacency.rows(xp)
    if not graph.bipartite:
        kept = xp.flatnonzero(rows < columns if graph.symmetric else rows != columns)
        rows, columns = rows[kept], columns[kept]
    turns = np.random.default_rng([seed, 0]).permutation(len(rows))
    keys = xp.empty(len(rows), np.int64)
    keys[backend.asarray(turns, graph.adjacency.offsets.dtype)] = (
        rows.astype(np.int64) << 32 | columns
    )
    return keys >> 32, keys & 0xFFFFFFFF


def factors(embedding: Embedding) -> tuple[Array, Array]:
    """Two float32 sets of points on the backend, whose inner products estimate the adjacency."""
    backend, right = embedding.graph.backend, embedding.right_positions
    with backend.working("hold the positions"):
        left = backend.asarray(embedding.positions)
        right = left if right is None else backend.asarray(right)
        values = backend.asarray(embedding.eigenvalues)
        left = left * (backend.xp.sign(values) if embedding.scaled else values)
        if embedding.matrix != "adjacency":
            left = left * embedding.degree_scales()[:, None]
            right = right * embedding.degree_scales(right=True)[:, None]
        return backend.asarray(left, np.float32), backend.asarray(right, np.float32)


def drawn(backend: Backend, random: np.random.Generator, n: int, count: int) -> Array:
    """``count`` distinct numbers under ``n``, sorted, on the backend."""
    if count == n:
        return backend.xp.arange(n)
    numbers = np.sort(random.choice(n, count, replace=False))
    return backend.asarray(numbers, np.int32 if n < 2**31 else np.int64).astype(np.int64)
