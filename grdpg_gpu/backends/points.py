"""The step of k-means that each device does in its own way, and its plain NumPy form.

Points arrive as vectors, ``(d, n)``: one coordinate of neighbouring points fills a SIMD register
or a memory transaction, and the eigensolver's output needs no transposition.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array


class PointCloud(NamedTuple):
    """Points ready for k-means."""

    coordinates: Array  # (d, n) float32, each from −1 to 1
    weights: Array | None  # (n,) float32, not negative; None if all are 1
    total_weight: float


class PointOps(ABC):
    chunk_bytes = 1 << 19
    """How large a temporary array should be, where work on points is done a chunk at a time."""

    @abstractmethod
    def reassign(
        self, cloud: PointCloud, centres: np.ndarray, labels: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move each point to its nearest centre, in each of several runs of k-means.

        ``centres`` is ``(runs, k, d)`` on the host. ``labels``, ``(runs, n)`` int32, is updated in
        place; it starts at −1. Returns two float64 arrays on the host: ``(runs, k, d + 1)``, what
        each cluster gained in its weighted sum of points and in its weight, and ``(runs,)``, the
        weighted sum of squared distances. Few points move after the first step, so gains cost far
        less than sums.
        """

    def chunks(self, n_points: int, bytes_each: int) -> list[slice]:
        """Cut points into chunks, given the bytes that a temporary array takes for each."""
        size = max(256, self.chunk_bytes // bytes_each)
        return [slice(start, start + size) for start in range(0, n_points, size)]


def grouped_centres(centres: np.ndarray, group: int) -> np.ndarray:
    """Arrange centres as ``(runs, groups, d, group)`` float32, padded with ones far away."""
    n_runs, k, d = centres.shape
    padded = np.full((n_runs, k + -k % group, d), 4, np.float32)
    padded[:, :k] = centres
    return np.ascontiguousarray(padded.reshape(n_runs, -1, group, d).swapaxes(2, 3))


class PlainPoints(PointOps):
    def reassign(
        self, cloud: PointCloud, centres: np.ndarray, labels: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        n_runs, k, d = centres.shape
        gains, costs = np.zeros((n_runs, k, d + 1)), np.zeros(n_runs)
        # |x − c|² − |x|² = (x, 1)·(−2c, |c|²), which cancels too much for float32.
        forms = np.dstack([-2 * centres, (centres**2).sum(axis=2)]).reshape(-1, d + 1)
        numbers = np.arange(k, dtype=np.int16)[:, None]
        for chunk in self.chunks(labels.shape[1], 4 * n_runs * k):
            x = cloud.coordinates[:, chunk]
            points = np.vstack([x, np.ones(x.shape[1])])
            weights = points[d] if cloud.weights is None else cloud.weights[chunk]
            scores = (forms @ points).reshape(n_runs, k, -1)
            least = scores.min(axis=1)
            # The first of the nearest. This is several times faster than argmin along a short axis.
            old, new = (
                labels[:, chunk],
                k - ((scores == least[:, None]) * (k - numbers)).max(axis=1),
            )
            costs += np.maximum(least + (points[:d] ** 2).sum(axis=0), 0) @ weights
            moved = np.flatnonzero((old != new).any(axis=0))
            joined, left = ((side[:, None, moved] == numbers).view(np.int8) for side in (new, old))
            changes = (joined - left).reshape(n_runs * k, -1).astype(np.float64)
            gains += (changes @ (points[:, moved] * weights[moved]).T).reshape(gains.shape)
            old[:] = new
        return gains, costs
