from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.truth import B2, coverage, in_frame, indefinite_blocks, moved_to

MATRICES = pytest.mark.parametrize("matrix", ["adjacency", "normalized"])


@cache
def drawn(matrix, scale, n):
    sample = gg.sample_sbm([n * 3 // 5, n * 2 // 5], B2 * scale, backend="cpu")
    return sample, gg.embed(sample.graph, 2, matrix=matrix)


@MATRICES
@pytest.mark.parametrize(
    ("scale", "n", "least", "most"), [(1, 2500, 0.935, 0.965), (0.012, 6000, 0.93, 0.97)]
)
def test_ellipses_cover_the_truth(backend, matrix, scale, n, least, most):
    sample, embedding = drawn(matrix, scale, n)
    covariances = gg.covariances(moved_to(backend, embedding))
    assert covariances.dtype == np.float32
    assert least < coverage(embedding.positions - in_frame(embedding, sample), covariances) < most


@pytest.mark.parametrize("degree", [30, 100])
def test_few_edges_between_blocks_neither_narrow_nor_swamp_the_ellipses(degree):
    sample = gg.sample_sbm([800] * 5, indefinite_blocks(5) * degree / 1040)
    embedding = gg.embed(sample.graph, 5)
    errors = embedding.positions - in_frame(embedding, sample)
    assert 0.93 < coverage(errors, gg.covariances(embedding)) < 0.965


@MATRICES
def test_estimates_theory_and_scatter_agree(backend, matrix):
    sample, embedding = drawn(matrix, 1, 2500)
    vertices = backend.asarray(gg.block_vertices(B2).positions)
    limits = gg.limit_covariances(vertices, vertices, [1, -1], shares=[3, 2], matrix=matrix)
    limits = backend.to_host(limits) / 2500 ** (1 + (matrix == "normalized"))
    truth = sample.positions
    if matrix == "normalized":
        truth = truth / np.sqrt(truth @ (sample.signs * truth.sum(axis=0)))[:, None]
    element = gg.align(embedding, truth)
    estimates = element.T @ gg.covariances(moved_to(backend, embedding)) @ element
    for block, limit in enumerate(limits):
        members, white = sample.labels == block, np.linalg.inv(np.linalg.cholesky(limit))
        scatter = np.cov((embedding.positions @ element)[members].T)
        assert_allclose(white @ estimates[members].mean(axis=0) @ white.T, np.eye(2), atol=0.04)
        assert_allclose(white @ scatter @ white.T, np.eye(2), atol=0.15)


def test_the_limit_for_one_block_has_a_closed_form():
    x = [[np.sqrt(0.3)]]
    assert_allclose(gg.limit_covariances(x, x, [1]), 0.7)
    assert_allclose(gg.limit_covariances(x, x, [1], matrix="normalized"), 0.7 / 0.3 / 4)


@MATRICES
def test_zero_blocks_and_isolated_nodes_have_proper_covariances(backend, matrix):
    blocks = [[0, 0.3, 0], [0.3, 0.1, 0], [0, 0, 0]]
    embedding = gg.embed(gg.sample_sbm([100, 80, 3], blocks).graph, 2, matrix=matrix)
    embedding = moved_to(backend, embedding)
    covariances = gg.covariances(embedding)
    assert np.linalg.eigvalsh(covariances).min() > 0
    assert_allclose(gg.standard_errors(embedding) ** 2, covariances.diagonal(0, 1, 2), rtol=1e-5)


def test_results_stay_on_the_gpu(cuda):
    embedding = drawn("adjacency", 1, 200)[1]
    graph = replace(embedding.graph.on(cuda), on_device=True)
    there = replace(embedding, graph=graph, positions=cuda.asarray(embedding.positions))
    covariances = gg.covariances(there)
    assert_allclose(covariances.get(), gg.covariances(embedding), rtol=1e-3, atol=1e-7)
    assert_allclose(
        gg.ellipses(covariances).widths.get(), gg.ellipses(covariances.get()).widths, 1e-5
    )
    assert_allclose(
        gg.memberships(there).weights.get(), gg.memberships(embedding).weights, atol=5e-3
    )
    assert_allclose(gg.align(there, there.positions).get(), np.eye(2), atol=1e-9)
    assert gg.posterior(there, prior="mixture").draws(2).get().shape == (2, 200, 2)


def test_dimensions_of_noise_are_reported(caplog):
    gg.covariances(gg.embed(drawn("adjacency", 1, 200)[0].graph, 4))
    assert "2 of the 4 dimensions hardly stand above the noise" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matrix": "regularized"}, "matrix='regularized'"),
        ({"matrix": "laplacian"}, "matrix='laplacian'"),
        ({"order": "largest"}, "order='largest'"),
        ({"scaled": False}, "unscaled"),
        ({"directed": True}, "directed graph"),
        ({"weight": 2}, "weighted graph"),
    ],
)
def test_embeddings_outside_the_theory_are_refused_by_name(options, message):
    options = dict(options)
    adjacency = drawn("adjacency", 1, 200)[0].graph.to_scipy() * options.pop("weight", 1)
    with pytest.raises(gg.InputError, match=message):
        gg.covariances(gg.embed(adjacency, 2, **options))


def test_an_ellipse_holds_its_level():
    covariance = np.array([[2, 0.3, -1], [0.3, 1, 0], [-1, 0, 3]])
    found = gg.ellipses(covariance, 0.8, axes=(2, 0))
    x = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 40_000)
    turned = (x[:, 2] + 1j * x[:, 0]) * np.exp(-1j * np.radians(found.angles))
    inside = np.hypot(turned.real / found.widths, turned.imag / found.heights) < 0.5
    assert inside.mean() == pytest.approx(0.8, abs=0.007)
