"""The search for the blocks that describe a graph most briefly: moves, merges and splits."""

from dataclasses import replace
from itertools import count

import numpy as np

from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.clustering.block_model import BlockModel, BlockProblem
from grdpg_gpu.clustering.block_table import contracted
from grdpg_gpu.clustering.labelling import Labelling, renumbered
from grdpg_gpu.clustering.sketch import Sketch

_SETTLED = 2e-3  # the share of the nodes, or of the description, that may still be changing
_MOST_MERGE_ROUNDS = 40
_MOST_SPLIT_ROUNDS = 16
_HURRIED_FROM = 500_000  # entries
_STREAM = 0x626D

_OVERDISPERSED = 1.07
_SAMPLED_NODES = 20_000


class BlockSearch:
    def __init__(self, problem: BlockProblem, seed: int) -> None:
        self._problem, self._graph, self._sketch = problem, problem.graph, Sketch(problem, seed)
        self.is_faint = self._sketch.is_faint
        self._keys = (stream_key(seed, _STREAM, number) for number in count())
        self._at_rest: BlockModel | None = None

    def best(self) -> BlockModel:
        """Cut too finely and settle; then split every block and settle, for as long as it pays."""
        xp, pieces = self._graph.backend.xp, self._sketch.pieces
        if self._problem.parents.any():
            keys = self._problem.parents.astype(np.int64) << 32 | pieces
            pieces = xp.unique(keys, return_inverse=True)[1].astype(np.int32)
        model = self._settled(BlockModel(self._problem, pieces))
        for number in range(_MOST_SPLIT_ROUNDS):
            trial = self._settled(model.relabelled(self._sketch.halves(model)))
            rise, n_new = trial.saving - model.saving, trial.k - model.k
            model = trial if rise > 0 else model
            if rise < _SETTLED * abs(model.saving) / max(1, min(n_new, 10)):
                break
            # A graph that is no block model gains a little from every round, without end.
            is_creeping = number >= 2 and 5 * n_new < model.k and distinctness(model) < 1.5
            if is_creeping and not has_homogeneous_blocks(model):
                break
        # Any earlier, merges of blocks with nothing in common would swallow the seeds of weak ones.
        if self._merged(model, for_every_block=True) is not model:
            model = self._settled(model, for_every_block=True)
        return self._moved(model, 3, by_degree=True)

    def resized(self, model: BlockModel, k: int) -> BlockModel:
        """Come as near to ``k`` blocks as the parents allow, by the merges that lose least."""
        while model.k < k:
            model, before = model.relabelled(self._sketch.halves(model)), model.k
            if model.k == before:
                break
        while model.k > k:
            merged = self._merged(model, for_every_block=True, n_merges=-(-(model.k - k) // 4))
            if merged is model:
                break
            moved = self._moved(merged, 1)
            model = moved if moved.k >= k else merged
        return model

    def _settled(self, model: BlockModel, *, for_every_block: bool = False) -> BlockModel:
        """Move and merge in turn, until no merge pays.

        Small or weak blocks must gather their members before they are judged. Where the sketch is
        clear and a pass over the edges is dear, the merges come first.
        """
        is_hurried = self._graph.n_entries >= _HURRIED_FROM and not self.is_faint
        model = self._moved(model, 1 if is_hurried else 8)
        for _ in range(_MOST_MERGE_ROUNDS):
            before, model = model, self._merged(model, for_every_block=for_every_block)
            if model is before:
                break
            model = model if is_hurried else self._moved(model, 1)
        return self._moved(model, 5)

    def _moved(self, model: BlockModel, most_rounds: int, *, by_degree: bool = False) -> BlockModel:
        """Move nodes to their likeliest blocks, a random half at once, lest neighbours swap."""
        graph, backend, xp = self._graph, self._graph.backend, self._graph.backend.xp
        space = graph.spaces[0]
        draws = space.empty(1, np.float32)
        for _ in range(most_rounds):
            if model is self._at_rest and not by_degree:
                break
            labels, scores = model.labels.copy(), model.block_scores(by_degree=by_degree)
            space.fill_random(draws, next(self._keys))
            for half in (draws[0] < 0, draws[0] >= 0):
                nodes = xp.flatnonzero(half) + space.first_row
                labels[nodes] = backend.graphs.likeliest_blocks(
                    self._problem.counts, labels, nodes, scores
                )
                labels = space.join(space.own(labels))
            n_moved = int((labels != model.labels).sum())
            model = model.relabelled(labels) if n_moved else model
            if n_moved < _SETTLED * graph.n_nodes:
                self._at_rest = model
                break
        return model

    def _merged(
        self, model: BlockModel, *, for_every_block: bool, n_merges: int | None = None
    ) -> BlockModel:
        """Join disjoint pairs of blocks: those that shorten the description, or the best few."""
        first, second, fit_lost, labels_saved = model.merges(for_every_block=for_every_block)
        gains = labels_saved - fit_lost
        pairs = np.flatnonzero((gains > 0) | (n_merges is not None))
        pairs = pairs[greedy_matching(first[pairs], second[pairs], gains[pairs])][:n_merges]
        return model.merged(first[pairs], second[pairs]) if len(pairs) else model


def greedy_matching(first: np.ndarray, second: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The positions of disjoint pairs, best first, each taken unless a better one overlaps it."""
    taken, used = [], set[int]()
    order = np.argsort(-values, kind="stable")
    for place, a, b in zip(
        *(x.tolist() for x in (order, first[order], second[order])), strict=True
    ):
        if a not in used and b not in used:
            used.update((a, b))
            taken.append(place)
    return np.array(taken, np.intp)


def as_labelling(model: BlockModel) -> Labelling:
    """Label the original nodes. A block of targets shares the number of its sources' block."""
    problem, numbers = model.problem, np.arange(model.k)
    backend, groups = problem.graph.backend, model.parents // 2
    rows, columns, counts = model.cells
    is_pair = (model.modes[rows] > model.modes[columns]) & (groups[rows] == groups[columns])
    rows, columns, counts = model.cells.select(is_pair)
    pairs = greedy_matching(rows, columns, counts**2 / model.volumes[rows] / model.volumes[columns])
    numbers[columns[pairs]] = rows[pairs]
    labels = backend.xp.full(len(problem.kept), -1, np.int32)
    labels[problem.kept] = renumbered(backend, model.labels, np.unique_inverse(numbers)[1])
    sides = [labels[: problem.n_sources], labels[problem.n_sources :]][not problem.is_two_mode :]
    return Labelling(sides, model.k - len(pairs), is_finest=True)


def distinctness(model: BlockModel) -> float:
    """What the cheapest merge of a typical node's block would lose, over what it would save.

    Where a graph has structure at every scale, the search stops at an arbitrary one, so this is
    only just over 1.
    """
    first, second, fit_lost, labels_saved = model.merges(for_every_block=True)
    if not len(first):
        return 0.0
    cheapest = np.full(model.k, np.inf)
    for blocks in (first, second):
        np.minimum.at(cheapest, blocks, fit_lost / labels_saved)
    return float(np.quantile(cheapest, 0.5, weights=model.sizes, method="inverted_cdf"))


def has_homogeneous_blocks(model: BlockModel) -> bool:
    """Whether the members of a block spread their edges over the other blocks alike.

    Two edges of one node should end in one block as often as any two of its block's edges do. In
    a geometric or clustered graph they do more often. Each block's main partner is left out.
    """
    graph = model.problem.graph
    backend, xp = graph.backend, graph.backend.xp
    group_sums, k = backend.graphs.group_sums, model.k
    nodes = _sample_of_blocks(model)
    numbers = xp.full(graph.n_nodes, -1, np.int32)
    numbers[nodes] = xp.arange(len(nodes), dtype=np.int32)
    pattern = replace(graph.adjacency, values=None)
    cells = contracted(graph, pattern, numbers, model.labels, (len(nodes), k))
    own = model.labels[nodes]
    table = backend.graphs.sum_cells(cells._replace(rows=own[cells.rows]), (k, k))
    main = xp.zeros(k, np.uint64)
    xp.maximum.at(main, table.rows, (table.sums * k + table.columns).astype(np.uint64))
    main = main.astype(np.int64) % k
    cells = cells.select(xp.flatnonzero(cells.columns != main[own[cells.rows]]))
    table = table.select(xp.flatnonzero(table.columns != main[table.rows]))

    def pairs(counts: Array) -> Array:
        return counts * (counts - 1) / 2

    chances = group_sums(table.rows, pairs(table.sums), k)
    chances /= xp.maximum(pairs(group_sums(table.rows, table.sums, k)), 1)
    expected = float(pairs(group_sums(cells.rows, cells.sums, len(nodes))) @ chances[own])
    return float(pairs(cells.sums).sum()) <= _OVERDISPERSED * expected + 2 * expected**0.5


def _sample_of_blocks(model: BlockModel) -> Array:
    """Some nodes, dozens from each of the blocks that they are in."""
    xp, n = model.problem.graph.backend.xp, len(model.labels)
    stride = -(-n // _SAMPLED_NODES)
    node_stride = int(np.clip(model.sizes.mean() // 64, 1, stride))
    kept = (model.labels % (stride // node_stride) == 0) & (xp.arange(n) % node_stride == 0)
    return xp.flatnonzero(kept)
