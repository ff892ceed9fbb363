"""The tuned CPU backend: Numba kernels on plain threads."""

from functools import cached_property
from typing import TYPE_CHECKING

from grdpg_gpu.backends.cpu.compiled import block_product, edges, vectors
from grdpg_gpu.backends.cpu.compiled.tiles import TiledLayout
from grdpg_gpu.backends.cpu.graphs import CompiledGraphOps
from grdpg_gpu.backends.cpu.plain import PlainBackend
from grdpg_gpu.backends.protocol import Layout, Sparse
from grdpg_gpu.parallel.threads import ordered_map

if TYPE_CHECKING:
    from grdpg_gpu.backends.points import PointOps


class ThreadedBackend(PlainBackend):
    map = staticmethod(ordered_map)
    partition = staticmethod(edges.partition)
    matrix_statistics = staticmethod(edges.matrix_statistics)
    fill_random = staticmethod(edges.fill_random)
    entry_random = staticmethod(edges.entry_random)
    pair_scores = staticmethod(edges.pair_scores)
    inner = staticmethod(vectors.inner)
    combine = staticmethod(vectors.combine)
    as_points = staticmethod(vectors.as_points)
    round_to_block = staticmethod(block_product.round_to_block)
    add_block = staticmethod(block_product.add_block)

    @cached_property
    def points(self) -> "PointOps":
        from grdpg_gpu.backends.cpu.compiled.points import ThreadedPoints

        return ThreadedPoints()

    @cached_property
    def graphs(self) -> CompiledGraphOps:
        return CompiledGraphOps(self)

    def layout(self, matrix: Sparse, *, symmetric: bool, largest: float | None = None) -> Layout:
        return TiledLayout(self, matrix, symmetric=symmetric, largest=largest)
