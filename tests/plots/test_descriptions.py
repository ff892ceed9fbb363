import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.clustering.overview import Mixing, graph_scree, mixing
from grdpg_gpu.plots.report.descriptions import (
    Attractions,
    describe_clusters,
    describe_spectrum,
    percent,
)
from tests.planted import block_graph


def told(adjacency, k):
    graph = gg.Graph.from_matrix(adjacency)
    found = gg.cluster(graph, k)
    sentences = Attractions(graph, mixing(graph, found)).sentences()
    return describe_clusters(found.clusters), [sentence.partition(":")[0] for sentence in sentences]


def test_planted_habits_are_told():
    rates = [[0.1, 1, 0.1], [1, 0.1, 0.1], [0.1, 0.1, 1.2]]
    overall, sentences = told(block_graph([60, 50, 40], rates, 30)[0], 3)
    assert overall == "1 keeps to itself and 2 are drawn to others"
    assert sentences == ["Clusters 0 and 1 attract each other"]


def test_direction_is_told():
    cycle = np.roll(np.eye(3), 1, axis=1) + 0.05
    sentences = told(block_graph([60, 50, 40], cycle, 20, directed=True)[0], 3)[1]
    assert {s.partition(",")[0] for s in sentences if "points" in s} == {
        f"Cluster {a} points to cluster {(a + 1) % 3}" for a in range(3)
    }


def test_weights_count_where_every_pair_is_an_edge():
    side = np.repeat([0, 1], [25, 15])
    overall = told((1 + 9.0 * np.equal.outer(side, side)) * (1 - np.eye(40)), 2)[0]
    assert overall == "all keep to themselves"


def test_chance_and_few_edges_show_no_leaning():
    adjacency, labels = block_graph([50] * 6, np.ones((6, 6)), 12)
    counts = np.eye(6)[labels].T @ adjacency @ np.eye(6)[labels]
    assert not Mixing(counts, counts).leanings.any()
    assert not Mixing(2 * np.eye(2), 2 * np.eye(2)).leanings.any()


@pytest.mark.parametrize(
    ("rates", "phrase"),
    [
        ([[1, 1], [1, 1]], "1 eigenvalue stands"),
        ([[1, 0.1], [0.1, 1]], "None is negative"),
        ([[0.2, 1], [1, 0.1]], "connect to other groups"),
        ([[0, 1], [1, 0]], "opposite pairs"),
    ],
)
def test_the_signature_is_explained(rates, phrase):
    graph = gg.Graph.from_matrix(block_graph([70, 70], rates, 25)[0])
    assert phrase in " ".join(describe_spectrum(graph_scree(graph, 0)))


def test_a_share_is_not_rounded_to_none_or_all():
    shares = [0, 1e-5, 0.034, 0.5, 0.997, 1]
    assert list(map(percent, shares)) == ["0%", "under 0.1%", "3.4%", "50%", "99.7%", "100%"]
