"""The one pool of threads.

Plain threads running ``nogil`` kernels sleep when idle, so they share a busy machine well, and
they are safe beside other threads and after ``fork``.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from grdpg_gpu.errors import InputError

_WAKING_NS = 3e5  # Less work than this is done before another thread could help.
_n_sharing = 1


def cores() -> set[int]:
    """Those that this process may use."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def divide_cores(n_processes: int) -> None:
    """Take only a part of the cores, because this many processes of the job run on them."""
    global _n_sharing
    _n_sharing = n_processes
    n_threads.cache_clear()


@cache
def n_threads() -> int:
    """``GRDPG_THREADS``, or else this process's number of cores."""
    asked = os.environ.get("GRDPG_THREADS")
    if not asked:
        return max(1, len(cores()) // _n_sharing)
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"GRDPG_THREADS must be a whole number from 1, not {asked!r}.")
    return int(asked)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), thread_name_prefix="grdpg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(kernel: Callable[..., None], n_tasks: int, *arguments: Any, work: float = np.inf) -> None:
    """Run ``kernel(queue, *arguments)`` on several threads, until all its tasks are done.

    The kernel loops with ``for task in tasks(queue)``. A task writes only its own part of the
    output, so the result does not depend on which thread took it. ``work`` is a rough time on one
    thread, in nanoseconds.
    """
    queue = np.array([0, n_tasks], np.int64)
    n_helpers = int(min(n_threads() - 1, n_tasks - 1, work / _WAKING_NS))
    helpers = [_pool().submit(kernel, queue, *arguments) for _ in range(n_helpers)]
    try:
        kernel(queue, *arguments)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def ordered_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map on the pool, a few items ahead of the consumer."""
    pending: deque[Future[Any]] = deque()
    for item in items:
        pending.append(_pool().submit(function, item))
        if len(pending) > 2 * n_threads():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _BlasLimit:
    """BLAS's own threads spin beside ours. The limit is process-wide, so holders are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._controller: ThreadpoolController | None = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._n_holders:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if not self._n_holders:
                    self._limit.restore_original_limits()


single_threaded_blas = _BlasLimit()
