"""The threaded backend's Numba kernels."""
