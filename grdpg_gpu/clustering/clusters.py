"""Clusters of nodes, from a graph or an embedding."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.cuml_kmeans import cuml_labels, kmeans_class
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.clustering.labelling import (
    Labeller,
    Labelling,
    NodePoints,
    from_neighbors,
    label_points,
    label_resolved,
    matching_sides,
    onto_sphere,
    renumbered,
    resolved_points,
)
from grdpg_gpu.clustering.refinement import refined
from grdpg_gpu.clustering.result import Clustering, Origin, as_clustering
from grdpg_gpu.clustering.selection import select_clusters
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, signal, signal_matrix
from grdpg_gpu.embedding.embed import as_embedding, embed
from grdpg_gpu.embedding.learning.covariates import assisted_matrix
from grdpg_gpu.embedding.matrices import FEATURES
from grdpg_gpu.embedding.preparation import informative_weights
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.snapshots import Snapshots
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_count, checked_seed
from grdpg_gpu.geometry.canonical import frame_of
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import GraphMetadata
from grdpg_gpu.readers.inputs import as_share, collective
from grdpg_gpu.solvers.kmeans import N_STARTS
from grdpg_gpu.solvers.kmeans import kmeans as native_kmeans
from grdpg_gpu.solvers.mixture import fit_mixture

_FEW_BLOCKS = 16
METHODS = ("auto", "kmeans", "gmm")
MAX_CLUSTERS = 4096


@collective
def cluster(
    graph: Any,
    n_clusters: int | None = None,
    *,
    method: str = "auto",
    n_components: int | None = None,
    matrix: str | None = None,
    kmeans: str = "native",
    covariates: Any = None,
    directed: bool | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    comm: Any = None,
) -> Clustering:
    """Group nodes that connect alike, whether to each other or to other groups.

    Parameters
    ----------
    graph
        Anything that ``embed`` takes, or an ``Embedding``. A default one that has its edges
        stands for its graph; any other is the one clustered. A saved one has no edges, so
        its clusters are not refined, and its shortest rows are labelled −1.
        ``Snapshots`` give (windows, nodes) labels. ``"kmeans"`` and ``"gmm"`` also take points.
    n_clusters
        K; chosen from the data if left out.
    method
        ``"auto"`` takes the blocks of a block model if one fits the graph, and else the best of a
        few spectral candidates. ``"kmeans"`` is plain k-means on the positions, and
        ``"gmm"`` a Gaussian mixture with full covariances.
    n_components, matrix
        The embedding to cluster. By default ``"kmeans"`` and ``"gmm"`` take K dimensions of the
        adjacency matrix.
    kmeans
        ``"native"``, or ``"cuml"`` for cuML's on a GPU, which does not repeat exactly.
    covariates
        As for ``embed``. If they agree with the graph, the embedding with them is what is
        clustered. If not, they are left out.
    directed
        How to read an input that is not yet a ``Graph``.
    backend
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    comm
        An mpi4py communicator, all of whose processes make this call. Each gets the whole result.

    Examples
    --------
    >>> sources, targets = [0, 0, 0, 1, 1, 2, 4, 4, 5], [1, 2, 3, 2, 3, 3, 5, 6, 6]
    >>> cluster(Graph.from_edges(sources, targets), 2).labels.tolist()
    [0, 0, 0, 0, 1, 1, 1]
    """
    k = None if n_clusters is None else checked_count(n_clusters, "n_clusters", MAX_CLUSTERS)
    _check_options(method, kmeans)
    seed = checked_seed(random_state)
    if isinstance(graph, Snapshots) or (method != "auto" and _is_points(graph)):
        if kmeans != "native" or any(
            x is not None for x in (n_components, matrix, covariates, directed, comm)
        ):
            raise InputError("Points take only n_clusters, method, backend and random_state.")
        return _cluster_points(graph, k, method, backend, seed)
    given = graph if isinstance(graph, Embedding) else None
    if given and (n_components, matrix, directed) != (None, None, None):
        raise InputError("An embedding fixes n_components, matrix and directed: leave them out.")
    if given and covariates is not None:
        raise InputError("Give the covariates with the graph, and not with an embedding.")
    if kmeans == "cuml" and backend == "auto":
        backend = "cuda"
    task = "cluster" if method == "auto" and not given else "embed"
    backend = for_task(backend, task, n_components or k)
    graph = given.graph if given else graph
    if isinstance(graph, Graph) or not given:  # Without edges there is little to share.
        graph = as_share(graph, comm, backend=backend, directed=directed)
    graph = graph.on(backend)
    if kmeans == "cuml":
        graph.check_whole("cuML's k-means")
        kmeans_class(graph.backend)
    if k and k > graph.adjacency_shape[0]:
        raise InputError(
            f"Cannot make {k:,} clusters of {graph.adjacency_shape[0]:,} nodes. Ask for fewer."
        )

    labeller = partial(_kmeans, graph, kmeans, seed)
    need_bytes = 16 * min(k or 1, MAX_DIMENSION) * graph.n_nodes
    with graph.backend.working("cluster the nodes", need_bytes):
        remarks: tuple[str, ...] = ()
        if covariates is not None:
            given, k, remarks = _with_covariates(graph, covariates, k, n_components, matrix, seed)
        if method == "auto" and given and _stands_for_its_graph(given):
            k = k or (None if given.is_dimension_chosen else given.n_components)
            found, origin, notes = _cluster_graph(graph, k, labeller, seed)
            origin = origin._replace(embedding=given, is_embedding_solved=True)
        elif method == "auto" and not given and n_components is None and matrix is None:
            found, origin, notes = _cluster_graph(graph, k, labeller, seed)
        else:
            count = min(k, *graph.adjacency_shape) if k and n_components is None else n_components
            regularize = method == "auto" and not (given or graph.has_negative_weights)
            matrix = matrix or ("regularized" if regularize else "adjacency")
            embedding = given or embed(
                graph, count, matrix=matrix, backend=graph.backend, random_state=seed
            )
            if embedding.graph.weight_changes != graph.weight_changes:
                graph = informative_weights(graph, seed=seed, only_if_hidden=True)
            sides, notes = _embedding_points(graph, embedding), [] if given else [*embedding.notes]
            if embedding.matrix == FEATURES and not k and method != "gmm":
                raise InputError("The dimension of features is no K. Give -k (n_clusters).")
            how = method
            if (
                method == "auto" and embedding.n_covariate_axes
            ):  # Refining by edges would undo them.
                sides, how = [onto_sphere(graph.backend, rows) for rows in sides], "kmeans"
            found = _label(graph, sides, k, embedding.n_components, how, labeller, seed)
            origin = Origin(graph, embedding)
        if n_clusters is None:
            is_capped = found.k == MAX_DIMENSION and not found.is_finest
            most = ", the most that is chosen: there may be more" * is_capped
            notes.append(f"The data chose K = {found.k}{most}.")
        return as_clustering(found, origin, method, [*remarks, *notes])


def _is_points(data: Any) -> bool:
    """Whether this is a tall array of fractions that is too thin, or too signed, to be a matrix."""
    array = native(data) if hasattr(data, "__dlpack__") else None
    if array is None or array.ndim != 2 or array.dtype.kind != "f" or len(array) <= array.shape[1]:
        return False
    return bool((array[:, :2] % 1 > 0).any() and (array.shape[1] <= 3 or (array < 0).any()))


def _cluster_points(
    data: Any, k: int | None, method: str, choice: str | Backend, seed: int
) -> Clustering:
    """Cluster the rows of an array, or each node of snapshots in each window that it has edges."""
    positions = data.positions if isinstance(data, Snapshots) else native(data)
    points = positions.reshape(-1, positions.shape[-1])
    backend, (n, d) = get_backend(choice, points.size, data=points), points.shape
    if k and k > n:
        raise InputError(f"Cannot make {k:,} clusters of {n:,} points. Ask for fewer.")
    graph: Any = GraphMetadata(
        backend=backend,
        n_edges=0,
        host_degrees=(np.zeros(n),),
        typical_weight=None,
        on_device=not isinstance(points, np.ndarray),
    )
    with backend.working("cluster the points"):
        coordinates = backend.asarray(points.T).copy()
        is_placed = (coordinates != 0).any(axis=0) | (positions.ndim == 2)
        sides = [NodePoints(coordinates, is_placed, graph.spaces[0])]
        found = _label(graph, sides, k, d, method, partial(_kmeans, graph, "native", seed), seed)
        notes = [f"The data chose K = {found.k}."] * (k is None)
        result = as_clustering(found, Origin(graph, _no_embedding, False), method, notes)
    if not isinstance(data, Snapshots):
        return result
    return replace(result, labels=result.labels.reshape(positions.shape[:2]), nodes=data.nodes)


def _no_embedding() -> Embedding:
    raise InputError("Points or snapshots were clustered, so there is no Embedding.")


def _label(
    graph: Graph,
    sides: list[NodePoints],
    k: int | None,
    d: int,
    method: str,
    labeller: Labeller,
    seed: int,
) -> Labelling:
    if method == "gmm":
        return _mixture(graph, sides, k, seed)
    return (_refined if method == "auto" else label_points)(graph, sides, k or d, labeller)


def _stands_for_its_graph(embedding: Embedding) -> bool:
    """Whether it has its edges, and was left to defaults that do not suit clustering."""
    is_default = embedding.matrix == "adjacency" or (
        embedding.is_dimension_chosen
        and embedding.matrix in ("normalized", "regularized", FEATURES)
    )
    is_plain = embedding.order == "magnitude" and not embedding.n_covariate_axes
    return is_default and is_plain and isinstance(embedding.graph, Graph)


def _with_covariates(
    graph: Graph, covariates: Any, k: int | None, count: int | None, matrix: str | None, seed: int
) -> tuple[Embedding | None, int | None, tuple[str, ...]]:
    """The embedding to cluster, or None if the covariates add nothing; then K, and notes."""
    graph = informative_weights(graph, seed=seed, only_if_hidden=True)
    matrix = matrix or signal_matrix(graph)
    assisted, notes = assisted_matrix(graph, covariates, matrix, None, seed)
    if not assisted:
        return None, k, notes
    if k is None:
        # A few values above the noise are blocks. Many are a real graph's ever finer detail.
        n_blocks = len(signal(graph, limit=_FEW_BLOCKS + 1, seed=seed).values)
        k = max(assisted.dimension, n_blocks * (n_blocks <= _FEW_BLOCKS))
    # The covariates' leading directions need not all be those that part the clusters.
    count = min(count or k + min(k, _FEW_BLOCKS), graph.n_nodes)
    found = spectrum(graph, count, matrix=matrix, tol=1e-3, seed=seed, assisted=assisted)
    embedding = as_embedding(graph, found, True, np.dtype(np.float32))
    return replace(embedding, n_covariate_axes=len(assisted.weights)), k, notes


def _cluster_graph(
    as_given: Graph, k: int | None, labeller: Labeller, seed: int
) -> tuple[Labelling, Origin, list[str]]:
    if not as_given.n_edges:
        raise InputError("The graph has no edges, so there is nothing to cluster.")
    graph = informative_weights(as_given, seed=seed)
    found, pairs = select_clusters(graph, as_given, k, labeller, seed)
    embedding = partial(_default_embedding, graph, pairs, found.k, seed)
    origin = Origin(graph, embedding, pairs is not None, found.is_finest, seed)
    return found, origin, list(graph.notes[len(as_given.notes) :])


def _default_embedding(graph: Graph, pairs: Spectrum | None, k: int, seed: int) -> Embedding:
    matrix = signal_matrix(graph)
    count = min(k, MAX_DIMENSION, *graph.adjacency.shape)
    pairs = pairs or spectrum(graph, count, matrix=matrix, tol=1e-2, seed=seed)
    dtype = np.dtype(np.float32 if matrix == "regularized" else np.float64)
    return as_embedding(graph, pairs, True, dtype)


def _check_options(method: str, kmeans: str) -> None:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    if kmeans not in ("native", "cuml"):
        raise InputError(f"kmeans must be 'native' or 'cuml', not {kmeans!r}.")
    if kmeans == "cuml" and method == "gmm":
        raise InputError("cuML has no Gaussian mixture. Leave out kmeans='cuml' with method='gmm'.")


def _kmeans(graph: Graph, kind: str, seed: int, coordinates: Array, k: int) -> Array:
    backend, k = graph.backend, min(k, graph.comm.total(coordinates.shape[1]))
    with progress.task("Clustering"):
        if kind == "cuml":
            return cuml_labels(backend, coordinates, k, n_starts=N_STARTS, seed=seed)
        return native_kmeans(backend, coordinates, k, seed=seed, comm=graph.comm).labels


def _embedding_points(graph: Graph, embedding: Embedding) -> list[NodePoints]:
    backend = graph.backend
    values = np.array(embedding.eigenvalues.tolist())
    scales = np.sqrt(abs(values)) if embedding.scaled else np.ones(len(values))
    inverses = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
    whole = zip((embedding.positions, embedding.right_positions), graph.spaces, strict=True)
    parts = [side[space.rows] for side, space in whole if side is not None]
    if embedding.matrix == FEATURES or embedding.n_covariate_axes:  # Not the graph's own pairs.
        points = [backend.xp.array(backend.asarray(part).T, order="C") for part in parts]
        points = [backend.xp.concatenate(points)] if graph.directed else points
        spaces = zip(points, graph.spaces, strict=False)
        return [NodePoints(x, space.join((x != 0).any(axis=0)), space) for x, space in spaces]
    vectors = [
        backend.asarray(backend.asarray(part).T * backend.asarray(inverses[:, None]), part.dtype)
        for part in parts
    ]
    found = Spectrum(
        values,
        vectors[0],
        vectors[1] if len(vectors) > 1 else None,
        0.0,
        embedding.order,
        embedding.tau,
        embedding.convergence,
        embedding.matrix,
        embedding.tol,
        embedding.is_default_tau,
    )
    gram = graph.spaces[0].inner_on_host(vectors[0], vectors[0])
    if not (graph.symmetric and values.all() and abs(gram - np.eye(len(gram))).max() > 0.01):
        return resolved_points(graph, found, scales)
    # The positions have been moved within O(p,q). Only the canonical ones are eigenvectors.
    frame = frame_of(gram * scales * scales[:, None], np.sign(values))
    own_scales = np.sqrt(abs(frame.eigenvalues))
    canonical = backend.asarray(parts[0]) @ backend.asarray(frame.forward / own_scales)
    found = replace(found, values=frame.eigenvalues, vectors=backend.asarray(canonical.T))
    given = vectors[0] * backend.asarray(scales[:, None] / scales.max(), vectors[0].dtype)
    return [resolved_points(graph, found, own_scales)[0]._replace(coordinates=given)]


def _refined(graph: Graph, sides: list[NodePoints], k: int, labeller: Labeller) -> Labelling:
    if len(sides[0].coordinates) > 1:  # On a line there are only two directions.
        sides = [onto_sphere(graph.backend, rows) for rows in sides]
    found = label_points(graph, sides, k, labeller)
    if graph.has_negative_weights or not isinstance(graph, Graph) or k > MAX_DIMENSION:
        return found
    return found._replace(labels=refined(graph, found.labels, k))


def _mixture(graph: Graph, sides: list[NodePoints], k: int | None, seed: int) -> Labelling:
    """Fit each side; the first chooses K. A cluster taken from neighbours has probability 1."""
    backend, posteriors = graph.backend, []

    def labeller(coordinates: Array, _: int) -> Array:
        nonlocal k
        n_points = graph.comm.total(coordinates.shape[1])
        most_k = None if k else min(MAX_DIMENSION, n_points)
        # A position is a sum over a node's edges: its relative variance is one over their number.
        noise = min(1, n_points / ((graph.n_edges or np.inf) * (1 + graph.symmetric)))
        with progress.task("Fitting the mixture"):
            fit = fit_mixture(
                backend, coordinates, k or 1, most_k=most_k, noise=noise, seed=seed, comm=graph.comm
            )
        k = len(fit.probabilities)
        posteriors.append(graph.comm.join(fit.probabilities, n_points))
        return fit.labels

    labels = [label_resolved(backend, rows, 0, labeller) for rows in sides]
    k = k or 1
    numbers = [np.arange(k)]
    if graph.bipartite:
        numbers.append(matching_sides(graph, labels, k))
        labels[1] = renumbered(backend, labels[1], numbers[1])
    found, probabilities = from_neighbors(graph, labels, k), []
    for side, rows, number in zip(found.labels, sides, numbers, strict=True):
        probabilities.append((side[:, None] == backend.xp.arange(k)).astype(np.float32))
        if len(kept := backend.xp.flatnonzero(rows.resolved)):
            probabilities[-1][kept] = posteriors.pop(0)[backend.asarray(np.argsort(number))].T
    return found._replace(probabilities=tuple(probabilities))
