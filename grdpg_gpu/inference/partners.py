"""Each source's best new targets, without scoring every pair of a large graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends import Array
from grdpg_gpu.inference.blend import Blend, Scorer, score_pairs
from grdpg_gpu.inference.history import History, entries_of, on_backend, spans

type Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows, columns and scores, by row and then from the best."""

EVERY_PAIR_UP_TO = 1 << 22
"""A blend scores every pair if there are no more than this."""
EXACT_PRODUCTS = 1 << 28
"""How many inner products the exact search may take, or ``_WIDTH`` a source if that is more."""
_WIDTH = 512
_RECALL_SOURCES = 100


class _Search:
    """The running best ``k`` of each row, among targets sorted by falling norm."""

    def __init__(self, history: History, left: Array, right: Array, k: int) -> None:
        backend, xp = history.backend, history.backend.xp
        self.backend, self.left, self.k, self.width = backend, left, k, max(_WIDTH, 2 * int(k))
        norms = backend.to_host(xp.linalg.norm(right, axis=1))
        targets = np.flatnonzero(history.roles[1])
        self.targets = targets[np.argsort(-norms[targets], kind="stable")]
        self.norms, self.right = norms[self.targets], right[backend.asarray(self.targets)]
        self.taken = on_backend(backend, history.taken[:, self.targets])
        self.scores = xp.full((len(left), k), -np.inf, np.float32)
        self.best = xp.zeros((len(left), k), np.int64)
        self.height = max(1, (1 << (19 if backend.name == "cpu" else 25)) // self.width)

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
        drawn = np.random.default_rng(seed).choice(len(rows), int(len(rows) ** 0.5), replace=False)
        pivots = units[backend.asarray(drawn)].T
        starts = range(0, len(rows), self.height)
        nearest = backend.map(
            lambda at: (units[at : at + self.height] @ pivots).argmax(axis=1), starts
        )
        groups = backend.to_host(xp.concatenate(list(nearest)))
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])

        def search(group: np.ndarray) -> None:
            chosen = backend.asarray(group)
            promise = self.right[done:] @ units[chosen].mean(axis=0)
            cut = max(len(promise) - self.width, 0)
            self.visit(rows[chosen], xp.sort(xp.argpartition(promise, cut)[cut:]) + done)

        list(backend.map(search, filter(len, members)))


def largest_products(
    history: History, left: Array, right: Array, k: int
) -> tuple[np.ndarray, bool]:
    """Return the (n, k) new targets of largest inner product, or −1, and whether that is exact."""
    backend, search = history.backend, _Search(history, left, right, k)
    rows, done = search.by_norm(backend.asarray(np.flatnonzero(history.roles[0])))
    if len(rows):
        search.by_direction(rows, done, history.seed)
    best, scores = backend.to_host(search.best), backend.to_host(search.scores)
    return np.where(scores > -np.inf, search.targets[best], -1), not len(rows)


def best_by_product(
    history: History, left: Array, right: Array, scorer: Scorer, k: int
) -> tuple[Pairs, float | None]:
    """The best pairs by an inner product, and their recall unless the search was exact."""
    targets, exact = largest_products(history, left, right, k)
    rows, places = np.nonzero(targets >= 0)
    columns = targets[rows, places]
    found = _best(rows, columns, score_pairs(history.backend, scorer, rows, columns), k)
    return found, None if exact else _recall(history, scorer, found, k)


def best_by_blend(history: History, blend: Blend, k: int) -> tuple[Pairs, float | None]:
    """The best pairs by the blend, and their recall unless the search was exact."""
    sources, targets = map(np.flatnonzero, history.roles)
    if len(sources) * len(targets) <= EVERY_PAIR_UP_TO:
        return best_of_all(history, blend, sources, k), None
    backend, parts = history.backend, []
    shortlist = _shortlister(history, blend, size := max(2 * k, 16))

    def best_of(part: slice) -> Pairs:
        rows, columns = shortlist(part)
        return _best(rows, columns, score_pairs(backend, blend, rows, columns), k)

    ranges = spans(np.full(history.shape[0], 4 * size), 1 << 18)
    with progress.task("Finding partners") as report:
        for part in backend.map(best_of, ranges):
            parts.append(part)
            report(len(parts) / len(ranges))
    return (found := _joined(parts)), _recall(history, blend, found, k)


def best_of_all(history: History, scorer: Scorer, sources: np.ndarray, k: int) -> Pairs:
    """Score every new pair of these sources. Ties fall in a random order."""
    targets = np.random.default_rng(history.seed).permutation(np.flatnonzero(history.roles[1]))
    found = []
    for part in spans(np.full(len(sources), len(targets)), 1 << 20):
        some = sources[part]
        rows, columns = some.repeat(len(targets)), np.tile(targets, len(some))
        scores = score_pairs(history.backend, scorer, rows, columns).reshape(len(some), -1)
        scores[history.taken[some].toarray()[:, targets] != 0] = -np.inf
        cut = max(len(targets) - k, 0)
        i, j = np.nonzero((scores >= np.partition(scores, cut)[:, [cut]]) & (scores > -np.inf))
        found.append(_best(some[i], targets[j], scores[i, j], k))
    return _joined(found)


def some_sources(history: History, sources: np.ndarray, most: int) -> np.ndarray:
    """A sample of sources few enough to score against every target."""
    count = min(len(sources), most, max(16, 2 * EVERY_PAIR_UP_TO // history.shape[1]))
    return np.sort(np.random.default_rng(history.seed).choice(sources, count, replace=False))


def _shortlister(history: History, blend: Blend, k: int) -> Callable[[slice], tuple[Any, Any]]:
    """What lists, for a range of sources, the new pairs that any kind of evidence favours."""
    from scipy.sparse import eye_array, hstack, vstack

    backend, evidence, xp = history.backend, blend.evidence, history.backend.xp
    appeal = xp.exp(blend.own[1] - blend.own[1].max()).astype(np.float32)[:, None]
    ones = xp.ones((history.shape[0], 1), np.float32)
    # Beyond its degree, a target's own appeal scales its score in the embedding.
    tilt = xp.sqrt(appeal / evidence.popularity[1].astype(np.float32)[:, None])
    searches = [(evidence.left, evidence.right * (tilt / tilt.max())), (ones, appeal)]
    lists = [largest_products(history, *search, k)[0].astype(np.int32) for search in searches]
    replies = history.taken.T.tocsr() if history.origin.directed else None
    weights = np.sqrt(backend.to_host(appeal)[:, 0])
    if evidence.neighbors:  # One more step, of great negative weight, marks each known pair.
        out, on = evidence.neighbors.steps
        out = hstack([out, -1e9 * eye_array(history.shape[0], format="csr")], format="csr")
        on = vstack([on, history.taken], format="csr")

    def shortlist(part: slice) -> tuple[np.ndarray, np.ndarray]:
        listed = np.hstack([targets[part] for targets in lists])
        rows, places = np.nonzero(listed >= 0)
        keys = [rows << 32 | listed[rows, places]]
        if evidence.neighbors:
            walks = (out[part] @ on).tocoo()
            i, j, _ = _best(walks.row, walks.col, walks.data * weights[walks.col], k)
            keys.append(i.astype(np.int64) << 32 | j)
        if replies is not None:
            i, j = replies[part].nonzero()
            keys.append(i.astype(np.int64) << 32 | j)
        merged = np.sort(np.concatenate(keys))
        merged = merged[np.diff(merged, prepend=-1) != 0]
        rows, columns = (merged >> 32) + part.start, merged & 0xFFFFFFFF
        new = history.roles[0][rows] & history.roles[1][columns]
        if len(rows):
            new &= history.taken[rows, columns] == 0
        return rows[new], columns[new]

    return shortlist


def _best(rows: np.ndarray, columns: np.ndarray, scores: np.ndarray, k: int) -> Pairs:
    """Sorting integers is quick, so rounded scores first rule out most pairs."""
    owners = rows.astype(np.int64) - rows.min(initial=np.iinfo(np.int32).max)
    bits = (0 - scores).astype(np.float32).view(np.int32)
    keys = (owners << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))  # in the order of the floats
    sizes = np.bincount(owners)
    bars = np.sort(keys)[np.cumsum(sizes) - (sizes - k).clip(0) - 1]
    near = np.flatnonzero(keys <= bars[owners])
    order, sizes = near[np.lexsort((-scores[near], keys[near]))], np.bincount(owners[near])
    order = order[np.arange(len(near)) - (np.cumsum(sizes) - sizes).repeat(sizes) < k]
    return rows[order], columns[order], scores[order]


def _joined(parts: list[Pairs]) -> Any:
    return tuple(np.concatenate(field) for field in zip(*parts, strict=True))


def _recall(history: History, scorer: Scorer, found: Pairs, k: int) -> float:
    """On sampled sources, the share of the true best that was found, or tied with."""
    sources = some_sources(history, np.flatnonzero(history.roles[0]), _RECALL_SOURCES)
    rows, _, scores = best_of_all(history, scorer, sources, k)
    bar = np.full(history.shape[0], np.inf)
    np.minimum.at(bar, rows, scores - 1e-5 * abs(scores))
    return float((found[2] >= bar[found[0]]).sum() / len(rows)) if len(rows) else 1.0
