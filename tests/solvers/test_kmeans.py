import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grdpg_gpu.backends.points import PointCloud
from grdpg_gpu.errors import InputError
from grdpg_gpu.solvers.kmeans import kmeans
from tests.planted import agreement, blobs


def run(backend, points, k, **options):
    with backend.working("cluster"):
        found = kmeans(backend, backend.asarray(points), k, **options)
        return backend.to_host(found.labels), found


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "k", "n_runs"),
    [
        (1, 1, 1, 1),
        (37, 3, 5, 3),
        (700, 10, 9, 2),
        (513, 70, 66, 1),
        pytest.param(70_001, 2, 3, 20, marks=pytest.mark.large),
        (0, 2, 2, 1),
    ],
)
def test_a_step_matches_brute_force(backend, n, d, k, n_runs, weighted):
    random = np.random.default_rng(n)
    x = random.uniform(-1, 1, (d, n)).astype(np.float32)
    weights = random.uniform(0, 3, n).astype(np.float32) if weighted else np.ones(n)
    cloud = PointCloud(
        backend.asarray(x), backend.asarray(weights) if weighted else None, weights.sum()
    )
    labels = backend.xp.full((n_runs, n), -1, np.int32)
    sums = np.zeros((n_runs, k, d + 1))
    for _ in range(2):
        centres = random.uniform(-1, 1, (n_runs, k, d))
        gains, costs = backend.points.reassign(cloud, centres, labels)
        sums += gains
        distances = ((centres[..., None] - x) ** 2).sum(axis=2)
        members = backend.to_host(labels)[:, None] == np.arange(k)[:, None]
        assert_allclose((distances * members).sum(axis=1), distances.min(axis=1), atol=1e-5)
        assert_allclose(costs, distances.min(axis=1) @ weights, rtol=1e-5)
        assert_allclose(sums, (members * weights) @ np.vstack([x, np.ones(n)]).T, atol=1e-7)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e9)])
def test_planted_clusters_are_found_at_any_scale(backend, scale, offset):
    points, truth = blobs([200, 100, 50, 7], 5)
    points = points * scale + offset
    labels, found = run(backend, points, 4)
    assert agreement(labels, truth) == 1
    means = np.array([points[:, labels == c].mean(axis=1) for c in range(4)])
    assert_allclose(found.centres - offset, means - offset, atol=1e-4 * scale)
    assert_allclose(found.cost, ((points.T - means[labels]) ** 2).sum(), rtol=1e-4)


@pytest.mark.large
def test_the_sample_does_not_miss_a_tiny_far_cluster(backend):
    points, truth = blobs([60_000, 60_000, 2], 3)
    points[:, truth == 2] += 3000
    assert agreement(run(backend, points.astype(np.float32), 3)[0], truth) == 1


def test_one_seed_gives_the_same_bits(backend):
    points = np.random.default_rng(0).normal(size=(3, 300))
    (first, a), (second, b), (_, other) = (
        run(backend, points, 7, seed=seed, n_starts=2) for seed in (1, 1, 2)
    )
    assert_array_equal(first, second)
    assert_array_equal(a.centres, b.centres)
    assert a.cost == b.cost != other.cost


def test_points_of_no_weight_do_not_count(backend):
    points = np.array([[0.0, 1, 10, 11, 1000]])
    _, found = run(backend, points, 2, weights=backend.asarray(np.array([1, 3, 1, 1, 0])))
    assert_allclose(np.sort(found.centres[:, 0]), [0.75, 10.5], atol=1e-3)


def test_fewer_distinct_points_than_clusters(backend):
    labels, found = run(backend, np.repeat([[0.0, 1.0]], 20, axis=1), 5)
    assert agreement(labels, np.repeat([0, 1], 20)) == 1
    assert found.cost < 1e-12


def test_nan_is_refused(backend):
    with pytest.raises(InputError, match="NaN"):
        run(backend, np.array([[0, np.nan, 1]]), 2)
