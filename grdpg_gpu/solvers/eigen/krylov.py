"""A block Krylov basis that grows a step at a time, and shrinks to its best vectors."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.solvers.operators import Space

# Orthonormalising from inner products squares the condition number: past this, go again.
_WELL_CONDITIONED = 0.02
_UNRESOLVED = 100  # roundings, as a share of a squared length


class _Step(NamedTuple):
    """A block W as V·overlap + Q·factor, where Q = [V, W]·weights is orthonormal."""

    overlap: np.ndarray
    factor: np.ndarray
    weights: np.ndarray
    shares: np.ndarray  # of W's squared length that lies along each vector of Q, ascending
    lengths: np.ndarray  # of W's vectors


class Krylov:
    """Orthonormal vectors V and a next block F, with M V = V·projection + F·coupling.

    ``vectors`` holds the locked vectors, which are only kept orthogonal to, then V, then F.

    A step orthogonalises against the last two blocks alone. Passes over the whole basis cost more
    than a sparse product, so one is made only when a bound on the lost orthogonality passes
    ``slack``. The equation then holds to about ``drift``·‖M‖.
    """

    def __init__(
        self,
        space: Space,
        capacity: int,
        width: int,
        dtype: type,
        locked: Array,
        keys: Iterator[int],
    ) -> None:
        self.space, self.capacity, self._keys = space, capacity, keys
        self._first = len(locked)
        self._width = min(width, space.n - self._first)
        self.vectors = space.empty(self._first + capacity + 2 * width, dtype)
        self.vectors[: self._first] = locked
        self.slack = 0.0
        self._eps = float(np.finfo(dtype).eps)
        self._projection = np.zeros((capacity + width, capacity + width))

    @property
    def is_full(self) -> bool:
        return self.size + self.width > self.capacity

    @property
    def locked(self) -> Array:
        return self.vectors[: self._first]

    def lock(self, count: int) -> None:
        """Lock the first vectors of V. The basis must then start again."""
        self._first += count
        self.capacity -= count
        self._width = min(self._width, self.space.n - self._first)

    def start(self, guesses: Array | None = None) -> None:
        """Begin again from a random block, or from random mixtures of ``guesses``."""
        self.size, self.width, self._norm, self._coupled = 0, self._width, 0.0, 0
        self._overlap = self.drift = 0.0
        self.coupling: np.ndarray | None = None
        block = self.vectors[self._first : self._first + self.width]
        if guesses is None:
            self.space.fill_random(block, next(self._keys))
        elif len(guesses) == self.width:
            block[...] = guesses
        else:
            mixture = np.random.default_rng(next(self._keys)).normal(
                size=(len(guesses), self.width)
            )
            self.space.backend.combine(mixture, guesses, block)
        self._orthonormalize(self._first, self.width)

    def grow(self, apply: Callable[[Array, Array], None]) -> None:
        """Move F into V, and make the next F from M F."""
        space, width = self.space, self.width
        columns = slice(self.size, self.size + width)
        end = self._first + self.size + width
        block = self.vectors[end : end + width]
        apply(self.vectors[end - width : end], block)

        # But for rounding, M F has parts only in the vectors of V that F is coupled to.
        near = self.vectors[self._first + self._coupled : end + width]
        products = space.inner(near, block)
        host = cache(partial(space.backend.to_host, products))  # waits for the device
        self._projection[: columns.stop, columns] = 0
        # Locked vectors are no better than the tolerance, so they leak in at every step.
        if self._first or space.n - end < width or not self._step_lightly(near, host()):
            space.backend.combine(products[:-width], near[:-width], block, subtract=True)
            self._projection[: columns.stop, columns] = self._recover(end)[self._first :]
        self._projection[self._coupled : columns.stop, columns] += host()[:-width]
        self._coupled, self.size = columns.start, columns.stop

    def _step_lightly(self, near: Array, products: np.ndarray) -> bool:
        """Make F in one pass over the ``near`` vectors, unless that loses too much accuracy."""
        step, width = self._plan(products), self.width
        self._norm = max(self._norm, float(step.lengths.max()))
        weakest = math.sqrt(step.shares[0]) * step.lengths.min()
        # What the equation has lost, its drift, feeds the overlap at every step as rounding does.
        lost = self._overlap + self.drift + self._eps / 2
        overlap = lost * max(self._norm / weakest, 1 / step.shares[0])
        if step.shares[0] < _WELL_CONDITIONED or overlap > 0.01:
            return False
        self.space.backend.combine(step.weights, near, near[-width:])
        self.coupling = step.factor
        if overlap > self.slack:
            self._clean(self._first + self.size + 2 * width, 2 * width if self._overlap else width)
        else:
            self._overlap = overlap
        return True

    def _clean(self, stop: int, count: int) -> None:
        """Remove what rounding has left of all the other vectors in the last ``count``."""
        known, last = self.vectors[:stop], self.vectors[stop - count : stop]
        products = self.space.inner_on_host(known, last)
        overlap = products[:-count]
        # A triangular factor is close to the identity, so the projection and coupling still hold.
        inverse = np.linalg.inv(np.linalg.cholesky(products[-count:] - overlap.T @ overlap)).T
        self.space.backend.combine(np.vstack([-overlap @ inverse, inverse]), known, last)
        self.drift = math.hypot(
            self.drift, float(abs(overlap[self._first :, : -self.width]).max(initial=0))
        )
        self._overlap = 0.0

    def _recover(self, end: int) -> np.ndarray:
        """Make F from a block that is nearly dependent, or too wide. Returns its parts."""
        width, room = self.width, self.space.n - end
        if room >= width:
            parts, self.coupling = self._orthonormalize(end, width)
            return parts
        parts = self.space.inner_on_host(self.vectors[:end], self.vectors[end : end + width])
        # Any basis of what is left of the space will do; the last step finds its coupling.
        self.width, self.coupling = room, None if room else np.zeros((0, width))
        if room:
            self.space.fill_random(self.vectors[end : end + room], next(self._keys))
            self._orthonormalize(end, room)
        return parts

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the Ritz values, ascending, their coordinates in V, and their residual norms."""
        assert self.coupling is not None
        values, coordinates = self.space.eigh(self._projection[: self.size, : self.size])
        self._norm = max(self._norm, -values[0], values[-1])
        last = coordinates[self.size - self.coupling.shape[1] :]
        return values, coordinates, np.linalg.norm(self.coupling @ last, axis=0)

    def expand(self, coordinates: np.ndarray, out: Array | None = None) -> Array:
        """Return the vectors with these coordinates; without ``out``, over the start of V."""
        basis = self.vectors[self._first : self._first + self.size]
        out = basis[: coordinates.shape[1]] if out is None else out
        self.space.backend.combine(coordinates, basis, out)
        return out

    def shrink(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        """Keep only these Ritz pairs, leaving out a block or more: a thick restart."""
        self.expand(coordinates)
        self.drift = math.hypot(self.drift, self._overlap / 4)
        self._overlap = max(self._overlap, self.drift)
        old, new = self._first + self.size, self._first + len(values)
        self.vectors[new : new + self.width] = self.vectors[old : old + self.width]
        self.size, self._coupled, self.coupling = len(values), 0, None
        self._projection[: self.size, : self.size] = np.diag(values)

    def _plan(self, products: np.ndarray) -> _Step:
        """Plan to free a block of some vectors, from its products with them and then itself."""
        width = products.shape[1]
        overlap, gram = products[:-width], products[-width:]
        lengths = np.sqrt(gram.diagonal())
        # Far under the largest length, squares underflow in float32.
        lengths = np.maximum(lengths, self._eps * max(self._norm, lengths.max()) or 1e-30)
        shares, axes = self.space.eigh((gram - overlap.T @ overlap) / lengths / lengths[:, None])
        shares = np.maximum(shares, _UNRESOLVED * self._eps)
        transform = axes / np.sqrt(shares) / lengths[:, None]
        factor = (axes * np.sqrt(shares) * lengths[:, None]).T
        return _Step(overlap, factor, np.vstack([-overlap @ transform, transform]), shares, lengths)

    def _orthonormalize(self, end: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Make the block W at ``end`` orthonormal, and orthogonal to the vectors V before it.

        Returns C and R, where the old W is V C + W R. A direction in which W holds only rounding
        error (a breakdown) is replaced by a random one, with a row of zeros in R.
        """
        space, known = self.space, self.vectors[: end + width]
        block = known[end:]
        parts, factor = np.zeros((end, width)), np.eye(width)

        def replace_where(lost: np.ndarray) -> None:
            for row in np.flatnonzero(lost).tolist():
                space.fill_random(block[row : row + 1], next(self._keys))
                factor[row] = 0

        for n_passes in range(20):
            step = self._plan(space.inner_on_host(known, block))
            sizes = np.linalg.norm(factor, axis=1)
            # Twin nodes round alike, so rounding error may never leave the span of the others.
            rounding = 2 * n_passes * self._eps * max(self._norm, sizes.max())
            if (faded := (step.lengths < 0.01) & (step.lengths * sizes < rounding)).any():
                replace_where(faded)
                continue
            space.backend.combine(step.weights, known, block)
            parts += step.overlap @ factor
            factor = step.factor @ factor
            if step.shares[0] > 0.1:
                return parts, factor
            sizes = np.linalg.norm(factor, axis=1)
            tiny = sizes <= self._eps * max(self._norm, sizes.max())
            replace_where(tiny & (step.shares <= _UNRESOLVED * self._eps))
        raise FloatingPointError("A Lanczos block could not be made orthonormal.")
