"""The steps on a graph's entries, against dense arithmetic."""

import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from grdpg_gpu.backends.protocol import Sparse

SEEDS, DENSITIES = st.integers(0, 99), st.sampled_from([0, 0.05, 0.5])


def drawn(backend, shape, density, seed):
    matrix = scipy.sparse.random_array(shape, density=density, format="csr", rng=seed)
    held = Sparse(matrix.indptr, matrix.indices, matrix.data, shape).converted(backend.asarray)
    return matrix, held


@given(st.lists(st.tuples(st.integers(0, 6), st.floats(0, 1e6)), max_size=40))
def test_group_sums_add_up_each_group(backend, items):
    groups, values = np.array([g for g, _ in items], int), np.array([v for _, v in items])
    members = groups == np.arange(8)[:, None]
    for given_values, expected in [
        (backend.asarray(values), members @ values),
        (None, members.sum(1)),
    ]:
        found = backend.graphs.group_sums(backend.asarray(groups), given_values, 8)
        assert_allclose(backend.to_host(found), expected, atol=1e-300)


@given(SEEDS, DENSITIES)
def test_shared_sums_weigh_the_columns_of_both_rows(backend, seed, density):
    matrix, held = drawn(backend, (9, 12), density, seed)
    weights, pattern = np.random.default_rng(seed).random(12), matrix.toarray() != 0
    ends = map(backend.asarray, np.indices((9, 9)).reshape(2, -1))
    found = backend.graphs.shared_sums(held, backend.asarray(weights), *ends)
    assert_allclose(backend.to_host(found), (pattern * weights @ pattern.T).ravel())
