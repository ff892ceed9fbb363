"""What a checkout must do without being installed. CI runs this on Python 3.12 too."""

import importlib
import json
import pkgutil
from pathlib import Path

import numpy as np
import pyarrow.csv as pv
import pytest
from sklearn.metrics import adjusted_rand_score

import grdpg_gpu as gg
from grdpg_gpu.cli.app import run

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("folder", ["grdpg_gpu", "bench", "tests"])
def test_every_file_compiles(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        compile(path.read_bytes(), path, "exec")


def test_every_module_imports_with_cuda(cuda):
    """Before Python 3.14, an import also evaluates the annotations."""
    for module in pkgutil.walk_packages(gg.__path__, "grdpg_gpu."):
        if module.name != "grdpg_gpu.__main__":
            try:
                importlib.import_module(module.name)
            except ModuleNotFoundError as error:
                assert error.name in ("cudf", "cuml", "igraph", "mpi4py", "jinja2", "torch")


def test_the_commands_embed_and_cluster_on_cuda(cuda, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = gg.sample_sbm([600, 500], [[0.002, 0.02], [0.02, 0.002]], backend="cpu")
    adjacency = sample.graph.to_scipy()
    np.savetxt("edges.csv", np.transpose(adjacency.nonzero()), "%d", ",")

    def summary(line):
        assert run([*line.split(), "edges.csv", "--backend", "cuda", "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    embedded, clustered = summary("embed -d 2"), summary("cluster -k 2 -o clusters.csv")

    assert embedded["backend"] == clustered["backend"] == "cuda"
    extremes = np.linalg.eigvalsh(adjacency.toarray())[[-1, 0]]
    np.testing.assert_allclose(embedded["eigenvalues"], extremes, rtol=1e-4)
    found = pv.read_csv("clusters.csv")
    assert adjusted_rand_score(sample.labels[found["node"]], found["cluster"]) > 0.95
