"""Eigenpairs that keep their promises: accurate, complete and in order, or an error."""

import itertools
import os
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, SolverAdvice
from grdpg_gpu.errors import ConvergenceError, InputError
from grdpg_gpu.solvers.eigen import lanczos
from grdpg_gpu.solvers.eigen.lanczos import Pairs
from grdpg_gpu.solvers.eigen.lanczos_runs import iterate, unconverged
from grdpg_gpu.solvers.eigen.problem import ZERO, Eigenproblem, measure_residuals
from grdpg_gpu.solvers.eigen.shift_invert import Factored, by_inverse
from grdpg_gpu.solvers.eigen.subspace import block_width, subspace_iteration
from grdpg_gpu.solvers.operators import Operator, SolverState

DENSE_UP_TO = 1000
"""No larger matrix is ever made dense."""

_FLOAT32_TOL = 5e-5  # long sums in float32 are good to 2e-5
_LOOSEST_TOL = 1e-2  # looser, and a run may stop before an eigenvalue has come out of the noise


@dataclass(frozen=True, eq=False)
class Convergence:
    """How a solve went."""

    residuals: np.ndarray
    """‖Mu − λu‖ / |λ| for each pair, before rounding to the output's type; 0 where λ is 0."""
    n_products: int
    """The number of vectors that were multiplied by the matrix."""
    n_restarts: int
    precision: str
    """The type in which the solve finished."""
    method: str
    """What finished it: ``"subspace"``, ``"lanczos"``, ``"shift-invert"`` or ``"dense"``."""
    n_passes: int | None = None
    """Passes over the matrix, each of up to 64 bytes an entry. None if saved by version 0.2.0."""


class Eigenpairs(NamedTuple):
    values: np.ndarray
    vectors: Array  # (count, n_local), orthonormal
    next_value: float  # an estimate of the first eigenvalue left out, erring away from those kept
    convergence: Convergence


def eigenpairs(
    operator: Operator,
    problem: Eigenproblem,
    *,
    dtype: type = np.float32,
    seed: int = 0,
    factored: Factored | None = None,
) -> Eigenpairs:
    """Find the wanted pairs, each with ‖Mu − λu‖ ≤ tol·|λ|, or raise ``ConvergenceError``.

    The work starts in ``dtype`` and moves to float64 if it must. An eigenvalue within rounding of 0
    is returned as 0. ``factored`` offers a shorter way to the smallest of a semidefinite matrix.
    """
    space = operator.space
    problem = replace(problem, tol=min(problem.tol, _LOOSEST_TOL))
    keys = (stream_key(seed, number) for number in itertools.count())
    with progress.task("Finding eigenvectors") as report:
        state = SolverState(keys, report)
        # Measured: Lanczos overtakes the dense solver at about these sizes.
        if space.n <= min(DENSE_UP_TO, 200 + 12 * problem.count):
            method, pairs = "dense", _dense(operator, problem, state)
        elif factored and (found := by_inverse(operator, problem, factored, state)):
            method, pairs = "shift-invert", found
        elif problem.tol < _FLOAT32_TOL:
            method, pairs = "lanczos", iterate(operator, problem, np.float64, state)
        else:
            method, pairs = _wide_then_lanczos(operator, problem, dtype, state)

    values = np.where(abs(pairs.values) <= ZERO * state.norm, 0.0, pairs.values)
    relative = pairs.residuals / np.where(values == 0, np.inf, abs(values))
    if (short := np.flatnonzero(unconverged(pairs, problem, state))).size:
        at = short[0]
        stalled = state.n_steps < lanczos.MAX_STEPS
        cause = (
            f"is {abs(values[at]) / state.norm:.0e} of the largest, too small even for float64"
            if stalled
            else f"has not converged after {state.n_steps:,} products"
        )
        raise ConvergenceError(
            f"Eigenvalue {at + 1} {cause}: its relative residual is {relative[at]:.1e}, and tol is "
            f"{problem.tol:g}. Try fewer dimensions, a larger tol, or matrix='regularized'."
        )
    precision = pairs.vectors.dtype.name
    record = Convergence(
        relative, state.n_products, state.n_restarts, precision, method, state.n_passes
    )
    return Eigenpairs(values, pairs.vectors, pairs.next_value, record)


def memory_bytes(n: int, count: int, advice: SolverAdvice, itemsize: int) -> int:
    """Estimate the peak memory of a solve, beside the matrix."""
    narrow = itemsize * (lanczos.basis_size(count, advice.width) + 4 * advice.width)
    wide = (3 * itemsize + 2) * block_width(count) if _starts_wide(advice) else 0
    return n * (max(narrow, wide) + itemsize * count)


def _starts_wide(advice: SolverAdvice) -> bool:
    """As the device advises, unless ``GRDPG_SOLVER`` says which to start with."""
    asked = os.environ.get("GRDPG_SOLVER") or "auto"
    if asked not in ("auto", "subspace", "lanczos"):
        raise InputError(f"GRDPG_SOLVER must be auto, subspace or lanczos, not {asked!r}.")
    return advice.wide if asked == "auto" else asked == "subspace"


def _wide_then_lanczos(
    operator: Operator, problem: Eigenproblem, dtype: type, state: SolverState
) -> tuple[str, Pairs]:
    """Where the device favours it, start wide. Lanczos goes on from whatever that leaves undone."""
    wide = _starts_wide(operator.solver_advice(problem.count))
    outcome = subspace_iteration(operator, problem, dtype, state) if wide else None
    if outcome and outcome.converged:
        # The residuals that it carries from round to round drift, so they are measured afresh.
        vectors, width = outcome.vectors, block_width(problem.count)
        values, residuals = measure_residuals(operator, vectors, vectors[:0], width, state)
        pairs = Pairs(values, vectors, residuals, outcome.next_value, width)
        if not unconverged(pairs, problem, state).any():
            return "subspace", pairs
    return "lanczos", iterate(operator, problem, dtype, state, outcome.vectors if outcome else None)


def _dense(operator: Operator, problem: Eigenproblem, state: SolverState) -> Pairs:
    space, backend = operator.space, operator.space.backend
    image = space.empty(space.n, np.float64)
    operator.apply(space.own(backend.xp.eye(space.n)), image)
    matrix = backend.to_host(space.join(image))
    values, vectors = space.comm.broadcast(None if space.comm.rank else np.linalg.eigh(matrix))
    state.norm = float(abs(values).max())
    state.count(1, space.n, image.itemsize)
    order, count = problem.sort(values), problem.count_among(values)
    next_value = float(values[order[count]]) if count < space.n else 0.0
    values, vectors = values[order[:count]], vectors[:, order[:count]]
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    return Pairs(values, space.own(backend.asarray(vectors.T)), residuals, next_value, space.n)
