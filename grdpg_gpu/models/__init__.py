"""Random graphs with known truth, drawn exactly."""

from grdpg_gpu.models.blocks import sample_mmsbm, sample_sbm
from grdpg_gpu.models.latent import sample_grdpg, sample_hoff, sample_kernel, sample_rdpg
from grdpg_gpu.models.model import Sample

__all__ = [
    "Sample",
    "sample_grdpg",
    "sample_hoff",
    "sample_kernel",
    "sample_mmsbm",
    "sample_rdpg",
    "sample_sbm",
]
