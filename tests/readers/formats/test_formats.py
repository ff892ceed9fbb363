"""Each format against its specification, and against what its usual writer makes."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp

import grdpg_gpu as gg
from grdpg_gpu.readers import as_graph

ARCS = {("José", "Zoë"): 1.5, ("Zoë", "A&B"): 3, ("q", "Zoë"): 2, ("José", "007"): 4}


@pytest.mark.parametrize("writer", ["edgelist", "gml", "gexf", "graphml", "pajek", "json"])
@pytest.mark.parametrize("named", [True, False])
def test_what_networkx_writes_by_default(tmp_path, edges, writer, named):
    nx = pytest.importorskip("networkx")
    pytest.importorskip("igraph")
    network = nx.DiGraph([(*pair, {"weight": weight}) for pair, weight in ARCS.items()])
    path = tmp_path / f"graph.{writer.replace('pajek', 'net') if named else 'txt'}"
    if writer == "json":
        path.write_text(json.dumps(nx.node_link_data(network)))
    else:
        getattr(nx, f"write_{writer}")(network, path)
    options = {"directed": True} if writer == "edgelist" else {}
    assert edges(gg.read_graph(path, **options)) == ARCS
    assert edges(gg.read_graph(path, weight=False, **options)) == dict.fromkeys(ARCS, 1)


def test_networkx_lists(tmp_path, read, edges):
    nx = pytest.importorskip("networkx")
    network = nx.path_graph(3)
    network.add_node(9)
    nx.write_adjlist(network, path := tmp_path / "graph.txt")
    graph = gg.read_graph(path)
    assert (graph.nodes.tolist(), edges(graph)) == ([0, 1, 2, 9], {(0, 1): 1, (1, 2): 1})
    text = "a b {}\nb c {'kind': 'x, y', 'weight': np.float64(2.5)}\n"
    assert edges(read(text)) == {("a", "b"): 1, ("b", "c"): 2.5}
    with pytest.raises(gg.InputError, match="line 3: cannot tell the two names"):
        read(text + "Ann Lee c {}\n")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('<key id="w" for="all" attr.name="weight" attr.type="double"/>', [2, 1]),
        ('<key id="w" attr.name="weight" attr.type="string"/>', [2, 1]),
        ('<key id="w" for="edge" attr.name="weight"><default>5</default></key>', [2, 5]),
        ('<key id="w" for="edge" attr.name="weight"/><key id="v" attr.name="weight"/>', [2, 6]),
    ],
)
def test_the_keys_of_graphml(read, edges, keys, expected):
    text = (
        f'<graphml>{keys}<graph edgedefault="undirected"><node id="a"/><node id="b"/><node id="c"/>'
        '<edge source="a" target="b"><data key="w">2</data></edge>'
        '<edge source="b" target="c"><data key="v">6</data></edge></graph></graphml>'
    )
    assert list(edges(read(text, "a.graphml")).values()) == expected


def test_a_graph_file_may_be_a_log(tmp_path):
    (path := tmp_path / "a.gexf").write_text(
        '<gexf><graph defaultedgetype="directed"><nodes><node id="1" label="a"/>'
        '<node id="2" label="b"/></nodes><edges><edge source="1" target="2" start="2024-01-01"/>'
        '<edge source="2" target="1" start="2024-03-01"/></edges></graph></gexf>'
    )
    events = gg.read_events(path, time="start", since="2024-02-01")
    assert (events.n_events, events.nodes[events.records.rows].tolist()) == (1, ["b"])


@pytest.mark.parametrize(
    "arcs",
    [
        '*Arcs :1 "likes"\n1 2 1\n*Arcs :2 "knows"\n2 3 1\n',
        "*Arcs\n1: 1 2 1\n2: 2 3 1\n",
        "*Arcs\n1 2 1 [1-2]\n2 3 1 [3]\n",
    ],
)
def test_the_relations_and_times_of_pajek(read, edges, arcs):
    pytest.importorskip("igraph")
    assert edges(read(f"*Vertices 3\n{arcs}", "a.net")) == {(1, 2): 1, (2, 3): 1}
    assert read("*Vertices 3 2\n*Edges\n1 3\n2 3\n", "a.net").right_nodes.tolist() == [3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("% sym dynamic\n1 2 +1 100\n2 3 +1 101\n2 1 -1 103\n", {(2, 3): 1}),
        ("% asym positive\n% 8 3 3\n1 2 7\n2 3 1\n", {(1, 2): 7, (2, 3): 1}),
        ("% asym positive\n1 2\n2 3 4\n1 2\n", {(1, 2): 2, (2, 3): 4}),
        ("% sym positive\n1 2\n2 1\n", {(1, 2): 2}),
        ("% sym multiposweighted\n1 2 1 10\n2 1 1 11\n", {(1, 2): 2}),
        ("% sym multisigned\n1 2 1 10\n2 1 -2 11\n", {(1, 2): -1}),
        ("# Directed graph: toy.txt\n1\t2\n2\t1\n2\t3\n", {(1, 2): 1, (2, 1): 1, (2, 3): 1}),
        ("c roads\np sp 3 2\na 2 1 5\nc more\na 2 3 6\n", {(2, 1): 5, (2, 3): 6}),
    ],
)
def test_what_konect_snap_and_dimacs_declare(read, edges, any_blocks, text, expected):
    assert edges(read(text, "out.graph" if text[0] == "%" else "e.txt")) == expected


def zeek(fields, *rows):
    lines = ["#separator \\x09", f"#fields ts id.orig_h id.resp_h {fields}", *rows, "#close 2024"]
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


def test_zeek_has_its_own_names_no_quoting_and_unset_fields(read, edges, any_blocks):
    text = zeek("agent orig_bytes", '1 a b "odd 40', "2 a b x -", '3 b c z" 30', "4 - c y 9")
    text += zeek("added agent orig_bytes", "5 c a ? y 2")
    for options in ({}, {"source": "id.orig_h", "target": "id_resp_h"}):
        graph = read(text, "conn.log", weight="orig_bytes", **options)
        assert edges(graph) == {("a", "b"): 40, ("b", "c"): 30, ("c", "a"): 2}
        assert graph.notes == ("Rows left out for a missing value: 1.",)


def test_zeek_leaves_unset_fields_out_of_json(read, edges):
    rows = [{"id_orig_h": "a", "id_resp_h": "b"}, {"id_orig_h": "c", "id_resp_h": "b", "n": 4}]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    assert edges(read(text, "conn.log")) == {("a", "b"): 1, ("c", "b"): 1}
    assert edges(read(text, "conn.log", weight="n")) == {("c", "b"): 4}


def test_a_field_of_json_may_change_its_type(read, edges):
    text = '{"u": 1, "v": 2, "weight": 1}\n' * 3000 + '{"u": "x", "v": 2, "weight": 0.5}\n'
    assert edges(read(text, "e.jsonl")) == {("1", "2"): 3000, ("2", "x"): 0.5}


def test_workbooks(tmp_path, edges, monkeypatch):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["About this workbook"])
    sheet = book.create_sheet("links")
    for row in [
        ["A title"],
        [],
        ["Source", "Target", "Weight"],
        [1, "007", 1.234],
        [1.0, "a\tb", 2],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "e.xlsx")
    assert edges(gg.read_graph(path)) == {("007", "1"): 1.234, ("1", "a\tb"): 2}
    book.copy_worksheet(sheet).append([1, None, 3])
    book.save(path)
    with pytest.raises(gg.InputError, match="--sheet"):
        gg.read_graph(path)
    assert gg.read_graph(path, sheet="links").n_edges == 2
    with pytest.raises(gg.InputError, match="'links Copy', line 6: a name is missing"):
        gg.read_graph(path, sheet="links Copy")
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(gg.InputError, match="not a whole workbook"):
        gg.read_graph(path)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(gg.InputError, match=r"grdpg-gpu\[formats\]"):
        gg.read_graph(path)


@pytest.mark.parametrize("name", ["e.parquet.gzip", "000000_0"])
def test_parquet_by_any_name(tmp_path, name):
    pq.write_table(pa.table({"source": [1, 2], "target": [2, 3]}), tmp_path / name)
    assert gg.read_graph(tmp_path / name).n_edges == 2


def test_a_partitioned_table_keeps_the_columns_in_its_folders(tmp_path, edges):
    table = pa.table(
        {"source": ["a b", "c"], "target": ["c", "d"], "date": ["2024-01-01", "2024-01-09"]}
    )
    pq.write_to_dataset(table, tmp_path, partition_cols=["source", "date"])
    assert edges(gg.read_graph(tmp_path)) == {("a b", "c"): 1, ("c", "d"): 1}
    assert edges(gg.read_graph(tmp_path, until="2024-01-05")) == {("a b", "c"): 1}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(gg.InputError, match="a Delta table"):
        gg.read_graph(tmp_path)


def test_unsigned_matrix_market(tmp_path, edges):
    scipy.io.mmwrite(tmp_path / "a.mtx", sp.csr_array(np.array([[0, 2], [2, 0]], np.uint32)))
    assert edges(gg.read_graph(tmp_path / "a.mtx")) == {(1, 2): 2}


def test_a_long_window_of_zstd_is_named(read):
    zstd = pytest.importorskip("compression.zstd")
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    with pytest.raises(gg.InputError, match="window is over 128 MiB"):
        read(packer.compress(b"1,2\n") + packer.flush(), "e.csv.zst")


def test_a_long_delimiter_stays_inside_quotes(read, edges):
    assert edges(read('from::to\n"fe80::1"::b\n', delimiter="::")) == {("b", "fe80::1"): 1}


def test_frames_that_pandas_reshaped(edges):
    pd = pytest.importorskip("pandas")
    flows = pd.DataFrame({"source": [1, 1, 2], "target": [2, 2, 3], "bytes": 9, "packets": 4})
    summed = flows.groupby(["source", "target"]).sum()
    assert edges(as_graph(summed, weight="bytes")) == {(1, 2): 18, (2, 3): 9}
    crossed = pd.crosstab(flows.source, flows.target)
    with pytest.raises(gg.InputError, match="format='matrix'"):
        as_graph(crossed)
    with pytest.raises(gg.InputError, match=r"--bipartite.*--undirected"):
        as_graph(crossed, format="matrix")
    assert edges(as_graph(crossed, format="matrix", directed=False)) == {(1, 2): 2, (2, 3): 1}
    assert as_graph(crossed, format="matrix", bipartite=True).n_nodes == 4


def test_a_column_of_text_stays_text():
    table = pa.table({"source": ["10", "10"], "target": ["2", "7"], "time": [1, 2]})
    for read in (as_graph, gg.read_events):
        assert read(table).nodes.tolist() == ["2", "7", "10"]
    assert gg.Graph.from_edges(table["source"], table["target"]).nodes.tolist() == ["2", "7", "10"]
    sides = as_graph(table.set_column(1, "target", pa.array([2, 7])), bipartite=True)
    assert (sides.nodes.tolist(), sides.right_nodes.tolist()) == (["10"], [2, 7])


def test_symmetry_is_judged_against_the_scale_of_a_matrix(backend):
    A = np.array([[1, 1e-9, 1e-300], [3e-9, 1, 0.5], [0, 0.5, 1]])
    assert not as_graph(A, backend=backend).directed
    heavy = np.array([[0, 1e9, 0, 0], [1e9, 0, 0, 0], [0, 0, 0, 2], [0, 0, 1, 0]])
    assert as_graph(heavy, backend=backend).directed
