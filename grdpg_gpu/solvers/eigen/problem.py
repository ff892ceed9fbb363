"""Which eigenpairs are wanted, how accurately, and how they are measured."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.solvers.operators import Operator, SolverState

ORDERS = ("magnitude", "largest", "smallest")

ZERO = 100 * float(np.finfo(np.float64).eps)
"""An eigenvalue under this share of the norm is 0."""

ZERO_RESIDUAL = 1e-10
"""The residual that such an eigenvalue may have, as a share of the norm."""

_LEAST_RESIDUAL = 16 * float(np.finfo(np.float64).eps)  # of the norm: a product's own rounding


class Eigenpairs(NamedTuple):
    """What the solver and each of its stages return: eigenpairs, or singular triplets."""

    values: np.ndarray
    vectors: Array  # (count, n_local), orthonormal; the left ones, if there are right ones
    residuals: np.ndarray
    next_value: float  # an estimate of the first value left out, erring away from those kept
    width: int  # of the block: at most this many copies of an eigenvalue are sure to be found
    right_vectors: Array | None = None


@dataclass(frozen=True)
class Eigenproblem:
    """The first ``count`` pairs in an order. The higher a value's *key*, the sooner it comes."""

    count: int
    order: str
    tol: float
    floor: float | None = None
    """Pairs whose key is not above this are not wanted, so there may be fewer than ``count``."""
    sought: float = 0.0
    """With a floor: the lowest key at which a pair must not go unnoticed."""
    margin: float = 0.8
    """The share of the tolerance to aim for; the rest covers rounding in the products."""
    widest_tie: float = 1.0
    """Magnitudes tie within 2·tol, or this share if it is less."""

    @property
    def side(self) -> int:
        return -1 if self.order == "smallest" else 1

    def keys(self, values: np.ndarray) -> np.ndarray:
        if self.order != "magnitude":
            return self.side * values
        # In a tie, the positive value comes first.
        return np.where(values > 0, values * (1 + min(2 * self.tol, self.widest_tie)), -values)

    def sort(self, values: np.ndarray) -> np.ndarray:
        return np.argsort(-self.keys(values), kind="stable")

    def count_among(self, values: np.ndarray) -> int:
        n_above = len(values) if self.floor is None else int((self.keys(values) > self.floor).sum())
        return min(self.count, n_above)

    def targets(self, values: np.ndarray, norm: float) -> np.ndarray:
        """The residual that each pair may have."""
        relative = np.maximum(self.tol * abs(values), _LEAST_RESIDUAL * norm)
        return np.where(abs(values) <= ZERO * norm, ZERO_RESIDUAL * norm, relative)

    def unconverged(self, pairs: Eigenpairs, norm: float) -> np.ndarray:
        return ~(pairs.residuals <= self.targets(pairs.values, norm))

    def interval(self, value: float, far: float, beyond: float = 1.0) -> tuple[float, float]:
        """Return the center and radius of the values that come after ``value``.

        ``far`` is the unwanted end of the spectrum; ``value`` is ``beyond`` radii from the center.
        """
        if self.order == "magnitude":
            # A positive value that ties with a negative one comes before it, though it is smaller.
            return 0.0, float(self.keys(np.array(value)) / self.keys(np.array(1.0))) / beyond
        radius = float(abs(value - far)) / (1 + beyond)
        return far + self.side * radius, radius


def measure_residuals(
    operator: Operator, vectors: Array, locked: Array, width: int, state: SolverState
) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit vector's Rayleigh quotient λ and ‖Mu − λu‖, less its part in ``locked``."""
    space, step, xp = operator.space, max(width, 4), operator.space.backend.xp
    measured = xp.empty((2, len(vectors)))
    scratch = space.empty(min(step, len(vectors)), vectors.dtype)
    for first in range(0, len(vectors), step):
        block = vectors[first : first + step]
        image = scratch[: len(block)]
        operator.apply(block, image)
        state.count(1, len(block), block.itemsize)
        quotients = space.inner(block, image).diagonal() / space.inner(block, block).diagonal()
        space.backend.combine(xp.diag(quotients), block, image, subtract=True)
        if len(locked):
            space.remove(locked, image)
        measured[0, first : first + step] = quotients
        measured[1, first : first + step] = space.inner(image, image).diagonal()
    values, squares = space.backend.to_host(measured)
    return values, np.sqrt(squares)
