"""Covariances of positions: estimated, or the central limit theorem's; and their ellipses."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import (
    backend_of,
    checked,
    checked_signs,
    cross,
    each_chunk,
    pair_products,
)
from grdpg_gpu.geometry.canonical import full_frame
from grdpg_gpu.statistics.alignment import signs_of
from grdpg_gpu.statistics.sampling_error import SamplingError

MOST_DIMENSIONS = 64


def sampling_error_of(embedding: Embedding, job: str) -> SamplingError:
    """The noise of an embedding that the central limit theorem covers."""
    signs = signs_of(embedding, job)
    check_covered(job, embedding.matrix, embedding.order, embedding.graph.weighted, len(signs))
    with embedding.graph.backend.working("estimate the noise"):
        noise = SamplingError(embedding, signs)
    for note in noise.notes:
        logging.getLogger("grdpg_gpu").warning(note)
    return noise


def check_covered(job: str, matrix: str, order: str | None, weighted: bool, d: int | None) -> None:
    if matrix not in ("adjacency", "normalized"):
        problem = f"matrix={matrix!r}. Use matrix='adjacency' or 'normalized'"
    elif order not in (None, "magnitude"):
        problem = f"order={order!r}, which leaves out part of the model. Use order='magnitude'"
    elif weighted:
        problem = "a weighted graph. Read it without its weights (--unweighted, weight=False)"
    elif d and d > MOST_DIMENSIONS:
        problem = f"{d} dimensions. Use at most {MOST_DIMENSIONS}"
    else:
        return
    raise InputError(f"{job} does not cover {problem}.")


def for_every_node(
    noise: SamplingError, shape: tuple[int, ...], keep: Callable[[Array], Array]
) -> Array:
    """Gather what ``keep`` makes of each node's covariance, on the backend."""
    backend, points = noise.backend, noise.points
    need_bytes = len(points) * int(np.prod(shape)) * points.dtype.itemsize
    with backend.working("hold the covariances", need_bytes):
        out = backend.xp.empty((len(points), *shape), points.dtype)

        def fill(rows: slice) -> None:
            matrices, biases = noise.of_positions(rows, noise.added_edges), noise.biases(rows)
            out[rows] = keep(matrices + biases[:, :, None] * biases[:, None])

        each_chunk(backend, len(points), noise.bytes_each, fill)
        return out


def covariances(embedding: Embedding) -> Array:
    """Estimate the covariance of each row of ``embedding.positions``, from the graph alone.

    Returns ``(n, d, d)`` positive definite matrices in the embedding's own frame and type, in
    time linear in n. The adjacency and normalized embeddings of an undirected graph without
    weights are covered; others are refused.

    References
    ----------
    Rubin-Delanchy, Cape, Tang and Priebe (2022), A statistical interpretation of spectral
    embedding: the generalised random dot product graph.
    """
    noise = sampling_error_of(embedding, "covariances")
    shape = (embedding.n_components,) * 2
    return embedding.graph.output(for_every_node(noise, shape, lambda matrices: matrices))


def standard_errors(embedding: Embedding) -> Array:
    """Return the roots of the diagonals of ``covariances``, ``(n, d)``, without holding those."""
    noise = sampling_error_of(embedding, "standard_errors")
    roots = for_every_node(
        noise, (embedding.n_components,), lambda matrices: matrices.diagonal(0, 1, 2) ** 0.5
    )
    return embedding.graph.output(roots)


def limit_covariances(
    points: Any, positions: Any, signs: Any, *, shares: Any = None, matrix: str = "adjacency"
) -> Array:
    """Return the central limit theorem's Ψ(x) at each of ``points``, for a known model.

    An aligned row of the adjacency embedding of n nodes has covariance Ψ/n about x. One of the
    normalized embedding has Ψ/n² about x/√(x's expected degree).

    Parameters
    ----------
    positions, shares
        The distribution of the nodes: a block model's vertices and their shares, or all the
        nodes' positions.

    Examples
    --------
    >>> limit_covariances([[0.5]], [[0.5]], [1])
    array([[[0.75]]])
    """
    points, support = checked(points, "points", 2), checked(positions, "positions", 2)
    signs, backend = checked_signs(signs, d := support.shape[1]), backend_of(points)
    check_covered("limit_covariances", matrix, None, False, d)
    if points.shape[1] != d:
        raise InputError(f"The points have {points.shape[1]} columns, but the positions {d}.")
    with backend.working("find the covariances"):
        xp, support, j = backend.xp, backend.asarray(support), backend.asarray(signs)
        shares = xp.ones(len(support)) if shares is None else checked(shares, "shares", 1)
        if len(shares) != len(support) or shares.min() < 0 or not shares.any():
            raise InputError(f"shares must be {len(support):,} numbers from 0, not all of them 0.")
        shares = backend.asarray(shares / shares.sum())
        toward, normalized = j * (shares @ support), matrix == "normalized"
        divisors = support @ toward if normalized else xp.ones(len(support))
        if normalized and min(float(divisors.min()), float((points @ toward).min())) <= 0:
            raise InputError("matrix='normalized' needs every expected degree to be positive.")
        moment = cross(backend, support, support, shares / divisors)
        full_frame(moment, signs, "The positions")
        duals = support @ backend.asarray(np.linalg.inv(moment) * signs) / divisors[:, None]
        third, fourth = xp.zeros((d, d * d)), xp.zeros((d * d, d * d))
        for rows in backend.points.chunks(len(support), 8 * d * d):
            terms = pair_products(backend, duals[rows]) * shares[rows, None]
            third += (support[rows] * j).T @ terms
            fourth += pair_products(backend, support[rows] * j).T @ terms
        found = (points @ third - pair_products(backend, points) @ fourth).reshape(-1, d, d)
        if not normalized:
            return found
        degrees = (points @ toward)[:, None, None]
        change = xp.eye(d) - points[:, :, None] * toward / (2 * degrees)
        return change @ found @ change.swapaxes(1, 2) / degrees


@dataclass(frozen=True, eq=False)
class Ellipses:
    """Confidence ellipses in the plane of two coordinates, as Matplotlib takes them."""

    widths: Array
    """The whole length of the longer axis."""
    heights: Array
    angles: Array
    """Of the longer axis, in degrees anticlockwise from the first coordinate."""


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")


def ellipses(covariances: Any, level: float = 0.95, *, axes: tuple[int, int] = (0, 1)) -> Ellipses:
    """Return the ellipses that hold ``level`` of each Gaussian's two coordinates ``axes``.

    >>> ellipses([[[4.0, 0.0], [0.0, 1.0]]]).widths.round(3)
    array([9.791])
    """
    check_level(level)
    covariances = native(covariances)
    matrices = covariances if is_on_device(covariances) else np.asarray(covariances)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise InputError(f"covariances must end in two equal axes, not be {matrices.shape}.")
    if len(axes) != 2 or len(set(axes) & set(range(matrices.shape[-1]))) != 2:
        raise InputError(f"axes must be two of the {matrices.shape[-1]} coordinates, not {axes}.")
    backend, (i, j), squared_radius = backend_of(matrices), axes, -2 * float(np.log1p(-level))
    with backend.working("find the ellipses"):
        xp, a, b, c = backend.xp, matrices[..., i, i], matrices[..., i, j], matrices[..., j, j]
        middle, spread = (a + c) / 2, xp.hypot((a - c) / 2, b)
        widths, heights = (
            2 * xp.sqrt(squared_radius * xp.maximum(middle + side * spread, 0)) for side in (1, -1)
        )
        return Ellipses(widths, heights, xp.degrees(xp.arctan2(2 * b, a - c)) / 2)
