"""Points whose inner products estimate the graph of the known pairs."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.detection.state.activity import Activity
from grdpg_gpu.embedding.dimension import signal
from grdpg_gpu.embedding.matrices import graph_matrix
from grdpg_gpu.embedding.spectrum import spectrum
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.pair_set import PairSet

_ROUGH = 1e-2  # Scores are noisier than this.

type Factors = tuple[Array, Array]
"""Left and right points, in float32."""


def embed_pairs(
    activity: Activity,
    known: PairSet,
    n_components: int | None,
    seed: int,
    earlier: Factors | None = None,
) -> Factors:
    """By the regularized matrix. Without a dimension, in those that stand out of the noise.

    From the ``earlier`` points of a part of the graph, one step of subspace iteration will do.
    """
    backend, xp, (n_rows, n_columns) = activity.backend, activity.backend.xp, known.shape
    if n_components == 0 or not len(known.keys):
        return xp.zeros((n_rows, 1), np.float32), xp.zeros((n_columns, 1), np.float32)
    graph = Graph.from_indices(
        (known.keys >> 32).astype(np.int32),
        known.columns,
        None,
        np.arange(n_rows),
        np.arange(n_columns) if activity.bipartite else None,
        directed=activity.directed,
        backend=backend,
    )
    matrix: Any = graph_matrix(graph, "regularized")
    if earlier is None:
        found = signal(graph, tol=_ROUGH, seed=seed) if n_components is None else None
        if found is None or not len(found.values):
            count = min(n_components or 1, n_rows, n_columns)
            found = spectrum(graph, count, matrix="regularized", tol=_ROUGH, seed=seed)
        left, right = found.vectors, found.sides[-1] * backend.asarray(found.values[:, None], "f4")
    else:
        right = backend.asarray(earlier[1].T * matrix.right, np.float32)
        left = xp.empty((len(right), n_rows), np.float32)
        matrix.apply(right, left)
        squares, axes = np.linalg.eigh(backend.to_host(backend.inner(left, left)))
        backend.combine(axes / np.sqrt(squares.clip(1e-12 * squares.max() + 1e-300)), left, left)
        (matrix.apply if graph.symmetric else matrix.apply_transpose)(left, right)

    def as_points(vectors: Array, scales: Array) -> Array:
        vectors = vectors / xp.where(scales > 0, scales, 1).astype(vectors.dtype)
        return backend.as_points(vectors, np.ones(len(vectors)), np.dtype(np.float32))

    return as_points(left, matrix.left), as_points(right, matrix.right)
