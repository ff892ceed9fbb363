"""A head start for Lanczos, where waiting for the device costs more than a product.

A block wider than the number of pairs wanted holds them all, and a polynomial can draw them out
with a few waits in place of one at each step. This only chooses the first block, which
Lanczos then judges.
"""

import math

import numpy as np

from grdpg_gpu.backends import Array, Pace
from grdpg_gpu.solvers.filters import Chebyshev
from grdpg_gpu.solvers.operators import Effort, Operator
from grdpg_gpu.solvers.wanted import Wanted

_FIRST_DEGREE = 6
_SMALLEST_GAP = 1.05
_MOST_GROWTH = 13  # The logarithm of a ratio that float32 can still resolve.
_AIM = 0.3  # of the tolerance


def head_start(
    operator: Operator, wanted: Wanted, pace: Pace, dtype: type, effort: Effort
) -> Array:
    """Return a block of vectors that lean toward the eigenvalues of largest magnitude."""
    space, k, width = operator.space, wanted.count, pace.width
    most_steps = 25 + 6 * pace.overhead  # More would mean a narrow gap, where Lanczos does better.
    vectors = space.empty(4 * width, dtype)
    block, image, leaning, scratch = (vectors[i * width : (i + 1) * width] for i in range(4))
    space.fill_random(block, next(effort.keys))
    n_steps, edge = 0, None
    while True:
        operator.apply(block, image)
        sizes, outside, rotation = _by_size(operator, vectors[: 2 * width])
        # Random vectors see the spread of the noise, and a semicircle ends at twice its spread.
        edge = edge or 2 * float(sizes[-1])
        cut = max(edge, float(sizes[-1]))
        effort.count(1, width)
        n_steps += 1
        if not cut > 0:
            return block.copy()
        # The strongest direction must not leave the weakest in its rounding error.
        degree = (
            _FIRST_DEGREE
            if n_steps == 1
            else int(_MOST_GROWTH / math.acosh(max(sizes[0] / cut, 2)))
        )
        needed = math.inf
        if sizes[k - 1] > _SMALLEST_GAP * cut:
            shortfall = max(outside[:k].max() / (_AIM * wanted.tol), 1)
            needed = math.ceil(math.acosh(shortfall) / math.acosh(sizes[k - 1] / cut))
        hopeless = n_steps + needed > most_steps and n_steps > 2 * math.log(space.n)
        if hopeless or needed == 0:
            space.backend.combine(rotation, block, block)
            return block.copy()
        degree = max(2, int(min(degree, needed)))
        space.backend.combine(rotation, block, leaning)
        space.backend.combine(rotation / cut, image, image)
        Chebyshev(degree, 0, cut).apply(operator, leaning, block, scratch, vectors[:0], image)
        effort.count(degree - 1, width)
        n_steps += degree - 1
        if degree >= needed:
            return block.copy()


def _by_size(operator: Operator, both: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From X and M X, find orthonormal Y = X·rotation with ‖M y‖ falling.

    Returns those sizes, the share of each M y that lies outside the block, and the rotation.
    """
    space, width = operator.space, len(both) // 2
    products = space.inner_on_host(both, both)
    lengths = np.sqrt(products.diagonal()[:width])
    shares, axes = space.eigh(products[:width, :width] / lengths / lengths[:, None])
    rounding = 10 * np.finfo(both.dtype).eps
    whitening = axes / np.sqrt(shares.clip(rounding)) / lengths[:, None]
    squares, axes = space.eigh(whitening.T @ products[width:, width:] @ whitening)
    squares, rotation = squares[::-1].clip(0), whitening @ axes[:, ::-1]
    inside = ((rotation.T @ products[:width, width:] @ rotation) ** 2).sum(axis=0)
    return np.sqrt(squares), np.sqrt((1 - inside / squares.clip(1e-300)).clip(rounding)), rotation
