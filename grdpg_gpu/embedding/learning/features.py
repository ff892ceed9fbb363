"""Rows for machine learning: leading eigenvectors, weighted, and then diffused along the edges."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, Backend, ProductTerms
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.embedding.learning.covariates import with_covariates
from grdpg_gpu.embedding.learning.nodes import listed_nodes, undirected, with_nodes
from grdpg_gpu.embedding.matrices import FEATURE_LENGTH, FEATURES, graph_matrix
from grdpg_gpu.embedding.preparation import informative_weights
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_seed, unit_rows
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.inputs import as_graph
from grdpg_gpu.solvers.eigen.sketch import Sketch, sketch
from grdpg_gpu.solvers.eigen.solve import Convergence

DIMENSION = 128

# These were set on the tuning graphs of ``bench features``.
_REGULARIZATION = 0.1  # of the mean degree
_ROUNDS = 4
_FADING = 1.2  # Diffusion ends when the last axis has fallen this far behind the first, in logs.
_STEPS = (2, 20)

_SPARE = 8  # eigenvectors beyond those kept, of which the last sets the level that weighs nothing
_JITTER = 1e-3  # of a typical coordinate


def features(
    graph: Any,
    n_components: int | None = None,
    *,
    covariates: Any = None,
    nodes: Any = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Embedding:
    """Give each node a row of length 2, for a classifier, a regression or a search.

    The axes start as the eigenvectors of largest magnitude of a regularized adjacency, each
    weighted by how far it stands above the rest. Then they diffuse along the edges: towards a
    node's neighbours where the eigenvalue is positive, and away from them where it is negative.
    Direction is ignored, and weights that hide the structure are replaced.

    Parameters
    ----------
    graph
        Anything that ``embed`` takes. ``options`` are those of ``read_graph``.
    n_components
        The dimension d. Left out, it is 128, or half the number of nodes if that is less.
    covariates
        What else is known of the nodes, as for ``embed``.
    nodes
        Names that must have a row, or a table of them. They come first, in this order. One that
        has neither an edge nor covariates gets zeros. In a bipartite graph they are sources.

    Returns
    -------
    Embedding
        Its ``matrix`` is ``"features"``. Its ``eigenvalues`` are the Rayleigh quotients of its
        columns under the random walk: near 1 where neighbours agree, and near −1 where they differ.

    Examples
    --------
    >>> square = Graph.from_edges(list("abcd"), list("bcda"))
    >>> found = features(square, 1)
    >>> found.signature, abs(found.positions.ravel())
    ((0, 1), array([2., 2., 2., 2.], dtype=float32))
    """
    seed = checked_seed(random_state)
    backend = for_task(
        backend, "embed", n_components if isinstance(n_components, Integral) else DIMENSION
    )
    graph = as_graph(graph, backend=backend, **options).on(backend)
    graph.check_whole("features")
    if not graph.n_edges:
        raise InputError("The graph has no edges, so there is nothing to embed.")
    as_given = undirected(graph)
    graph = informative_weights(as_given, seed=seed)
    reweighting = graph.notes[len(as_given.notes) :]
    graph = graph if nodes is None else with_nodes(graph, listed_nodes(nodes))
    n, n_sources = graph.n_nodes, graph.adjacency.shape[0]
    count: Any = min(DIMENSION, max(n // 2, 1)) if n_components is None else n_components
    if not (isinstance(count, int | np.integer) and 1 <= count <= n):
        raise InputError(f"n_components must be a whole number from 1 to {n:,}, not {count!r}.")
    count = int(count)
    with graph.backend.working(
        f"find {count:,} features of {n:,} nodes", 12 * n * (count + _SPARE)
    ):
        whole = graph.symmetrized()
        absolute = _with_absolute_weights(whole)
        tau = _REGULARIZATION * float(absolute.degrees.mean())
        matrix = replace(graph_matrix(absolute, "regularized", tau), layout=whole.layout)
        assisted, notes = with_covariates(matrix, graph, covariates, seed)
        # A bipartite graph's negative eigenvalues only repeat its positive ones.
        lowest = -1.0 if graph.bipartite else None
        width = min(count + _SPARE, n)
        found = sketch(assisted or matrix, width, n_rounds=_ROUNDS, lowest=lowest, seed=seed)
        walk = _RandomWalk(whole, absolute.degrees)
        vectors, signs = _weighted_axes(whole, found, count, seed)
        if n_axes := len(assisted.weights) if assisted else 0:
            n_steps = 1  # Each trades some of a node's covariates for its neighbours'.
        else:
            vectors *= absolute.degrees > 0
            fading = np.log((1 + found.sizes[0]) / (1 + found.sizes[-1]))
            n_steps = int(np.clip(_FADING / max(fading, 1e-9), *_STEPS))
        walk.diffuse(vectors, signs, n_steps)
        vectors += 0  # An isolated node's row is written as 0, and not as −0.
        values, residuals = walk.rayleigh_quotients(vectors)
        points = graph.output(
            graph.backend.as_points(vectors, np.full(count, FEATURE_LENGTH), np.dtype("f4"))
        )
        eigenvalues = graph.backend.asarray(values) if graph.on_device else values
    record = Convergence(
        residuals, found.n_products + (n_steps + 1) * count, 0, "float32", "sketch"
    )
    left, right = (points[:n_sources], points[n_sources:]) if graph.bipartite else (points, None)
    settings = FEATURES, "magnitude", True, tau, float(residuals.max()), (*reweighting, *notes)
    return Embedding(
        left,
        right,
        eigenvalues,
        record,
        graph,
        *settings,
        n_covariate_axes=n_axes,
        is_dimension_chosen=n_components is None,
    )


def _with_absolute_weights(graph: Graph) -> Graph:
    if graph.adjacency.values is None or not graph.has_negative_weights:
        return graph
    return replace(graph, adjacency=replace(graph.adjacency, values=abs(graph.adjacency.values)))


def _weighted_axes(graph: Graph, found: Sketch, count: int, seed: int) -> tuple[Array, np.ndarray]:
    """The first vectors, each scaled by its excess over the last; and their signs."""
    backend, axes = graph.backend, np.arange(len(found.values))
    if not graph.has_negative_weights:  # The axis that tells only of degrees goes last.
        roots = backend.xp.sqrt(graph.degrees / graph.layout.unit).astype(np.float32)
        overlaps = abs(graph.spaces[0].inner_on_host(found.vectors, roots[None]))
        axes = np.argsort(axes == overlaps.argmax(), kind="stable")
    axes = axes[:count]
    weights = found.sizes[axes] - 0.99 * found.sizes[-1] + 1e-6
    vectors, jitter = found.vectors[backend.asarray(axes)], found.vectors[:count]
    # A small component is in no leading eigenvector. Its nodes start at random, and then converge.
    backend.fill_random(jitter, stream_key(seed, 5))
    jitter *= _JITTER / graph.n_nodes**0.5
    vectors += jitter
    vectors *= backend.asarray(weights[:, None] / np.linalg.norm(weights), np.float32)
    return vectors, np.where(found.values[axes] < 0, -1.0, 1.0)


class _RandomWalk:
    """The matrix P = D⁻¹A, on vectors."""

    def __init__(self, graph: Graph, degrees: Array) -> None:
        self.graph, xp = graph, graph.backend.xp
        self._linked = degrees > 0
        inverse = graph.layout.unit / xp.where(self._linked, degrees, np.inf)
        self._terms = ProductTerms(left=xp.minimum(inverse, 1e30).astype(np.float32))
        self._stationary = (degrees / degrees.sum()).astype(np.float32)

    def diffuse(self, vectors: Array, signs: np.ndarray, n_steps: int) -> None:
        """Repeat x ← x ± P x in place, keeping each node's row of unit length."""
        backend, image = self.graph.backend, self.graph.backend.xp.empty_like(vectors)
        factors = backend.asarray(signs[:, None], np.float32)
        unit_rows(backend.xp, vectors.T)
        for _ in range(n_steps):
            self.graph.multiply(vectors, image, self._terms)
            image *= factors
            vectors += image
            if not self.graph.has_negative_weights:  # Otherwise all rows would drift to their mean.
                means = backend.inner(self._stationary[None], vectors)
                backend.combine(
                    means, self._linked[None].astype(np.float32), vectors, subtract=True
                )
            unit_rows(backend.xp, vectors.T)

    def rayleigh_quotients(self, vectors: Array) -> tuple[np.ndarray, np.ndarray]:
        """Each vector's λ, and ‖Px − λx‖ / ‖Px‖, under the stationary distribution."""
        backend, image = self.graph.backend, self.graph.backend.xp.empty_like(vectors)
        self.graph.multiply(vectors, image, self._terms)
        xx, xy, yy = (
            np.concatenate(
                [
                    backend.to_host(
                        backend.inner(a[at : at + 8] * self._stationary, b[at : at + 8])
                    ).diagonal()
                    for at in range(0, len(vectors), 8)
                ]
            )
            for a, b in ((vectors, vectors), (vectors, image), (image, image))
        )
        return xy / xx.clip(1e-300), np.sqrt((1 - xy**2 / (xx * yy).clip(1e-300)).clip(0))
