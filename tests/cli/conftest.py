import csv
import io
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from grdpg_gpu.cli.app import run

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def grdpg(capfd, tmp_path, monkeypatch):
    """Run a command in this process, in a folder that holds edges.csv: two cliques and a bridge."""
    monkeypatch.chdir(tmp_path)
    pairs = [*itertools.combinations("abcde", 2), *itertools.combinations("wxyz", 2), "aw"]
    Path("edges.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in pairs))

    def grdpg(line):
        code = run(line.split())
        out, err = capfd.readouterr()
        return SimpleNamespace(
            code=code,
            out=out,
            err=err,
            rows=list(csv.reader(io.StringIO(out))),
            facts=json.loads(out) if out.startswith("{") else None,
        )

    return grdpg


@pytest.fixture
def start(grdpg):
    """Start the command as its own process, after some Python of the test's."""
    started = []

    def start(line, before="", **options):
        script = f"{before}\nfrom grdpg_gpu.cli.app import main\nmain()"
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-c", script, *line.split()]
        started.append(subprocess.Popen(command, env=environment, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
