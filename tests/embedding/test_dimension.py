import gc
import weakref

import numpy as np
import pytest
import scipy.sparse as sp

import grdpg_gpu as gg
from grdpg_gpu.embedding.dimension import signal
from tests.planted import block_graph

RULES = ["noise-edge", "elbow", "cross-validation"]
MIXED = [[1, 12, 1, 1], [12, 1, 1, 1], [1, 1, 12, 1], [1, 1, 1, 12]]


@pytest.mark.large
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("directed", [False, True])
def test_each_rule_finds_the_rank_of_a_block_model(backend, rule, directed):
    adjacency, _ = block_graph([300] * 4, MIXED, 60, directed=directed)
    embedding = gg.embed(adjacency, dimension=rule, backend=backend)
    assert embedding.signature == ((4, 0) if directed else (3, 1))
    assert f"The {rule} rule chose d = 4." in embedding.notes


@pytest.mark.parametrize("rule", ["noise-edge", "cross-validation"])
@pytest.mark.parametrize("seed", range(3))
def test_hubs_without_structure_have_one_dimension(rule, seed):
    random = np.random.default_rng(seed)
    sources, targets = (random.random((2, 30_000)) ** 2 * 3000).astype(int)
    assert gg.embed(gg.Graph.from_edges(sources, targets), dimension=rule).signature == (1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_no_noise_is_counted_in_a_large_graph(seed):
    blocks = 0.00002 + 0.001 * np.eye(5)
    graph = gg.sample_sbm([20_000] * 5, blocks, random_state=seed).graph
    assert gg.embed(graph).signature == (5, 0)


def test_the_choice_is_capped_and_says_so():
    adjacency, _ = block_graph([20] * 70, np.eye(70) + 0.001, 16)
    embedding = gg.embed(adjacency)
    assert len(embedding.eigenvalues) == 64
    assert any("the most it chooses" in note for note in embedding.notes)


@pytest.mark.parametrize("directed", [False, True])
def test_the_vectors_that_chose_the_dimension_shorten_the_solve(directed):
    adjacency, _ = block_graph([2000] * 4, MIXED, 30, directed=directed)
    chosen, given = (gg.embed(adjacency, d, matrix="regularized") for d in (None, 4))
    assert chosen.convergence.n_products < given.convergence.n_products
    np.testing.assert_allclose(chosen.eigenvalues, given.eigenvalues, rtol=1e-5)


def test_what_those_vectors_lack_is_still_found():
    """A star has the adjacency's largest eigenvalues, and none of the regularized matrix's."""
    blocks, star = (
        block_graph([500] * 4, MIXED, 30)[0],
        np.pad(np.ones((1, 1600)), ((0, 1600), (1, 0))),
    )
    found = gg.embed(sp.block_diag([blocks, sp.csr_array(star + star.T)], "csr"))
    np.testing.assert_allclose(found.eigenvalues[:2], [40, -40], rtol=1e-5)


def test_a_graph_remembers_its_signal_for_as_long_as_it_lives():
    graph = gg.Graph.from_matrix(block_graph([100] * 4, MIXED, 30)[0])
    first = signal(graph, seed=1)
    assert signal(graph, seed=1) is first
    remembered = weakref.ref(signal(graph, seed=2))
    assert remembered() not in (None, first)
    del graph
    gc.collect()
    assert remembered() is None
