"""A graph's pairs in order of first appearance: what links and anomalies learn from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends import Array, Backend, Sparse, get_backend
from grdpg_gpu.embedding import Embedding, embed
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.tables import on_host
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import Graph
from grdpg_gpu.graph.events import Events
from grdpg_gpu.readers.times import Time, split_share, to_time

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROUGH = 1e-2  # Scores are noisier than this.


@dataclass(frozen=True, eq=False)
class History:
    """Each pair stands once, on the host. Without times, pairs are in a random order."""

    origin: Events | Graph
    backend: Backend
    rows: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    shape: tuple[int, int]
    seed: int

    @classmethod
    def of(cls, log: Events | Graph, backend: str | Backend, seed: int) -> History:
        if isinstance(log, Events):
            pairs, shape = log.pairs(), log.shape
            rows, columns, times = pairs.rows, pairs.columns, pairs.first
            chosen = get_backend(backend, len(rows) * (1 + log.symmetric))
        else:
            entries, shape = log.to_scipy().tocoo(), log.adjacency.shape
            kept = entries.row < entries.col if log.symmetric else entries.row != entries.col
            rows, columns = entries.row[kept | log.bipartite], entries.col[kept | log.bipartite]
            times = np.random.default_rng([seed, 0]).permutation(len(rows)).astype(np.float64)
            chosen = log.backend if backend == "auto" else get_backend(backend, entries.nnz)
        if not len(rows):
            raise InputError("There are no edges between two different nodes to learn from.")
        order = np.argsort(times, kind="stable" if isinstance(log, Events) else None)
        rows, columns = rows[order].astype(np.int64), columns[order].astype(np.int64)
        return cls(log, chosen, rows, columns, times[order], shape, seed)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def timed(self) -> bool:
        return isinstance(self.origin, Events)

    @property
    def symmetric(self) -> bool:
        return self.origin.symmetric

    @cached_property
    def names(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows and of the columns."""
        log = self.origin
        sides: Any = log.nodes, log.right_nodes if log.bipartite else log.nodes
        return on_host(sides[0]), on_host(sides[1])

    def part(self, chosen: Any) -> History:
        ends = {name: getattr(self, name)[chosen] for name in ("rows", "columns", "times")}
        return replace(self, **ends)

    def cut(self, time: float) -> tuple[History, History]:
        """The pairs that appeared before this time, and the rest."""
        at = int(np.searchsorted(self.times, time))
        return self.part(slice(at)), self.part(slice(at, None))

    def time_at(self, share: float) -> float:
        """When this share of the pairs had appeared; after the first of them, if possible."""
        n_first = int(np.searchsorted(self.times, self.times[0], "right"))
        return float(self.times[min(max(round(share * len(self)), n_first), len(self) - 1)])

    def split_time(self, split: Time, date_order: str | None = None) -> float:
        """Turn a user's split, a time or a percentage, into a time with pairs before it."""
        log = self.origin
        if (share := split_share(split)) is not None:
            time = self.time_at(share)
        elif isinstance(log, Events):
            time = to_time(split, "--split", date_order)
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
    def arcs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and times, with an undirected pair in both directions."""
        if not self.symmetric:
            return self.rows, self.columns, self.times
        ends = np.column_stack([self.rows, self.columns])
        return ends.ravel(), ends[:, ::-1].ravel(), self.times.repeat(2)

    @cached_property
    def graph(self) -> Graph:
        """Unweighted, with numbered nodes."""
        right = np.arange(self.shape[1]) if self.origin.bipartite else None
        return Graph.from_indices(
            self.rows, self.columns, None, np.arange(self.shape[0]), right,
            directed=self.origin.directed, backend=self.backend,
        )  # fmt: skip

    @cached_property
    def taken(self) -> csr_array:
        """The pairs that cannot be new: the edges, and each node with itself."""
        from scipy.sparse import eye_array

        edges = self.graph.to_scipy()
        return edges if self.origin.bipartite else edges + eye_array(self.shape[0], format="csr")

    def degrees(self, side: int, memory: float | None = None) -> np.ndarray:
        """Count each row's (0) or column's (1) pairs.

        With ``memory``, a pair's count falls by e each time that share of all pairs follows it.
        """
        times, weights = self.arcs[2], None
        if memory is not None and self.timed and len(times):
            ages = 1 - np.searchsorted(times, times, "right") / len(times)
            weights = np.exp(-ages / memory)
        return np.bincount(self.arcs[side], weights, self.shape[side]).astype(np.float64)

    @cached_property
    def seen(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows and which columns are nodes with an edge."""
        rows, columns = self.degrees(0) > 0, self.degrees(1) > 0
        return (rows, columns) if self.origin.bipartite else (rows | columns, rows | columns)

    @cached_property
    def roles(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows can be sources and which columns targets.

        Any can, unless no node is both: then the graph is bipartite in all but name.
        """
        sends, receives = self.degrees(0) > 0, self.degrees(1) > 0
        if self.origin.directed and not (sends & receives).any():
            return sends, receives
        return np.ones_like(sends), np.ones_like(receives)

    @cached_property
    def dimension(self) -> int:
        """How many dimensions stand out of the noise."""
        return choose_dimension(self.graph, "noise-edge", seed=self.seed)

    def embedded(self, n_components: int) -> tuple[Array, Array, np.ndarray]:
        """Left and right factors of the regularized embedding, and its eigenvalues."""
        count = min(n_components, *self.shape)
        found = embed(self.graph, count, matrix="regularized", tol=_ROUGH, random_state=self.seed)
        return *factors(found), found.eigenvalues

    def output(self, array: np.ndarray) -> Array:
        """Hand numbers over on the GPU if the input was there."""
        if not getattr(self.origin, "on_device", False) or array.dtype.kind not in "biuf":
            return array
        with self.backend.working("hold the result"):
            return self.backend.asarray(array)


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


def on_backend(backend: Backend, matrix: csr_array) -> Sparse:
    return Sparse(matrix.indptr, matrix.indices, None, matrix.shape).converted(backend.asarray)


def entries_of(xp: Any, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """For every entry of these rows: the position of its row in ``rows``, and its own number."""
    ends = xp.zeros(len(rows) + 1, np.int64)
    ends[1:] = xp.cumsum(offsets[rows + 1] - offsets[rows])
    steps = xp.arange(int(ends[-1]))
    owners = Sparse(ends, steps, None, (len(rows), 0)).rows(xp) if len(steps) else steps
    return owners, steps + (offsets[rows] - ends[:-1])[owners]


def among(xp: Any, ordered: Array, values: Array) -> Array:
    """Whether each value is in a sorted array that is not empty."""
    return ordered[xp.minimum(xp.searchsorted(ordered, values), len(ordered) - 1)] == values


def spans(costs: np.ndarray, budget: int) -> list[slice]:
    """Cut items into runs that each cost about ``budget``."""
    cuts = [0, *(np.flatnonzero(np.diff(np.cumsum(costs) // budget)) + 1).tolist(), len(costs)]
    return [slice(*ends) for ends in pairwise(cuts) if ends[0] < ends[1]]
