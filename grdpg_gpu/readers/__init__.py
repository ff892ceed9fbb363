"""Make a ``Graph`` or ``Events`` from files, or from another library's object."""

from functools import partial

from grdpg_gpu import _on_first_use

_MODULES = {"as_graph": "inputs"}
__all__ = sorted(_MODULES)
__getattr__ = partial(_on_first_use, __name__, _MODULES)
