"""Eigenpairs and singular triplets, by subspace iteration and block Lanczos."""

from functools import partial

from grdpg_gpu import _on_first_use

_MODULES = {"Convergence": "solve"}  # Estimators pickled by version 0.2.0 name it here.

__getattr__ = partial(_on_first_use, __name__, _MODULES)
