"""Pairs to learn from and to test on: those that came later, and those that never came."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.graphs import among, entries_of
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.history import History, drawn

HELD_OUT = 0.2
_NEGATIVES_PER_POSITIVE = 5


def held_out(history: History) -> tuple[History, History]:
    """The earlier pairs, and the last fifth. The first part is never empty."""
    earlier, later = history.cut(history.time_at(1 - HELD_OUT))
    if len(earlier):
        return earlier, later
    # Every pair has one time, so hold pairs out at random.
    order = np.random.default_rng([history.seed, 1]).permutation(len(history))
    order, n_held = history.backend.asarray(order), int(HELD_OUT * len(history))
    return history.part(order[n_held:]), history.part(order[:n_held])


def foreseeable(earlier: History, later: History) -> History:
    """The later pairs whose ends ``earlier`` has seen."""
    return later.part(earlier.seen[0][later.rows] & earlier.seen[1][later.columns])


def labelled_pairs(
    whole: History, earlier: History, later: History, most: int
) -> tuple[Array, Array, Array, float]:
    """Sample the new pairs of nodes that ``earlier`` has seen, and the pairs that never appear.

    Returns rows, columns, whether each appeared, and how much the sampling raised the log odds.
    """
    backend, xp, random = whole.backend, whole.backend.xp, np.random.default_rng([whole.seed, 2])
    allowed = [seen & role for seen, role in zip(earlier.seen, whole.roles, strict=True)]
    new = foreseeable(earlier, later)
    chosen = new.part(drawn(backend, random, len(new), min(len(new), most)))
    sources, targets = map(xp.flatnonzero, allowed)
    n_pairs, twice = len(sources) * len(targets), 1 + whole.symmetric
    n_loops = 0 if whole.origin.bipartite else int((allowed[0] & allowed[1]).sum())
    n_absent = n_pairs - n_loops - twice * (len(earlier) + len(new))
    n_wanted = max(_NEGATIVES_PER_POSITIVE * len(chosen), 5000)
    n_draws = min(n_pairs, int(n_wanted * twice * n_pairs / max(n_absent, 1)))
    i, j = divmod(drawn(backend, random, n_pairs, n_draws), len(targets))
    rows, columns = sources[i], targets[j]
    absent = ~are_edges(whole.graph, rows, columns)
    if not whole.origin.bipartite:
        absent &= rows < columns if whole.symmetric else rows != columns
    n_drawn, order = int(absent.sum()), xp.argsort(chosen.rows, kind="stable")
    return (
        xp.concatenate([chosen.rows[order], rows[absent]]),
        xp.concatenate([chosen.columns[order], columns[absent]]),
        xp.arange(len(chosen) + n_drawn) < len(chosen),
        np.log((len(chosen) + 0.5) / (len(new) + 0.5) * (n_absent / twice + 0.5) / (n_drawn + 0.5)),
    )


def are_edges(graph: Graph, rows: Array, columns: Array) -> Array:
    """At the cost of these rows' entries alone."""
    xp, sources = graph.backend.xp, graph.backend.xp.unique(rows)
    owners, entries = entries_of(xp, graph.adjacency.offsets, sources)
    return among(xp, sources[owners] << 32 | graph.adjacency.columns[entries], rows << 32 | columns)


def with_test_pairs(
    history: History, rows: Array, columns: Array
) -> tuple[History, History, History, int]:
    """The whole, its earlier and later parts, and how many test pairs have an unknown end, −1.

    Pairs that are edges already, loops and repeats are left out.
    """
    xp, known = history.backend.xp, (rows | columns) >= 0
    rows, columns = rows[known], columns[known]
    if history.symmetric:
        rows, columns = xp.minimum(rows, columns), xp.maximum(rows, columns)
    is_new = ~are_edges(history.graph, rows, columns) & (
        (rows != columns) | history.origin.bipartite
    )
    keys = xp.unique((rows << 32 | columns)[is_new])
    ends = {"rows": keys >> 32, "columns": keys & 0xFFFFFFFF, "times": xp.full(len(keys), np.inf)}
    joined = {name: xp.concatenate([getattr(history, name), end]) for name, end in ends.items()}
    return replace(history, **joined), history, replace(history, **ends), int((~known).sum())
