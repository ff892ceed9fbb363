"""The array layer: one protocol, served by the CPU or by a CUDA GPU."""

from grdpg_gpu.backends.choice import available_backends, get_backend, is_on_device
from grdpg_gpu.backends.communicator import SOLO, Communicator, as_communicator
from grdpg_gpu.backends.protocol import Array, Backend, Fused, Layout, Pace, Sparse

__all__ = [
    "SOLO",
    "Array",
    "Backend",
    "Communicator",
    "Fused",
    "Layout",
    "Pace",
    "Sparse",
    "as_communicator",
    "available_backends",
    "get_backend",
    "is_on_device",
]
