"""From a graph to an ``Embedding``."""

from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.result import Embedding

__all__ = ["Embedding", "embed"]
