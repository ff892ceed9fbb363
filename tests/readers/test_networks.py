import gzip
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers import as_graph, read_graph

nx = pytest.importorskip("networkx")


@pytest.fixture
def igraph():
    return pytest.importorskip("igraph")


@pytest.fixture(params=["networkx", "igraph"])
def convert(request):
    if request.param == "networkx":
        return lambda network: network
    igraph = pytest.importorskip("igraph")
    return lambda network: igraph.Graph.from_networkx(network, vertex_attr_hashable="name")


@pytest.mark.parametrize("kind", ["Graph", "DiGraph", "MultiGraph", "MultiDiGraph"])
def test_a_graph_object_keeps_its_order_and_weights(convert, kind):
    network = getattr(nx, kind)()
    network.add_nodes_from(["z", "alone", "a", "m"])
    network.add_weighted_edges_from([("z", "a", 2), ("a", "z", 3), ("z", "a", 4), ("m", "m", 9)])
    network.add_edge("m", "a", colour="red")
    expected = nx.to_numpy_array(network)
    np.fill_diagonal(expected, 0)

    graph = as_graph(convert(network))

    assert graph.nodes.tolist() == ["z", "alone", "a", "m"]
    assert_array_equal(graph.to_scipy().toarray(), expected)
    assert (graph.directed, graph.n_loops) == (network.is_directed(), 1)
    assert "'colour'" in graph.notes[0]


def test_any_object_may_be_a_node():
    network = nx.grid_2d_graph(2, 2)
    assert as_graph(network).nodes.tolist() == list(network)


def test_direction_can_be_overridden(convert, edges):
    assert edges(as_graph(convert(nx.path_graph(2)), directed=True)) == {(0, 1): 1, (1, 0): 1}
    assert not as_graph(convert(nx.path_graph(2, nx.DiGraph)), directed=False).directed


def test_sides_come_from_the_usual_attribute(convert, edges):
    network = nx.Graph([("x", "a"), ("b", "x")])
    nx.set_node_attributes(network, {"x": 1, "a": 0, "b": 0}, "bipartite")
    assert edges(as_graph(convert(network), bipartite=True)) == {("a", "x"): 1, ("b", "x"): 1}
    with pytest.raises(InputError, match="attribute 'bipartite'"):
        as_graph(convert(nx.path_graph(3)), bipartite=True)


@pytest.mark.parametrize("suffix", ["graphml", "gml", "net"])
@pytest.mark.parametrize("kind", ["Graph", "DiGraph"])
def test_graph_files(igraph, tmp_path, read, edges, suffix, kind):
    network = getattr(nx, kind)()
    network.add_weighted_edges_from([("007", "7", 1.5), ("7", "Ann Lee", 2.0)])
    network.add_node("alone")
    path = tmp_path / f"whole.{suffix}"
    {"graphml": nx.write_graphml, "gml": nx.write_gml, "net": nx.write_pajek}[suffix](network, path)

    for graph in (read_graph(path), read(gzip.compress(path.read_bytes()), f"a.{suffix}.gz")):
        assert graph.nodes.tolist() == list(network)
        assert edges(graph) == {("007", "7"): 1.5, ("7", "Ann Lee"): 2}
        assert graph.directed == network.is_directed()
    if suffix != "net":  # Pajek does not count its edges.
        with pytest.raises(InputError, match="not a whole"):
            read(path.read_bytes()[:-20], f"cut.{suffix}")


def test_pajek_sections(igraph, read, edges):
    assert edges(read("*Vertices 3\n*Arcs\n2 1\n*Edges\n", "a.net")) == {(2, 1): 1}
    assert edges(read("*Vertices 3\n*Arcs\n*Edges\n2 1\n", "a.net")) == {(1, 2): 1}
    with pytest.raises(InputError, match="both"):
        read("*Vertices 3\n*Arcs\n2 1\n*Edges\n2 3\n", "a.net")
    with pytest.raises(InputError, match="declares 1,000,000,000 nodes"):
        read("*Vertices 1000000000\n*Arcs\n2 1\n", "a.net")


def test_the_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "igraph", None)
    with pytest.raises(InputError, match=r"grdpg-gpu\[formats\]"):
        read("graph [ ]", "a.gml")
