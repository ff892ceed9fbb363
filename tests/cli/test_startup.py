"""A command imports what it uses, and its help is plain."""

import re

import pytest

from grdpg_gpu.cli.app import COMMANDS

LIST_IMPORTS = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
HEAVY = {"cupy", "matplotlib", "numba", "pandas", "rich", "scipy.linalg", "sklearn"}


@pytest.mark.parametrize(
    ("line", "also_unused"),
    [
        ("--help", {"numpy"}),
        ("info edges.csv", {"scipy", "grdpg_gpu.cli.embed"}),
        ("cluster edges.csv -o out.csv", {"pyarrow.parquet"}),
    ],
)
def test_a_small_job_leaves_the_heavy_libraries_alone(start, line, also_unused):
    process = start(line, LIST_IMPORTS, text=True)
    imported = set(process.communicate()[1].split())
    assert process.returncode == 0 and "typer" in imported
    assert not imported & (HEAVY | also_unused)


@pytest.mark.parametrize("command", [*COMMANDS, "simulate hoff", "simulate enterprise"])
def test_help_shows_no_python_types(grdpg, command):
    result = grdpg(f"{command} --help")
    assert result.code == 0 and result.out.startswith(f"Usage: grdpg {command} ")
    assert not re.search(r"<(bool|float|int|list|path|str)\b", result.out, re.IGNORECASE)
