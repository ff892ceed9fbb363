"""Nested partitions above and below one: by average linkage, and by the block model."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from grdpg_gpu.clustering.block_model import block_problem
from grdpg_gpu.clustering.block_search import BlockSearch, as_labelling
from grdpg_gpu.clustering.block_table import block_table
from grdpg_gpu.clustering.labelling import Labelling, renumbered
from grdpg_gpu.graph.graph import Graph

_LEAST_RATIO = 2  # between the numbers of clusters of two levels


def coarser_levels(graph: Graph, found: Labelling, parents: np.ndarray) -> list[Labelling]:
    """Group the clusters of each parent, from coarse to fine, at the dendrogram's widest gaps."""
    k = found.k
    first, second, heights = _dendrogram(block_table(graph, found.labels, k), parents)
    gaps = np.log(heights) - np.log(np.append(heights[1:], 0).clip(1e-300))
    counts = [k, len(np.unique(parents))]
    for count in k - 1 - np.argsort(-gaps, kind="stable"):
        if all(max(count, other) >= _LEAST_RATIO * min(count, other) for other in counts):
            counts.append(int(count))
    levels = []
    for count in sorted(counts[2:]):
        made = slice(k - count)
        joined = coo_array((heights[made], (first[made], second[made])), (k, k))
        numbers = connected_components(joined, directed=False)[1]
        levels.append(
            Labelling([renumbered(graph.backend, x, numbers) for x in found.labels], count)
        )
    return levels


def finer_levels(graph: Graph, found: Labelling, seed: int) -> list[Labelling]:
    """The block model's best blocks within these clusters, after the levels between the two."""
    backend, xp = graph.backend, graph.backend.xp
    groups = xp.concatenate(found.labels)
    if graph.has_negative_weights or not bool((groups >= 0).any()):
        return []
    finest = as_labelling(BlockSearch(block_problem(graph, groups), seed).best())
    parents = xp.full(finest.k + 1, -1, np.int32)
    parents[xp.concatenate(finest.labels) + 1] = groups
    parents = backend.to_host(parents)[1:]
    if finest.k == len(np.unique(parents)):
        return []
    return [*coarser_levels(graph, finest, parents), finest]


def _dendrogram(table: coo_array, parents: np.ndarray) -> tuple[np.ndarray, ...]:
    """The merges, by falling weight between two groups over the product of their degrees.

    Two groups that are each other's best are joined at some time anyway, so all such are at once.
    """
    k, table = len(parents), (table + table.T).tocoo() / (table.sum() or 1)
    volumes = table.sum(axis=1)
    kept = parents[table.row] == parents[table.col]
    rows, columns, weights = table.row[kept], table.col[kept], table.data[kept]
    merges: list[tuple[np.ndarray, ...]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    while (apart := rows != columns).any():
        links = coo_array((weights[apart], (rows[apart], columns[apart])), (k, k)).tocsr().tocoo()
        rows, columns, weights = links.row, links.col, links.data
        # Rounding must not make a link stronger from one end than from the other.
        strengths = (weights / (volumes[rows] * volumes[columns])).astype(np.float32)
        heights, best = np.zeros(k, np.float32), np.full(k, k - 1)
        np.maximum.at(heights, rows, strengths)
        top = strengths == heights[rows]
        np.minimum.at(best, rows[top], columns[top])
        numbers = np.arange(k)
        is_first = (best[best] == numbers) & (best > numbers) & (heights > 0)
        first = np.flatnonzero(is_first) if is_first.any() else heights.argmax(keepdims=True)
        merges.append((first, best[first], heights[first]))
        volumes[first] += volumes[best[first]]
        numbers[best[first]] = first
        rows, columns = numbers[rows], numbers[columns]
    first, second, heights = map(np.concatenate, zip(*merges, strict=True))
    order = np.argsort(-heights, kind="stable")
    return first[order], second[order], heights[order]
