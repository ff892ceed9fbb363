"""The examples in the docstrings and in the manual run, and print what they show."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import grdpg_gpu as gg
from grdpg_gpu import plots
from grdpg_gpu.cli import app as cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["tutorial", "api", "mathematics", "report", "commands", "input", "embedding"]
PAGES += ["clustering", "graspologic", "models", "uncertainty", "events", "links", "learning"]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "grdpg_gpu").rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A folder with the files that the reference pages take for granted."""
    monkeypatch.chdir(tmp_path)
    assert not cli.run(shlex.split("simulate sbm --sizes 60,40 --blocks .1,.5;.5,.1 -o edges.csv"))
    assert not cli.run(shlex.split("simulate enterprise --sources 99 --targets 60 -o log.csv"))
    Path("new.csv").write_text("source,target\nann,1\nann,2\n")
    Path("flows.csv").write_text("client,server,bytes\na,b,10\nb,a,5\n")
    matplotlib.use("agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_of_a_page(name, files, capfd):
    blocks, names = re.findall(r"(?ms)^```(sh|console|python|pycon)\n(.*?)^```", page(name)), {}
    if "\ngrdpg report" in page(name):
        pytest.importorskip("jinja2")
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(compile(text, f"{name}.md", "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(text, names, name, f"{name}.md", 0)
            assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
            names = test.globs
        else:
            for line, shown in re.findall(
                r"(?m)^(?:\$ )?grdpg (.*)\n((?:(?!grdpg|\$).+\n)*)", text
            ):
                capfd.readouterr()
                code, printed = (
                    cli.run(shlex.split(line, comments=True)),
                    "".join(capfd.readouterr()),
                )
                assert code == 0, printed
                if language == "console":
                    checker = doctest.OutputChecker()
                    assert checker.check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_reference_misses_no_name_and_no_command():
    assert [n for n in gg.__all__ + plots.__all__ if not re.search(f"`{n}[`(]", page("api"))] == []
    assert [c for c in cli.COMMANDS if f"| `{c}" not in page("commands")] == []


def test_links_between_pages_lead_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            assert target.exists(), f"{path.name} links to {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{path.name} links to {file}#{anchor}"


def test_the_table_of_timings_misses_no_function_and_no_command():
    from bench.table.rows import SECTIONS

    timed = " ".join(row.statement for rows in SECTIONS.values() for row in rows)
    calls = [f"gg.{name}(" for name in gg.__all__ if name.islower()]
    calls += [f"plots.{name}(" for name in plots.__all__]
    assert [x for x in calls + [f"grdpg {c}" for c in cli.COMMANDS] if x not in timed] == []
