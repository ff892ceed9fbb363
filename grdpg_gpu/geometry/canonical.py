"""Canonical forms: of a block matrix, of positions, and of a kernel that reproduces mixtures."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import (
    backend_of,
    checked,
    checked_copy,
    checked_signs,
    cross,
    signature_of,
)

type Kernel = Callable[[Array, Array], Array]
"""Takes two ``(m, l)`` arrays of points to the ``(m,)`` probabilities of their pairs of rows."""

_ZERO = 1e-12  # an eigenvalue, as a share of the largest
_N_TRIALS = 4096


@dataclass(frozen=True, eq=False)
class Canonical:
    """Positions U|S|^½, where U S Uᵀ is the matrix of probabilities, by falling |S|."""

    positions: Array
    eigenvalues: np.ndarray

    @property
    def signs(self) -> np.ndarray:
        return np.sign(self.eigenvalues)

    @property
    def signature(self) -> tuple[int, int]:
        return signature_of(self.eigenvalues)


class Frame(NamedTuple):
    """``X @ forward`` is canonical, and ``canonical @ back`` gives the same graph as X."""

    eigenvalues: np.ndarray
    forward: np.ndarray
    back: np.ndarray


def _signed_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that are not zero, by falling magnitude, the positive one of a tie first."""
    values, vectors = np.linalg.eigh(matrix)
    sizes = abs(values)
    order = np.argsort(-sizes * (1 + 1e-9 * np.sign(values)), kind="stable")
    order = order[sizes[order] > _ZERO * sizes.max(initial=0)]
    vectors = vectors[:, order]
    reference = np.sqrt(np.arange(2, len(vectors) + 2))
    return values[order], vectors * np.where(reference @ vectors < 0, -1, 1)


def frame_of(gram: np.ndarray, signs: np.ndarray) -> Frame:
    """The canonical frame of positions X, from XᵀX."""
    scales = np.sqrt(np.diag(gram))
    scales[scales == 0] = 1
    variances, axes = _signed_eigenpairs(gram / np.outer(scales, scales))
    root = (axes * np.sqrt(variances)).T * scales  # X = Q root, with Q orthonormal
    values, vectors = _signed_eigenpairs((root * signs) @ root.T)
    sizes = np.sqrt(abs(values))
    forward = (axes / np.sqrt(variances) / scales[:, None]) @ vectors * sizes
    return Frame(values, forward, (vectors / sizes).T @ root)


def full_frame(gram: np.ndarray, signs: np.ndarray, name: str) -> Frame:
    frame = frame_of(gram, signs)
    if len(frame.eigenvalues) < len(signs):
        raise InputError(
            f"{name} span only {len(frame.eigenvalues)} of their {len(signs)} dimensions. "
            "Use fewer dimensions."
        )
    return frame


def canonical_positions(positions: Any, signs: Any) -> Canonical:
    """Return the positions that a noise-free embedding would give, in O(n d²) time.

    Positions that differ by an element of O(p,q) have one canonical form, up to the sign of each
    column and rotation among equal eigenvalues. Dimensions that add nothing are dropped.

    >>> canonical_positions([[1.0, 0.0], [1.25, 0.75]], [1, -1]).eigenvalues.round(6)
    array([ 2.25, -0.25])
    """
    points = checked(positions, "positions", 2)
    backend = backend_of(points)
    with backend.working("find the canonical form"):
        frame = frame_of(cross(backend, points, points), checked_signs(signs, points.shape[1]))
        return Canonical(points @ backend.asarray(frame.forward), frame.eigenvalues)


def checked_square(matrix: Any, *, symmetric: bool = True) -> np.ndarray:
    found = checked_copy(matrix, "block_matrix", 2)
    if found.shape[0] != found.shape[1]:
        raise InputError(f"block_matrix must be square, not of shape {found.shape}.")
    if symmetric and not np.allclose(found, found.T, rtol=1e-9, atol=0):
        i, j = np.unravel_index(abs(found - found.T).argmax(), found.shape)
        raise InputError(
            f"block_matrix must be symmetric for an undirected graph, but entry ({i}, {j}) is "
            f"{found[i, j]:g} and entry ({j}, {i}) is {found[j, i]:g}."
        )
    return found


def block_vertices(block_matrix: Any) -> Canonical:
    """Return a position for each block, such that ``V I_pq Vᵀ`` is the block matrix.

    >>> block_vertices([[0.2, 0.6], [0.6, 0.3]]).signature
    (1, 1)
    """
    values, vectors = _signed_eigenpairs(checked_square(block_matrix))
    return Canonical(vectors * np.sqrt(abs(values)), values)


@dataclass(frozen=True, eq=False)
class AffineMap:
    """A(x) = x @ matrix + offset, such that f(x, y) = A(x)ᵀ I_pq A(y). Call it on points."""

    matrix: np.ndarray
    offset: np.ndarray
    signs: np.ndarray

    @property
    def signature(self) -> tuple[int, int]:
        return signature_of(self.signs)

    def __call__(self, points: Any) -> Array:
        points = checked(points, "points", 2)
        backend = backend_of(points)
        with backend.working("map the points"):
            return points @ backend.asarray(self.matrix) + backend.asarray(self.offset)


def evaluate_kernel(kernel: Kernel, x: Array, y: Array) -> Array:
    values = kernel(x, y)
    if getattr(values, "shape", None) != (len(x),):
        raise InputError(
            f"The kernel must give one number for each pair of rows: shape ({len(x)},), not "
            f"{getattr(values, 'shape', type(values).__name__)}. Sum over axis=-1."
        )
    return values


def check_symmetric(kernel: Kernel, x: Array, y: Array) -> Array:
    """Return f(x, y), having checked it against f(y, x)."""
    there, back = evaluate_kernel(kernel, x, y) * 1.0, evaluate_kernel(kernel, y, x) * 1.0
    if not np.isfinite(there).all():
        raise InputError("The kernel gives NaN or infinity at some of these points.")
    if (gap := float(abs(there - back).max())) > 1e-6 * float(abs(there).max()):
        raise InputError(f"The kernel must be symmetric, but f(x, y) − f(y, x) reaches {gap:.3g}.")
    return there


def canonical_kernel(kernel: Kernel, points: Any) -> AffineMap:
    """Write a kernel that reproduces mixtures as an affine map and an indefinite inner product.

    The domain is the convex hull of ``points``, which may be just its corners. The result is tried
    on 4,096 pairs of points and of their mixtures, and a kernel that it misses is refused.

    >>> opposites = lambda x, y: (x * (1 - y) + y * (1 - x)).sum(axis=-1)
    >>> canonical_kernel(opposites, [[0.0], [1.0]]).signature
    (1, 1)
    """
    points = checked_copy(points, "points", 2)
    anchors = points[_affine_basis(points)]
    k = len(anchors)
    table = check_symmetric(kernel, np.repeat(anchors, k, axis=0), np.tile(anchors, (k, 1)))
    values, vectors = _signed_eigenpairs(table.reshape(k, k))
    vertices = vectors * np.sqrt(abs(values))
    matrix = np.linalg.pinv(anchors[1:] - anchors[0]) @ (vertices[1:] - vertices[0])
    found = AffineMap(matrix, vertices[0] - anchors[0] @ matrix, np.sign(values))

    random = np.random.default_rng(0)
    corners = points[random.integers(len(points), size=(2, _N_TRIALS, 3))]
    shares = random.dirichlet([0.3] * 3, (2, _N_TRIALS))
    x, y = np.einsum("stc,stcl->stl", shares, corners)
    given = check_symmetric(kernel, x, y)
    affine = (found(x) * found.signs * found(y)).sum(axis=1)
    worst = abs(given - affine).argmax()
    if abs(given - affine)[worst] > 1e-6 * abs(given).max():
        raise InputError(
            "The kernel does not reproduce mixtures, so it has no finite canonical form: at "
            f"x = {x[worst].round(4).tolist()}, y = {y[worst].round(4).tolist()} it is "
            f"{given[worst]:.6g}, where mixing its values elsewhere gives {affine[worst]:.6g}. "
            "sample_kernel can still draw from it."
        )
    return found


def successive_projection(rows: np.ndarray, most: int) -> list[int]:
    """Take the longest row and project it out of the others, until none is left or ``most``."""
    rows, taken = rows.copy(), list[int]()
    floor = 1e-18 * (rows**2).sum(axis=1).max()
    while len(taken) < most and (lengths := (rows**2).sum(axis=1)).max() > floor:
        taken.append(int(lengths.argmax()))
        rows -= np.outer(rows @ rows[taken[-1]], rows[taken[-1]] / lengths.max())
    return taken


def _affine_basis(points: np.ndarray) -> list[int]:
    centred = points - points.mean(axis=0)
    scales = np.maximum(abs(centred).max(axis=0), 1e-6 * abs(points).max(axis=0))
    lifted = np.column_stack([centred / np.where(scales > 0, scales, 1), np.ones(len(points))])
    return successive_projection(lifted, lifted.shape[1])
