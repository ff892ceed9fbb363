"""Every model's edges come with the probabilities that it states."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.models import thinning
from grdpg_gpu.models.blocks import block_model, mixed_model
from grdpg_gpu.models.latent import distance_model, product_model

N = 40
RANDOM = np.random.default_rng(0)
BLOCKS = np.array([[0.9, 0.02, 0.5], [0.02, 0.0, 0.3], [0.5, 0.3, 1.0]])
ONE_WAY = np.array([[0.9, 0.6, 0.0], [0.02, 0.1, 0.3], [0.5, 0.8, 0.4]])
SIZES = [12, 15, 13]
LABELS = np.repeat([0, 1, 2], SIZES)
FACTORS = RANDOM.uniform(0.2, 1, N)
POINTS = RANDOM.normal(0, 2, (N, 2))
SIGNS = np.array([1, -1])
INDEFINITE = np.column_stack([np.full(N, 0.68), RANDOM.uniform(-0.66, 0.66, N)]) * FACTORS[:, None]
STRETCHED = INDEFINITE @ gg.random_transformation(SIGNS, stretch=3)


def model_and_chances(name):
    if name in ("sbm", "directed", "corrected", "corrected-directed"):
        directed, factors = "directed" in name, FACTORS if "corrected" in name else None
        blocks = ONE_WAY if directed else BLOCKS
        scale = 1 if factors is None else np.outer(factors, factors)
        return block_model(SIZES, blocks, factors, directed), blocks[LABELS][:, LABELS] * scale
    if name == "mixed":
        model = mixed_model(N, BLOCKS, 0.5, FACTORS, 0)
        return model, model.weights @ BLOCKS @ model.weights.T * np.outer(FACTORS, FACTORS)
    if name == "rdpg":
        return product_model(abs(INDEFINITE), None), abs(INDEFINITE) @ abs(INDEFINITE).T
    if name == "grdpg":
        return product_model(STRETCHED, SIGNS), INDEFINITE * SIGNS @ INDEFINITE.T
    return distance_model(POINTS, 2.0), expit(2 - cdist(POINTS, POINTS))


def edges_of(model, backend, seed):
    with backend.working("sample"):
        batches = [[backend.to_host(end) for end in batch] for batch in model.edges(backend, seed)]
    return np.concatenate(batches, axis=1)


def assert_frequencies(counts, chances, n_graphs):
    np.fill_diagonal(chances, 0)
    certain = (chances == 0) | (chances == 1)
    assert (counts[certain] == n_graphs * chances[certain]).all()
    gaps, variances = counts - n_graphs * chances, n_graphs * chances * (1 - chances)
    assert abs(gaps.sum()) < 4 * np.sqrt(2 * variances.sum())
    assert 0.8 < np.mean(gaps[variances > 2] ** 2 / variances[variances > 2]) < 1.2


MODELS = ["sbm", "directed", "corrected", "corrected-directed", "mixed", "rdpg", "grdpg", "hoff"]


@pytest.mark.parametrize("name", MODELS)
def test_pair_frequencies_match_the_probabilities(name):
    (model, chances), counts = model_and_chances(name), np.zeros((N, N))
    for seed in range(400):
        np.add.at(counts, tuple(edges_of(model, get_backend("cpu"), seed)), 1)
    assert_frequencies(counts if model.directed else counts + counts.T, chances, 400)


def test_pair_frequencies_match_a_kernel():
    def kernel(x, y):
        return 0.9 * np.exp(-((x - y) ** 2).sum(axis=-1) / 9)

    samples = (gg.sample_kernel(POINTS, kernel, bound=0.9, random_state=s) for s in range(200))
    counts = sum(sample.graph.to_scipy().toarray() for sample in samples)
    assert_frequencies(counts, kernel(POINTS[:, None], POINTS), 200)


@pytest.mark.parametrize("name", MODELS)
def test_every_backend_draws_the_same_graph(backend, name):
    model = model_and_chances(name)[0]
    drawn, reference = (model.sample(b, 3).graph for b in (backend, "cpu"))
    assert drawn.backend is backend
    assert drawn.n_edges * (2 - drawn.directed) == drawn.to_scipy().nnz > 0
    assert (drawn.to_scipy() != reference.to_scipy()).nnz == 0


def test_batches_do_not_change_the_graph(backend, monkeypatch):
    model = block_model([700, 500], [[0.5, 0.3], [0.3, 0.01]], None, False)
    reference = edges_of(model, get_backend("cpu"), 1)
    monkeypatch.setattr(type(backend.graphs), "sampling_batch", 2**30)
    found = edges_of(model, backend, 1)
    keys = [np.sort(edges.min(axis=0) * 1200 + edges.max(axis=0)) for edges in (reference, found)]
    assert np.array_equal(*keys)
    assert (np.diff(keys[0]) > 0).all()


@pytest.mark.parametrize("chance", [1e-300, 1e-15, 1e-9, 1e-7])
def test_tiny_probabilities_neither_overflow_nor_round(backend, chance):
    sizes = np.array([3_000_000, 2_000_000])
    cells = thinning.grouped_cells(sizes, lambda a, b: chance * (a != b) / 10, False)
    with backend.working("sample"):
        batches = thinning.draw_edges(backend, cells, None, None, False, 0)
        edges = np.concatenate([[backend.to_host(end) for end in batch] for batch in batches], 1)
    expected = sizes.prod() * chance / 10
    assert abs(edges.shape[1] - expected) <= 4 * np.sqrt(expected)
    for end, first, size in zip(edges, [0, sizes[0]], sizes, strict=True):
        assert ((first <= end) & (end < first + size)).all()
        assert abs((end - first - size / 2).sum()) <= 4 * size * np.sqrt(expected / 12)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 6, 7, 400])
def test_probability_one_gives_each_pair_once(backend, n, directed):
    graph = gg.sample_sbm([n], [[1]], directed=directed, backend=backend).graph
    assert graph.n_edges == n * (n - 1) // (2 - directed)
    assert np.array_equal(graph.to_scipy().toarray(), 1 - np.eye(n))
