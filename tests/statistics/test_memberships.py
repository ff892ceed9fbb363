from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import block_diag

import grdpg_gpu as gg
from tests.planted import agreement
from tests.truth import B3, error_with_true_vertices, indefinite_blocks, matched, moved_to


@cache
def drawn(k):
    sample = gg.sample_mmsbm(1500, indefinite_blocks(k), 0.3, backend="cpu")
    return sample, gg.embed(sample.graph, k)


@pytest.mark.parametrize("k", [2, 4, 6])
def test_weights_are_nearly_as_good_as_with_the_true_vertices(backend, k):
    (sample, embedding), blocks = drawn(k), indefinite_blocks(k)
    found = gg.memberships(moved_to(backend, embedding))
    order, error = matched(found.weights, sample.weights)
    assert error < 1.15 * error_with_true_vertices(embedding, sample, blocks)
    assert found.degree_factors is None
    assert (np.diff(found.weights.sum(axis=0)) <= 0).all()
    assert_allclose(found.weights.sum(axis=1), 1, atol=1e-5)
    assert_allclose(found.block_matrix[order][:, order], blocks, atol=0.08)
    assert_allclose(found.weights @ found.vertices, embedding.positions, atol=0.2)


@pytest.mark.parametrize("matrix", ["adjacency", "normalized", "regularized"])
def test_uneven_degrees_are_noticed_and_corrected(backend, matrix):
    factors, blocks = np.random.default_rng(0).uniform(0.25, 1, 1500), indefinite_blocks(3)
    sample = gg.sample_mmsbm(1500, blocks, 0.3, degree_factors=factors, backend="cpu")
    embedding = moved_to(backend, gg.embed(sample.graph, 3, matrix=matrix))
    found = gg.memberships(embedding)
    error = matched(found.weights, sample.weights)[1]
    uncorrected = gg.memberships(embedding, degree_correction=False)
    assert error < 0.05
    assert error < matched(uncorrected.weights, sample.weights)[1] / 1.5
    fitted, true = found.weights * found.degree_factors[:, None], sample.weights * factors[:, None]
    assert abs(fitted @ found.block_matrix @ fitted.T - true @ blocks @ true.T).mean() < 0.02


def test_a_graph_too_sparse_to_show_even_degrees_is_corrected():
    sample = gg.sample_mmsbm(2000, [[0.006, 0.0], [0.0, 0.006]], 0.05)
    assert gg.memberships(sample.graph, 2).degree_factors is not None


def test_a_rare_block_keeps_its_corner():
    blocks = 0.005 + np.diag([0.3, 0.3, 0.9])
    found = gg.memberships(gg.sample_sbm([1000, 900, 50], blocks).graph, 3)
    assert_allclose(found.block_matrix, blocks, rtol=0.08, atol=0.005)


def test_a_graph_chooses_its_own_number_of_blocks():
    sample = drawn(4)[0]
    found = gg.memberships(sample.graph)
    assert found.notes == ("The data chose K = 4.",)
    assert matched(found.weights, sample.weights)[1] < 0.035


def test_the_unit_of_weights_does_not_matter():
    adjacency = drawn(4)[0].graph.to_scipy() * 1.5
    small, large = (gg.memberships(adjacency * unit, 4) for unit in (1e-3, 1e4))
    assert_allclose(small.weights, large.weights, atol=2e-3)
    assert matched(small.weights, drawn(4)[0].weights)[1] < 0.04


def test_unreached_nodes_take_the_mean(backend):
    adjacency = block_diag([drawn(2)[0].graph.to_scipy(), [[0, 1, 0], [1, 0, 0], [0, 0, 0]]])
    found = gg.memberships(moved_to(backend, gg.embed(adjacency, 2)))
    assert found.n_unreached == 3
    assert_allclose(found.weights[-3:], [found.weights[:-3].mean(axis=0)] * 3, atol=1e-5)


def test_one_block_and_exact_blocks():
    graph = gg.sample_sbm([6, 4], [[0, 1], [1, 0]]).graph
    assert_allclose(gg.memberships(graph, 1).weights, 1)
    found = gg.memberships(graph, 2)
    assert_allclose(found.weights, np.eye(2)[[0] * 6 + [1] * 4], atol=1e-3)
    assert_allclose(found.block_matrix, [[0, 1], [1, 0]], atol=1e-3)


def test_a_complete_graph_has_no_noise_to_speak_of():
    found = gg.memberships(gg.embed(1 - np.eye(6), 2, matrix="normalized"))
    assert_allclose(found.weights.sum(axis=1), 1, atol=1e-5)


def test_what_has_no_simplex_is_refused():
    adjacency = gg.sample_sbm([20, 20], [[0.9, 0.1], [0.1, 0.9]]).graph.to_scipy()
    for arguments, options, message in [
        ((adjacency, 21), {}, "from 1 to 20"),
        ((adjacency, 2), {"directed": True}, "directed graph"),
        ((-adjacency, 2), {}, "negative weights"),
        ((gg.embed(adjacency, 2), 3), {}, "as many blocks, not 3"),
        ((gg.embed(adjacency, 2, matrix="laplacian"),), {}, "laplacian"),
    ]:
        with pytest.raises(gg.InputError, match=message):
            gg.memberships(*arguments, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "blocks", "alpha", "most"),
    [(5000, B3, [1, 0.5, 0.5], 0.035), (6000, indefinite_blocks(20) - 0.08, 0.05, 0.012)],
)
def test_large_examples(n, blocks, alpha, most):
    sample = gg.sample_mmsbm(n, blocks, alpha, random_state=7)
    assert matched(gg.memberships(sample.graph, len(blocks)).weights, sample.weights)[1] < most


@pytest.mark.large
def test_a_small_clique_apart_does_not_spoil_the_rest(backend):
    rates = np.full((5, 5), 0.0006)
    rates[4] = rates[:, 4] = 0
    sample = gg.sample_sbm([1000] * 4 + [50], rates + np.diag([0.0135] * 4 + [0.95]))
    found = gg.memberships(sample.graph, backend=backend)
    assert agreement(found.weights.argmax(axis=1), sample.labels) > 0.99
