"""The pretended machine: what it has, and a tally of what it was asked to do."""

import threading
import weakref
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.cuda.stand_in.real import cupy as real


@dataclass
class Tally:
    n_synchronisations: int = 0
    uploads: list[int] = field(default_factory=list)  # bytes of each
    downloads: list[int] = field(default_factory=list)
    launches: Counter = field(default_factory=Counter)
    peak_bytes: int = 0
    streams: set = field(default_factory=set)  # the handles of those that ran a kernel
    allocators: set = field(default_factory=set)  # None is CuPy's default
    stream_waits: list = field(default_factory=list)  # which waited, and for which


class _Thread(threading.local):
    device = 0
    stream = None  # the null stream
    allocator = None  # the machine's


@dataclass
class Machine:
    """Tests change these fields with ``monkeypatch``."""

    n_devices: int = 1
    driver_version: int = 13000  # 0 if there is no driver
    memory_bytes: int = 80 << 30
    reverse_threads: bool = False
    allocator: object = None  # CuPy's pool
    used_bytes: int = 0
    tally: Tally = field(default_factory=Tally)
    thread: _Thread = field(default_factory=_Thread)
    _blocks: set[int] = field(default_factory=set)

    def start_tally(self):
        self.tally = Tally(peak_bytes=self.used_bytes)
        return self.tally

    def check(self):
        """Fail as any call of the CUDA runtime would."""
        if self.driver_version < 13000:
            raise real.cuda.runtime.CUDARuntimeError(35)  # cudaErrorInsufficientDriver
        if not self.n_devices:
            raise real.cuda.runtime.CUDARuntimeError(100)  # cudaErrorNoDevice

    def synchronise(self):
        self.check()
        self.tally.n_synchronisations += 1

    def hold(self, array):
        """Count the memory behind ``array`` for as long as it lives."""
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) in self._blocks:
            return
        self.check()
        if self.used_bytes + array.nbytes > self.memory_bytes:
            raise real.cuda.memory.OutOfMemoryError(array.nbytes, self.used_bytes, 0)
        self.tally.allocators.add(self.thread.allocator or self.allocator)
        self._blocks.add(id(array))
        self.used_bytes += array.nbytes
        self.tally.peak_bytes = max(self.tally.peak_bytes, self.used_bytes)
        weakref.finalize(array, self._release, id(array), array.nbytes)

    def _release(self, block, n_bytes):
        self._blocks.remove(block)
        self.used_bytes -= n_bytes


machine = Machine()
