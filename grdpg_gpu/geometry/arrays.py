"""Checks and sums that everything on positions starts with."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.interchange import native, on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError


def checked(values: Any, name: str, ndim: int) -> Array:
    """Return finite float64 numbers with ``ndim`` axes, on the device if they were there."""
    values = native(values)
    try:
        array = values if is_on_device(values) else np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if array.ndim != ndim or not array.size:
        kind = "list" if ndim == 1 else "matrix"
        raise InputError(f"{name} must be a {kind} of numbers, not of shape {array.shape}.")
    with backend_of(array).working(f"check {name}"):
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite, but some are NaN or infinite.")
        return array.astype(np.float64, copy=False)


def checked_copy(values: Any, name: str, ndim: int) -> np.ndarray:
    """As ``checked``, but a copy on the host, which a result may keep."""
    return checked(on_host(values), name, ndim).copy()


def backend_of(array: Any) -> Backend:
    """The backend that an array is on."""
    return get_backend("auto", data=array)


def checked_signs(signs: Any, d: int | None = None) -> np.ndarray:
    found = checked_copy(signs, "signs", 1)
    if (abs(found) != 1).any() or d not in (None, len(found)):
        raise InputError(
            f"signs must be 1 or -1 for each of the {d or len(found)} columns, not "
            f"{found.tolist()}. For signature (1, 2), pass [1, -1, -1]."
        )
    return found


def checked_seed(random_state: Any) -> int:
    if not isinstance(random_state, Integral) or random_state < 0:
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}.")
    return int(random_state)


def checked_count(count: Any, name: str, most: float = np.inf) -> int:
    if not (isinstance(count, Integral) and 1 <= int(count) <= most):
        limit = f" to {most:,}" if most < np.inf else ""
        raise InputError(f"{name} must be a whole number from 1{limit}, not {count!r}.")
    return int(count)


def signature_of(signs: np.ndarray) -> tuple[int, int]:
    return int((signs > 0).sum()), int((signs < 0).sum())


def each_chunk(backend: Backend, n: int, bytes_each: int, visit: Callable[[slice], Any]) -> list:
    """Visit ``n`` rows, a few at a time."""
    return list(backend.map(visit, backend.points.chunks(n, bytes_each)))


def cross(backend: Backend, a: Array, b: Array, weights: Array | None = None) -> np.ndarray:
    """Return ``aᵀ diag(weights) b`` for two sets of points, in float64 on the host."""

    def part(rows: slice) -> Array:
        left = a[rows].astype(np.float64)
        if weights is not None:
            left *= weights[rows, None]
        return left.T @ b[rows].astype(np.float64, copy=False)

    total = backend.xp.zeros((a.shape[1], b.shape[1]))
    for term in backend.map(part, backend.points.chunks(len(a), 8 * a.shape[1])):
        total += term
    return backend.to_host(total)


def pair_products(backend: Backend, points: Array) -> Array:
    """Return each row's outer product with itself, flattened: (n, d²)."""
    return backend.asarray(points[:, :, None] * points[:, None, :]).reshape(len(points), -1)


def unit_rows(xp: Any, points: Array) -> Array:
    """Scale each row to length 1, in place. A row of zeros stays so."""
    lengths = xp.sqrt(xp.einsum("ij,ij->i", points, points))
    points /= xp.where(lengths > 0, lengths, 1)[:, None]
    return points
