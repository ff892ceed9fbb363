"""Each query's largest inner products, without taking them all."""

from itertools import pairwise
from numbers import Integral

import numpy as np

from grdpg_gpu.backends.graphs import entries_of
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.errors import InputError

MAX_PAIRS = 200_000_000
"""The most partners that may be asked for, over all the nodes."""
_TILE_WIDTH = 512
_FEW_PRODUCTS = 1 << 27
_GROUPS_AT_ONCE = 6


def checked_top(top: int, n_asked: int, n_choices: int) -> int:
    """How many partners each node can be given."""
    if not (isinstance(top, Integral) and top > 0):
        raise InputError(f"top must be a whole number from 1, not {top!r}.")
    if (count := max(1, min(int(top), n_choices))) * n_asked > MAX_PAIRS:
        raise InputError(
            f"{count:,} partners for each of {n_asked:,} nodes is over the limit of "
            f"{MAX_PAIRS:,} pairs. Lower --top."
        )
    return count


def largest_inner_products(
    backend: Backend,
    queries: Array,
    points: Array,
    k: int,
    *,
    allowed: Array,
    excluded: Sparse,
    effort: int,
    seed: int = 0,
) -> tuple[Array, Array, bool]:
    """Return each query's best k points, their products, and whether none can have been missed.

    Rows are in no order, and padded with −1 and −∞.

    Points are tried by falling norm, until none left can beat a query's best. Queries that outlast
    ``effort`` points are grouped by direction, and each group tries as many of its most promising.
    ``allowed`` flags the points that may be found, and ``excluded`` has a row for each query.
    """
    xp, search = backend.xp, _Search(backend, queries, points, k, excluded)
    norms, order = xp.linalg.norm(points, axis=1), xp.flatnonzero(allowed)
    order = order[xp.argsort(-norms[order], kind="stable")]
    norms, lengths = norms[order], xp.linalg.norm(queries, axis=1)
    rows, done, effort = xp.arange(len(queries)), 0, max(effort, 4 * k)
    if len(order) > 2 * effort and float(norms[-1] / norms[0]) > 0.9:
        stop = 0  # The norms would rule nothing out.
    else:
        stop = effort if len(order) > 2 * effort else len(order)
    while len(rows) and done < stop:
        width = max(_TILE_WIDTH, 16 * k, backend.batch_size // (4 * len(rows)))
        columns = order[done : min(done + width, stop)]
        search.visit(rows, xp.sort(columns))
        if (done := done + len(columns)) < len(order):
            rows = rows[search.scores[rows].min(axis=1) < lengths[rows] * float(norms[done])]
    exact = not len(rows) or done == len(order)
    if not exact:
        search.by_direction(rows, xp.sort(order[done:]), effort, seed)
    return xp.where(search.scores > -np.inf, search.best, -1), search.scores, exact


class _Search:
    """The running best ``k`` of each query."""

    def __init__(
        self, backend: Backend, queries: Array, points: Array, k: int, excluded: Sparse
    ) -> None:
        self.backend, self.queries, self.points, self.excluded = backend, queries, points, excluded
        self.scores = backend.xp.full((len(queries), k), -np.inf, np.float32)
        self.best = backend.xp.zeros((len(queries), k), np.int32)

    def visit(self, rows: Array, columns: Array) -> None:
        """Merge in these points, which are sorted and new to these queries."""
        xp, k, points = self.backend.xp, self.best.shape[1], self.points[columns].T

        def merge(part: Array) -> None:
            tile = self.queries[part] @ points
            owners, entries = entries_of(xp, self.excluded.offsets, part)
            known = self.excluded.columns[entries].astype(np.int64)
            slots = xp.minimum(xp.searchsorted(columns, known), len(columns) - 1)
            inside = xp.flatnonzero(columns[slots] == known)
            tile[owners[inside], slots[inside]] = -np.inf
            gains = xp.flatnonzero(tile.max(axis=1) > self.scores[part].min(axis=1))
            if len(gains):
                part, each = part[gains], xp.arange(len(gains))[:, None]
                tile = xp.concatenate([self.scores[part], tile[gains]], axis=1)
                kept = xp.argpartition(tile, len(columns), axis=1)[:, -k:]
                earlier = self.best[part][each, xp.minimum(kept, k - 1)]
                self.best[part] = xp.where(kept < k, earlier, columns[xp.maximum(kept - k, 0)])
                self.scores[part] = tile[each, kept]

        list(self.backend.map(merge, self._batches(rows, len(columns))))

    def by_direction(self, rows: Array, columns: Array, effort: int, seed: int) -> None:
        """Group queries that point the same way, and show each the best points for its mean."""
        backend, xp, points = self.backend, self.backend.xp, self.points[columns]

        def directions(part: Array) -> Array:
            queries = self.queries[part]
            return queries / xp.maximum(xp.linalg.norm(queries, axis=1), 1e-30)[:, None]

        # Finding a group, and its points, costs each query about as much as trying those points.
        n_products = max(2 * effort * len(rows), _FEW_PRODUCTS)
        n_groups = max(1, min(len(rows) // 16, n_products // (len(rows) + len(columns))))
        picks = np.random.default_rng(seed).choice(len(rows), n_groups, replace=False)
        pivots = directions(rows[backend.asarray(picks)]).T
        nearest = backend.map(
            lambda part: (self.queries[part] @ pivots).argmax(axis=1), self._batches(rows, n_groups)
        )
        groups = xp.concatenate(list(nearest))
        rows, ends = rows[xp.argsort(groups, kind="stable")], xp.cumsum(xp.bincount(groups))
        members = [
            rows[start:stop] for start, stop in pairwise([0, *ends.tolist()]) if start < stop
        ]

        def search(first: int) -> None:
            some = members[
                first : first + _GROUPS_AT_ONCE
            ]  # One reading of the points serves them all.
            means = xp.stack([directions(part).mean(axis=0) for part in some])
            for part, promise in zip(some, means @ points.T, strict=True):
                cut = max(len(promise) - effort, 0)
                self.visit(part, columns[xp.sort(xp.argpartition(promise, cut)[cut:])])

        list(backend.map(search, range(0, len(members), _GROUPS_AT_ONCE)))

    def _batches(self, rows: Array, width: int) -> list[Array]:
        height = max(1, self.backend.batch_size // width)
        return [rows[start : start + height] for start in range(0, len(rows), height)]
