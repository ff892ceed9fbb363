"""An installed copy works away from the checkout. Building one needs a package index."""

import csv
import os
import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.slow

# Finding the sources needs no CuPy, so an empty module does for it.
PRINT_KERNEL_FOLDER = """
import sys, types
sys.modules["cupy"] = types.ModuleType("cupy")
from grdpg_gpu.backends.cuda.launch import SOURCES
print(SOURCES)
"""


def run(*command, **options):
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--quiet")


def wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the working tree as it stands, committed or not."""
    names = run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "Snapshot")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("build", [wheel, git_url])
def test_installed_copy_clusters_a_graph_and_carries_the_kernels(build, tmp_path):
    site = tmp_path / "site"
    pip("install", "--target", site, build(tmp_path / "built"))
    cliques = [pair for names in ("abcde", "vwxyz") for pair in combinations(names, 2)]
    rows = [("source", "target"), *cliques, ("a", "z")]
    (tmp_path / "edges.csv").write_text("".join(f"{a},{b}\n" for a, b in rows))
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    output = run(site / "bin" / "grdpg", "cluster", "edges.csv", "-k", "2", **away)
    kernels = Path(run(sys.executable, "-c", PRINT_KERNEL_FOLDER, **away).strip())

    clusters = {}
    for row in csv.DictReader(output.splitlines()):
        clusters.setdefault(row["cluster"], []).append(row["node"])
    assert sorted(map("".join, clusters.values())) == ["abcde", "vwxyz"]
    assert kernels.is_relative_to(site.resolve())
    assert contents(kernels) == contents(ROOT / "kernels") != {}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
