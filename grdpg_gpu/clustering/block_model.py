"""A degree-corrected block model with a sparse table, for any number of blocks.

The cell (a, b) expects a background of ``x_a·x_b`` edges, unless a higher rate of its own shortens
the description of the graph. Only the labels are as long as the graph, and stay on the backend.
The cells that stand out, a few for each block, are on the host.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from grdpg_gpu.backends.graphs import QUANTUM, BlockScores, Cells
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.clustering.block_table import as_counts, contracted
from grdpg_gpu.graph.components import subgraph
from grdpg_gpu.graph.graph import Graph

_PRIOR_EDGES = 10.0  # that draw a block's background toward the common one
_N_PROPOSALS = 4  # of merges, for each block


@dataclass(frozen=True, eq=False)
class BlockProblem:
    """An undirected graph, with an edge at every node, and what its blocks must obey."""

    graph: Graph
    counts: Sparse
    """Its matrix, with the weights scaled as counts."""
    degrees: Array
    """Of the counts."""
    parents: Array
    """(n,) int32: twice a node's group, and 1 for a source. A block never spans two parents."""
    kept: Array
    """Which of the original nodes these are."""
    n_sources: int
    """How many of the original nodes are sources, if the graph has two modes; or else 0."""

    @property
    def is_two_mode(self) -> bool:
        return self.n_sources > 0


def block_problem(graph: Graph, groups: Array) -> BlockProblem:
    """Ask for blocks within ``groups`` of the nodes. The group −1 is of whole components."""
    n_sources, undirected = graph.adjacency.shape[0] * graph.bipartite, graph.symmetrized()
    kept = (groups >= 0) & (undirected.degrees > 0)
    parents = 2 * groups + (graph.backend.xp.arange(len(groups)) < n_sources)
    graph, xp = subgraph(undirected, kept), graph.backend.xp
    counts, degrees = as_counts(graph), graph.degrees
    if graph.weighted:
        nodes = xp.arange(graph.n_nodes, dtype=np.int32)
        degrees = contracted(graph, counts, nodes, xp.zeros_like(nodes), (len(nodes), 1)).sums
    return BlockProblem(graph, counts, degrees, parents[kept].astype(np.int32), kept, n_sources)


class Merges(NamedTuple):
    """Pairs of blocks, and what joining each would do to the description, in nats."""

    first: np.ndarray
    second: np.ndarray
    fit_lost: np.ndarray
    labels_saved: np.ndarray


class BlockModel:
    """The model that best describes the graph with these labels, which it numbers without gaps.

    ``background`` is a guess at the share of chance's edges that ordinary cells hold. The
    ``table`` of edges between blocks is counted unless it is given.
    """

    def __init__(
        self,
        problem: BlockProblem,
        labels: Array,
        background: float = 0.7,
        table: Cells | None = None,
    ) -> None:
        graph, backend, xp = problem.graph, problem.graph.backend, problem.graph.backend.xp
        self.problem, self.background = problem, background
        sizes = backend.to_host(xp.bincount(labels))
        self.labels = backend.asarray(np.cumsum(sizes > 0) - 1, np.int32).take(labels)
        self.sizes = sizes[sizes > 0].astype(np.float64)
        self.k = k = len(self.sizes)
        self.volumes = backend.to_host(backend.graphs.group_sums(self.labels, problem.degrees, k))
        parents = xp.empty(k, np.int32)
        parents[self.labels] = problem.parents
        self.parents = backend.to_host(parents)
        self.modes = self.parents % 2

        self._table = table or contracted(graph, problem.counts, self.labels, self.labels, (k, k))
        self._chance = self.volumes / np.sqrt(self._facing(self.volumes))
        self.cells = rows, columns, counts = self._notable_cells()
        self._scales = self._fit_background()
        self._expected = self._scales[rows] * self._scales[columns]
        self._gains = self._gain(counts, self._expected, rows == columns)
        self._special = np.flatnonzero(self._gains)

    def _facing(self, values: np.ndarray) -> np.ndarray:
        """For each block, the sum over the blocks that it can have edges to."""
        sums = np.bincount(self.modes, values, 2)
        return sums[1 - self.modes] if self.problem.is_two_mode else sums[self.modes]

    def _notable_cells(self) -> Cells:
        """The cells that have a rate of their own, or could after a merge."""
        backend, xp = self.problem.graph.backend, self.problem.graph.backend.xp
        cells = self._table.select(xp.flatnonzero(self._table.sums > 1))
        scales = backend.asarray(self._chance * self.background**0.5)
        expected = scales.take(cells.rows) * scales.take(cells.columns)
        notable = cells.sums - expected > xp.sqrt(expected * np.log(self.k))
        cells = cells.select(xp.flatnonzero(notable | (cells.rows == cells.columns)))
        cells = Cells(*map(backend.to_host, cells))
        return cells.select(np.argsort(cells.rows.astype(np.int64) * self.k + cells.columns))

    def _gain(self, counts: Array, expected: Array, on_diagonal: Array) -> np.ndarray:
        """The nats saved by giving a cell its own rate, after naming the cell and the rate."""
        share = np.where(on_diagonal, 0.5, 1)  # An edge inside a block is counted from both ends.
        counts, expected = share * np.maximum(counts, expected), share * expected
        saved = counts * np.log(counts / expected) - counts + expected
        return np.maximum(saved - np.log(self.k) - 0.5 * np.log1p(counts), 0)

    def _fit_background(self) -> np.ndarray:
        """Find the x that account for the edges outside the special cells, and those cells."""
        (rows, columns, counts), chance = self.cells, self._chance
        scales = chance * self.background**0.5
        for margin in (3, 1.5, 1):  # The clearest first, or a low guess would confirm itself.
            gains = self._gain(counts, margin * scales[rows] * scales[columns], rows == columns)
            a, b, special = self.cells.select(np.flatnonzero(gains))
            rest = np.maximum(self.volumes - np.bincount(a, special, self.k), 0)
            room = self.volumes.sum() - chance[a] @ chance[b]
            self.background = min(1, (rest.sum() + 1) / max(room, 1))
            pull = _PRIOR_EDGES / (chance * self.background**0.5)
            for _ in range(8):
                ordinary = np.maximum(self._facing(scales) - np.bincount(a, scales[b], self.k), 0)
                scales = np.sqrt(scales * (rest + _PRIOR_EDGES) / (ordinary + pull))
        return scales

    @property
    def n_special(self) -> int:
        """How many cells have a rate of their own."""
        return len(self._special)

    @cached_property
    def fit(self) -> float:
        """The nats by which the edges are shorter to describe than with no blocks."""
        scales, on_diagonal = self._scales, self.cells.rows == self.cells.columns
        background = self.volumes @ np.log(scales / self._chance)
        background += (self.volumes.sum() - scales @ self._facing(scales)) / 2
        return float(self._gains @ np.where(on_diagonal, 1, 0.5) + background)

    @cached_property
    def entropy(self) -> float:
        """The nats that the labels take."""
        return float(self.sizes @ np.log(self.sizes.sum() / self.sizes))

    @property
    def saving(self) -> float:
        """The nats by which the whole description is shorter than the graph's with no blocks."""
        return self.fit - self.entropy - self.k * float(np.log(self.sizes.sum() / self.k))

    def block_scores(self, *, by_degree: bool) -> BlockScores:
        """A node's log-posterior for each block, on the backend.

        ``by_degree`` also takes its degree as evidence, so far as blocks differ in theirs: as a
        Poisson count, discounted by how much more the degrees within a block vary.
        """
        rows, columns, counts = self.cells.select(self._special)
        expected, scales = self._expected[self._special], self._scales
        totals = np.bincount(rows, counts - expected, self.k) + scales * self._facing(scales)
        costs = totals / self.volumes - np.log(scales / self._chance)
        priors = np.log(self.sizes)
        if by_degree:
            backend, degrees = self.problem.graph.backend, self.problem.degrees
            means = self.volumes / self.sizes
            own = backend.asarray(means).take(self.labels)
            dispersion = max(1, float(((degrees - own) ** 2 / own).mean()))
            costs, priors = costs - np.log(means) / dispersion, priors - means / dispersion
        offsets = np.searchsorted(rows, np.arange(self.k + 1))
        bonuses, costs, priors = (
            np.ceil(nats / QUANTUM) * QUANTUM for nats in (np.log(counts / expected), costs, priors)
        )
        send = self.problem.graph.backend.asarray
        table = Sparse(offsets, columns, bonuses, (self.k, self.k)).converted(send)
        return BlockScores(table, send(costs), send(priors), send(self.parents))

    def _matrix(self, values: np.ndarray) -> csr_array:
        """A value for each notable cell, as a matrix without its zeros."""
        table = csr_array((values, self.cells[:2]), (self.k, self.k))
        table.eliminate_zeros()
        return table

    def merges(self, *, for_every_block: bool) -> Merges:
        """Weigh the merges of blocks that connect alike and, if asked, one more for every block."""
        first, second = self._proposals(for_every_block)
        if not len(first):
            return Merges(first, second, np.zeros(0), np.zeros(0))
        excess, gains = self._matrix(self.cells.sums - self._expected), self._matrix(self._gains)
        merged = (excess[first] + excess[second]).tocoo()
        pair, scales = merged.row, self._scales[first] + self._scales[second]
        inside = (merged.col == first[pair]) | (merged.col == second[pair])
        expected = scales[pair] * self._scales[merged.col]
        outer_gains = self._gain(expected + merged.data, expected, False) * ~inside
        inner = scales**2 + np.bincount(pair, merged.data * inside, len(first))
        after = np.bincount(pair, outer_gains, len(first)) + self._gain(inner, scales**2, True)
        volumes = self.volumes[first] + self.volumes[second]
        after += volumes * np.log(scales / volumes)
        own = gains.sum(axis=1) + self.volumes * np.log(self._scales / self.volumes)
        before = own[first] + own[second] - gains[first, second]

        sizes = self.sizes[first], self.sizes[second]
        saved = sum(size * np.log(sum(sizes) / size) for size in sizes)
        return Merges(first, second, before - after, saved + np.log(self.sizes.sum() / self.k))

    def _proposals(self, for_every_block: bool) -> tuple[np.ndarray, np.ndarray]:
        """Pair each block with those whose special cells are the most like its own."""
        rows, columns, counts = self.cells
        excess = (counts - self._expected) * (self._gains > 0) / np.sqrt(self.volumes[columns])
        lengths = np.sqrt(np.bincount(rows, excess**2, self.k))
        profiles = self._matrix(excess / lengths.clip(1e-30)[rows])
        cosines = (profiles @ profiles.T + 0.01 * profiles).tocoo()  # Partners break ties.
        pairs = Cells(cosines.row, cosines.col, cosines.data)
        pairs = pairs.select(self._may_merge(pairs.rows, pairs.columns))
        first, second, _ = pairs.select(np.lexsort((pairs.columns, -pairs.sums, pairs.rows)))
        nearest = np.arange(len(first)) - np.searchsorted(first, first) < _N_PROPOSALS
        first, second = first[nearest], second[nearest]
        if for_every_block:
            chain = np.lexsort((self.sizes, lengths > 0, self.parents))
            links = np.flatnonzero(self._may_merge(chain[:-1], chain[1:]))
            first, second = np.append(first, chain[links]), np.append(second, chain[links + 1])
        keys = np.minimum(first, second).astype(np.int64) * self.k + np.maximum(first, second)
        return np.divmod(np.unique(keys), self.k)

    def _may_merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first != second) & (self.parents[first] == self.parents[second])

    def relabelled(self, labels: Array) -> "BlockModel":
        return BlockModel(self.problem, labels, self.background)

    def merged(self, first: np.ndarray, second: np.ndarray) -> "BlockModel":
        """Join disjoint pairs of blocks, without a pass over the edges."""
        backend, stays = self.problem.graph.backend, np.ones(self.k, bool)
        stays[second] = False
        numbers = np.cumsum(stays) - 1
        numbers[second] = numbers[first]
        numbers, k = backend.asarray(numbers, np.int32), self.k - len(second)
        rows, columns, sums = self._table
        table = backend.graphs.sum_cells(
            Cells(numbers.take(rows), numbers.take(columns), sums), (k, k)
        )
        return BlockModel(self.problem, numbers.take(self.labels), self.background, table)
