"""The report in Chromium, by keys, mouse and touch, and on paper."""

import csv
import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.plots.report import node_data
from tests.planted import block_graph

pytest.importorskip("jinja2")

ODD_NAMES = [
    "</script><script>document.title='ran'</script>",
    "<img src=x> {{ 1 }} &amp;",
    "=1+1",
    "two  spaces\tand\nlines",
    "\u2069\u202egnp.exe",
    "x" * 600,
    "(*)",
]
PEOPLE = ["Jon_Snow", "Zoë", "Renée", "10.1.1.2", "101.1.2", *(f"{i}-STARK" for i in range(23))]
NAMES = np.array([*ODD_NAMES, *PEOPLE, *(f"host{i}" for i in range(35, 120))])
PAIRED = 0.02 + np.eye(4) + 0.15 * np.eye(4)[[1, 0, 3, 2]]
ADJACENCY = block_graph([40, 30, 26, 24], PAIRED, 20)[0]
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
N_DOTS = """() => plot.getContext("2d").getImageData(0, 0, plot.width, plot.height).data
    .filter((value, i) => i % 4 === 3 && value === 255).length"""


@pytest.fixture(scope="module")
def groups():
    return gg.report(gg.Graph.from_edges(*NAMES[np.array(ADJACENCY.nonzero())]), 4, title="<b>")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a report offline. It may log no error, and ask for no other file."""
    faults = []

    def opened(report, **device):
        page = contexts.enter_context(browser.new_context(offline=True, **device)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        report.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#plot[data-ready]")
        assert page.evaluate("performance.getEntriesByType('resource').length") == 0
        return page

    with ExitStack() as contexts:
        yield opened
    assert faults == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def search(page, query):
    page.fill("#search", query)
    return texts(page, "#matches .name")


def view(page):
    return json.loads(page.get_attribute("#plot", "data-view"))


def middle(page):
    page.locator("#plot").scroll_into_view_if_needed()
    box = page.locator("#plot").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, *ends):
    page.mouse.move(*ends[:2])
    page.mouse.down()
    page.mouse.move(*ends[2:], steps=2)
    page.mouse.up()


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def test_keys_alone_find_a_node_and_names_stay_as_given(groups, opened):
    page = opened(groups)
    page.focus("#plot")
    page.keyboard.press("+")
    before = view(page)
    page.keyboard.press("ArrowRight")
    assert before["zoom"] > 1 and view(page)["x"] > before["x"]
    for _ in range(5):  # past the key's four clusters
        page.keyboard.press("Tab")
    page.keyboard.type("jon snow")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "download"
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    neighbors = NAMES[ADJACENCY[[len(ODD_NAMES)]].indices]
    assert texts(page, "#node h3 .name") == ["Jon_Snow"]
    assert f"cluster 0, {len(neighbors)} edges" in page.inner_text("#node")
    page.click("#node button:text('Show more'):visible")
    listed, alike = (
        part.locator(".name").all_text_contents() for part in page.locator("#node ul").all()
    )
    assert sorted(listed) == sorted(neighbors) and len(alike) == 5 and set(alike) < set(NAMES[:40])

    for name in ODD_NAMES:
        assert search(page, name.replace("\n", ""))[0] == name
    assert page.inner_text("h1") == page.title() == "<b>" and page.locator("img").count() == 2
    assert search(page, "Zoe") == ["Zoë"] and search(page, "Rene\u0301e") == ["Renée"]
    assert search(page, "10.1.1") == ["10.1.1.2"] and search(page, "absent") == []
    assert len(search(page, "Stark")) == 20 and "Found 23 nodes" in page.inner_text("#count")
    page.click("#matches button")
    assert len(texts(page, "#matches .name")) == 23


def test_clusters_list_their_members_at_each_level(groups, opened):
    page = opened(groups)
    page.fill("#cluster-search", "host119")
    assert texts(page, "#cluster-list b") == ["cluster 3"]
    page.click("#cluster-list b a")
    assert view(page)["zoom"] > 1.5 and "keeps to itself" in page.inner_text("#cluster")
    assert search(page, "zoe") == []
    page.click("#count button")
    assert texts(page, "#matches .name") == ["Zoë"]

    page.click("#key a")
    rows = downloaded(page, "#download")
    degrees = [int(row[2]) for row in rows]
    assert {row[0] for row in rows} == {*NAMES[:40]} - {"=1+1"} | {"'=1+1"}
    assert degrees == sorted(np.diff(ADJACENCY.indptr)[:40], reverse=True)
    page.click("#cluster h3 button")
    assert view(page)["zoom"] == 1

    page.fill("#cluster-search", "")
    page.select_option("#clusters .level", "0")
    assert len(texts(page, "#cluster-list b")) == groups.clustering.at_level(0).n_clusters == 2
    page.click("#cluster-list b a")
    page.click("#cluster ul a")
    assert page.input_value("#map .level") == str(groups.clustering.level)


def test_no_control_blanks_the_map_and_the_wheel_scrolls_the_page(groups, opened):
    page = opened(groups)
    x, y = middle(page)
    page.evaluate("for (let i = 0; i < 12; i++) document.getElementById('zoom-in').click()")
    page.click("#zoom-out")
    assert view(page)["zoom"] > 100 and page.evaluate(N_DOTS) > 100
    x, y = middle(page)
    drag(page, x, y, x + 400, y)
    assert not page.inner_text("#shown").startswith("0")
    page.mouse.move(x, y)
    page.wait_for_selector("#tip:visible")
    name = page.text_content("#tip .name")
    page.mouse.click(x, y)
    assert texts(page, "#node h3 .name") == [name] and page.is_hidden("#tip")
    ringed = page.evaluate(N_DOTS)
    page.click("#node h3 button")
    assert page.evaluate(N_DOTS) < ringed

    page.click("#whole")
    page.click("#zoom-box")
    x, y = middle(page)
    drag(page, x - 200, y - 150, x - 10, y - 10)
    assert view(page)["zoom"] > 3 and view(page)["x"] < 2 and page.evaluate(N_DOTS) > 100
    before, top = view(page), page.evaluate("scrollY")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(f"() => JSON.parse(plot.dataset.view).zoom > {before['zoom']}")
    before = view(page)
    page.mouse.wheel(0, 100)
    page.wait_for_function(f"() => scrollY > {top}")
    assert view(page) == before
    page.click("nav a[href='#method']")
    assert page.evaluate("document.activeElement.id") == "method"


def test_a_phone_scrolls_with_one_finger_and_zooms_with_two(groups, opened):
    page = opened(groups, **PHONE, color_scheme="dark")
    session, (x, y) = page.context.new_cdp_session(page), middle(page)

    def touch(*steps):
        for kind, points in zip(["Start", "Move", "Move", "End"], [*steps, []], strict=True):
            points = [{"x": u, "y": v} for u, v in points]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )

    touch(*([(x - gap, y), (x + gap, y)] for gap in (30, 60, 90)))
    before, top = view(page), page.evaluate("scrollY")
    assert before["zoom"] == pytest.approx(3, rel=0.1)
    touch(*([(x, y - step)] for step in (0, 50, 100)))
    page.wait_for_function(f"() => scrollY > {top}")
    assert view(page) == before

    search(page, "xxx")
    page.press("#search", "Enter")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(21, 24, 28)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
    assert page.evaluate("getComputedStyle(map).breakInside") == "avoid"
    assert page.is_visible("#map #key") and page.is_hidden("#zoom-in")
    assert page.pdf(format="A4").startswith(b"%PDF") and page.evaluate(N_DOTS) > 100


def test_every_alert_has_a_reason_and_a_place(opened):
    log = gg.sample_enterprise(200, 150, n_departments=3, n_intruders=1, reach=14)
    report = gg.report(log.events, split=log.split)
    page = opened(report, **PHONE)
    assert texts(page, "#standing .name")[0] == log.intruders[0]
    assert " from day 2" in texts(page, "#standing .reason")[0]
    assert texts(page, "#standing .reason .name")  # Each partner is set apart, as any name is.
    page.pdf()
    assert page.locator("#alerts li:visible").count() == len(report.anomalies.alerts().sources)
    page.tap("summary")
    page.tap("#next-in-rank button")
    listed = texts(page, "#alerts b .name")
    assert len(listed) > 60 and listed == report.anomalies.sources[: len(listed)].tolist()
    assert [row[1] for row in downloaded(page, "#download-alerts")][: len(listed)] == listed
    page.tap("#standing a")
    assert texts(page, "#node h3 .name") == [log.intruders[0]]
    assert 0 < page.locator("#plot").bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_two_kinds_are_told_apart_and_a_full_page_keeps_the_hubs(opened, monkeypatch):
    monkeypatch.setattr(node_data, "BUDGET_BYTES", 3000)
    monkeypatch.setattr(node_data, "MOST_DETAILED", 10)
    adjacency = block_graph([300, 200], [[1, 0.1], [0.1, 1]], 12, right_sizes=[200, 200])[0]
    page, degrees = opened(gg.report(adjacency, 2)), adjacency.sum(axis=0)

    assert len(page.text_content("#packed")) <= 3000
    assert "of the 900 nodes" in page.inner_text("#nodes")
    assert "500 sources" in page.inner_text("#key") and "400 targets" in page.inner_text("#key")
    page.select_option("#kind", "target")
    rows = downloaded(page, "#download")
    assert {row[1] for row in rows} == {"target"}
    assert page.inner_text("#shown") == f"{len(rows)} nodes in view."
    assert (int(rows[0][0]), int(rows[0][3])) == (degrees.argmax(), degrees.max())


def test_a_notebook_shows_the_page_in_a_frame(groups, browser):
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(groups._repr_html_())
        frame = page.frame_locator("iframe")
        frame.locator("#key a").first.click()
        assert "40 nodes" in frame.locator("#cluster").inner_text()
