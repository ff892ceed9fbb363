"""Pictures of results. Each draws on the Matplotlib axes ``ax``, or new ones, and returns them."""

from grdpg_gpu.plots.charts import block_matrix, roc, scree
from grdpg_gpu.plots.clouds import coordinates, simplex, tsne

__all__ = ["block_matrix", "coordinates", "roc", "scree", "simplex", "tsne"]
