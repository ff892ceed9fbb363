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
    assert "Placed 1 new node." in result.err and "Unused columns: 3" in result.err


def test_nodes_that_meet_no_known_one_are_counted(grdpg):
    grdpg("embed edges.csv -d 2 -o e.parquet")
    Path("new.csv").write_text("source,target\nann,a\nbob,A\n")
    assert "no edge to a placed node: 2." in grdpg("place e.parquet new.csv").err


def test_new_weights_are_changed_as_the_old_ones_were(grdpg):
    Path("old.csv").write_text("source,target,weight\na,b,100\na,c,30\nb,c,2\nc,d,7\n")
    Path("new.csv").write_text("source,target,weight\ntwin,b,100\ntwin,c,30\n")
    grdpg("embed old.csv -d 2 --reweight log -o e.parquet")
    twin = np.array(grdpg("place e.parquet new.csv").rows[1][1:], float)
    assert_allclose(twin, gg.load("e.parquet").positions[0], atol=1e-4)
    grdpg("embed old.csv -d 2 --reweight ranks -o e.parquet")
    assert "cannot rank" in grdpg("place e.parquet new.csv").err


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
