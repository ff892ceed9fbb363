"""Points and graphs with known clusters."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score as agreement

__all__ = ["agreement", "blobs", "block_graph", "many_blocks"]


def blobs(sizes, d, seed=0):
    """Well separated Gaussian clusters, as (d, n) coordinates, and their labels."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centres = random.normal(0, 10, (d, len(sizes)))
    centres[0] += 40 * np.arange(len(sizes))
    return centres[:, labels] + random.normal(size=(d, len(labels))), labels


def block_graph(sizes, rates, degree, *, directed=False, right_sizes=None, seed=0):
    """A block model's adjacency with this mean degree, and the labels of its rows."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    right = labels if right_sizes is None else np.repeat(np.arange(len(right_sizes)), right_sizes)
    chances = np.array(rates, float)[labels][:, right]
    chances *= degree * len(labels) / chances.sum()
    edges = np.random.default_rng(seed).random(chances.shape) < chances
    if right_sizes is None:
        np.fill_diagonal(edges, False)
        edges = edges if directed else np.triu(edges) | np.triu(edges).T
    return csr_array(edges.astype(float)), labels


def many_blocks(k, size, degree, partner=lambda a, random: a, *, noise=0.2, seed=0):
    """The ends of edges that go from block a to ``partner(a)`` or else anywhere; and labels."""
    random, n = np.random.default_rng(seed), k * size
    sources, anywhere = random.integers(n, size=(2, n * degree // 2))
    planted = partner(sources // size, random) % k * size + anywhere % size
    targets = np.where(random.random(len(sources)) < noise, anywhere, planted)
    return sources, targets, np.arange(n) // size
