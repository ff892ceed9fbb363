"""``cupy.RawModule``: the kernel's own text runs on the host, once its arguments are checked."""

import re

import numpy as np

from tests.cuda import host
from tests.cuda.instances import LISTED, kernels
from tests.cuda.stand_in.array import ndarray, unwrap
from tests.cuda.stand_in.machine import machine
from tests.cuda.stand_in.real import cupy as real
from tests.cuda.stand_in.real import like
from tests.cuda.stand_in.runtime import cuda

_PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64}
# Signed and unsigned integers pass for each other.
_C_TYPES = {"float": "f4", "double": "f8", "bool": "b1", "char": "i1", "short": "i2"}
_C_TYPES |= {"long": "i8", "int": "i4", "unsigned": "i4"}


def _fits(dtype, c_type):
    """Whether ``dtype`` is the number in ``c_type``: ``float`` in ``const Pack<float, 4>*``."""
    words = set(re.findall("[a-zA-Z]+", c_type))
    wanted = next((code for word, code in _C_TYPES.items() if word in words), None)
    return wanted in (None, f"{dtype.kind.replace('u', 'i')}{dtype.itemsize}")


def _value(argument, parameter):
    """The bytes that CuPy would pass. It checks nothing: any mismatch would run on as garbage."""
    is_pointer = "*" in parameter.type
    if argument is None:
        if not is_pointer:
            raise TypeError("given None, which arrives as a null pointer")
        return np.array(0, np.uintp)
    if isinstance(argument, ndarray):
        if not argument.flags.c_contiguous:
            raise TypeError("the array is not C-contiguous")
        if not is_pointer or not _fits(argument.dtype, parameter.type):
            raise TypeError(f"given an array of {argument.dtype}")
        return np.array(unwrap(argument).ctypes.data if argument.size else 0, np.uintp)
    if isinstance(argument, np.ndarray) and not (argument.dtype.names and argument.size == 1):
        raise TypeError("given a host array")
    value = np.array(argument, _PYTHON_TYPES.get(type(argument)))
    fits = (
        value.dtype.kind in "iu" and value == 0
        if is_pointer
        else _fits(value.dtype, parameter.type)
    )
    if not fits or value.nbytes != parameter.n_bytes:
        raise TypeError(f"given {argument!r}, which arrives as {value.dtype}")
    return value


@like(real.RawKernel)
class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name, self._kernel = code, name, None

    def compile(self, log_stream=None):
        machine.check()
        self._kernel = self._kernel or host.Kernel(self._code, self._name)

    def __call__(self, grid, block, args, *, stream=None):
        self.compile()
        (n_blocks,), (n_threads,) = grid, block
        parameters, values = self._kernel.parameters, []
        if not isinstance(args, tuple) or len(args) != len(parameters):
            raise TypeError(f"{self._name} takes a tuple of {len(parameters)}, not {len(args)}")
        for position, (argument, parameter) in enumerate(zip(args, parameters, strict=True)):
            try:
                values.append(_value(argument, parameter))
            except (TypeError, OverflowError) as error:
                where = f"{self._name}, argument {position} ({parameter.type})"
                raise TypeError(f"{where}: {error}") from None
        machine.tally.streams.add((stream or cuda.get_current_stream()).ptr)
        machine.tally.launches[self._name] += 1
        self._kernel.run(n_blocks, n_threads, values, reverse=machine.reverse_threads)


@like(real.RawModule)
class RawModule:
    def __init__(self, code, *, options=(), name_expressions=None):
        if not isinstance(options, tuple):
            raise TypeError("Argument 'options' has incorrect type (expected tuple)")
        self._code, self._names = code, name_expressions or ()

    def get_function(self, name):
        if name not in self._names and 'extern "C"' not in self._code:
            raise real.cuda.driver.CUDADriverError(500)  # CUDA_ERROR_NOT_FOUND
        if name not in LISTED and kernels([name]) <= kernels(LISTED):
            raise LookupError(f"{name} is not listed in tests/cuda/instances.py")
        kernel = RawKernel(self._code, name)
        kernel.compile()
        return kernel
