"""Sums over the low entries of each row of a tile of rates."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import kernel

_LANES = 128  # Separate sums, which the compiler can keep in SIMD registers.


@kernel
def tail_sums(
    tile: np.ndarray,
    activity: np.ndarray,
    appeal: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    """Sum weight × rate in each row: under each of its two ``limits``, and in all.

    A rate is max(tile, 0) + activity × appeal, or 0 where the tile is −∞. All are float32.
    """
    sums, zero = np.empty((3, len(tile)), np.float32), np.float32(0)
    under, up_to, total = np.empty((3, _LANES), np.float32)
    for i in range(len(tile)):
        under[:] = up_to[:] = total[:] = zero
        own, low, high = activity[i], limits[0, i], limits[1, i]
        for start in range(0, len(appeal), _LANES):
            part = slice(start, start + _LANES)
            scores, appeals, sizes = tile[i, part], appeal[part], weights[part]
            for j in range(len(scores)):
                rate = (scores[j] if scores[j] > zero else zero) + own * appeals[j]
                term = rate * sizes[j]
                term = term if scores[j] > np.float32(-np.inf) else zero
                under[j] += term if rate < low else zero
                up_to[j] += term if rate < high else zero
                total[j] += term
        sums[0, i], sums[1, i], sums[2, i] = under.sum(), up_to.sum(), total.sum()
    return sums
