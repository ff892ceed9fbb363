"""The steps on a graph's entries, on a CPU: by NumPy and SciPy, or compiled."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.graphs import BlockScores, Cells, GraphOps
from grdpg_gpu.backends.protocol import Array, Sparse


class PlainGraphOps(GraphOps):
    sampling_batch = 2**15

    def group_sums(self, groups: Array, values: Array | None, n_groups: int) -> Array:
        return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)

    def _product(self, a: Sparse, b: Sparse) -> tuple[Array, Array]:
        found = (_as_scipy(a) @ _as_scipy(b)).tocsc().tocsr().tocoo()  # Transposing sorts rows.
        return found.row.astype(np.int64) << 32 | found.col, found.data

    def batch_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        return np.einsum("ij,ij->i", left.take(rows, 0), right.take(columns, 0)).astype(float)


class CompiledGraphOps(PlainGraphOps):
    def component_roots(self, matrix: Sparse, *, bipartite: bool, symmetric: bool) -> Array:
        from grdpg_gpu.backends.cpu.compiled.union_find import lowest_roots

        first = matrix.shape[0] * bipartite
        n_nodes = first + matrix.shape[1]
        return lowest_roots(matrix.offsets, matrix.columns, first, n_nodes, symmetric)

    def largest_in_product(
        self, a: Sparse, b: Sparse, k: int, excluded: Sparse
    ) -> tuple[Array, Array]:
        from grdpg_gpu.backends.cpu.compiled.sparse_products import largest_in_product

        found = np.empty((a.shape[0], k), np.int32), np.empty((a.shape[0], k), np.float32)
        largest_in_product(*_arrays(a, b), b.shape[1], excluded.offsets, excluded.columns, *found)
        return found

    def product_entries(self, a: Sparse, b: Sparse, rows: Array, columns: Array) -> Array:
        from grdpg_gpu.backends.cpu.compiled.sparse_products import product_entries

        return product_entries(*_arrays(a, b), b.shape[1], rows, columns)

    def shared_sums(self, matrix: Sparse, weights: Array, first: Array, second: Array) -> Array:
        from grdpg_gpu.backends.cpu.compiled.common_neighbors import shared_sums

        arrays = matrix.offsets, matrix.columns, weights
        sizes = [
            (matrix.offsets[x[::61] + 1] - matrix.offsets[x[::61]]).sum() for x in (first, second)
        ]
        if sizes[1] <= 4 * sizes[0]:
            return shared_sums(*arrays, first, second)
        # The kernel reads every second row, so hubs go first, and in runs.
        order, sums = np.argsort(second), np.empty(len(first))
        sums[order] = shared_sums(*arrays, second[order], first[order])
        return sums

    def tail_sums(
        self, tile: Array, activity: Array, appeal: Array, weights: Array, limits: Array
    ) -> Array:
        from grdpg_gpu.backends.cpu.compiled.tails import tail_sums

        return tail_sums(tile, activity, appeal, weights, limits)

    def contract(
        self, matrix: Sparse, row_labels: Array, column_labels: Array, shape: tuple[int, int]
    ) -> Cells:
        from grdpg_gpu.backends.cpu.compiled.partitions import contract

        return contract(matrix, row_labels, column_labels, shape)

    def likeliest_blocks(
        self, matrix: Sparse, labels: Array, nodes: Array, scores: BlockScores
    ) -> Array:
        from grdpg_gpu.backends.cpu.compiled.partitions import likeliest_blocks

        return likeliest_blocks(matrix, labels, nodes, scores)


def _as_scipy(matrix: Sparse) -> Any:
    from scipy.sparse import csr_array

    return csr_array((matrix.values, matrix.columns, matrix.offsets), matrix.shape)


def _arrays(*matrices: Sparse) -> list[Any]:
    return [(matrix.offsets, matrix.columns, matrix.values) for matrix in matrices]
