"""Moves large arrays between host and device at the speed of the bus.

The driver copies ordinary memory through one small pinned buffer on one thread. Here several
threads each fill a pinned buffer of their own, and a column that is still being read crosses piece
by piece, behind the reader.
"""

import threading
from collections import deque
from typing import Any

import cupy
import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend, GrowingColumn
from grdpg_gpu.parallel.threads import ordered_map

_PIECE_BYTES = 2**22
_THREADED_FROM_BYTES = 2**23

_local = threading.local()


class DeviceColumn(GrowingColumn):
    """Fills one pinned buffer while the other crosses the bus, on the caller's stream."""

    def __init__(self, backend: Backend, dtype: Any) -> None:
        self._backend, self._dtype = backend, np.dtype(dtype)
        self._pieces: list[Array] = []
        self._filling: Any = None
        self._n_filled = 0
        self._crossing: deque[tuple[Any, Any]] = deque()  # a buffer, and the end of its copy

    def append(self, batch: np.ndarray) -> None:
        if batch.itemsize > self._dtype.itemsize:
            self._send()
            self._dtype = batch.dtype
        while len(batch):
            if self._filling is None:
                self._filling = self._free_buffer()
            room = np.frombuffer(self._filling, self._dtype, self._capacity)[self._n_filled :]
            part, batch = batch[: len(room)], batch[len(room) :]
            room[: len(part)] = part
            self._n_filled += len(part)
            if self._n_filled == self._capacity:
                self._send()

    def take(self) -> Array:
        self._send()
        pieces, self._pieces = self._pieces, []
        with self._backend.working("hold the edges"):
            while self._crossing:  # The pool would lend a buffer again as soon as it is dropped.
                self._oldest_buffer()
            return cupy.concatenate(pieces) if pieces else cupy.empty(0, self._dtype)

    @property
    def _capacity(self) -> int:
        return _PIECE_BYTES // self._dtype.itemsize

    def _free_buffer(self) -> Any:
        if len(self._crossing) == 2:
            return self._oldest_buffer()
        with self._backend.working("hold the edges"):
            return cupy.cuda.alloc_pinned_memory(_PIECE_BYTES)

    def _oldest_buffer(self) -> Any:
        buffer, copied = self._crossing.popleft()
        if not copied.done:
            copied.synchronize()
        return buffer

    def _send(self) -> None:
        if not self._n_filled:
            return
        with self._backend.working("hold the edges"):
            stream, piece = cupy.cuda.get_current_stream(), cupy.empty(self._n_filled, self._dtype)
            piece.set(np.frombuffer(self._filling, self._dtype, self._n_filled), stream=stream)
            self._crossing.append((self._filling, stream.record()))
        self._pieces.append(piece)
        self._filling, self._n_filled = None, 0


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
