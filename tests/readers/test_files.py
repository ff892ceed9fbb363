import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.inputs import read_graph
from tests.readers import samples

PATH = "".join(f"{i},{i + 1}\n" for i in range(5000)).encode()


def parquet(content):
    out = io.BytesIO()
    pq.write_table(pa.table({"src": range(5000), "dst": range(1, 5001)}), out)
    return out.getvalue()


CODECS = samples.CODECS | {"parquet": parquet}


@pytest.mark.parametrize("suffix", CODECS)
def test_a_packed_file_is_read_whole_or_refused(read, suffix):
    packed, name = CODECS[suffix](PATH), f"edges.{suffix}"
    assert read(packed, name).n_edges == 5000
    for damaged in (packed[: len(packed) // 2], packed[:-3], b"junk" + packed[4:-4] + b"junk"):
        with pytest.raises(InputError, match=name):
            read(damaged, name)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PATH)))
    assert read_graph("-").n_edges == 5000


def folder_of(tmp_path, parts):
    for name, text in parts.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_parts_make_one_table(tmp_path, edges):
    parts = {
        "0.csv": "source,target,weight\na,b,1\n",
        "1.csv": "Weight;Target;Source\n2;c;b\n",
        "2.csv": "c,d,3\n",
        "3.csv": "",
        "_SUCCESS": "ok",
        ".0.csv.crc": "?",
    }
    pq.write_table(
        pa.table({"source": [7], "target": ["a"], "weight": [4]}), tmp_path / "4.parquet"
    )
    graph = read_graph(folder_of(tmp_path, parts))
    assert edges(graph) == {("a", "b"): 1, ("b", "c"): 2, ("c", "d"): 3, ("7", "a"): 4}
    assert read_graph([tmp_path / "0.csv", tmp_path / "1.csv"]).n_edges == 2


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"a": "source,target\n1,2\n", "b": "node,label\n1,0\n"}, "does not have the columns"),
        ({"a": "source,target\n1,2\n", "b": "source,target,weight\n1,3,2\n"}, "does not have"),
        ({"1": "user,host\nx,y\n", "2": "user,host\ny,z\n"}, "--header"),
        ({"a": "1,2\n", "b.adjlist": "1 2"}, "on its own"),
        (
            {"edges.csv": "source,target\n1,2\n", "labels.csv": "1,0\n2,1\n"},
            "labels.csv has no header",
        ),
        ({"edges.txt": "1 2\n", "labels.txt": "1 0\n2 1\n"}, "not named like edges.txt"),
        ({"a.npy": "?"}, "Save its edges as CSV"),
        ({}, "no files"),
    ],
)
def test_parts_that_are_not_one_table_are_refused(tmp_path, parts, message):
    with pytest.raises(InputError, match=message):
        read_graph(folder_of(tmp_path, parts))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_graph(tmp_path / "gone.csv")


def test_a_null_in_parquet_is_refused_by_row(tmp_path):
    pq.write_table(pa.table({"src": ["a", "b"], "dst": ["b", None]}), tmp_path / "e.parquet")
    with pytest.raises(InputError, match="row 2: a name is missing"):
        read_graph(tmp_path / "e.parquet")


@pytest.mark.parametrize(
    ("name", "options", "n_nodes", "n_edges", "directed"),
    [
        ("CA-GrQc.txt", {}, 5242, 14_496 - 12, False),
        ("GD01_b.mtx", {}, 18, 37, True),
        ("Ragusa16.net", {}, 24, 81 - 10, True),
        ("asoiaf-book1-edges.csv", {}, 187, 684, False),
        ("citations-edges.parquet", {"directed": True}, 11_823, 75_617, True),
        ("cora-adj.npz", {"symmetrize": "mean"}, 2708, 7986, False),
        ("email-Eu-core-temporal-Dept1.txt", {"directed": True}, 101, 709, True),
        ("facebook_combined.txt.gz", {}, 4039, 88_234, False),
        ("foodweb-baydry.konect", {}, 128, 2137, True),
        ("forrest-gump.csv", {}, 94, 271, False),
        ("lesmis.graphml", {}, 77, 254, False),
        ("letters-edges_historical.csv", {"directed": True}, 1931, 2935 - 1, True),
        ("netscience.mtx", {}, 1589, 2742, False),
        ("out.subelj_euroroad_euroroad", {}, 1174, 1417, False),
        ("polbooks.gml", {}, 105, 441, False),
        ("soc-sign-bitcoinotc.csv", {"directed": True}, 5881, 35_592, True),
    ],
)
def test_public_files(shared_data, name, options, n_nodes, n_edges, directed):
    if name.endswith(("ml", ".net")):
        pytest.importorskip("igraph")
    graph = read_graph(shared_data / "formats" / name, **options)
    assert (graph.n_nodes, graph.n_edges, graph.directed) == (n_nodes, n_edges, directed)


@pytest.mark.parametrize("name", ["bio-celegans.mtx", "ca-netscience.mtx"])
def test_malformed_public_files_are_refused_by_name(shared_data, name):
    with pytest.raises(InputError, match=name):
        read_graph(shared_data / "formats" / name)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("#separator \\x09\n#fields\tts\tid.orig_h\tuid\tid.resp_h\n", "1.5\t{}\tCx\t{}\n"),
        ("", '{{"ts":1.5,"id.orig_h":"{}","uid":"Cx","id.resp_h":"{}"}}\n'),
    ],
)
def test_a_zeek_log_is_known_by_its_fields(tmp_path, header, row):
    (path := tmp_path / "conn.log").write_text(header + row.format(*"ab") + row.format(*"ba"))
    for given, options, n_edges in [(path, {}, 2), ([path, path], {"directed": False}, 1)]:
        graph = read_graph(given, **options)
        assert (graph.nodes.tolist(), graph.n_edges) == (["a", "b"], n_edges)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "lz4"])
def test_every_stream_of_a_packed_file_counts(read, monkeypatch, suffix):
    monkeypatch.setattr("grdpg_gpu.readers.files._BLOCK_BYTES", 1000)
    first, empty, last = map(CODECS[suffix], [PATH, b"", b"0,2\n"])
    assert read(first + empty + last, f"a.{suffix}").n_edges == 5001
    with pytest.raises(InputError, match="truncated or corrupt"):
        read(first + b"?" + last[1:], f"a.{suffix}")


@pytest.mark.parametrize("name", ["a.csv", "a.mtx", "a.npz", "a.parquet", "a.gz", "a.xz", "a.zip"])
def test_a_file_of_no_bytes_is_refused_by_name(read, name):
    with pytest.raises(InputError, match=name):
        read(b"", name)


@pytest.mark.parametrize("method", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
@pytest.mark.parametrize("name", ["a.zip", "a.npz"])
def test_a_damaged_zip_member_is_refused(read, name, method):
    if not hasattr(zipfile, f"ZIP_{method}"):
        pytest.skip("Zstandard needs Python 3.14")
    members = {"a.csv": PATH}
    if name == "a.npz":
        sp.save_npz(saved := io.BytesIO(), sp.eye_array(5001, k=1, format="csr"))
        with zipfile.ZipFile(saved) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(packed := io.BytesIO(), "w", getattr(zipfile, f"ZIP_{method}")) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    whole = packed.getvalue()
    assert read(whole, name, directed=True).n_edges == 5000

    start = 30 + len(next(iter(members)))  # past the first member's header
    with pytest.raises(InputError, match=name):
        read(whole[:start] + b"\xff" * 4 + whole[start + 4 :], name, directed=True)
