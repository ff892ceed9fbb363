"""Polynomials of the matrix.

Lanczos on p(M) takes about as many products as on M, but orthogonalises once per ``degree`` of them
and restarts far less often.
"""

from dataclasses import dataclass

import numpy as np

from grdpg_gpu.backends.protocol import Array, ProductTerms
from grdpg_gpu.solvers.operators import Operator


@dataclass(frozen=True)
class Chebyshev:
    """p(λ) = T((λ − center) / radius): within ±1 on the interval, and steep outside it.

    With an odd degree, p keeps the order and the side of the eigenvalues outside the interval.
    The default is p(λ) = λ.
    """

    degree: int = 1
    center: float = 0.0
    radius: float = 1.0
    purge_every: int = 0
    """After so many products, locked vectors are removed again, before they swamp the rest."""

    def apply(
        self, operator: Operator, x: Array, out: Array, scratch: Array, locked: Array
    ) -> None:
        """Set ``out`` to p(M) x by the three-term recurrence, which alternates with ``scratch``."""
        older, newer = None, x
        for step in range(1, self.degree + 1):
            target = scratch[: len(x)] if (self.degree - step) % 2 else out
            alpha = (1 if older is None else 2) / self.radius
            own = newer if self.center else None
            terms = ProductTerms(alpha, own=own, shift=-alpha * self.center, z=older, beta=-1)
            operator.apply(newer, target, terms)
            older, newer = newer, target
            if self.purge_every and step % self.purge_every == 0 and step < self.degree:
                for block in (newer, older)[: min(step, 2)]:
                    operator.space.remove(locked, block)

    def undo(self, images: np.ndarray) -> np.ndarray:
        """Return the λ with these values of p; inside the interval, just some λ in order."""
        if self.degree == 1:
            return images
        outside = np.cosh(np.arccosh(np.maximum(abs(images), 1)) / self.degree)
        return self.center + self.radius * np.where(
            abs(images) > 1, np.copysign(outside, images), images
        )

    def residual_per_residual(self, images: np.ndarray) -> np.ndarray | float:
        """Estimate a vector's residual on M over that on p(M).

        It is the root mean square of (λ − μ) / (p(λ) − p(μ)), for μ spread over the interval.
        """
        if self.degree == 1:
            return 1.0
        size = np.maximum(abs(images), 1 + 1e-12)
        distance = np.sqrt((self.undo(images) - self.center) ** 2 + self.radius**2 / 2)
        return distance * np.sqrt(size / (size**2 - 1) ** 1.5)

    def polish(
        self, operator: Operator, vectors: Array, values: np.ndarray, locked: Array, width: int
    ) -> None:
        """Damp the errors of Ritz vectors, best first, and make them orthonormal again."""
        space, backend = operator.space, operator.space.backend
        images, scratch = (space.empty(width, vectors.dtype) for _ in range(2))
        for first in range(0, len(vectors), width):
            block = vectors[first : first + width]
            image = images[: len(block)]
            self.apply(operator, block, image, scratch, locked)
            # The filter is as steep at the other end of its interval: put a root there.
            operator.apply(image, block)
            mirrored = 2 * self.center - values[first : first + len(block)]
            backend.combine(np.diag(mirrored), image, block, subtract=True)
        if len(locked):
            space.remove(locked, vectors)
        factor = np.linalg.cholesky(space.inner_on_host(vectors, vectors))
        backend.combine(np.linalg.inv(factor).T, vectors, vectors)
