"""Elements of O(p,q): random ones, and the one that brings two sets of positions together."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import (
    backend_of,
    checked,
    checked_seed,
    checked_signs,
    cross,
    signature_of,
)
from grdpg_gpu.geometry.canonical import full_frame


def random_transformation(signs: Any, *, stretch: float = 1.0, random_state: int = 0) -> np.ndarray:
    """Draw T with ``T I_pq Tᵀ = I_pq``: hyperbolic rotations between two uniform rotations.

    Each hyperbolic angle is uniform from −``stretch`` to ``stretch``, so lengths change by a
    factor of up to exp(``stretch``).
    """
    signs, random = checked_signs(signs), np.random.default_rng(checked_seed(random_state))
    if not 0 <= stretch <= 10:
        raise InputError(f"stretch must be from 0 to 10, not {stretch}.")
    sides = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    before, after = (
        _nearest_rotation(random.normal(size=(len(signs),) * 2), signs, signs) for _ in range(2)
    )
    plus, minus = (side[: min(map(len, sides))] for side in sides)
    angles, boost = random.uniform(-stretch, stretch, len(plus)), np.eye(len(signs))
    boost[plus, plus] = boost[minus, minus] = np.cosh(angles)
    boost[plus, minus] = boost[minus, plus] = np.sinh(angles)
    return before @ boost @ after


def _nearest_rotation(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The nearest orthogonal matrix that joins only rows and columns of one sign."""
    rotation = np.zeros_like(matrix)
    for sign in np.unique(np.sign(rows)):
        block = np.ix_(rows * sign > 0, columns * sign > 0)
        left, _, right = np.linalg.svd(matrix[block])
        rotation[block] = left @ right
    return rotation


def indefinite_procrustes(
    backend: Backend, points: Array, signs: np.ndarray, target: Array, target_signs: np.ndarray
) -> np.ndarray:
    """Return T with ``points @ T ≈ target``: only rotations are left between canonical forms."""
    if signature_of(signs) != signature_of(target_signs):
        raise InputError(
            f"Cannot align signature {signature_of(signs)} to {signature_of(target_signs)}: no "
            "transformation joins them. Embed in the same dimensions, or check the signs."
        )
    own = full_frame(cross(backend, points, points), signs, "The positions to align")
    other = full_frame(cross(backend, target, target), target_signs, "The target positions")
    left, right = (frame.forward / np.sqrt(abs(frame.eigenvalues)) for frame in (own, other))
    cosines = left.T @ cross(backend, points, target) @ right
    return own.forward @ _nearest_rotation(cosines, own.eigenvalues, other.eigenvalues) @ other.back


def two_to_infinity(estimate: Any, positions: Any) -> float:
    """Return the largest distance from a row of ``estimate`` to its row of ``positions``.

    Align the estimate first.
    """
    estimate, positions = checked(estimate, "estimate", 2), checked(positions, "positions", 2)
    if estimate.shape != positions.shape:
        raise InputError(f"The shapes differ: {estimate.shape} and {positions.shape}.")
    backend = backend_of(estimate)
    with backend.working("measure the error"):
        return float(((estimate - backend.asarray(positions)) ** 2).sum(axis=1).max()) ** 0.5
