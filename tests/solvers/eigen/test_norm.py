import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import grdpg_gpu as gg
from grdpg_gpu.embedding.matrices import graph_matrix
from grdpg_gpu.solvers.eigen.norm import estimate_norm
from grdpg_gpu.solvers.eigen.singular import Gram


@pytest.mark.parametrize("n_steps", [25, 120])  # Long after it converges, it must not drift.
@pytest.mark.parametrize("seed", range(4))
def test_the_estimate_is_just_under_the_norm(backend, seed, n_steps):
    random = np.random.default_rng(seed)
    half = sp.random_array((300, 300), density=0.01 * (1 + seed), rng=random, format="csr")
    half.data = random.normal(size=half.nnz) ** (1 + seed)
    for matrix, power in ((half + half.T, 1), (half, 2)):
        operator = graph_matrix(gg.Graph.from_matrix(matrix, backend=backend), "adjacency")
        with backend.working("test"):
            found = estimate_norm(
                Gram(operator) if power == 2 else operator, n_steps, np.float32, 1
            )
        ratio = found ** (1 / power) * operator.unit / np.linalg.norm(matrix.toarray(), 2)
        assert 0.99 < ratio < 1.0001


@pytest.mark.parametrize(
    ("graph", "norm"), [(nx.path_graph(2), 1), (nx.star_graph(49), 7), (nx.complete_graph(9), 8)]
)
def test_a_space_that_runs_out_gives_the_norm(backend, graph, norm):
    graph = gg.Graph.from_matrix(nx.to_scipy_sparse_array(graph), backend=backend)
    with backend.working("test"):
        found = estimate_norm(graph_matrix(graph, "adjacency"), 30, np.float32, 0)
    assert found == pytest.approx(norm, rel=1e-4)
