"""Polynomials of the matrix, for when convergence is slow.

Lanczos on p(M) takes about as many products as on M, but orthogonalises once per ``degree`` of them
and restarts far less often.
"""

from dataclasses import dataclass

import numpy as np

from grdpg_gpu.backends import Array, Fused
from grdpg_gpu.solvers.operators import Operator


@dataclass(frozen=True)
class Chebyshev:
    """p(λ) = T((λ − center) / radius): within ±1 on the interval, and steep outside it.

    The degree is odd, so outside the interval p keeps the order of eigenvalues and their side.
    The default is p(λ) = λ.
    """

    degree: int = 1
    center: float = 0.0
    radius: float = 1.0

    def apply(self, operator: Operator, x: Array, out: Array, scratch: Array) -> None:
        """Set ``out`` to p(M) x by the three-term recurrence, which alternates with ``scratch``."""
        alpha, shift = 1 / self.radius, -self.center / self.radius
        operator.apply(x, out, Fused(alpha, own=x if shift else None, shift=shift))
        older, newer = x, out
        for step in range(1, self.degree):
            target = scratch[: len(x)] if step % 2 else out
            terms = Fused(2 * alpha, own=newer if shift else None, shift=2 * shift, z=older, beta=-1)
            operator.apply(newer, target, terms)
            older, newer = newer, target

    def undo(self, images: np.ndarray) -> np.ndarray:
        """Return the λ with these values of p; inside the interval, just some λ in order."""
        outside = np.cosh(np.arccosh(np.maximum(abs(images), 1)) / self.degree)
        scaled = np.where(abs(images) > 1, np.copysign(outside, images), images)
        return images if self.degree == 1 else self.center + self.radius * scaled

    def residual_per_residual(self, images: np.ndarray) -> np.ndarray:
        """Estimate a vector's residual on M over that on p(M).

        It is the root mean square of (λ − μ) / (p(λ) − p(μ)), for μ spread over the interval.
        """
        if self.degree == 1:
            return np.ones_like(images)
        size = np.maximum(abs(images), 1 + 1e-12)
        distance = np.sqrt((self.undo(images) - self.center) ** 2 + self.radius**2 / 2)
        return distance * np.sqrt(size / (size**2 - 1) ** 1.5)
