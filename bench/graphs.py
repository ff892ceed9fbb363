"""Random graphs for the benchmarks, drawn with NumPy or CuPy."""

import numpy as np

N_BLOCKS = 10
_SLICE = 2**25
_QUADRANTS = (0.57, 0.19, 0.19, 0.05)  # Graph500's: top left, top right, bottom left, bottom right


def block_model(xp, n_nodes, n_edges, *, heavy_tailed=False, seed=0):
    """Return sources, targets and each node's block, with the nodes shuffled.

    From 50% to 70% of a block's edges go to its partner and the rest anywhere. Six blocks are their
    own partners, and four pair up, which gives two negative eigenvalues. Heavy-tailed degrees
    follow a power law of exponent 2.5.
    """
    random = xp.random.default_rng(seed)
    partners = xp.asarray([0, 1, 2, 3, 4, 5, 7, 6, 9, 8], np.int32)
    loyalties = xp.linspace(0.5, 0.7, N_BLOCKS)
    names = _shuffled(xp, random, n_nodes)
    size = n_nodes // N_BLOCKS

    def members(blocks):
        ranks = random.random(len(blocks)) ** (3 if heavy_tailed else 1) * size
        return names[xp.minimum(ranks.astype(np.int32), size - 1) * N_BLOCKS + blocks]

    def draw(count):
        own, anywhere = (random.integers(0, N_BLOCKS, count, dtype=np.int32) for _ in range(2))
        loyal = random.random(count) < loyalties[own]
        return members(own), members(xp.where(loyal, partners[own], anywhere))

    sources, targets = _in_slices(xp, draw, n_edges)
    blocks = xp.empty(n_nodes, np.int32)
    blocks[names] = xp.arange(n_nodes, dtype=np.int32) % N_BLOCKS
    return sources, targets, blocks


def communities(xp, n_nodes, n_edges, n_communities, *, seed=0):
    """Return sources, targets and each node's community, with the nodes shuffled.

    Sizes follow a power law of exponent 2, so that the i-th community has 1/i of the first's nodes,
    and degrees one of exponent 2.5. From 50% to 90% of a community's edges stay inside it, and the
    rest go anywhere.
    """
    random = xp.random.default_rng(seed)
    shares = np.cumsum(1 / np.arange(1, n_communities + 1))
    ends = xp.asarray(np.rint(shares / shares[-1] * n_nodes).astype(np.int64))
    starts = xp.concatenate([xp.zeros(1, np.int64), ends[:-1]])
    loyalties = 0.5 + 0.4 * random.random(n_communities)
    names = _shuffled(xp, random, n_nodes)

    def below(limits, fractions):
        return xp.minimum((fractions * limits).astype(np.int64), limits - 1)

    def by_size(count):
        return xp.searchsorted(ends, below(n_nodes, random.random(count)), side="right")

    def members(groups):
        ranks = below((ends - starts)[groups], random.random(len(groups)) ** 3)
        return names[starts[groups] + ranks]

    def draw(count):
        own = by_size(count)
        loyal = random.random(count) < loyalties[own]
        return members(own), members(xp.where(loyal, own, by_size(count)))

    labels = xp.empty(n_nodes, np.int32)
    labels[names] = xp.searchsorted(ends, xp.arange(n_nodes), side="right").astype(np.int32)
    return *_in_slices(xp, draw, n_edges), labels


def kronecker(xp, scale, *, seed=0):
    """Return the sources and targets of Graph500's graph: 16 edges for each of 2^scale names.

    Each edge descends ``scale`` times into a quadrant of the matrix. The names are then shuffled.
    Many get no edge, and some pairs repeat.
    """
    random = xp.random.default_rng(seed)
    names = _shuffled(xp, random, 2**scale)
    first, second, third = np.cumsum(_QUADRANTS[:3]).tolist()

    def draw(count):
        rows, columns = xp.zeros(count, np.int32), xp.zeros(count, np.int32)
        for _ in range(scale):
            chance = random.random(count)
            bottom = chance >= second
            right = (chance >= third) | ((chance >= first) & ~bottom)
            rows, columns = 2 * rows + bottom, 2 * columns + right
        return names[rows], names[columns]

    return _in_slices(xp, draw, 16 * 2**scale)


def _shuffled(xp, random, n_nodes):
    """CuPy's generator has no ``permutation``."""
    return xp.argsort(random.random(n_nodes)).astype(np.int32)


def _in_slices(xp, draw, n_edges):
    """Temporary arrays for a billion edges at once would not fit on a card."""
    sources, targets = xp.empty(n_edges, np.int32), xp.empty(n_edges, np.int32)
    for start in range(0, n_edges, _SLICE):
        stop = min(start + _SLICE, n_edges)
        sources[start:stop], targets[start:stop] = draw(stop - start)
    return sources, targets
