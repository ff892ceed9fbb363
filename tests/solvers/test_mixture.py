import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from grdpg_gpu.errors import InputError
from grdpg_gpu.solvers.mixture import fit_mixture
from tests.planted import agreement, blobs


def run(backend, points, k, **options):
    with backend.working("cluster"):
        found = fit_mixture(backend, backend.asarray(points), k, **options)
        return backend.to_host(found.labels), backend.to_host(found.probabilities), found


def nested_clouds():
    random = np.random.default_rng(0)
    tight, wide = random.normal(2, 0.15, (2, 300)), random.normal(0, 2, (2, 300))
    return np.hstack([tight, wide]), np.repeat([0, 1], 300)


def test_one_gaussian_has_the_closed_form_likelihood(backend):
    points = np.random.default_rng(0).normal(size=(3, 400)) * [[1e3], [1], [0.1]] + 5
    _, _, found = run(backend, points, 1)
    law = multivariate_normal(points.mean(axis=1), np.cov(points, bias=True))
    assert_allclose(found.log_likelihood, law.logpdf(points.T).sum(), rtol=1e-6)


def test_probabilities_are_a_fixed_point_of_em(backend):
    points, truth = nested_clouds()
    labels, probabilities, found = run(backend, points, 2)
    assert agreement(labels, truth) > 0.9
    densities = np.array(
        [
            p.mean()
            * multivariate_normal(points @ p / p.sum(), np.cov(points, aweights=p, bias=True)).pdf(
                points.T
            )
            for p in probabilities.astype(float)
        ]
    )
    assert_allclose(probabilities, densities / densities.sum(axis=0), atol=5e-3)
    assert_allclose(found.log_likelihood, np.log(densities.sum(axis=0)).sum(), rtol=1e-4)


def test_noise_counts_as_two_more_points(backend):
    points = np.random.default_rng(0).normal(size=(2, 8)) * [[0.01], [1]] + 3
    _, _, found = run(backend, points, 1, noise=0.1)
    covariance = (8 * np.cov(points, bias=True) + 2 * 0.1 * points @ points.T / 8) / 10
    law = multivariate_normal(points.mean(axis=1), covariance)
    assert_allclose(found.log_likelihood, law.logpdf(points.T).sum(), rtol=1e-4)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("angle", [2, -2])
def test_hyperbolic_rotations_leave_the_labels_alone(backend, angle, noise):
    points, _ = nested_clouds()
    turn = np.array([[np.cosh(angle), np.sinh(angle)], [np.sinh(angle), np.cosh(angle)]])
    assert_array_equal(*(run(backend, x, 2, noise=noise)[0] for x in (points, turn @ points)))


def test_bic_finds_the_number(backend):
    points, truth = blobs([150, 100, 80], 2)
    labels, probabilities, _ = run(backend, points, 1, most_k=20, n_starts=3)
    assert len(probabilities) == 3
    assert agreement(labels, truth) == 1


@pytest.mark.large
def test_bic_finds_a_number_between_its_strides(backend):
    points, truth = blobs([80] * 17, 2)
    labels, probabilities, _ = run(backend, points, 1, most_k=64)
    assert (len(probabilities), agreement(labels, truth)) == (17, 1)


@pytest.mark.large
@pytest.mark.parametrize("seed", range(3))
def test_a_small_cluster_is_found_in_a_large_input(backend, seed):
    points, truth = blobs([60_000, 20_000, 500], 4, seed)
    labels, probabilities, _ = run(backend, points.astype(np.float32), 3)
    assert agreement(labels, truth) == 1
    assert_allclose(probabilities.sum(axis=0), 1, atol=1e-6)


@pytest.mark.parametrize("values", [[1.0, 1.0], [0.0, 1.0]])
def test_repeated_points_and_flat_directions(backend, values):
    points = np.repeat([values] * 3, 10, axis=1)
    labels, probabilities, _ = run(backend, points, 3)
    assert np.isfinite(probabilities).all()
    assert len(set(labels)) == len(set(values))


def test_too_many_dimensions_are_refused(backend):
    with pytest.raises(InputError, match="up to 512 dimensions"):
        run(backend, np.zeros((513, 4)), 2)
