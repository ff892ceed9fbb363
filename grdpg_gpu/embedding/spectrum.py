"""A graph's eigenpairs or singular triplets, on its backend."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.matrices import DEFAULT_ORDERS, GraphMatrix, graph_matrix
from grdpg_gpu.embedding.thin import factored
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.eigen.problem import ORDERS, Eigenpairs, Eigenproblem
from grdpg_gpu.solvers.eigen.singular import singular_triplets
from grdpg_gpu.solvers.eigen.solve import Convergence, eigenpairs, memory_bytes


@dataclass(frozen=True, eq=False)
class Spectrum:
    values: np.ndarray
    """Signed eigenvalues or, for a directed or bipartite graph, singular values."""
    vectors: Array
    """(count, n_local) unit vectors, of either sign, in the type in which the solve finished."""
    right_vectors: Array | None
    next_value: float
    """The first value left out, roughly; the true one is no further from those kept."""
    order: str
    tau: float | None
    convergence: Convergence
    matrix: str
    tol: float
    is_default_tau: bool = True
    """Whether τ was left to be the mean degree, of which a bipartite graph has two."""

    @property
    def sides(self) -> list[Array]:
        """The left vectors, then any right ones."""
        return [side for side in (self.vectors, self.right_vectors) if side is not None]

    def leading(self, count: int) -> "Spectrum":
        """The first ``count`` pairs."""
        return replace(
            self,
            values=self.values[:count],
            vectors=self.vectors[:count],
            right_vectors=None if self.right_vectors is None else self.right_vectors[:count],
            next_value=float([*self.values, self.next_value][min(count, len(self.values))]),
            convergence=replace(self.convergence, residuals=self.convergence.residuals[:count]),
        )


def spectrum(
    graph: Graph,
    count: int,
    *,
    matrix: str = "adjacency",
    order: str | None = None,
    tau: float | None = None,
    tol: float = 1e-4,
    floor: float | None = None,
    dtype: Any = np.float32,
    seed: int = 0,
    start: Spectrum | None = None,
    assisted: GraphMatrix | None = None,
) -> Spectrum:
    """Find the first ``count`` pairs or, with a ``floor``, those of them that exceed it.

    Pairs under the floor are never converged, which spares the slow work inside the noise.
    ``start`` has rough vectors of this matrix or a like one, which shorten the solve.
    ``assisted`` is the matrix with a term for covariates, to be solved in its place.
    """
    if not graph.n_edges:
        raise InputError("The graph has no edges, so there is nothing to embed.")
    n = min(graph.adjacency.shape)
    if not 1 <= count <= n:
        raise InputError(f"Cannot find {count:,} dimensions: this graph allows from 1 to {n:,}.")
    if order not in (None, *ORDERS):
        raise InputError(f"order must be one of {', '.join(ORDERS)}, not {order!r}.")
    if order == "smallest" and not graph.symmetric:
        raise InputError("order='smallest' needs an undirected graph.")
    n_local = min(space.n_local for space in graph.spaces)
    advice, itemsize = graph.layout.solver_advice(count), np.dtype(dtype).itemsize
    need_bytes = memory_bytes(n_local, count, advice, itemsize)
    with graph.backend.working(f"find {count:,} eigenvectors of {n:,} nodes", need_bytes):
        operator = assisted or graph_matrix(graph, matrix, tau)
        order = order or DEFAULT_ORDERS[matrix]
        dtype = np.float64 if operator.needs_float64 else np.dtype(dtype).type
        problem, unit = Eigenproblem(count, order, tol), operator.unit
        if floor is not None:  # A rough tolerance's wide ties would lift noise over the floor.
            problem = replace(problem, floor=floor / unit, sought=floor / unit, widest_tie=2e-3)
        guesses: Any = None
        if start and len(start.values) and order == start.order:
            guesses = start.vectors if graph.symmetric else start.sides
        options: dict[str, Any] = {"dtype": dtype, "seed": seed, "guesses": guesses}
        if matrix.endswith("laplacian") and order == "smallest":
            options["factored"] = factored(graph, operator)
        solve: Any = eigenpairs if graph.symmetric else singular_triplets
        pairs, record = solve(operator, problem, **options)
        if not assisted:
            _clear_isolated(graph, pairs)
    values, following = pairs.values * unit, pairs.next_value * unit
    settings = order, operator.tau, record, matrix, tol, tau is None
    return Spectrum(values, pairs.vectors, pairs.right_vectors, following, *settings)


def _clear_isolated(graph: Graph, pairs: Eigenpairs) -> None:
    """An isolated node is exactly 0 in each vector of a non-zero value: remove the error."""
    offsets = graph.adjacency.offsets
    sides = [(pairs.vectors, graph.spaces[0].own(offsets[1:] > offsets[:-1]))]
    if pairs.right_vectors is not None and not graph.has_negative_weights:
        sides.append((pairs.right_vectors, graph.spaces[1].own(graph.right_degrees != 0)))
    runs = np.flatnonzero(np.diff(pairs.values != 0, prepend=0, append=0)).reshape(-1, 2)
    for (vectors, has_edges), (first, stop) in product(sides, runs.tolist()):
        vectors[first:stop] *= has_edges
