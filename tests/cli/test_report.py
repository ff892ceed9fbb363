"""The command, and the page's text. ``tests/plots/test_page.py`` has the page in a browser."""

import re
from pathlib import Path

import pytest

import grdpg_gpu as gg

pytest.importorskip("jinja2")


def test_simulated_intruders_come_first(grdpg):
    sizes = {"n_departments": 4, "n_intruders": 2, "reach": 14}
    log = gg.sample_enterprise(300, 200, **sizes, random_state=3)
    rows, columns, times = log.events.records[:3]
    sides = log.events.nodes, log.events.right_nodes if log.events.bipartite else log.events.nodes
    lines = map("{},{},{}\n".format, sides[0][rows], sides[1][columns], times)
    Path("g.csv").write_text("".join(["source,target,time\n", *lines]))

    assert grdpg("report g.csv").code == 0

    page = Path("report.html").read_text("utf-8")
    found, links = (page.partition(f'<section id="{part}"')[2] for part in ("found", "links"))
    best = max(grdpg("links g.csv --top 1").rows[1:], key=lambda row: float(row[2]))
    assert set(re.findall(r'data-node="\d+">(\w+)', found)[:2]) == set(log.intruders)
    assert set(re.findall(r'data-node="\d+">(\w+)', links)[:2]) == set(best[:2])
    assert re.search(r"<title>g.csv: [\d,]+ nodes and [\d,]+ edges<", page)


@pytest.mark.parametrize(
    ("text", "flags", "phrase"),
    [
        ("source,target\na,b\n", "", "2 nodes and 1 edge"),
        ("source,target\na,b\n", "--bipartite", "bipartite"),
        ("source,target\na,b\nb,c\nd,d\n", "--directed -k 2", "Dropped 1 self-loop"),
        ("source,target,weight\na,b,-1\nb,c,-2\nc,d,-1\n", "-k 2", "of positive weight"),
        ("source,target,time\na,b,1\nb,c,1\n", "", "Left out."),
        ('{"ts":1,"id.orig_h":"a","id.resp_h":"b"}\n', "", "Alerts"),
        ("source,target,date\na,b,soon\nb,c,later\n", "", "The times were not used."),
    ],
)
def test_odd_graphs_get_a_page(grdpg, text, flags, phrase):
    Path("g.csv").write_text(text)
    result = grdpg(f"report g.csv {flags}")
    assert result.code == 0 and phrase in Path("report.html").read_text("utf-8"), result.err


def test_one_seed_gives_one_page(grdpg, backend):
    facts = [
        grdpg(f"report edges.csv -k 3 --backend {backend.name} --json -o {i}.html").facts
        for i in "ab"
    ]
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()
    assert (facts[0]["n_clusters"], facts[0]["backend"]) == (3, backend.name)
    assert "some may follow chance" in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [("-o out.csv", ".html"), ("-o gone/a.html", "No such"), ("--split 70%", "needs times")],
)
def test_bad_options_leave_no_page(grdpg, flags, message):
    result = grdpg(f"report edges.csv {flags}")
    assert result.code == 2 and message in result.err and not Path("report.html").exists()
