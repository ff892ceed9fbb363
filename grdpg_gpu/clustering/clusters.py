"""Clusters of nodes, from a graph or an embedding."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.cuml_kmeans import cuml_labels, kmeans_class
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.clustering.candidates import best_candidate, first_spectrum, power_transformed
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
from grdpg_gpu.clustering.refinement import BlockModel
from grdpg_gpu.embedding.dimension import MAX_DIMENSION
from grdpg_gpu.embedding.embed import as_embedding, embed
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.spectrum import Spectrum
from grdpg_gpu.embedding.tables import Columns, Tabular, node_columns, numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_count, checked_seed
from grdpg_gpu.geometry.canonical import frame_of
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.inputs import as_share, collective
from grdpg_gpu.solvers.kmeans import N_STARTS
from grdpg_gpu.solvers.kmeans import kmeans as native_kmeans
from grdpg_gpu.solvers.mixture import fit_mixture

METHODS = ("auto", "kmeans", "gmm")
MAX_CLUSTERS = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Tabular):
    """A cluster for each of ``nodes``, numbered from 0 by falling size."""

    labels: Array
    """int32; −1 for a node that the embedding does not reach."""
    nodes: Array
    right_labels: Array | None
    """Of a bipartite graph's targets. Clusters of one number on the two sides go together."""
    right_nodes: Array | None
    n_clusters: int
    probabilities: Array | None
    """(n, n_clusters) posterior probabilities of ``nodes``, from the method ``"gmm"``."""
    right_probabilities: Array | None
    method: str
    backend: str
    n_from_neighbors: int
    """How many nodes had a row under the solver's error, and took their neighbours' cluster."""
    n_unassigned: int
    """How many nodes are labelled −1."""
    notes: tuple[str, ...]
    _embedding: Embedding | Callable[[], Embedding] = field(kw_only=True)

    @cached_property
    def embedding(self) -> Embedding:
        """The embedding that was clustered or, by default, the first candidate's."""
        return self._embedding if isinstance(self._embedding, Embedding) else self._embedding()

    def __repr__(self) -> str:
        n_nodes = len(self.labels) + (0 if self.right_labels is None else len(self.right_labels))
        return (
            f"<Clustering: {n_nodes:,} nodes in {self.n_clusters:,} clusters, "
            f"by {self.method}, on {self.backend}>"
        )

    def table_columns(self) -> Columns:
        left, right = (
            {"cluster": labels} | ({} if shares is None else numbered("p", shares, first=0))
            for labels, shares in [
                (self.labels, self.probabilities),
                (self.right_labels, self.right_probabilities),
            ]
        )
        return node_columns(self.nodes, self.right_nodes, left, right)


@collective
def cluster(
    graph: Any,
    n_clusters: int | None = None,
    *,
    method: str = "auto",
    n_components: int | None = None,
    matrix: str | None = None,
    kmeans: str = "native",
    directed: bool | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    comm: Any = None,
) -> Clustering:
    """Group nodes that connect alike, whether to each other or to other groups.

    Parameters
    ----------
    graph
        Anything that ``embed`` takes, or an ``Embedding``, which is then the one clustered. A saved
        one has no edges, so its clusters are not refined, and its shortest rows are labelled −1.
    n_clusters
        K; chosen from the data if left out.
    method
        ``"auto"`` runs k-means on the directions of the rows of regularized embeddings, and
        refines the result on the graph. ``"kmeans"`` is plain k-means on the positions, and
        ``"gmm"`` a Gaussian mixture with full covariances.
    n_components, matrix
        The embedding to cluster. By default ``"kmeans"`` and ``"gmm"`` take K dimensions of the
        adjacency matrix.
    kmeans
        ``"native"``, or ``"cuml"`` for cuML's on a GPU, which does not repeat exactly.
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
    given = graph if isinstance(graph, Embedding) else None
    if given and (n_components, matrix, directed) != (None, None, None):
        raise InputError("An embedding fixes n_components, matrix and directed: leave them out.")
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

    notes: list[str] = []
    labeller = partial(_kmeans, graph, kmeans, seed)
    with graph.backend.working("cluster the nodes", 16 * (k or 1) * graph.n_nodes):
        if method == "auto" and not given and n_components is None and matrix is None:
            graph, power = power_transformed(graph)
            if power < 1:
                notes.append(
                    f"A few weights dominate, so all were raised to the power {power:.2g}."
                )
            first, k = first_spectrum(graph, k, seed)
            found = best_candidate(graph, first, k, labeller, seed)
            dtype = np.dtype(np.float32 if first.matrix == "regularized" else np.float64)
            embedding: Any = partial(as_embedding, graph, first, True, dtype)
            if graph.comm.size > 1:  # Later, the other processes would not be there to ask.
                embedding = embedding()
        else:
            count = min(k, *graph.adjacency_shape) if k and n_components is None else n_components
            regularize = method == "auto" and not (given or graph.has_negative_weights)
            matrix = matrix or ("regularized" if regularize else "adjacency")
            embedding = given or embed(
                graph, count, matrix=matrix, backend=graph.backend, random_state=seed
            )
            notes += [] if given else embedding.notes
            sides = _embedding_points(graph, embedding)
            if method == "gmm":
                found = _mixture(graph, sides, k, seed)
            else:
                label = _refined if method == "auto" else label_points
                found = label(graph, sides, k or embedding.n_components, labeller)
        if n_clusters is None:
            most = ", the most that is chosen: there may be more" * (found.k == MAX_DIMENSION)
            notes.append(f"The data chose K = {found.k}{most}.")
        return _result(graph, found, method, notes, embedding)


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
    if graph.has_negative_weights or not isinstance(graph, Graph):
        return found
    return found._replace(labels=BlockModel(graph, k).refine(found.labels))


def _mixture(graph: Graph, sides: list[NodePoints], k: int | None, seed: int) -> Labelling:
    """Fit each side; the first chooses K. A cluster taken from neighbours has probability 1."""
    backend, posteriors = graph.backend, []

    def labeller(coordinates: Array, _: int) -> Array:
        nonlocal k
        n_points = graph.comm.total(coordinates.shape[1])
        most_k = None if k else min(MAX_DIMENSION, n_points)
        # A position is a sum over a node's edges: its relative variance is one over their number.
        noise = min(1, n_points / (graph.n_edges * (1 + graph.symmetric)))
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


def _result(
    graph: Graph, found: Labelling, method: str, notes: list[str], embedding: Any
) -> Clustering:
    backend, k = graph.backend, found.k
    counts = np.zeros(k + 1, np.int64)
    for side in found.labels:
        counts += backend.to_host(backend.xp.bincount(side + 1, minlength=k + 1))
    if (n_filled := np.count_nonzero(counts[1:])) < k:
        notes.append(f"Only {n_filled:,} of the {k:,} clusters have members.")
    if found.n_from_neighbors:
        notes.append(f"Nodes that took their neighbours' cluster: {found.n_from_neighbors:,}.")
    if counts[0]:
        remedy = " Cluster the graph itself to reach more." * (not isinstance(graph, Graph))
        notes.append(
            f"Nodes that the embedding does not reach, labelled -1: {counts[0]:,}.{remedy}"
        )
    order = np.argsort(-counts[1:], kind="stable")
    labels = [graph.output(renumbered(backend, side, np.argsort(order))) for side in found.labels]
    shares = [
        graph.output(side.take(backend.asarray(order), axis=1)) for side in found.probabilities
    ]
    return Clustering(
        labels=labels[0],
        nodes=graph.nodes,
        right_labels=labels[1] if graph.bipartite else None,
        right_nodes=graph.right_nodes,
        n_clusters=k,
        probabilities=shares[0] if shares else None,
        right_probabilities=shares[1] if shares and graph.bipartite else None,
        method=method,
        backend=backend.name,
        n_from_neighbors=found.n_from_neighbors,
        n_unassigned=int(counts[0]),
        notes=tuple(notes),
        _embedding=embedding,
    )
