"""cuML's k-means, for those who ask for it."""

from typing import Any

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import BackendError


def kmeans_class(backend: Backend) -> Any:
    """Return ``cuml.cluster.KMeans``, or say why it cannot run."""
    if backend.name != "cuda":
        raise BackendError(
            f"kmeans='cuml' runs on a GPU, but the backend is {backend.name!r}. "
            "Use backend='cuda', or kmeans='native'."
        )
    cuda = backend.xp.cuda
    allocator = cuda.get_allocator()
    try:
        from cuml.cluster import KMeans
    except Exception as error:  # a broken RAPIDS installation raises many kinds
        raise BackendError(
            f"cuML could not be imported ({error}). "
            "Install it with `pip install 'grdpg-gpu[cuml]'`, or use kmeans='native'."
        ) from error
    finally:
        if cuda.get_allocator() is not allocator:  # The import replaces it, for everyone.
            cuda.set_allocator(allocator)
    return KMeans


def cuml_labels(backend: Backend, coordinates: Array, k: int, *, n_starts: int, seed: int) -> Array:
    """Cluster ``(d, n)`` coordinates. cuML adds with atomics, so one seed may give two answers."""
    xp = backend.xp
    # cuML's tolerance on the centres' movement is absolute: give the points unit variance.
    centred = coordinates.astype("float64")
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= float((centred * centred).mean()) ** 0.5 or 1.0
    model = kmeans_class(backend)(
        n_clusters=k, n_init=n_starts, random_state=seed % 2**32, output_type="cupy"
    )
    model.fit(xp.ascontiguousarray(centred.T, dtype="float32"))
    return model.labels_.astype("int32")
