"""Many leading eigenvectors, roughly, from a bounded number of products.

Features and recommendations want a hundred or more, most of them inside a dense part of the
spectrum. There single eigenvectors converge slowly, and any smooth mixture of them serves as well.
"""

from typing import NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, ProductTerms
from grdpg_gpu.solvers.operators import Operator, Space

_MOST_DEGREE = 12
_MOST_GROWTH = 1e4  # of one direction against another in a round, which float32 must resolve
_RESOLVED = 1e-6  # the least share of a Gram matrix's norm that is not rounding


class Sketch(NamedTuple):
    """Ritz pairs, by falling size."""

    values: np.ndarray
    """uᵀMu."""
    sizes: np.ndarray
    """‖Mu‖. It exceeds the value's magnitude as far as u is a mixture."""
    vectors: Array
    """(count, n_local), in float32. Past the matrix's rank they may be zero."""
    n_products: int


def sketch(
    operator: Operator, count: int, *, n_rounds: int, lowest: float | None = None, seed: int = 0
) -> Sketch:
    """Chebyshev subspace iteration towards the largest magnitudes, with no test of convergence.

    Given the spectrum's ``lowest`` end, it goes towards the largest values instead. The operator's
    upper bound should be tight, since it limits the degree.
    """
    space = operator.space
    vectors, image, n_steps = space.empty(count, np.float32), space.empty(count, np.float32), 1
    space.fill_random(vectors, stream_key(seed, 4))
    with progress.task("Finding eigenvectors") as report:
        for done in range(n_rounds):
            _orthonormalize(space, vectors)
            operator.apply(vectors, image)
            cut = max(_least_size(space, vectors, image), operator.bounds[1] / _MOST_GROWTH)
            center = 0.0 if lowest is None else (cut + lowest) / 2
            radius = cut - center
            growth = np.arccosh(max((operator.bounds[1] - center) / radius, 1.01))
            degree = int(np.clip(np.arccosh(_MOST_GROWTH) / growth, 1, _MOST_DEGREE))
            if center:
                image -= center * vectors
            image /= radius
            for _ in range(degree - 1):
                terms = ProductTerms(2 / radius, z=vectors, beta=-1.0)
                if center:
                    terms = terms._replace(own=image, shift=-2 * center / radius)
                operator.apply(image, vectors, terms)
                vectors, image = image, vectors
            vectors, image, n_steps = image, vectors, n_steps + degree
            report((done + 1) / n_rounds)
    for _ in range(2):
        _orthonormalize(space, vectors)
    operator.apply(vectors, image)
    values, rotation = space.eigh(space.inner_on_host(vectors, image))
    squares = np.einsum("ij,ij->j", rotation, space.inner_on_host(image, image) @ rotation)
    sizes = np.sqrt(squares.clip(0))
    order = np.argsort(-sizes, kind="stable")
    space.backend.combine(np.ascontiguousarray(rotation[:, order]), vectors, vectors)
    return Sketch(values[order], sizes[order], vectors, n_steps * count)


def _orthonormalize(space: Space, vectors: Array) -> None:
    """In place, weakest first. A direction that is lost in rounding is left short."""
    squares, rotation = space.eigh(space.inner_on_host(vectors, vectors))
    floor = max(_RESOLVED * squares[-1], np.finfo(np.float32).tiny)
    space.backend.combine(rotation / np.sqrt(squares.clip(floor)), vectors, vectors)


def _least_size(space: Space, vectors: Array, image: Array) -> float:
    """‖Mu‖ / ‖u‖ over the few directions that the last filter favoured least."""
    weakest = slice(max(1, len(vectors) // 16))
    before, after = (space.inner_on_host(x[weakest], x[weakest]).trace() for x in (vectors, image))
    return float(np.sqrt(after / before)) if before else 0.0
