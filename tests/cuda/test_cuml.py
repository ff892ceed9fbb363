"""The call of cuML's k-means fits its signature. No part of cuML runs here."""

import subprocess
import sys
from importlib.util import find_spec
from inspect import signature
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.cluster.vq import kmeans, vq

import grdpg_gpu as gg


class KMeans:
    """The parameters of cuML 26.10's, and its demands on them."""

    def __init__(
        self, *, n_clusters=8, max_iter=300, tol=1e-4, verbose=False, random_state=None,
        init="scalable-k-means++", n_init="auto", oversampling_factor=2.0,
        max_samples_per_batch=32768, device_buffer_samples=0, init_size=0, output_type=None,
    ):  # fmt: skip
        assert 0 <= random_state < 2**32
        assert n_init != "auto" and n_init > 1, "by default cuML makes one start"
        assert output_type == "cupy"
        self.n_clusters, self.n_init = n_clusters, n_init

    def fit(self, X, y=None, sample_weight=None):
        import cupy

        points = X.get()
        assert points.dtype.kind == "f" and X.flags.c_contiguous
        assert points.var(axis=0).mean() > 0.5, "cuML's tolerance is absolute"
        centres, _ = kmeans(points, self.n_clusters, self.n_init, seed=0)
        self.labels_ = cupy.asarray(vq(points, centres)[0], np.int32)
        return self


@pytest.fixture
def two_cliques(cuda):
    pairs = [*combinations(range(12), 2), *combinations(range(12, 20), 2), (0, 19)]
    return gg.Graph.from_edges(*np.transpose(pairs), backend=cuda)


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_labels_come_from_cuml(two_cliques, monkeypatch, method):
    made = []

    def make(**options):
        made.append(KMeans(**options))
        return made[-1]

    monkeypatch.setitem(sys.modules, "cuml.cluster", SimpleNamespace(KMeans=make))
    found = gg.cluster(two_cliques, 2, method=method, kmeans="cuml", random_state=2**40)

    assert made
    assert found.labels.tolist() == [0] * 12 + [1] * 8


def test_missing_cuml_is_explained(two_cliques, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.cluster", None)
    with pytest.raises(gg.BackendError, match=r"cuML could not be imported.*kmeans='native'"):
        gg.cluster(two_cliques, 2, kmeans="cuml")


@pytest.mark.skipif(not find_spec("cuml"), reason="needs the cuml extra")
def test_the_signatures_above_are_those_of_the_installed_cuml():
    script = (
        "from inspect import signature; from cuml.cluster import KMeans as K;"
        "print(signature(K), signature(K.fit))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith(f"{signature(KMeans)} {signature(KMeans.fit)}")
