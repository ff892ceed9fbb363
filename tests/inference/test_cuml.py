"""The call to cuML, against a double with the signature of cuML 26.10's ``KMeans``."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from grdpg_gpu import BackendError, cluster
from tests.planted import agreement, block_graph

ADJACENCY, TRUTH = block_graph([60, 50], [[12, 1], [1, 12]], 25)


@pytest.fixture
def fits(cuda, monkeypatch):
    calls = []

    class Double:
        def __init__(
            self, *, n_clusters=8, max_iter=300, tol=1e-4, verbose=False, random_state=None,
            init="scalable-k-means++", n_init="auto", oversampling_factor=2.0,
            max_samples_per_batch=1 << 15, device_buffer_samples=0, init_size=0, output_type=None,
        ):  # fmt: skip
            assert output_type == "cupy"
            self._model = KMeans(n_clusters, n_init=n_init, random_state=random_state)

        def fit(self, X, y=None, sample_weight=None):
            assert isinstance(X, cuda.xp.ndarray) and X.dtype == np.float32
            calls.append((self._model, X.get()))
            self.labels_ = cuda.asarray(self._model.fit(X.get()).labels_)
            return self

    monkeypatch.setitem(sys.modules, "cuml.cluster", SimpleNamespace(KMeans=Double))
    return calls


@pytest.mark.parametrize("method", ["auto", "kmeans"])
def test_cuml_gets_unit_variance_ten_starts_and_a_32_bit_seed(fits, method):
    found = cluster(ADJACENCY, 2, method=method, kmeans="cuml", random_state=2**32 + 7)
    assert (found.backend, agreement(found.labels, TRUTH)) == ("cuda", 1)
    model, points = fits[0]
    assert (model.n_init, model.random_state, points.shape) == (10, 7, (110, 2))
    assert_allclose(points.var(axis=0).mean(), 1, rtol=1e-5)


def test_a_missing_cuml_names_the_remedy(cuda, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml.cluster", None)
    with pytest.raises(BackendError, match=r"grdpg-gpu\[cuml\]"):
        cluster(ADJACENCY, 2, kmeans="cuml")


def test_cuml_is_refused_on_the_cpu():
    with pytest.raises(BackendError, match="runs on a GPU"):
        cluster(ADJACENCY, 2, kmeans="cuml", backend="cpu")
