"""What the eigensolver knows of a matrix, and of its own work."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from grdpg_gpu.backends.blocks import count_passes, finish_product, sum_type
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.protocol import (
    Array,
    Backend,
    BlockProduct,
    BlockTerms,
    Layout,
    ProductTerms,
    SolverAdvice,
)
from grdpg_gpu.progress import Report

# A vector in an exchange takes its full length on every process, so only so many go at once.
_MOST_EXCHANGED = 16
_MOST_EXCHANGED_BYTES = 2**33


@dataclass(frozen=True, eq=False)
class Space:
    """Vectors of length ``n``, of which this process holds ``n_local`` rows from ``first_row``."""

    backend: Backend
    n: int
    n_local: int
    first_row: int = 0
    comm: Communicator = SOLO

    def empty(self, count: int, dtype: type | np.dtype) -> Array:
        return self.backend.xp.empty((count, self.n_local), dtype)

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.n_local)

    def own(self, whole: Array) -> Array:
        """This process's part of vectors of full length."""
        if self.n_local == self.n:
            return whole
        return self.backend.asarray(whole[..., self.rows])

    def join(self, part: Array) -> Array:
        """The vectors of which each process has its part."""
        return self.comm.join(part, self.n)

    def inner(self, a: Array, b: Array) -> Array:
        """Return ``a @ b.T`` over all processes, in float64, on the backend."""
        return self.comm.allreduce(self.backend.inner(a, b))

    def inner_on_host(self, a: Array, b: Array) -> np.ndarray:
        return self.backend.to_host(self.inner(a, b))

    def remove(self, orthonormal: Array, block: Array) -> None:
        """Take from ``block`` its parts in some orthonormal vectors."""
        self.backend.combine(self.inner(orthonormal, block), orthonormal, block, subtract=True)

    def fill_random(self, out: Array, key: int) -> None:
        self.backend.fill_random(out, key, self.first_row)

    def eigh(self, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Diagonalise from the upper triangle, on one process so that all agree."""
        return self.comm.broadcast(np.linalg.eigh(small, "U") if self.comm.rank == 0 else None)


@dataclass
class SolverState:
    """What the stages of one solve share."""

    keys: Iterator[int]  # for random draws
    report: Report
    n_steps: int = 0  # block products
    n_products: int = 0  # vectors multiplied
    n_passes: int = 0
    n_restarts: int = 0
    norm: float = 0.0  # the largest Ritz value in size so far

    def count(self, n_steps: int, width: int, itemsize: int) -> None:
        self.n_passes += n_steps * count_passes(width, itemsize)
        self.n_steps += n_steps
        self.n_products += n_steps * width


PLAIN = ProductTerms()


def add_terms(terms: ProductTerms, product: Array) -> Array:
    """Add ``shift·own + beta·z``, for an operator that cannot fuse them."""
    for factor, term in ((terms.shift, terms.own), (terms.beta, terms.z)):
        if term is not None:
            product = product + factor * term
    return product


def multiply(
    layout: Layout,
    columns: Space,
    x: Array,
    out: Array,
    fused: ProductTerms,
    *,
    transpose: bool = False,
    symmetric: bool = False,
) -> None:
    """Multiply by a matrix, or its transpose, whose ``layout`` has this process's rows.

    ``x`` and ``out`` are this process's parts. Factors cover its rows, but all the columns.
    """
    if columns.comm.size == 1:
        layout.multiply(x, out, fused, transpose=transpose)
        return
    # The rows of a symmetric matrix are its columns too, so either product will do.
    turned = symmetric and not transpose and layout.transpose_is_faster
    width = max(1, min(_MOST_EXCHANGED, _MOST_EXCHANGED_BYTES // (columns.n * x.itemsize)))
    for part, into, terms in fused.in_groups(x, out, width):
        if not (transpose or turned):
            layout.multiply(columns.join(part), into, terms)
            continue
        left, right = terms.left, terms.right
        right = columns.own(right) if turned and right is not None else right
        whole = columns.backend.xp.empty((len(part), columns.n), part.dtype)
        layout.multiply(part, whole, ProductTerms(terms.alpha, right=right), transpose=True)
        product = columns.comm.reduce_scatter(whole, columns.n_local)
        if left is not None:
            product *= left if turned else columns.own(left)
        if terms.diagonal is not None:
            product += terms.alpha * terms.diagonal * terms.own
        into[...] = add_terms(terms, product)


def block_product(layout: Layout, columns: Space, width: int, *, transpose: bool) -> BlockProduct:
    """As ``multiply``, for blocks. The terms cover this process's part of the result."""
    product, comm = layout.block_product(width, transpose=transpose), columns.comm
    if comm.size == 1:
        return product

    def gathered(x: Array, out: Array, terms: BlockTerms) -> None:
        product(comm.join(x.reshape(-1), columns.n * width).reshape(columns.n, width), out, terms)

    def scattered(x: Array, out: Array, terms: BlockTerms) -> None:
        whole = columns.backend.xp.empty((columns.n, width), sum_type(out))
        product(x, whole, BlockTerms())
        finish_product(
            comm.reduce_scatter(whole.reshape(-1), out.size).reshape(out.shape), out, terms
        )

    return scattered if transpose else gathered


class BlockOperator(NamedTuple):
    """A matrix that acts on blocks, which hold ``node_factors`` times the vectors.

    So S A S needs no scaling before a product, and its rounded input is multiplied exactly.
    ``apply`` adds the scales and the diagonal to the terms that it is given.
    """

    apply: BlockProduct
    node_factors: Array | None


def block_operator(
    operator: object, width: int, dtype: type, **options: bool
) -> BlockOperator | None:
    """An operator may offer a method of this name, for the wide solver. It may return None."""
    offer = getattr(operator, "block_operator", None)
    return offer(width, dtype, **options) if offer else None


class Operator(Protocol):
    """A symmetric matrix, with a norm that float32 can square."""

    @property
    def space(self) -> Space: ...

    def solver_advice(self, count: int) -> SolverAdvice: ...

    @property
    def bounds(self) -> tuple[float, float]:
        """No eigenvalue lies outside these."""

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        """Set ``out`` to ``alpha·M x + shift·own + beta·z``; the other terms are left unset."""


class Rectangular(Operator, Protocol):
    """Any matrix: ``apply`` takes ``right_space`` to ``space``, and ``apply_transpose`` back."""

    @property
    def right_space(self) -> Space: ...

    def apply_transpose(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None: ...
