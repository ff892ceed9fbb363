import numpy as np
import pytest

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import names
from grdpg_gpu.readers import files


def test_repeats_make_one_edge_and_loops_are_dropped(read, edges, backend):
    graph = read("source,target\na,b\na,b\nb,a\nc,c\n", backend=backend)
    assert (graph.nodes.tolist(), graph.n_loops) == (["a", "b", "c"], 1)
    assert edges(graph) == {("a", "b"): 1}
    assert edges(read("source,target,weight\n0,1,1\n0,1,1\n", backend=backend)) == {(0, 1): 2}


def test_two_directions_that_differ_need_a_rule(read, edges):
    text = "source,target,weight\na,b,1\nb,a,3\n"
    with pytest.raises(InputError, match="--symmetrize"):
        read(text)
    assert edges(read(text, symmetrize="mean")) == {("a", "b"): 2}
    assert edges(read(text, directed=True)) == {("a", "b"): 1, ("b", "a"): 3}
    assert edges(read(text, weight=False)) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1,1\n2,1\n", {(1, 1): 1, (2, 1): 1}), ("a,1\nb,1\n", {("a", 1): 1, ("b", 1): 1})],
)
def test_the_sides_of_a_bipartite_graph_have_their_own_names(read, edges, text, expected):
    graph = read(text, bipartite=True)
    assert (graph.n_nodes, edges(graph)) == (3, expected)


def test_gephi_declares_its_direction(read):
    text = "Source,Target,Type\na,b,Directed\nb,a,{}\n"
    assert read(text.format("directed")).directed
    assert not read(text.format("Directed"), directed=False).directed
    assert not read(text.format("friend")).directed
    with pytest.raises(InputError, match="--directed or --undirected"):
        read(text.format("Undirected"))


def test_konect_declares_direction_weights_and_size(read, edges):
    assert edges(read("% asym posweighted\n% 2 2 2\n1 2  5\n2 1  6\n")) == {(1, 2): 5, (2, 1): 6}
    assert edges(read("% sym unweighted\n1 2 1 99\n2 3 1 99\n")) == {(1, 2): 1, (2, 3): 1}
    assert read("% bip unweighted\n1 1\n2 1\n").bipartite
    with pytest.raises(InputError, match="declares 3 edges and has 2"):
        read("% sym unweighted\n% 3 3 3\n1 2\n2 3\n")


def test_names_are_numbered_on_many_threads(read, edges, monkeypatch):
    """Integers first and then text, so that every state of the index is passed through."""
    monkeypatch.setattr(names, "_COMPILED_FROM", 3000)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 4096)
    numbers = np.random.default_rng(0).integers(0, 5000, (20_000, 2)).tolist()
    pairs = [(f"{a}", f"-{b + 1}" + ".org" * (i > 1000)) for i, (a, b) in enumerate(numbers)]

    graph = read("".join(f"{a},{b}\n" for a, b in pairs), directed=True)

    assert edges(graph) == dict.fromkeys(pairs, 1)
    assert graph.nodes.tolist() == sorted({name for pair in pairs for name in pair})
