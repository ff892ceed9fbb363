"""Pictures of results. Each draws on the Matplotlib axes ``ax``, or new ones, and returns them."""

from functools import partial

from grdpg_gpu import _on_first_use

_MODULES = dict.fromkeys(["block_matrix", "roc", "scree"], "charts")
_MODULES |= dict.fromkeys(["coordinates", "simplex", "tsne"], "scatter")
__all__ = sorted(_MODULES)
__getattr__ = partial(_on_first_use, __name__, _MODULES)
