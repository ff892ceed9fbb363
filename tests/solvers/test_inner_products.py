import numpy as np
import pytest
from numpy.testing import assert_allclose

from grdpg_gpu.backends.protocol import Sparse
from grdpg_gpu.solvers.inner_products import largest_inner_products


def search(backend, points, effort):
    """Each point's best three others among the even ones, beside the truth."""
    n, points = len(points), points.astype(np.float32)
    allowed = np.arange(n) % 2 == 0
    truth = np.where(allowed & ~np.eye(n, dtype=bool), points @ points.T, -np.inf)
    selves = Sparse(np.arange(n + 1), np.arange(n), None, (n, n)).converted(backend.asarray)
    with backend.working("test"):
        points, allowed = backend.asarray(points), backend.asarray(allowed)
        *found, exact = largest_inner_products(
            backend, points, points, 3, allowed=allowed, excluded=selves, effort=effort
        )
        best, scores = map(backend.to_host, found)
    assert_allclose(scores, np.take_along_axis(truth, best, 1), rtol=1e-4, atol=1e-5)
    return np.sort(scores), np.sort(truth)[:, -3:], exact


def test_uneven_norms_make_a_short_search_exact(backend):
    random = np.random.default_rng(0)
    points = random.normal(size=(1000, 2)) * random.lognormal(0, 2, (1000, 1))
    found, truth, exact = search(backend, points, effort=100)
    assert exact
    assert_allclose(found, truth, rtol=1e-4)


@pytest.mark.parametrize(("effort", "is_exact"), [(60, False), (500, True)])
def test_unit_points_are_found_by_direction(backend, effort, is_exact):
    points = np.random.default_rng(0).normal(size=(1000, 3))
    found, truth, exact = search(backend, points / np.linalg.norm(points, axis=1)[:, None], effort)
    assert exact == is_exact and np.isclose(found, truth).mean() > 0.97
