"""Views other libraries' arrays as NumPy's or CuPy's, through DLPack or the CUDA array interface.

No such library is imported here: objects are known by what they offer.
"""

from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.errors import InputError

_DLPACK_CUDA = (2, 13)  # device and managed memory


def native(value: Any) -> Any:
    """Return an array or a sparse tensor as NumPy, SciPy, CuPy or cupyx has it, in place.

    A cuDF column that CuPy cannot hold becomes Arrow's. Anything else is returned as it is.
    """
    if is_proxy(value):
        return value.as_cpu_object()
    if is_on_device(value) or isinstance(value, np.ndarray):
        return value
    if isinstance(value, list | tuple) and value and _is_scalar_array(value[0]):
        return [item.item() if _is_scalar_array(item) else item for item in value]
    if _comes_from(value, "jax") and hasattr(value, "nse"):
        raise InputError(
            "JAX's sparse arrays are not read. Give their indices and data to Graph.from_indices."
        )
    if is_tensor(value):
        value = value.detach()
        if str(value.layout) != "torch.strided":
            return _from_sparse_tensor(value)
    if _comes_from(value, "cudf") and getattr(value, "ndim", None) == 1:
        plain = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf"
        return value.to_cupy() if plain and not value.hasnans else value.to_arrow()
    if hasattr(value, "__dlpack_device__") and not _comes_from(value, "pyarrow"):
        return _from_dlpack(value)
    if hasattr(value, "__cuda_array_interface__"):
        return get_backend("cuda").xp.asarray(value)
    return value


def on_host(value: Any) -> Any:
    """As ``native``, but what is on a GPU is copied to the host."""
    value = native(value)
    return value.get() if is_on_device(value) else value


def is_proxy(value: Any) -> bool:
    """Whether this stands for a pandas or NumPy object under ``cudf.pandas``."""
    return hasattr(type(value), "as_cpu_object")


def behind_proxy(value: Any) -> Any:
    """The object that holds a ``cudf.pandas`` proxy's data just now, on the GPU or the host."""
    return value._fsproxy_wrapped if is_proxy(value) else value


def is_tensor(value: Any) -> bool:
    return _comes_from(value, "torch") and hasattr(value, "detach")


def _is_scalar_array(value: Any) -> bool:
    """Whether this is what iterating over a vector of PyTorch, JAX or CuPy gives."""
    is_array = hasattr(value, "__dlpack_device__") and not isinstance(value, np.generic)
    return is_array and getattr(value, "ndim", None) == 0


def _comes_from(value: Any, library: str) -> bool:
    return library in libraries_of(value)


def libraries_of(value: Any) -> set[str]:
    """The packages of an object's class and of its bases."""
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def _from_dlpack(array: Any) -> Any:
    if any(name in str(getattr(array, "dtype", "")) for name in ("bfloat", "float8")):
        array = array.float() if is_tensor(array) else array.astype("float32")  # NumPy lacks them.
    try:
        kind, number = array.__dlpack_device__()
        if kind not in _DLPACK_CUDA:
            return np.from_dlpack(array, device=None if kind == 1 else "cpu")
        backend = get_backend(f"cuda:{number}")
        with backend.working("view the array"):  # The producer makes this stream wait for its own.
            return backend.xp.from_dlpack(array)
    except (BufferError, ValueError) as error:
        raise InputError(
            f"This {type(array).__name__} cannot be shared ({error}). Put it on one device first."
        ) from error


def _from_sparse_tensor(tensor: Any) -> Any:
    if tensor.ndim != 2 or tensor.dense_dim():
        raise InputError(
            f"A sparse tensor must have two dimensions, both sparse; this has shape "
            f"{tuple(tensor.shape)}, and {tensor.sparse_dim()} are sparse."
        )
    layout = str(tensor.layout).removeprefix("torch.sparse_")
    if layout == "csr":
        indices = native(tensor.col_indices()), native(tensor.crow_indices())
    elif layout == "csc":
        indices = native(tensor.row_indices()), native(tensor.ccol_indices())
    else:
        layout, tensor = "coo", tensor.to_sparse_coo().coalesce()
        indices = tuple(native(tensor.indices()))
    values = native(tensor.values())
    backend = get_backend("auto", data=values)
    if is_on_device(values):
        from cupyx.scipy import sparse
    else:
        from scipy import sparse
    with backend.working("view the tensor"):
        # Neither library takes float16, and cupyx takes no integers.
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        parts = (values, indices) if layout == "coo" else (values, *indices)
        try:
            return getattr(sparse, f"{layout}_matrix")(parts, shape=tuple(tensor.shape))
        except ValueError as error:
            raise InputError(f"The sparse tensor is corrupt: {error}.") from None
