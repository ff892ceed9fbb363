"""Long, thin graphs take the shift-invert route, and others do not."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg


@pytest.mark.parametrize("matrix", ["laplacian", "normalized-laplacian"])
@pytest.mark.parametrize("seed", range(3))
def test_the_route_agrees_with_dense(backend, matrix, seed):
    random = np.random.default_rng(seed)
    graph = nx.disjoint_union(nx.grid_2d_graph(3, 80), nx.cycle_graph(int(random.integers(20, 90))))
    graph.add_nodes_from(range(1000, 1000 + seed))
    nx.set_edge_attributes(graph, {e: random.lognormal(0, seed) for e in graph.edges}, "weight")
    exact = nx.laplacian_matrix if matrix == "laplacian" else nx.normalized_laplacian_matrix
    found = gg.embed(nx.to_scipy_sparse_array(graph), 7, matrix=matrix, backend=backend)
    assert found.convergence.method == "shift-invert"
    expected = np.linalg.eigvalsh(exact(graph).toarray())[:7]
    assert_allclose(found.eigenvalues, expected, rtol=1e-6, atol=1e-12)


def test_a_tangle_with_a_tail_is_not_factored():
    graph = nx.random_regular_graph(6, 3000, seed=0)
    nx.add_path(graph, range(2999, 3100))
    assert gg.embed(graph, 3, matrix="laplacian").convergence.method == "lanczos"
