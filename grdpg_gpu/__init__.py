"""Signed spectral embedding and clustering of large graphs, on GPUs and CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grdpg_gpu.errors import BackendError, ConvergenceError, GrdpgError, InputError, OutOfMemoryError

if TYPE_CHECKING:
    from grdpg_gpu.embedding import Embedding as Embedding
    from grdpg_gpu.embedding import embed as embed
    from grdpg_gpu.graph import Graph as Graph
    from grdpg_gpu.inference.clusters import Clustering as Clustering
    from grdpg_gpu.inference.clusters import cluster as cluster
    from grdpg_gpu.readers import read_graph as read_graph

__version__ = "0.1.0"

# Each is imported on first use, so that the command starts quickly.
_HOMES = {
    "Clustering": "inference.clusters",
    "Embedding": "embedding",
    "Graph": "graph",
    "cluster": "inference.clusters",
    "embed": "embedding",
    "read_graph": "readers",
}

__all__ = ["BackendError", "ConvergenceError", "GrdpgError", "InputError", "OutOfMemoryError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
