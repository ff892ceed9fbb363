"""The five matrices of a graph, as operators: none is ever formed."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from grdpg_gpu.backends.blocks import sum_type
from grdpg_gpu.backends.protocol import Array, BlockTerms, Layout, ProductTerms, SolverAdvice
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.operators import PLAIN, BlockOperator, Space, block_product, multiply

DEFAULT_ORDERS = {
    "adjacency": "magnitude",
    "normalized": "magnitude",
    "regularized": "magnitude",
    "laplacian": "smallest",
    "normalized-laplacian": "smallest",
}
MATRICES = tuple(DEFAULT_ORDERS)
FEATURES = "features"
"""What the result of ``features`` has in place of one of those."""
FEATURE_LENGTH = 2.0
"""Of each of its rows. At 1, the usual penalty of a linear model is too strong for few labels."""


@dataclass(frozen=True, eq=False)
class GraphMatrix:
    """M / unit = sign·(left·A·right + diagonal), where A is the layout of this process's rows.

    The factors are float64: ``left`` and ``diagonal`` for local rows, ``right`` for all columns.
    """

    layout: Layout
    space: Space
    right_space: Space
    bounds: tuple[float, float]
    unit: float = 1.0
    sign: float = 1.0
    left: Array | None = None
    right: Array | None = None
    diagonal: Array | None = None
    tau: float | None = None
    extreme_factors: bool = False
    symmetric: bool = False
    _factors: dict[np.dtype, tuple[Array, ...]] = field(default_factory=dict)

    @property
    def needs_float64(self) -> bool:
        """A Laplacian's smallest eigenvalues are what is left of a cancellation."""
        return self.extreme_factors or self.diagonal is not None

    def solver_advice(self, count: int) -> SolverAdvice:
        return self.space.comm.broadcast(self.layout.solver_advice(count))

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        left, right, diagonal = self._factors_as(x.dtype)
        own = x if diagonal is not None else terms.own
        fused = ProductTerms(
            self.sign * terms.alpha, left, right, own, diagonal, terms.shift, terms.z, terms.beta
        )
        multiply(self.layout, self.right_space, x, out, fused, symmetric=self.symmetric)

    def apply_transpose(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        left, right, _ = self._factors_as(x.dtype)
        fused = ProductTerms(
            terms.alpha, right, left, terms.own, None, terms.shift, terms.z, terms.beta
        )
        multiply(self.layout, self.right_space, x, out, fused, transpose=True)

    def block_operator(
        self, width: int, dtype: type, *, transpose: bool = False
    ) -> BlockOperator | None:
        """Blocks hold the vectors times their side's factors, so a product scales by a square."""
        if self.extreme_factors:
            return None
        xp = self.space.backend.xp
        right = None if self.right is None else self.right_space.own(self.right)
        before, after = (self.left, right) if transpose else (right, self.left)
        if before is not None:  # Any factor will do for a node without edges.
            before = xp.where(before > 0, before, 1).astype(dtype)
        scales = None if after is None else after**2
        if self.sign < 0:
            scales = xp.full(self.space.n_local, -1.0) if scales is None else -scales
        factors = scales, None if self.diagonal is None else self.sign * self.diagonal
        typed = {
            np.dtype(real): [None if factor is None else factor.astype(real) for factor in factors]
            for real in {np.float32, dtype}
        }
        product = block_product(self.layout, self.right_space, width, transpose=transpose)

        def apply(x: Array, out: Array, terms: BlockTerms) -> None:
            scales, diagonal = typed[sum_type(out)]
            own = terms.own if diagonal is None else x
            product(x, out, terms._replace(scales=scales, diagonal=diagonal, own=own))

        return BlockOperator(apply, before)

    def _factors_as(self, dtype: np.dtype) -> tuple[Array, ...]:
        if dtype not in self._factors:
            left = None if self.left is None else self.left.astype(dtype, copy=False)
            right = left if self.right is self.left else self.right.astype(dtype, copy=False)  # type: ignore[union-attr]
            diagonal = None if self.diagonal is None else self.diagonal.astype(dtype, copy=False)
            self._factors[dtype] = (left, right, diagonal)
        return self._factors[dtype]


def graph_matrix(graph: Graph, matrix: str, tau: float | None = None) -> GraphMatrix:
    """Return one of ``MATRICES``. An isolated node has a row of zeros in each."""
    if matrix not in MATRICES:
        raise InputError(f"matrix must be one of {', '.join(MATRICES)}, not {matrix!r}.")
    if tau is not None and (matrix != "regularized" or not 0 <= tau < np.inf):
        raise InputError(
            f"tau is a number from 0 for matrix='regularized', not {tau} for {matrix!r}."
        )
    layout, xp, spaces = graph.layout, graph.backend.xp, graph.spaces
    own, operator = spaces[0].own, partial(GraphMatrix, layout, *spaces, symmetric=graph.symmetric)
    if matrix == "adjacency":
        bound = 2.0 * max(graph.adjacency.shape)  # Every scaled weight is under 2.
        return operator((-bound, bound), layout.unit)

    _check_degrees_exist(graph, matrix)
    degrees = graph.degrees / layout.unit
    if matrix == "laplacian":
        bounds = (0.0, 2 * float(degrees.max()))
        return operator(bounds, layout.unit, -1, diagonal=-own(degrees))

    added = 0.0 if matrix != "regularized" else None if tau is None else tau / layout.unit
    left = _inverse_root(xp, degrees, added)
    right = left if graph.symmetric else _inverse_root(xp, graph.right_degrees / layout.unit, added)
    # Beside such factors, weights too small for float32 count as much as any.
    extreme = graph.weighted and max(float(left.max()), float(right.max())) > 1e12
    if matrix == "normalized-laplacian":
        diagonal = -(own(degrees) > 0).astype(np.float64)
        return operator((0, 2), 1, -1, own(left), right, diagonal, extreme_factors=extreme)
    if matrix == "regularized" and tau is None:
        tau = float(degrees.mean()) * layout.unit
    return operator((-1, 1), left=own(left), right=right, tau=tau, extreme_factors=extreme)


def _inverse_root(xp: Array, degrees: Array, added: float | None) -> Array:
    """(degree + τ)^-½, with τ the mean degree if None, and 0 for a node without edges."""
    padded = degrees + (degrees.mean() if added is None else added)
    return 1 / xp.sqrt(xp.where(degrees > 0, padded, np.inf))


def _check_degrees_exist(graph: Graph, matrix: str) -> None:
    if matrix.endswith("laplacian") and not graph.symmetric:
        raise InputError(
            f"matrix={matrix!r} needs an undirected graph. Use 'adjacency', 'normalized' or "
            "'regularized', or read the graph as undirected."
        )
    if graph.adjacency.values is not None and graph.has_negative_weights:
        n_entries = graph.comm.total(int((graph.adjacency.values < 0).sum()))
        n_negative = -(-n_entries // (1 + graph.symmetric))
        raise InputError(
            f"matrix={matrix!r} needs positive degrees, but {n_negative:,} of {graph.n_edges:,} "
            "edges have a negative weight. Use matrix='adjacency', or ignore the weights."
        )
