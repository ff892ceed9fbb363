"""The clustering solvers as three threaded ranks, one of which has no points."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.solvers.kmeans import kmeans
from grdpg_gpu.solvers.mixture import fit_mixture
from tests.planted import agreement, blobs
from tests.ranks import on_ranks


@pytest.mark.parametrize("size", [100, 24_000])
@pytest.mark.parametrize("solver", [kmeans, fit_mixture])
def test_ranks_agree_with_one_process(solver, size):
    points, truth = blobs([size] * 3, 3)
    backend, shares = get_backend("cpu"), np.split(points, [size // 2, size // 2], axis=1)
    found = on_ranks(3, lambda comm: solver(backend, shares[comm.rank], 3, comm=comm))
    labels = np.concatenate([part.labels for part in found])
    assert agreement(labels, truth) == 1
    assert_array_equal(labels, solver(backend, points, 3).labels)
