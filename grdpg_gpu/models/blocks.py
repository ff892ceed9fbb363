"""Stochastic block models: plain, degree-corrected, directed and of mixed membership."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_copy, checked_seed
from grdpg_gpu.geometry.canonical import block_vertices, checked_square
from grdpg_gpu.models.model import (
    Latent,
    Model,
    Sample,
    check_n_nodes,
    check_n_picks,
    group_by_scale,
    products,
)
from grdpg_gpu.models.thinning import SLACK, EdgeProbabilities, grouped_cells


def sample_sbm(
    sizes: Any,
    block_matrix: Any,
    *,
    degree_factors: Any = None,
    directed: bool = False,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> Sample:
    """Draw a stochastic block model: i and j join with probability θᵢ θⱼ B[zᵢ, zⱼ].

    Parameters
    ----------
    sizes
        How many nodes each block has. Nodes are numbered block by block.
    block_matrix
        B, symmetric unless ``directed``.
    degree_factors
        θ, one for each node; all 1 if left out.

    Examples
    --------
    >>> sample_sbm([2, 3], [[0, 1], [1, 0]]).graph
    <Graph: 5 nodes, 6 edges, undirected, on cpu>
    """
    model = block_model(sizes, block_matrix, degree_factors, directed)
    return model.sample(backend, random_state, degree_factors)


def sample_mmsbm(
    n_nodes: int,
    block_matrix: Any,
    alpha: Any,
    *,
    degree_factors: Any = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> Sample:
    """Draw memberships πᵢ from Dirichlet(α), then edges with probability θᵢ θⱼ πᵢᵀ B πⱼ.

    ``alpha`` is one number, or one for each block. ``degree_factors`` are θ.
    """
    model = mixed_model(n_nodes, block_matrix, alpha, degree_factors, checked_seed(random_state))
    return model.sample(backend, random_state, degree_factors)


def block_model(sizes: Any, block_matrix: Any, degree_factors: Any, directed: bool) -> Model:
    counts = checked_copy(sizes, "sizes", 1)
    if (counts < 0).any() or (counts % 1).any():
        raise InputError(f"sizes must be whole numbers from 0, not {counts[:10].tolist()}.")
    check_n_nodes(counts.sum())
    counts = counts.astype(np.int64)
    blocks = _checked_blocks(block_matrix, directed, bounded=degree_factors is None)
    if len(blocks) != len(counts):
        raise InputError(f"There are {len(counts):,} sizes but {len(blocks):,} blocks.")
    if degree_factors is None:  # Before anything of the graph's size is made.
        check_n_picks(counts @ blocks @ (counts - 1) / (2 - directed))
    labels = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    if degree_factors is None:
        cells = partial(grouped_cells, counts, lambda a, b: blocks[a, b], directed)
        latent = partial(_block_positions, blocks, labels, 1.0, directed)
        return Model(len(labels), cells, latent, directed=directed, labels=labels)

    factors = _checked_factors(degree_factors, len(labels))
    _check_largest(blocks, factors, labels, counts)
    order, group_sizes, largest, first = group_by_scale(factors, labels)

    def bounds(a: Array, b: Array) -> Array:
        return largest[a] * largest[b] * blocks[labels[first[a]], labels[first[b]]]

    def probabilities(backend: Backend) -> EdgeProbabilities:
        theta, z, table = map(backend.asarray, (factors, labels, blocks))
        return lambda i, j: theta[i] * theta[j] * table[z[i], z[j]]

    cells = partial(grouped_cells, group_sizes, bounds, directed)
    latent = partial(_block_positions, blocks, labels, factors[:, None], directed)
    return Model(len(labels), cells, latent, probabilities, order, directed, labels=labels)


def mixed_model(
    n_nodes: int, block_matrix: Any, alpha: Any, degree_factors: Any, seed: int
) -> Model:
    from grdpg_gpu.models.latent import check_products

    if not isinstance(n_nodes, Integral):
        raise InputError(f"n_nodes must be a whole number, not {n_nodes!r}.")
    check_n_nodes(n_nodes)
    blocks = _checked_blocks(block_matrix, False, bounded=degree_factors is None)
    alpha = checked_copy([alpha] if np.isscalar(alpha) else alpha, "alpha", 1)
    if len(alpha) not in (1, len(blocks)) or (alpha <= 0).any():
        raise InputError(
            f"alpha must be one positive number, or one for each of the {len(blocks)} blocks, not "
            f"{alpha.tolist()}."
        )
    if degree_factors is None:
        check_n_picks(n_nodes * (n_nodes - 1.0) / 2 * blocks.max())
    weights = np.random.default_rng(seed).dirichlet(np.resize(alpha, len(blocks)), n_nodes)
    factors = np.ones(n_nodes)
    if degree_factors is not None:
        factors = _checked_factors(degree_factors, n_nodes)
    left = weights * factors[:, None]
    right = left @ blocks
    order, sizes, largest, _ = group_by_scale(factors)
    if factors.max() ** 2 * blocks.max() > 1:
        check_products(left, right)

    def latent() -> Latent:
        vertices = block_vertices(blocks)
        return Latent(left @ vertices.positions, vertices.signs)

    cells = partial(
        grouped_cells, sizes, lambda a, b: largest[a] * largest[b] * blocks.max(), False
    )
    labels = weights.argmax(axis=1).astype(np.int32)
    return Model(
        n_nodes, cells, latent, products(left, right), order, labels=labels, weights=weights
    )


def _block_positions(
    blocks: np.ndarray, labels: np.ndarray, factors: Any, directed: bool
) -> Latent:
    if not directed:
        vertices = block_vertices(blocks)
        return Latent(vertices.positions[labels] * factors, vertices.signs)
    left, values, right = np.linalg.svd(blocks)
    roots = np.sqrt(values[values > 1e-12 * values[0]])
    x, y = ((side[:, : len(roots)] * roots)[labels] * factors for side in (left, right.T))
    return Latent(x, np.ones(len(roots)), y)


def _checked_blocks(block_matrix: Any, directed: bool, *, bounded: bool) -> np.ndarray:
    blocks = checked_square(block_matrix, symmetric=not directed)
    if (outside := (blocks < 0) | (bounded & (blocks > 1))).any():
        i, j = np.argwhere(outside)[0]
        raise InputError(
            f"block_matrix holds probabilities, but entry ({i}, {j}) is {blocks[i, j]:g}, outside "
            "[0, 1]."
        )
    return blocks


def _checked_factors(degree_factors: Any, n_nodes: int) -> np.ndarray:
    factors = checked_copy(degree_factors, "degree_factors", 1)
    if len(factors) != n_nodes or factors.min() < 0:
        raise InputError(
            f"degree_factors must be {n_nodes:,} numbers from 0, one for each node, not "
            f"{len(factors):,} from {factors.min():g}."
        )
    return factors


def _check_largest(blocks: Array, factors: Array, labels: Array, counts: Array) -> None:
    """A node is never paired with itself, so within a block the two largest factors count."""
    first, second = np.zeros((2, len(counts)))
    np.maximum.at(first, labels, factors)
    top = factors == first[labels]
    np.maximum.at(second, labels[~top], factors[~top])
    second = np.where(np.bincount(labels[top], minlength=len(counts)) > 1, first, second)
    largest = np.outer(first, first) * blocks
    np.fill_diagonal(largest, first * second * np.diag(blocks))
    if largest.max() > 1 + SLACK:
        a, b = np.unravel_index(largest.argmax(), largest.shape)
        raise InputError(
            f"The largest degree factors of blocks {a} and {b} give a probability of "
            f"{largest.max():.6g}, outside [0, 1]. Cap the factors, or lower the block matrix."
        )
