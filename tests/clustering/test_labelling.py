import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grdpg_gpu import Graph
from grdpg_gpu.clustering import labelling as reach


def spread(backend, sources, targets, labels):
    labels = backend.asarray(np.array(labels, np.int32))
    reach.propagate_labels(
        backend, Graph.from_edges(sources, targets, backend=backend).adjacency, labels, 3
    )
    return backend.to_host(labels)


def test_the_majority_wins_and_the_unreached_stay(backend):
    labels = spread(backend, [0, 1, 2, 3, 5], [3, 3, 3, 4, 6], [1, 1, 2, -1, -1, -1, -1])
    assert_array_equal(labels, [1, 1, 2, 1, 1, -1, -1])


@pytest.mark.parametrize(("n", "n_first"), [(40, 20), (5000, None)])
def test_a_path_is_filled_from_its_ends(backend, n, n_first):
    labels = spread(backend, np.arange(n - 1), np.arange(1, n), [0] + [-1] * (n - 2) + [1])
    assert labels.min() == 0 and labels[15] == 0 and labels[-15] == 1
    assert np.count_nonzero(np.diff(labels)) == 1
    assert n_first in (None, np.count_nonzero(labels == 0))
