"""A device array: NumPy does the work, under CuPy's rules."""

import operator
from types import SimpleNamespace

import numpy as np

from tests.cuda.stand_in.machine import machine
from tests.cuda.stand_in.real import checked, like
from tests.cuda.stand_in.real import cupy as real
from tests.cuda.stand_in.runtime import Device

MAX_HOST_INDEX = 4096
"""CuPy copies a host index array to the device unasked. A longer one is taken for a mistake."""

WAITING = {"argwhere", "bincount", "compress", "delete", "extract", "flatnonzero", "histogram"}
WAITING |= {"nonzero", "unique", "intersect1d", "setdiff1d", "union1d"}
"""Their result's size depends on the data, so the host waits for it."""


def wrap(result):
    if isinstance(result, np.ndarray | np.generic):
        return ndarray(np.asarray(result))
    if isinstance(result, tuple | list):
        return (list if isinstance(result, list) else tuple)(map(wrap, result))
    return result


def unwrap(value):
    if isinstance(value, ndarray):
        if value._device != machine.thread.device:
            raise ValueError(
                f"an array of device {value._device} is used on {machine.thread.device}"
            )
        return value._data
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array among device arrays")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    return value


def operand(value):
    """What elementwise operations take: a device array or a scalar."""
    if not isinstance(value, ndarray | np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"Unsupported type {type(value)}")
    return unwrap(value)


def apply(function, *arguments, **keywords):
    """Call a NumPy function on device arrays. A GPU gives no floating-point warnings."""
    with np.errstate(all="ignore"):
        result = function(*unwrap(arguments), **{k: unwrap(v) for k, v in keywords.items()})
    return wrap(result) if keywords.get("out") is None else keywords["out"]


def index(key):
    if isinstance(key, tuple):
        return tuple(map(index, key))
    if isinstance(key, slice):
        ends = (key.start, key.stop, key.step)
        return slice(*(int(end) if isinstance(end, ndarray) else end for end in ends))
    if isinstance(key, np.ndarray | list):
        if np.size(key) > MAX_HOST_INDEX:
            raise TypeError(f"implicit transfer of a host index of {np.size(key)} elements")
        machine.tally.uploads.append(np.asarray(key).nbytes)
        return key
    if isinstance(key, ndarray) and key.dtype == bool:
        machine.synchronise()
    return unwrap(key)


@like(real.ndarray)
class ndarray:
    __slots__ = ("__weakref__", "_data", "_device")
    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, data):
        if data.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {data.dtype}")
        machine.hold(data)
        self._data, self._device = data, machine.thread.device

    T = property(lambda self: wrap(self._data.T))
    mT = property(lambda self: wrap(self._data.mT))
    real = property(lambda self: wrap(self._data.real))
    imag = property(lambda self: wrap(self._data.imag))
    base = property(lambda self: wrap(self._data.base))
    device = property(lambda self: Device(self._device))

    @property
    def data(self):
        return SimpleNamespace(ptr=self._data.ctypes.data)

    @property
    def flags(self):
        flags = self._data.flags
        return SimpleNamespace(
            c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous, owndata=flags.owndata
        )

    @property
    def __cuda_array_interface__(self):
        return self._data.__array_interface__ | {"_owner": self}

    def get(self, stream=None, order="C", out=None, blocking=True):
        if blocking:
            machine.synchronise()
        machine.tally.downloads.append(self.nbytes)
        if out is None:
            return np.array(self._data, order=order)
        _copy_exactly(out, self._data)
        return out

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        _copy_exactly(self._data, arr)
        machine.tally.uploads.append(self.nbytes)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        if casting is not None or subok is not None:
            raise TypeError("casting and subok are not supported yet")
        result = apply(np.ndarray.astype, self, dtype, order, copy=copy)
        return self if result._data is self._data else result

    def sort(self, axis=-1, kind=None):
        if not self._data.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        unwrap(self).sort(axis, _stable(kind))

    def argsort(self, axis=-1, kind=None):
        return wrap(unwrap(self).argsort(axis, _stable(kind)))

    def argpartition(self, kth, axis=-1):
        return wrap(unwrap(self).argpartition(kth if isinstance(kth, int) else list(kth), axis))

    def repeat(self, repeats, axis=None):
        if isinstance(repeats, ndarray):
            machine.synchronise()
        return apply(np.repeat, self, repeats, axis)

    def __getitem__(self, key):
        if np.isscalar(result := unwrap(self)[key := index(key)]):  # CuPy gives a view of it
            result = self._data[(*key, ...) if isinstance(key, tuple) else (key, ...)]
        return wrap(result)

    def __setitem__(self, key, value):
        data, key, value = unwrap(self), index(key), operand(value)
        if np.may_share_memory(data, value):
            _check_overlap(data[key], value)
        data[key] = value

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return f"cupy.{self._data!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        from tests.cuda.stand_in import cupy

        if "out" in keywords:
            (keywords["out"],) = keywords["out"]
        function = getattr(cupy, ufunc.__name__)
        return (function if method == "__call__" else getattr(function, method))(
            *inputs, **keywords
        )

    def __array_function__(self, function, types, arguments, keywords):
        from tests.cuda.stand_in import cupy

        module = cupy.linalg if function.__module__ == "numpy.linalg" else cupy
        if any(kind is not ndarray for kind in types) or not hasattr(module, function.__name__):
            return NotImplemented
        return getattr(module, function.__name__)(*arguments, **keywords)


def _check_overlap(target, source):
    """Between like contiguous arrays CuPy calls memcpy, where NumPy would copy the source first."""
    alike = (target.shape, target.strides) == (source.shape, source.strides)
    shifted = np.may_share_memory(target, source) and target.ctypes.data != source.ctypes.data
    if alike and target.flags.c_contiguous and shifted:
        raise TypeError("the source of a copy overlaps its target")


def _stable(kind):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return "stable"


def _copy_exactly(target, source):
    if target.dtype != source.dtype:
        raise TypeError(f"{source.dtype} array cannot be copied to {target.dtype} array")
    if target.shape != source.shape:
        raise ValueError(f"Shape mismatch: {source.shape} to {target.shape}")
    if not target.flags.forc:
        raise RuntimeError("Cannot copy to a non-contiguous array")
    target[...] = source


def _method(name):
    def method(self, *arguments, **keywords):
        if name in WAITING:
            machine.synchronise()
        return apply(getattr(np.ndarray, name), self, *arguments, **keywords)

    method.__name__ = name
    return checked(getattr(real.ndarray, name), method)


def _operator(function, reflected=False):
    def method(*operands):
        values = [operand(value) for value in (operands[::-1] if reflected else operands)]
        with np.errstate(all="ignore"):
            return wrap(function(*values))

    return method


for _name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_data.{_name}")))
for _name in dir(real.ndarray):
    if _name[0] != "_" and _name not in vars(ndarray) and callable(vars(np.ndarray).get(_name)):
        setattr(ndarray, _name, _method(_name))
for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(ndarray, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(ndarray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "abs", "neg", "pos", "invert"):
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, _name)))
ndarray.__divmod__ = _operator(divmod)
