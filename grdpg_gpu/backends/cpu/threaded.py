"""The tuned CPU backend: Numba kernels on plain threads."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.cpu.compiled import edges
from grdpg_gpu.backends.cpu.compiled.block_product import add_block, round_to_block
from grdpg_gpu.backends.cpu.compiled.tiles import TiledLayout
from grdpg_gpu.backends.cpu.compiled.vectors import as_points, combine, inner
from grdpg_gpu.backends.cpu.graphs import CompiledGraphOps
from grdpg_gpu.backends.cpu.plain import PlainBackend
from grdpg_gpu.backends.protocol import Array, Entries, Layout, MatrixStatistics, Sparse
from grdpg_gpu.parallel.threads import ordered_map

if TYPE_CHECKING:
    from grdpg_gpu.backends.points import PointOps


class ThreadedBackend(PlainBackend):
    @cached_property
    def points(self) -> "PointOps":
        from grdpg_gpu.backends.cpu.compiled.points import ThreadedPoints

        return ThreadedPoints()

    @cached_property
    def graphs(self) -> CompiledGraphOps:
        return CompiledGraphOps(self)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return ordered_map(function, items)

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
        return edges.partition(rows, columns, weights, held, mirror, loops)

    def matrix_statistics(self, matrix: Sparse) -> MatrixStatistics:
        return edges.matrix_statistics(matrix)

    def layout(self, matrix: Sparse, *, symmetric: bool, largest: float | None = None) -> Layout:
        return TiledLayout(self, matrix, symmetric=symmetric, largest=largest)

    def inner(self, a: Array, b: Array) -> Array:
        return inner(a, b)

    def combine(self, weights: Array, basis: Array, out: Array, *, subtract: bool = False) -> None:
        combine(weights, basis, out, subtract)

    def round_to_block(self, vectors: Array, node_factors: Array | None, block: Array) -> None:
        round_to_block(vectors, node_factors, block)

    def add_block(
        self, block: Array, node_factors: Array | None, scales: Array, vectors: Array
    ) -> None:
        add_block(block, node_factors, scales, vectors)

    def as_points(self, vectors: Array, scales: np.ndarray, dtype: np.dtype) -> Array:
        return as_points(vectors, scales, dtype)

    def fill_random(self, out: Array, key: int, first_row: int = 0) -> None:
        edges.fill_random(out, key, first_row)

    def entry_random(self, matrix: Sparse, key: int, *, symmetric: bool) -> Array:
        return edges.entry_random(matrix, key, symmetric)

    def pair_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        return edges.pair_scores(left, right, rows, columns)
