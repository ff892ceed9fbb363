"""A place in the plane for every node: t-SNE of some landmarks, and the others beside them."""

from functools import partial

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tsne import max_points, tsne
from grdpg_gpu.embedding.result import Embedding

_N_NEIGHBORS = 4
_STEP = 1 << 15
_NEAR = 0.04  # of the map's width: a neighbour further from the nearest one is on another island
_SCATTER = 0.002  # of the map's width, so that nodes with one position can be told apart


def node_points(embedding: Embedding) -> np.ndarray:
    """A row for each node, on the host. If bipartite, targets follow sources.

    A node of a directed graph has its two positions side by side.
    """
    left, right = on_host(embedding.positions), on_host(embedding.right_positions)
    if right is None:
        return left
    return np.concatenate([left, right], axis=0 if embedding.graph.bipartite else 1)


def directions(points: np.ndarray) -> np.ndarray:
    """Rows of length 1, which do not depend on degree. A row of zeros stays."""
    scaled = points / (abs(points).max() or 1)
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    return scaled / np.where(lengths > 0, lengths, 1)


def fair_sample(groups: np.ndarray, size: int, seed: int) -> np.ndarray:
    """At most ``size`` rows in a random order, with a few of every group, however small."""
    order = np.random.default_rng(seed).permutation(len(groups))
    if len(groups) <= size:
        return order
    _, numbers, counts = np.unique(groups[order], return_inverse=True, return_counts=True)
    ranks = np.argsort(numbers, kind="stable")
    priority = np.arange(len(order))
    within = priority - np.repeat(np.cumsum(counts) - counts, counts)
    # Each group's first rows come first, then its second ones, up to a quarter of the sample.
    first = within < max(1, size // (4 * len(counts)))
    priority[ranks[first]] = within[first] - len(order)
    return order[np.sort(np.argpartition(priority, size)[:size])]


def hubs_and_others(degrees: np.ndarray, seed: int) -> np.ndarray:
    """All nodes, in an order that takes turns between the best connected and a random one."""
    random = np.random.default_rng(seed).permutation(len(degrees))
    ranks = np.empty_like(random)
    ranks[np.argsort(-degrees, kind="stable")] = np.arange(len(degrees))
    return np.argsort(np.minimum(ranks, random), kind="stable")


def group_moments(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance of each group from 0 that has over two points in the plane."""
    kept = groups >= 0
    points, groups = points[kept].astype(np.float64), groups[kept]
    counts = np.bincount(groups)[:, None]
    means = np.transpose([np.bincount(groups, column) for column in points.T]) / counts.clip(1)
    centred = (points - means[groups]).T
    sums = np.transpose([np.bincount(groups, a * b) for a in centred for b in centred])
    enough = counts[:, 0] > 2
    return means[enough], (sums[enough] / (counts[enough] - 1)).reshape(-1, 2, 2)


def flatten(backend: Backend, points: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return ``(n, 2)`` places within about the unit square, where similar points lie together.

    ``groups`` move no point: they only see that each has landmarks.
    """
    points = (points / (abs(points).max() or 1)).astype(np.float32)
    landmarks = fair_sample(groups, max_points(backend), seed)
    places = np.zeros((len(points), 2), np.float32)
    with progress.task("Drawing the map"):
        if len(landmarks) >= 4 and np.ptp(points[landmarks], axis=0).any():
            padded = np.pad(points[landmarks], [(0, 0), (0, int(points.shape[1] == 1))])
            found = tsne(backend, padded, seed)
            places[landmarks] = (found - found.min(axis=0)) / (np.ptp(found, axis=0).max() or 1)
        others = np.delete(np.arange(len(points)), landmarks)
        among = partial(_among, points[landmarks], places[landmarks])
        parts = [others[at : at + _STEP] for at in range(0, len(others), _STEP)]
        for part, found in zip(
            parts, backend.map(lambda rows: among(points[rows]), parts), strict=True
        ):
            places[part] = found
    return _scattered(places, seed)


def _scattered(places: np.ndarray, seed: int) -> np.ndarray:
    return places + _SCATTER * np.random.default_rng(seed).standard_normal(places.shape, np.float32)


def _among(landmarks: np.ndarray, places: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    # Neighbours that are within twice the distance of the nearest place a node as well.
    orders = range(1, min(_N_NEIGHBORS, len(landmarks)) + 1)
    distances, nearest = KDTree(landmarks).query(points, orders, eps=1)
    around = places[nearest]
    weights = (abs(around - around[:, :1]).max(axis=2) <= _NEAR) / (distances**2 + 1e-12)
    return np.einsum("nk,nkd->nd", weights / weights.sum(axis=1, keepdims=True), around)
