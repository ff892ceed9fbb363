"""A strict stand-in for CuPy, so that the CUDA backend runs where there is no GPU.

It offers a subset of the installed CuPy, and refuses what would fail, or silently copy, on a GPU.
It says nothing about speed, the GPU's rounding, or races between streams or blocks.
"""

import sys

import numpy as np

from tests.cuda.stand_in import functions, raw, real, runtime, sparse
from tests.cuda.stand_in.array import ndarray
from tests.cuda.stand_in.machine import machine
from tests.cuda.stand_in.real import Module

__all__ = ["cupy", "cupyx", "install", "machine"]

cupy = Module(
    real.cupy,
    functions.fallback(np, real.cupy),
    ndarray=ndarray,
    linalg=Module(real.cupy.linalg, functions.fallback(np.linalg, real.cupy.linalg)),
    cuda=runtime.cuda,
    is_available=runtime.cuda.is_available,
    get_default_memory_pool=lambda: runtime.pool,
    get_default_pinned_memory_pool=lambda: runtime.MemoryPool(),
    RawKernel=raw.RawKernel,
    RawModule=raw.RawModule,
    **functions.OWN,
)
cupy.newaxis = real.cupy.newaxis
cupyx = Module(
    real.cupyx,
    empty_pinned=runtime.empty_pinned,
    scipy=Module(real.cupyx.scipy, sparse=sparse.sparse),
)


def _register(path, module):
    sys.modules[path] = module
    for name, member in vars(module).items():
        if isinstance(member, Module):
            _register(f"{path}.{name}", member)


def install():
    """Make ``import cupy`` and ``import cupyx`` give the stand-in."""
    real.cupy.cuda.nvrtc.getVersion()  # loading NVRTC needs the real modules in place
    for name in [name for name in sys.modules if name.split(".")[0] in ("cupy", "cupyx")]:
        del sys.modules[name]
    _register("cupy", cupy)
    _register("cupyx", cupyx)
