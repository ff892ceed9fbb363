import numpy as np
import pytest
from numpy.testing import assert_array_equal

import grdpg_gpu as gg
from tests.planted import block_graph

pytest.importorskip("pandas")

RATES = [[0.1, 1], [1, 0.2]]


def test_every_result_is_a_table_with_a_short_repr(backend):
    adjacency = block_graph([40, 30], RATES, 20)[0]
    graph = gg.Graph.from_matrix(adjacency, backend=backend)
    embedding, log = gg.embed(graph, 2), gg.sample_enterprise(99, 60)
    placed, clusters = embedding.transform(adjacency[:3]), gg.cluster(graph, 2, method="gmm")
    blocks, posterior = gg.memberships(embedding), gg.posterior(embedding)
    links, ranks = gg.links(graph, split="70%"), gg.anomalies(log.events, log.split)
    windows = gg.embed_snapshots([adjacency, 2 * adjacency], 2)

    for result, headings, column, values in [
        (embedding, "node x1 x2", "x2", embedding.positions[:, 1]),
        (placed, "node x1 x2", "x1", placed.positions[:, 0]),
        (clusters, "node cluster p0 p1", "cluster", clusters.labels),
        (blocks, "node m1 m2", "m2", blocks.weights[:, 1]),
        (posterior, "node x1 x2 se1 se2", "se2", posterior.covariances[:, 1, 1] ** 0.5),
        (links, "source target score appeared", "score", links.scores),
        (
            ranks,
            "rank source p_value log10_p new_edges expected new_host most_surprising evidence "
            "observed usual partners events first_time last_time alerted_before incident "
            "explanation",
            "source",
            ranks.sources,
        ),
        (windows, "node start moved x1 x2", "x1", windows.positions[..., 0].ravel()),
    ]:
        assert list(result.to_frame()) == headings.split()
        assert_array_equal(result.to_frame()[column].tolist(), values.tolist())
        assert len(repr(result)) < 100


def test_the_targets_of_a_bipartite_graph_follow_its_sources():
    found = gg.cluster(block_graph([20, 20], RATES, 8, right_sizes=[10, 15])[0], 2)
    frame = found.to_frame()
    assert frame["side"].tolist() == ["source"] * 40 + ["target"] * 25
    assert_array_equal(frame["cluster"], np.append(found.labels, found.right_labels))
