"""Seeded k-means: many starts on a sample, and the best of them polished on every point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.points import PointCloud
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError

N_STARTS = 10
_TOLERANCE = 1e-4  # on the centres' squared movement, as a share of one coordinate's variance
_LEAST_GAIN = 1e-5  # of the cost: among points with no clusters, centres drift on for nothing
_MOST_STEPS = 300
_MOST_CENTRES = 640  # over all starts: with many clusters, every start ends at much the same cost
_STREAM = 0x6B6D


@dataclass(frozen=True, eq=False)
class KMeans:
    labels: Array  # (n,) int32, on the backend
    centres: np.ndarray  # (k, d)
    cost: float  # the weighted sum of squared distances


def kmeans(
    backend: Backend,
    coordinates: Array,
    k: int,
    *,
    weights: Array | None = None,
    n_starts: int = N_STARTS,
    seed: int = 0,
    comm: Communicator = SOLO,
) -> KMeans:
    """Cluster the points whose ``(d, n)`` coordinates this process holds.

    With fewer than ``k`` distinct points, some labels are not used.
    """
    cloud, origin, unit = standardize(backend, coordinates, weights, comm)
    sample = draw_sample(backend, cloud, sample_size(k), seed, comm)
    variance = _variance(backend, sample)
    starts = choose_starts(backend, sample, k, min(n_starts, 1 + _MOST_CENTRES // k), seed)
    centres, costs, _ = lloyd(backend, sample, starts, variance)
    best = comm.broadcast(centres[[costs.argmin()]])
    centres, costs, labels = lloyd(backend, cloud, best, variance, comm)
    return KMeans(labels[0], centres[0] * unit + origin, float(costs[0]) * unit**2)


def standardize(
    backend: Backend, coordinates: Array, weights: Array | None, comm: Communicator
) -> tuple[PointCloud, np.ndarray, float]:
    """Centre points and shrink them into the unit cube. Also returns the origin and unit used."""
    xp, (d, n) = backend.xp, coordinates.shape
    sums, largest = np.zeros(d + 1), 0.0
    if n:
        extent = xp.maximum(coordinates.max(), -coordinates.min()).reshape(1)
        found = backend.to_host(xp.concatenate([row_sums(backend, coordinates), extent]))
        sums, largest = np.append(found[:d], n), float(found[d])
    sums = comm.allreduce(sums)
    if not sums[d] or not np.isfinite(sums).all():
        raise InputError("Cannot cluster: there are no points, or some are NaN or infinite.")
    unit = 2.0 ** (int(np.frexp(max(comm.allgather(largest)))[1]) + 1)
    origin = (sums[:d] / sums[d]).astype(coordinates.dtype)
    shifted = coordinates - backend.asarray(origin[:, None])
    shifted /= unit
    if weights is not None:
        weights = backend.asarray(weights, np.float32)
    total_weight = float(n if weights is None else xp.sum(weights, dtype=np.float64))
    return PointCloud(backend.asarray(shifted, np.float32), weights, total_weight), origin, unit


def row_sums(backend: Backend, vectors: Array) -> Array:
    """Sum each vector, in float64. CuPy's own ``sum`` would give each to a single block."""
    ones = backend.xp.ones((1, vectors.shape[1]), vectors.dtype)
    return backend.inner(backend.asarray(vectors), ones)[:, 0]


def sample_size(k: int) -> int:
    return max(8192, 256 * k)


def draw_sample(
    backend: Backend, cloud: PointCloud, size: int, seed: int, comm: Communicator
) -> PointCloud:
    """Give every process the same weighted sample, whose cost estimates the whole cloud's.

    Half of a point's chance goes by its squared distance from the mean, so that a small cluster
    far away is not missed (a lightweight coreset).
    """
    xp, (x, weights, _) = backend.xp, cloud
    counts = comm.allgather(x.shape[1])
    if sum(counts) > 2 * size:
        far = squared_lengths(backend, x)
        far = far if weights is None else far * weights
        totals = comm.allreduce(np.array([cloud.total_weight, float(far.sum(dtype=np.float64))]))
        per_weight, per_far = (size / 2 / max(float(total), 1e-30) for total in totals)
        chances = far * per_far + (per_weight if weights is None else weights * per_weight)
        draws = xp.empty((1, x.shape[1]), np.float32)
        backend.fill_random(draws, stream_key(seed, _STREAM, size), sum(counts[: comm.rank]))
        chosen = xp.flatnonzero(xp.abs(draws[0]) < chances)
        x = x[:, chosen]
        weights = (1 if weights is None else weights[chosen]) / xp.minimum(chances[chosen], 1)
    elif comm.size == 1:
        return cloud
    elif weights is None:
        weights = xp.ones(x.shape[1], np.float32)
    x, weights = comm.concatenate(x), comm.concatenate(weights.astype(np.float32))
    return PointCloud(backend.asarray(x), weights, float(xp.sum(weights, dtype=np.float64)))


def squared_lengths(backend: Backend, x: Array) -> Array:
    """The squared length of each of the points ``(d, n)``, with no temporary as large as they."""
    lengths = backend.xp.empty(x.shape[1], x.dtype)

    def fill(chunk: slice) -> None:
        lengths[chunk] = (x[:, chunk] * x[:, chunk]).sum(axis=0)

    list(backend.map(fill, backend.points.chunks(x.shape[1], len(x) * x.itemsize // 2)))
    return lengths


def _variance(backend: Backend, cloud: PointCloud) -> float:
    lengths = squared_lengths(backend, cloud.coordinates)
    total = float((lengths if cloud.weights is None else lengths * cloud.weights).sum())
    return total / cloud.total_weight / len(cloud.coordinates)


def choose_starts(
    backend: Backend, cloud: PointCloud, k: int, n_starts: int, seed: int
) -> np.ndarray:
    """Greedy k-means++ for all the starts at once, with no wait for the device until the end."""
    cloud = draw_sample(backend, cloud, sample_size(k) // 8, seed, SOLO)
    xp, x = backend.xp, cloud.coordinates.astype(np.float64)
    n = x.shape[1]
    ones, lengths = xp.ones((1, n)), (x * x).sum(axis=0, keepdims=True)
    weights = ones[0] if cloud.weights is None else cloud.weights.astype(np.float64)
    # forms[i] @ points[:, j] is the weight of j times its squared distance from i.
    points = xp.concatenate([x, ones, lengths]) * weights
    forms = backend.asarray(xp.concatenate([-2 * x, lengths, ones]).T)
    random = np.random.default_rng(stream_key(seed, _STREAM, 1))
    draws = backend.asarray(1 - random.random((k, n_starts, 2 + int(np.log(k)), 1)))
    starts = xp.arange(n_starts)
    chosen: list[Any] = []
    costs = xp.ones((n_starts, 1)) * weights
    for step in range(k):
        running = xp.cumsum(costs, axis=1)[:, None]
        targets = (draws[step] if step else draws[0, :, :1]) * running[..., -1:]
        trials = xp.minimum((running < targets).sum(axis=2), n - 1)
        tried = (forms[trials.ravel()] @ points).reshape(n_starts, -1, n)
        if step:
            xp.minimum(tried, costs[:, None], out=tried)
        best = tried.sum(axis=2).argmin(axis=1)
        costs = xp.maximum(tried[starts, best], 0)
        chosen.append(trials[starts, best])
    return backend.to_host(x[:, xp.stack(chosen)]).transpose(2, 1, 0)


def lloyd(
    backend: Backend,
    cloud: PointCloud,
    starts: np.ndarray,
    variance: float,
    comm: Communicator = SOLO,
) -> tuple[np.ndarray, np.ndarray, Array]:
    """Iterate from each of ``starts``, ``(runs, k, d)``, until its centres rest.

    Returns every run's centres and cost, and the labels of the runs that finished last.
    """
    n_runs, k, d = starts.shape
    centres, sums, costs = starts.copy(), np.zeros((n_runs, k, d + 1)), np.zeros(n_runs)
    labels = backend.xp.full((n_runs, cloud.coordinates.shape[1]), -1, np.int32)
    active = np.arange(n_runs)
    for _ in range(_MOST_STEPS):
        before = centres[active]
        gains, cost = map(comm.allreduce, backend.points.reassign(cloud, before, labels))
        sums[active] = held = sums[active] + gains
        mass = held[..., d:]
        # An emptied cluster's weight is rounding error. Its centre waits where it is.
        filled = mass > 1e-13 * mass.sum(axis=1, keepdims=True)
        centres[active] = after = np.divide(held[..., :d], mass, out=before.copy(), where=filled)
        moves = (after - before) ** 2
        saved = (mass * moves).sum(axis=(1, 2))
        costs[active] = np.maximum(cost - saved, 0)
        far = moves.sum(axis=(1, 2)) > _TOLERANCE * variance
        moving = np.flatnonzero(far & (saved > _LEAST_GAIN * cost))
        if not len(moving):
            break
        if len(moving) < len(active):
            active, labels = active[moving], labels[backend.asarray(moving)]
    return centres, costs, labels
