import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.prediction import task, top_k
from grdpg_gpu.prediction.walks import SharedNeighbors, ThreeStepWalks
from tests.planted import block_graph

OPPOSED = [[0.05, 1], [1, 0.05]]
KINDS = [{}, {"directed": True}, {"right_sizes": [20, 30]}]


def planted(backend, sizes=(40, 35), degree=10, **kind):
    return gg.Graph.from_matrix(block_graph(sizes, OPPOSED, degree, **kind)[0], backend=backend)


def best_scores(graph, scores, k):
    """Each row's k best among the pairs that can be new, from a dense matrix."""
    scores = np.where(graph.to_scipy().toarray() != 0, -np.inf, scores)
    if not graph.bipartite:
        np.fill_diagonal(scores, -np.inf)
    return -np.sort(-scores, axis=1)[:, :k].ravel()


@pytest.mark.parametrize("kind", KINDS)
def test_the_pruned_search_equals_brute_force(backend, monkeypatch, kind):
    monkeypatch.setattr(top_k, "EVERY_PAIR_UP_TO", 0)
    graph = planted(backend, **kind)
    embedding = gg.embed(graph, 3)
    right = embedding.positions if graph.symmetric else embedding.right_positions
    scores = (embedding.positions * np.sign(embedding.eigenvalues)) @ right.T

    found = gg.links(embedding, top=3, method="grdpg")

    assert found.exact and found.recall == 1
    assert_allclose(found.scores, best_scores(graph, scores, 3), atol=1e-5)
    assert_allclose(found.scores, scores[found.sources, found.targets], atol=1e-5)


@pytest.mark.parametrize("method", ["blend", "grdpg"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_approximate_search_reports_its_true_recall(backend, monkeypatch, kind, method):
    graph, asked = planted(backend, **kind), {"top": 2, "method": method, "n_components": 2}
    exact = gg.links(graph, **asked)
    for name, value in {"LEAST_EFFORT": 8, "INNER_PRODUCTS": 0, "EVERY_PAIR_UP_TO": 3000}.items():
        monkeypatch.setattr(top_k, name, value)

    found = gg.links(graph, **asked)

    bars = exact.scores[1::2].repeat(2)
    assert exact.exact and not found.exact and found.sources.tolist() == exact.sources.tolist()
    assert found.recall == pytest.approx(np.mean(found.scores >= bars * (1 - 1e-5)), abs=0.03)
    assert found.recall > 0.5
    assert not graph.to_scipy()[found.sources, found.targets].any()
    assert len(set(zip(found.sources, found.targets, strict=True))) == len(found.scores)


@pytest.mark.parametrize("kind", KINDS)
def test_the_best_pairs_of_the_blend_are_those_it_scores_highest(backend, kind):
    graph = planted(backend, **kind)
    rows, columns = np.indices(graph.adjacency.shape).reshape(2, -1)
    scores = gg.links(graph, pairs=(rows, columns), n_components=2).scores.reshape(75, -1)
    assert_allclose(
        gg.links(graph, top=4, n_components=2).scores, best_scores(graph, scores, 4), rtol=1e-4
    )
    if graph.symmetric:
        assert_allclose(scores, scores.T, rtol=1e-4)


def test_probabilities_add_up_to_a_quarter_more_edges():
    graph = planted("cpu", (150, 150), 20)
    rows, columns = np.nonzero(np.triu(graph.to_scipy().toarray() == 0, 1))
    total = gg.links(graph, pairs=(rows, columns)).scores.sum()
    assert total == pytest.approx(graph.n_edges / 4, rel=0.25)


def test_negative_eigenvalues_foresee_a_disassortative_graph(backend):
    evaluation = gg.links(planted(backend, (70, 70), 24), split="70%", n_components=2).evaluation
    auc = evaluation.auc
    assert auc["magnitude"] > auc["positive"] + 0.1 and auc["adamic-adar"] < 0.5
    assert auc["blend"] > auc["magnitude"] - 0.03
    assert evaluation.precision["magnitude"] > 2 * evaluation.precision["adamic-adar"]


def test_nothing_after_the_split_reaches_the_predictors():
    """In a random graph the future cannot be told, so any skill would be a leak."""
    sources, targets, times = np.random.default_rng(0).integers(300, size=(3, 6000))
    found = gg.links(gg.Events.from_edges(sources, targets, times), split=200)
    assert all(abs(auc - 0.5) < 0.03 for auc in found.evaluation.auc.values())
    early = set(zip(sources[times < 200], targets[times < 200], strict=True))
    late = set(zip(sources, targets, strict=True)) - early
    for *pair, appeared in zip(
        found.sources, found.targets, found.evaluation.appeared, strict=True
    ):
        assert tuple(pair) not in early and (tuple(pair) in late) == appeared and pair[0] != pair[1]


def test_the_blend_learns_from_recent_activity():
    """Each node is active for a short while, which no static feature shows."""
    random = np.random.default_rng(0)
    times = random.uniform(0, 300, 4000)
    ends = (times + random.uniform(0, 120, (2, 4000))).astype(int)
    weights = gg.links(gg.Events.from_edges(*ends, times, directed=False), top=1).weights
    assert weights["recent activity"] + weights["latest activity"] > 0.5


def test_adamic_adar_is_its_definition(backend, monkeypatch):
    monkeypatch.setattr(backend, "batch_size", 2000)
    graph = planted(backend, degree=2, directed=True)
    edges = (graph.to_scipy() + graph.to_scipy().T).toarray() > 0
    ends = [backend.asarray(end) for end in np.indices(edges.shape).reshape(2, -1)]
    with backend.working("test"):
        found = backend.to_host(SharedNeighbors(graph)(*ends))
    assert_allclose(found, (edges / np.log(edges.sum(0).clip(2)) @ edges).ravel())


@pytest.mark.parametrize("method", ["blend", "grdpg"])
def test_users_of_a_directed_log_are_offered_only_computers(method):
    graph = gg.Graph.from_edges(list("aabbc"), list("XYYZZ"), directed=True)
    found = gg.links(graph, top=9, method=method)
    assert sorted(found.sources + found.targets) == ["aZ", "bX", "cX", "cY"]


@pytest.mark.parametrize("method", ["blend", "grdpg"])
def test_every_given_pair_comes_back(method):
    graph = planted("cpu")
    pairs = ["3", "nobody", "3", "3"], ["50", "50", "4", "50"]
    found = gg.links(graph, pairs=pairs, method=method, n_components=2)
    assert (found.sources, found.targets) == pairs and found.notes[0].endswith(": 1.")
    assert found.scores[0] == found.scores[3] > found.scores[2] and np.isfinite(found.scores).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_embedding_scores_pairs_and_no_more(backend, kind, tmp_path):
    graph, pairs = planted(backend, **kind), ([3, 50, 999], [45, 4, 4])
    gg.embed(graph, 2, matrix="regularized", scaled=False).save(tmp_path / "e.parquet")
    saved = gg.load(tmp_path / "e.parquet", backend=backend)
    expected = gg.links(graph, pairs=pairs, method="grdpg", n_components=2).scores
    assert_allclose(gg.links(saved, pairs=pairs).scores, expected, rtol=1e-4)
    assert expected[:2].all() and expected[2] == 0
    for asked in ({"top": 1}, {"split": "70%"}, {"pairs": pairs, "method": "blend"}):
        with pytest.raises(gg.InputError, match="needs the graph's edges"):
            gg.links(saved, **asked)


@pytest.mark.parametrize("kind", KINDS)
def test_an_unknown_node_scores_as_one_without_edges(backend, kind):
    edges = block_graph([40, 35], OPPOSED, 10, **kind)[0].toarray()
    edges[0], edges[:, 0] = 0, 0
    pairs = [0, 777, 45, 45, 0, 777], [45, 45, 0, 777, 777, 888]
    scores = gg.links(edges, pairs=pairs, n_components=2, backend=backend).scores
    assert_allclose(scores[::2], scores[1::2], rtol=1e-6)


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=12), st.booleans(), st.booleans())
def test_tiny_logs_give_probabilities_of_new_pairs(rows, directed, bipartite):
    rows = [*rows, (0, 1, 0)]
    events = gg.Events.from_edges(*np.array(rows).T, directed=directed, bipartite=bipartite)
    found = gg.links(events, top=2)
    assert ((found.scores >= 0) & (found.scores <= 1)).all()
    assert not {row[:2] for row in rows} & set(zip(found.sources, found.targets, strict=True))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "one of"),
        ({"top": 0}, "from 1"),
        ({"split": "70%", "nodes": [1]}, "needs --top"),
        ({"split": 5}, "no times"),
        ({"split": "100%"}, "percentage"),
        ({"top": 1, "matrix": "adjacency"}, "--method grdpg"),
        ({"pairs": ([1], [2, 3])}, "one length"),
    ],
)
def test_bad_requests_are_refused(asked, message):
    with pytest.raises(gg.InputError, match=message):
        gg.links(planted("cpu"), **asked)


@pytest.mark.parametrize("name", ["collegemsg", "enron"])
def test_the_blend_beats_its_rivals_on_real_logs(shared_data, name):
    log = shared_data / "temporal" / name / "events.csv.gz"
    auc = gg.links(log, split="70%", k=1).evaluation.auc
    assert auc.pop("blend") > max(auc.values()) + 0.01


def test_three_step_walks_are_their_definition(backend):
    graph = planted(backend, degree=4, right_sizes=[20, 30])
    edges = graph.to_scipy().toarray()
    out, into = edges.sum(axis=1).clip(1), edges.sum(axis=0).clip(1)
    peers = edges / np.sqrt(into) @ edges.T / out * (1 - np.eye(75))
    walks = peers @ edges
    walks *= (out / walks.sum(axis=1).clip(1e-9))[:, None]
    shuffle = np.random.default_rng(0).permutation(edges.size)
    ends = [backend.asarray(end[shuffle]) for end in np.indices(edges.shape).reshape(2, -1)]
    with backend.working("test"):
        found = backend.to_host(ThreeStepWalks(graph)(*ends))
    assert_allclose(found, walks.ravel()[shuffle], rtol=1e-4)


def test_the_measures_at_k_are_those_of_the_lists_that_top_gives(backend):
    edges = block_graph([40, 35], OPPOSED, 10, right_sizes=[20, 30])[0].toarray() > 0
    held = edges & (np.random.default_rng(1).random(edges.shape) < 0.2)
    graph = gg.Graph.from_matrix(edges & ~held, backend=backend)
    rows, columns = held.nonzero()
    old = graph.to_scipy().nonzero()
    test = [*rows, rows[0], old[0][0], 999], [*columns, columns[0], old[1][0], 0]

    found = gg.links(graph, test=test, k=5, n_components=2).evaluation

    gainers = held.any(axis=1)
    hits = np.take_along_axis(
        held, gg.links(graph, top=5, n_components=2).targets.reshape(75, 5), 1
    )
    hits, counts, discounts = hits[gainers], held.sum(axis=1)[gainers], 1 / np.log2(np.arange(2, 7))
    ideals = [discounts[:count].sum() for count in counts]
    assert (found.n_new, found.n_unforeseeable) == (held.sum(), 1)
    assert found.precision["blend"] == pytest.approx(hits.mean())
    assert found.recall["blend"] == pytest.approx(np.mean(hits.sum(axis=1) / counts))
    assert found.ndcg["blend"] == pytest.approx(np.mean(hits @ discounts / ideals))
    assert found.recall["blend"] > found.recall["popularity"] > 0


@pytest.mark.parametrize("method", ["blend", "grdpg"])
def test_a_kept_model_answers_as_links_does_without_fitting_again(backend, monkeypatch, method):
    graph, pairs = planted(backend), ([3, 50], [45, 4])
    everyone = gg.links(graph, top=3, method=method)
    given = gg.links(graph, pairs=pairs, method=method)
    model = pickle.loads(pickle.dumps(gg.LinkPredictor(method=method).fit(graph)))
    monkeypatch.delattr(task.LinkTask, "fit")

    few = model.top(3, nodes=["50", 3])

    chosen = np.isin(everyone.sources, [3, 50])
    assert few.targets.tolist() == everyone.targets[chosen].tolist()
    assert_allclose(few.scores, everyone.scores[chosen], rtol=1e-4)
    assert_allclose(model.score(*pairs), given.scores)
    with pytest.raises(gg.InputError, match="no node named 'nobody'"):
        model.top(nodes=["nobody"])


@pytest.mark.parametrize("method", ["blend", "grdpg"])
def test_heavy_weights_do_no_harm(method):
    edges = block_graph([40, 35], OPPOSED, 10, right_sizes=[20, 30])[0]
    plays = edges.copy()
    plays.data = np.random.default_rng(0).lognormal(0, 3, edges.nnz)
    found, expected = (gg.links(one, top=3, method=method) for one in (plays, edges))
    assert found.targets.tolist() == expected.targets.tolist()


def test_a_list_is_left_out_only_if_it_adds_nothing(monkeypatch):
    graph, asked = planted("cpu"), []
    monkeypatch.setattr(top_k, "EVERY_PAIR_UP_TO", 0)
    monkeypatch.setattr(top_k, "_PILOT_FROM", 0)
    monkeypatch.setattr(top_k, "_PILOT_SOURCES", 10)

    class ByNumber:
        def __call__(self, rows, columns):
            return columns.astype(float)

        def shortlist(self, graph, sources, allowed, k):
            def listed(first, part):
                asked.append((first, len(sources[part])))
                return np.tile(np.arange(first, first + 20), (len(sources[part]), 1))

            return top_k.Shortlist([partial(listed, first) for first in (30, 0, 55)], 20)

    found = top_k.top_k(graph, ByNumber(), np.arange(75), np.ones(75, bool), 2)
    assert {first for first, n_sources in asked if n_sources == 75} == {30, 55}
    assert_allclose(found.scores.ravel(), best_scores(graph, np.tile(np.arange(75.0), (75, 1)), 2))


def test_recommendations_of_artists_beat_the_published_graph_filter(shared_data):
    """GF-CF has a recall of 0.272 on this split: see ``bench/links.py``."""
    folder = shared_data / "tasks" / "lastfm-artists"
    train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    found = gg.links(gg.Graph.from_edges(train.user, train.artist, bipartite=True), top=20)
    offered = set(zip(found.sources, found.targets, strict=True))
    hits = pd.Series([pair in offered for pair in zip(test.user, test.artist, strict=True)])
    assert hits.groupby(test.user).mean().mean() > 0.272
