from pathlib import Path

import pytest


def test_links_asks_about_named_sources(grdpg):
    rows = grdpg("links edges.csv --top 2 --node x --node b").rows
    assert [row[0] for row in rows] == ["source", "b", "b", "x", "x"]
    assert rows[1][1] == "w" and rows[3][1] == "a"


def test_links_is_evaluated_on_a_file_of_test_pairs(grdpg):
    Path("test.csv").write_text("source,target\nb,w\nnobody,a\n")
    found = grdpg("links edges.csv --test test.csv -k 1 --json")
    # b's best new partner is w, but w's four candidates tie.
    assert found.facts["recall_at_k"]["blend"] >= 0.5 and "popularity" in found.facts["ndcg_at_k"]
    assert "Left out, because a node was new too: 1 pair" in found.err


def test_saved_features_give_similar_nodes_and_place_new_ones(grdpg):
    Path("nodes.csv").write_text("node,label\nlonely,1\nz,0\n")
    Path("new.csv").write_text("source,target\nann,b\nann,c\n")
    assert grdpg("features edges.csv -d 3 --nodes nodes.csv -o f.parquet").code == 0
    rows = grdpg("features edges.csv -d 3 --nodes nodes.csv").rows
    assert rows[:2] == [["node", "x1", "x2", "x3"], ["lonely", "0", "0", "0"]] and len(rows) == 11

    similar = grdpg("similar f.parquet --node y --top 2").rows
    assert similar[0] == ["node", "other", "similarity"]
    assert {row[1] for row in similar[1:]} < set("wxz") and len(similar) == 3
    placed = grdpg("place f.parquet new.csv").rows[1]
    assert sum(float(x) ** 2 for x in placed[1:]) == pytest.approx(4)
    assert grdpg("similar edges.csv").code == grdpg("similar f.parquet --node q").code == 2


@pytest.mark.parametrize("command", ["embed -d 2", "features", "cluster -k 2"])
def test_covariates_come_from_a_file_that_is_not_overwritten(grdpg, command):
    assert not grdpg("simulate sbm --sizes 60,60 --blocks .2,.1;.1,.2 -o g.csv").code
    Path("t.csv").write_text("node,side\n" + "".join(f"{i},{'LR'[i // 60]}\n" for i in range(120)))
    assert "and were used: 1" in grdpg(f"{command} g.csv --covariates t.csv").err
    assert grdpg(f"{command} g.csv --covariates t.csv -o t.csv").code == 2
