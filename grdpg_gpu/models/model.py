"""A model that is ready to draw from, and what a draw returns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.assembly import MAX_NODES, assemble
from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_seed
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.models.thinning import Cells, EdgeProbabilities, draw_edges

MAX_PICKS = 2**37


class Latent(NamedTuple):
    positions: np.ndarray
    signs: np.ndarray | None = None
    right_positions: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """A graph on the nodes 0, 1, 2, …, and its truth in NumPy arrays: None where there is none."""

    graph: Graph
    labels: np.ndarray | None
    """Each node's block; under mixed membership, that of its largest weight."""
    weights: np.ndarray | None
    """(n, K) mixed memberships."""
    _latent: Callable[[], Latent]

    @cached_property
    def _found(self) -> Latent:
        return self._latent()

    @property
    def positions(self) -> np.ndarray:
        """(n, d). Of the sources, if the graph is directed."""
        return self._found.positions

    @property
    def right_positions(self) -> np.ndarray | None:
        return self._found.right_positions

    @property
    def signs(self) -> np.ndarray | None:
        """The diagonal of I_pq, if the model is a generalised random dot product graph."""
        return self._found.signs

    def __repr__(self) -> str:
        return f"<Sample of {self.graph!r}>"


@dataclass(frozen=True, eq=False)
class Model:
    n_nodes: int
    cells: Callable[[], Iterable[Cells]]
    latent: Callable[[], Latent]
    """Positions take n × K numbers, so they wait until they are asked for."""
    probabilities: Callable[[Backend], EdgeProbabilities] | None = None
    order: np.ndarray | None = None
    directed: bool = False
    labels: np.ndarray | None = field(default=None, kw_only=True)
    weights: np.ndarray | None = field(default=None, kw_only=True)

    @cached_property
    def n_picks(self) -> int:
        """How many pairs a draw is expected to visit: at least the number of edges."""
        total = sum(float(cells.n_pairs(self.directed) @ cells.bound) for cells in self.cells())
        check_n_picks(total)
        return int(total)

    def edges(self, backend: Backend, seed: int) -> Iterator[tuple[Array, Array]]:
        """Yield batches of edges. Call it inside ``backend.working``."""
        probabilities = self.probabilities(backend) if self.probabilities else None
        return draw_edges(backend, self.cells(), self.order, probabilities, self.directed, seed)

    def sample(self, backend: str | Backend, random_state: int, data: Any = None) -> Sample:
        """Draw a graph; on the GPU if ``data``, the user's largest array, is there."""
        seed, n, data = checked_seed(random_state), self.n_nodes, native(data)
        chosen = get_backend(backend, self.n_picks * (2 - self.directed), data=data)
        xp = chosen.xp
        need_bytes = 0 if self.probabilities else 32 * self.n_picks
        with chosen.working("sample the graph", need_bytes):
            with progress.task("Sampling"):
                batches = [(xp.empty(0, np.int32),) * 2, *self.edges(chosen, seed)]
            rows, columns = map(xp.concatenate, zip(*batches, strict=True))
            del batches
            adjacency = assemble(chosen, rows, columns, None, (n, n), mirror=not self.directed)
        graph = Graph(adjacency, backend=chosen, n_edges=len(rows), directed=self.directed)
        graph = replace(graph, on_device=is_on_device(data) and is_on_device(rows))
        return Sample(graph, self.labels, self.weights, self.latent)


def check_n_nodes(n_nodes: float) -> None:
    if not 1 <= n_nodes <= MAX_NODES:
        raise InputError(f"A graph takes from 1 to {MAX_NODES:,} nodes, not {n_nodes:,.0f}.")


def check_n_picks(n_picks: float) -> None:
    if n_picks > MAX_PICKS:
        raise InputError(
            f"Drawing this graph would visit {n_picks:.3g} pairs, and the limit is "
            f"{MAX_PICKS:.3g}. Use fewer nodes or smaller probabilities."
        )


class Groups(NamedTuple):
    order: np.ndarray
    sizes: np.ndarray
    largest: np.ndarray  # of each group's scales
    first: np.ndarray  # a node of each


def group_by_scale(scales: np.ndarray, labels: np.ndarray | int = 0) -> Groups:
    """Group nodes of one label whose scales are within a factor of √2."""
    with np.errstate(divide="ignore"):
        steps = np.minimum(-2 * np.log2(scales / (scales.max() or 1)), 63).astype(np.int64)
    keys = np.multiply(labels, 64, dtype=np.int64) + steps
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    largest = np.maximum.reduceat(scales[order], starts)
    return Groups(order, np.diff(starts, append=len(order)), largest, order[starts])


def products(left: np.ndarray, right: np.ndarray) -> Callable[[Backend], EdgeProbabilities]:
    """Probabilities that are inner products of rows."""

    def on(backend: Backend) -> EdgeProbabilities:
        return partial(backend.graphs.batch_scores, backend.asarray(left), backend.asarray(right))

    return on
