"""Reads a Lanczos run's Ritz pairs: how far they are from done, and whether any may be missing."""

import math
from typing import NamedTuple

import numpy as np

from grdpg_gpu.solvers.eigen.problem import Eigenproblem


class Ritz(NamedTuple):
    """The Ritz pairs, best first, in terms of M."""

    values: np.ndarray
    errors: np.ndarray  # how much further out each value may yet move
    residuals: np.ndarray
    at_limit: np.ndarray  # whether rounding stops a pair from improving
    images: np.ndarray  # the values under the filter
    coordinates: np.ndarray


def rivals(problem: Eigenproblem, values: np.ndarray, count: int, *, young: bool) -> list[int]:
    """Return the places of the pairs left out that might yet overtake the last one wanted."""
    if young:  # In a small basis, an exact copy of a repeated value can stand before a better one.
        return list(range(count, len(values)))
    if problem.order != "magnitude":
        return [count] if count < problem.count else []
    # The two ends of the spectrum converge at their own rates.
    ends = (count + int(values[count:].argmin()), count + int(values[count:].argmax()))
    return [end for end in ends if count < problem.count or values[end] * values[count - 1] < 0]


def has_surfaced(distance: float, cycles: np.ndarray, n: int) -> bool:
    """Whether an eigenvalue ``distance`` radii from the middle of the rest would have passed them.

    Its share of a random block is about 1/√n, and grows as a Chebyshev polynomial in each of the
    ``cycles``, the numbers of steps between restarts.
    """
    if distance <= 1:
        return False
    growth = log_chebyshev(cycles.clip(0), math.acosh(distance)).sum()
    return bool(growth >= growth_to_surface(distance, n))


def growth_to_surface(distance: float, n: int) -> float:
    """The logarithm of the growth after which such an eigenvalue is all but sure to show."""
    return math.log(30 * math.sqrt(n * distance / (distance - 1)))


def log_chebyshev(degree: np.ndarray | int, angle: np.ndarray | float) -> np.ndarray:
    """The logarithm of Chebyshev's polynomial at cosh(angle)."""
    return np.logaddexp(degree * angle, -degree * angle) - math.log(2)


def is_repeated(values: np.ndarray, blurs: np.ndarray, width: int) -> np.ndarray:
    """Mark each group of ``width`` or more values, too close for their errors to tell apart.

    A block finds no more copies of an eigenvalue than its width, so these may have further ones.
    """
    marked = np.zeros(len(values), bool)
    if len(values) >= width:
        groups = np.lib.stride_tricks.sliding_window_view(np.argsort(values), width)
        # Values spread over s residuals hide one more with a chance of about s^−width.
        spread = (10 if width < 4 else 4) * blurs[groups].max(axis=1)
        marked[groups[np.ptp(values[groups], axis=1) <= spread]] = True
    return marked
