"""t-SNE: cuML's on a GPU if the program has imported it, and scikit-learn's otherwise."""

import sys
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.parallel.threads import single_threaded_blas

_PERPLEXITY = 30.0
_FEWEST_FOR_CUML = 1000


def _cuml_class(backend: Backend) -> Any:
    """Importing cuML takes seconds and replaces CuPy's allocator, so that is left to the user."""
    loaded = sys.modules.get("cuml.manifold") if backend.name == "cuda" else None
    return getattr(loaded, "TSNE", None)


def max_points(backend: Backend) -> int:
    """How many points to lay out at once: scikit-learn takes seconds for this many."""
    return 20_000 if _cuml_class(backend) else 2_000


def tsne(backend: Backend, points: np.ndarray, seed: int) -> np.ndarray:
    """Lay out at least four ``(n, d)`` points of the host in the plane."""
    # Both libraries search for each point's bandwidth from a fixed start.
    points = np.ascontiguousarray(points / (points.std() or 1), np.float32)
    options = {"perplexity": min(_PERPLEXITY, (len(points) - 1) / 3), "random_state": seed % 2**32}
    if len(points) >= _FEWEST_FOR_CUML and (on_gpu := _cuml_class(backend)):
        with backend.working("draw the map"):
            model = on_gpu(n_components=2, output_type="cupy", **options)
            return backend.to_host(model.fit_transform(backend.asarray(points)))
    from sklearn.manifold import TSNE

    # Its threads meet a thousand times, which takes ten times longer when a core is busy.
    with single_threaded_blas(), ThreadpoolController().select(user_api="openmp").limit(limits=1):
        return TSNE(2, max_iter=500, angle=0.7, **options).fit_transform(points)
