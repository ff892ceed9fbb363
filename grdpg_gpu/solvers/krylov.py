"""A block Krylov basis that grows a step at a time, and shrinks to its best vectors."""

from collections.abc import Callable, Iterator

import numpy as np

from grdpg_gpu.backends import Array
from grdpg_gpu.solvers.operators import Space

# Orthonormalising from inner products loses the square of the condition number: past this, go again.
_WELL_CONDITIONED = 0.02


class Krylov:
    """Orthonormal vectors V and a next block F, with M V = V·projection + F·coupling.

    ``vectors`` holds the locked vectors, which are only kept orthogonal to, then V, then F.
    """

    def __init__(
        self, space: Space, capacity: int, width: int, dtype: type, locked: Array, keys: Iterator[int]
    ) -> None:
        self.space, self.capacity, self._keys = space, capacity, keys
        self._first = len(locked)
        self._width = min(width, space.n - self._first)
        self.vectors = space.empty(self._first + capacity + 2 * width, dtype)
        self.vectors[: self._first] = locked
        self._eps = float(np.finfo(dtype).eps)
        self._projection = np.zeros((capacity + width, capacity + width))

    @property
    def is_full(self) -> bool:
        return self.size + self.width > self.capacity

    def start(self, guesses: Array | None = None) -> None:
        """Begin again from a random block, or from random mixtures of ``guesses``."""
        self.size, self.width, self._norm, self._coupled = 0, self._width, 0.0, 0
        self.coupling: np.ndarray | None = None
        block = self.vectors[self._first : self._first + self.width]
        if guesses is None:
            self.space.fill_random(block, next(self._keys))
        else:
            mixture = np.random.default_rng(next(self._keys)).normal(size=(len(guesses), self.width))
            self.space.backend.combine(mixture, guesses, block)
        self._orthonormalize(self._first, self.width)

    def grow(self, apply: Callable[[Array, Array], None]) -> None:
        """Move F into V, and make the next F from M F."""
        space, width = self.space, self.width
        columns = slice(self.size, self.size + width)
        end = self._first + self.size + width
        block = self.vectors[end : end + width]
        apply(self.vectors[end - width : end], block)

        # Only these vectors have large parts in M F. With them gone, one pass removes the rest.
        near = self.vectors[self._first + self._coupled : end]
        large = space.inner(near, block)
        space.backend.combine(large, near, block, subtract=True)
        room = space.n - end
        products = space.inner_on_host(self.vectors[: end + width], block)
        large = space.backend.to_host(large)
        self._norm = max(self._norm, float(abs(large).max()))
        if room >= width:
            small, self.coupling = self._orthonormalize(end, width, products)
        else:
            # Any basis of what is left of the space will do; the last step finds its coupling.
            small, self.coupling = products[:end], None if room else np.zeros((0, width))
            self.width = room
            if room:
                space.fill_random(block[:room], next(self._keys))
                self._orthonormalize(end, room)
        self._projection[: columns.stop, columns] = small[self._first :]
        self._projection[self._coupled : columns.stop, columns] += large
        self._coupled, self.size = columns.start, columns.stop

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the Ritz values, ascending, their coordinates in V, and their residual norms."""
        assert self.coupling is not None
        values, coordinates = self.space.eigh(self._projection[: self.size, : self.size])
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
        old, new = self._first + self.size, self._first + len(values)
        self.vectors[new : new + self.width] = self.vectors[old : old + self.width]
        self.size, self._coupled, self.coupling = len(values), 0, None
        self._projection[: self.size, : self.size] = np.diag(values)

    def _orthonormalize(
        self, end: int, width: int, products: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Make the block W at ``end`` orthonormal, and orthogonal to the vectors V before it.

        Returns C and R, where the old W is V C + W R. A direction in which W holds only rounding
        error (a breakdown) is replaced by a random one, with a row of zeros in R.
        """
        space, known = self.space, self.vectors[: end + width]
        block = known[end:]
        parts, factor = np.zeros((end, width)), np.eye(width)
        floor = 100 * self._eps  # what the inner products cannot resolve
        for _ in range(20):
            products = space.inner_on_host(known, block) if products is None else products
            overlap, gram = products[:end], products[end:]
            lengths = np.sqrt(gram.diagonal())
            # Far under the largest length, squares underflow in float32.
            lengths = np.maximum(lengths, self._eps * max(self._norm, lengths.max()) or 1.0)
            shares, axes = space.eigh((gram - overlap.T @ overlap) / lengths / lengths[:, None])
            norms = np.sqrt(np.maximum(shares, floor))
            transform = axes / norms / lengths[:, None]
            space.backend.combine(np.vstack([-overlap @ transform, transform]), known, block)
            parts += overlap @ factor
            factor = (axes * norms * lengths[:, None]).T @ factor
            if shares[0] > _WELL_CONDITIONED:
                return parts, factor
            products = None
            sizes = np.linalg.norm(factor, axis=1)
            spent = (shares <= floor) & (sizes <= self._eps * max(self._norm, sizes.max()))
            for lost in np.flatnonzero(spent | (not gram.any())).tolist():
                space.fill_random(block[lost : lost + 1], next(self._keys))
                factor[lost] = 0
        raise FloatingPointError("A Lanczos block could not be made orthonormal.")
