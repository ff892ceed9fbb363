"""Turns ``backend="auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:1"`` into a backend."""

import logging
import os
import re
from functools import cache
from typing import Any

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.cpu.plain import PlainBackend
from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import BackendError, InputError

# Starting Numba costs about half a second, and starting CUDA a second or two. Under these numbers
# of matrix entries, the whole job takes less than that without them.
THREADED_FROM = 100_000
CUDA_FROM = 2_000_000


def is_on_device(array: Any) -> bool:
    """Whether this is a CuPy array or a cupyx sparse matrix."""
    return type(array).__module__.partition(".")[0] in ("cupy", "cupyx")


def get_backend(
    choice: str | Backend, n_entries: int = 0, *, data: Any = None, comm: Communicator = SOLO
) -> Backend:
    """Pick the backend for a job on ``n_entries`` entries. ``data`` on a GPU stays there."""
    if isinstance(choice, Backend):
        return choice
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(choice))
    if not match:
        raise InputError(f"backend must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {choice!r}.")
    if match[1]:
        return _cuda(int(match[1]))
    if choice != "cpu" and is_on_device(data):
        return _cuda(data.device.id)
    if comm.size > 1 and (choice == "cuda" or (choice == "auto" and n_entries >= CUDA_FROM)):
        device = probe.device_in_turn(comm.local_rank)
        if choice == "cuda" or not any(comm.allgather(_reported_problem(device))):
            return _cuda(device)
        choice = "cpu"
    if choice == "cuda":
        return _cuda(probe.current_device())
    if choice == "auto" and n_entries >= CUDA_FROM and "cuda" in available_backends():
        return _cuda(probe.current_device())
    return _threaded() if n_entries >= THREADED_FROM else _plain()


@cache
def available_backends() -> list[str]:
    """The backends that work here. A GPU that is present but unusable is reported, once."""
    return ["cpu"] if _reported_problem(probe.current_device()) else ["cpu", "cuda"]


def _reported_problem(device: int) -> str | None:
    problem = probe.problem(device)
    if problem and probe.gpu_is_present():
        logging.getLogger("grdpg_gpu").warning("%s Running on the CPU.", problem)
    return problem


_plain = cache(PlainBackend)


@cache
def _threaded() -> Backend:
    from grdpg_gpu.backends.cpu.threaded import ThreadedBackend

    return ThreadedBackend()


@cache
def _cuda(device: int) -> Backend:
    if problem := probe.problem(device):
        raise BackendError(problem)
    from grdpg_gpu.backends.cuda.backend import CudaBackend

    return CudaBackend(device)


def forget_devices() -> None:
    """A forked child cannot use its parent's GPU."""
    for remembered in (probe.problem, available_backends, _cuda):
        remembered.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_devices)
