"""Runs of Lanczos, one after another, until the pairs are accurate and no copy is missing."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.solvers.eigen import lanczos
from grdpg_gpu.solvers.eigen.lanczos import Lanczos, Pairs
from grdpg_gpu.solvers.eigen.problem import ZERO, Wanted, measure_residuals
from grdpg_gpu.solvers.eigen.ritz import is_repeated
from grdpg_gpu.solvers.operators import Effort, Operator

_MAX_WIDTH = 16


def is_short(pairs: Pairs, wanted: Wanted, effort: Effort) -> np.ndarray:
    """Mark the pairs whose residuals are too large."""
    return ~(pairs.residuals <= wanted.targets(pairs.values, effort.norm))


def iterate(
    operator: Operator, wanted: Wanted, dtype: type, effort: Effort, guesses: Array | None = None
) -> Pairs:
    """Run Lanczos; while the pairs fall short, go on from them with more precision or more care."""
    aim, pace = wanted, operator.pace(wanted.count)
    while True:
        pairs = Lanczos(operator, aim, dtype, pace, effort).run(guesses)
        first_run_sufficed = not is_short(pairs, wanted, effort).any()
        if first_run_sufficed:
            pairs = _add_copies(operator, aim, pairs, effort)
            if not is_short(pairs, wanted, effort).any():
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
    values, residuals = measure_residuals(operator, vectors[:count], vectors[:0], old.width, effort)
    effort.count(1, len(image), image.itemsize)
    return Pairs(values, vectors[:count], residuals, next_value, old.width)
