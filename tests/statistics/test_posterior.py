from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.truth import B2, coverage, in_frame, indefinite_blocks, moved_to


@cache
def drawn():
    """Two Gaussian clouds of positions, about as wide as the noise."""
    random, vertices = np.random.default_rng(0), gg.block_vertices(B2 / 2)
    positions = vertices.positions[random.integers(2, size=1500)] + random.normal(
        0, 0.025, (1500, 2)
    )
    sample = gg.sample_grdpg(positions, vertices.signs, backend="cpu")
    return sample, gg.embed(sample.graph, 2)


@pytest.mark.parametrize("prior", ["flat", "mixture"])
def test_regions_and_edge_intervals_cover_the_truth(backend, prior):
    sample, embedding = drawn()
    found = gg.posterior(moved_to(backend, embedding), prior=prior)
    assert 0.93 < coverage(found.means - in_frame(embedding, sample), found.covariances) < 0.975
    i = np.arange(1500)
    j = (i + np.random.default_rng(1).integers(1, 1500, 1500)) % 1500
    chances = (sample.positions[i] * sample.signs * sample.positions[j]).sum(axis=1)
    _, lower, upper = found.edge_intervals(i, j, 0.8)
    assert 0.76 < np.mean((lower < chances) & (chances < upper)) < 0.85


def test_the_mixture_prior_covers_a_sparse_graph_and_halves_its_error():
    sample = gg.sample_mmsbm(3000, (indefinite_blocks(4) - 0.07) / 23, 0.2)
    embedding = gg.embed(sample.graph, 4)
    found, truth = gg.posterior(embedding, prior="mixture"), in_frame(embedding, sample)
    assert 0.94 < coverage(found.means - truth, found.covariances) < 0.98
    assert ((found.means - truth) ** 2).sum() < 0.56 * ((embedding.positions - truth) ** 2).sum()


def test_the_prior_is_the_cloud_without_its_noise():
    sample, embedding = drawn()
    found, truth = gg.posterior(embedding, prior="mixture"), in_frame(embedding, sample)
    assert len(found.prior.shares) == 2
    assert_allclose(np.sqrt(np.linalg.eigvalsh(found.prior.covariances)), 0.025, rtol=0.25)
    assert ((found.means - truth) ** 2).sum() < 0.65 * ((embedding.positions - truth) ** 2).sum()


@pytest.mark.parametrize("prior", ["flat", "mixture"])
def test_draws_have_the_posterior_moments(backend, prior):
    embedding = gg.embed(gg.sample_sbm([40, 30], [[0.2, 0.7], [0.7, 0.4]]).graph, 2)
    found = gg.posterior(moved_to(backend, embedding), prior=prior)
    gaps = found.draws(20_000, random_state=1) - found.means
    scales = np.sqrt(found.covariances.diagonal(0, 1, 2))
    scatter = np.einsum("tni,tnj->nij", gaps, gaps, dtype=np.float64) / len(gaps)
    assert abs(gaps.mean(axis=0) / scales).max() < 0.04
    assert np.mean(abs(scatter - found.covariances) / scales[:, None] / scales[..., None]) < 0.03


def test_bad_requests_are_refused():
    embedding = drawn()[1]
    found = gg.posterior(embedding)
    for ask, message in [
        (lambda: gg.posterior(embedding, prior="wide"), "'flat' or 'mixture'"),
        (lambda: gg.posterior(embedding, n_clusters=2), "belongs to"),
        (lambda: gg.posterior(embedding, prior="mixture", n_clusters=65), "from 1 to 64"),
        (lambda: gg.posterior(embedding.graph), "takes an Embedding"),
        (lambda: found.draws(0), "n_draws"),
        (lambda: found.edge_intervals([0], [1], 95), "level"),
        (lambda: found.edge_intervals([3], [3]), "self-loops"),
    ]:
        with pytest.raises(gg.InputError, match=message):
            ask()


@pytest.mark.parametrize("prior", ["flat", "mixture"])
def test_the_largest_hubs_are_covered_too(prior):
    shares = []
    for seed in (11, 12):
        factors = np.minimum(np.random.default_rng(seed).lognormal(0, 0.8, 6000), 12)
        blocks = np.array([[1, 4], [4, 2]]) / 600
        sample = gg.sample_sbm([3000] * 2, blocks, degree_factors=factors, random_state=seed)
        embedding, hubs = gg.embed(sample.graph, 2), np.argsort(factors)[-100:]
        found = gg.posterior(embedding, prior=prior)
        errors = found.means - in_frame(embedding, sample)
        shares.append(coverage(errors[hubs], found.covariances[hubs]))
    assert np.mean(shares) > 0.91
