import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.embedding.matrices import graph_matrix
from grdpg_gpu.solvers.eigen.sketch import sketch
from tests.planted import block_graph


def sketched(backend, adjacency, count, **options):
    graph = gg.Graph.from_matrix(adjacency, backend=backend)
    with backend.working("test"):
        found = sketch(graph_matrix(graph, "normalized"), count, n_rounds=4, **options)
        return found, backend.to_host(found.vectors)


@pytest.mark.parametrize("lowest", [None, -1.0])
def test_the_leading_pairs_are_those_of_a_dense_solver(backend, lowest):
    table = [[1, 0.05, 0.05], [0.05, 0.05, 1], [0.05, 1, 0.05]]
    adjacency = block_graph([50, 50, 50], table, 20)[0].toarray()
    degrees = adjacency.sum(axis=1)
    matrix = adjacency / np.sqrt(np.outer(degrees, degrees))
    values = np.linalg.eigvalsh(matrix)

    found, vectors = sketched(backend, adjacency, 12, lowest=lowest)

    leading = values[np.argsort(-values)[:2] if lowest else np.argsort(-abs(values))[:3]]
    assert_allclose(found.values[: len(leading)], leading, atol=1e-4)
    assert_allclose(vectors @ vectors.T, np.eye(12), atol=1e-4)
    assert_allclose(vectors @ matrix @ vectors.T, np.diag(found.values), atol=1e-4)
    assert_allclose(np.linalg.norm(vectors @ matrix, axis=1), found.sizes, atol=1e-4)


def test_vectors_past_the_rank_have_no_size(backend):
    star = np.zeros((30, 30))
    star[0, 1:] = star[1:, 0] = 1
    found, _ = sketched(backend, star, 6)
    assert_allclose(np.sort(found.values), [-1, 0, 0, 0, 0, 1], atol=1e-3)
    assert found.sizes[2:].max() < 1e-3
