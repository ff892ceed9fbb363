import numpy as np
import pytest
from numpy.testing import assert_allclose

from grdpg_gpu.geometry.simplex import fit_simplex, onto_simplex


@pytest.mark.parametrize("k", [1, 2, 7])
def test_the_projection_is_the_nearest_point(backend, k):
    x = np.random.default_rng(k).normal(size=(200, k))
    found = backend.to_host(onto_simplex(backend.xp, backend.asarray(x)))
    assert found.min() >= 0
    assert_allclose(found.sum(axis=1), 1)
    # No vertex lies at an acute angle to the way back to the point.
    assert ((x - found).max(axis=1) <= ((x - found) * found).sum(axis=1) + 1e-12).all()


@pytest.mark.parametrize("alpha", [0.1, 1, 2])
def test_facets_are_found_under_noise_whether_crowded_or_bare(alpha):
    random, angles = np.random.default_rng(0), np.array([0, 2, 4]) * np.pi / 3
    vertices = np.column_stack([3 * np.cos(angles), 3 * np.sin(angles), np.ones(3)])
    deviations = np.array([0.15, 0.15, 0])
    points = random.dirichlet([alpha] * 3, 8000) @ vertices + random.normal(
        0, deviations, (8000, 3)
    )
    simplex = fit_simplex(points, np.tile(np.diag(deviations**2), (8000, 1, 1)), 0)
    pure = vertices @ simplex
    assert_allclose(pure[:, pure.argmax(axis=1)], np.eye(3), atol=0.06)
