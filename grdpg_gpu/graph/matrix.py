"""From a user's matrix, which is never changed, to the fields of a ``Graph``."""

from copy import copy
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import ROUNDING, assemble
from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.protocol import Backend, MatrixStatistics, Sparse
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import checks


def from_matrix(
    matrix: Any,
    directed: bool | None,
    bipartite: bool,
    symmetrize: str | None,
    nodes: Any,
    backend: str | Backend,
) -> dict[str, Any]:
    chosen, adjacency, found = _read(matrix, backend, bipartite)
    if nodes is not None and len(nodes) != adjacency.shape[0]:
        raise InputError(f"There are {len(nodes):,} names for {adjacency.shape[0]:,} rows.")
    bipartite = bipartite or adjacency.shape[0] != adjacency.shape[1]
    checks.check_symmetrize(symmetrize, not (bipartite or directed))
    fields = {
        "adjacency": adjacency,
        "backend": chosen,
        "n_edges": adjacency.n_entries,
        "on_device": is_on_device(matrix),
        "names": (copy(nodes), None),
    }
    if bipartite or directed:
        return fields | {"directed": not bipartite, "bipartite": bipartite}
    with chosen.working("check the matrix for symmetry"):
        symmetric = None if symmetrize else _as_symmetric(chosen, adjacency, found)
        if symmetric is None and (directed is False or symmetrize):
            symmetric = _mirrored(chosen, adjacency, symmetrize, checks.namer(nodes))
            found = chosen.matrix_statistics(symmetric)
    if symmetric is not None:
        return fields | {"adjacency": symmetric, "n_edges": symmetric.n_entries - found.n_below}
    if not (found.n_above and found.n_below):
        raise InputError(
            "The matrix is triangular: it may be half of an undirected graph, or a directed "
            "one. Pass directed=False (--undirected) or directed=True (--directed)."
        )
    return fields | {"directed": True}


def _read(
    matrix: Any, choice: str | Backend, bipartite: bool
) -> tuple[Backend, Sparse, MatrixStatistics]:
    """Return the backend, the matrix on it (sorted, with no repeats or zeros) and its survey."""
    if not hasattr(matrix, "tocsr"):
        matrix = matrix if is_on_device(matrix) else np.asarray(matrix)
        is_oblong = matrix.ndim == 2 and len(matrix) != matrix.shape[1]
        is_narrow = is_oblong and (2 in matrix.shape or len(matrix) > matrix.shape[1] == 3)
        if is_narrow and not bipartite:
            raise InputError(
                f"A {matrix.shape[0]:,} × {matrix.shape[1]:,} array could be a matrix or a list of "
                "edges. For edges use Graph.from_edges(sources, targets), and for a matrix pass "
                "bipartite=True."
            )
    if len(matrix.shape) != 2:
        raise InputError(f"An adjacency matrix has two dimensions; this has shape {matrix.shape}.")
    shape = (int(matrix.shape[0]), int(matrix.shape[1]))
    checks.check_size(*shape)
    dtype = checks.weight_type(matrix.dtype)

    if getattr(matrix, "format", None) in ("csr", "csc"):
        backend = get_backend(choice, len(matrix.data), data=matrix.data)
        with backend.working("load the matrix", 8 * len(matrix.data)):
            return backend, *_from_compressed(backend, matrix, shape, dtype)
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo()
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        rows, columns = matrix.nonzero()
        values = matrix[rows, columns]
    backend = get_backend(choice, len(values), data=values)
    with backend.working("load the matrix", 28 * len(values)):
        rows, columns = backend.asarray(rows, np.int32), backend.asarray(columns, np.int32)
        checks.check_indices(rows, shape[0])
        checks.check_indices(columns, shape[1])
        return backend, *_from_entries(
            backend, rows, columns, backend.asarray(values, dtype), shape
        )


def _from_compressed(
    backend: Backend, matrix: Any, shape: tuple[int, int], dtype: type
) -> tuple[Sparse, MatrixStatistics]:
    by_column = matrix.format == "csc"
    offsets = backend.asarray(matrix.indptr)
    stored = Sparse(
        offsets,
        backend.asarray(matrix.indices, np.int32),
        backend.asarray(matrix.data, dtype),
        (shape[1], shape[0]) if by_column else shape,
    )
    sound = (
        (offsets[1:] >= offsets[:-1]).all() & (offsets[0] == 0) & (offsets[-1] <= stored.n_entries)
    )
    if len(offsets) != stored.shape[0] + 1 or not sound:
        raise InputError("The sparse matrix is corrupt: its index pointers are out of order.")
    if (end := int(offsets[-1])) < stored.n_entries:
        stored = Sparse(offsets, stored.columns[:end], stored.values[:end], stored.shape)  # type: ignore[index]
    found = backend.matrix_statistics(stored)
    if found.n_outside:
        raise InputError(
            f"The sparse matrix is corrupt: {found.n_outside:,} indices lie outside it."
        )
    turned = by_column and (shape[0] != shape[1] or found.value_imbalance)
    if found.n_unsorted or found.n_zero or found.n_not_finite or turned:
        major, minor = stored.rows(backend.xp), stored.columns
        rows, columns = (minor, major) if by_column else (major, minor)
        return _from_entries(backend, rows, columns, stored.values, shape)
    kept = Sparse(offsets, stored.columns, stored.values if found.n_not_one else None, shape)
    # Results keep their graph, and the caller may change the matrix. A GPU has no room for two.
    return kept if is_on_device(offsets) else kept.converted(np.copy), found


def _from_entries(
    backend: Backend, rows: Any, columns: Any, values: Any, shape: tuple[int, int]
) -> tuple[Sparse, MatrixStatistics]:
    finite = backend.xp.isfinite(values)
    if not finite.all():
        at = int(finite.argmin())
        raise InputError(
            f"The matrix holds {float(values[at])} in row {int(rows[at])}, column "
            f"{int(columns[at])}. Weights must be finite numbers."
        )
    matrix = assemble(backend, rows, columns, values, shape)
    return matrix, backend.matrix_statistics(matrix)


def _as_symmetric(backend: Backend, matrix: Sparse, found: MatrixStatistics) -> Sparse | None:
    """Return the square matrix, made exactly symmetric, if it is so to within float32 rounding."""
    if not found.value_imbalance:
        return matrix
    if matrix.values is None:
        return None
    # An entry is judged against the norms of its row and column: it may be a sum that cancels, or
    # have underflowed on one side only. One heavy weight elsewhere hides no direction.
    xp, n, rows, columns = backend.xp, matrix.shape[0], matrix.rows(backend.xp), matrix.columns
    values = matrix.values.astype(np.float64) / abs(matrix.values).max()
    out, into = (
        xp.sqrt(xp.bincount(end, weights=values * values, minlength=n)) for end in (rows, columns)
    )
    scales = xp.sqrt(xp.maximum(out, into))
    if (abs(out - into) > 16 * ROUNDING * scales.max() ** 2).any():  # Most directed graphs.
        return None
    both_ways = xp.concatenate([rows, columns]), xp.concatenate([columns, rows])
    gaps = assemble(backend, *both_ways, xp.concatenate([values, -values]), matrix.shape)
    sizes = 1.0 if gaps.values is None else abs(gaps.values)
    if (sizes > ROUNDING * scales[gaps.rows(xp)] * scales[gaps.columns]).any():
        return None
    return _mirrored(backend, matrix, "mean")


def _mirrored(backend: Backend, matrix: Sparse, symmetrize: str | None, name: Any = str) -> Sparse:
    """Read the entries as undirected edges. The diagonal stays as it is."""
    edges = as_edges(backend, matrix, symmetrize)
    return assemble(backend, *edges, matrix.shape, mirror=True, symmetrize=symmetrize, name=name)


def as_edges(backend: Backend, matrix: Sparse, symmetrize: str | None) -> tuple[Any, Any, Any]:
    """The rows, columns and weights that are to be mirrored."""
    xp = backend.xp
    rows, values = matrix.rows(xp), matrix.values
    if symmetrize == "sum":  # A diagonal entry is its own mirror image, and is not to be doubled.
        values = xp.ones(len(rows), np.float32) if values is None else values
        values = xp.where(rows == matrix.columns, values / 2, values)
    return rows, matrix.columns, values
