"""The smallest eigenpairs of a semidefinite matrix, as the largest of (M + σI)⁻¹.

On a path, a mesh or a road map they lie so close together that Lanczos needs thousands of steps, or
never ends. Those are also the matrices whose triangular factors stay sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array, ProductTerms, SolverAdvice
from grdpg_gpu.solvers.eigen.lanczos_runs import iterate
from grdpg_gpu.solvers.eigen.problem import Eigenpairs, Eigenproblem, measure_residuals
from grdpg_gpu.solvers.operators import PLAIN, Operator, SolverState, Space, add_terms

if TYPE_CHECKING:
    from scipy.sparse import csc_array

MOST_FILL = 48
"""The factors have at most this many times the matrix's entries."""

_LEAST_SHIFT = 1e-13  # of the norm: any less is lost in rounding the diagonal
_INNER_TOL = 1e-6


class Factored(NamedTuple):
    """An operator written out on the host, to be factored."""

    matrix: "csc_array"
    n_zeros: int  # among its eigenvalues
    smallest: float  # a guess at the first eigenvalue that is not 0


@dataclass(frozen=True, eq=False)
class _Inverse:
    """σ(M + σI)⁻¹, whose eigenvalues lie from 0 to 1."""

    space: Space
    solve: Callable[[np.ndarray], np.ndarray]
    shift: float
    bounds = (0.0, 1.0)

    def solver_advice(self, count: int) -> SolverAdvice:
        return SolverAdvice(2 if count < 24 else 4, 0.1)

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        backend = self.space.backend
        solved = backend.asarray(self.solve(backend.to_host(x).T).T)
        out[...] = add_terms(terms, terms.alpha * self.shift * solved)


def by_inverse(
    operator: Operator, problem: Eigenproblem, factored: Factored, state: SolverState
) -> Eigenpairs | None:
    """Return the pairs, as accurate as float64 lets them be, or None if the factors do not fit."""
    norm = float(factored.matrix.diagonal().max())
    shift, tol = max(factored.smallest, _LEAST_SHIFT * norm), min(_INNER_TOL, problem.tol)
    while True:
        if (inverse := _factor(operator.space, factored.matrix, shift, norm)) is None:
            return None
        state.norm = 0.0
        found = iterate(inverse, Eigenproblem(problem.count, "largest", tol), np.float64, state)
        pairs, state.norm = _sharpened(operator, inverse, found, state), norm
        pairs.values[: factored.n_zeros] = 0  # A hub's long sum can round by more than counts as 0.
        # Under σ, eigenvalues crowd together in the inverse: come down to them, and try again.
        short = abs(pairs.values[problem.unconverged(pairs, state.norm)])
        if not len(short) or (lower := max(short.min(), _LEAST_SHIFT * norm)) > shift / 4:
            return pairs
        shift = lower


def _factor(space: Space, matrix: "csc_array", shift: float, norm: float) -> _Inverse | None:
    """SuperLU's incomplete factors bound the memory, and are exact unless they reach the bound."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import spilu

    shifted = matrix + shift * eye_array(space.n, format="csc")
    try:
        # Minimum degree fills less than this order, but takes quadratic time over a hub.
        factors = spilu(
            shifted,
            drop_tol=0,
            fill_factor=MOST_FILL,
            permc_spec="COLAMD",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
    except (MemoryError, RuntimeError):
        return None
    probe = np.random.default_rng(0).normal(size=space.n)
    solved = factors.solve(probe)
    exact = np.linalg.norm(shifted @ solved - probe) <= 1e-11 * norm * np.linalg.norm(solved)
    return _Inverse(space, factors.solve, shift) if exact else None


def _sharpened(
    operator: Operator, inverse: _Inverse, found: Eigenpairs, state: SolverState
) -> Eigenpairs:
    """M magnifies the rough part of a vector's error, which one more solve removes."""
    space, backend, vectors = operator.space, operator.space.backend, found.vectors
    image = backend.xp.empty_like(vectors)
    inverse.apply(vectors, image)
    scales = 1 / found.values
    lower = np.linalg.cholesky(space.inner_on_host(image, image) * np.outer(scales, scales))
    backend.combine(scales[:, None] * np.linalg.inv(lower).T, image, vectors)
    values, residuals = measure_residuals(operator, vectors, vectors[:0], found.width, state)
    state.count(1, len(vectors), vectors.itemsize)
    order = np.argsort(values, kind="stable")
    following = inverse.shift / max(found.next_value, 1e-100) - inverse.shift
    return found._replace(
        values=values[order],
        vectors=vectors[backend.asarray(order)],
        residuals=residuals[order],
        next_value=following,
    )
