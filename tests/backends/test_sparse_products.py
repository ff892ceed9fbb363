import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from grdpg_gpu.backends.protocol import Sparse


def drawn(backend, seed, shape, density):
    """Small whole numbers, so that every sum is exact and many tie."""
    random = np.random.default_rng(seed)
    dense = (random.integers(1, 4, shape) * (random.random(shape) < density)).astype(np.float32)
    matrix = csr_array(dense)
    return dense, Sparse(matrix.indptr, matrix.indices, matrix.data, shape).converted(
        backend.asarray
    )


@pytest.mark.parametrize(("width", "density"), [(7, 0.5), (16, 1), (70_000, 3e-4), (30, 0)])
def test_rows_of_a_product_are_those_of_dense_matrices(backend, monkeypatch, width, density):
    monkeypatch.setattr(backend, "batch_size", 200)
    shapes = [((20, 12), 0.2), ((12, width), density), ((20, width), density / 2)]
    (a, left), (b, right), (closed, excluded) = (
        drawn(backend, i, *x) for i, x in enumerate(shapes)
    )
    product = a @ b
    rows, columns = ((product > 0) | (closed > 0)).nonzero()

    with backend.working("test"):
        found = backend.graphs.largest_in_product(left, right, 5, excluded)
        entries = backend.graphs.product_entries(
            left, right, *map(backend.asarray, (rows, columns))
        )
        (best, values), entries = map(backend.to_host, found), backend.to_host(entries)

    assert_array_equal(entries, product[rows, columns])
    for row, scores in enumerate(product * (closed == 0)):
        order = np.argsort(-scores, kind="stable")[:5]
        expected = [(column if scores[column] else -1, scores[column]) for column in order]
        assert sorted(zip(best[row], values[row], strict=True)) == sorted(expected)
