import csv
import gzip
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from grdpg_gpu import read_graph
from grdpg_gpu.cli import output

GUARDED = ["=1+1", "+f(x)", "-a|b", "@a!b", "'=x"]
UNCHANGED = ["-5", "@handle", "007", "NA", "a,b", 'say "hi"', "two\nlines", "# 1", "Zoë", "'tis"]


def test_names_stay_text_in_csv_and_come_back(tmp_path):
    names = np.array(GUARDED + UNCHANGED, np.dtypes.StringDType())
    path = tmp_path / "out.csv"
    output.write_table({"source": names, "target": np.arange(len(names))}, path)

    with path.open(newline="", encoding="utf-8") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["source", *("'" + name for name in GUARDED), *UNCHANGED]
    assert read_graph(path, bipartite=True).nodes.tolist() == sorted(names.tolist())


def test_formats_agree_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_BATCH_CELLS", 8)
    values = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    columns = {"node": np.array([f"={i}" for i in range(20)])} | output.numbered("x", values)
    for name in ("a.csv", "a.csv.gz", "a.tsv", "a.parquet"):
        output.write_table(columns, tmp_path / name)

    text = (tmp_path / "a.csv").read_bytes()
    found = np.loadtxt(tmp_path / "a.csv", np.float32, delimiter=",", skiprows=1, usecols=(1, 2))
    assert (found == values).all()
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == text
    assert (tmp_path / "a.tsv").read_bytes() == text.replace(b",", b"\t")
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {
        k: v.tolist() for k, v in columns.items()
    }


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("edges.csv", "is an input"),
        ("link.csv", "is an input"),
        ("gone/out.csv", "No such file"),
        (".", "a folder"),
        ("out.xlsx", "name it .csv"),
        ("out.csv.zip", "name it .csv"),
    ],
)
def test_a_bad_path_is_refused_before_any_work(grdpg, path, message):
    Path("edges.csv").write_text("not an edge")
    Path("link.csv").symlink_to("edges.csv")
    result = grdpg(f"embed edges.csv -o {path}")
    assert result.code == 2 and message in result.err
    assert Path("edges.csv").read_text() == "not an edge"


def test_a_link_and_its_permissions_survive(grdpg):
    Path("real.csv").touch(0o600)
    Path("out.csv").symlink_to("real.csv")
    assert grdpg("embed edges.csv -d 1 -o out.csv").code == 0
    assert Path("out.csv").is_symlink() and Path("real.csv").read_text().startswith("node,x1")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_earlier_file(start):
    Path("out.csv").write_text("earlier")
    before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"
    before += "\nimport sys; sys.dont_write_bytecode = True"
    process = start("embed edges.csv -d 2 -o out.csv", before, text=True)
    assert "Cannot write out.csv" in process.communicate()[1]
    assert (process.returncode, Path("out.csv").read_text()) == (1, "earlier")
    assert sorted(os.listdir()) == ["edges.csv", "out.csv"]


def test_a_closed_pipe_is_quiet(start):
    reading, writing = os.pipe()
    os.close(reading)
    process = start("embed edges.csv -d 2", stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == (b"", 141)
