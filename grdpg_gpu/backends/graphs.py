"""The steps on a graph's entries that each device does in its own way.

Here they are whole-array operations, which is how a GPU runs them: no entry leaves the backend,
and no sum depends on the order of atomic additions. ``cpu/graphs.py`` has quicker forms for a CPU.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend, Sparse

_HOOKED_AT_ONCE = 1 << 24

QUANTUM = 2.0**-10
"""Sums of multiples of this are exact in any order, so every backend gives them the same bits."""


class Cells(NamedTuple):
    """The entries of a sparse table, by row. Within a row they are in no order."""

    rows: Array
    columns: Array
    sums: Array  # float64

    def select(self, kept: Array) -> "Cells":
        return Cells(self.rows[kept], self.columns[kept], self.sums[kept])


class BlockScores(NamedTuple):
    """A node's score for block a: ``Σ weight·bonuses[neighbour's block, a]``, over its edges,
    ``− degree·costs[a] + priors[a]``."""

    bonuses: Sparse  # (K, K), with positive float64 values
    costs: Array  # (K,) float64
    priors: Array  # (K,) float64
    parents: Array  # (K,) int32: a node moves only between blocks with one parent


class GraphOps:
    sampling_batch = 2**23
    """How many node pairs a sampler visits in one step: a card's worth, or a cache's."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def group_sums(self, groups: Array, values: Array | None, n_groups: int) -> Array:
        """Sum the values of each group in float64. Without values, count its members."""
        xp = self.backend.xp
        if not len(groups):
            return xp.zeros(n_groups)
        if values is None:
            return xp.bincount(groups, minlength=n_groups).astype(np.float64)
        firsts, found = self._sums_by_key(groups, values)
        sums = xp.zeros(n_groups)
        sums[groups[firsts]] = found
        return sums

    def _sums_by_key(self, keys: Array, values: Array) -> tuple[Array, Array]:
        """For each distinct key, from 0 up: where it first stands, and the sum of its values."""
        xp = self.backend.xp
        if not len(keys):
            return xp.zeros(0, np.int64), xp.zeros(0)
        order = xp.argsort(keys, kind="stable")
        starts = xp.flatnonzero(xp.diff(keys[order].astype(np.int64), prepend=-1))
        return order[starts], self.backend.run_sums(values[order], xp.append(starts, len(keys)))

    def component_roots(self, matrix: Sparse, *, bipartite: bool, symmetric: bool) -> Array:
        """Give each node the lowest of its weak component. Bipartite columns follow the rows."""
        xp, first_column = self.backend.xp, matrix.shape[0] * bipartite
        roots = xp.arange(first_column + matrix.shape[1], dtype=np.int32)
        columns = matrix.columns + first_column if bipartite else matrix.columns
        return join_components(xp, roots, matrix.rows(xp), columns)

    def shared_sums(self, matrix: Sparse, weights: Array, first: Array, second: Array) -> Array:
        """Sum the weights of the columns that rows ``first[i]`` and ``second[i]`` share."""
        xp = self.backend.xp
        sizes, sums = xp.diff(matrix.offsets), xp.zeros(len(first))
        swap = sizes[first] > sizes[second]
        short, long = xp.where(swap, second, first), xp.where(swap, first, second)
        keys = entry_keys(xp, matrix)
        batches = xp.cumsum(sizes[short], dtype=np.int64) // self.backend.batch_size
        cuts = (xp.flatnonzero(xp.diff(batches)) + 1).tolist() if len(first) > 1 else []
        for start, stop in pairwise([0, *cuts, len(first)]):
            owners, entries = entries_of(xp, matrix.offsets, short[start:stop])
            columns = matrix.columns[entries]
            shared = among(xp, keys, long[start:stop][owners] << 32 | columns)
            sums[start:stop] = self.group_sums(
                owners[shared], weights[columns[shared]], stop - start
            )
        return sums

    def largest_in_product(
        self, a: Sparse, b: Sparse, k: int, excluded: Sparse
    ) -> tuple[Array, Array]:
        """The columns and values of the k largest entries in each row of ``a @ b``, in any order.

        Both have positive float32 values. Entries of ``excluded`` are left out, and of equal ones
        the lower column wins. Short rows are padded with column −1 and value 0.
        """
        xp, shape = self.backend.xp, (a.shape[0], k)
        columns, values = xp.full(shape, -1, np.int32), xp.zeros(shape, np.float32)
        closed = entry_keys(xp, excluded)
        for keys, sums in self._product_rows(a, b):
            kept = xp.flatnonzero(~among(xp, closed, keys))
            rows, sums = keys[kept] >> 32, sums[kept]
            order = xp.argsort(rows << 32 | 0x7FFFFFFF - sums.view(np.int32), kind="stable")
            places = xp.arange(len(rows)) - rows.searchsorted(rows)
            best = xp.flatnonzero(places < k)
            columns[rows[best], places[best]] = keys[kept[order[best]]].astype(np.int32)
            values[rows[best], places[best]] = sums[order[best]]
        return columns, values

    def product_entries(self, a: Sparse, b: Sparse, rows: Array, columns: Array) -> Array:
        """The entries of ``a @ b`` at these places, which are in order of row. All are float32."""
        xp, wanted = self.backend.xp, rows << 32 | columns
        found = xp.zeros(len(rows), np.float32)
        for keys, sums in self._product_rows(a, b):
            part = slice(
                *rows.searchsorted(xp.stack([keys[0] >> 32, (keys[-1] >> 32) + 1])).tolist()
            )
            at = xp.minimum(keys.searchsorted(wanted[part]), len(keys) - 1)
            found[part] = sums[at] * (keys[at] == wanted[part])
        return found

    def _product_rows(self, a: Sparse, b: Sparse) -> Iterator[tuple[Array, Array]]:
        """Yield the sorted keys and the values of ``a @ b``, some whole rows at a time."""
        xp = self.backend.xp
        n_terms = xp.zeros(a.n_entries + 1, np.int64)
        n_terms[1:] = xp.cumsum(b.offsets[a.columns + 1] - b.offsets[a.columns], dtype=np.int64)
        batches = n_terms[a.offsets[:-1]] // self.backend.batch_size
        cuts = (xp.flatnonzero(xp.diff(batches)) + 1).tolist() if len(batches) > 1 else []
        for start, stop in pairwise([0, *cuts, a.shape[0]]):
            keys, sums = self._product(rows_of(xp, a, xp.arange(start, stop)), b)
            if len(keys):
                yield keys + (start << 32), sums.astype(np.float32)

    def _product(self, a: Sparse, b: Sparse) -> tuple[Array, Array]:
        xp = self.backend.xp
        assert a.values is not None and b.values is not None
        steps, entries = entries_of(xp, b.offsets, a.columns)
        keys = entry_keys(xp, a)[steps] >> 32 << 32 | b.columns[entries]
        firsts, sums = self._sums_by_key(keys, a.values[steps] * b.values[entries])
        return keys[firsts], sums

    def batch_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        """``Backend.pair_scores`` for one batch, on one thread, to the points' own precision."""
        return self.backend.pair_scores(left, right, rows, columns)

    def tail_sums(
        self, tile: Array, activity: Array, appeal: Array, weights: Array, limits: Array
    ) -> Array:
        """Sum weight × rate in each row: under each of its two ``limits``, and in all.

        A rate is max(tile, 0) + activity × appeal, or 0 where the tile is −∞. All are float32.
        """
        xp = self.backend.xp
        rates = (xp.maximum(tile, 0) + activity[:, None] * appeal) * (tile > -np.inf)
        under = ((rates * (rates < limit[:, None])) @ weights for limit in limits)
        return xp.stack([*under, rates @ weights])

    def contract(
        self, matrix: Sparse, row_labels: Array, column_labels: Array, shape: tuple[int, int]
    ) -> Cells:
        """Sum the entries by the int32 labels of their row and column. Rows of −1 are left out."""
        xp, parts = self.backend.xp, []
        for rows, part in self._batches(matrix, xp.flatnonzero(row_labels >= 0)):
            labels = row_labels[rows][part.rows(xp)], column_labels[part.columns]
            parts.append(self.sum_cells(Cells(*labels, part.values), shape))
        if len(parts) == 1:
            return parts[0]
        return self.sum_cells(Cells(*map(xp.concatenate, zip(*parts, strict=True))), shape)

    def sum_cells(self, cells: Cells, shape: tuple[int, int]) -> Cells:
        """Add up the cells that share a place."""
        xp = self.backend.xp
        keys = cells.rows.astype(np.int64) * shape[1] + cells.columns
        if shape[0] * shape[1] <= 8 * len(keys):
            table = self.group_sums(keys, cells.sums, shape[0] * shape[1])
            keys = xp.flatnonzero(table)
            sums = table[keys]
        else:
            keys, places = xp.unique(keys, return_inverse=True)
            sums = self.group_sums(places, cells.sums, len(keys))
        return Cells((keys // shape[1]).astype(np.int32), (keys % shape[1]).astype(np.int32), sums)

    def likeliest_blocks(
        self, matrix: Sparse, labels: Array, nodes: Array, scores: BlockScores
    ) -> Array:
        """The best block for each of ``nodes``, among its own and those that give it a bonus.

        Of equals it takes its own, and otherwise the lowest.
        """
        xp, k = self.backend.xp, len(scores.costs)
        found = []
        for rows, part in self._batches(matrix, nodes):
            own, degrees = labels[rows], self.group_sums(part.rows(xp), part.values, len(rows))
            seen = Sparse(part.offsets, labels[part.columns], part.values, (len(rows), k))
            keys, bonuses = self._product(seen, scores.bonuses)
            owners, blocks = keys >> 32, keys.astype(np.int32)
            values = bonuses - degrees[owners] * scores.costs[blocks] + scores.priors[blocks]
            best = scores.priors[own] - degrees * scores.costs[own]
            staying = xp.flatnonzero(blocks == own[owners])
            best[owners[staying]] = values[staying]
            allowed = scores.parents[blocks] == scores.parents[own][owners]
            better = xp.flatnonzero(allowed & (values > best[owners]))
            owners, blocks, values = owners[better], blocks[better], values[better]
            xp.maximum.at(best, owners, values)
            own[owners] = k
            xp.minimum.at(own, owners, xp.where(values == best[owners], blocks, k).astype(np.int32))
            found.append(own)
        return xp.concatenate(found)

    def _batches(self, matrix: Sparse, rows: Array) -> Iterator[tuple[Array, Sparse]]:
        """Some of ``rows`` at a time, and their part of the matrix with float64 values."""
        xp = self.backend.xp
        sizes = matrix.offsets[rows + 1] - matrix.offsets[rows]
        batches = xp.cumsum(sizes, dtype=np.int64) // self.backend.batch_size
        cuts = (xp.flatnonzero(xp.diff(batches)) + 1).tolist() if len(rows) > 1 else []
        for start, stop in pairwise([0, *cuts, len(rows)]):
            part = rows_of(xp, matrix, rows[start:stop])
            values = xp.ones(part.n_entries) if part.values is None else part.values
            yield rows[start:stop], replace(part, values=values.astype(np.float64))


def join_components(xp: Any, roots: Array, sources: Array, targets: Array) -> Array:
    """Hook each root under its lowest neighbouring root, flatten the trees, and repeat."""
    for start in range(0, len(sources), _HOOKED_AT_ONCE):
        a, b = (ends[start : start + _HOOKED_AT_ONCE] for ends in (sources, targets))
        while True:
            a, b = roots[a], roots[b]
            apart = xp.flatnonzero(a != b)
            if not len(apart):
                break
            a, b = a[apart], b[apart]
            xp.minimum.at(roots, xp.maximum(a, b), xp.minimum(a, b))
            while ((above := roots[roots]) != roots).any():
                roots = above
    return roots


def entries_of(xp: Any, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """For every entry of these rows: the position of its row in ``rows``, and its own number."""
    ends = xp.zeros(len(rows) + 1, np.int64)
    ends[1:] = xp.cumsum(offsets[rows + 1] - offsets[rows])
    steps = xp.arange(int(ends[-1]))
    owners = Sparse(ends, steps, None, (len(rows), 0)).rows(xp) if len(steps) else steps
    return owners, steps + (offsets[rows] - ends[:-1])[owners]


def rows_of(xp: Any, matrix: Sparse, rows: Array) -> Sparse:
    """The matrix of these rows."""
    offsets = xp.zeros(len(rows) + 1, np.int64)
    offsets[1:] = xp.cumsum(matrix.offsets[rows + 1] - matrix.offsets[rows])
    entries = entries_of(xp, matrix.offsets, rows)[1]
    values = None if matrix.values is None else matrix.values[entries]
    return Sparse(offsets, matrix.columns[entries], values, (len(rows), matrix.shape[1]))


def entry_keys(xp: Any, matrix: Sparse) -> Array:
    """``row << 32 | column`` for each entry."""
    if not matrix.n_entries:
        return xp.zeros(0, np.int64)
    return matrix.rows(xp).astype(np.int64) << 32 | matrix.columns


def among(xp: Any, ordered: Array, values: Array) -> Array:
    """Whether each value is in a sorted array."""
    if not len(ordered):
        return xp.zeros(len(values), bool)
    return ordered[xp.minimum(xp.searchsorted(ordered, values), len(ordered) - 1)] == values
