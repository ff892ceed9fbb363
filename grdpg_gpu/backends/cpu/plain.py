"""NumPy and SciPy alone: serves small graphs with no compilation, and is the kernels' reference."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.blocks import assign, finish_product, widened
from grdpg_gpu.backends.cpu.columns import HostColumn
from grdpg_gpu.backends.cpu.graphs import PlainGraphOps
from grdpg_gpu.backends.hashing import mix, pair, uniform
from grdpg_gpu.backends.protocol import (
    Array,
    Backend,
    BlockProduct,
    BlockTerms,
    Entries,
    Interner,
    Layout,
    MatrixStatistics,
    ProductTerms,
    SolverAdvice,
    Sparse,
    Tally,
)
from grdpg_gpu.parallel.threads import single_threaded_blas

if TYPE_CHECKING:
    from grdpg_gpu.backends.points import PointOps

_STAGE = 1024  # Even in float64, longer sums err by more than an eigenvalue that counts as 0.
_SEARCHED_IN_ORDER_FROM = 2**12
_SORTED_AT_ONCE = 2**18


class PlainLayout(Layout):
    """Sums in float64, whatever the type of the vectors."""

    def __init__(self, matrix: Sparse, largest: float | None = None) -> None:
        from scipy.sparse import csr_array

        super().__init__(matrix, largest)
        values = np.ones(matrix.n_entries) if matrix.values is None else matrix.values
        values = values.astype(np.float64) / self.unit
        self._matrix = csr_array((values, matrix.columns, matrix.offsets), shape=matrix.shape)
        self._pieces, self._firsts = self._matrix, None
        if (lengths := np.diff(matrix.offsets)).max(initial=0) > _STAGE:
            counts = np.maximum(-(-lengths // _STAGE), 1)
            self._firsts = np.cumsum(counts) - counts
            within = _STAGE * np.arange(counts.sum())
            starts = within + np.repeat(matrix.offsets[:-1] - _STAGE * self._firsts, counts)
            parts = values, matrix.columns, np.append(starts, matrix.n_entries)
            self._pieces = csr_array(parts, shape=(len(starts), matrix.shape[1]))

    @cached_property
    def _transposed(self) -> Any:
        return self._matrix.T

    def solver_advice(self, count: int) -> SolverAdvice:
        return SolverAdvice(2 if count < 8 else 4, 2.0)

    def multiply(
        self, x: Array, out: Array, fused: ProductTerms, *, transpose: bool = False
    ) -> None:
        matrix = self._transposed if transpose else self._pieces
        x = x if fused.right is None else x * fused.right
        # SciPy's product with a few vectors at once is slower than with each in turn.
        y = np.array([matrix @ one for one in x]) if 0 < len(x) <= 4 else (matrix @ x.T).T
        if self._firsts is not None and not transpose:
            y = np.add.reduceat(y, self._firsts, axis=1)
        if fused.left is not None:
            y *= fused.left
        if fused.diagonal is not None:
            y += fused.diagonal * fused.own
        y *= fused.alpha
        if fused.own is not None:
            y += fused.shift * fused.own
        if fused.z is not None:
            y += fused.beta * fused.z
        out[...] = y

    def block_product(self, width: int, *, transpose: bool = False) -> BlockProduct:
        def product(x: Array, out: Array, terms: BlockTerms) -> None:
            sums = np.empty(out.shape)
            self.multiply(widened(x).T, sums.T, ProductTerms(), transpose=transpose)
            finish_product(sums, out, terms)

        return product


class PlainBackend(Backend):
    name = "cpu"
    xp = np
    batch_size = 2**19

    def __init__(self, *, provisional: bool = False) -> None:
        self.provisional = provisional

    @cached_property
    def points(self) -> "PointOps":
        from grdpg_gpu.backends.points import PlainPoints

        return PlainPoints()

    @cached_property
    def graphs(self) -> PlainGraphOps:
        return PlainGraphOps(self)

    def working(self, job: str, need_bytes: int = 0) -> AbstractContextManager[None]:
        return single_threaded_blas()

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        if hasattr(array, "__cuda_array_interface__"):
            array = array.get()
        return np.asarray(array, dtype, order="C")

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def growing_column(self, dtype: Any) -> HostColumn:
        return HostColumn(dtype)

    def interner(self) -> Interner:
        from grdpg_gpu.backends.cpu.compiled.interning import HashInterner

        return HashInterner()

    def tally(self) -> Tally:
        from grdpg_gpu.backends.cpu.compiled.tally import HashTally

        return HashTally()

    def search(self, ordered: Array, wanted: Array) -> Array:
        """Searching in order saves most misses of cache."""
        if len(ordered) < _SEARCHED_IN_ORDER_FROM:
            return ordered.searchsorted(wanted)
        found = np.empty(len(wanted), np.int64)
        for start in range(0, len(wanted), _SORTED_AT_ONCE):
            order = start + np.argsort(wanted[start : start + _SORTED_AT_ONCE])
            found[order] = ordered.searchsorted(wanted[order])
        return found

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
        kept = slice(None) if loops else rows != columns
        rows, columns = rows[kept].astype(np.int64), columns[kept].astype(np.int64)
        keys = rows << 32 | columns << 1
        if mirror:
            keys = np.concatenate([keys, columns << 32 | rows << 1 | 1])
        ours = (keys >= held.start << 32) & (keys < held.stop << 32)
        weights = None if weights is None else np.tile(weights[kept], 1 + mirror)[ours]
        yield Entries(held.start, held.stop, keys[ours], weights)

    def run_sums(self, values: Array, offsets: Array) -> Array:
        return np.add.reduceat(values, offsets[:-1], dtype=np.float64)

    def matrix_statistics(self, matrix: Sparse) -> MatrixStatistics:
        rows, columns = matrix.rows(np).astype(np.uint64), matrix.columns.astype(np.uint64)
        values = np.ones(len(rows)) if matrix.values is None else matrix.values.astype(np.float64)
        above, below = columns > rows, columns < rows
        pattern = mix(pair(np.minimum(rows, columns), np.maximum(rows, columns)))
        counted = (
            columns >= matrix.shape[1],
            (rows[1:] == rows[:-1]) & (columns[1:] <= columns[:-1]),
            above,
            below,
            values == 0,
            ~np.isfinite(values),
            values != 1,
        )
        valued = np.where(values == 1, pattern, mix(pattern ^ values.view(np.uint64)))
        imbalances = (
            (int(hashes[above].sum()) - int(hashes[below].sum())) % 2**64
            for hashes in (pattern, valued)
        )
        return MatrixStatistics(*(int(flags.sum()) for flags in counted), *imbalances)

    def layout(self, matrix: Sparse, *, symmetric: bool, largest: float | None = None) -> Layout:
        return PlainLayout(matrix, largest)

    def inner(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b.T, dtype=np.float64)

    def combine(self, weights: Array, basis: Array, out: Array, *, subtract: bool = False) -> None:
        combined = weights.T.astype(basis.dtype) @ basis
        out[...] = out - combined if subtract else combined

    def round_to_block(self, vectors: Array, node_factors: Array | None, block: Array) -> None:
        assign(block, (vectors if node_factors is None else vectors * node_factors).T)

    def add_block(
        self, block: Array, node_factors: Array | None, scales: Array, vectors: Array
    ) -> None:
        vectors += (
            scales[:, None] * widened(block).T / (1 if node_factors is None else node_factors)
        )

    def fill_random(self, out: Array, key: int, first_row: int = 0) -> None:
        vectors, rows = (np.arange(count, dtype=np.uint64) for count in out.shape)
        out[...] = uniform(
            mix(pair(vectors[:, None], rows + np.uint64(first_row)) ^ np.uint64(key))
        )

    def entry_random(self, matrix: Sparse, key: int, *, symmetric: bool) -> Array:
        rows, columns = matrix.rows(np).astype(np.uint64), matrix.columns.astype(np.uint64)
        if symmetric:
            rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        return uniform(mix(pair(rows, columns) ^ np.uint64(key))).astype(np.float32)

    def pair_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        return np.einsum("ij,ij->i", left[rows], right[columns], dtype=np.float64)
