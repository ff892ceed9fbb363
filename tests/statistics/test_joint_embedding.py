import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.planted import block_graph

TABLES = [[1, 0.1], [0.1, 1]], [[0.1, 1], [1, 0.1]], [[1, 0.2], [0.2, 0.5]]


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"right_sizes": [20, 25]}])
def test_it_is_the_dense_method(backend, kind):
    graphs = [
        block_graph([35, 30], x, 14, seed=i, **kind)[0].toarray() for i, x in enumerate(TABLES)
    ]
    parts = [np.linalg.svd(graph) for graph in graphs]
    left = np.linalg.svd(np.hstack([u[:, :2] * s[:2] ** 0.5 for u, s, _ in parts]))[0][:, :2]
    right = np.linalg.svd(np.hstack([v[:2].T * s[:2] ** 0.5 for _, s, v in parts]))[0][:, :2]

    found = gg.embed_jointly(graphs, 2, backend=backend)

    others = found.positions if found.right_positions is None else found.right_positions
    assert_allclose(found.positions.T @ found.positions, np.eye(2), atol=1e-5)
    for graph, score in zip(graphs, found.scores, strict=True):
        expected = left @ left.T @ graph @ right @ right.T
        assert_allclose(found.positions @ score @ others.T, expected, atol=1e-4)


def test_scores_keep_each_graphs_signature_and_the_data_chooses_d():
    found = gg.embed_jointly([block_graph([80, 70], table, 30)[0] for table in TABLES[:2]])
    assert np.sign(np.linalg.eigvalsh(found.scores)).tolist() == [[1, 1], [-1, 1]]


def test_nodes_are_matched_by_name():
    graphs = [gg.Graph.from_edges(["b"], ["c"]), gg.Graph.from_edges(["a"], ["c"])]
    found = gg.embed_jointly(graphs, 3)
    assert found.nodes.tolist() == ["a", "b", "c"]
    rebuilt = found.positions @ found.scores @ found.positions.T
    assert_allclose(rebuilt[:, 2], [[0, 1, 0], [1, 0, 0]], atol=1e-5)
    with pytest.raises(gg.InputError, match="all undirected"):
        gg.embed_jointly([graphs[0], gg.Graph.from_edges(["a"], ["c"], directed=True)])
