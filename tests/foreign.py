"""Other libraries' arrays, as far as we use them. Each holds NumPy or CuPy arrays."""

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.choice import is_on_device


class Exported:
    """Offers DLPack alone. On a device it suits only the stand-in, whose capsules are arrays."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return (2, self.array.device.id) if is_on_device(self.array) else (1, 0)

    def __dlpack__(self, stream=None, **options):
        self.streams.append(stream)
        return self.array if is_on_device(self.array) else self.array.__dlpack__(**options)


class Interfaced:
    """Offers the CUDA array interface alone, as Numba's arrays do."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class Tensor(Exported):
    """PyTorch's, with a gradient, which forbids exporting it."""

    __module__ = "torch"
    layout = "torch.strided"

    def __init__(self, array, requires_grad=True):
        super().__init__(array)
        self.requires_grad, self.ndim, self.item = requires_grad, array.ndim, array.item

    def detach(self):
        return Tensor(self.array, False)

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("the tensor requires a gradient")
        return super().__dlpack__(**options)


class SparseTensor:
    __module__ = "torch"
    ndim = 2

    def __init__(self, matrix, put):
        """From a SciPy matrix. ``put`` moves an array to the device."""
        self.layout, self.shape = f"torch.sparse_{matrix.format}", matrix.shape
        if matrix.format == "coo":
            parts = {"indices": np.array(matrix.coords)}
        else:
            major, minor = ("row", "col") if matrix.format == "csr" else ("col", "row")
            parts = {f"c{major}_indices": matrix.indptr, f"{minor}_indices": matrix.indices}
        parts = {name: part.astype(np.int64) for name, part in parts.items()}
        for name, part in (parts | {"values": matrix.data}).items():
            setattr(self, name, Tensor(put(part)).detach)
        self.detach = self.coalesce = self.to_sparse_coo = lambda: self
        self.dense_dim = lambda: 0


class Series:
    """cuDF's, from a list in which None is missing."""

    __module__ = "cudf.core.series"
    ndim = 1

    def __init__(self, values, put):
        self._arrow = pa.array(values)
        self.hasnans = self.null_count = self._arrow.null_count
        self.dtype = self._arrow.drop_null().to_numpy(zero_copy_only=False).dtype
        if self.dtype.kind != "O" and not self.hasnans:
            self.array = put(np.asarray(values))

    def to_cupy(self):
        return self.array

    def to_arrow(self):
        return self._arrow


class Frame(dict):
    """cuDF's, from a dictionary of ``Series``."""

    __module__ = "cudf.core.dataframe"
    columns = property(list)

    def head(self, n):
        return Frame({name: Series(x.to_arrow()[:n].to_pylist(), list) for name, x in self.items()})

    def to_arrow(self, preserve_index):
        return pa.table({name: column.to_arrow() for name, column in self.items()})


class Proxy:
    """What ``cudf.pandas`` gives in place of a pandas object."""

    __module__ = "cudf.pandas.fast_slow_proxy"

    def __init__(self, wrapped):
        self._fsproxy_wrapped = wrapped

    def as_cpu_object(self):
        wrapped = self._fsproxy_wrapped
        return wrapped.to_arrow().to_pandas() if isinstance(wrapped, Series) else wrapped
