"""Shares a card's streams and memory with the other libraries of the process."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cupy


@contextmanager
def callers_stream(device: int) -> Iterator[None]:
    """Work on CuPy's current stream or, if the caller has selected none there, on PyTorch's."""
    torch = _torch_on_cuda()
    handle = torch.cuda.current_stream(device).cuda_stream if torch else 0
    if not handle or (own := cupy.cuda.get_current_stream()).ptr:
        yield
        return
    theirs = cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    # Inputs and results are CuPy arrays too, so each stream waits for the other. The host does not.
    theirs.wait_event(own.record())
    try:
        with theirs:
            yield
    finally:
        own.wait_event(theirs.record())


@contextmanager
def pooled_memory() -> Iterator[None]:
    """Allocate as the caller does, unless that is RMM without a pool.

    Importing cuDF or cuML selects that, and it waits for the device each time it frees an array.
    """
    if not _is_bare_rmm():
        yield
        return
    pool = cupy.get_default_memory_pool()
    try:
        with cupy.cuda.using_allocator(pool.malloc):
            yield
    finally:
        pool.free_all_blocks()  # RMM could not use them.


def has_room(need_bytes: int) -> bool:
    """False only if there is certainly none. Another library's allocator may have its own store."""
    if getattr(cupy.cuda.get_allocator(), "__self__", None) is not cupy.get_default_memory_pool():
        return True
    if need_bytes > memory()[0] and (torch := _torch_on_cuda()):
        torch.cuda.empty_cache()
    return need_bytes <= memory()[0]


def memory() -> tuple[int, int]:
    """The bytes that CuPy's pool could give out, and those of the whole card."""
    free, total = cupy.cuda.runtime.memGetInfo()
    return free + cupy.get_default_memory_pool().free_bytes(), total


def _is_bare_rmm() -> bool:
    hook = sys.modules.get("rmm.allocators.cupy")
    if not hook or cupy.cuda.get_allocator() is not hook.rmm_cupy_allocator:
        return False
    resources = sys.modules["rmm"].mr
    return isinstance(resources.get_current_device_resource(), resources.CudaMemoryResource)


def _torch_on_cuda() -> Any:
    """PyTorch, if the process has used it on a GPU. Another thread may be importing it."""
    torch = sys.modules.get("torch")
    is_initialized = getattr(getattr(torch, "cuda", None), "is_initialized", None)
    return torch if is_initialized and is_initialized() else None
