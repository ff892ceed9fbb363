"""A matrix's norm, to under 1%, from the three-term recurrence alone.

The extreme Ritz values converge whether or not the vectors stay orthogonal, so no basis is kept.
"""

import math

import numpy as np

from grdpg_gpu.backends.protocol import ProductTerms
from grdpg_gpu.solvers.operators import Operator

_EXHAUSTED = 1e-5  # of a product's squared length: less than this is left when the space runs out


def estimate_norm(operator: Operator, n_steps: int, dtype: type, key: int) -> float:
    """Return the largest Ritz value in size after ``n_steps`` products: never over the norm."""
    return float(abs(spectral_density(operator, n_steps, dtype, key)[0]).max())


def spectral_density(
    operator: Operator, n_steps: int, dtype: type, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """Ritz values, and about how many eigenvalues each stands for (Gauss quadrature)."""
    space = operator.space
    pair = space.empty(2, dtype)
    space.fill_random(pair[:1], key)
    diagonal, lengths = [], [math.sqrt(space.inner_on_host(pair[:1], pair[:1])[0, 0])]
    for step in range(n_steps):
        # Vectors are left at their own lengths, and the product overwrites the one before.
        now = step % 2
        newer, older = pair[now : now + 1], pair[1 - now : 2 - now]
        back = {"z": older, "beta": -lengths[-1] / lengths[-2]} if step else {}
        operator.apply(newer, older, ProductTerms(1 / lengths[-1])._replace(**back))
        products = space.inner_on_host(pair, pair)
        # The length is measured afresh: errors would grow in one carried from step to step.
        share, squared = products[0, 1] / products[now, now], products[1 - now, 1 - now]
        diagonal.append(share * lengths[-1])
        remaining = squared - share * products[0, 1]
        if remaining <= _EXHAUSTED * max(squared, lengths[-1] ** 2 if step else 0):
            break
        space.backend.combine(np.array([[share]]), newer, older, subtract=True)
        lengths.append(math.sqrt(remaining))
    tridiagonal = np.diag(diagonal) + np.diag(lengths[1 : len(diagonal)], 1)
    values, vectors = space.eigh(tridiagonal)
    return values, space.n * vectors[0] ** 2
