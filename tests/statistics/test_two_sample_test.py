import numpy as np
import pytest
from scipy.stats import kstest

import grdpg_gpu as gg
from tests.planted import block_graph

RATES = [[1, 6], [6, 2]]
KINDS = [{}, {"directed": True}, {"right_sizes": [30, 50]}]


def p_value(first, second, backend="cpu", **options):
    options = {"n_resamples": 19, "backend": backend} | options
    return gg.latent_position_test(first, second, **options).p_value


@pytest.mark.parametrize("kind", KINDS)
def test_p_values_are_uniform_when_nothing_changed(kind):
    def draw(seed):
        graph = block_graph([25, 25], RATES, 4, seed=seed, **kind)[0]
        return graph * np.outer(*(np.linspace(1, 5, n) for n in graph.shape))

    p = [p_value(draw(2 * i), draw(2 * i + 1), n_components=2, random_state=i) for i in range(60)]
    assert kstest(p - np.random.default_rng(0).random(60) / 20, "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_other_rates_are_seen(backend, kind):
    first = block_graph([40, 40], RATES, 15, **kind)[0]
    second = block_graph([40, 40], [[3, 6], [6, 0]], 15, seed=1, **kind)[0]
    assert p_value(first, second, backend, n_resamples=9) == 0.1


def test_a_change_of_signature_is_seen_though_the_sum_hides_it():
    first = block_graph([100, 100], [[3, 1], [1, 3]], 25)[0]
    second = block_graph([100, 100], [[1, 3], [3, 1]], 25, seed=1)[0]
    found = gg.latent_position_test(first, second)
    assert (found.p_value, found.n_components) == (0.005, 1)
    assert found.scores["other"] > 10 > 3 > found.scores["blocks"]


def test_positions_moved_within_the_group_are_not_a_difference():
    signs, blocks = [1, -1], np.arange(200) % 2
    positions = gg.block_vertices([[0.2, 0.6], [0.6, 0.3]]).positions[blocks]
    stretched = positions @ gg.random_transformation(signs, stretch=2)
    assert abs(stretched @ stretched.T - positions @ positions.T).max() > 0.1
    first, second, third = (
        gg.sample_grdpg(x, signs, random_state=seed).graph
        for seed, x in enumerate([positions, stretched, np.roll(positions, 1, axis=0)])
    )
    assert p_value(first, second) > 0.05 == p_value(first, third)


def test_nodes_are_matched_by_name(backend):
    matrix = block_graph([20, 20], RATES, 8)[0]
    names, order = np.array([f"n{i}" for i in range(40)]), np.random.default_rng(0).permutation(40)
    first = gg.Graph.from_matrix(matrix, nodes=names)
    second = gg.Graph.from_matrix(matrix[order][:, order], nodes=names[order])
    assert p_value(first, second, backend) == 1


@pytest.mark.parametrize("weight", [1e-200, 1, 1e200])
def test_one_edge_to_a_new_node_is_no_evidence(weight):
    first = gg.Graph.from_edges([1, 2, 3], [2, 3, 1], [weight] * 3)
    second = gg.Graph.from_edges([1, 2, 3, 3], [2, 3, 1, 9], [weight] * 4)
    assert p_value(first, second) == 1


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (gg.Graph.from_edges([0], [1], directed=True), {}, "two kinds"),
        (gg.Graph.from_edges(["a"], ["b"]), {}, "no node in common"),
        (np.zeros((3, 3)), {}, "no edges"),
        (np.ones((3, 3)), {"n_resamples": 0}, "n_resamples must"),
        (np.ones((3, 3)), {"n_components": 1.5}, "n_components must"),
        (np.ones((3, 3)), {"n_components": 4}, "from 1 to 3"),
    ],
)
def test_what_cannot_be_compared_is_refused(second, options, message):
    with pytest.raises(gg.InputError, match=message):
        p_value(np.ones((3, 3)), second, **options)
