from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from tests.truth import B2

SBM = "simulate sbm --sizes 30,20 --blocks 0.2,0.6;0.6,0.3 --seed 4"


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet"])
def test_the_file_holds_the_graph_that_python_draws_and_the_truth_lies_beside(grdpg, suffix):
    result = grdpg(f"{SBM} -o g{suffix} --json")
    sample = gg.sample_sbm([30, 20], B2, random_state=4)
    assert (gg.read_graph(f"g{suffix}").to_scipy() != sample.graph.to_scipy()).nnz == 0
    assert (result.facts["n_edges"], result.facts["signs"]) == (sample.graph.n_edges, [1, -1])
    path, delimiter = f"g.truth{suffix}", "\t" if suffix == ".tsv" else ","
    truth = pd.read_parquet(path) if suffix == ".parquet" else pd.read_csv(path, sep=delimiter)
    assert truth.block.tolist() == sample.labels.tolist()
    assert_allclose(truth[["x1", "x2"]], sample.positions)


def test_edges_go_to_standard_output_and_nothing_else_is_written(grdpg):
    result = grdpg("simulate sbm --sizes 1,2 --blocks 0,1;0,0 --directed")
    assert result.rows == [["source", "target"], ["0", "1"], ["0", "2"]]
    assert [path.name for path in Path().iterdir()] == ["edges.csv"]


def test_mixed_memberships_with_uneven_degrees(grdpg):
    Path("b.csv").write_text("0.9,0.1\n0.1,0.9\n")
    facts = grdpg("simulate mmsbm -n 300 --blocks b.csv --degree-spread 4 -o g.csv --json").facts
    truth = pd.read_csv("g.truth.csv")
    assert list(truth) == ["node", "block", "m1", "m2", "x1", "x2"]
    expected = np.triu(truth[["x1", "x2"]] @ truth[["x1", "x2"]].T, 1).sum()
    assert abs(facts["n_edges"] - expected) < 4 * np.sqrt(expected)
    assert 3.5 < truth.x1.max() / truth.x1.min() < 4


@pytest.mark.parametrize(
    ("model", "draw"),
    [
        ("rdpg", gg.sample_rdpg),
        ("grdpg --signs 1,-1", lambda x: gg.sample_grdpg(x, [1, -1])),
        ("hoff --alpha -1", lambda x: gg.sample_hoff(x, -1)),
    ],
)
def test_positions_come_from_a_file(grdpg, model, draw):
    x = np.random.default_rng(0).uniform([0.5, -0.3], [0.8, 0.3], (60, 2))
    pd.DataFrame({"x2": x[:, 1], "x1": x[:, 0]}).to_csv("x.csv")
    assert grdpg(f"simulate {model} x.csv -o g.csv").code == 0
    assert (gg.read_graph("g.csv").to_scipy() != draw(x).graph.to_scipy()).nnz == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sbm --sizes 3,3 --blocks 0.1,0.2;0.2", "--blocks takes numbers"),
        ("sbm --sizes 3,3 --blocks missing.csv", "--blocks takes numbers"),
        ("sbm --sizes 3 --blocks 1.5", "outside [0, 1]"),
        ("sbm --sizes nan --blocks 1", "nodes"),
        ("sbm --sizes 3 --blocks 1 --truth g.csv", "a file of its own"),
        ("sbm --sizes 2e9 --blocks 0.1", "the limit is"),
        ("mmsbm -n 2000000000 --blocks 0.1", "the limit is"),
        ("rdpg edges.csv", "x1, x2"),
        ("rdpg missing.csv", "No such file"),
        ("rdpg far.csv", "outside [0, 1]"),
        ("hoff far.csv --alpha 0 --truth far.csv", "is an input"),
    ],
)
def test_bad_input_writes_nothing(grdpg, line, message):
    Path("far.csv").write_text("x1\n1\n2\n")
    result = grdpg(f"simulate {line} -o g.csv")
    assert (result.code, message in result.err) == (2, True), result.err
    assert sorted(path.name for path in Path().iterdir()) == ["edges.csv", "far.csv"]
