import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit

import grdpg_gpu as gg
from grdpg_gpu.models.latent import ALL_PAIRS_CHECKED, distance_model, product_model


@pytest.mark.parametrize("n", [50, ALL_PAIRS_CHECKED + 1])
@pytest.mark.parametrize("odd", [[[1e-4, 2e-4], [1e-4, 3e-4]], [[1.1, 0], [1.0, 0]]])
def test_one_impossible_pair_is_found(n, odd):
    positions = np.tile([1e-3, 0], (n, 1)) * np.random.default_rng(0).uniform(0.5, 1, (n, 2))
    positions[[7, 31]] = odd
    positions[:, 1] += 1e-9 * np.arange(n) / n
    with pytest.raises(gg.InputError, match=r"Nodes (7 and 31|31 and 7) .* outside"):
        gg.sample_grdpg(positions, [1, -1])


def test_rounding_is_not_refused():
    vertices = gg.block_vertices([[0, 1], [1, 0]])
    positions = vertices.positions[[0, 0, 1, 1, 1]] @ gg.random_transformation([1, -1], stretch=3)
    assert gg.sample_grdpg(positions, vertices.signs).graph.n_edges == 6


def test_a_stretch_does_not_slow_the_sampler():
    positions = np.random.default_rng(0).uniform([0.2, -0.1], [0.3, 0.1], (500, 2))
    moved = positions @ [[np.cosh(4), np.sinh(4)], [np.sinh(4), np.cosh(4)]]
    assert product_model(moved, [1, -1]).n_picks < 2 * 0.25**2 * 500**2 / 2


def test_distance_model_visits_few_pairs_for_each_edge(backend):
    positions = np.random.default_rng(0).uniform(0, 80, (3000, 2))
    distances, model = pdist(positions), distance_model(positions, 1.0)
    rows, columns = model.sample(backend, 0).graph.to_scipy().nonzero()
    lengths = np.linalg.norm(positions[rows] - positions[columns], axis=1)[rows < columns]
    bins = [0, 1, 2, 4, 6, 9, 200]
    expected = np.histogram(distances, bins, weights=expit(1 - distances))[0]
    assert (abs(np.histogram(lengths, bins)[0] - expected) < 4 * np.sqrt(expected)).all()
    assert model.n_picks < 12 * len(lengths)


def test_a_kernel_runs_on_the_backend(backend):
    def next_door(x, y):
        return abs(x - y).sum(axis=-1) == 1

    sample = gg.sample_kernel(np.arange(300)[:, None], next_door, backend=backend)
    assert sample.signs is None
    assert np.array_equal(sample.graph.to_scipy().toarray(), np.eye(300, k=1) + np.eye(300, k=-1))


def test_positions_on_a_gpu_give_a_graph_there(cuda):
    graph = gg.sample_rdpg(cuda.asarray(np.ones((5, 1)))).graph
    assert (graph.on_device, graph.backend.name, graph.n_edges) == (True, "cuda", 10)


@pytest.mark.parametrize(
    ("kernel", "bound", "message"),
    [
        (lambda x, y: (x + y)[:, 0], 1, "outside"),
        (lambda x, y: (x * y)[:, 0], 0.3, "Raise the bound"),
        (lambda x, y: x[:, 0], 1, "symmetric"),
        (lambda x, y: x @ y.T, 1, "one number for each pair"),
        (lambda x, y: x[:, 0] * np.nan, 1, "NaN"),
        (lambda x, y: (x * y)[:, 0], 0, "bound"),
    ],
)
def test_unusable_kernels_are_refused(backend, kernel, bound, message):
    with pytest.raises(gg.InputError, match=message):
        gg.sample_kernel(np.linspace(0, 1, 30)[:, None], kernel, bound=bound, backend=backend)


def test_estimated_positions_are_sampled_with_their_probabilities_clipped():
    positions = gg.embed(gg.sample_sbm([30, 30], [[0.8, 0.02], [0.02, 0.8]]).graph, 2).positions
    with pytest.raises(gg.InputError, match="clip=True"):
        gg.sample_rdpg(positions)
    chances = np.triu(positions @ positions.T, 1).clip(0, 1)
    graph = gg.sample_rdpg(positions, clip=True).graph
    assert not np.triu(graph.to_scipy().toarray())[chances == 0].any()
    assert abs(graph.n_edges - chances.sum()) < 4 * (chances * (1 - chances)).sum() ** 0.5
