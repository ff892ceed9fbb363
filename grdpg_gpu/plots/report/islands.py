"""The map: each of the finest clusters is an elliptical island, inside the coarser ones' regions.

The frame is cut as a treemap is, so the islands fill it at any K and never overlap.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

WIDTH, HEIGHT = 4.0, 3.0
_AREA_POWER = 0.75  # of the size, so that a small cluster can be seen beside a large one
_MARGIN = 0.04  # of a region's shorter side
_MOST_ELONGATED = 1.5
_SMOOTHING_STEPS = 3

Box = tuple[np.ndarray, np.ndarray]
"""Its centre, and its width and height."""


class Islands(NamedTuple):
    labels: np.ndarray
    """(islands, levels): the cluster of each island at each level."""
    ellipses: np.ndarray
    """(islands, 4): the centre and the two radii."""
    homes: np.ndarray
    """Each node's island."""
    radii: np.ndarray
    """Each node's distance from its island's centre, from 0 to 1."""
    turns: np.ndarray
    """Each node's angle, from 0 to 1."""


def lay_out(levels: list[np.ndarray], points: np.ndarray, contacts: csr_array) -> Islands:
    """``points`` say which nodes are alike, and the symmetric ``contacts`` which are joined."""
    n = len(points)
    homes = np.zeros(n, np.int64)
    for level in levels:
        keys = homes * (int(level.max()) + 2) + level + 1
        _, firsts, homes, sizes = np.unique(keys, True, True, True)
    labels = np.transpose([level[firsts] for level in levels])
    means = csr_array((1 / sizes[homes], (homes, np.arange(n))), dtype=points.dtype) @ points
    ellipses = _ellipses(labels, means, sizes**_AREA_POWER)

    # A node is drawn toward the islands of its neighbours, and less toward those of theirs.
    own, degrees = ellipses[homes, :2].astype(np.float32), np.diff(contacts.indptr).clip(1)[:, None]
    places = own
    for _ in range(_SMOOTHING_STEPS):
        places = (own + contacts @ places / degrees.astype(np.float32)) / 2
    pulls = places - own
    ranks = _ranks_within(homes, np.hypot(*pulls.T))
    rings = np.sqrt(ranks / np.pi).astype(np.int64)
    _, circles, counts = np.unique(homes * (rings.max() + 1) + rings, False, True, True)
    angles = np.arctan2(pulls[:, 1], pulls[:, 0]) % (2 * np.pi)
    turns = (_ranks_within(circles, angles) + 0.5) / counts[circles]
    n_rings = np.sqrt((sizes - 1) / np.pi).astype(np.int64) + 1
    return Islands(labels, ellipses, homes, (rings + 0.5) / n_rings[homes], turns)


def _ranks_within(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    order, counts = np.lexsort((values, groups)), np.bincount(groups)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    return ranks


def _ellipses(labels: np.ndarray, means: np.ndarray, areas: np.ndarray) -> np.ndarray:
    ellipses = np.zeros((len(labels), 4))
    frame = np.array([WIDTH, HEIGHT])
    pending = [(np.arange(len(labels)), 0, (frame / 2, frame))]
    while pending:
        islands, level, (centre, sides) = pending.pop()
        if len(islands) == 1:
            radii = (0.5 - _MARGIN) * sides.clip(max=_MOST_ELONGATED * sides.min())
            ellipses[islands[0]] = *centre, *radii
        elif np.ptp(clusters := labels[islands, level]) == 0:
            pending.append((islands, level + 1, (centre, sides - 2 * _MARGIN * sides.min())))
        else:
            is_first = _first_half(clusters, means[islands], areas[islands])
            boxes = _cut((centre, sides), areas[islands[is_first]].sum() / areas[islands].sum())
            pending += [(islands[is_first], level, boxes[0]), (islands[~is_first], level, boxes[1])]
    return ellipses


def _first_half(clusters: np.ndarray, means: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Halve the area along the islands' principal axis, and keep each cluster whole."""
    centred = means - np.average(means, axis=0, weights=areas)
    axis = np.linalg.svd(centred * np.sqrt(areas)[:, None], full_matrices=False)[2][0]
    numbers = np.unique(clusters, return_inverse=True)[1]
    totals = np.bincount(numbers, areas)
    order = np.argsort(np.bincount(numbers, areas * (centred @ axis)) / totals, kind="stable")
    last = abs(np.cumsum(totals[order])[:-1] - totals.sum() / 2).argmin()
    return np.isin(numbers, order[: last + 1])


def _cut(box: Box, share: float) -> tuple[Box, Box]:
    """Across its longer side."""
    centre, sides = box
    along = sides * np.eye(2)[sides.argmax()]
    first = centre - along * (1 - share) / 2, sides - along * (1 - share)
    return first, (centre + along * share / 2, sides - along * share)
