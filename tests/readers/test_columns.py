import pytest

from grdpg_gpu.errors import InputError


def test_an_unheaded_third_column_is_used_only_when_asked(read, edges):
    text = "1 2 30281\n2 3 30899\n"
    assert edges(read(text)) == {(1, 2): 1, (2, 3): 1}
    assert read(text).notes == ("Unused columns: 3.",)
    assert edges(read(text, weight=3)) == {(1, 2): 30281, (2, 3): 30899}


@pytest.mark.parametrize(
    "text", ["1,a,b\n2,b,c\n", "a,x,b\nb,x,c\n", "id,user,host\n1,a,b\n2,b,c\n"]
)
def test_unclear_columns_are_refused(read, text):
    with pytest.raises(InputError, match="--source and --target"):
        read(text)


@pytest.mark.parametrize(("source", "target"), [("User", "host"), (2, 3), ("2", "3")])
def test_columns_are_named_by_heading_or_position(read, edges, source, target):
    graph = read("id,user,host\n1,a,b\n2,b,c\n", source=source, target=target, directed=True)
    assert edges(graph) == {("a", "b"): 1, ("b", "c"): 1}


def test_a_time_is_never_an_end(read, edges):
    assert edges(read("time,user,host\n1,a,b\n")) == {("a", "b"): 1}


def test_a_weight_heading_marks_a_header_whose_names_recur(read, edges):
    assert edges(read("a,b,weight\na,b,2\nb,c,3\n")) == {("a", "b"): 2, ("b", "c"): 3}


def test_a_whole_pair_of_headings_beats_a_lone_one(read, edges):
    assert edges(read("source,from,to\nweb,a,b\n")) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("source,target\na,b\n", {"weight": "w"}, r"no column 'w' for --weight.*2 \('target'\)"),
        ("1,2\n", {"source": 0}, "no column 0 for --source"),
        ("1,2\n", {"source": 1, "target": 1}, "different columns"),
        ("source,source,target\na,b,c\n", {}, "several columns that could be the source"),
        ("0,1,1\n1,0,0\n1,0,0\n", {}, "--format matrix"),
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", {}, "--format matrix"),
        ("a\nb\n", {}, "one column"),
    ],
)
def test_bad_columns_are_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_small_square_table_of_edges_is_not_a_matrix(read):
    assert read("0 1 5\n1 2 5\n2 0 5\n").n_edges == 3
    assert read("1 2 1\n3 1 1\n2 3 1\n").n_edges == 3
