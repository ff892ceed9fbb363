import csv
import gzip
import json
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


@pytest.mark.parametrize("name", ["a.jsonl", "a.ndjson.gz"])
@pytest.mark.parametrize("names", [GUARDED, [*UNCHANGED, "a\\b", "\x1b[0m"]])
def test_json_lines_hold_every_value_as_it_is(tmp_path, monkeypatch, name, names):
    monkeypatch.setattr(output, "_BATCH_CELLS", 8)
    values = [0.1, 1e-300, np.inf, np.nan, *range(len(names) - 4)]
    rows = [
        {"node": x, "rank": i, "p": p} for i, (x, p) in enumerate(zip(names, values, strict=True))
    ]
    write_table(
        {key: np.array([row[key] for row in rows]) for key in rows[0]}, path := tmp_path / name
    )

    rows[2]["p"] = rows[3]["p"] = None
    text = gzip.decompress(path.read_bytes()) if name.endswith("gz") else path.read_bytes()
    assert list(map(json.loads, text.splitlines())) == rows


def test_an_unknown_suffix_is_refused_before_the_input_is_read(grdpg):
    Path("bad.csv").write_text("one column\n")
    refused = grdpg("embed bad.csv -o out.dat")
    assert (refused.code, "name it .csv" in refused.err) == (2, True)


def test_results_hold_nothing_of_the_input_but_names_and_headings(grdpg):
    Path("PRIVATE-FOLDER").mkdir()
    text = "Case PRIVATE-TITLE\n\n1,2,PRIVATE-CELL\n2,3,x\n# PRIVATE-COMMENT\n3,1,y\n3,4,z\n"
    Path("PRIVATE-FOLDER/e.csv").write_text(text)
    for command, name in [("embed", "e.parquet"), ("report", "r.html")]:
        assert grdpg(f"{command} PRIVATE-FOLDER/e.csv --source 1 --target 2 -o {name}").code == 0
        assert b"PRIVATE" not in Path(name).read_bytes()
