"""The functions of ``cupy`` and ``cupy.linalg``."""

import inspect

import numpy as np

from tests.cuda.stand_in.array import WAITING, apply, index, ndarray, operand, unwrap, wrap
from tests.cuda.stand_in.machine import machine
from tests.cuda.stand_in.real import checked
from tests.cuda.stand_in.real import cupy as real
from tests.cuda.stand_in.runtime import cuda

_CREATORS = {"arange", "eye", "full", "identity", "indices", "linspace", "ones", "tri", "zeros"}
_CREATORS |= {"tril_indices", "triu_indices"}
_JOINERS = {"column_stack", "concatenate", "hstack", "stack", "vstack"}
_HOST_ANSWERS = {"may_share_memory", "shares_memory", "ndim", "shape", "size", "result_type"}
_UFUNC_METHODS = {
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}
_atomics = np.random.default_rng(0)
"""Atomic additions land in a different order each time, as on a GPU."""


class ufunc:
    def __init__(self, function):
        self._function, self.__name__ = function, function.__name__

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        for value in operands:
            operand(value)
        return apply(self._function, *operands, out=out, dtype=dtype, casting=casting)

    def _method(self, name):
        if self.__name__ not in _UFUNC_METHODS[name]:
            raise NotImplementedError(f"`cupy_{self.__name__}.{name}` is not supported yet")
        return getattr(self._function, name)

    def outer(self, a, b):
        return apply(self._function.outer, a, b)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        return apply(self._method("reduce"), array, axis, dtype, out=out, keepdims=keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        return apply(self._method("accumulate"), array, axis, dtype, out=out)

    def reduceat(self, array, indices, axis=0, dtype=None, out=None):
        return apply(self._method("reduceat"), array, indices, axis, dtype, out=out)

    def at(self, a, indices, b):
        if a.dtype.itemsize < 4:
            raise TypeError(f"cupy_{self.__name__}.at does not support {a.dtype}")
        targets = np.arange(a.size).reshape(a.shape)[index(indices)]
        order = _atomics.permutation(targets.size)
        values = np.broadcast_to(operand(b), targets.shape).ravel()[order]
        self._method("at")(unwrap(a), np.unravel_index(targets.ravel()[order], a.shape), values)


def _on_device(value):
    if isinstance(value, tuple | list):
        return bool(value) and all(map(_on_device, value))
    return isinstance(value, ndarray)


def _through_numpy(name, function):
    def call(*arguments, **keywords):
        if name in _CREATORS:
            if any(map(_on_device, arguments[:1])):
                raise TypeError(f"cupy.{name}: a size must be a host integer")
        elif name != "result_type":
            first = arguments[name == "einsum"]
            if not (
                _on_device(first) if name in _JOINERS | {"ix_"} else isinstance(first, ndarray)
            ):
                raise TypeError(f"cupy.{name}: unsupported type {type(first)}")
        if name in WAITING or (name == "where" and len(arguments) == 1):
            machine.synchronise()
        result = apply(function, *arguments, **keywords)
        scalar = isinstance(result, int | float) and name not in _HOST_ANSWERS
        return wrap(np.asarray(result)) if scalar else result

    call.__name__ = name
    return call


def fallback(numpy_module, cupy_module):
    """Find a name of CuPy's in NumPy."""

    def find(name):
        ours, theirs = getattr(numpy_module, name, None), getattr(cupy_module, name)
        if ours is None or ours is theirs or not callable(theirs):
            return None if inspect.ismodule(theirs) else theirs if ours is theirs else ours
        if isinstance(ours, np.ufunc):
            return ufunc(ours)
        return checked(theirs, _through_numpy(name, ours))

    return find


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    source = getattr(obj, "__cuda_array_interface__", {}).get("_owner", obj)
    if _on_device(source):
        data = source._data if isinstance(source, ndarray) else unwrap(source)
        if getattr(source, "_device", machine.thread.device) != machine.thread.device:
            copy = True
        result = np.array(data, dtype, copy=copy or None, order=order, ndmin=ndmin)
        return source if result is data else wrap(result)
    result = wrap(np.array(source, dtype, order=order, ndmin=ndmin))
    machine.tally.uploads.append(result.nbytes)
    return result


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def from_dlpack(array, *, device=None, copy=None):
    """The capsule of a pretended producer is the device array itself."""
    if array.__dlpack_device__() != (2, machine.thread.device):
        raise BufferError("the array is not on the current device")
    return _device_only(array.__dlpack__(stream=cuda.get_current_stream().ptr or 1))


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        return a.__cuda_array_interface__["_owner"].get(stream, order, out, blocking)
    return np.asarray(a, order=order)


def _poisoned(data):
    """Fresh device memory holds anything: here NaN, or a number too large for any index."""
    data[...] = np.iinfo(data.dtype).max // 3 * 2 if data.dtype.kind in "iu" else np.nan
    return wrap(data)


def empty(shape, dtype=float, order="C"):
    return _poisoned(np.empty(shape, dtype, order))


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    return _poisoned(np.empty_like(unwrap(prototype), dtype, order, shape=shape))


def bincount(x, weights=None, minlength=None):
    machine.synchronise()
    machine.synchronise()  # for the smallest value, and for the largest
    if weights is None:
        return apply(np.bincount, x, minlength=minlength or 0)
    order = _atomics.permutation(len(x))
    return wrap(np.bincount(unwrap(x)[order], unwrap(weights)[order], minlength or 0))


def searchsorted(a, v, side="left", sorter=None):
    if not isinstance(a, ndarray) or not isinstance(v, ndarray | int | float | complex):
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    return apply(np.searchsorted, a, v, side, sorter)


def sort(a, axis=-1, kind=None):
    result = asarray(_device_only(a)).flatten() if axis is None else _device_only(a).copy()
    result.sort(-1 if axis is None else axis, kind)
    return result


def _device_only(value):
    if not isinstance(value, ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def get_array_module(*arguments):
    from tests.cuda.stand_in import cupy

    return cupy if any(isinstance(value, ndarray) for value in arguments) else np


OWN = {
    function.__name__: function
    for function in (array, asarray, asnumpy, empty, empty_like, bincount, searchsorted, sort)
} | {
    "argsort": lambda a, axis=-1, kind=None: _device_only(a).argsort(axis, kind),
    "argpartition": lambda a, kth, axis=-1: _device_only(a).argpartition(kth, axis),
    "repeat": lambda a, repeats, axis=None: _device_only(a).repeat(repeats, axis),
    "from_dlpack": from_dlpack,
    "get_array_module": get_array_module,
    "__version__": real.__version__,
}
