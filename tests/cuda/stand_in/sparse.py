"""``cupyx.scipy.sparse``: three formats, and their product with a dense array."""

import numpy as np
import scipy.sparse

from tests.cuda.stand_in.array import ndarray, unwrap, wrap
from tests.cuda.stand_in.functions import asarray
from tests.cuda.stand_in.real import Module, cupyx, like

real = cupyx.scipy.sparse


class spmatrix:
    ndim = 2

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        build = getattr(scipy.sparse, type(self).__name__)
        if isinstance(arg1, spmatrix):
            matrix = build(arg1._scipy(), shape, dtype, copy)
        elif scipy.sparse.issparse(arg1):
            matrix = build(arg1, shape, dtype)
        else:
            matrix = build(unwrap(arg1), shape, dtype, copy)
        if matrix.dtype.kind not in "bfc":
            raise ValueError("Only bool, float32, float64, complex64 and complex128 are supported")
        self.shape = matrix.shape
        for name in self._arrays:
            setattr(
                self,
                name,
                (asarray if scipy.sparse.issparse(arg1) else wrap)(getattr(matrix, name)),
            )

    dtype = property(lambda self: self.data.dtype)
    nnz = property(lambda self: self.data.size)
    device = property(lambda self: self.data.device)

    def _scipy(self, fetch=unwrap):
        data, *where = (fetch(getattr(self, name)) for name in self._arrays)
        parts = (data, tuple(where)) if self.format == "coo" else (data, *where)
        return getattr(scipy.sparse, type(self).__name__)(parts, self.shape)

    def get(self, stream=None):
        return self._scipy(ndarray.get)

    def tocsr(self, copy=False):
        return self if self.format == "csr" and not copy else csr_matrix(self, copy=True)

    def tocoo(self, copy=False):
        return self if self.format == "coo" and not copy else coo_matrix(self, copy=True)

    def toarray(self, order=None, out=None):
        return wrap(self._scipy().toarray(order))

    def __matmul__(self, other):
        if not isinstance(other, ndarray):
            raise TypeError(f"Unsupported type {type(other)}")
        return wrap(np.asfortranarray(self._scipy() @ unwrap(other)))


@like(real.csr_matrix)
class csr_matrix(spmatrix):
    __module__ = "cupyx.scipy.sparse._csr"
    _arrays = ("data", "indices", "indptr")
    format = "csr"


@like(real.csc_matrix)
class csc_matrix(spmatrix):
    __module__ = "cupyx.scipy.sparse._csc"
    _arrays = ("data", "indices", "indptr")
    format = "csc"


@like(real.coo_matrix)
class coo_matrix(spmatrix):
    __module__ = "cupyx.scipy.sparse._coo"
    _arrays = ("data", "row", "col")
    format = "coo"


sparse = Module(
    real,
    spmatrix=like(real.csr_matrix)(spmatrix),
    csr_matrix=csr_matrix,
    csc_matrix=csc_matrix,
    coo_matrix=coo_matrix,
    issparse=lambda x: isinstance(x, spmatrix),
)
