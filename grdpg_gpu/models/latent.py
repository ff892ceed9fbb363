"""Latent position models: dot products, Hoff's distances, and any kernel."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_copy, checked_signs
from grdpg_gpu.geometry.canonical import Kernel, check_symmetric, evaluate_kernel, frame_of
from grdpg_gpu.models.model import Latent, Model, Sample, group_by_scale, products
from grdpg_gpu.models.thinning import (
    SLACK,
    Cells,
    EdgeProbabilities,
    grouped_cells,
    probability_error,
)
from grdpg_gpu.parallel.threads import single_threaded_blas

ALL_PAIRS_CHECKED = 20_000
"""Up to this many nodes, every probability is checked before sampling."""

_N_SEARCHES = 32
_FEW_PICKS = 32  # Cutting up a cell with fewer costs more than it saves.
_TREE_CELLS = 2**16


def sample_grdpg(
    positions: Any,
    signs: Any,
    *,
    clip: bool = False,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> Sample:
    """Draw a generalised random dot product graph: i and j join with probability xᵢᵀ I_pq xⱼ.

    ``signs`` is the diagonal of I_pq. A probability outside [0, 1] is refused: every pair is
    checked up to 20,000 nodes, and beyond that the extreme ones that a search finds, and each pair
    that the sampler visits. Estimated positions always give a few, so ``clip`` takes those as 0
    or 1.

    >>> sample_grdpg([[0.5**0.5, 0.5**0.5]] * 2 + [[0.5**0.5, -(0.5**0.5)]] * 3, [1, -1]).graph
    <Graph: 5 nodes, 6 edges, undirected, on cpu>
    """
    return product_model(positions, signs, clip=clip).sample(backend, random_state, positions)


def sample_rdpg(
    positions: Any, *, clip: bool = False, backend: str | Backend = "auto", random_state: int = 0
) -> Sample:
    """Draw a random dot product graph: ``sample_grdpg`` with every sign positive."""
    return product_model(positions, None, clip=clip).sample(backend, random_state, positions)


def sample_hoff(
    positions: Any, alpha: float, *, backend: str | Backend = "auto", random_state: int = 0
) -> Sample:
    """Draw Hoff's distance model: i and j join with probability logistic(α − ‖xᵢ − xⱼ‖)."""
    return distance_model(positions, alpha).sample(backend, random_state, positions)


def sample_kernel(
    positions: Any,
    kernel: Kernel,
    *,
    bound: float = 1.0,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> Sample:
    """Draw a graph in which i and j join with probability ``kernel(xᵢ, xⱼ)``.

    Parameters
    ----------
    kernel
        A symmetric function from two ``(m, l)`` arrays to ``(m,)`` probabilities, one for each
        pair of rows. It is called on tiles of pairs, from several threads. It gets CuPy arrays
        if ``positions`` is one or ``backend`` is a GPU.
    bound
        The largest probability. The kernel is evaluated on this share of all pairs.
    """
    points = checked_copy(positions, "positions", 2)
    if not 0 < bound <= 1:
        raise InputError(f"bound must be above 0 and at most 1, not {bound}.")

    def probabilities(chosen: Backend) -> EdgeProbabilities:
        x = chosen.asarray(points)
        trials = chosen.asarray(np.random.default_rng(0).integers(len(x), size=(2, 1024)))
        if len(trials := trials[:, trials[0] != trials[1]].T):
            check_symmetric(kernel, x[trials[:, 0]], x[trials[:, 1]])
        return lambda i, j: evaluate_kernel(kernel, x.take(i, axis=0), x.take(j, axis=0))

    cells = partial(grouped_cells, np.array([len(points)]), lambda a, b: np.full(1, bound), False)
    backend = "cpu" if backend == "auto" and not is_on_device(native(positions)) else backend
    model = Model(len(points), cells, lambda: Latent(points), probabilities)
    return model.sample(backend, random_state, positions)


@single_threaded_blas()
def product_model(positions: Any, signs: Any, *, clip: bool = False) -> Model:
    points = checked_copy(positions, "positions", 2)
    signs = np.ones(points.shape[1]) if signs is None else checked_signs(signs, points.shape[1])
    right = points * signs
    if not clip:
        check_products(points, right)
    # Lengths bound products tightly only in the canonical frame.
    lengths = np.linalg.norm(points @ frame_of(points.T @ points, signs).forward, axis=1)
    order, sizes, largest, _ = group_by_scale(lengths * (1 + 1e-6))
    cells = partial(grouped_cells, sizes, lambda a, b: largest[a] * largest[b], False)
    exact = products(points, right)

    def clipped(backend: Backend) -> EdgeProbabilities:
        scores = exact(backend)
        return lambda i, j: scores(i, j).clip(0, 1)

    return Model(
        len(points), cells, lambda: Latent(points, signs), clipped if clip else exact, order
    )


@single_threaded_blas()
def check_products(left: np.ndarray, right: np.ndarray) -> None:
    """Refuse a product of two different nodes' rows that is outside [0, 1].

    The search goes from a node to its most extreme partner, and on to that one's.
    """
    n = len(left)
    if n <= ALL_PAIRS_CHECKED:
        _extremes(left, right, np.arange(n))
        return
    rows = np.random.default_rng(0).integers(n, size=_N_SEARCHES)
    rows[0] = np.einsum("ij,ij->i", left, left).argmax()
    for _ in range(4):
        rows = np.unique(_extremes(left, right, rows))


def _extremes(left: np.ndarray, right: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Check these nodes against all, and return their least and most likely partners."""
    partners, step = [], max(4, 2**19 // len(left))
    for first in range(0, len(rows), step):
        own = rows[first : first + step]
        tile, at = left[own] @ right.T, np.arange(len(own))
        tile[at, own] = tile[at, own - 1] if len(left) > 1 else 0
        for columns in (tile.argmin(axis=1), tile.argmax(axis=1)):
            values, columns = (
                tile[at, columns],
                np.where(columns == own, own - 1, columns) % len(left),
            )
            rounding = SLACK * abs(left[own] * right[columns]).sum(axis=1)
            if (outside := (values < -rounding) | (values > 1 + SLACK)).any():
                worst = outside.argmax()
                raise probability_error(own[worst], columns[worst], values[worst])
            partners.append(columns)
    return np.concatenate(partners)


def distance_model(positions: Any, alpha: float) -> Model:
    points, alpha = (
        checked_copy(positions, "positions", 2),
        float(checked_copy([alpha], "alpha", 1)[0]),
    )
    order, levels = _tree(points)

    def probabilities(backend: Backend) -> EdgeProbabilities:
        x = backend.asarray(points)
        return lambda i, j: _logistic(backend.xp, alpha, x.take(i, axis=0) - x.take(j, axis=0))

    root = np.zeros(1, np.int64)
    cells = partial(_near_cells, levels, alpha, root, root)
    return Model(len(points), cells, lambda: Latent(points), probabilities, order)


def _logistic(xp: Any, alpha: float, differences: Array) -> Array:
    distances = xp.sqrt((differences * differences) @ xp.ones(differences.shape[1]))
    return 1 / (1 + xp.exp(xp.minimum(distances - alpha, 690)))


_Level = tuple[np.ndarray, np.ndarray, np.ndarray]  # the ranges' ends, and their boxes' corners


def _tree(points: np.ndarray) -> tuple[np.ndarray, list[_Level]]:
    """A k-d tree: each level halves every range of the last along its longest side."""
    n, order, levels = len(points), np.arange(len(points)), []
    for depth in range(max(1, n.bit_length() - 2)):
        ends = np.arange(2**depth + 1) * n >> depth
        x = points.take(order, axis=0)
        low, high = np.minimum.reduceat(x, ends[:-1]), np.maximum.reduceat(x, ends[:-1])
        levels.append((ends, low, high))
        owner = np.repeat(np.arange(2**depth), np.diff(ends))
        axis, side = (high - low).argmax(axis=1)[owner], (high - low).max(axis=1)[owner]
        along = (x[np.arange(n), axis] - low[owner, axis]) / np.where(side > 0, side, 1)
        order = order[np.argsort(2 * owner + along, kind="stable")]
    return order, levels


def _near_cells(levels: list[_Level], alpha: float, a: Array, b: Array) -> Iterator[Cells]:
    """Halve pairs of boxes until their bound is tight, or picks few pairs."""
    ends, low, high = levels[0]
    there, back = low[a] - high[b], low[b] - high[a]
    bound = _logistic(np, alpha, np.maximum(np.maximum(there, back), 0))
    cells = Cells(ends[a], ends[a + 1] - ends[a], ends[b], ends[b + 1] - ends[b], bound)
    loose = bound > 4 * _logistic(np, alpha, np.minimum(there, back))
    split = loose & (cells.n_pairs(False) * bound > _FEW_PICKS) & (len(levels) > 1)
    yield cells.take(~split)
    a, b = (2 * a[split, None] + [0, 0, 1, 1]).ravel(), (2 * b[split, None] + [0, 1, 0, 1]).ravel()
    a, b = a[a <= b], b[a <= b]
    for first in range(0, len(a), _TREE_CELLS):
        part = slice(first, first + _TREE_CELLS)
        yield from _near_cells(levels[1:], alpha, a[part], b[part])
