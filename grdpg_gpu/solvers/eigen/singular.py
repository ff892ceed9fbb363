"""Singular triplets, from the same eigensolver."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.blocks import count_passes
from grdpg_gpu.backends.protocol import Array, BlockTerms, ProductTerms, SolverAdvice
from grdpg_gpu.errors import ConvergenceError
from grdpg_gpu.solvers.eigen.problem import Eigenpairs, Eigenproblem
from grdpg_gpu.solvers.eigen.solve import Convergence, eigenpairs
from grdpg_gpu.solvers.operators import (
    PLAIN,
    BlockOperator,
    Rectangular,
    Space,
    add_terms,
    block_operator,
)

_RESOLVED = 1e-5  # Under this share of the largest, a singular value is lost in squaring.


class Gram:
    """MᵀM or M Mᵀ, whichever is smaller."""

    def __init__(self, matrix: Rectangular) -> None:
        self.on_right = matrix.right_space.n <= matrix.space.n
        sides = [(matrix.space, matrix.apply), (matrix.right_space, matrix.apply_transpose)]
        (self.other, self.across), (self.space, self._back) = sides[:: 1 if self.on_right else -1]
        self._matrix, self.bounds = matrix, (0.0, matrix.bounds[1] ** 2)
        self._between = self.other.empty(0, np.float32)
        self.n_passes = 0
        """Over M or its transpose."""

    def solver_advice(self, count: int) -> SolverAdvice:
        advice = self._matrix.solver_advice(count)
        return advice._replace(overhead=advice.overhead / 2)

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        for part, into, fused in terms.in_groups(x, out, 16):
            if self._between.dtype != x.dtype or len(self._between) < len(part):
                self._between = self.other.empty(len(part), x.dtype)
            self.across(part, self._between[: len(part)])
            self._back(self._between[: len(part)], into, fused)
            self.n_passes += 2 * count_passes(len(part), x.itemsize)

    def block_operator(self, width: int, dtype: type) -> BlockOperator | None:
        across = block_operator(self._matrix, width, dtype, transpose=not self.on_right)
        back = block_operator(self._matrix, width, dtype, transpose=self.on_right)
        if not (across and back):
            return None
        size = self.other.n_local * width
        room = self.space.backend.xp.empty(size, dtype)

        def apply(x: Array, out: Array, terms: BlockTerms) -> None:
            # A product is exact only if nothing is rounded between its halves.
            between = room.view(out.dtype)[:size].reshape(self.other.n_local, width)
            across.apply(x, between, BlockTerms())
            back.apply(between, out, terms)
            self.n_passes += count_passes(width, x.itemsize) + count_passes(width, out.itemsize)

        return BlockOperator(apply, across.node_factors)


class _Dilation:
    """[[0, M], [Mᵀ, 0]], whose eigenpairs are ±σ and (u, ±v) / √2."""

    def __init__(self, matrix: Rectangular) -> None:
        left, right = matrix.space, matrix.right_space
        sizes = left.n + right.n, left.n_local + right.n_local, left.first_row + right.first_row
        self.space, self.solver_advice = (
            Space(left.backend, *sizes, left.comm),
            matrix.solver_advice,
        )
        self.bounds = -matrix.bounds[1], matrix.bounds[1]
        self._matrix = matrix

    def split(self, x: Array) -> tuple[Array, Array]:
        cut = self._matrix.space.n_local
        return x[:, :cut].copy(), x[:, cut:].copy()

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        xp = self.space.backend.xp
        u, v = self.split(x)
        top, bottom = xp.empty_like(u), xp.empty_like(v)
        self._matrix.apply(v, top, ProductTerms(terms.alpha))
        self._matrix.apply_transpose(u, bottom, ProductTerms(terms.alpha))
        out[...] = add_terms(terms, xp.concatenate([top, bottom], axis=1))


def singular_triplets(
    matrix: Rectangular,
    problem: Eigenproblem,
    *,
    dtype: type = np.float32,
    seed: int = 0,
    guesses: list[Array] | None = None,
) -> tuple[Eigenpairs, Convergence]:
    """Find the largest triplets, with both residuals under tol·σ. ``guesses`` has both sides.

    With u = Mv / σ, the residual of v on MᵀM is σ times that of the triplet, so the same relative
    tolerance serves. The dilation takes twice the work, and is kept for tiny singular values. The
    vectors of a zero singular value are zero.
    """
    gram, problem = Gram(matrix), replace(problem, order="largest")
    squared = replace(problem, floor=problem.floor and problem.floor**2, sought=problem.sought**2)
    try:
        start = guesses[gram.on_right] if guesses else None
        found, record = eigenpairs(gram, squared, dtype=dtype, seed=seed, guesses=start)
    except ConvergenceError:
        return _from_dilation(matrix, problem, seed, gram.n_passes)
    values = np.sqrt(found.values.clip(0))
    if len(values) and values[-1] <= _RESOLVED * values[0]:
        return _from_dilation(matrix, problem, seed, gram.n_passes)
    other = gram.other.empty(len(values), found.vectors.dtype)
    if len(values):
        gram.across(found.vectors, other)
        other /= gram.other.backend.asarray(values[:, None], other.dtype)
    left, right = (other, found.vectors) if gram.on_right else (found.vectors, other)
    residuals, following = record.residuals * values, max(found.next_value, 0) ** 0.5
    n_passes = gram.n_passes + count_passes(len(values), other.itemsize)
    record = replace(record, n_products=2 * record.n_products + len(values), n_passes=n_passes)
    return Eigenpairs(values, left, residuals, following, found.width, right), record


def _from_dilation(
    matrix: Rectangular, problem: Eigenproblem, seed: int, n_passes: int
) -> tuple[Eigenpairs, Convergence]:
    dilation, problem = _Dilation(matrix), replace(problem, tol=problem.tol / 2)
    found, record = eigenpairs(dilation, problem, dtype=np.float64, seed=seed)
    left, right = dilation.split(found.vectors)
    for space, vectors in ((matrix.space, left), (matrix.right_space, right)):
        # Beside a tiny σ, some of the vector of −σ mixes in, and the halves differ in length.
        lengths = np.sqrt(space.inner_on_host(vectors, vectors).diagonal())
        vectors /= space.backend.asarray(np.where(found.values > 0, lengths, np.inf)[:, None])
    found = found._replace(vectors=left, right_vectors=right, next_value=max(found.next_value, 0))
    return found, replace(record, n_passes=n_passes + 2 * (record.n_passes or 0))
