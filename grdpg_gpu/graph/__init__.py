"""Node names and a sparse adjacency on one backend."""

from grdpg_gpu.backends.assembly import MAX_NODES
from grdpg_gpu.graph.graph import Graph

__all__ = ["MAX_NODES", "Graph"]
