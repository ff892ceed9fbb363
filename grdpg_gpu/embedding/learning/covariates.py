"""Adds to a graph's matrix what the nodes' covariates share with it, as a term of low rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, ProductTerms
from grdpg_gpu.embedding.matrices import GraphMatrix, graph_matrix
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.eigen.norm import estimate_norm
from grdpg_gpu.solvers.eigen.singular import Gram
from grdpg_gpu.solvers.eigen.sketch import sketch
from grdpg_gpu.solvers.operators import PLAIN, Space, add_terms

_MOST_COMPONENTS = 64
_RESOLVED = 1e-4  # of the largest variance
_STRENGTH = 2.0
_NEARLY = 0.85
_NORM_STEPS = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class AssistedMatrix(GraphMatrix):
    """M + Wᵀ diag(weights) W, where the rows of W are orthonormal combinations of covariates."""

    directions: Array
    weights: np.ndarray

    @property
    def dimension(self) -> int:
        """One for the degrees, and one for each direction that is nearly as strong as any."""
        return 1 + int((abs(self.weights) >= _NEARLY * abs(self.weights).max()).sum())

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        super().apply(x, out, terms)
        self._add(x, out, terms.alpha)

    def apply_transpose(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        super().apply_transpose(x, out, terms)
        self._add(x, out, terms.alpha)

    def block_operator(self, width: int, dtype: type, *, transpose: bool = False) -> None:
        """The wide solver's products have no term of low rank, so Lanczos does the work."""

    def _add(self, x: Array, out: Array, alpha: float) -> None:
        backend, directions = self.space.backend, self.directions.astype(x.dtype, copy=False)
        parts = backend.inner(directions, x) * backend.asarray(-alpha * self.weights[:, None])
        backend.combine(parts, directions, out, subtract=True)


def assisted_matrix(
    graph: Graph, covariates: Any, matrix: str, tau: float | None, seed: int
) -> tuple[AssistedMatrix | None, tuple[str, ...]]:
    """As ``with_covariates``, for one of the graph's matrices by its name."""
    if covariates is None:
        return None, ()
    with graph.backend.working("weigh the covariates"):
        return with_covariates(graph_matrix(graph, matrix, tau), graph, covariates, seed)


def with_covariates(
    matrix: GraphMatrix, graph: Graph, covariates: Any, seed: int
) -> tuple[AssistedMatrix | None, tuple[str, ...]]:
    """The matrix with its term, or None if the covariates agree only by chance; and notes.

    A unit vector w of covariates whose correlation with an eigenvector of M is ρ has wᵀMw ≈ ρ²λ.
    So each direction in which that exceeds chance gets a weight in proportion to ρ, with its sign.
    """
    if covariates is None:
        return None, ()
    from grdpg_gpu.embedding.learning.covariate_table import read_covariates

    if matrix.diagonal is not None:
        raise InputError("Covariates go with the adjacency, normalized or regularized matrix.")
    if graph.bipartite:
        raise InputError(
            "Covariates need a graph with one kind of node, and this one is bipartite."
        )
    graph.check_whole("Covariates")
    space, backend = matrix.space, graph.backend
    table, notes = read_covariates(covariates, graph)
    basis = _principal_components(table, space, seed)
    unused = (*notes, "The covariates agree with the graph only by chance, and were left out.")
    if not len(basis):
        return None, unused
    image = backend.xp.empty_like(basis)

    def agreement(vectors: Array) -> tuple[np.ndarray, np.ndarray]:
        matrix.apply(vectors, image)
        form = space.inner_on_host(vectors, image)
        return np.linalg.eigh((form + form.T) / 2)

    values, rotation = agreement(basis)
    shuffle = backend.asarray(np.random.default_rng([seed, 6]).permutation(space.n), np.int32)
    shuffled = abs(agreement(basis.take(shuffle, axis=1))[0]).max()
    # One shuffle shows the edge of many directions, but for a few it may fall far short.
    deviation = np.sqrt(2 * space.inner_on_host(image, image).trace() / image.size)
    excess = abs(values) - max(1.5 * shuffled, (np.sqrt(2 * len(basis)) + 3) * deviation)
    if not (kept := excess > 0).any():
        return None, unused
    norm = _norm(matrix, graph.symmetric, seed)
    weights = _STRENGTH * np.sign(values[kept]) * np.sqrt(excess[kept] * norm)
    directions = space.empty(len(weights), np.float32)
    backend.combine(np.ascontiguousarray(rotation[:, kept]), basis, directions)
    bound = matrix.bounds[1] + abs(weights).max()
    fields: dict[str, Any] = vars(matrix) | {
        "bounds": (-bound, bound),
        "directions": directions,
        "weights": weights,
    }
    used = f"Combinations of covariates that agree with the graph, and were used: {len(weights)}."
    return AssistedMatrix(**fields), (*notes, used)


def _norm(matrix: GraphMatrix, symmetric: bool, seed: int) -> float:
    key = stream_key(seed, 3)
    if symmetric:
        return estimate_norm(matrix, _NORM_STEPS, np.float32, key)
    return estimate_norm(Gram(matrix), _NORM_STEPS, np.float32, key) ** 0.5


class _Covariance:
    """C X Xᵀ C, where C subtracts the mean over the nodes."""

    def __init__(self, table: Graph, space: Space) -> None:
        self._layout, self.space, self.solver_advice = (
            table.layout,
            space,
            table.layout.solver_advice,
        )
        self.bounds = (0.0, np.inf)

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        xp = self.space.backend.xp
        sums, image = xp.empty((len(x), self._layout.shape[1]), x.dtype), xp.empty_like(x)
        self._layout.multiply(x - x.mean(axis=1, keepdims=True), sums, PLAIN, transpose=True)
        self._layout.multiply(sums, image, ProductTerms(terms.alpha))
        out[...] = add_terms(terms, image - image.mean(axis=1, keepdims=True))


def _principal_components(table: Graph, space: Space, seed: int) -> Array:
    """Orthonormal vectors on the nodes, of mean zero."""
    if not table.n_edges:
        return space.empty(0, np.float32)
    covariance = _Covariance(table, space)
    norm = estimate_norm(covariance, _NORM_STEPS, np.float32, stream_key(seed, 3))
    if norm < _RESOLVED:  # The layout's largest entry is about 1, so these columns are constant.
        return space.empty(0, np.float32)
    covariance.bounds = (0.0, 1.1 * norm)
    count = min(_MOST_COMPONENTS, *table.adjacency.shape)
    found = sketch(covariance, count, n_rounds=2, lowest=0.0, seed=seed)
    return found.vectors[: int((found.sizes > _RESOLVED * norm).sum())]
