"""The simplex that noisy points were drawn from, and the nearest memberships to coordinates.

Points are rows z that end in 1. A simplex is the matrix H that takes them to their barycentric
coordinates z H, which sum to 1; its vertices are the rows of H⁻¹.
"""

from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.geometry.canonical import successive_projection
from grdpg_gpu.solvers.kmeans import kmeans

_SOFTNESS = 0.01  # the least width of the bend in the penalty, as a share of a mean coordinate
_OUTSIDE = 0.03  # the share of the points that the first fit leaves beyond each facet
_RAREST = 0.01  # A block with a smaller share may be a few outliers.
_MOST_SHIFT = 0.5  # of the simplex, in one step
_N_SHIFTS = 4
_FACET_RANGE = (0.01, 0.6)  # the shares of the points that may end up beyond a facet


def fit_simplex(points: np.ndarray, covariances: np.ndarray, seed: int) -> np.ndarray:
    """Fit H to whitened points on the host, given the covariance of each one's noise."""
    simplex = _sketch(points, seed)
    simplex = _shrink_wrap(points, simplex, _deviations(simplex, covariances))
    for _ in range(_N_SHIFTS):
        simplex = _shift_facets(points, simplex, _deviations(simplex, covariances))
    return simplex


def _deviations(simplex: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Of each coordinate. Variances are too low at the estimates that noise has carried outward."""
    variances = np.maximum(((covariances @ simplex) * simplex).sum(axis=1), 0)
    return np.sqrt(np.maximum(variances, np.median(variances, axis=0) * 0.8 + 1e-12))


def _sketch(points: np.ndarray, seed: int) -> np.ndarray:
    """Take the extreme ones of many k-means centres, which average the noise away."""
    n, k = points.shape
    coordinates = np.ascontiguousarray(points[:4096].T)
    centres = kmeans(get_backend("cpu"), coordinates, min(10 * k, n), n_starts=1, seed=seed).centres
    corners = centres[successive_projection(centres, k)]
    if len(corners) < k or np.linalg.cond(corners) > 1e4:
        corners = points[successive_projection(points, k)]
    corners[:, -1] = 1
    return np.linalg.inv(corners)


def _shrink_wrap(points: np.ndarray, start: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Trade the simplex's log volume against how far points stick out of it."""
    from scipy.optimize import minimize

    k = points.shape[1]
    weights = 1 / deviations
    weights = np.minimum(weights, 3 * np.median(weights, axis=0))
    # Every block counts alike, or the corner of a rare one would be cheap to cut off.
    members = onto_simplex(np, points @ start)
    weights *= (members / np.maximum(members.mean(axis=0), _RAREST)).sum(axis=1, keepdims=True)
    weights *= (k - 1) / _OUTSIDE / weights.sum(axis=0)
    softness = np.maximum(np.median(deviations, axis=0) / 3, _SOFTNESS / k)

    def whole(flat: np.ndarray) -> np.ndarray:
        change = flat.reshape(k, k)
        return start + change - change.mean(axis=1, keepdims=True)

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        simplex = whole(flat)
        if np.linalg.det(simplex) * np.linalg.det(start) <= 0:  # A long step turned it inside out.
            return 1e6, np.zeros(k * k)
        depths = points @ (simplex / -softness)
        roots = np.sqrt(depths * depths + 1)  # (depth + root) / 2 is a smooth max(depth, 0)
        depths += roots
        depths *= weights
        value = depths.sum(axis=0) @ softness / 2 - np.linalg.slogdet(simplex)[1]
        slope = -points.T @ (depths / roots) / 2 - np.linalg.pinv(simplex).T
        return value, (slope - slope.mean(axis=1, keepdims=True)).ravel()

    options = {"maxiter": 300, "ftol": 1e-10}
    return whole(minimize(cost, np.zeros(k * k), jac=True, method="L-BFGS-B", options=options).x)


def _shift_facets(points: np.ndarray, simplex: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Move each facet to where the points beyond it are as deep as their noise explains."""
    coordinates, (n, k) = points @ simplex, points.shape
    order = coordinates.argsort(axis=0)
    ordered = np.take_along_axis(coordinates, order, axis=0)
    inverses = np.take_along_axis(1 / deviations, order, axis=0)
    # Where the facet would be, were each number of lowest points the ones beyond it.
    depths = np.arange(1, n + 1)[:, None] * _overshoots(coordinates, deviations)
    places = (depths + (ordered * inverses).cumsum(axis=0)) / inverses.cumsum(axis=0)
    low, high = (int(n * share) for share in _FACET_RANGE)
    at = low + (places[low:high] > ordered[low + 1 : high + 1]).sum(axis=0), np.arange(k)
    shifts = np.minimum(places[at], ordered[high])
    shifts *= _MOST_SHIFT / max(shifts.sum(), _MOST_SHIFT)
    shifted = simplex.copy()
    shifted[-1] -= shifts
    return shifted / (1 - shifts.sum())


def _overshoots(coordinates: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The mean depth, in standard deviations, of the points that noise carries across each facet.

    It falls from 0.8 as the density near the facet, β^(α−1), thins. The α are those of the
    Dirichlet distribution with the coordinates' means and their variance less the noise's.
    """
    from scipy.special import poch

    means = np.clip(coordinates.mean(axis=0), 0, 1)
    variance = max((coordinates.var(axis=0) - (deviations**2).mean(axis=0)).sum(), 1e-9)
    alphas = np.clip(means * (means @ (1 - means) / variance - 1), 0, 3)
    return np.sqrt(2) * poch((alphas + 1) / 2, 0.5) / (alphas + 1)


def onto_simplex(xp: Any, coordinates: Array) -> Array:
    """Return the nearest rows that are not negative and sum to 1."""
    k = coordinates.shape[1]
    # Each count of largest entries gives a threshold, and the highest is the right one.
    thresholds = xp.sort(coordinates, axis=1) @ xp.tri(k) - 1
    thresholds /= xp.arange(k, 0, -1)
    return xp.maximum(coordinates - thresholds.max(axis=1, keepdims=True), 0)
