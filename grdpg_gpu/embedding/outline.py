"""What an embedding keeps of its graph once it is saved: names, kind and degrees, but no edge."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.embedding.tables import on_host
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph


@dataclass(frozen=True, eq=False)
class _NoEntries:
    """Stands where the adjacency was, so that whatever needs an edge fails by name."""

    shape: tuple[int, int]
    values: np.ndarray | None
    """The typical weight alone."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InputError(
            "This needs the graph's edges, and a saved embedding does not hold them, nor does one "
            "that several processes made. Give the graph in its place."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Graph):
    """A ``Graph`` without its edges."""

    host_degrees: tuple[np.ndarray, ...] = field(kw_only=True)
    """Of the rows and, unless undirected, of the columns."""
    n_processes: int = field(default=0, kw_only=True)
    """How many held the edges just now; 0 if this was loaded."""

    @classmethod
    def make(
        cls,
        facts: dict[str, Any],
        names: tuple[Any, Any],
        degrees: tuple[np.ndarray, ...],
        backend: Backend,
    ) -> Outline:
        """From ``facts_of`` a graph."""
        weight, shape = facts["typical_weight"], (len(degrees[0]), len(degrees[-1]))
        absent: Any = _NoEntries(shape, None if weight is None else np.array([weight], float))
        return cls(
            absent,
            backend,
            int(facts["n_edges"]),
            bool(facts["directed"]),
            bool(facts["bipartite"]),
            int(facts["n_loops"]),
            tuple(facts["notes"]),
            names=names,
            host_degrees=degrees,
        )

    @classmethod
    def of(cls, graph: Graph) -> Outline:
        """On the CPU, wherever the graph is."""
        names: Any = tuple(map(on_host, graph.names))
        return cls.make(facts_of(graph), names, degrees_of(graph), get_backend("cpu"))

    @cached_property
    def degrees(self) -> Array:
        with self.backend.working("hold the degrees"):
            return self.backend.asarray(self.host_degrees[0])

    @cached_property
    def right_degrees(self) -> Array:
        with self.backend.working("hold the degrees"):
            return self.backend.asarray(self.host_degrees[-1])

    def on(self, backend: str | Backend) -> Graph:
        if backend in ("auto", self.backend.name):
            return self
        return replace(self, backend=get_backend(backend, self.n_nodes))


def standing_alone(graph: Graph) -> Graph:
    """What a result keeps of its graph. Using it must not wait on any other process."""
    if graph.comm.size == 1:
        return graph
    outline = Outline.make(facts_of(graph), graph.names, degrees_of(graph), graph.backend)
    return replace(outline, on_device=graph.on_device, n_processes=graph.comm.size)


def degrees_of(graph: Graph) -> tuple[np.ndarray, ...]:
    sides = [graph.degrees] if graph.symmetric else [graph.degrees, graph.right_degrees]
    with graph.backend.working("count degrees"):
        return tuple(map(graph.backend.to_host, sides))


def facts_of(graph: Graph) -> dict[str, Any]:
    return {
        "n_edges": int(graph.n_edges),
        "directed": bool(graph.directed),
        "bipartite": bool(graph.bipartite),
        "n_loops": int(graph.n_loops),
        "typical_weight": typical_weight(graph),
        "notes": list(graph.notes),
    }


def typical_weight(graph: Graph) -> float | None:
    """Σw²/Σw, which sets the noise of a weighted graph; the lowest weight, if any is negative."""
    if (values := graph.adjacency.values) is None:
        return None
    with graph.backend.working("inspect the weights"):
        if graph.has_negative_weights:
            return graph.extreme_weight(min)
        largest = graph.extreme_weight(max)
        shares, total = values / largest, graph.comm.total
        squares = total(float((shares * shares).sum(dtype=float)))
        return largest * (squares / total(float(shares.sum(dtype=float))))
