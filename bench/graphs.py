"""Block models for the benchmarks, drawn with NumPy or CuPy."""

import numpy as np

N_BLOCKS = 10
_SLICE = 2**25


def block_model(xp, n_nodes, n_edges, *, heavy_tailed=False, seed=0):
    """Return sources, targets and each node's block, with the nodes shuffled.

    From 50% to 70% of a block's edges go to its partner and the rest anywhere. Six blocks are their
    own partners, and four pair up, which gives two negative eigenvalues. Heavy-tailed degrees
    follow a power law of exponent 2.5.
    """
    random = xp.random.default_rng(seed)
    partners = xp.asarray([0, 1, 2, 3, 4, 5, 7, 6, 9, 8], np.int32)
    loyalties = xp.linspace(0.5, 0.7, N_BLOCKS)
    names = xp.argsort(random.random(n_nodes)).astype(np.int32)
    size = n_nodes // N_BLOCKS
    sources, targets = xp.empty(n_edges, np.int32), xp.empty(n_edges, np.int32)

    def members(blocks):
        ranks = random.random(len(blocks)) ** (3 if heavy_tailed else 1) * size
        return names[xp.minimum(ranks.astype(np.int32), size - 1) * N_BLOCKS + blocks]

    for start in range(0, n_edges, _SLICE):
        count = min(_SLICE, n_edges - start)
        own, anywhere = (random.integers(0, N_BLOCKS, count, dtype=np.int32) for _ in range(2))
        loyal = random.random(count) < loyalties[own]
        sources[start : start + count] = members(own)
        targets[start : start + count] = members(xp.where(loyal, partners[own], anywhere))
    blocks = xp.empty(n_nodes, np.int32)
    blocks[names] = xp.arange(n_nodes, dtype=np.int32) % N_BLOCKS
    return sources, targets, blocks
