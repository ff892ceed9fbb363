import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grdpg_gpu.errors import InputError

ROWS = "Ann Lee,Bob,1.5\nBob,Zoë,1200\n007,7,-2\nNA,Bob,0.25\n"
PLAIN = "source,target,weight\n" + ROWS
EDGES = {("Ann Lee", "Bob"): 1.5, ("Bob", "Zoë"): 1200, ("007", "7"): -2, ("Bob", "NA"): 0.25}


def each_line(change, text=PLAIN):
    return "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


def quoted(line, delimiter=","):
    return delimiter.join(f'"{cell}"' for cell in line.split(","))


FORMS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "grouped by points": PLAIN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "grouped by commas": PLAIN.replace("1200", '"1,200"'),
    "quoted decimal commas": each_line(lambda i, line: quoted(line)).replace(".", ","),
    "quoted, then a space": each_line(lambda i, line: quoted(line, ", ")),
    "quoted, then two spaces": each_line(lambda i, line: " " + quoted(line, ",  ")),
    "stray spaces": each_line(lambda i, line: f" {line.replace(',', ' , ')}\u00a0"),
    "upper case": "SOURCE,Target,WEIGHT\n" + ROWS,
    "other headings": "From,To,Weight\n" + ROWS,
    "unknown headings": "sender,recipient,weight\n" + ROWS,
    "reordered": each_line(lambda i, line: ",".join(line.split(",")[::-1])),
    "byte-order mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "blank rows": "\n" + PLAIN.replace("\n", "\n,,\n \n\n"),
    "titles": "Links, by team\nExported today\n\n" + PLAIN,
    "padded titles": "Links,,\n,,\n" + PLAIN,
    "comments": "# made today\n" + PLAIN.replace("1200\n", "1200\n# a, b, c\n"),
    "commented header": "# " + PLAIN,
    "header twice": PLAIN.replace("1200\n", "1200\nsource,target,weight\n"),
    "trailing delimiters": PLAIN.replace("\n", ",\n"),
    "trailing delimiters below": "source,target,weight\n" + ROWS.replace("\n", ",\n"),
    "pandas index": each_line(lambda i, line: f"{i - 1 if i else ''},{line}"),
    "R write.table": each_line(lambda i, line: (f'"{i}" ' if i else "") + quoted(line, " ")),
    "cells of several lines": each_line(lambda i, line: line + (',"a,\n""b"""' if i else ",note")),
    "inch marks": each_line(lambda i, line: line + (',5" disk' if i == 2 else ",note")),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_file_changes_nothing(read, edges, any_blocks, form):
    assert edges(read(FORMS[form])) == EDGES


@pytest.mark.parametrize(
    "text",
    [
        "10 2\n10 7\n10 1\n",
        "10\t2\n10 7\n  10   1 \n",
        "10,2\n10,7\n10,1\n",
        "10, 2\n10, 7\n10, 1\n",
        "#Nodes: 4\n#Edges: 3\n10 2\n10 7\n#1 2\n10 1\n",
        "# Undirected graph\n# FromNodeId\tToNodeId\n10\t2\n10\t7\n10\t1\n",
        "#\tsource\ttarget\n\n1\t10\t2\n2\t10\t7\n3\t10\t1\n",
        "#,source,target\n1,10,2\n2,10,7\n3,10,1\n",
        "left right\n10 2\n10 7\n10 1\n",
        "My graph of four\n10,2\n10,7\n10,1\n",
        ",0,1\n0,10,2\n1,10,7\n2,10,1\n",
        "10 2 1,5\n10 7 2,5\n10 1 3\n",
        "10 2\t5\n10 7\t6\n10 1\t7\n",
    ],
)
def test_tables_of_numbers(read, edges, any_blocks, text):
    graph = read(text)
    assert graph.nodes.tolist() == [1, 2, 7, 10]
    assert edges(graph) == {(1, 10): 1, (2, 10): 1, (7, 10): 1}


def test_a_large_name_is_not_a_size(read):
    assert read("0,2147483653\n").nodes.tolist() == [0, 2147483653]


def test_names_may_look_like_comments_or_headings(read, edges):
    assert edges(read("#a,#b\n#b,%c\n")) == {("#a", "#b"): 1, ("#b", "%c"): 1}
    assert edges(read("go,from\nfrom,to\n")) == {("from", "go"): 1, ("from", "to"): 1}
    assert read("#N/A,2\n2,3\n3,4\n", skip_missing=False).n_edges == 3


def test_what_is_left_out_is_noted(read):
    notes = " ".join(read("Title\nsource,target,kind\na,b,x\n# gone\nA,b,y\n").notes)
    for part in ("above the table: 1", "'kind'", "Comment lines", "'A' and 'a'"):
        assert part in notes


def test_a_guarding_apostrophe_is_removed(read):
    graph = read("source,target\n'=1+1,'-5\n'+f(x),'tis\n''=a,'@b!c\n")
    assert set(graph.nodes) == {"=1+1", "'-5", "+f(x)", "'tis", "'=a", "@b!c"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,d", "expected 3 cells and found 2"),
        ("c,d,1,2", "expected 3 cells and found 4"),
        ("c,,1", "a name is missing"),
        (" , ,1", "a name is missing"),
        ("c,d,", "the weight is missing"),
        ("c,d,NaN", "the weight 'NaN' is not a finite"),
        ("c,d,1e999", "the weight '1e999' is not a finite"),
        ("c,d,heavy", "the weight 'heavy' is not a finite"),
        ('c,d,"1,5"', "the weight '1,5' is not a number with a decimal point"),
        ('c,"d,1', "a quote opens"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_bad_row_is_refused_by_line(read, any_blocks, row, message, end):
    lines = ["# comment", "source,target,weight", "a,b,0.5", "", '"b",c,1', "# more", row, "d,e,1"]
    with pytest.raises(InputError, match=f"edges.csv, line 7: {message}"):
        read(end.join(lines) + end)


@pytest.mark.parametrize("later", ["z", '"z'])
def test_a_stray_quote_in_an_unused_column_swallows_nothing(read, later):
    with pytest.raises(InputError, match="line 2: a quote opens"):
        read(f'source,target,note\na,b,"x\nb,c,y\nc,d,{later}\n')


@pytest.mark.parametrize(("text", "as_point"), [('a,b,"1,500"', 1500), ("a;b;1.500", 1.5)])
def test_a_number_that_reads_two_ways_is_refused(read, edges, text, as_point):
    options = {"weight": 3, "header": False}
    with pytest.raises(InputError, match="--decimal"):
        read(text, **options)
    assert edges(read(text, decimal=".", **options)) == {("a", "b"): as_point}
    assert edges(read(text, decimal=",", **options)) == {("a", "b"): 2250 / as_point}


@pytest.mark.parametrize("first", ["user,host", "0,1"])
def test_a_first_row_that_never_recurs_is_refused(read, first):
    text = f"{first}\na,b\nb,c\n"
    with pytest.raises(InputError, match="--header or --no-header"):
        read(text)
    assert read(text, header=True).n_edges == 2
    assert read(text, header=False).n_edges == 3


def test_a_first_row_may_recur_far_below(read):
    rows = "".join(f"n{i},n{i + 1}\n" for i in range(3000))
    assert read(f"a,b\n{rows}n0,b\n").n_edges == 3002


def test_another_encoding_must_be_named(read, edges):
    for encoding in ("cp1252", "utf-16", "utf-16-le"):
        with pytest.raises(InputError, match="--encoding"):
            read(PLAIN.encode(encoding))
        assert edges(read(PLAIN.encode(encoding), encoding=encoding)) == EDGES
    with pytest.raises(InputError, match="--encoding"):
        read(b"source,target\n" + b"a,b\n" * 2000 + b"\xe9,b\n")
    with pytest.raises(InputError, match="no text encoding named"):
        read(PLAIN, encoding="base64")


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing\n", "source,target\n"])
def test_a_file_without_edges_is_refused(read, text):
    with pytest.raises(InputError, match="no edges"):
        read(text)


NAMES = st.text("ab7é ,;\t|\"\n'", min_size=1, max_size=5).filter(lambda s: s == s.strip())


@given(
    st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=12),
    st.sampled_from(",;\t| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(read, edges, pairs, delimiter, quoting):
    pairs = [(a, "z" + b) for a, b in pairs]
    if delimiter == " ":
        pairs = [tuple(name.replace("\t", "_").replace("\n", "_") for name in p) for p in pairs]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("src", "dst"), *pairs])
    assert edges(read(text.getvalue(), directed=True)) == dict.fromkeys(pairs, 1)


@pytest.mark.parametrize("seed", range(4))
def test_damage_to_one_row_loses_no_other(read, edges, any_blocks, seed):
    rng = random.Random(seed)
    for _ in range(60):
        mark = rng.choice(",;\t ")
        lines = [mark.join(["source", "target", "note"]).encode()]
        lines += [mark.join([f"a{i}", f"b{i}", "x"]).encode() for i in range(8)]
        hit, at = rng.randrange(8), rng.randrange(8)
        junk = bytes(rng.choices(b'""\',; \t\r\n#%\0\xff1.', k=rng.randint(1, 3)))
        lines[hit + 1] = lines[hit + 1][:at] + junk + lines[hit + 1][at + rng.randrange(3) :]
        try:
            found = edges(read(b"\n".join(lines)))
        except InputError:
            continue
        assert {(f"a{i}", f"b{i}") for i in range(8) if i != hit} <= set(found)


def test_a_hexadecimal_name_is_never_a_number(read):
    names = ["0xfffffffffffffffe", "0xffffffffffffffff"]
    assert read("source,target\n" + ",".join(names)).nodes.tolist() == names


def test_zeros_from_a_crash_do_not_join_two_rows(read):
    with pytest.raises(InputError, match="NUL byte after 8,016 bytes"):
        read(b"source,target\n" + b"a,b\n" * 2000 + b"c," + bytes(9) + b"d\n")


def test_an_edge_is_not_taken_for_a_header_of_numbers(read, edges):
    assert edges(read("0,1\n1,2\n0,1\n", header=True)) == {(0, 1): 1, (1, 2): 1}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("source,target\na,b\nsource,target\n", "Copies of the header"),
        ("source,target\n#1,2\n3,4\n4,5\n", "Comment lines"),
        ("source,target\n1,2.0\n2,1.0\n", "'1' and '1.0'"),
    ],
)
def test_a_row_or_a_name_that_may_have_been_meant_otherwise_is_noted(read, text, note):
    assert note in " ".join(read(text).notes)


def test_joined_files_may_each_have_a_byte_order_mark(read, any_blocks):
    assert read("\ufeff1,2\n\ufeff2,3\n").nodes.tolist() == [1, 2, 3]


def test_the_blocks_of_a_file_may_not_differ_in_their_decimal_mark(read, edges, monkeypatch):
    monkeypatch.setattr("grdpg_gpu.readers.files._BLOCK_BYTES", 64)
    filler = "a\tb\t1\n" * 2000
    text = f"src\tdst\tweight\n{filler}c\td\t1.500\n{filler}e\tf\t1.500.000\n"
    with pytest.raises(InputError, match="--decimal"):
        read(text)
    assert edges(read(text, decimal=","))["c", "d"] == 1500


def test_rows_far_below_empty_ones_are_not_taken_for_none(read):
    with pytest.raises(InputError, match="no table in its first"):
        read(",\n" * 5000 + "1,2\n")


def test_a_table_of_loops_alone_is_a_graph_without_edges(read):
    graph = read("1,1\n2,2\n")
    assert (graph.nodes.tolist(), graph.n_edges, graph.n_loops) == ([1, 2], 0, 2)
