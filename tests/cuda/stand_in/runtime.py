"""``cupy.cuda``: devices, streams and memory. Work is done at once, so streams only count."""

import time
from contextlib import contextmanager

import numpy as np

from tests.cuda.stand_in.machine import machine
from tests.cuda.stand_in.real import Module, like
from tests.cuda.stand_in.real import cupy as real

_PROPERTIES = {
    "l2CacheSize": 50 * 2**20,
    "name": b"Stand-in",
    "major": 9,
    "minor": 0,
    "multiProcessorCount": 2,
}
_PROPERTIES |= {"l2CacheSize": 50 << 20, "maxThreadsPerMultiProcessor": 2048}
_ATTRIBUTES = {"MultiProcessorCount": 2, "L2CacheSize": 50 << 20}
_ATTRIBUTES |= {"MaxThreadsPerMultiProcessor": 2048}


def _asking(answer):
    """A call of the runtime that fails where there is no usable device."""

    def call(*arguments, **keywords):
        machine.check()
        return answer()

    return call


def _existing(device):
    machine.check()
    if not 0 <= device < machine.n_devices:
        raise real.cuda.runtime.CUDARuntimeError(101)  # cudaErrorInvalidDevice
    return device


def _set_device(device):
    machine.thread.device = _existing(device)


def _properties(device):
    _existing(device)
    return _PROPERTIES | {"totalGlobalMem": machine.memory_bytes}


_get_device = _asking(lambda: machine.thread.device)
_memory = _asking(lambda: (machine.memory_bytes - machine.used_bytes, machine.memory_bytes))


@like(real.cuda.Device)
class Device:
    def __init__(self, device=None):
        self.id = _get_device() if device is None else int(device)
        self._before = []

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        self._before.append(machine.thread.device)
        return self.use()

    def __exit__(self, *error):
        machine.thread.device = self._before.pop()

    def use(self):
        _set_device(self.id)
        return self

    def synchronize(self):
        machine.synchronise()

    pci_bus_id = property(lambda self: f"0000:{self.id:02x}:00.0")
    mem_info = property(_memory)
    attributes = property(_asking(lambda: _ATTRIBUTES))
    compute_capability = property(_asking(lambda: "90"))


@like(real.cuda.Event)
class Event:
    done = True

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        machine.check()

    def record(self, stream=None):
        self._time, self._stream = time.perf_counter(), stream or cuda.get_current_stream()

    def synchronize(self):
        machine.synchronise()


@like(real.cuda.Stream)
class Stream:
    done = True

    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr, self._before = 0 if null else id(self), []

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def __enter__(self):
        self._before.append(machine.thread.stream)
        return self.use()

    def __exit__(self, *error):
        machine.thread.stream = self._before.pop()

    def use(self):
        machine.thread.stream = self
        return self

    def synchronize(self):
        machine.synchronise()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        machine.tally.stream_waits.append((self.ptr, event._stream.ptr))


Stream.null = Stream(null=True)


@like(real.cuda.MemoryPool)
class MemoryPool:
    def malloc(self, size):
        raise NotImplementedError("the stand-in's arrays are NumPy's")

    def used_bytes(self):
        return machine.used_bytes

    def total_bytes(self):
        return machine.used_bytes

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self, stream=None):
        pass


pool = MemoryPool()
_pool_malloc = pool.malloc


def set_allocator(allocator=None):
    machine.allocator = allocator


@contextmanager
def using_allocator(allocator=None):
    before, machine.thread.allocator = machine.thread.allocator, allocator
    try:
        yield
    finally:
        machine.thread.allocator = before


def empty_pinned(shape, dtype=float, order="C"):
    machine.check()
    return np.empty(shape, dtype, order)


runtime = Module(
    real.cuda.runtime,
    CUDARuntimeError=real.cuda.runtime.CUDARuntimeError,
    getDevice=_get_device,
    setDevice=_set_device,
    getDeviceCount=_asking(lambda: machine.n_devices),
    getDeviceProperties=_properties,
    driverGetVersion=lambda: machine.driver_version,
    runtimeGetVersion=lambda: 13000,
    memGetInfo=_memory,
    deviceSynchronize=lambda: machine.synchronise(),
)
cuda = Module(
    real.cuda,
    Device=Device,
    Event=Event,
    Stream=Stream,
    runtime=runtime,
    memory=Module(real.cuda.memory, OutOfMemoryError=real.cuda.memory.OutOfMemoryError),
    driver=Module(
        real.cuda.driver, CUDADriverError=real.cuda.driver.CUDADriverError, ctxGetCurrent=lambda: 0
    ),
    compiler=Module(real.cuda.compiler, CompileException=real.cuda.compiler.CompileException),
    is_available=lambda: machine.driver_version >= 13000 and machine.n_devices > 0,
    get_current_stream=lambda device_id=-1: machine.thread.stream or Stream.null,
    get_allocator=lambda: machine.thread.allocator or machine.allocator or _pool_malloc,
    set_allocator=set_allocator,
    using_allocator=using_allocator,
    get_elapsed_time=lambda start_event, end_event: 1e3 * (end_event._time - start_event._time),
    alloc_pinned_memory=lambda size: memoryview(empty_pinned(size, np.uint8)),
)
