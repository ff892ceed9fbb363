"""Each source's best new targets: a predictor draws up a shortlist, and then ranks it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.graphs import among, entry_keys, rows_of
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.history import drawn
from grdpg_gpu.solvers.inner_products import largest_inner_products

EVERY_PAIR_UP_TO = 1 << 22
"""Every pair is scored if there are no more than this."""
INNER_PRODUCTS = 1 << 28
"""How many a search may take before it turns approximate, or ``LEAST_EFFORT`` for each source."""
LEAST_EFFORT = 512
_RECALL_SOURCES = 100
_PILOT_FROM = 100_000  # sources
_PILOT_SOURCES = 1000
_IDLE = 0.01
_NUMBERS_PER_PAIR = 16


class Shortlist(NamedTuple):
    lists: list[Callable[[slice], Array]]
    """For some sources, each gives a row of targets apiece. It may hold repeats, edges and −1."""
    width: int
    """Of one list, roughly."""
    exact: bool = False

    def candidates(self, xp: Any, part: slice) -> Array:
        return xp.concatenate([listed(part) for listed in self.lists], axis=1)


class Predictor(Protocol):
    def __call__(self, rows: Array, columns: Array) -> Array:
        """Score one batch of pairs."""

    def shortlist(self, graph: Graph, sources: Array, allowed: Array, k: int) -> Shortlist:
        """Candidates for the best ``k`` of the ``allowed`` targets that each source lacks."""


class TopK(NamedTuple):
    targets: Array
    """(n_sources, k), from the best. Rows that run out of new targets end in −1."""
    scores: Array
    exact: bool


@dataclass(frozen=True, eq=False)
class InnerProduct:
    """The predictor whose scores are inner products of two sets of points."""

    backend: Backend
    left: Array
    right: Array
    effort: int | None = None
    """How many targets each stage of the search may try for a source."""

    def __call__(self, rows: Array, columns: Array) -> Array:
        return self.backend.graphs.batch_scores(self.left, self.right, rows, columns)

    def shortlist(self, graph: Graph, sources: Array, allowed: Array, k: int) -> Shortlist:
        effort = self.effort or max(LEAST_EFFORT, INNER_PRODUCTS // len(sources))
        found, _, exact = largest_inner_products(
            self.backend,
            self.left[sources],
            self.right,
            k + (not graph.bipartite),
            allowed=allowed,
            excluded=edges_of(graph, sources),
            effort=effort,
        )
        return Shortlist([found.__getitem__], found.shape[1], exact)


def edges_of(graph: Graph, sources: Array) -> Sparse:
    """The rows of these sources, which are sorted and distinct."""
    matrix = graph.adjacency
    return matrix if len(sources) == matrix.shape[0] else rows_of(graph.backend.xp, matrix, sources)


def score_pairs(
    backend: Backend, scorer: Callable[[Array, Array], Array], rows: Array, columns: Array
) -> Array:
    """Apply a scorer a batch at a time."""
    step = backend.batch_size // _NUMBERS_PER_PAIR

    def batch(start: int) -> Array:
        ends = (backend.asarray(end[start : start + step], np.int64) for end in (rows, columns))
        return scorer(*ends)

    batches = backend.map(batch, range(0, len(rows), step))
    return backend.xp.concatenate([backend.xp.zeros(0), *batches])


def top_k(graph: Graph, predictor: Predictor, sources: Array, allowed: Array, k: int) -> TopK:
    """The best of the ``allowed`` targets that each source lacks. Sources are sorted, distinct."""
    if len(sources) * int(allowed.sum()) <= EVERY_PAIR_UP_TO:
        shortlist = _every_target(graph.backend, sources, allowed)
    else:
        shortlist = predictor.shortlist(graph, sources, allowed, k)
        if len(sources) > _PILOT_FROM:
            shortlist = _without_idle_lists(graph, predictor, sources, allowed, shortlist, k)
    return _ranked(graph, predictor, sources, allowed, shortlist, k)


def search_recall(
    graph: Graph, predictor: Predictor, sources: Array, allowed: Array, found: TopK, seed: int
) -> float:
    """On sampled sources, the share of the true best that was found, or tied with."""
    if found.exact:
        return 1.0
    backend, xp = graph.backend, graph.backend.xp
    count = min(len(sources), _RECALL_SOURCES, max(10, 2 * EVERY_PAIR_UP_TO // len(allowed)))
    chosen = drawn(backend, np.random.default_rng(seed), len(sources), count)
    everything = _every_target(backend, chosen, allowed)
    best = _ranked(graph, predictor, sources[chosen], allowed, everything, found.scores.shape[1])
    bars = xp.where(best.targets >= 0, best.scores - 1e-5 * abs(best.scores), np.inf).min(axis=1)
    n_best = int((best.targets >= 0).sum())
    return int((found.scores[chosen] >= bars[:, None]).sum()) / n_best if n_best else 1.0


def new_pairs(
    graph: Graph, sources: Array, allowed: Array, candidates: Array
) -> tuple[Array, Array]:
    """Sort each source's candidates, and flag one copy of each that could become an edge."""
    xp = graph.backend.xp
    candidates = xp.sort(candidates, axis=1)
    is_new = (candidates >= 0) & allowed[candidates]
    is_new[:, 1:] &= candidates[:, 1:] != candidates[:, :-1]
    if not graph.bipartite:
        is_new &= candidates != sources[:, None]
    keys = xp.arange(len(sources))[:, None] << 32 | xp.maximum(candidates, 0)
    edges = entry_keys(xp, edges_of(graph, sources))
    return candidates, is_new & ~among(xp, edges, keys.ravel()).reshape(keys.shape)


def _every_target(backend: Backend, sources: Array, allowed: Array) -> Shortlist:
    targets = backend.xp.flatnonzero(allowed).astype(np.int32)
    return Shortlist(
        [lambda part: backend.xp.tile(targets, (len(sources[part]), 1))], len(targets), exact=True
    )


def _without_idle_lists(
    graph: Graph, predictor: Predictor, sources: Array, allowed: Array, shortlist: Shortlist, k: int
) -> Shortlist:
    """Leave out each list that, on a pilot sample, adds next to nothing to the first one's best."""
    pilot = slice(None, None, max(1, len(sources) // _PILOT_SOURCES))

    def best_of(listed: Callable[[slice], Array]) -> Array:
        alone = Shortlist([listed(pilot).__getitem__], shortlist.width)
        return _ranked(graph, predictor, sources[pilot], allowed, alone, k).scores

    first, *others = shortlist.lists
    bars = best_of(first)[:, -1:]
    useful = [listed for listed in others if float((best_of(listed) > bars).mean()) > _IDLE]
    return shortlist._replace(lists=[first, *useful])


def _ranked(
    graph: Graph, predictor: Predictor, sources: Array, allowed: Array, shortlist: Shortlist, k: int
) -> TopK:
    backend, xp = graph.backend, graph.backend.xp
    found = TopK(
        xp.full((len(sources), k), -1, np.int32),
        xp.full((len(sources), k), -np.inf, np.float32),
        shortlist.exact,
    )
    height = max(1, backend.batch_size // (4 * len(shortlist.lists) * max(shortlist.width, 1)))

    def rank(start: int) -> None:
        some = sources[part := slice(start, start + height)]
        candidates, is_new = new_pairs(graph, some, allowed, shortlist.candidates(xp, part))
        scores = xp.full(candidates.shape, -np.inf, np.float32)
        rows = some[is_new.nonzero()[0]]
        scores[is_new] = score_pairs(backend, predictor, rows, candidates[is_new])
        # One sort of integers: the score's bits in the order of the floats, then the place.
        bits = (0 - scores).view(np.int32)
        keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | xp.arange(bits.shape[1])
        if keys.shape[1] > 8 * k:
            keys = xp.partition(keys, k, axis=1)[:, :k]
        best = xp.arange(len(some))[:, None], xp.sort(keys, axis=1)[:, :k] & 0xFFFFFFFF
        width = best[1].shape[1]
        found.targets[part, :width] = xp.where(is_new[best], candidates[best], -1)
        found.scores[part, :width] = scores[best]

    starts = range(0, len(sources), height)
    with progress.task("Ranking new pairs") as report:
        for done, _ in enumerate(backend.map(rank, starts), 1):
            report(done / len(starts))
    return found
