import numpy as np
import pyarrow as pa
import pytest

from grdpg_gpu import InputError
from grdpg_gpu.readers.lists import read_columns, read_hosts, read_pairs, read_positions


@pytest.mark.parametrize(
    "text",
    [
        "x1,x2\n0.5,0.1\n0.4,0.2\n",
        "x1, x2\n0.5, 0.1\n0.4, 0.2\n",
        'x1, "x2"\n0.5, 0.1\n0.4, 0.2\n',
        "Title\n\nx1;x2\n0,5;0,1\n0,4;0,2\n",
        "# x1 x2\n5e-1 1e-1\n4e-1 2e-1\n",
        ",x0,x1\n0,0.5,0.1\n1,0.4,0.2\n",
        '\ufeff"X_2","node","X_1"\r\n0.1,a,0.5\r\n0.2,b,0.4\r\n',
    ],
)
def test_every_coordinate_is_read_however_it_is_headed(tmp_path, text):
    (path := tmp_path / "x.csv").write_bytes(text.encode())
    assert read_positions(path).tolist() == [[0.5, 0.1], [0.4, 0.2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x1,x3\n0.5,0.1\n", "each once"),
        ("x1,x1\n0.5,0.1\n", "each once"),
        ("x1,x2\n0.5,0.1\n0.4,\n", "line 3: the coordinate x2 is missing"),
        ("x1,x2\n", "no positions"),
        ("", "headed x1"),
    ],
)
def test_no_coordinate_is_dropped_in_silence(tmp_path, text, message):
    (path := tmp_path / "x.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_positions(path)


@pytest.mark.parametrize(
    "pairs",
    [
        [(0, 9), (5, 33)],
        ([0, 5], [9, 33]),
        [np.array([0, 5]), np.array([9, 33])],
        pa.table({"id": [1, 2], "u": [0, 5], "v": [9, 33]}),
        zip([0, 5], [9, 33], strict=True),
    ],
)
def test_two_pairs_are_never_transposed(pairs):
    assert [np.asarray(end).tolist() for end in read_pairs(pairs)] == [[0, 5], [9, 33]]


@pytest.mark.parametrize(
    "pairs", [[[0, 9], [5, 33]], ((0, 9), (5, 33)), np.eye(2), ([1], [2, 3, 4]), 7]
)
def test_pairs_that_read_two_ways_or_none_are_refused(pairs):
    with pytest.raises(InputError, match="list of tuples"):
        read_pairs(pairs)


def test_a_file_of_pairs_gives_every_row(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("id,u,v\n1,007,-\n2,007,-\n")
    assert [end.to_pylist() for end in read_pairs(path)] == [["007"] * 2, ["-"] * 2]
    path.write_text("u,v\na,b\nc,\n")
    with pytest.raises(InputError, match=r"line 3: a name is missing\. Fill or remove"):
        read_pairs(path)
    path.write_text("one,other\na,b\n")
    with pytest.raises(InputError, match="header or a pair"):
        read_pairs(path, (["a"], ["b"]))


def test_a_list_is_utf8_whatever_the_edges_are(tmp_path):
    (path := tmp_path / "hosts.txt").write_text("José\n", "utf-8")
    assert read_hosts(path) == ["José"]
    path.write_text("José\n", "cp1252")
    with pytest.raises(
        InputError, match="Save it as UTF-8, since --encoding is only for the edges"
    ):
        read_hosts(path)


def test_a_table_about_nodes_is_read_by_heading(tmp_path):
    (path := tmp_path / "nodes.csv").write_text("Staff list\n\nnode;age\n007;3\nb;\n")
    columns = {name: cells.to_pylist() for name, cells in read_columns(path).items()}
    assert columns == {"node": ["007", "b"], "age": ["3", ""]}
    assert read_columns(pa.table({"who": ["a"], "age": [3]}))["age"].to_pylist() == [3]
