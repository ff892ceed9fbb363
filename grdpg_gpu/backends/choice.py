"""Turns ``backend="auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:1"`` into a backend."""

import logging
import os
import re
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.cpu.plain import PlainBackend
from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.backends.tasks import gpu_ends_sooner
from grdpg_gpu.errors import BackendError, InputError, OutOfMemoryError

# Starting Numba costs about half a second. Under this many matrix entries, the whole job takes less
# than that without it, and has too little work for a GPU.
THREADED_FROM = 100_000
_DEVICE_BYTES_PER_ENTRY = 12  # at the peak of building an unweighted graph

_starting: dict[int, threading.Thread] = {}


def is_on_device(array: Any) -> bool:
    """Whether this is a CuPy array or a cupyx sparse matrix."""
    return type(array).__module__.partition(".")[0] in ("cupy", "cupyx")


def get_backend(
    choice: str | Backend, n_entries: int = 0, *, data: Any = None, comm: Communicator = SOLO
) -> Backend:
    """Pick the backend for a job on ``n_entries`` entries. ``data`` on a GPU stays there."""
    if isinstance(choice, Backend):
        return choice
    if (device := _named_device(choice)) is not None:
        return _cuda(device)
    if choice != "cpu" and is_on_device(data):
        return _cuda(data.device.id)
    if choice == "cuda":
        return _cuda(_own_device(comm))
    if choice == "auto" and n_entries >= THREADED_FROM:
        share = n_entries // comm.size
        if all(comm.allgather(gpu_ends_sooner(choice, share, started=probe.has_started()))):
            device = _own_device(comm)
            if all(comm.allgather(_can_hold(device, share))):
                return _cuda(device)
    return _cpu(n_entries >= THREADED_FROM, choice == "auto")


def start_backend(choice: str | Backend, comm: Communicator = SOLO) -> None:
    """Begin to start a GPU that is asked for by name, so that it is ready when the input is.

    A choice that plainly cannot work fails at once.
    """
    if isinstance(choice, str) and choice.startswith("cuda") and probe.gpu_is_present():
        device = _named_device(choice)
        _start(_own_device(comm) if device is None else device)
    else:
        get_backend(choice, comm=comm)


class PendingBackend:
    """The choice of a backend for input that is still being read, while CUDA starts beside it."""

    def __init__(self, choice: str | Backend, comm: Communicator = SOLO) -> None:
        start_backend(choice, comm)
        self._choice, self._comm = choice, comm
        self._gpu: Backend | None = None
        self._may_take_gpu = comm.size == 1 and getattr(choice, "name", choice) != "cpu"
        self._gpu_is_wanted = choice != "auto"

    def expect(self, n_entries: float, n_read: int) -> Backend | None:
        """Take an estimate of the input's size. Returns a GPU as soon as batches can go to one."""
        if not self._may_take_gpu:
            return self._gpu
        if not self._gpu_is_wanted and n_entries >= THREADED_FROM:
            self._gpu_is_wanted = gpu_ends_sooner(
                self._choice, n_entries, started=probe.has_started(), n_unread=n_entries - n_read
            )
            if self._gpu_is_wanted:
                _start(probe.current_device())
        if self._gpu_is_wanted and not any(map(threading.Thread.is_alive, [*_starting.values()])):
            chosen, self._may_take_gpu = get_backend(self._choice, int(n_entries)), False
            self._gpu = None if chosen.provisional else chosen
        return self._gpu

    def result(self, n_entries: int) -> Backend:
        """The backend, now that the size is known."""
        if self._gpu_is_wanted:
            _await_start()
        return self._gpu or get_backend(self._choice, n_entries, comm=self._comm)


def _named_device(choice: str) -> int | None:
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(choice))
    if not match:
        raise InputError(f"backend must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {choice!r}.")
    return int(match[1]) if match[1] else None


def _own_device(comm: Communicator) -> int:
    return probe.device_in_turn(comm.local_rank) if comm.size > 1 else probe.current_device()


def _start(device: int) -> None:
    if device not in _starting and device not in probe.tested:
        # No daemon: ending the interpreter in the middle of CUDA's start may crash it.
        thread = threading.Thread(target=probe.problem, args=[device], name="grdpg-cuda-start")
        with suppress(RuntimeError):  # No thread starts once the main one has ended.
            thread.start()
            _starting[device] = thread


def _await_start() -> None:
    for thread in [*_starting.values()]:
        thread.join()


def _can_hold(device: int, n_entries: int) -> bool:
    if _reported_problem(device):
        return False
    try:
        with _cuda(device).working("hold the graph", _DEVICE_BYTES_PER_ENTRY * n_entries):
            return True
    except OutOfMemoryError:
        return False


def available_backends() -> list[str]:
    """The backends that work here. A GPU that is present but unusable is reported, once."""
    return ["cpu"] if _reported_problem(probe.current_device()) else ["cpu", "cuda"]


@cache
def _reported_problem(device: int) -> str | None:
    _await_start()
    problem = probe.problem(device)
    if problem and probe.gpu_is_present():
        logging.getLogger("grdpg_gpu").warning("%s Running on the CPU.", problem)
    return problem


@cache
def _cpu(threaded: bool, provisional: bool) -> Backend:
    if not threaded:
        return PlainBackend(provisional=provisional)
    from grdpg_gpu.backends.cpu.threaded import ThreadedBackend

    return ThreadedBackend(provisional=provisional)


@cache
def _cuda(device: int) -> Backend:
    _await_start()
    if problem := probe.problem(device):
        raise BackendError(problem)
    from grdpg_gpu.backends.cuda.backend import CudaBackend

    return CudaBackend(device)


def forget_devices() -> None:
    """A forked child cannot use its parent's GPU."""
    for remembered in (probe.problem, _reported_problem, _cuda):
        remembered.cache_clear()
    probe.tested.clear()
    _starting.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_devices)
