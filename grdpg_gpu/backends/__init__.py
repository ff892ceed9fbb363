"""The array layer: one protocol, served by the CPU or by a CUDA GPU."""

from grdpg_gpu.backends.choice import (
    PendingBackend,
    available_backends,
    get_backend,
    is_on_device,
    start_backend,
)
from grdpg_gpu.backends.communicator import SOLO, Communicator, as_communicator
from grdpg_gpu.backends.protocol import Array, Backend, Fused, Interner, Layout, Pace, Sparse
from grdpg_gpu.backends.tasks import for_task

__all__ = [
    "SOLO",
    "Array",
    "Backend",
    "Communicator",
    "Fused",
    "Interner",
    "Layout",
    "Pace",
    "PendingBackend",
    "Sparse",
    "as_communicator",
    "available_backends",
    "for_task",
    "get_backend",
    "is_on_device",
    "start_backend",
]
