import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from grdpg_gpu import Graph
from grdpg_gpu.clustering.block_table import block_table, log_likelihood
from grdpg_gpu.clustering.refinement import refined
from tests.planted import block_graph


@pytest.mark.parametrize("directed", [False, True])
def test_spoilt_labels_are_mended_and_score_higher(backend, directed):
    adjacency, truth = block_graph(
        [60] * 3, [[9, 1, 1], [1, 1, 9], [1, 9, 1]], 30, directed=directed
    )
    spoilt = np.where(np.arange(180) % 5, truth, (truth + 1) % 3)
    spoilt[7] = truth[7] = -1
    graph, start = Graph.from_matrix(adjacency, backend=backend), backend.asarray(spoilt, np.int32)
    (found,) = refined(graph, [start], 3)
    assert_array_equal(backend.to_host(found), truth)
    before, after = (log_likelihood(block_table(graph, [x], 3)) for x in (start, found))
    assert after > before


def test_the_likelihood_of_two_triangles(backend):
    graph = Graph.from_edges([0, 0, 1, 3, 3, 4], [1, 2, 2, 4, 5, 5], backend=backend)
    labels = backend.asarray(np.repeat([0, 1], 3), np.int32)
    assert_allclose(log_likelihood(block_table(graph, [labels], 2)), 12 * np.log(2))


def test_no_cluster_is_emptied(backend):
    graph = Graph.from_matrix(block_graph([100], [[1]], 10)[0], backend=backend)
    labels = backend.asarray(np.arange(100) < 2, np.int32)
    assert set(backend.to_host(refined(graph, [labels], 2)[0])) == {0, 1}
