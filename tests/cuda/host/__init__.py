"""Compiles CUDA kernels with g++ and runs them on the host.

In a process that has AddressSanitizer's library preloaded, they are built with it and with
UndefinedBehaviorSanitizer. Otherwise only null and misaligned pointers are checked.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / "build" / "host-kernels"
SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")

_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", f"-I{HERE}"]
_KERNEL_FLAGS = ["-fvisibility=hidden", "-fno-strict-aliasing", "-fno-builtin", "-fno-math-errno"]
_SANITIZERS = ["-Og", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
_POINTER_CHECKS = ["-O1", "-fsanitize=alignment,null", "-nostdlib"]
_one_grid_at_a_time = threading.Lock()


class CompileError(Exception):
    pass


class KernelError(Exception):
    """The kernel did something that is undefined on a GPU."""


class Parameter(NamedTuple):
    type: str  # as g++ spells it
    n_bytes: int


def sanitizer_environment():
    """The environment of a process whose kernels run under the sanitizers."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0"
    return os.environ | {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": options}


@cache
def _compiler_environment():
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def _build(text, flags):
    headers = [(HERE / name).read_text() for name in ("scheduler.h", "device.h")]
    digest = hashlib.sha256(repr((text, flags, headers)).encode()).hexdigest()
    library = CACHE / f"{digest[:32]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder, library.name)
            command = ["g++", *_FLAGS, "-o", built, "-x", "c++", "-", "-x", "none", *flags]
            result = subprocess.run(
                command, input=text, text=True, capture_output=True, env=_compiler_environment()
            )
            if result.returncode:
                raise CompileError(result.stderr)
            built.replace(library)
    return library


@cache
def _scheduler(portable):
    flags = ["-O2", "-fcf-protection=none", "-Wl,-Bsymbolic-functions"]
    flags += ["-DPORTABLE_FIBRES"] * portable + ["-DANNOTATE_FIBRES"] * SANITIZED
    path = _build((HERE / "scheduler.cpp").read_text(), flags)
    run = ctypes.CDLL(path).run_grid
    pointer, number = ctypes.c_void_p, ctypes.c_int
    run.argtypes = [pointer, pointer, number, number, ctypes.c_bool, pointer, ctypes.c_size_t]
    run.restype = ctypes.c_char_p
    return path, run


class Kernel:
    """One instance, such as ``f<float,8>``, of a kernel in ``code``."""

    def __init__(self, code, name, *, portable=False):
        self.name = name
        scheduler, self._run = _scheduler(portable)
        code = re.sub(r"__shared__\s+alignas\(", "__shared__ __align__(", code)
        text = f'#include "device.h"\n#line 1 "kernel.cu"\n{code}\nEXPORT_KERNEL({name})\n'
        checks = _SANITIZERS if SANITIZED else _POINTER_CHECKS
        flags = [*_KERNEL_FLAGS, *checks, str(scheduler), "-lm", "-lc", "-lgcc"]
        self._library = ctypes.CDLL(_build(text, flags))
        self.parameters = []

        @ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int)
        def tell(spelling, n_bytes):
            spelled = re.search(r"T = (.*)\]", spelling.decode())[1]
            self.parameters.append(Parameter(spelled, n_bytes))

        self._library.host_describe(tell)
        ends = (ctypes.c_size_t * 2)()
        if not SANITIZED:  # which keeps guard bytes between the arrays
            self._library.host_shared(ends)
        self._shared = ends[0], ends[1] - ends[0]

    def run(self, n_blocks, n_threads, values, *, reverse=False):
        """Run a grid. ``values`` holds one NumPy array per parameter, with its bytes."""
        if not (0 < n_blocks < 2**31 and 0 < n_threads <= 1024 and n_threads % 32 == 0):
            raise KernelError(f"{self.name}: cannot launch {n_blocks} blocks of {n_threads}")
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        entry = self._library.host_entry
        with _one_grid_at_a_time:
            failure = self._run(entry, addresses, n_blocks, n_threads, reverse, *self._shared)
        if failure:
            raise KernelError(f"{self.name}: {failure.decode()}")
