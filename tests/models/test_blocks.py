import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg

B = np.array([[0.2, 0.6], [0.6, 0.3]])


def test_the_truth_gives_the_probabilities(backend):
    factors = np.linspace(0.1, 1, 30)
    sample = gg.sample_sbm([10, 20], B, degree_factors=factors, backend=backend)
    expected = B[sample.labels][:, sample.labels] * np.outer(factors, factors)
    assert sample.labels.tolist() == [0] * 10 + [1] * 20
    assert sample.signs.tolist() == [1, -1]
    assert_allclose(sample.positions * sample.signs @ sample.positions.T, expected)


def test_a_directed_model_has_two_positions():
    blocks = np.array([[0.1, 0.7], [0.0, 0.3]])
    sample = gg.sample_sbm([3, 2], blocks, directed=True)
    expected = blocks[sample.labels][:, sample.labels]
    assert_allclose(sample.positions @ sample.right_positions.T, expected, atol=1e-12)


def test_mixed_memberships_follow_alpha():
    sample = gg.sample_mmsbm(3000, B / 100, [3, 1], random_state=2)
    weights, x = sample.weights[:50], sample.positions[:50]
    assert_allclose(sample.weights.mean(axis=0), [0.75, 0.25], atol=0.02)
    assert_allclose(x * sample.signs @ x.T, weights @ B @ weights.T / 100)


def test_nodes_without_edges_stay(backend):
    graph = gg.sample_sbm([4, 0, 3], np.zeros((3, 3)), backend=backend).graph
    assert (graph.n_nodes, graph.n_edges, graph.nodes.tolist()) == (7, 0, list(range(7)))


def test_a_hub_is_not_paired_with_itself():
    graph = gg.sample_sbm([3], [[1]], degree_factors=[10, 0.1, 0]).graph
    assert graph.to_scipy().toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: gg.sample_sbm([5, 5], B * 2), "outside"),
        (lambda: gg.sample_sbm([5, 5], -B), "outside"),
        (lambda: gg.sample_sbm([5, 5], B * np.nan), "finite"),
        (lambda: gg.sample_sbm([5, 5], [[0.1, 0.2], [0.3, 0.1]]), "symmetric"),
        (lambda: gg.sample_sbm([5, 5], [[0.1, 0.2], [0.3]]), "array of numbers"),
        (lambda: gg.sample_sbm([5], B), "1 sizes but 2 blocks"),
        (lambda: gg.sample_sbm([5, 2.5], B), "whole numbers"),
        (lambda: gg.sample_sbm([2**31, 1], B), "2,147,483,647 nodes"),
        (lambda: gg.sample_sbm([10**6, 1], B * 1.6), "limit"),
        (lambda: gg.sample_sbm([2, 2], B, degree_factors=[1, 1, 1, 2]), "1.2, outside"),
        (lambda: gg.sample_sbm([2, 2], B, degree_factors=[1, 1]), "one for each node"),
        (lambda: gg.sample_sbm([2, 2], B, random_state=-1), "random_state"),
        (lambda: gg.sample_mmsbm(10, B, [1, 1, 1]), "alpha"),
        (lambda: gg.sample_mmsbm(10, B, 0), "alpha"),
        (lambda: gg.sample_mmsbm(10, B, 1, degree_factors=[3] * 10), "outside"),
    ],
)
def test_impossible_models_are_refused(draw, message):
    with pytest.raises(gg.InputError, match=message):
        draw()
