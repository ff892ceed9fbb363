"""The block model's passes over the entries, against dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array, csr_array

from grdpg_gpu.backends.graphs import BlockScores
from grdpg_gpu.backends.protocol import Sparse


def drawn(backend, random, n, density, most):
    """A dense matrix of whole numbers, and the same in compressed rows on the backend."""
    dense = (random.random((n, n)) < density) * random.integers(1, most + 1, (n, n))
    rows = csr_array(dense.astype(float))
    values = rows.data if most > 1 else None
    return dense, Sparse(rows.indptr, rows.indices, values, (n, n)).converted(backend.asarray)


@pytest.fixture(params=[2**6, 2**20], autouse=True)
def batch_size(request, backend, monkeypatch):
    monkeypatch.setattr(backend, "batch_size", request.param)


@pytest.mark.parametrize("heaviest", [1, 5])
@pytest.mark.parametrize("k", [1, 4, 60])
def test_contraction_sums_by_label(backend, k, heaviest):
    random = np.random.default_rng(k)
    dense, matrix = drawn(backend, random, 50, 0.08, heaviest)
    labels = random.integers(-1, k, 50, np.int32), random.integers(0, k + 1, 50, np.int32)
    cells = backend.graphs.contract(matrix, *map(backend.asarray, labels), (k, k + 1))
    rows, columns, sums = map(backend.to_host, cells)
    expected = (labels[0] == np.arange(k)[:, None]) @ dense @ np.eye(k + 1)[labels[1]]
    assert_array_equal(coo_array((sums, (rows, columns)), (k, k + 1)).toarray(), expected)
    assert len(sums) == np.count_nonzero(expected)


@pytest.mark.parametrize("heaviest", [1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_nodes_take_their_best_block_and_ties_go_to_their_own(backend, seed, heaviest):
    random, n, k = np.random.default_rng(seed), 60, 8
    dense, matrix = drawn(backend, random, n, 0.05, heaviest)
    bonuses, table = drawn(backend, random, k, 0.3, 2)
    labels, parents = random.integers(0, k, n, np.int32), random.integers(0, 2, k, np.int32)
    costs, priors = random.integers(0, 2, (2, k)) / 2
    scores = BlockScores(table, *map(backend.asarray, (costs, priors, parents)))
    nodes = np.arange(0, n, 2)
    found = backend.graphs.likeliest_blocks(matrix, *map(backend.asarray, (labels, nodes)), scores)

    own = np.eye(k)[labels]
    gains = dense @ own @ bonuses
    values = gains - dense.sum(axis=1)[:, None] * costs + priors + own / 8
    values[((gains == 0) & (own == 0)) | (parents != parents[labels, None])] = -np.inf
    assert_array_equal(backend.to_host(found), values.argmax(axis=1)[nodes])
