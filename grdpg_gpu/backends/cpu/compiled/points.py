"""The k-means step on threads: each SIMD lane holds one point."""

from typing import Any

import numpy as np
from numba.core import types

from grdpg_gpu.backends.cpu.compiled.jit import (
    REGISTER_BYTES,
    broadcast,
    intrinsic,
    kernel,
    load,
    store,
    tasks,
    zeros,
)
from grdpg_gpu.backends.points import PointCloud, PointOps, grouped_centres
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.parallel.threads import share

_LANES = REGISTER_BYTES // 4
_TILE = 256  # points copied together, so that they stay in the first-level cache
_TASK_WORK = 1 << 21  # multiplications that repay waking a thread
_MOST_PARTS = 64


@intrinsic
def _keep_nearer(typing: Any, best: Any, label: Any, distance: Any, candidate: Any) -> Any:
    """In each lane, ``(distance, candidate)`` if ``distance < best``, else ``(best, label)``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        nearer = builder.fcmp_ordered("<", arguments[2], arguments[0])
        kept = [builder.select(nearer, arguments[i + 2], arguments[i]) for i in (0, 1)]
        return context.make_tuple(builder, signature.return_type, kept)

    return types.UniTuple(best, 2)(best, label, distance, candidate), emit


@kernel
def _reassign(
    queue: Array, cloud: Any, centres: Array, outputs: Any, scratch: Array, part_size: int
) -> None:
    (x, weights), (labels, gains, costs) = cloud, outputs
    d, n = x.shape
    n_parts = costs.shape[1]
    for task in tasks(queue):
        run, part = task // n_parts, task % n_parts
        gain, tile, own = gains[run, part], scratch[task], centres[run]
        zero = zeros(x, None)
        cost = 0.0
        for start in range(part * part_size, min(n, (part + 1) * part_size), _TILE):
            count = min(_TILE, n - start)
            for j in range(d):
                for i in range(0, count - _LANES + 1, _LANES):
                    store(tile, j * _TILE + i, load(x, j * n + start + i, zero))
                for i in range(count - count % _LANES, count):
                    tile[j, i] = x[j, start + i]
            for i in range(0, count, _LANES):
                best, label = broadcast(np.inf, zero), zero
                for group in range(own.shape[0]):
                    a = b = c = e = zero
                    for j in range(d):
                        value = load(tile, j * _TILE + i, zero)
                        gap = value - broadcast(own[group, j, 0], zero)
                        a += gap * gap
                        gap = value - broadcast(own[group, j, 1], zero)
                        b += gap * gap
                        gap = value - broadcast(own[group, j, 2], zero)
                        c += gap * gap
                        gap = value - broadcast(own[group, j, 3], zero)
                        e += gap * gap
                    best, label = _keep_nearer(best, label, a, broadcast(4 * group, zero))
                    best, label = _keep_nearer(best, label, b, broadcast(4 * group + 1, zero))
                    best, label = _keep_nearer(best, label, c, broadcast(4 * group + 2, zero))
                    best, label = _keep_nearer(best, label, e, broadcast(4 * group + 3, zero))
                store(tile, d * _TILE + i, best)
                store(tile, (d + 1) * _TILE + i, label)
            held = labels[run, start:]
            for i in range(count):
                weight = np.float64(weights[start + i]) if len(weights) else 1.0
                cost += weight * tile[d, i]
                old, new = held[i], np.int32(tile[d + 1, i])
                if old != new:
                    held[i] = new
                    gain[new + 1, d] += weight
                    gain[old + 1, d] -= weight
                    for j in range(d):
                        gain[new + 1, j] += weight * tile[j, i]
                        gain[old + 1, j] -= weight * tile[j, i]
        costs[run, part] = cost


class ThreadedPoints(PointOps):
    def reassign(
        self, cloud: PointCloud, centres: np.ndarray, labels: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        (n_runs, k, d), n = centres.shape, labels.shape[1]
        wanted = max(1, min(n * (k + 4) * (d + 4) // _TASK_WORK, _MOST_PARTS // n_runs))
        part_size = (n // (wanted * _TILE) + 1) * _TILE
        n_parts = -(-n // part_size)
        gains = np.zeros((n_runs, n_parts, k + 1, d + 1))  # row 0 is for the label −1
        costs = np.zeros((n_runs, n_parts))
        scratch = np.zeros((costs.size, d + 2, _TILE), np.float32)
        weights = np.empty(0, np.float32) if cloud.weights is None else cloud.weights
        inputs = (cloud.coordinates, weights), grouped_centres(centres, 4)
        share(_reassign, costs.size, *inputs, (labels, gains, costs), scratch, part_size)
        return gains[:, :, 1:].sum(axis=1), costs.sum(axis=1)
