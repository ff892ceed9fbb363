import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.embedding.history import History
from grdpg_gpu.prediction import top_k as partners
from grdpg_gpu.prediction.walks import SharedNeighbors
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
    monkeypatch.setattr(partners, "_WIDTH", 8)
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
    for name, value in {"_WIDTH": 8, "EXACT_PRODUCTS": 0, "EVERY_PAIR_UP_TO": 3000}.items():
        monkeypatch.setattr(partners, name, value)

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
        found = backend.to_host(SharedNeighbors(History.of(graph, "auto", 0)).adamic_adar(*ends))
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


@given(
    st.lists(
        st.tuples(st.integers(3, 7), st.sampled_from([-2.0, -1e-9, 0.0, 1.0, 1 + 1e-12, 3.0]))
    ),
    st.integers(1, 4),
)
def test_the_best_of_each_row_are_exact_though_rounding_ties_them(entries, k):
    rows, scores = np.array([e[0] for e in entries], int), np.array([e[1] for e in entries])
    order = sorted(range(len(rows)), key=lambda at: (rows[at], -scores[at]))
    expected = [at for row in range(8) for at in [i for i in order if rows[i] == row][:k]]
    assert partners._best(np, rows, np.arange(len(rows)), scores, k)[1].tolist() == expected
