import csv
from pathlib import Path

import pytest

SIMULATE = (
    "simulate enterprise --sources 200 --targets 150 --departments 3 --intruders 2 --reach 10"
)


@pytest.mark.parametrize(
    ("written", "read"),
    [("-o log.csv", "log.csv"), ("--format lanl-auth -o log.zst", "log.zst --format lanl-auth")],
)
def test_the_walk_through_finds_the_intruders(grdpg, written, read):
    made = grdpg(f"{SIMULATE} {written} --truth red.csv --json").facts
    result = grdpg(
        f"anomalies {read} --split {made['split']} --truth red.csv --new-edges new.csv --bounds"
    )

    assert result.rows[0][:3] == ["rank", "source", "p_value"] and len(result.rows) == 201
    assert sorted(row[1] for row in result.rows[1:3]) == sorted(made["intruders"])
    assert (
        f"{made['n_events']:,} events" in result.err and f"{result.rows[1][1]}  1\n" in result.err
    )
    edges = list(csv.reader(Path("new.csv").read_text().splitlines()))
    assert result.rows[1][result.rows[0].index("most_surprising")].startswith(f"{edges[1][2]} (p=")
    truth = grdpg(f"anomalies {read} --split {made['split']} --truth red.csv --json").facts["truth"]
    assert sorted(truth.values()) == [1, 2]


def test_links_offers_the_missing_partners(grdpg):
    rows = grdpg("links edges.csv --top 1").rows
    assert rows[0] == ["source", "target", "score"] and len(rows) == 10
    assert all((source in "abcde") != (target in "abcde") for source, target, _ in rows[1:])


@pytest.mark.parametrize("header", ["", "source,target\n"])
def test_given_pairs_come_back_as_given(grdpg, header):
    pairs = [["x", "b"], ["007", "a"], ["c", "c"], ["x", "b"]]
    Path("pairs.csv").write_text(header + "".join(f"{a},{b}\n" for a, b in pairs))
    assert [row[:2] for row in grdpg("links edges.csv --pairs pairs.csv").rows[1:]] == pairs


def test_a_saved_embedding_scores_pairs(grdpg):
    Path("pairs.csv").write_text("source,target\na,b\nb,z\n")
    grdpg("embed edges.csv -d 9 -o saved.parquet")
    rows = grdpg("links saved.parquet --pairs pairs.csv").rows
    assert [float(row[2]) for row in rows[1:]] == pytest.approx([1, 0], abs=1e-4)


def test_unreadable_times_can_be_ignored(grdpg):
    Path("log.csv").write_text("date,source,target\nspring,a,b\nsummer,b,c\n")
    assert grdpg("links log.csv --top 1").code == 2
    assert grdpg("links log.csv --top 1 --untimed").rows[1][:2] == ["a", "c"]


def test_links_evaluates_a_split(grdpg):
    grdpg(f"{SIMULATE} -o log.csv")
    facts = grdpg("links log.csv --directed --split 70% --roc roc.csv --json").facts
    assert facts["auc"]["blend"] > facts["auc"]["degree-product"] > 0.6
    assert Path("roc.csv").read_text().splitlines()[-1] == "popularity,1,1"


def test_times_select_events(grdpg):
    Path("log.csv").write_text(
        "when,source,target\n01/02/2024,a,b\n02/02/2024,b,c\n03/02/2024,c,d\n"
    )
    asked = "log.csv --time when --date-order dmy --since 02/02/2024"
    assert grdpg(f"links {asked} --until 2024-02-03 --top 1 --json").facts["n_edges"] == 1
    assert [row[0] for row in grdpg(f"embed {asked} -d 1").rows] == ["node", "b", "c", "d"]
    rows = grdpg(f"snapshots {asked} --window 1d -d 2").rows
    assert rows[0] == ["node", "start", "moved", "x1", "x2"]
    assert rows[4][:2] == ["b", "2024-02-03T00:00:00Z"] and float(rows[4][2]) > 0.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("links edges.csv", "--top"),
        ("links edges.csv --pairs pairs.csv", "header"),
        ("links edges.csv --pairs pairs.csv -o pairs.csv", "overwritten"),
        ("links edges.csv --split 50% --roc edges.csv", "overwritten"),
        ("anomalies edges.csv --split 5", "--time"),
        ("anomalies edges.csv --split 5 --truth pairs.csv", "which column"),
        ("anomalies edges.csv --split 5 --bounds --combiner george", "--bounds"),
    ],
)
def test_bad_input_exits_2(grdpg, line, message):
    Path("pairs.csv").write_text("who,whom\na,x\n")
    result = grdpg(line)
    assert result.code == 2 and message in result.err
