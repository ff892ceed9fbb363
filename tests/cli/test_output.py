import csv
import gzip
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from grdpg_gpu import read_graph
from grdpg_gpu.cli import output
from grdpg_gpu.embedding.tables import numbered

GUARDED = ["=1+1", "+f(x)", "-a|b", "@a!b", "'=x"]
UNCHANGED = ["-5", "@handle", "007", "NA", "a,b", 'say "hi"', "two\nlines", "# 1", "Zoë", "'tis"]


def write_table(columns, path):
    output.write_all({path: output.whole_table(columns, path)})


def test_names_stay_text_in_csv_and_come_back(tmp_path):
    names = np.array(GUARDED + UNCHANGED, np.dtypes.StringDType())
    path = tmp_path / "out.csv"
    write_table({"source": names, "target": np.arange(len(names))}, path)

    with path.open(newline="", encoding="utf-8") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["source", *("'" + name for name in GUARDED), *UNCHANGED]
    assert read_graph(path, bipartite=True).nodes.tolist() == sorted(names.tolist())


def test_formats_agree_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_BATCH_CELLS", 8)
    values = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    columns = {"node": np.array([f"={i}" for i in range(20)])} | numbered("x", values)
    for name in ("a.csv", "a.csv.gz", "a.tsv", "a.parquet"):
        write_table(columns, tmp_path / name)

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
