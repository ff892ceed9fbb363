"""Moves large arrays between host and device at the speed of the bus.

The driver copies ordinary memory through one small pinned buffer on one thread. Here several
threads each fill a pinned buffer of their own.
"""

import threading
from typing import Any

import cupy
import numpy as np

from grdpg_gpu.backends.cpu.threads import ordered_map
from grdpg_gpu.backends.protocol import Array

_PIECE_BYTES = 2**22
_THREADED_FROM_BYTES = 2**23

_local = threading.local()


def upload(array: np.ndarray, dtype: Any = None) -> Array:
    dtype = np.dtype(dtype or array.dtype).newbyteorder("=")
    out = cupy.empty(array.shape, dtype)
    if array.nbytes >= _THREADED_FROM_BYTES:
        _copy(array.reshape(-1), out.reshape(-1), to_device=True)
    elif array.size:
        out.set(np.array(array, dtype, order="C"))  # far quicker than cupy.asarray
    return out


def download(array: Array) -> np.ndarray:
    if array.nbytes < _THREADED_FROM_BYTES:
        return array.get()
    out = np.empty(array.shape, array.dtype)
    _copy(out.reshape(-1), cupy.ascontiguousarray(array).reshape(-1), to_device=False)
    return out


def _copy(host: np.ndarray, device: Array, *, to_device: bool) -> None:
    step, number = _PIECE_BYTES // device.itemsize, device.device.id

    def move(start: int) -> None:
        with cupy.cuda.Device(number):
            piece = device[start : start + step]
            pinned, stream = _staging(number)
            staged = np.frombuffer(pinned, device.dtype, len(piece))
            if to_device:
                np.copyto(staged, host[start : start + step], casting="unsafe")
                piece.set(staged, stream=stream)
                stream.synchronize()
            else:
                host[start : start + step] = piece.get(stream=stream, out=staged)

    # The other streams must not overtake work that is queued on this memory.
    cupy.cuda.get_current_stream().synchronize()
    for _ in ordered_map(move, range(0, len(host), step)):
        pass


def _staging(device: int) -> tuple[Any, Any]:
    """This thread's buffer and stream."""
    kept = vars(_local).setdefault("staging", {})
    if device not in kept:
        kept[device] = (
            cupy.cuda.alloc_pinned_memory(_PIECE_BYTES),
            cupy.cuda.Stream(non_blocking=True),
        )
    return kept[device]
