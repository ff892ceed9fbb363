"""Each source's best new targets, without scoring every pair of a large graph."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.graphs import among, entries_of
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.history import History, drawn
from grdpg_gpu.prediction.blend import Blend, Scorer, score_pairs

type Pairs = tuple[Array, Array, Array]
"""Rows, columns and scores, by row and then from the best."""

EVERY_PAIR_UP_TO = 1 << 22
"""A blend scores every pair if there are no more than this."""
EXACT_PRODUCTS = 1 << 28
"""How many inner products the exact search may take, or ``_WIDTH`` a source if that is more."""
_WIDTH = 512
_RECALL_SOURCES = 100
_MOST_SHORTLISTED = 1 << 21  # at once: each takes about ten walks of two steps to find


class _Search:
    """The running best ``k`` of each row, among targets sorted by falling norm."""

    def __init__(self, history: History, left: Array, right: Array, k: int) -> None:
        backend, xp = history.backend, history.backend.xp
        self.backend, self.left, self.k, self.width = backend, left, k, max(_WIDTH, 2 * int(k))
        norms, targets = xp.linalg.norm(right, axis=1), xp.flatnonzero(history.roles[1])
        self.targets = targets[xp.argsort(-norms[targets], kind="stable")]
        self.norms, self.right = norms[self.targets], right[self.targets]
        self.taken = history.taken.within(self.targets)
        self.scores = xp.full((len(left), k), -np.inf, np.float32)
        self.best = xp.zeros((len(left), k), np.int64)
        self.height = max(1, backend.batch_size // self.width)

    def visit(self, rows: Array, columns: Array) -> None:
        """Merge in these targets, which are sorted and new to these rows."""
        xp, k, right = self.backend.xp, self.k, self.right[columns].T
        for start in range(0, len(rows), self.height):
            part = rows[start : start + self.height]
            tile = self.left[part] @ right
            owners, entries = entries_of(xp, self.taken.offsets, part)
            known = self.taken.columns[entries].astype(np.int64)
            slots = xp.minimum(xp.searchsorted(columns, known), len(columns) - 1)
            inside = columns[slots] == known
            tile[owners[inside], slots[inside]] = -np.inf
            gains = xp.flatnonzero(tile.max(axis=1) > self.scores[part].min(axis=1))
            if len(gains):
                part, each = part[gains], xp.arange(len(gains))[:, None]
                tile = xp.concatenate([self.scores[part], tile[gains]], axis=1)
                kept = xp.argpartition(tile, len(columns), axis=1)[:, -k:]
                earlier = self.best[part][each, xp.minimum(kept, k - 1)]
                self.best[part] = xp.where(kept < k, earlier, columns[xp.maximum(kept - k, 0)])
                self.scores[part] = tile[each, kept]

    def by_norm(self, rows: Array) -> tuple[Array, int]:
        """Retire a row once no target can beat its best. Return those that outlast the budget."""
        xp, done = self.backend.xp, 0
        budget, lengths = (
            max(EXACT_PRODUCTS, self.width * len(rows)),
            xp.linalg.norm(self.left, axis=1),
        )
        while len(rows) and (budget := budget - self.width * len(rows)) >= 0:
            columns = xp.arange(done, min(done + self.width, len(self.norms)))
            parts = (rows[at : at + self.height] for at in range(0, len(rows), self.height))
            list(self.backend.map(lambda part, c=columns: self.visit(part, c), parts))  # type: ignore[misc]
            if (done := done + len(columns)) == len(self.norms):
                return rows[:0], done
            rows = rows[self.scores[rows].min(axis=1) < lengths[rows] * float(self.norms[done])]
        return rows, done

    def by_direction(self, rows: Array, done: int, seed: int) -> None:
        """Group rows that point the same way, and show each group the best targets for its mean."""
        backend, xp = self.backend, self.backend.xp
        units = (
            self.left[rows] / xp.maximum(xp.linalg.norm(self.left[rows], axis=1), 1e-30)[:, None]
        )
        picks = np.random.default_rng(seed).choice(len(rows), int(len(rows) ** 0.5), replace=False)
        pivots = units[backend.asarray(picks)].T
        starts = range(0, len(rows), self.height)
        nearest = backend.map(
            lambda at: (units[at : at + self.height] @ pivots).argmax(axis=1), starts
        )
        groups = xp.concatenate(list(nearest))
        order, ends = xp.argsort(groups, kind="stable"), xp.cumsum(xp.bincount(groups)).tolist()
        members = [order[start:stop] for start, stop in pairwise([0, *ends])]

        def search(chosen: Array) -> None:
            promise = self.right[done:] @ units[chosen].mean(axis=0)
            cut = max(len(promise) - self.width, 0)
            self.visit(rows[chosen], xp.sort(xp.argpartition(promise, cut)[cut:]) + done)

        list(backend.map(search, filter(len, members)))


def largest_products(history: History, left: Array, right: Array, k: int) -> tuple[Array, bool]:
    """Return the (n, k) new targets of largest inner product, or −1, and whether that is exact."""
    xp, search = history.backend.xp, _Search(history, left, right, k)
    rows, done = search.by_norm(xp.flatnonzero(history.roles[0]))
    if len(rows):
        search.by_direction(rows, done, history.seed)
    return xp.where(search.scores > -np.inf, search.targets[search.best], -1), not len(rows)


def best_by_product(
    history: History, left: Array, right: Array, scorer: Scorer, k: int
) -> tuple[Pairs, float | None]:
    """The best pairs by an inner product, and their recall unless the search was exact."""
    targets, exact = largest_products(history, left, right, k)
    rows, places = (targets >= 0).nonzero()
    columns = targets[rows, places]
    scores = score_pairs(history.backend, scorer, rows, columns)
    found = _best(history.backend.xp, rows, columns, scores, k)
    return found, None if exact else _recall(history, scorer, found, k)


def best_by_blend(history: History, blend: Blend, k: int) -> tuple[Pairs, float | None]:
    """The best pairs by the blend, and their recall unless the search was exact."""
    backend, xp, parts = history.backend, history.backend.xp, []
    sources, targets = map(xp.flatnonzero, history.roles)
    if len(sources) * len(targets) <= EVERY_PAIR_UP_TO:
        return best_of_all(history, blend, sources, k), None
    shortlist = _shortlister(history, blend, size := max(2 * k, 16))

    def best_of(part: slice) -> Pairs:
        rows, columns = shortlist(part)
        return _best(xp, rows, columns, score_pairs(backend, blend, rows, columns), k)

    ranges = _ranges(
        history.shape[0], min(backend.batch_size // 2, _MOST_SHORTLISTED) // (4 * size)
    )
    with progress.task("Finding partners") as report:
        for part in backend.map(best_of, ranges):
            parts.append(part)
            report(len(parts) / len(ranges))
    return (found := _joined(xp, parts)), _recall(history, blend, found, k)


def best_of_all(history: History, scorer: Scorer, sources: Array, k: int) -> Pairs:
    """Score every new pair of these sources. Ties fall in a random order."""
    backend, xp, taken, found = history.backend, history.backend.xp, history.taken, []
    targets = xp.flatnonzero(history.roles[1])
    shuffled = np.random.default_rng(history.seed).permutation(len(targets))
    targets = targets[backend.asarray(shuffled, np.int32)]
    for part in _ranges(len(sources), 2 * backend.batch_size // len(targets)):
        some = sources[part]
        rows, columns = some.repeat(len(targets)), xp.tile(targets, len(some))
        scores = score_pairs(backend, scorer, rows, columns).reshape(len(some), -1)
        known = xp.zeros((len(some), history.shape[1]), bool)
        owners, entries = entries_of(xp, taken.offsets, some)
        known[owners, taken.columns[entries]] = True
        scores = xp.where(known.take(targets, axis=1), -np.inf, scores)
        cut = max(len(targets) - k, 0)
        bars = xp.partition(scores, cut)[:, cut : cut + 1]
        i, j = ((scores >= bars) & (scores > -np.inf)).nonzero()
        found.append(_best(xp, some[i], targets[j], scores[i, j], k))
    return _joined(xp, found)


def some_sources(history: History, sources: Array, most: int) -> Array:
    """A sample of sorted sources, few enough to score against every target."""
    count = min(len(sources), most, max(16, 2 * EVERY_PAIR_UP_TO // history.shape[1]))
    return sources[drawn(history.backend, np.random.default_rng(history.seed), len(sources), count)]


def _shortlister(history: History, blend: Blend, k: int) -> Callable[[slice], tuple[Any, Any]]:
    """What lists, for a range of sources, the new pairs that any kind of evidence favours."""
    backend, evidence, xp = history.backend, blend.evidence, history.backend.xp
    own = blend.own[1][:-1]
    appeal = xp.exp(own - own.max()).astype(np.float32)[:, None]
    ones = xp.ones((history.shape[0], 1), np.float32)
    # Beyond its degree, a target's own appeal scales its score in the embedding.
    tilt = xp.sqrt(appeal / (evidence.degrees[1][:-1] + 0.5).astype(np.float32)[:, None])
    searches = [(evidence.left, evidence.right * (tilt / tilt.max())), (ones, appeal)]
    lists = [largest_products(history, *search, k)[0].astype(np.int32) for search in searches]
    replies = history.replies if history.origin.directed else None
    steps = evidence.neighbors.walks() if evidence.neighbors else None
    weights, taken = xp.sqrt(appeal[:, 0]), history.taken

    def shortlist(part: slice) -> tuple[Array, Array]:
        listed = xp.hstack([targets[part] for targets in lists])
        rows, places = (listed >= 0).nonzero()
        keys = [(rows + part.start) << 32 | listed[rows, places]]
        if steps:
            i, j, shared = backend.graphs.sparse_product(*steps, part)
            i, j, _ = _best(xp, i, j, shared * weights[j], k)
            keys.append((i.astype(np.int64) + part.start) << 32 | j)
        if replies:
            keys.append(replies.keys_of(part))
        if len(merged := xp.sort(xp.concatenate(keys))):
            merged = merged[
                (xp.diff(merged, prepend=-1) != 0) & ~among(xp, taken.keys_of(part), merged)
            ]
        rows, columns = merged >> 32, merged & 0xFFFFFFFF
        allowed = history.roles[0][rows] & history.roles[1][columns]
        return rows[allowed], columns[allowed]

    return shortlist


def _best(xp: Any, rows: Array, columns: Array, scores: Array, k: int) -> Pairs:
    """Sorting integers is quick, so rounded scores first rule out most pairs."""
    if not len(rows):
        return rows, columns, scores
    owners = rows.astype(np.int64) - rows.min()
    bits = (0 - scores).astype(np.float32).view(np.int32)
    keys = (owners << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))  # in the order of the floats
    sizes = xp.bincount(owners)
    bars = xp.sort(keys)[xp.cumsum(sizes) - xp.maximum(sizes - k, 0) - 1]
    order = xp.flatnonzero(keys <= bars[owners])
    order = order[xp.argsort(-scores[order], kind="stable")]
    order = order[xp.argsort(keys[order], kind="stable")]
    sizes = xp.bincount(owners := owners[order])
    order = order[xp.arange(len(order)) - (xp.cumsum(sizes) - sizes)[owners] < k]
    return rows[order], columns[order], scores[order]


def _ranges(n: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, n, size)]


def _joined(xp: Any, parts: list[Pairs]) -> Any:
    return tuple(xp.concatenate(field) for field in zip(*parts, strict=True))


def _recall(history: History, scorer: Scorer, found: Pairs, k: int) -> float:
    """On sampled sources, the share of the true best that was found, or tied with."""
    xp = history.backend.xp
    sources = some_sources(history, xp.flatnonzero(history.roles[0]), _RECALL_SOURCES)
    rows, _, scores = best_of_all(history, scorer, sources, k)
    bar = xp.full(history.shape[0], np.inf)
    xp.minimum.at(bar, rows, scores - 1e-5 * abs(scores))
    return int((found[2] >= bar[found[0]]).sum()) / len(rows) if len(rows) else 1.0
