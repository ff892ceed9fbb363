"""The k-means step on the GPU: one launch serves every run."""

import cupy
import numpy as np

from grdpg_gpu.backends.cuda.launch import blocks_for, launch
from grdpg_gpu.backends.points import PointCloud, PointOps, grouped_centres
from grdpg_gpu.backends.protocol import Array

_GROUP = 8  # as in kmeans.cu
_MOST_BLOCKS = 1024  # enough to fill a large GPU; each block clears and empties a table


class CudaPoints(PointOps):
    chunk_bytes = 1 << 28

    def reassign(
        self, cloud: PointCloud, centres: np.ndarray, labels: Array
    ) -> tuple[np.ndarray, np.ndarray]:
        (n_runs, k, d), n = centres.shape, labels.shape[1]
        n_parts = min(blocks_for(n), max(1, _MOST_BLOCKS // n_runs))
        # No gain exceeds the total weight, so this fixed point cannot overflow.
        scale = 2.0 ** (61 - int(np.frexp(cloud.total_weight)[1]))
        # Gains and costs share one array, so that a step waits for one copy.
        n_gains = n_runs * k * (d + 1)
        out = cupy.zeros(n_gains + n_runs * n_parts, np.uint64)
        gains, costs = out[:n_gains], out[n_gains:].view(np.float64)
        points = cloud.coordinates, cloud.weights, cupy.asarray(grouped_centres(centres, _GROUP))
        results, sizes = (labels, gains, costs), (n, d, k, n_parts)
        launch("kmeans.cu", "reassign", (), n_runs * n_parts, *points, *results, *sizes, scale)
        gains, costs = np.split(out.get(), [n_gains])
        return (
            gains.view(np.int64).reshape(n_runs, k, d + 1) / scale,
            costs.view(np.float64).reshape(n_runs, n_parts).sum(axis=1),
        )
