"""A block of vectors and their residuals, improved by polynomials that are summed in bfloat16.

With R = M X − X Λ, write p(M) X = (X + E) p(Λ). The correction E follows Chebyshev's recurrence
with R as a source, so its rounding errors are relative to the residual, and set no floor on it. The
correction that is kept is the rounded one: one more product, summed in full precision, then gives
the new residuals exactly. See Kodali, Ramakrishnan and Motamarri, arXiv 2503.22652.
"""

import numpy as np

from grdpg_gpu.backends.blocks import BFLOAT16
from grdpg_gpu.backends.protocol import Array, BlockTerms
from grdpg_gpu.solvers.operators import BlockOperator, SolverState, Space


class CorrectedBlock:
    """``stacked`` holds the vectors X, and then the residuals M X − X·diag(``shifts``)."""

    def __init__(
        self, space: Space, operator: BlockOperator, width: int, dtype: type, state: SolverState
    ) -> None:
        self._space, self._operator, self._state = space, operator, state
        self.stacked = space.empty(2 * width, dtype)
        self.vectors, self._residuals = self.stacked[:width], self.stacked[width:]
        self.shifts = np.zeros(width)
        # The recurrence alternates between the first two, and ends in the first. The others are
        # then free to hold its exact product.
        shape = (space.n_local, width)
        blocks = space.backend.xp.empty((1 + self.stacked.itemsize // 2, *shape), BFLOAT16)
        self._last, self._other, self._source = blocks[0], blocks[1], blocks[2]
        self._image = blocks[1:].reshape(-1).view(dtype).reshape(shape)

    def start(self, guesses: Array | None = None) -> None:
        """From random vectors. The first is constant in the block, and shows the norm at once."""
        self._space.fill_random(self.vectors, next(self._state.keys))
        factors = self._operator.node_factors
        self.vectors[0] = 1 if factors is None else 1 / factors
        if guesses is not None:
            self.vectors[1 : 1 + len(guesses)] = guesses
        self.restart()

    def restart(self) -> None:
        """Round the vectors, and find their residuals afresh."""
        self._space.backend.round_to_block(self.vectors, self._operator.node_factors, self._last)
        self.stacked.fill(0)
        self.shifts = np.zeros(len(self.shifts))
        self._accept(np.ones(len(self.shifts)))

    def rotate(self, rotation: np.ndarray, shifts: np.ndarray) -> None:
        """Replace X by X·rotation, with residuals for other ``shifts``."""
        weights = np.hstack([np.vstack([rotation, 0 * rotation]), self.turn(rotation, shifts)])
        self._space.backend.combine(weights, self.stacked, self.stacked)
        self.shifts = shifts

    def turn(self, rotation: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """The weights of ``stacked`` that give the residuals of X·rotation."""
        return np.vstack([(self.shifts[:, None] - shifts) * rotation, rotation])

    def filter(self, degree: int, center: float, radius: float) -> None:
        """Apply T((M − center) / radius), of degree 2 or more. No shift may be inside its interval.

        The steps are queued with no wait and no allocation.
        """
        backend, distances = self._space.backend, self.shifts - center
        # E is held times its shift's distance, so that the recurrence starts from R itself.
        table, ratio = np.empty((degree - 1, 4, len(distances))), radius / distances
        for row in table:
            older_ratio, ratio = ratio, 1 / (2 * distances / radius - ratio)
            gain = 2 * ratio / radius
            row[:] = gain, -center * gain, distances * gain, -ratio * older_ratio
        coefficients = backend.asarray(table, np.float32)
        backend.round_to_block(self._residuals, self._operator.node_factors, self._source)
        older, newer = None, self._source
        for step in range(degree - 1):
            out = self._other if (degree - step) % 2 else self._last
            own = newer if center else None
            terms = BlockTerms(coefficients[step], own=own, source=self._source, previous=older)
            self._multiply(newer, out, terms)
            older, newer = newer, out
        self._accept(1 / distances)

    def _accept(self, scales: np.ndarray) -> None:
        """Add the last block, times ``scales``, to the vectors, and its residuals to theirs."""
        backend, factors = self._space.backend, self._operator.node_factors
        ones, zeros = np.ones_like(scales), np.zeros_like(scales)
        table = backend.asarray(
            np.array([ones, -self.shifts, zeros, zeros, scales]), self.stacked.dtype
        )
        self._multiply(self._last, self._image, BlockTerms(table[:4], own=self._last))
        backend.add_block(self._last, factors, table[4], self.vectors)
        backend.add_block(self._image, factors, table[4], self._residuals)

    def _multiply(self, x: Array, out: Array, terms: BlockTerms) -> None:
        self._operator.apply(x, out, terms)
        self._state.count(1, x.shape[1], x.itemsize)
