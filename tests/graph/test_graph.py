import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from grdpg_gpu import Graph, InputError

NAMES = st.sampled_from([-7, 0, 1, 2, 3, 50, 2**31 + 5, 2**62])
EDGES = st.lists(st.tuples(NAMES, NAMES, st.integers(1, 9)), min_size=1, max_size=40)


@given(EDGES, st.sampled_from(["directed", "bipartite", "sum", "mean", "max"]), st.booleans())
def test_edges_make_the_matrix_that_the_rules_describe(backend, edges, kind, weighted):
    sources, targets, weights = np.array(edges).T
    options = {kind: True} if kind in ("directed", "bipartite") else {"symmetrize": kind}
    graph = Graph.from_edges(
        sources, targets, weights if weighted else None, backend=backend, **options
    )

    sides = [
        np.unique(end if kind == "bipartite" else [sources, targets]) for end in (sources, targets)
    ]
    given = np.zeros(tuple(map(len, sides)))
    np.add.at(given, (sides[0].searchsorted(sources), sides[1].searchsorted(targets)), weights)
    if kind != "bipartite":
        np.fill_diagonal(given, 0)
    if graph.symmetric:
        n_ways = np.maximum(np.sign(given) + np.sign(given.T), 1) if kind == "mean" else 1
        given = np.maximum(given, given.T) if kind == "max" else (given + given.T) / n_ways
    assert_array_equal(graph.to_scipy().toarray(), given if weighted else given > 0)
    assert_array_equal(graph.nodes, sides[0])
    assert graph.n_edges == np.count_nonzero(given) // (1 + graph.symmetric)
    assert graph.n_loops == (0 if kind == "bipartite" else (sources == targets).sum())


def test_a_matrix_is_taken_as_given(backend):
    unsorted = sp.csr_array(([2.0, 5, 0, 1, 1], [1, 0, 2, 0, 0], [0, 3, 5, 5]), (3, 3))
    graph = Graph.from_matrix(unsorted, backend=backend)
    assert (graph.directed, graph.n_edges) == (False, 2)
    assert_array_equal(graph.to_scipy().toarray(), [[5, 2, 0], [2, 0, 0], [0, 0, 0]])
    assert_array_equal(unsorted.indices, [1, 0, 2, 0, 0])


@pytest.mark.parametrize(("error", "directed"), [(1e-8, False), (1e-3, True)])
def test_symmetry_is_judged_to_float32_rounding(backend, error, directed):
    assert (
        Graph.from_matrix(np.array([[0, 1], [1 + error, 0]]), backend=backend).directed == directed
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1]), "differ in length"),
        (([0, 1], [1, 2], [1, np.inf]), "row 1 .* inf"),
        ((["a", "b"], ["b", "a"], [1, 2]), "'a', 'b' has weight 1 one way and 2 the other"),
        ((np.zeros((2, 2), int), np.zeros((2, 2), int)), "one dimension"),
    ],
)
def test_bad_edges_are_named(backend, arguments, message):
    with pytest.raises(InputError, match=message):
        Graph.from_edges(*arguments, backend=backend)
