from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg


@pytest.mark.parametrize("kind", ["", "--directed", "--bipartite"])
def test_a_new_twin_is_placed_on_its_original(grdpg, kind):
    assert grdpg(f"embed edges.csv -d 2 --matrix regularized {kind} -o e.parquet").code == 0
    partners = "bcdew"  # those of a
    Path("new.csv").write_text("from;to;weight\n" + "".join(f"twin;{p};9\n" for p in partners))

    result = grdpg("place e.parquet new.csv")

    header, twin = result.rows
    assert header[:3] == ["node", "x1", "x2"] and twin[0] == "twin"
    assert_allclose(np.array(twin[1:3], float), gg.load("e.parquet").positions[0], atol=1e-4)
    assert "Placed 1 new node." in result.err and "Unused columns: 'weight'" in result.err


def test_nodes_that_meet_no_known_one_are_counted(grdpg):
    grdpg("embed edges.csv -d 2 -o e.parquet")
    Path("new.csv").write_text("source,target\nann,a\nbob,A\n")
    assert "no edge to a placed node: 2." in grdpg("place e.parquet new.csv").err


def test_info_describes_a_saved_embedding(grdpg):
    made = grdpg("embed edges.csv -d 2 --errors -o e.parquet --json").facts
    assert grdpg("info e.parquet --json").facts == made
    assert "saved embedding of 9 nodes and 17 edges" in grdpg("info e.parquet").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed e.parquet", "is a saved embedding"),
        ("info e.parquet --directed", "Leave out the options"),
        ("place e.parquet edges.csv", "already"),
        ("place e.parquet edges.csv --directed", "undirected"),
        ("place e.parquet edges.csv -o e.parquet", "is an input"),
        ("place edges.csv e.parquet", "edges.csv is not a saved embedding"),
    ],
)
def test_misuse_of_a_saved_embedding_is_named(grdpg, line, message):
    grdpg("embed edges.csv -d 1 -o e.parquet")
    result = grdpg(line)
    assert result.code == 2 and message in result.err


@pytest.mark.parametrize("change", ["log", "ranks"])
def test_place_repeats_the_column_and_the_change_of_the_weights(grdpg, change):
    Path("w.csv").write_text("u,v,bytes\nhub,a,300\nhub,b,9000\n")
    Path("new.csv").write_text("u,v,bytes\nhub,twin,9000\n")
    command = f"embed w.csv -d 2 --weight bytes --reweight {change}"
    assert grdpg(f"{command} -o e.parquet").code == 0
    placed, b = grdpg("place e.parquet new.csv").rows[1], grdpg(command).rows[2]
    assert list(map(float, placed[1:])) == pytest.approx(list(map(float, b[1:])), rel=1e-5)
