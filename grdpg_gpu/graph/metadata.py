"""What is known of a graph apart from its edges, which is all that a saved embedding keeps."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Any, Literal, NoReturn, Self

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.solvers.operators import Space


class Skipped(StrEnum):
    """A kind of line that is not an edge."""

    TITLES = auto()
    COMMENTS = auto()
    HEADERS = auto()
    MISSING = auto()


_SUBJECTS = {
    Skipped.TITLES: "Lines skipped above the table",
    Skipped.COMMENTS: "Comment lines among the rows",
    Skipped.HEADERS: "Copies of the header among the rows",
    Skipped.MISSING: "Rows left out for a missing value",
}


@dataclass(frozen=True)
class Reading:
    """How a table was read. It holds none of the cells: an unheaded column goes by its place."""

    weight: str | int | Literal[False] | None = None
    """The column of weights; False if none was used, and None if there was no table."""
    unused_columns: tuple[str | int, ...] = ()
    skipped: tuple[tuple[Skipped, int], ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        unused = ", ".join(f"{column!r:.42}" for column in self.unused_columns[:12])
        unused += f" and {n_more:,} more" if (n_more := len(self.unused_columns[12:])) else ""
        counts = (f"{_SUBJECTS[kind]}: {count:,}." for kind, count in self.skipped)
        return (*[f"Unused columns: {unused}."] * bool(unused), *counts, *self.remarks)


@dataclass(frozen=True)
class WeightChange:
    """A transformation that a graph's weights went through after it was read."""

    kind: Literal["log", "ranks", "power"]
    parameters: tuple[float, ...] = ()
    """For a power, its exponent. For ranks, some rising weights and then the rank of each."""

    def apply(self, xp: Any, weights: Array) -> Array:
        """Logarithms and powers keep the sign. A weight between two ranked ones is interpolated."""
        if self.kind == "ranks":
            return xp.interp(weights, *xp.asarray(self.parameters).reshape(2, -1))
        sizes = xp.log1p(abs(weights)) if self.kind == "log" else abs(weights) ** self.parameters[0]
        return xp.sign(weights) * sizes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseGraph:
    """What a ``Graph`` and its ``GraphMetadata`` share. Only the fields are pickled or copied."""

    backend: Backend
    n_edges: int
    """Each undirected pair and each kept loop counts once."""
    directed: bool = False
    bipartite: bool = False
    n_loops: int = 0
    """How many self-loops were dropped."""
    notes: tuple[str, ...] = ()
    """For people to read. No code does."""
    reading: Reading = Reading()
    weight_changes: tuple[WeightChange, ...] = ()
    """In the order that they were made."""
    on_device: bool = False
    """Whether the input was on a GPU, so that results are CuPy arrays."""
    names: tuple[Array | None, Array | None] = (None, None)
    """Of the rows and, if bipartite, the columns. None stands for 0, 1, 2, …"""
    comm: Communicator = SOLO
    """The processes that share the entries. Names, counts and degrees are whole on each."""
    held: range | None = None
    """The rows whose entries this process has, if it is one of several. The rest are empty."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def adjacency_shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def weighted(self) -> bool:
        raise NotImplementedError

    @property
    def symmetric(self) -> bool:
        return not (self.directed or self.bipartite)

    @property
    def kind(self) -> str:
        return "bipartite" if self.bipartite else "directed" if self.directed else "undirected"

    @cached_property
    def spaces(self) -> tuple[Space, Space]:
        """How vectors over the rows, and over the columns, are divided among the processes."""
        n_rows, n_columns = self.adjacency_shape
        rows = range(n_rows) if self.held is None else self.held
        columns = self.comm.even_share(n_columns) if self.bipartite else rows
        return (
            Space(self.backend, n_rows, len(rows), rows.start, self.comm),
            Space(self.backend, n_columns, len(columns), columns.start, self.comm),
        )

    @property
    def n_nodes(self) -> int:
        """The number of nodes, on both sides if bipartite."""
        return sum(self.adjacency_shape) if self.bipartite else self.adjacency_shape[0]

    @cached_property
    def nodes(self) -> Array:
        """The name of each row of the adjacency, and of every result."""
        return self._names(0)

    @cached_property
    def right_nodes(self) -> Array | None:
        return self._names(1) if self.bipartite else None

    def _names(self, side: int) -> Array:
        if self.names[side] is not None:
            return self.names[side]
        with self.backend.working("list the nodes"):
            return (self.backend.xp if self.on_device else np).arange(self.adjacency_shape[side])

    def output(self, array: Array) -> Array:
        """Hand a result to the user: on the GPU if the input was, otherwise as NumPy."""
        return array if self.on_device else self.backend.to_host(array)

    def with_host_results(self) -> Self:
        """Return this graph where it is, but giving NumPy results."""
        rows, columns = map(on_host, self.names)
        return replace(self, on_device=False, names=(rows, columns))

    def check_whole(self, job: str) -> None:
        if self.comm.size > 1:
            raise InputError(
                f"{job} runs on one process, and this graph is spread over {self.comm.size}. "
                "Only embed and cluster take such a graph."
            )

    def __repr__(self) -> str:
        return (
            f"<Graph: {self.n_nodes:,} nodes, {self.n_edges:,} edges, {self.kind}"
            f"{', weighted' * self.weighted}, on {self.backend.name}>"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphMetadata(BaseGraph):
    """A graph's names, kind and degrees, and how its weights were changed, but not its edges."""

    host_degrees: tuple[np.ndarray, ...]
    """Of the rows and, unless undirected, of the columns."""
    typical_weight: float | None
    """As ``Graph.typical_weight``."""
    n_processes: int = 0
    """How many held the edges just now; 0 if this was loaded."""

    @property
    def adjacency_shape(self) -> tuple[int, int]:
        return len(self.host_degrees[0]), len(self.host_degrees[-1])

    @property
    def weighted(self) -> bool:
        return self.typical_weight is not None

    @property
    def has_negative_weights(self) -> bool:
        return (self.typical_weight or 0) < 0

    @cached_property
    def degrees(self) -> Array:
        with self.backend.working("hold the degrees"):
            return self.backend.asarray(self.host_degrees[0])

    @cached_property
    def right_degrees(self) -> Array:
        with self.backend.working("hold the degrees"):
            return self.backend.asarray(self.host_degrees[-1])

    def on(self, backend: str | Backend) -> GraphMetadata:
        if backend == "auto" or self.backend.satisfies(backend):
            return self
        return replace(self, backend=get_backend(backend, self.n_nodes))

    def metadata(self) -> GraphMetadata:
        return self

    def with_edges(self) -> NoReturn:
        raise InputError(
            "This needs the graph's edges, and a saved embedding does not hold them, nor does one "
            "that several processes made. Give the graph in its place."
        )

    to_scipy = with_edges
