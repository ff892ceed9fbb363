"""Graphs, results and errors can be pickled, copied and sent to a worker."""

import copy
import multiprocessing
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import THREADED_FROM

BLOCKS = [[0.012, 0.002], [0.002, 0.012]]


def copies(value):
    return pickle.loads(pickle.dumps(value)), copy.deepcopy(value)


@pytest.fixture(scope="module")
def large():
    graph = gg.sample_sbm([2000, 2000], BLOCKS).graph
    assert graph.n_entries > THREADED_FROM
    return graph


def test_work_on_a_graph_leaves_nothing_in_its_state(large):
    before = pickle.dumps(large)
    gg.cluster(large, 2)
    assert pickle.dumps(large) == before
    assert joblib.hash(large) == joblib.hash(pickle.loads(before))
    for graph in copies(large):
        assert_array_equal(gg.embed(graph, 2).positions, gg.embed(large, 2).positions)


@pytest.mark.parametrize(
    "make",
    [
        lambda graph: gg.embed(graph, 2),
        lambda graph: gg.cluster(graph, 2),
        lambda graph: gg.memberships(graph, 2),
        lambda graph: gg.posterior(gg.embed(graph, 2)),
        lambda graph: gg.links(graph, top=1, method="grdpg", n_components=2),
        lambda graph: gg.embed_snapshots([graph, graph], 2),
    ],
)
def test_a_large_result_is_copied_whole(large, make):
    result = make(large)
    arrays = {name: x for name, x in vars(result).items() if isinstance(x, np.ndarray)}
    assert arrays
    for again in copies(result):
        for name, array in arrays.items():
            assert_array_equal(getattr(again, name), array)


def test_a_copied_clustering_still_gives_its_embedding(backend, large):
    clustering = gg.cluster(large, 2, backend=backend)
    again = pickle.loads(pickle.dumps(clustering))
    assert again.embedding.backend == clustering.backend
    assert_allclose(again.embedding.positions, clustering.embedding.positions)


def test_samples_logs_and_anomalies_are_copied():
    sample = gg.sample_sbm([20, 20], [[0.5, 0.1], [0.1, 0.5]])
    ends = np.random.default_rng(0).integers(200, size=(2, 5000))
    log = gg.Events.from_edges(*ends, np.arange(5000))
    found = gg.anomalies(log, "70%")
    for sample_again, log_again, found_again in copies((sample, log, found)):
        assert_array_equal(sample_again.positions, sample.positions)
        assert repr(log_again) == repr(log)
        assert_array_equal(found_again.p_values, found.p_values)


def test_a_workers_error_reaches_its_parent():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        job = pool.apply_async(gg.Graph.from_edges, (["a", None, "c"], ["b", "c", "a"]))
        with pytest.raises(gg.InputError, match="position 1 is missing"):
            job.get(60)
