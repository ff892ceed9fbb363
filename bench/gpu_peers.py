"""What a careful user would write with CuPy alone."""

import cupy
import cupyx.scipy.sparse as sparse
import numpy as np
from cupyx.scipy.sparse.linalg import eigsh

TOL = 1e-4


def as_cupyx(graph):
    """The graph's adjacency in float32, sharing its indices."""
    rows = graph.adjacency
    ones = cupy.ones(rows.n_entries, np.float32)
    matrix = sparse.csr_matrix((ones, rows.columns, rows.offsets), shape=rows.shape)
    matrix.has_canonical_format = True
    return matrix


def regularized(adjacency):
    degrees = adjacency @ cupy.ones(adjacency.shape[1], np.float32)
    scales = 1 / cupy.sqrt(degrees + degrees.mean())
    values = cupy.empty_like(adjacency.data)
    for start in range(0, adjacency.nnz, 2**27):
        entries = cupy.arange(start, min(start + 2**27, adjacency.nnz), dtype=np.int32)
        rows = cupy.searchsorted(adjacency.indptr, entries, side="right") - 1
        values[start : start + 2**27] = (
            scales[rows] * scales[adjacency.indices[start : start + 2**27]]
        )
    matrix = sparse.csr_matrix((values, adjacency.indices, adjacency.indptr), shape=adjacency.shape)
    matrix.has_canonical_format = True
    return matrix


def solve(matrix, d, ncv, tol):
    """``tol`` is absolute, on all the residuals together."""
    start = cupy.random.default_rng(0).standard_normal(matrix.shape[0], dtype=np.float32)
    return eigsh(matrix, d, which="LM", v0=start, ncv=ncv, tol=tol, maxiter=20_000)


def true_residual(matrix, values, vectors):
    """The largest ‖Mu − λu‖ / |λ|, by cuSPARSE in float64."""
    exact = sparse.csr_matrix(
        (matrix.data.astype(np.float64), matrix.indices, matrix.indptr), shape=matrix.shape
    )
    exact.has_canonical_format = True
    residuals = []
    for axis, value in enumerate(values.tolist()):
        u = vectors[:, axis].astype(np.float64)
        residuals.append(
            float(cupy.linalg.norm(exact @ u - value * u) / cupy.linalg.norm(u)) / abs(value)
        )
    return float(np.max(residuals))


def cluster(sources, targets, n_nodes, k, ncv, tol):
    """Regularized spectral clustering: three k-means starts on a sample, then the best on all."""
    ends = (cupy.concatenate([sources, targets]), cupy.concatenate([targets, sources]))
    ones = cupy.ones(len(ends[0]), np.float32)
    adjacency = sparse.coo_matrix((ones, ends), shape=(n_nodes, n_nodes)).tocsr()
    adjacency.data[:] = 1
    values, vectors = solve(regularized(adjacency), k, ncv, tol)
    points = cupy.ascontiguousarray(vectors * cupy.sqrt(abs(values)))
    points /= cupy.maximum(cupy.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    random = np.random.default_rng(0)
    sample = points[:: max(1, n_nodes // 20_000)]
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
