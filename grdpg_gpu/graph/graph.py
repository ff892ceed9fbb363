"""The graph that every function takes."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.interchange import behind_proxy, is_proxy, native
from grdpg_gpu.backends.protocol import Array, Backend, Layout, ProductTerms, Sparse
from grdpg_gpu.graph import checks
from grdpg_gpu.graph.edges import building_bytes, from_names, graph_fields
from grdpg_gpu.graph.matrix import as_edges, from_matrix
from grdpg_gpu.graph.metadata import BaseGraph, GraphMetadata, Reading
from grdpg_gpu.graph.shares import assemble_shares, own_rows
from grdpg_gpu.solvers.operators import multiply

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Graph(BaseGraph):
    """Node names and a sparse adjacency matrix, on one backend.

    Make one with ``read_graph``, ``from_edges`` or ``from_matrix``. In a bipartite graph ``nodes``
    are the sources (the rows) and ``right_nodes`` the targets (the columns).
    """

    adjacency: Sparse

    @classmethod
    def from_edges(
        cls,
        sources: Any,
        targets: Any,
        weights: Any = None,
        *,
        directed: bool = False,
        bipartite: bool = False,
        symmetrize: str | None = None,
        backend: str | Backend = "auto",
    ) -> Graph:
        """Make a graph from the names at the two ends of each edge.

        Nodes are sorted. Self-loops are dropped, and repeated pairs make one edge whose weights
        add up. An undirected pair with another weight each way needs ``symmetrize``: ``"sum"``,
        ``"mean"`` or ``"max"``. Arrays of CuPy, PyTorch, JAX, Numba or cuDF are used in place.

        >>> Graph.from_edges(["a", "b", "b"], ["b", "c", "a"])
        <Graph: 3 nodes, 2 edges, undirected, on cpu>
        """
        proxied = is_proxy(sources)
        sources, targets, weights = (native(behind_proxy(x)) for x in (sources, targets, weights))
        fields = from_names(sources, targets, weights, directed, bipartite, symmetrize, backend)
        return Graph(**fields).with_host_results() if proxied else Graph(**fields)

    @classmethod
    def from_indices(
        cls,
        rows: Array,
        columns: Array,
        weights: Array | None,
        nodes: Array,
        right_nodes: Array | None = None,
        *,
        directed: bool = False,
        symmetrize: str | None = None,
        backend: str | Backend = "auto",
    ) -> Graph:
        """As ``from_edges``, from positions in ``nodes`` (and, if bipartite, ``right_nodes``)."""
        rows, columns, weights = edges = [native(x) for x in (rows, columns, weights)]
        names = [native(side) for side in (nodes, right_nodes) if side is not None]
        shape = len(names[0]), len(names[-1])
        checks.check_lengths(rows, columns, weights)
        checks.check_indices(rows, shape[0])
        checks.check_indices(columns, shape[1])
        n_entries = len(rows) * (1 if directed or right_nodes is not None else 2)
        chosen = get_backend(backend, n_entries, data=rows)
        with chosen.working("build the graph", building_bytes(len(rows), weights is not None)):
            fields = graph_fields(chosen, SOLO, edges, shape, names, directed, symmetrize)
        return Graph(**fields, on_device=is_on_device(rows))

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        directed: bool | None = None,
        bipartite: bool = False,
        symmetrize: str | None = None,
        nodes: Array | None = None,
        backend: str | Backend = "auto",
    ) -> Graph:
        """Take a dense array, or a SciPy, cupyx or PyTorch matrix, as given, diagonal included.

        Unless ``directed`` says otherwise, it is undirected if symmetric to within float32
        rounding. It is bipartite if not square. A matrix on a GPU is not copied.
        """
        matrix, nodes = native(matrix), native(nodes)
        return Graph(**from_matrix(matrix, directed, bipartite, symmetrize, nodes, backend))

    @property
    def adjacency_shape(self) -> tuple[int, int]:
        return self.adjacency.shape

    @property
    def weighted(self) -> bool:
        return self.adjacency.values is not None

    @cached_property
    def has_negative_weights(self) -> bool:
        with self.backend.working("inspect the weights"):
            return self.weighted and self.extreme_weight(min) < 0

    @property
    def typical_weight(self) -> float | None:
        """Σw²/Σw, which sets the noise of a weighted graph; the lowest weight, if negative."""
        if (values := self.adjacency.values) is None:
            return None
        with self.backend.working("inspect the weights"):
            if self.has_negative_weights:
                return self.extreme_weight(min)
            largest = self.extreme_weight(max)
            shares, total = values / largest, self.comm.total
            squares = total(float((shares * shares).sum(dtype=float)))
            return largest * (squares / total(float(shares.sum(dtype=float))))

    def extreme_weight(self, choose: Any) -> float:
        """The ``min`` or ``max`` of the weights."""
        values: Any = self.adjacency.values
        own = [float(values.min() if choose is min else values.max())] if len(values) else []
        return choose((x for found in self.comm.allgather(own) for x in found), default=1.0)

    @cached_property
    def n_entries(self) -> int:
        """Those of the adjacency, over all processes."""
        return self.comm.total(self.adjacency.n_entries)

    @cached_property
    def layout(self) -> Layout:
        """This process's rows of the adjacency, arranged for products."""
        matrix, held = self.adjacency, self.held
        with self.backend.working("arrange the graph"):
            if held is None:
                return self.backend.layout(matrix, symmetric=self.symmetric)
            offsets = matrix.offsets[held.start : held.stop + 1]
            rows = replace(matrix, offsets=offsets, shape=(len(held), matrix.shape[1]))
            largest = None
            if self.weighted:
                largest = max(self.extreme_weight(max), -self.extreme_weight(min))
            return self.backend.layout(rows, symmetric=False, largest=largest)

    def multiply(
        self, x: Array, out: Array, fused: ProductTerms, *, transpose: bool = False
    ) -> None:
        """Multiply this process's part of some vectors by the adjacency over ``layout.unit``."""
        space, symmetric = self.spaces[1], self.symmetric
        multiply(self.layout, space, x, out, fused, transpose=transpose, symmetric=symmetric)

    @cached_property
    def degrees(self) -> Array:
        """Each row's total weight, in float64 on the backend: out-degrees, if directed."""
        with self.backend.working("count degrees"):
            if self.weighted:
                return self._totals(transpose=False)
            counts = self.spaces[0].own(self.backend.xp.diff(self.adjacency.offsets))
            return self.spaces[0].join(counts.astype(np.float64))

    @cached_property
    def right_degrees(self) -> Array:
        """Each column's total weight: in-degrees, if directed."""
        with self.backend.working("count degrees"):
            return self.degrees if self.symmetric else self._totals(transpose=True)

    def _totals(self, *, transpose: bool) -> Array:
        summed, over = self.spaces[:: -1 if transpose else 1]
        out, ones = summed.empty(1, np.float64), self.backend.xp.ones((1, over.n_local))
        self.multiply(ones, out, ProductTerms(alpha=self.layout.unit), transpose=transpose)
        return summed.join(out[0])

    def metadata(self) -> GraphMetadata:
        """All but the edges. Using it waits on no other process."""
        sides = [self.degrees] if self.symmetric else [self.degrees, self.right_degrees]
        with self.backend.working("count degrees"):
            degrees = tuple(map(self.backend.to_host, sides))
        shared = {field.name: getattr(self, field.name) for field in dataclasses.fields(BaseGraph)}
        shared.update(comm=SOLO, held=None)
        return GraphMetadata(
            **shared,
            host_degrees=degrees,
            typical_weight=self.typical_weight,
            n_processes=self.comm.size,
        )

    def with_reading(self, reading: Reading) -> Graph:
        return replace(self, reading=reading, notes=(*self.notes, *reading.notes))

    def without_weights(self) -> Graph:
        if not self.weighted:
            return self
        ones, reading = replace(self.adjacency, values=None), replace(self.reading, weight=False)
        return replace(self, adjacency=ones, reading=reading, weight_changes=())

    def undirected_if_mutual(self) -> Graph:
        """This directed graph, or the undirected one if it has every edge equally both ways."""
        with self.backend.working("check the graph for symmetry"):
            imbalance = self.backend.matrix_statistics(self.adjacency).value_imbalance
        if sum(self.comm.allgather(imbalance)) % 2**64:
            return self
        return replace(self, directed=False, n_edges=self.n_edges // 2)

    def with_edges(self) -> Graph:
        """This graph. Metadata, which a result may hold in its place, refuses."""
        return self

    def for_result(self) -> Graph | GraphMetadata:
        """What a result keeps: the graph itself, unless other processes hold some of it."""
        return self if self.comm.size == 1 else self.metadata()

    def on(self, backend: str | Backend) -> Graph:
        """Return this graph on a backend. ``"auto"`` moves it only off a CPU that it chose."""
        if self.backend.satisfies(backend):
            return self
        chosen = get_backend(backend, self.n_entries, comm=self.comm)
        if chosen is self.backend or (backend == "auto" and chosen.provisional):
            return self
        with chosen.working("hold the graph", 8 * self.adjacency.n_entries):
            return replace(self, adjacency=self.adjacency.converted(chosen.asarray), backend=chosen)

    def shared(self, comm: Communicator, backend: str | Backend | None = None) -> Graph:
        """Keep this process's rows of a graph that every process has whole."""
        if comm.size == 1 or comm is self.comm:
            return self
        self.check_whole("Sharing a graph anew")
        with self.backend.working("share the graph"):
            part, held = own_rows(self.backend, comm, self.adjacency)
        graph = replace(self, adjacency=part, comm=comm, held=held)
        if backend is None:
            return graph
        return graph.on(get_backend(backend, self.adjacency.n_entries, comm=comm))

    def symmetrized(self) -> Graph:
        """Return the undirected graph A + Aᵀ; if bipartite, that on the sources then the targets.

        Its nodes are numbered, not named.
        """
        if self.symmetric:
            return self
        backend, matrix, n = self.backend, self.adjacency, self.n_nodes
        checks.check_size(n)
        need_bytes = building_bytes(matrix.n_entries, self.weighted)
        with backend.working("symmetrize the graph", need_bytes):
            options: dict[str, Any] = {}
            if self.bipartite:
                edges = [matrix.rows(backend.xp), matrix.columns + matrix.shape[0], matrix.values]
            else:
                edges = list(as_edges(backend, matrix, "sum"))
                options = {"symmetrize": "sum", "held": self.held}
            matrix, held = assemble_shares(
                backend, self.comm, edges, (n, n), mirror=True, **options
            )
            n_edges = self.comm.total(matrix.n_entries - backend.matrix_statistics(matrix).n_below)
        return Graph(
            matrix,
            backend=backend,
            n_edges=n_edges,
            on_device=self.on_device,
            comm=self.comm,
            held=held,
        )

    def to_scipy(self) -> csr_array:
        """Return a copy of the adjacency, in the order of ``nodes``."""
        from scipy.sparse import csr_array

        self.check_whole("to_scipy")
        with self.backend.working("copy the graph"):
            host = self.adjacency.converted(self.backend.to_host)
        values = np.ones(host.n_entries) if host.values is None else host.values
        return csr_array((values, host.columns, host.offsets), shape=host.shape, copy=True)
