"""Threads play the processes: between them they must read the graph that one process does."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.graph import accumulator, names, shares
from grdpg_gpu.readers import files, tables
from tests.ranks import on_ranks

RANDOM = np.random.default_rng(0)
SOURCES, TARGETS, WEIGHTS = RANDOM.integers(1, [[90], [90], [9]], (3, 600))
ROWS = [f"{s},{t},{w}" for s, t, w in zip(SOURCES, TARGETS, WEIGHTS, strict=True)]
HEADER = "source,target,weight"
TEXTS = {
    "plain": "\n".join([HEADER, *ROWS]),
    "Windows": "\ufeff" + "\r\n".join([HEADER, *ROWS, ""]),
    "old Mac": "\r".join([HEADER, *ROWS, ""]),
    "comments": "\n".join(["# about"] * 900 + [HEADER] + [f"{row}\n# note" for row in ROWS]),
    "text at the end": "\n".join([HEADER, *ROWS, "007,x,1"]),
    "large numbers": "\n".join([HEADER, *ROWS, f"{2**40},-5,1"]),
    "huge numbers": "\n".join([HEADER, *ROWS, f"{2**70},-5,1"]),
    "ones at first": "\n".join([HEADER, *(f"{i},{i + 1},{1 + i // 190}" for i in range(200))]),
    "no header": "\n".join(f"n{s} n{t}" for s, t in zip(SOURCES, TARGETS, strict=True)),
    "quoted": "\n".join([HEADER, *(f'"a,{row[:2]}",{row.split(",", 1)[1]}' for row in ROWS)]),
    "cells on two lines": "\n".join(["source,target", *(f'{s},"{s}\n{s},x"' for s in SOURCES)]),
    "one row": "source,target\na,b\n",
}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(tables, "BATCH_ROWS", 70)
    monkeypatch.setattr(shares, "_EDGES_AT_ONCE", 128)
    monkeypatch.setattr(accumulator, "_NAMES_AT_ONCE", 20)


def check(path, size, **options):
    expected = gg.read_graph(path, **options)
    parts = on_ranks(size, lambda comm: gg.read_graph(path, comm=comm, **options))
    for part in parts:
        assert_array_equal(part.nodes, expected.nodes)
        assert_array_equal(part.right_nodes, expected.right_nodes)
        for fact in ("n_edges", "n_loops", "directed", "weighted", "notes"):
            assert getattr(part, fact) == getattr(expected, fact)
    own = [gg.Graph(part.adjacency, backend=part.backend, n_edges=0).to_scipy() for part in parts]
    assert all(x.nnz == x[p.held.start : p.held.stop].nnz for x, p in zip(own, parts, strict=True))
    assert_allclose(sum(own).toarray(), expected.to_scipy().toarray())
    return parts


@pytest.mark.parametrize("size", [2, 5])
@pytest.mark.parametrize("name", TEXTS)
def test_text_is_cut_between_rows(tmp_path, name, size):
    (tmp_path / "e.csv").write_bytes(TEXTS[name].encode())
    check(tmp_path / "e.csv", size, symmetrize="sum")


@pytest.mark.parametrize(
    "options", [{"directed": True}, {"bipartite": True}, {"symmetrize": "max"}, {"weight": False}]
)
def test_every_kind_is_built_on_every_backend(tmp_path, backend, options):
    (tmp_path / "e.csv").write_text(TEXTS["text at the end"])
    check(tmp_path / "e.csv", 3, backend=backend, **options)


def test_many_names_go_through_the_compiled_table(tmp_path, monkeypatch):
    monkeypatch.setattr(names, "_COMPILED_FROM", 50)
    (tmp_path / "e.txt").write_text(TEXTS["no header"])
    check(tmp_path / "e.txt", 3)


@given(st.lists(st.tuples(st.sampled_from(["csv", "csv.gz", "parquet"]), st.integers(0, 200)),
                min_size=1, max_size=3).filter(lambda parts: any(n for _, n in parts)),
       st.integers(2, 5))  # fmt: skip
def test_each_row_of_any_parts_is_read_once(tmp_path_factory, parts, size):
    folder = tmp_path_factory.mktemp("parts")
    for number, (suffix, n) in enumerate(parts):
        path, rows = folder / f"{number}.{suffix}", slice(200 * number, 200 * number + n)
        if suffix == "parquet":
            columns = [SOURCES[rows], TARGETS[rows], WEIGHTS[rows]]
            pq.write_table(pa.table(columns, HEADER.split(",")), path, row_group_size=45)
        else:
            text = "\n".join([HEADER, *ROWS[rows]] if n else []).encode()
            path.write_bytes(gzip.compress(text) if suffix == "csv.gz" else text)
    check(folder, size, directed=True)


def test_other_encodings_and_whole_graphs_are_shared_too(tmp_path):
    (tmp_path / "e.csv").write_text(TEXTS["plain"], "utf-16")
    check(tmp_path / "e.csv", 3, encoding="utf-16", directed=True)
    scipy.io.mmwrite(tmp_path / "e.mtx", sp.coo_array((WEIGHTS, (SOURCES, TARGETS))))
    check(tmp_path / "e.mtx", 3)


def test_work_is_balanced_on_a_heavy_tail(tmp_path, monkeypatch):
    monkeypatch.undo()
    ends = (RANDOM.random((2, 40_000)) ** 3 * 2000).astype(int)
    pq.write_table(pa.table(list(ends), ["source", "target"]), tmp_path / "e.parquet")
    parts = check(tmp_path / "e.parquet", 5)
    work = [part.adjacency.n_entries + 8 * len(part.held) for part in parts]
    assert max(work) < 1.05 * np.mean(work)
    assert len(parts[0].held) < len(parts[-1].held) / 10


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
@pytest.mark.parametrize("row", [3, 250, 599])
def test_a_bad_row_has_its_own_number(tmp_path, suffix, row):
    path = tmp_path / f"e.{suffix}"
    if suffix == "parquet":
        weights = np.where(np.arange(600) == row, np.nan, 1)
        pq.write_table(pa.table([SOURCES, TARGETS, weights], HEADER.split(",")), path, 100)
    else:
        text = "\n".join(["# about", HEADER, *ROWS[:row], "1,2,heavy", *ROWS[row:]]).encode()
        path.write_bytes(gzip.compress(text) if suffix == "csv.gz" else text)
    with pytest.raises(gg.InputError) as alone:
        gg.read_graph(path)
    with pytest.raises(gg.InputError) as shared:
        on_ranks(3, lambda comm: gg.read_graph(path, comm=comm))
    assert str(shared.value) == str(alone.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join([HEADER, "200,201,1", *ROWS[:9], "201,200,2"]), "one way and"),
        ("alpha beta\n" + TEXTS["no header"], "header or an edge"),
        (HEADER, "no edges"),
    ],
    ids=["directions", "header", "empty"],
)
def test_faults_that_no_one_share_shows_are_found(tmp_path, text, message):
    (tmp_path / "e.csv").write_text(text)
    with pytest.raises(gg.InputError, match=message):
        on_ranks(3, lambda comm: gg.read_graph(tmp_path / "e.csv", comm=comm))


def test_streams_and_different_files_are_refused(tmp_path):
    with pytest.raises(gg.InputError, match="cannot share the stream -"):
        on_ranks(2, lambda comm: gg.read_graph("-", comm=comm))
    for rank in range(2):
        (tmp_path / f"{rank}.csv").write_text(TEXTS["one row"])
    with pytest.raises(gg.InputError, match="different files"):
        on_ranks(2, lambda comm: gg.read_graph(tmp_path / f"{comm.rank}.csv", comm=comm))
