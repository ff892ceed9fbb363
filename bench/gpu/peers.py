"""What a careful user would write with CuPy alone."""

from functools import cached_property

import cupy
import cupyx.scipy.sparse as sparse
import numpy as np
from cupyx.scipy.sparse.linalg import LinearOperator, eigsh, svds

# Before CuPy 14.3, ``tol`` bounds all the residuals together, whatever the eigenvalues' size.
RELATIVE_TOL = np.lib.NumpyVersion(cupy.__version__) >= "14.3.0"
_MOST_PRODUCTS = 5000
_SLICE = 2**27


def _csr(values, columns, offsets, shape):
    matrix = sparse.csr_matrix((values, columns, offsets), shape=shape)
    matrix.has_canonical_format = True
    return matrix


def as_cupyx(graph):
    """The graph's adjacency in float32, sharing its indices."""
    rows = graph.adjacency
    values = cupy.ones(rows.n_entries, np.float32) if rows.values is None else rows.values
    return _csr(values.astype(np.float32, copy=False), rows.columns, rows.offsets, rows.shape)


def regularized(adjacency, *, symmetric):
    def scales(matrix):
        degrees = matrix @ cupy.ones(matrix.shape[1], np.float32)
        return 1 / cupy.sqrt(degrees + degrees.mean())

    left = scales(adjacency)
    right = left if symmetric else scales(adjacency.T)
    values, columns, offsets = adjacency.data.copy(), adjacency.indices, adjacency.indptr
    for start in range(0, adjacency.nnz, _SLICE):
        stop = min(start + _SLICE, adjacency.nnz)
        entries = cupy.arange(stop - start, dtype=offsets.dtype) + start
        rows = cupy.searchsorted(offsets, entries, side="right") - 1
        values[start:stop] *= left[rows] * right[columns[start:stop]]
    return _csr(values, columns, offsets, adjacency.shape)


class Problem:
    """A ready-made matrix. Each solver gives values, left vectors, and right vectors or None."""

    def __init__(self, matrix, *, symmetric):
        self.matrix, self.symmetric = matrix, symmetric
        self.solvers = [self.eigsh] if symmetric else [self.eigsh_of_gram, self.svds]

    @cached_property
    def _transposed(self):
        return self.matrix.T.tocsr()

    def eigsh(self, d, **options):
        return *_leading(self.matrix, d, **options), None

    def svds(self, d, ncv, tol, maxiter=_MOST_PRODUCTS):
        left, values, right = svds(self.matrix, d, ncv=ncv, tol=tol, maxiter=maxiter)
        return values, left, right.T

    def eigsh_of_gram(self, d, **options):
        """The method of ``svds``, with the transpose stored, which spares cuSPARSE's atomics."""
        order = 1 if self.matrix.shape[0] >= self.matrix.shape[1] else -1
        tall, wide = (self.matrix, self._transposed)[::order]
        size = tall.shape[1]
        gram = LinearOperator((size, size), matvec=lambda x: wide @ (tall @ x), dtype=np.float32)
        squares, vectors = _leading(gram, d, **options)
        values = cupy.sqrt(abs(squares))
        return values, *(tall @ vectors / values, vectors)[::order]

    def basis_sizes(self, d):
        """The values of ``ncv`` worth trying, the likeliest first."""
        size = min(self.matrix.shape)
        # CuPy 14.2 indexes the basis with 32 bits.
        most = size - 1 if RELATIVE_TOL else min(size - 1, 2**31 // size)
        return list(dict.fromkeys(min(round(d * times), most) for times in (2.5, 2, 4, 1.5, 3, 6)))

    def tolerances(self, residual, smallest):
        """From loose to tight, for a relative residual. The peer is told the least wanted value."""
        if RELATIVE_TOL:
            return [share * residual for share in (1, 0.3, 0.1)]
        size = smallest if self.symmetric else smallest**2
        return [share * residual * size for share in (3, 1, 0.3, 0.1)]

    def true_residual(self, values, left, right):
        """The largest ‖Mv − λu‖ / |λ| for unit vectors, and so for Mᵀu − λv, in float64."""
        matrix = self.matrix
        exact = _csr(matrix.data.astype(np.float64), matrix.indices, matrix.indptr, matrix.shape)
        norms = []
        for axis, value in enumerate(values.tolist()):
            u = _unit(left[:, axis])
            v = u if right is None else _unit(right[:, axis])
            gaps = [exact @ v - value * u] + ([] if right is None else [exact.T @ u - value * v])
            norms += [cupy.linalg.norm(gap) / abs(value) for gap in gaps]
        return float(np.max(cupy.stack(norms).get()))  # NaN if any is


def _unit(vector):
    vector = vector.astype(np.float64)
    return vector / cupy.linalg.norm(vector)


def _leading(matrix, d, ncv, tol, maxiter=_MOST_PRODUCTS):
    start = cupy.random.default_rng(0).random(matrix.shape[0]).astype(np.float32)
    return eigsh(matrix, d, which="LM", v0=start, ncv=ncv, tol=tol, maxiter=maxiter)


def cluster(sources, targets, n_nodes, k, ncv, tol):
    """Regularized spectral clustering: three k-means starts on a sample, then the best on all."""
    ends = (cupy.concatenate([sources, targets]), cupy.concatenate([targets, sources]))
    ones = cupy.ones(len(ends[0]), np.float32)
    adjacency = sparse.coo_matrix((ones, ends), shape=(n_nodes, n_nodes)).tocsr()
    adjacency.data[:] = 1
    values, vectors = _leading(regularized(adjacency, symmetric=True), k, ncv, tol)
    points = cupy.ascontiguousarray(vectors * cupy.sqrt(abs(values)))
    points /= cupy.maximum(cupy.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    random = np.random.default_rng(0)
    sample = cupy.ascontiguousarray(points[:: max(1, n_nodes // 20_000)])
    runs = [_lloyd(sample, _spread_out(sample, k, random)) for _ in range(3)]
    return _lloyd(points, min(runs, key=lambda run: run[0])[1])[2]


def _spread_out(points, k, random):
    """Greedy k-means++."""
    centres = [points[int(random.integers(len(points)))]]
    costs = ((points - centres[0]) ** 2).sum(axis=1)
    for _ in range(k - 1):
        totals = cupy.cumsum(costs)
        tried = points[
            cupy.searchsorted(totals, cupy.asarray(random.random(4), np.float32) * totals[-1])
        ]
        new = cupy.minimum(costs, cupy.maximum(2 - 2 * tried @ points.T, 0))
        best = new.sum(axis=1).argmin()
        centres.append(tried[best])
        costs = new[best]
    return cupy.stack(centres)


def _lloyd(points, centres):
    names = cupy.arange(len(centres))[:, None]
    for _ in range(100):
        costs = (centres**2).sum(axis=1)[:, None] - 2 * centres @ points.T
        labels = costs.argmin(axis=0)
        members = (labels == names).astype(np.float32)
        moved = (
            members @ points / cupy.maximum(members @ cupy.ones((len(points), 1), np.float32), 1)
        )
        shift, centres = float(((moved - centres) ** 2).sum()), moved
        if shift < 1e-5:
            break
    return float(costs.min(axis=0).mean()), centres, labels
