import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow, names
from grdpg_gpu.graph.lookup import find_names
from grdpg_gpu.graph.names import index_names


@pytest.fixture(params=["arrow", "compiled", "switching"])
def any_table(request, monkeypatch):
    """Each hash table in turn, and the move from one to the other, on batches of five."""
    limit = {"arrow": 10**9, "compiled": 0, "switching": 12}[request.param]
    monkeypatch.setattr(names, "_COMPILED_FROM", limit)
    monkeypatch.setattr(names, "_BATCH", 5)


# Shared prefixes of every length around a word, NULs, and numbers among text.
NAMES = st.builds(
    lambda prefix, rest: "host.example.org."[:prefix] + rest,
    st.integers(0, 17),
    st.text("\0ab7é😀", min_size=1, max_size=10) | st.integers(-20, 20).map(str),
)


@given(st.lists(NAMES, max_size=40), st.lists(NAMES, max_size=40))
def test_text_is_sorted_and_indexed(any_table, sources, targets):
    targets = [*targets, "x"]
    nodes, (rows, columns) = index_names(sources, targets)

    assert nodes.tolist() == sorted({*sources, *targets})
    assert nodes[rows].tolist() == sources
    assert nodes[columns].tolist() == targets
    assert rows.dtype == columns.dtype == np.int32


def test_the_compiled_table_grows(monkeypatch):
    monkeypatch.setattr(names, "_COMPILED_FROM", 0)
    monkeypatch.setattr(names, "_BATCH", 1000)
    given_names = [
        f"{'w' * (i % 19)}{i}.net" for i in np.random.default_rng(0).integers(0, 30_000, 90_000)
    ]

    nodes, (positions,) = index_names(given_names)

    assert nodes.tolist() == sorted(set(given_names))
    assert nodes[positions].tolist() == given_names


@pytest.mark.parametrize("other", ["007", "+7", "7.0", "0x7", "-0", "-07", "7e0", "٧"])
def test_only_a_plain_integer_is_a_number(any_table, other):
    column = ["7", "0", "-7"] * 6 + [other]
    nodes, (positions,) = index_names(column)
    assert nodes.tolist() == sorted(["7", "0", "-7", other])
    assert nodes[positions].tolist() == column


@pytest.mark.parametrize(
    "column",
    [
        ["10", "-2", "2", "0", "1", "2147483653"],
        [10, "-2", 2, "0", 1, 2147483653],
        np.array([10.0, -2, 2, 0, 1, 2147483653]),
        np.array([b"10", b"-2", b"2", b"0", b"1", b"2147483653"]),
        pa.chunked_array([["10", "-2"], ["2", "0", "1", "2147483653"]]),
        pa.array(["10", "-2", "2", "0", "1", "2147483653"]).dictionary_encode(),
    ],
)
def test_plain_integers_are_sorted_as_numbers(any_table, column):
    nodes, (positions,) = index_names(column)
    assert nodes.dtype == np.int64
    assert nodes.tolist() == [-2, 0, 1, 2, 10, 2147483653]
    assert positions.tolist() == [4, 0, 3, 1, 2, 5]


def test_integers_past_int64_are_still_sorted_as_numbers(any_table):
    numbers = [10**20, 9, -(10**20), -3, -4, 2**63, 10, -10]
    assert index_names(numbers)[0].tolist() == list(map(str, sorted(numbers)))


@pytest.mark.parametrize("missing", [None, "", float("nan")])
@pytest.mark.parametrize("present", ["a", 1, 1.5])
def test_a_missing_name_is_refused_by_position(any_table, present, missing):
    with pytest.raises(InputError, match="position 7 is missing"):
        index_names([present] * 7 + [missing])


@pytest.mark.parametrize(
    "nodes",
    [
        np.array([3, 7, 20]),
        np.array([20, 7, 3]),
        np.array(["007", "7", "a"], np.dtypes.StringDType()),
        np.fromiter([(0, 1), 7, "a"], object),
    ],
)
@pytest.mark.parametrize("name", [7, "7", [7], ["7"], np.array([7], np.uint8), np.array(["7"])])
def test_a_number_and_its_text_find_the_same_node(nodes, name):
    found = find_names(nodes, name)
    assert found.tolist() == [1]
    assert found.dtype == np.int64


def test_objects_are_found():
    nodes = np.fromiter([(0, 1), 7, "a", (1, 0)], object)
    assert find_names(nodes, [(1, 0), (0, 1)]).tolist() == [3, 0]
    assert find_names(nodes, ["a", (0, 1), 7]).tolist() == [2, 0, 1]


@pytest.mark.parametrize(("wanted", "unknown"), [([3, 21, 0], "21"), (["3", "007"], "007")])
def test_the_first_unknown_name_is_named(wanted, unknown):
    with pytest.raises(InputError, match=f"no node named '{unknown}'"):
        find_names(np.array([3, 7, 20]), wanted)


def test_slices_of_text_keep_their_place():
    column = arrow.from_texts(["a", "éé", "ccc"]).slice(1)
    assert arrow.lengths(column).tolist() == [4, 3]
    assert index_names(column)[0].tolist() == ["ccc", "éé"]


@pytest.mark.parametrize("spread", [1, 3, 2**40])
@pytest.mark.parametrize("shuffled", [False, True])
def test_many_integers_are_found_however_they_are_spread(spread, shuffled, monkeypatch):
    monkeypatch.setattr("grdpg_gpu.backends.cpu.plain._SORTED_AT_ONCE", 999)
    random = np.random.default_rng(0)
    nodes = spread * (random.permutation(5000) if shuffled else np.arange(5000))
    places = np.append(random.integers(5000, size=3000), np.arange(5000))
    assert find_names(nodes, nodes[places]).tolist() == places.tolist()
    found, (positions,) = index_names(nodes[places])
    assert (found == np.sort(nodes)).all() and (found[positions] == nodes[places]).all()
    for absent in (-1, 5000 * spread):
        with pytest.raises(InputError, match=f"no node named '{absent}'"):
            find_names(nodes, np.array([0, absent]))
