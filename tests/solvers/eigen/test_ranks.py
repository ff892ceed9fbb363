"""Both iterative solvers as three threaded ranks, one of which has no rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from grdpg_gpu.backends.protocol import Sparse
from grdpg_gpu.embedding.matrices import GraphMatrix
from grdpg_gpu.solvers.eigen.problem import Eigenproblem
from grdpg_gpu.solvers.eigen.singular import singular_triplets
from grdpg_gpu.solvers.eigen.solve import eigenpairs
from grdpg_gpu.solvers.operators import Space
from tests.planted import block_graph
from tests.ranks import on_ranks

RATES = [[1, 6, 1], [6, 1, 1], [1, 1, 7]]


@pytest.fixture(autouse=True, params=["lanczos", "subspace"])
def solver(request, monkeypatch):
    monkeypatch.setenv("GRDPG_SOLVER", request.param)
    return request.param


def share_of(backend, matrix, comm):
    """The first rank takes a third of each side, the second none, and the third the rest."""
    spaces = []
    for n in matrix.shape:
        first, last = [0, n // 3, n // 3, n][comm.rank : comm.rank + 2]
        spaces.append(Space(backend, n, last - first, first, comm))
    rows = matrix[spaces[0].first_row :][: spaces[0].n_local]
    local = Sparse(rows.indptr, rows.indices.astype(np.int32), None, rows.shape)
    layout = backend.layout(local.converted(backend.asarray), symmetric=False)
    return GraphMatrix(layout, *spaces, (-1e3, 1e3))


def joined(backend, parts):
    return np.hstack([backend.to_host(part) for part in parts]).T


@pytest.mark.large
@pytest.mark.parametrize(("copies", "count"), [(1, 3), (1, 9), (5, 7)])
def test_eigenpairs_match_dense(backend, solver, copies, count):
    one = block_graph([300 // copies] * 3, RATES, 20)[0]
    matrix = sp.csr_array(sp.block_diag([one] * copies))
    problem = Eigenproblem(count, "magnitude", 1e-4)
    results = on_ranks(3, lambda comm: eigenpairs(share_of(backend, matrix, comm), problem))
    found, records = zip(*results, strict=True)

    assert count > 3 or records[0].method == solver
    exact = np.linalg.eigvalsh(matrix.toarray())
    values, vectors = found[0].values, joined(backend, [part.vectors for part in found])
    assert all((part.values == values).all() for part in found)
    assert_allclose(values, exact[np.argsort(-abs(exact))][:count], rtol=1e-4)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-4)
    assert (np.linalg.norm(matrix @ vectors - vectors * values, axis=0) <= 1e-4 * abs(values)).all()


@pytest.mark.large
@pytest.mark.parametrize("right_size", [100, 300])
def test_singular_triplets_match_dense(backend, solver, right_size):
    matrix = block_graph([200] * 3, RATES, 20, right_sizes=[right_size] * 3)[0]
    problem = Eigenproblem(3, "largest", 1e-4)
    results = on_ranks(3, lambda comm: singular_triplets(share_of(backend, matrix, comm), problem))
    found, records = zip(*results, strict=True)

    assert records[0].method == solver
    values = found[0].values
    left, right = (joined(backend, [part[side] for part in found]) for side in (1, -1))
    assert_allclose(values, np.linalg.svd(matrix.toarray(), compute_uv=False)[:3], rtol=1e-4)
    assert (np.linalg.norm(matrix @ right - left * values, axis=0) <= 1e-4 * values).all()
    assert (np.linalg.norm(matrix.T @ left - right * values, axis=0) <= 1e-4 * values).all()
