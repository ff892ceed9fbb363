"""The one pool of threads.

Plain threads running ``nogil`` kernels sleep when idle, so they share a busy machine well, and
they are safe beside other threads and after ``fork``.
"""

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from grdpg_gpu.errors import InputError

_WAKING_NS = 3e5  # Less work than this is done before another thread could help.
_NAME = "grdpg-pool"
_n_sharing = 1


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
        from joblib import cpu_count  # It knows a container's quota, and is slow to import.

        return max(1, cpu_count() // _n_sharing)
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"GRDPG_THREADS must be a whole number from 1, not {asked!r}.")
    return int(asked)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads(), thread_name_prefix=_NAME)


def _submit(function: Callable[..., Any], *arguments: Any) -> Future[Any] | None:
    """None if the caller must do the work, because the main thread's end has closed the pool."""
    try:
        return _pool().submit(function, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return None


def share(kernel: Callable[..., None], n_tasks: int, *arguments: Any, work: float = np.inf) -> None:
    """Run ``kernel(queue, *arguments)`` on several threads, until all its tasks are done.

    The kernel loops with ``for task in tasks(queue)``. A task writes only its own part of the
    output, so the result does not depend on which thread took it. ``work`` is a rough time on one
    thread, in nanoseconds.
    """
    queue = np.array([0, n_tasks], np.int64)
    n_helpers = int(min(n_threads() - 1, n_tasks - 1, work / _WAKING_NS))
    helpers = [_submit(kernel, queue, *arguments) for _ in range(n_helpers)]
    try:
        kernel(queue, *arguments)
    finally:
        for helper in filter(None, helpers):
            if not helper.cancel():
                helper.result()


def ordered_map(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map on the pool, a few items ahead of the consumer."""
    if threading.current_thread().name.startswith(_NAME):  # The pool must not wait for itself.
        yield from map(function, items)
        return
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            if not (future := _submit(function, item)):
                (future := Future()).set_result(function(item))
            pending.append(future)
            del future  # A result is freed as soon as the consumer has done with it.
            if len(pending) > 2 * n_threads():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except Exception:
        for started in [future for future in pending if not future.cancel()]:
            started.exception()
        raise


class _BlasLimit:
    """BLAS's own threads spin beside ours. The limit is process-wide, so holders are counted."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._holds: Counter[int] = Counter()
        self._libraries: Any = None
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        ours = Counter([threading.get_ident()])
        with self.lock:
            self._hold(self._holds + ours)
        try:
            yield
        finally:
            with self.lock:
                self._hold(self._holds - ours)

    def forget_other_threads(self) -> None:
        self.lock = threading.RLock()
        ours = threading.get_ident()
        self._hold(+Counter({ours: self._holds[ours]}))

    def _hold(self, holds: Counter[int]) -> None:
        # From threadpoolctl 3.8, a thread that sets OpenBLAS's limit keeps every other from doing
        # so until it leaves a ``with`` block. The last call to end may be on another thread.
        if holds and not self._holds:
            self._libraries = self._libraries or ThreadpoolController().select(user_api="blas")
            self._limit = self._libraries.limit(limits=1)
            with self._libraries.limit():
                pass
        elif self._holds and not holds:
            with self._limit:
                pass
        self._holds = holds


single_threaded_blas = _BlasLimit()


def _after_fork() -> None:
    """Only the thread that forked is left, and it may be given other cores."""
    _pool.cache_clear()
    n_threads.cache_clear()
    single_threaded_blas.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: single_threaded_blas.lock.acquire(),
        after_in_parent=lambda: single_threaded_blas.lock.release(),
        after_in_child=_after_fork,
    )
