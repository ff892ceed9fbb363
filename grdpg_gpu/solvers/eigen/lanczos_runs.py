"""Runs of Lanczos, one after another, until the pairs are accurate and no copy is missing."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.solvers.eigen import lanczos
from grdpg_gpu.solvers.eigen.lanczos import Lanczos
from grdpg_gpu.solvers.eigen.problem import ZERO, Eigenpairs, Eigenproblem, measure_residuals
from grdpg_gpu.solvers.eigen.ritz import is_repeated
from grdpg_gpu.solvers.operators import Operator, SolverState

_MAX_WIDTH = 16


def iterate(
    operator: Operator,
    problem: Eigenproblem,
    dtype: type,
    state: SolverState,
    guesses: Array | None = None,
) -> Eigenpairs:
    """Run Lanczos; while the pairs fall short, go on from them with more precision or more care."""
    aim, advice = problem, operator.solver_advice(problem.count)
    while True:
        pairs = Lanczos(operator, aim, dtype, advice, state).run(guesses)
        first_run_sufficed = not problem.unconverged(pairs, state.norm).any()
        if first_run_sufficed:
            pairs = _add_copies(operator, aim, pairs, state)
            if not problem.unconverged(pairs, state.norm).any():
                return pairs
        if state.n_steps >= lanczos.MAX_STEPS:
            return pairs
        if first_run_sufficed and aim is problem:
            aim = replace(problem, margin=0.1)  # Merging copies mixes their residuals.
        elif dtype is np.float64:
            return pairs
        else:
            dtype = np.float64
        guesses = pairs.vectors.astype(dtype)


def _add_copies(
    operator: Operator, problem: Eigenproblem, pairs: Eigenpairs, state: SolverState
) -> Eigenpairs:
    """A block finds no more copies of an eigenvalue than its width. Where it did, look for more."""
    space, latest = operator.space, pairs
    while len(pairs.values) < space.n and state.n_steps < lanczos.MAX_STEPS:
        keys = problem.keys(pairs.values)
        rounding = max(np.finfo(pairs.vectors.dtype).eps, 1e-12) * state.norm
        repeated = latest.values[
            is_repeated(latest.values, latest.residuals + rounding, latest.width)
        ]
        if len(keys) == problem.count:  # More copies of the last value would change nothing.
            repeated = repeated[
                abs(repeated - pairs.values[-1])
                > 2 * problem.tol * abs(repeated) + ZERO * state.norm
            ]
            repeated = repeated[problem.keys(repeated) > keys[-1]]
        if not len(repeated):
            break
        floor = (
            keys[-1] + problem.tol * abs(keys[-1]) / 2
            if len(keys) == problem.count
            else problem.floor
        )
        n_places = problem.count - int((keys >= problem.keys(repeated).max()).sum())
        search = replace(
            problem,
            count=min(max(n_places, 1), space.n - len(keys)),
            floor=floor,
            sought=float(problem.keys(repeated).min()),
        )
        width = latest.width if latest is pairs else min(2 * latest.width, _MAX_WIDTH)
        advice = operator.solver_advice(problem.count)._replace(width=width)
        latest = Lanczos(operator, search, pairs.vectors.dtype.type, advice, state, pairs).run()
        if not len(latest.values):
            break
        pairs = _merge(operator, problem, pairs, latest, state)
    return pairs


def _merge(
    operator: Operator, problem: Eigenproblem, old: Eigenpairs, new: Eigenpairs, state: SolverState
) -> Eigenpairs:
    """Return the best pairs in the span of both sets."""
    space, backend = operator.space, operator.space.backend
    vectors = backend.xp.concatenate([old.vectors, new.vectors])
    image = space.empty(len(new.values), vectors.dtype)
    operator.apply(new.vectors, image)
    projection = np.diag(np.concatenate([old.values, new.values]))
    projection[:, len(old.values) :] = space.inner_on_host(vectors, image)
    values, coordinates = space.eigh(projection)
    order, count = problem.sort(values), problem.count_among(values)
    backend.combine(coordinates[:, order[:count]], vectors, vectors[:count])
    next_value = float(values[order[count]]) if count < len(values) else new.next_value
    values, residuals = measure_residuals(operator, vectors[:count], vectors[:0], old.width, state)
    state.count(1, len(image), image.itemsize)
    return Eigenpairs(values, vectors[:count], residuals, next_value, old.width)
