"""Inputs with a second reading are refused, and the option that the message names reads them."""

import re

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.readers import as_graph

KITE = {(1, 2): 1, (2, 3): 1, (1, 3): 1, (3, 4): 1}
ROWS = "1{0}2\n2{0}3\n3{0}1\n3{0}4\n"
SQUARE = ["0,1,1,0", "1,0,1,0", "1,1,0,1", "0,0,1,0"]
MATRIX = {"format": "matrix"}
RATINGS = {(1, 1): 1, (1, 3): 1, (2, 1): 1, (3, 2): 1}
TWO_MODE = {("ann", "E1"): 1, ("ann", "E3"): 2, ("bob", "E2"): 1, ("cy", "E1"): 1}


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def renamed(names, edges=KITE):
    return {(names[a - 1], names[b - 1]): w for (a, b), w in edges.items()}


def kite(header, row):
    return lines(header, *(row.format(a, b, i=i) for i, (a, b) in enumerate(KITE, 101))).lstrip()


# A file's name and text, the options that its refusal must name, and the edges that they give.
REFUSED = {
    "three candidates": (
        "e.csv",
        kite("game,home,away", "{i},{},{}"),
        {"source": 2, "target": 3, "directed": False},
        KITE,
    ),
    "a time first": ("e.txt", kite("", "1700000{i} {} {}"), {"source": 2, "target": 3}, KITE),
    "a date first": ("e.csv", kite("", "2024-01-31,{},{}"), {"source": 2, "target": 3}, KITE),
    "an arrow": ("e.txt", kite("", "{} -> {}"), {"source": 1, "target": 3}, KITE),
    "triples": (
        "e.tsv",
        "a\tlikes\tb\nb\tlikes\tc\n",
        {"source": 1, "target": 3},
        {("a", "b"): 1, ("b", "c"): 1},
    ),
    "a bare matrix": ("m.csv", lines(*SQUARE), MATRIX, renamed([0, 1, 2, 3])),
    "NumPy's matrix": (
        "m.txt",
        lines(*(" ".join(f"{int(x):.18e}" for x in row.split(",")) for row in SQUARE)),
        MATRIX,
        renamed([0, 1, 2, 3]),
    ),
    "pandas' matrix": ("m.csv", lines("0,1,2,3", *SQUARE), MATRIX, renamed([0, 1, 2, 3])),
    "pandas' matrix and index": (
        "m.csv",
        lines(",0,1,2,3", *(f"{i},{row}" for i, row in enumerate(SQUARE))),
        MATRIX,
        renamed([0, 1, 2, 3]),
    ),
    "R's matrix": (
        "m.csv",
        lines('"","V1","V2","V3","V4"', *(f'"{i}",{row}' for i, row in enumerate(SQUARE, 1))),
        MATRIX,
        KITE,
    ),
    "R's matrix without row names": (
        "m.csv",
        lines("V1,V2,V3,V4", *SQUARE),
        MATRIX,
        renamed(["V1", "V2", "V3", "V4"]),
    ),
    "R's table": (
        "m.txt",
        lines(
            "a b c d",
            *(f"{x} {row.replace(',', ' ')}" for x, row in zip("abcd", SQUARE, strict=True)),
        ),
        MATRIX,
        renamed("abcd"),
    ),
    "names above a matrix": (
        "m.csv",
        lines("ann,bob,cy,di", *SQUARE),
        MATRIX,
        renamed(["ann", "bob", "cy", "di"]),
    ),
    "columns in another order": (
        "m.csv",
        lines("who,c,b,a", "a,0,5,0", "b,7,0,5", "c,0,7,0"),
        MATRIX,
        {("a", "b"): 5, ("b", "c"): 7},
    ),
    "a trailing separator": (
        "m.csv",
        lines(",a,b,c,", "a,0,5,0,", "b,5,0,7,", "c,0,7,0,"),
        MATRIX,
        {("a", "b"): 5, ("b", "c"): 7},
    ),
    "two modes": (
        "m.csv",
        lines(",E1,E2,E3", "ann,1,0,2", "bob,0,1,0", "cy,1,0,0"),
        MATRIX,
        TWO_MODE,
    ),
    "two modes with blanks": (
        "m.csv",
        lines(";E1;E2;E3", "ann;1;;2", "bob;;1;", "cy;1;;"),
        MATRIX,
        TWO_MODE,
    ),
    "users and films": (
        "e.csv",
        lines("userId,movieId,rating,timestamp", *(f"{a},{b},4,900" for a, b in RATINGS)),
        {"bipartite": True},
        RATINGS,
    ),
    "ratings without a header": (
        "e.csv",
        lines(*(f"{user},{film},5" for user in (1, 2, 3) for film in (1, 2, 3, 4))),
        {"bipartite": True},
        {(user, film): 1 for user in (1, 2, 3) for film in (1, 2, 3, 4)},
    ),
    "one kind under two headings": ("e.csv", kite("home,away", "{},{}"), {"directed": False}, KITE),
    **{
        f"missing as {marker!r}": (
            "e.csv",
            kite("source,target", "{},{}") + f"9,{marker}\n",
            {"skip_missing": True},
            KITE,
        )
        for marker in ["\\N", "-", "", "NULL", "None", "nan", "#N/A", "?"]
    },
    "a marker that is a name": (
        "e.csv",
        "source,target\nnull,void\n",
        {"skip_missing": False},
        {("null", "void"): 1},
    ),
    "a missing weight": (
        "e.csv",
        kite("source,target,weight", "{},{},1") + "1,4,NA\n",
        {"skip_missing": True},
        KITE,
    ),
    "counts": ("e.txt", "5 4\n" + ROWS.format(" "), {"header": True}, KITE),
    "counts that are an edge": (
        "e.txt",
        "5 4\n" + ROWS.format(" "),
        {"header": False},
        KITE | {(4, 5): 1},
    ),
    "edges counted first": ("e.txt", "4 6\n" + ROWS.format(" "), {"header": True}, KITE),
    "counts above weights": ("e.txt", kite("4 4", "{} {} 0.5"), {"header": True}, KITE),
    "the size of a matrix": ("e.txt", "4 4 4\n" + ROWS.format(" "), {"header": True}, KITE),
    "one count": ("e.txt", "4\n" + ROWS.format(" "), {"header": True}, KITE),
    "pandas' header": ("e.csv", "0,1\n" + ROWS.format(","), {"header": True}, KITE),
    "pandas' header over weights": ("e.txt", kite("0 1 2", "{} {} 7"), {"header": True}, KITE),
    "stray quotes among tabs": (
        "e.tsv",
        kite("source\ttarget\tsize", '{}\t{}\t"'),
        {"quotes": False},
        KITE,
    ),
    "stray quotes among commas": (
        "e.csv",
        lines("source,target,note", '1,2,"', "2,3,x", '3,1,"', "3,4,y"),
        {"quotes": False},
        KITE,
    ),
    "a cell of several rows": (
        "e.tsv",
        'source\ttarget\n1\t"2\n3\t4"\n',
        {"quotes": True},
        {("1", "2\n3\t4"): 1},
    ),
    "METIS": ("e.graph", "4 4 0\n2 3\n1 3\n1 2 4\n3\n", {"format": "metis"}, KITE),
    "METIS of even degrees": (
        "e.graph",
        "4 4\n2 4\n1 3\n2 4\n1 3\n",
        {"format": "metis"},
        {(1, 2): 1, (2, 3): 1, (3, 4): 1, (1, 4): 1},
    ),
    "METIS by another name": ("e.txt", "4 4\n2 3\n1 3\n1 2 4\n3\n", {"format": "metis"}, KITE),
    "edges named as METIS": ("e.graph", ROWS.format(" "), {"format": "table"}, KITE),
    "an adjacency list": ("e.txt", "1 2 3\n2 3\n3 4\n4\n", {"format": "adjacency-list"}, KITE),
    "Gephi's adjacency list": ("e.csv", "1;2;3\n2;3\n3;4\n4\n", {"format": "adjacency-list"}, KITE),
    "edges named as Matrix Market": ("e.mtx", ROWS.format(" "), {"format": "table"}, KITE),
    "a long delimiter": ("e.txt", kite("source~~target", "{}~~{}"), {"delimiter": "~~"}, KITE),
    "arcs and edges": (
        "e.net",
        "*Vertices 4\n*Arcs\n1 2\n3 1\n*Edges\n2 3\n3 4\n",
        {"directed": False},
        KITE,
    ),
    "arcs and edges both ways": (
        "e.net",
        "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n",
        {"directed": True},
        {(1, 2): 1, (2, 3): 1, (3, 2): 1},
    ),
}
READ = {
    "a time and a plain pair": ("e.csv", kite("ts,u,v", "{i},{},{}")),
    "an id and a plain pair": ("e.csv", kite("id,user_id,friend_id", "{i},{},{}")),
    "a year and a value": ("e.csv", kite("year,exporter,importer,value", "2020,{},{},{i}")),
    "STRING": ("e.txt", kite("protein1 protein2 fusion combined_score", "{} {} 0 {i}")),
    "Neo4j": ("e.csv", kite(":START_ID,role,:END_ID,:TYPE", "{},x,{},KNOWS")),
    "a flow log": (
        "e.log",
        kite("version srcaddr dstaddr srcport dstport start end", "2 {} {} 5 6 {i} 900"),
    ),
    "Spark's headings": ("e.csv", kite("_c0,_c1,_c2", "{},{},{i}")),
    "double colons": ("e.dat", kite("", "{}::{}::4::{i}")),
    "JSON lines": ("e.jsonl", kite("", '{{"src":{},"dst":{},"x":[{i}]}}')),
    "JSON lines by any name": (
        "e.log",
        kite("", '{{"source": {{"ip": {}}}, "destination": {{"ip": {}}}}}'),
    ),
    "a JSON list": (
        "e.json",
        "[" + ",\n".join(f'{{"from": {a}, "to": {b}}}' for a, b in KITE) + "]",
    ),
    "JSON records": (
        "e.json",
        '{"Records": [' + ",".join(f'{{"u": {a}, "v": {b}}}' for a, b in KITE) + "]}",
    ),
    "JSON pairs": ("e.json", str([list(pair) for pair in KITE])),
    "DIMACS": ("e.col", kite("c a kite\np edge 4 4", "e {} {}")),
    "METIS with loads and weights": (
        "e.metis",
        "% a kite\n4 4 11\n9 2 1 3 1\n9 1 1 3 1\n9 1 1 2 1 4 1\n9 3 1\n",
    ),
    "SNAP, listed both ways": ("e.txt", kite("# Directed graph", "{0}\t{1}\n{1}\t{0}")),
}
UNREAD = {
    "DOT": "// a kite\ngraph kite {\n  1 -- 2;\n  2 -- 3;\n}\n",
    "GDF": "nodedef>name VARCHAR\na\nb\nedgedef>node1 VARCHAR,node2 VARCHAR\na,b\n",
    "DL": "dl n=3\nformat = edgelist1\ndata:\n1 2\n2 3\n",
    "VNA": "*Tie data\nfrom to\n1 2\n",
    "Trivial Graph Format": "1 ann\n2 bob\n#\n1 2\n",
    "tuples": "('a', 'b')\n('b', 'c')\n",
}


def flag(option, value):
    if option == "format":
        return f"--format {value}"
    negation = "un" if option == "directed" else "no-"
    return "--" + negation * (value is False) + option.replace("_", "-")


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_option_that_reads_the_file(read, edges, case):
    name, text, options, expected = REFUSED[case]
    if name.endswith(".net"):
        pytest.importorskip("igraph")
    with pytest.raises(gg.InputError) as refusal:
        read(text, name)
    for option, value in options.items():
        assert re.search(rf"(?<!-){flag(option, value)}\b", str(refusal.value))
    assert edges(read(text, name, **options)) == expected


@pytest.mark.parametrize("case", READ)
def test_what_has_one_reading_needs_no_option(read, edges, any_blocks, case):
    graph = read(*READ[case][::-1])
    assert (graph.nodes.tolist(), edges(graph), graph.directed) == ([1, 2, 3, 4], KITE, False)


@pytest.mark.parametrize("format", UNREAD)
def test_another_format_is_refused_by_its_name(read, format):
    with pytest.raises(gg.InputError, match=f"looks like .*{format}"):
        read(UNREAD[format], "e.txt")


def test_a_matrix_whose_sides_differ_only_in_case_may_have_one_set_of_nodes(read, edges):
    text = lines(",ANN,BOB", "ann,0,5", "bob,5,0")
    with pytest.raises(gg.InputError, match=r"--bipartite.*--undirected"):
        read(text, **MATRIX)
    assert edges(read(text, directed=False, **MATRIX)) == {("ann", "bob"): 5}
    assert read(text, bipartite=True, **MATRIX).n_nodes == 4


def test_dropped_rows_are_counted_and_later_rows_keep_their_lines(read):
    text = "source,target,weight\nNA,-,1\nNA,b,1\n,b,1\n"
    graph = read(text, skip_missing=True)
    assert graph.nodes.tolist() == ["NA", "b"]
    assert "missing value: 2." in graph.notes[0]
    with pytest.raises(gg.InputError, match="line 5: the weight 'x'"):
        read(text + "a,b,x\n", skip_missing=True)


@pytest.mark.parametrize("shape", [(78, 2), (2, 78), (78, 3)])
@pytest.mark.parametrize("dtype", [int, float])
def test_an_array_shaped_like_edges_is_a_matrix_only_if_bipartite(shape, dtype):
    array = np.ones(shape, dtype)
    with pytest.raises(gg.InputError, match=r"from_edges.*bipartite=True"):
        as_graph(array)
    assert as_graph(array, bipartite=True).n_edges == array.size


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("e.jsonl", '{"u":1,"v":2}\n', {"delimiter": ","}),
        ("e.csv", "1,2\n", {"sheet": "edges"}),
        ("e.csv", "1,2\n", {"label": 2}),
        ("e.mtx", "%%MatrixMarket matrix array real general\n1 1\n5\n", {"weight": 3}),
        ("e.mtx", "%%MatrixMarket matrix array real general\n1 1\n5\n", {"since": 3}),
        ("e.mtx", "%%MatrixMarket matrix array real general\n1 2\n5\n6\n", {"directed": True}),
        ("e.adjlist", "1 2 3\n", {"source": 2}),
    ],
)
def test_an_option_that_cannot_apply_is_refused(read, name, text, options):
    with pytest.raises(gg.InputError, match=f"--{min(options)} does not apply"):
        read(text, name, **options)


def test_options_for_a_graph_or_events_are_obeyed_or_refused(edges):
    graph = gg.Graph.from_edges([1, 2], [2, 3], [5, 7], directed=True)
    events = gg.Events.from_edges([1, 2], [2, 3], [10, 20], directed=False)
    assert as_graph(graph, directed=True) is graph
    assert edges(as_graph(graph, weight=False)) == {(1, 2): 1, (2, 3): 1}
    assert as_graph(events, directed=True).directed
    assert edges(as_graph(events, since=15)) == {(2, 3): 1}
    for given in (graph, events):
        for options in [{"bipartite": True}, {"weight": "bytes"}, {"header": True}, {"colour": 1}]:
            with pytest.raises(gg.InputError):
                as_graph(given, **options)
    with pytest.raises(gg.InputError, match="cannot change its kind"):
        gg.embed(graph, 1, directed=False)
