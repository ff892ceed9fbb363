import pickle
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import grdpg_gpu as gg
from grdpg_gpu.estimators import GraphClustering, GraphEmbedding, NodeFeatures
from tests.planted import agreement, block_graph

ADJACENCY, LABELS = block_graph([60, 50], [[0.1, 1], [1, 0.2]], 30)


@parametrize_with_checks(
    [GraphEmbedding(2), GraphClustering(2)],
    expected_failed_checks=lambda _: {"check_clustering": "It passes points, and not a graph."},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "function"), [(GraphEmbedding, gg.embed), (GraphClustering, gg.cluster)]
)
def test_parameters_are_those_of_the_function(estimator, function):
    defaults = {name: p.default for name, p in signature(function).parameters.items()}
    del defaults["graph"]
    del defaults["comm"]  # scikit-learn copies parameters, and a communicator is not to be copied.
    assert estimator().get_params() == defaults


def test_a_pipeline_classifies_unseen_nodes_and_needs_the_negative_dimension():
    pipeline = make_pipeline(GraphEmbedding(), LogisticRegression())
    search = GridSearchCV(pipeline, {"graphembedding__n_components": [1, 2]}, cv=3)
    one, two = search.fit(ADJACENCY, LABELS).cv_results_["mean_test_score"]
    assert one < 0.9 and two == 1


def test_estimators_give_what_the_functions_do_and_survive_pickling(backend):
    graph = gg.Graph.from_matrix(ADJACENCY, backend=backend)
    options = {"matrix": "regularized", "random_state": 3}
    models = [clone(kind(2, **options)).fit(graph) for kind in (GraphEmbedding, GraphClustering)]

    embedder, clusterer = pickle.loads(pickle.dumps(models))

    positions = gg.embed(graph, 2, **options).positions
    assert_array_equal(embedder.embedding_.positions, positions)
    assert_allclose(embedder.transform(ADJACENCY[:5]), positions[:5], atol=1e-4)
    assert embedder.signature_ == (1, 1) and agreement(clusterer.labels_, LABELS) == 1


def test_set_output_keeps_the_names_of_a_labelled_matrix():
    pd = pytest.importorskip("pandas")
    names = [f"n{i}" for i in range(len(LABELS))]
    frame = pd.DataFrame(ADJACENCY.toarray(), names, names)
    model = GraphEmbedding(2).set_output(transform="pandas")
    found = model.fit_transform(frame)
    assert list(found.index) == names and list(found) == ["graphembedding0", "graphembedding1"]
    assert_allclose(model.transform(frame[3:5]), found[3:5], atol=1e-4)


def test_a_table_of_edges_is_not_taken_for_a_matrix(tmp_path):
    with pytest.raises(gg.InputError, match="as_graph"):
        GraphClustering(2).fit(np.transpose(ADJACENCY.nonzero()))
    (path := tmp_path / "edges.csv").write_text("source,target\nb,a\nb,c\n")
    model = GraphEmbedding(1).fit(path)
    assert model.nodes_.tolist() == ["a", "b", "c"]
    with pytest.raises(gg.InputError, match="fit_transform"):
        model.transform(path)


def test_estimators_pickled_by_version_0_2_0_open_whole():
    stored = pickle.loads((Path(__file__).parent / "saved/estimators-0.2.0.pickle").read_bytes())
    models = pickle.loads(pickle.dumps(stored["estimators"]))

    assert len(stored["placed"]) == 5
    for name, placed in stored["placed"].items():
        n = models[name].n_features_in_
        assert_allclose(models[name].transform(np.eye(3, n) + np.eye(3, n, 4)), placed, atol=1e-7)
    named, logarithms = models["named"].embedding_, models["logarithms"].embedding_
    assert named.is_default_tau and named.tau == pytest.approx(named.graph.degrees.mean())
    assert named.graph.weighted and named.nodes[0] == "n00" and named.convergence.method == "dense"
    assert named.score(["n00"], ["n01"])[0] > 0 and gg.cluster(named, 2).n_clusters == 2
    assert "log(1 + weight)" in logarithms.graph.notes[-1]
    assert models["bipartite"].embedding_.graph.bipartite
    for name in ("clustering", "mixture"):
        assert agreement(models[name].labels_, np.arange(24) % 2) == 1


def test_features_of_one_fixed_graph_are_looked_up_by_name(backend):
    names = np.array([f"n{i}" for i in range(len(LABELS))])
    graph = gg.Graph.from_matrix(ADJACENCY, nodes=names, backend=backend)
    pipeline = make_pipeline(NodeFeatures(graph, nodes=["lonely"]), LogisticRegression())
    search = GridSearchCV(pipeline, {"nodefeatures__n_components": [4]}, cv=2)

    assert search.fit(names[::-5], LABELS[::-5]).score(names[:, None], LABELS) == 1

    model = pickle.loads(pickle.dumps(search.best_estimator_[0]))
    rows = gg.features(graph, 4, nodes=["lonely"]).positions
    assert_array_equal(model.transform(["n1", "lonely"]), rows[[2, 0]])
    with pytest.raises(gg.InputError, match=r"'nobody'.*nodes="):
        model.transform(["nobody"])


def test_pandas_output_is_indexed_by_node_name():
    pd = pytest.importorskip("pandas")
    graph = gg.Graph.from_edges(list("bca"), list("cdb"))
    embedder = GraphEmbedding(2).set_output(transform="pandas")
    model = clone(NodeFeatures(graph).set_output(transform="pandas"))
    assert list(embedder.fit_transform(graph).index) == list("abcd")
    assert list(model.fit_transform(["d", "a"]).index) == ["d", "a"]
    found = model.transform(pd.DataFrame({"user": ["d", "a"]}, [7, 9]))
    assert list(found.index) == [7, 9] and list(found) == ["nodefeatures0", "nodefeatures1"]
