import gzip
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.inputs import as_graph, read_graph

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


GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'
GRAPH = '<graph edgedefault="undirected"><node id="é"/><node id="b"/>{}</graph>'
EDGE = '<edge source="é" target="b"/>'
GML = "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] edge [ source 1 target 2 ] {} ]\n"
PAJEK = "*Vertices 3\n*Edges\n1 2\n"


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("graphml", GRAPHML.format(GRAPH.format(EDGE) * 2), "one plain graph"),
        (
            "graphml",
            GRAPHML.format(GRAPH.format(f'<node id="c">{GRAPH.format(EDGE)}</node>')),
            "nest",
        ),
        ("graphml", GRAPHML.format(GRAPH.format("<hyperedge></hyperedge>")), "hyperedges"),
        (
            "graphml",
            GRAPHML.format(GRAPH.format(EDGE + EDGE[:-2] + ' directed="true"/>')),
            "both directed",
        ),
        ("gml", GML.format("") * 2, "2 edges, of which 1"),
        ("gml", GML.format("edge [ source 1 target 3 weight NaN ]"), "finite"),
        ("paj", f"*Network a\n{PAJEK}*Network b\n{PAJEK}", "Network b"),
        ("net", PAJEK + "*Egdes\n2 3\n", "Egdes"),
        ("net", "*Vertices 2\n*Matrix\n0 1\n", "2 cells"),
        ("net", "", "no .Vertices"),
    ],
)
def test_what_igraph_would_pass_over_is_refused(igraph, read, suffix, text, message):
    with pytest.raises(InputError, match=message):
        read(text, f"a.{suffix}")


def test_an_edge_without_a_weight_weighs_1_in_a_file_too(igraph, read, edges):
    gml = GML.format('label "edge [" edge [ source 2 target 3 weight 5 ]')
    pajek = f"*Network a\n{PAJEK}\n2 3 5\n*Partition p\n*Vertices 3\n1\n1\n2\n"
    assert edges(read(gml, "a.gml")) == edges(read(pajek, "a.paj")) == {(1, 2): 1, (2, 3): 5}


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "UTF-16"])
def test_graphml_may_declare_its_encoding(igraph, read, edges, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + GRAPHML.format(GRAPH.format(EDGE))
    for options in ({}, {"encoding": encoding}):
        assert edges(read(text.encode(encoding), "a.graphml", **options)) == {("b", "é"): 1}


def test_graphml_needs_no_line_ends(igraph, read, monkeypatch):
    monkeypatch.setattr("grdpg_gpu.readers.files._BLOCK_BYTES", 50)
    monkeypatch.setattr("grdpg_gpu.readers.limits.MAX_LINE_BYTES", 100)
    text = GRAPHML.format(GRAPH.format(f"{EDGE * 50}<!-- {EDGE} -->"))
    assert read(text, "a.graphml").n_edges == 1
