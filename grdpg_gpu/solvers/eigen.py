"""Eigenpairs that keep their promises: accurate, complete and in order, or an error."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends import Array
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.errors import ConvergenceError
from grdpg_gpu.solvers import lanczos
from grdpg_gpu.solvers.lanczos import Lanczos, Pairs
from grdpg_gpu.solvers.operators import Effort, Operator
from grdpg_gpu.solvers.ritz import is_repeated
from grdpg_gpu.solvers.start import head_start
from grdpg_gpu.solvers.wanted import ZERO, Wanted, measure_residuals

DENSE_UP_TO = 1000
"""No larger matrix is ever made dense."""

_FLOAT32_TOL = 5e-5  # long sums in float32 are good to 2e-5
_LOOSEST_TOL = 1e-2  # looser, and a run may stop before an eigenvalue has come out of the noise
_MAX_WIDTH = 16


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
    """``"lanczos"`` or ``"dense"``."""


class Eigenpairs(NamedTuple):
    values: np.ndarray
    vectors: Array  # (count, n_local), orthonormal
    next_value: float  # an estimate of the first eigenvalue left out, erring away from those kept
    convergence: Convergence


def eigenpairs(
    operator: Operator, wanted: Wanted, *, dtype: type = np.float32, seed: int = 0
) -> Eigenpairs:
    """Find the wanted pairs, each with ‖Mu − λu‖ ≤ tol·|λ|, or raise ``ConvergenceError``.

    The work starts in ``dtype`` and moves to float64 if it must. An eigenvalue within rounding of 0
    is returned as 0.
    """
    space = operator.space
    wanted = replace(wanted, tol=min(wanted.tol, _LOOSEST_TOL))
    keys = (stream_key(seed, number) for number in itertools.count())
    with progress.task("Finding eigenvectors") as report:
        effort = Effort(keys, report)
        # Measured: Lanczos overtakes the dense solver at about these sizes.
        dense = space.n <= min(DENSE_UP_TO, 200 + 12 * wanted.count)
        if dense:
            pairs = _dense(operator, wanted, effort)
        else:
            pairs = _iterate(
                operator, wanted, dtype if wanted.tol >= _FLOAT32_TOL else np.float64, effort
            )

    values = np.where(abs(pairs.values) <= ZERO * effort.norm, 0.0, pairs.values)
    relative = pairs.residuals / np.where(values == 0, np.inf, abs(values))
    if (short := np.flatnonzero(_is_short(pairs, wanted, effort))).size:
        at = short[0]
        stalled = effort.n_steps < lanczos.MAX_STEPS
        cause = (
            f"is {abs(values[at]) / effort.norm:.0e} of the largest, too small even for float64"
            if stalled
            else f"has not converged after {effort.n_steps:,} products"
        )
        raise ConvergenceError(
            f"Eigenvalue {at + 1} {cause}: its relative residual is {relative[at]:.1e}, and tol is "
            f"{wanted.tol:g}. Try fewer dimensions, a larger tol, or matrix='regularized'."
        )
    record = Convergence(
        relative, effort.n_products, effort.n_restarts, pairs.vectors.dtype.name,
        "dense" if dense else "lanczos",
    )  # fmt: skip
    return Eigenpairs(values, pairs.vectors, pairs.next_value, record)


def memory_bytes(n: int, count: int, width: int, itemsize: int) -> int:
    """Estimate the peak memory of a solve, beside the matrix."""
    return n * itemsize * (lanczos.basis_size(count, width) + count + 4 * width)


def _is_short(pairs: Pairs, wanted: Wanted, effort: Effort) -> np.ndarray:
    return ~(pairs.residuals <= wanted.targets(pairs.values, effort.norm))


def _dense(operator: Operator, wanted: Wanted, effort: Effort) -> Pairs:
    space, backend = operator.space, operator.space.backend
    image = space.empty(space.n, np.float64)
    operator.apply(space.own(backend.xp.eye(space.n)), image)
    matrix = backend.to_host(space.join(image))
    values, vectors = space.comm.broadcast(None if space.comm.rank else np.linalg.eigh(matrix))
    effort.norm, effort.n_products = float(abs(values).max()), space.n
    order, count = wanted.sort(values), wanted.count_among(values)
    next_value = float(values[order[count]]) if count < space.n else 0.0
    values, vectors = values[order[:count]], vectors[:, order[:count]]
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    return Pairs(values, space.own(backend.asarray(vectors.T)), residuals, next_value, space.n)


def _iterate(operator: Operator, wanted: Wanted, dtype: type, effort: Effort) -> Pairs:
    """Run Lanczos; while the pairs fall short, go on from them with more precision or more care."""
    guesses, aim, pace = None, wanted, operator.pace(wanted.count)
    by_magnitude = wanted.order == "magnitude" or (
        wanted.order == "largest" and operator.bounds[0] >= 0
    )
    roomy = wanted.count + 2 <= pace.width <= operator.space.n // 4
    if pace.overhead >= 1 and roomy and by_magnitude and wanted.floor is None:
        guesses = head_start(operator, wanted, pace, dtype, effort)
    while True:
        pairs = Lanczos(operator, aim, dtype, pace, effort).run(guesses)
        first_run_sufficed = not _is_short(pairs, wanted, effort).any()
        if first_run_sufficed:
            pairs = _add_copies(operator, aim, pairs, effort)
            if not _is_short(pairs, wanted, effort).any():
                return pairs
        if effort.n_steps >= lanczos.MAX_STEPS:
            return pairs
        if first_run_sufficed and aim is wanted:
            aim = replace(wanted, margin=0.1)  # Merging copies mixes their residuals.
        elif dtype is np.float64:
            return pairs
        else:
            dtype = np.float64
        guesses = pairs.vectors.astype(dtype)


def _add_copies(operator: Operator, wanted: Wanted, pairs: Pairs, effort: Effort) -> Pairs:
    """A block finds no more copies of an eigenvalue than its width. Where it did, look for more."""
    space, latest = operator.space, pairs
    while len(pairs.values) < space.n and effort.n_steps < lanczos.MAX_STEPS:
        keys = wanted.keys(pairs.values)
        rounding = max(np.finfo(pairs.vectors.dtype).eps, 1e-12) * effort.norm
        repeated = latest.values[
            is_repeated(latest.values, latest.residuals + rounding, latest.width)
        ]
        if len(keys) == wanted.count:  # More copies of the last value would change nothing.
            repeated = repeated[
                abs(repeated - pairs.values[-1])
                > 2 * wanted.tol * abs(repeated) + ZERO * effort.norm
            ]
            repeated = repeated[wanted.keys(repeated) > keys[-1]]
        if not len(repeated):
            break
        floor = (
            keys[-1] + wanted.tol * abs(keys[-1]) / 2 if len(keys) == wanted.count else wanted.floor
        )
        n_places = wanted.count - int((keys >= wanted.keys(repeated).max()).sum())
        search = replace(
            wanted, count=min(max(n_places, 1), space.n - len(keys)), floor=floor,
            sought=float(wanted.keys(repeated).min()),
        )  # fmt: skip
        width = latest.width if latest is pairs else min(2 * latest.width, _MAX_WIDTH)
        pace = operator.pace(wanted.count)._replace(width=width)
        latest = Lanczos(operator, search, pairs.vectors.dtype.type, pace, effort, pairs).run()
        if not len(latest.values):
            break
        pairs = _merge(operator, wanted, pairs, latest, effort)
    return pairs


def _merge(operator: Operator, wanted: Wanted, old: Pairs, new: Pairs, effort: Effort) -> Pairs:
    """Return the best pairs in the span of both sets."""
    space, backend = operator.space, operator.space.backend
    vectors = backend.xp.concatenate([old.vectors, new.vectors])
    image = space.empty(len(new.values), vectors.dtype)
    operator.apply(new.vectors, image)
    projection = np.diag(np.concatenate([old.values, new.values]))
    projection[:, len(old.values) :] = space.inner_on_host(vectors, image)
    values, coordinates = space.eigh(projection)
    order, count = wanted.sort(values), wanted.count_among(values)
    backend.combine(coordinates[:, order[:count]], vectors, vectors[:count])
    next_value = float(values[order[count]]) if count < len(values) else new.next_value
    values, residuals = measure_residuals(operator, vectors[:count], vectors[:0], old.width)
    effort.n_products += len(image) + count
    return Pairs(values, vectors[:count], residuals, next_value, old.width)
