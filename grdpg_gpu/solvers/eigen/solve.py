"""Eigenpairs that keep their promises: accurate, complete and in order, or an error."""

import itertools
import os
from dataclasses import dataclass, replace

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, SolverAdvice
from grdpg_gpu.errors import ConvergenceError, InputError
from grdpg_gpu.solvers.eigen import lanczos
from grdpg_gpu.solvers.eigen.lanczos_runs import iterate
from grdpg_gpu.solvers.eigen.problem import ZERO, Eigenpairs, Eigenproblem
from grdpg_gpu.solvers.eigen.shift_invert import Factored, by_inverse
from grdpg_gpu.solvers.eigen.subspace import block_width, subspace_iteration
from grdpg_gpu.solvers.operators import Operator, SolverState

DENSE_UP_TO = 1000
"""No larger matrix is ever made dense."""

_FLOAT32_TOL = 5e-5  # long sums in float32 are good to 2e-5
_GUESSING_TOL = 1e-3  # looser, and good guesses could end a run before it has looked elsewhere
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


def eigenpairs(
    operator: Operator,
    problem: Eigenproblem,
    *,
    dtype: type = np.float32,
    seed: int = 0,
    factored: Factored | None = None,
    guesses: Array | None = None,
) -> tuple[Eigenpairs, Convergence]:
    """Find the wanted pairs, each with ‖Mu − λu‖ ≤ tol·|λ|, or raise ``ConvergenceError``.

    The work starts in ``dtype`` and moves to float64 if it must. An eigenvalue within rounding of 0
    is returned as 0. ``factored`` offers a shorter way to the smallest of a semidefinite matrix.
    ``guesses`` are unit vectors near those wanted: they change the time taken, and not the answer.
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
        else:
            method, pairs = _iterative(operator, problem, dtype, state, guesses)

    values = np.where(abs(pairs.values) <= ZERO * state.norm, 0.0, pairs.values)
    relative = pairs.residuals / np.where(values == 0, np.inf, abs(values))
    if (short := np.flatnonzero(problem.unconverged(pairs, state.norm))).size:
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
    facts = state.n_products, state.n_restarts, pairs.vectors.dtype.name, method, state.n_passes
    return pairs._replace(values=values), Convergence(relative, *facts)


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


def _iterative(
    operator: Operator,
    problem: Eigenproblem,
    dtype: type,
    state: SolverState,
    guesses: Array | None,
) -> tuple[str, Eigenpairs]:
    """Where the device favours it, start wide. Lanczos goes on from whatever that leaves undone."""
    space, is_tight = operator.space, problem.tol < _FLOAT32_TOL
    dtype = np.float64 if is_tight else dtype
    if guesses is not None and problem.tol <= _GUESSING_TOL:
        # With as much of a random vector in each, what they lack is found as surely as ever.
        space.fill_random(start := space.empty(len(guesses), dtype), next(state.keys))
        start *= (3 / space.n) ** 0.5
        start += guesses
    else:
        start = None
    if _starts_wide(operator.solver_advice(problem.count)) and not is_tight:
        start = subspace_iteration(operator, problem, dtype, state, start)
        if isinstance(start, Eigenpairs):
            return "subspace", start
    return "lanczos", iterate(operator, problem, dtype, state, start)


def _dense(operator: Operator, problem: Eigenproblem, state: SolverState) -> Eigenpairs:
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
    return Eigenpairs(values, space.own(backend.asarray(vectors.T)), residuals, next_value, space.n)
