"""The page's text, and the page in Chromium where that is installed."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.plots.report import map_data
from tests.planted import block_graph

pytest.importorskip("plotly")

MARKUP = ["</script><script>document.title='ran'</script>", "<img src=x>", "a.*b", "$x$ &amp; Zoë"]


def write(rows, headings=("source", "target")):
    with Path("g.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([headings, *rows])


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser):
    """Open report.html offline. It may log no error, and ask for no other file."""
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))

        def opened():
            page.goto(Path("report.html").resolve().as_uri())
            page.wait_for_selector("#plot[data-ready]")
            assert page.evaluate("performance.getEntriesByType('resource').length") == 0
            return page

        yield opened
        assert faults == []


def find(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")
    return page.inner_text("#matches")


def width(page):
    return np.ptp(page.evaluate("plot.layout.xaxis.range"))


def test_a_node_is_found_hovered_and_zoomed_on_and_its_name_stays_text(grdpg, opened):
    adjacency = block_graph([40, 30, 20], 0.05 + np.eye(3), 14)[0]
    names = np.array([*MARKUP, "aXb", "two\nlines", *(f"host{i}" for i in range(6, 90))])
    write(names[np.transpose(adjacency.nonzero())].tolist())
    assert grdpg("report g.csv").code == 0
    page = opened()
    whole = width(page)
    assert page.locator(".scatterlayer .point").count() == 90

    for i, name in enumerate(MARKUP):
        assert find(page, name) == f"{name}: cluster 0, {adjacency[[i]].nnz} edges"
    assert find(page, "HOST8").startswith("host8: cluster 0")
    assert find(page, "lines").startswith("two\ufffdlines")
    assert "No node" in find(page, "absent")
    assert find(page, "host89").startswith("host89: cluster 2") and width(page) < whole / 2

    find(page, MARKUP[1])
    page.locator(".scatterlayer .trace").last.locator(".point").hover(force=True)
    assert page.inner_text("#tip:visible").startswith(MARKUP[1])
    assert page.title() == "g.csv" and page.locator("img").count() == 2

    near = width(page)
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => plot.layout.xaxis.range.reduce((a, b) => b - a) < {near}")
    page.locator("#plot").dblclick(force=True)
    page.wait_for_function(
        "() => plot.layout.xaxis.range[0] < 0 && shown.innerText == '90 in view.'"
    )
    page.select_option("#only", "3")
    assert page.inner_text("#shown") == "20 in view." and width(page) == whole


def test_a_page_over_its_budget_keeps_the_best_connected_nodes(grdpg, opened, monkeypatch):
    monkeypatch.setattr(map_data, "BUDGET_BYTES", 3000)
    monkeypatch.setattr(map_data, "_FINE_UP_TO", 10)
    adjacency = block_graph([300, 200], [[1, 0.1], [0.1, 1]], 12, right_sizes=[200, 200])[0]
    write([(f"n{i}", f"n{j}") for i, j in np.transpose(adjacency.nonzero())])
    grdpg("report g.csv --bipartite")
    page, hub = opened(), adjacency.sum(axis=0).argmax()

    assert len(page.text_content("#nodes")) <= 3000 and "of the 900 nodes" in page.inner_text(
        "#map"
    )
    page.fill("#search", f"n{hub}")
    page.get_by_role("button", name=f"n{hub} (target)").click()
    assert page.inner_text("#matches").endswith(f"{adjacency.sum(axis=0).max():.0f} edges")


def test_a_log_adds_links_and_its_intruder(grdpg):
    log = gg.sample_enterprise(200, 150, n_departments=3, n_intruders=1, reach=14)
    events = log.events
    sides = events.nodes, events.right_nodes if events.bipartite else events.nodes
    rows, columns, first = events.records[:3]
    write(zip(sides[0][rows], sides[1][columns], first, strict=True), ["source", "target", "time"])

    assert grdpg(f"report g.csv --split {log.split}").code == 0

    links, anomalies = Path("report.html").read_text("utf-8").split("<section")[-2:]
    best = max(grdpg("links g.csv --top 1").rows[1:], key=lambda row: float(row[2]))
    assert anomalies.split("<bdi>")[1].startswith(f"{log.intruders[0]}<")
    assert {part.partition("<")[0] for part in links.split("<bdi>")[1:3]} == set(best[:2])


@pytest.mark.parametrize(
    ("text", "flags", "phrase"),
    [
        ("source,target\na,b\n", "", "2 nodes and 1 edge"),
        ("source,target\na,b\n", "--bipartite", "bipartite"),
        ("source,target\na,b\nb,c\nd,d\n", "--directed -k 2", "Dropped 1 self-loop"),
        ("source,target,weight\na,b,-1\nb,c,-2\nc,d,-1\n", "-k 2", "of positive weight"),
        ("source,target,time\na,b,1\nb,c,1\n", "", "Left out."),
        ('{"ts":1,"id.orig_h":"a","id.resp_h":"b"}\n', "", "Anomalies"),
        ("source,target,date\na,b,soon\nb,c,later\n", "", "The times were not used."),
    ],
)
def test_odd_graphs_get_a_page(grdpg, monkeypatch, text, flags, phrase):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
    Path("g.csv").write_text(text)
    result = grdpg(f"report g.csv {flags}")
    assert result.code == 0 and phrase in Path("report.html").read_text("utf-8"), result.err


def test_one_seed_gives_one_page(grdpg, backend, monkeypatch):
    monkeypatch.setattr("plotly.offline.get_plotlyjs", str)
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
