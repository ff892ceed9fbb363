"""Random numbers as hashes of their position, so that any split of the work draws the same ones.

These functions take uint64 NumPy arrays, and Numba compiles them for scalars.
``kernels/common.cuh`` has their twins.
"""

from typing import Any

import numpy as np


def mix(x: Any) -> Any:
    """Scramble 64 bits one-to-one (the SplitMix64 finaliser)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def pair(high: Any, low: Any) -> Any:
    return (high << np.uint64(32)) | low


def uniform(bits: Any) -> Any:
    """Map a hash to an odd multiple of 2⁻²³ in (−1, 1), which float32 holds exactly."""
    return ((bits >> np.uint64(40)) | np.uint64(1)) * 2.0**-23 - 1.0


def stream_key(*numbers: int) -> int:
    """Derive an independent 64-bit key from a seed and the numbers that name a use of it."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])
