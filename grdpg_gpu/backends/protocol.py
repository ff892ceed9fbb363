"""What a backend provides. Everything else is written once, on ``Backend.xp``.

Tall data has two layouts. *Vectors* are ``(count, n)``, one contiguous row per vector: the
eigensolver and the sparse product use these. *Points* are ``(n, d)``, one row per node, as are the
*blocks* of ``blocks.py``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from grdpg_gpu.backends.graphs import GraphOps
    from grdpg_gpu.backends.points import PointOps

type Array = Any
"""A NumPy or CuPy array, according to the backend."""


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix in compressed rows. A graph's has sorted columns, no repeats and no zeros."""

    offsets: Array  # int32, or int64 from 2³¹ entries
    columns: Array  # int32
    values: Array | None  # float32 or float64; None if every entry is 1
    shape: tuple[int, int]

    @property
    def n_entries(self) -> int:
        return len(self.columns)

    def rows(self, xp: Any) -> Array:
        """Return the row of each entry."""
        occupied = xp.flatnonzero(xp.diff(self.offsets))
        steps = xp.zeros(self.n_entries, np.int32)
        steps[self.offsets[occupied]] = xp.diff(occupied, prepend=0).astype(np.int32)
        return xp.cumsum(steps, dtype=np.int32)

    def converted(self, convert: Callable[[Array], Array]) -> Sparse:
        values = None if self.values is None else convert(self.values)
        return Sparse(convert(self.offsets), convert(self.columns), values, self.shape)


class MatrixStatistics(NamedTuple):
    """What one pass over an unchecked matrix finds.

    Each imbalance is a sum of 64-bit hashes, added above the diagonal and subtracted below it, so
    it is 0 for a symmetric matrix and, but for a chance of 2⁻⁶⁴, for no other.
    """

    n_outside: int  # column numbers out of range
    n_unsorted: int  # entries not to the right of their predecessor
    n_above: int
    n_below: int
    n_zero: int
    n_not_finite: int
    n_not_one: int
    pattern_imbalance: int
    value_imbalance: int


class Entries(NamedTuple):
    """The entries of rows ``start`` to ``stop``, those of one key in the order of their edges."""

    start: int
    stop: int
    keys: Array  # int64: row << 32 | column << 1 | (1 if the edge was given as column → row)
    weights: Array | None


class ProductTerms(NamedTuple):
    """The terms of ``out = alpha·(left·A(right·x) + diagonal·own) + shift·own + beta·z``.

    ``left``, ``right`` and ``diagonal`` hold one factor per node; ``own`` and ``z`` are vectors
    shaped like ``out``, and ``z`` may be ``out`` itself. All have the type of ``x``.
    """

    alpha: float = 1.0
    left: Array | None = None
    right: Array | None = None
    own: Array | None = None
    diagonal: Array | None = None
    shift: float = 0.0
    z: Array | None = None
    beta: float = 0.0

    def in_groups(
        self, x: Array, out: Array, width: int
    ) -> Iterator[tuple[Array, Array, ProductTerms]]:
        """Split a product into products of at most ``width`` vectors."""
        if 0 < len(x) <= width:
            yield x, out, self
            return
        for first in range(0, len(x), width):
            group = slice(first, first + width)
            own, z = (None if term is None else term[group] for term in (self.own, self.z))
            yield x[group], out[group], self._replace(own=own, z=z)


class BlockTerms(NamedTuple):
    """The terms of ``out = a·(scales·(A x) + diagonal·own) + b·own + c·source + d·previous``.

    ``coefficients`` has the rows a, b, c and d, each with a value for every vector. ``scales`` and
    ``diagonal`` have one for every node. All three are of the type of ``sum_type(out)``. ``own``,
    ``source`` and ``previous`` are bfloat16 blocks, and ``previous`` may be ``out`` itself.
    """

    coefficients: Array | None = None  # None: a is 1, and only ``scales`` applies
    scales: Array | None = None
    diagonal: Array | None = None
    own: Array | None = None
    source: Array | None = None
    previous: Array | None = None


type BlockProduct = Callable[[Array, Array, BlockTerms], None]
"""Takes ``x``, ``out`` and the terms. ``x`` is bfloat16, or of the same real type as ``out``."""


class SolverAdvice(NamedTuple):
    """How an eigensolver should use a matrix."""

    width: int  # how many vectors to multiply at once
    overhead: float  # the time of the rest of a Lanczos step, in such products
    wide: bool = False  # whether to start with subspace iteration on a wide block


class Layout(ABC):
    """``matrix / unit``, arranged for fast products.

    ``unit`` is the power of two that brings the largest weight near 1, so that any weights fit in
    float32. Long rows are summed in stages, in a fixed order.
    """

    transpose_is_faster = False

    def __init__(self, matrix: Sparse, largest: float | None = None) -> None:
        """``largest`` is the size of the largest weight in a matrix of which this is a slice."""
        self.shape = matrix.shape
        self.n_entries = matrix.n_entries
        if largest is None and matrix.values is not None and matrix.n_entries:
            largest = max(float(matrix.values.max()), -float(matrix.values.min()))
        self.unit = 1.0 if largest is None else 2.0 ** (int(np.frexp(largest)[1]) - 1)

    @abstractmethod
    def solver_advice(self, count: int) -> SolverAdvice:
        """Advise a solver that wants ``count`` eigenvectors."""

    @abstractmethod
    def multiply(
        self, x: Array, out: Array, fused: ProductTerms, *, transpose: bool = False
    ) -> None:
        """Multiply any number of float32 or float64 vectors by the matrix or its transpose."""

    @abstractmethod
    def block_product(self, width: int, *, transpose: bool = False) -> BlockProduct:
        """Prepare for products with blocks of this width, which then allocate nothing."""


class GrowingColumn(ABC):
    """A column of numbers that arrives from the host in batches, and gathers on a backend."""

    @abstractmethod
    def append(self, batch: np.ndarray) -> None:
        """The caller may then reuse ``batch``. One of a wider type widens the column."""

    @abstractmethod
    def take(self) -> Array:
        """Return everything so far, which leaves this empty."""


class Interner(ABC):
    """Numbers non-empty byte strings in their order of arrival.

    Name i of a batch is ``data[offsets[i]:offsets[i + 1]]``. Any number of threads may ``find``
    while one ``insert``s.
    """

    @abstractmethod
    def find(self, offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
        """The code of each name, or −1."""

    @abstractmethod
    def insert(self, offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
        """The code of each name, adding those that are new."""

    @abstractmethod
    def names(self) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and bytes of all names, by code."""

    @abstractmethod
    def order(self) -> np.ndarray:
        """The codes, in the order of their names' bytes."""


class Tally(ABC):
    """Sums up a stream of events by pair and period, for one thread at a time."""

    @abstractmethod
    def add(self, *fields: np.ndarray) -> None:
        """Take int32 rows and columns, int64 periods, and float64 times and weights."""

    @abstractmethod
    def totals(self) -> tuple[np.ndarray, ...]:
        """Rows, columns, first and last times, counts, weights and periods."""


class Backend(ABC):
    """The operations that differ between devices. Each gives the same bits every time."""

    name: str
    """``"cpu"`` or ``"cuda"``, as results record it."""

    xp: Any
    """The array namespace: NumPy or CuPy."""

    batch_size: int
    """How many values one step of a long loop should take: a cache's worth, or a card's."""

    provisional = False
    """Whether ``"auto"`` took this CPU, so that it may take a GPU for a longer job on the data."""

    def __getstate__(self) -> dict[str, Any]:
        """What was made on first use, such as kernels and their scratch, is made again."""
        return {name: x for name, x in vars(self).items() if name in ("provisional", "device")}

    def satisfies(self, choice: str | Backend) -> bool:
        """Whether data that is here stays here, whatever its size, when a user asks for this."""
        return choice == self.name or (choice == "auto" and not self.provisional)

    @property
    @abstractmethod
    def points(self) -> PointOps:
        """The steps of k-means and of the Gaussian mixture."""

    @property
    @abstractmethod
    def graphs(self) -> GraphOps:
        """Components, shared neighbours, and the other steps on a graph's entries."""

    @abstractmethod
    def working(self, job: str, need_bytes: int = 0) -> AbstractContextManager[None]:
        """Enclose all work: select the device, hold BLAS to one thread, explain lack of memory.

        ``job`` completes the sentence "Not enough memory to …". Blocks may nest.
        """

    @abstractmethod
    def asarray(self, array: Array, dtype: Any = None) -> Array:
        """Return a C-contiguous array on this backend, without a copy if it is one already."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def growing_column(self, dtype: Any) -> GrowingColumn: ...

    @abstractmethod
    def interner(self) -> Interner:
        """A table for text names. It stays where text is parsed: only its codes go to a GPU."""

    @abstractmethod
    def tally(self) -> Tally:
        """A table for a log's events, which also stays where text is parsed."""

    def search(self, ordered: Array, wanted: Array) -> Array:
        """Return ``ordered.searchsorted(wanted)``."""
        return ordered.searchsorted(wanted)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Apply ``function`` to each item, on threads where they help. Results keep their order."""
        return map(function, items)

    @abstractmethod
    def partition(
        self,
        rows: Array,
        columns: Array,
        weights: Array | None,
        held: range,
        *,
        mirror: bool,
        loops: bool,
    ) -> Iterator[Entries]:
        """Deal int32 edges into consecutive ranges of rows, each small enough to sort at once.

        ``mirror`` enters each edge in both directions. Loops are left out unless ``loops``, and
        so are the entries of rows that are not ``held``.
        """

    @abstractmethod
    def run_sums(self, values: Array, offsets: Array) -> Array:
        """Sum each non-empty ``values[offsets[i]:offsets[i + 1]]`` in float64."""

    @abstractmethod
    def matrix_statistics(self, matrix: Sparse) -> MatrixStatistics:
        """Inspect a matrix whose offsets are known to be sound."""

    @abstractmethod
    def layout(
        self, matrix: Sparse, *, symmetric: bool, largest: float | None = None
    ) -> Layout: ...

    @abstractmethod
    def inner(self, a: Array, b: Array) -> Array:
        """Return ``a @ b.T`` for two sets of vectors, in float64, summed in stages."""

    @abstractmethod
    def combine(self, weights: Array, basis: Array, out: Array, *, subtract: bool = False) -> None:
        """Set ``out`` to ``weights.T @ basis``, or subtract that from it.

        ``weights`` is float64, on the host or the backend. ``out`` may be vectors of ``basis``.
        """

    @abstractmethod
    def round_to_block(self, vectors: Array, node_factors: Array | None, block: Array) -> None:
        """Set a bfloat16 ``block`` to ``(vectors * node_factors).T``."""

    @abstractmethod
    def add_block(
        self, block: Array, node_factors: Array | None, scales: Array, vectors: Array
    ) -> None:
        """Add ``scales[:, None] * block.T / node_factors`` to ``vectors``."""

    def as_points(self, vectors: Array, scales: np.ndarray, dtype: np.dtype) -> Array:
        """Return ``(scales[:, None] * vectors).T`` as points."""
        points = self.xp.empty(vectors.shape[::-1], dtype)
        factors = self.asarray(scales, np.result_type(vectors.dtype, dtype))
        return self.xp.multiply(vectors.T, factors, out=points, casting="same_kind")

    @abstractmethod
    def fill_random(self, out: Array, key: int, first_row: int = 0) -> None:
        """Fill vectors from (−1, 1). A value depends only on the key, vector and global row."""

    @abstractmethod
    def entry_random(self, matrix: Sparse, key: int, *, symmetric: bool) -> Array:
        """Draw a float32 from (−1, 1) per entry; the same for (i, j) and (j, i) if symmetric."""

    @abstractmethod
    def pair_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        """Return each ``left[rows[i]] @ right[columns[i]]`` for two sets of points, in float64."""
