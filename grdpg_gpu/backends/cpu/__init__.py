"""The CPU backends: plain NumPy and SciPy in ``plain``, Numba on threads in ``threaded``."""
