import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

import grdpg_gpu as gg
from grdpg_gpu.embedding.learning.covariate_table import read_covariates
from grdpg_gpu.embedding.learning.covariates import with_covariates
from grdpg_gpu.embedding.matrices import graph_matrix
from tests.planted import agreement, block_graph

PATH = gg.Graph.from_edges(list("abc"), list("bcd"))


def faint(sign, directed=False):
    """Blocks that the edges barely show, and two noisy numbers of which one tells them."""
    table = 1 + 0.36 * sign * np.array([[1, -1], [-1, 1]])
    adjacency, labels = block_graph([120, 120], table, 8, directed=directed)
    numbers = np.random.default_rng(1).normal(size=(240, 2))
    numbers[:, 0] += 4 * labels
    return adjacency, labels, numbers


@pytest.mark.parametrize("directed", [False, True])
def test_an_embedding_is_that_of_the_matrix_with_its_term(backend, directed):
    adjacency, _, numbers = faint(-1, directed)
    graph = gg.Graph.from_matrix(3 * adjacency, backend=backend)
    with backend.working("test"):
        assisted, _ = with_covariates(graph_matrix(graph, "adjacency"), graph, numbers, 0)
        (direction,), (weight,) = backend.to_host(assisted.directions), assisted.weights
    matrix = 3 * adjacency.toarray() + weight * assisted.unit * np.outer(direction, direction)
    left, values, right = np.linalg.svd(matrix)

    found = gg.embed(graph, 2, covariates=numbers)

    assert weight < 0 and abs(np.corrcoef(direction, numbers[:, 0])[0, 1]) > 0.95
    scores = found.score(*np.indices(matrix.shape).reshape(2, -1)).reshape(matrix.shape)
    assert_allclose(scores, left[:, :2] * values[:2] @ right[:2], atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_covariates_bring_out_faint_blocks_of_either_sign(backend, sign):
    adjacency, labels, numbers = faint(sign)
    graph = gg.Graph.from_matrix(adjacency, backend=backend)
    rows = gg.features(graph, 8, covariates=numbers).positions
    assert LogisticRegression().fit(rows[::8], labels[::8]).score(rows, labels) > 0.92
    assert gg.embed(graph, covariates=numbers).n_components == 2
    for k in (2, None):
        assert agreement(gg.cluster(graph, k, covariates=numbers).labels, labels) > 0.8
    assert agreement(gg.cluster(graph, 2).labels, labels) < 0.4


@pytest.mark.parametrize("width", [0, 1, 100])
def test_useless_covariates_change_nothing(backend, width):
    graph = gg.Graph.from_matrix(
        block_graph([60, 50], [[1, 0.1], [0.1, 1]], 12)[0], backend=backend
    )
    noise = np.hstack([np.ones((110, 1)), np.random.default_rng(1).normal(size=(110, width))])
    for function, field in [
        (gg.embed, "positions"),
        (gg.features, "positions"),
        (gg.cluster, "labels"),
    ]:
        found = function(graph, 2, covariates=noise)
        assert_array_equal(getattr(found, field), getattr(function(graph, 2), field))
        assert any("left out" in note for note in found.notes)


def test_only_features_place_new_nodes_after_covariates(tmp_path):
    adjacency, _, numbers = faint(1)
    gg.embed(adjacency, 2, covariates=numbers).save(tmp_path / "e.parquet")
    with pytest.raises(gg.InputError, match="used covariates"):
        gg.load(tmp_path / "e.parquet").transform(adjacency[:1])
    assert gg.features(adjacency, 4, covariates=numbers).transform(adjacency[:1]).positions.any()


def matrix_of(covariates, graph=PATH):
    return read_covariates(covariates, graph)[0].to_scipy().toarray()


def test_a_table_is_keyed_by_name_however_it_is_given(tmp_path):
    table = pd.DataFrame({"age": [30, 10, None, 99], "node": list("cabz"), "city": list("xyxx")})
    table.to_csv(tmp_path / "t.csv", index=False)
    forms = [
        tmp_path / "t.csv",
        table,
        table.set_index("node"),
        table.set_index("node").rename_axis(None),
    ]
    for form in [*forms, table[["node", "age", "city"]].rename(columns={"node": "who"})]:
        assert_allclose(matrix_of(form), [[-1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 0]])
    assert read_covariates(table, PATH)[1] == ("Nodes without covariates: 1.",)
    numbered = gg.Graph.from_edges([0], [1])
    assert_allclose(
        matrix_of(pd.DataFrame({"x": [1.0, 0.0], "y": [2, 4]}), numbered), [[1, -1], [-1, 1]]
    )


def test_numbers_are_never_taken_for_categories_or_the_reverse(tmp_path):
    def of_text(text):
        (tmp_path / "t.csv").write_text(text)
        return matrix_of(tmp_path / "t.csv")

    clean = of_text("node,x\na,1000.5\nb,2.5\nc,3\nd,4\n")
    assert clean.shape == (4, 1)
    assert_allclose(of_text("node;x\na;1.000,5\nb;2,5\nc;3\nd;4\n"), clean)
    with pytest.raises(gg.InputError, match=r"'x': the value '\?'"):
        of_text("node,x\na,1\nb,?\nc,3\nd,4\n")
    with pytest.raises(gg.InputError, match="no header"):
        of_text("a,1\nb,2\nc,3\nd,4\n")
    codes = pd.DataFrame({"x": [7, 8, 9, 7], "node": list("abcd")}, dtype="category")
    assert_allclose(matrix_of(codes), np.eye(3)[[0, 1, 2, 0]])


def test_rows_of_words_equal_their_sparse_matrix():
    words = pd.DataFrame({"node": list("aabcd"), "word": [5, 9, 9, 5, 5], "count": [1, 3, 1, 2, 1]})
    counts = csr_array([[1, 3], [0, 1], [2, 0], [1, 0]])
    assert_allclose(matrix_of(words), matrix_of(counts))
    assert_allclose(matrix_of((list("dcba"), counts[::-1])), matrix_of(counts))
    assert_allclose(np.linalg.norm(matrix_of(words), axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (np.ones((3, 2)), "4 in all"),
        (np.array([1, 2, np.inf, 4]), "finite"),
        ((list("aab"), np.eye(3)), "twice"),
        (pd.DataFrame({"node": ["q"], "x": [1]}), "No name"),
        (pd.DataFrame({"node": ["a"]}), "no column"),
        (pd.DataFrame({"node": ["a", "a"], "x": [1, 2], "y": ["p", "q"]}), "several rows"),
    ],
)
def test_covariates_that_cannot_be_used_are_refused(covariates, message):
    with pytest.raises(gg.InputError, match=message):
        gg.features(PATH, covariates=covariates)


def test_words_cluster_papers_better_than_their_citations(shared_data):
    folder = shared_data / "tasks" / "citeseer"
    found = gg.cluster(folder / "edges.csv.gz", 6, covariates=folder / "words.csv.gz")
    labels = pd.read_csv(folder / "labels.csv.gz", index_col="node").label[found.nodes]
    assert agreement(found.labels, labels) > 0.4


def test_spellings_of_a_category_are_one_and_a_constant_column_is_nothing():
    offices = ["Bogotá", "Oslo", " BOGOTA\u0301", "oslo"]
    table = pd.DataFrame({"node": list("abcd"), "office": offices, "remark": "checked", "": ""})
    matrix = read_covariates(table, PATH)[0].to_scipy().toarray()
    assert_array_equal(matrix, [[1, 0], [0, 1]] * 2)
