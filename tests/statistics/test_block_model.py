import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.planted import block_graph

TABLE = [[1, 0.3], [0.3, 0.1]]


def all_probabilities(model):
    n = len(model.nodes)
    return model.probabilities(*np.indices((n, n)).reshape(2, -1)).reshape(n, n)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("corrected", [False, True])
def test_it_expects_the_edges_that_each_two_blocks_have(backend, directed, corrected):
    adjacency, labels = block_graph([40, 30], TABLE, 6, directed=directed)
    model = gg.fit_block_model(adjacency, labels, degree_corrected=corrected, backend=backend)
    chances, members = all_probabilities(model), np.eye(2)[labels]
    assert_allclose(members.T @ chances @ members, members.T @ adjacency @ members)
    for axis in (0, 1):
        degrees = adjacency.sum(axis=axis) if corrected else np.ones(70)
        totals = chances.sum(axis=axis)[:40]
        assert_allclose(totals / totals.mean(), degrees[:40] / degrees[:40].mean(), rtol=0.06)


@pytest.mark.parametrize("directed", [False, True])
def test_samples_follow_the_probabilities_even_where_they_are_capped(backend, directed):
    adjacency = block_graph([8, 6], TABLE, 3, directed=directed)[0].toarray()
    adjacency[:2], adjacency[:, :2] = 1, 1
    model = gg.fit_block_model(adjacency, np.arange(14) < 8)
    draws = [model.sample(backend=backend, random_state=seed) for seed in range(150)]
    mean, chances = np.mean([x.to_scipy().toarray() for x in draws], 0), all_probabilities(model)
    assert chances.max() == 1 and draws[0].directed == directed
    assert (abs(mean - chances) <= 4 * np.sqrt(chances * (1 - chances) / 150) + 1e-9).all()


def test_labels_may_be_keyed_by_name_or_a_clustering():
    graph = gg.Graph.from_edges(list("aabxxy"), list("bccyzz"))
    model = gg.fit_block_model(graph, dict(zip("zyxcba", "RRRLLL", strict=True)))
    assert model.blocks.tolist() == ["L", "R"] and model.labels.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.sample().nodes.tolist() == list("abcxyz")
    assert_allclose(gg.fit_block_model(graph, gg.cluster(graph, 2)).block_matrix, np.eye(2))
    with pytest.raises(gg.InputError, match="5 nodes have no label"):
        gg.fit_block_model(graph, {"a": 0})
    with pytest.raises(gg.InputError, match="one label for each of 6"):
        gg.fit_block_model(graph, [0, 1])
