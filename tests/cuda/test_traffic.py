"""What links and anomalies send across the bus, and that their results are the CPU's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.detection.scoring import factors
from grdpg_gpu.prediction import blend, top_k

N, M = 400, 20_000


@pytest.fixture(scope="module")
def edges():
    """Three planted blocks, with so many edges a node that only an array of edges is large."""
    random = np.random.default_rng(0)
    sources, targets = random.integers(N, size=(2, M), dtype=np.int32)
    return sources, np.where(random.random(M) < 0.7, targets // 3 * 3 + sources % 3, targets)


@pytest.fixture(autouse=True)
def tight_solves(monkeypatch):
    """Two backends' rough solves differ by more than a slip in the rest might."""
    monkeypatch.setattr(factors, "_ROUGH", 1e-5)


def n_large(transfers):
    """How many have over two bytes an event. The solver's small matrices have fewer."""
    return sum(n_bytes > 2 * M for n_bytes in transfers)


@pytest.mark.parametrize("directed", [False, True])
def test_a_graph_on_the_device_stays_there_for_links(cuda, edges, machine, monkeypatch, directed):
    monkeypatch.setattr(top_k, "EVERY_PAIR_UP_TO", 1000)
    monkeypatch.setattr(blend, "_MOST_POSITIVES", 500)
    graph = gg.Graph.from_edges(*map(cuda.asarray, edges), directed=directed)
    tally = machine.start_tally()
    found = gg.links(graph, top=2, n_components=3)

    assert n_large(tally.downloads) == 0
    assert n_large(tally.uploads) <= 2  # the random order of the pairs, and a sample of non-edges
    assert all(map(is_on_device, (found.sources, found.targets, found.scores)))
    graph = gg.Graph.from_edges(*edges, directed=directed, backend="cpu")
    expected = gg.links(graph, top=2, n_components=3)
    assert np.mean(found.targets.get() == expected.targets) > 0.99
    assert_allclose(found.scores.get(), expected.scores, rtol=1e-3)


@pytest.mark.parametrize("model", ["embedding", "plain", "dirichlet"])
def test_a_log_goes_up_once_and_only_scores_come_down(cuda, edges, machine, model):
    events = gg.Events.from_edges(*edges, np.arange(M))
    asked = {"model": model, "calibrate": False} | (
        {"n_components": 3} if model == "embedding" else {}
    )
    tally = machine.start_tally()
    found = gg.anomalies(events, 0.9 * M, backend=cuda, **asked)

    assert n_large(tally.uploads) == 5  # sources, targets, first and last times, and counts
    assert n_large(tally.downloads) == 0
    assert found.backend == "cuda"
    expected = gg.anomalies(events, 0.9 * M, backend="cpu", **asked)
    ours, theirs = (np.argsort(result.sources) for result in (found, expected))
    assert_array_equal(found.n_new_edges[ours], expected.n_new_edges[theirs])
    assert_allclose(found.p_values[ours], expected.p_values[theirs], atol=2e-3)


def test_features_and_similar_nodes_stay_on_the_device(cuda, edges, machine):
    graph = gg.Graph.from_edges(*map(cuda.asarray, edges))
    tally = machine.start_tally()
    found = gg.features(graph, 32)
    nearest = found.similar(top=30)

    assert n_large(tally.uploads + tally.downloads) == 0
    assert all(map(is_on_device, (found.positions, nearest.others, nearest.similarities)))
    assert np.mean(nearest.nodes.get() % 3 == nearest.others.get() % 3) > 0.99
    expected = gg.features(gg.Graph.from_edges(*edges, backend="cpu"), 32).similar(top=30)
    assert_allclose(nearest.similarities.get(), expected.similarities, atol=2e-3)
