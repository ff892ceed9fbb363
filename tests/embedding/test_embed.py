import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import block_diag

import grdpg_gpu as gg
from tests.planted import block_graph

TRIANGLE = 1 - np.eye(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "from 1 to 3"),
        ({"n_components": 4}, "from 1 to 3"),
        ({"n_components": 1.5}, "whole number"),
        ({"matrix": "modularity"}, "matrix must be one of"),
        ({"order": "LM"}, "order must be one of"),
        ({"dimension": "guess"}, "dimension must be one of"),
        ({"tol": 0}, "tol must be"),
        ({"tol": float("nan")}, "tol must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"tau": 1}, "matrix='regularized'"),
        ({"matrix": "regularized", "tau": -1}, "tau is a number from 0"),
        ({"backend": "tpu"}, "backend must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"matrix": "laplacian", "directed": True}, "needs an undirected graph"),
        ({"order": "smallest", "directed": True}, "needs an undirected graph"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.embed(TRIANGLE, **options)


def test_a_seed_repeats_and_backends_agree(backend):
    adjacency, _ = block_graph([100, 130, 170], [[1, 6, 1], [6, 1, 1], [1, 1, 7]], 30)
    before = adjacency.copy()
    first, again = (gg.embed(adjacency, 3, backend=backend).positions for _ in range(2))
    assert_array_equal(first, again)
    assert_allclose(
        first, gg.embed(adjacency, 3, backend="cpu", random_state=1).positions, atol=1e-3
    )
    assert (before != adjacency).nnz == 0


@pytest.mark.parametrize("directed", [False, True])
def test_components_that_no_dimension_reaches_are_zero_and_counted(backend, directed):
    blocks = block_graph([600, 600], [[5, 1], [1, 5]], 20, directed=directed)[0]
    found = gg.embed(block_diag([blocks] + [1 - np.eye(3)] * 20, "csr"), 2, backend=backend)
    assert found.unreached.tolist() == [False] * 1200 + [True] * 60
    assert found.notes[0].endswith(": 60.")
