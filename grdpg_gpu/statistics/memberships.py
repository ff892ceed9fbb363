"""Mixed memberships: where each node lies in the simplex that holds the embedding."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.preparation import informative_weights
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.tables import Columns, Tabular, numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_count, checked_seed, cross, each_chunk
from grdpg_gpu.geometry.simplex import fit_simplex, onto_simplex
from grdpg_gpu.readers.inputs import as_graph
from grdpg_gpu.statistics.alignment import check_undirected, signs_of
from grdpg_gpu.statistics.sampling_error import SamplingError

MOST_BLOCKS = 20
_SAMPLE_SIZE = 16_384
_REACHED = 0.02  # A node is reached if the embedding explains this share of its degree.
_FLAT = 2.0  # Points lie in a plane if their variance across it is under this many noises.
_BLURRED = 0.1  # With more noise than this across it, as below degree 10, no plane can be shown.


@dataclass(frozen=True, eq=False, repr=False)
class Memberships(Tabular):
    """The model pᵢⱼ = θᵢ θⱼ πᵢᵀ B πⱼ. Blocks are numbered by falling total weight."""

    weights: Array
    """π: (n, K), one row for each of ``nodes``, not negative and summing to 1."""
    vertices: Array
    """(K, K): where a pure member of each block with θ = 1 lies in ``embedding``."""
    block_matrix: Array
    """B, with no entry below 0."""
    degree_factors: Array | None
    """θ, with mean 1, under degree correction."""
    n_unreached: int
    """How many nodes the embedding does not reach. They take the others' mean weights."""
    embedding: Embedding
    notes: tuple[str, ...]

    @property
    def nodes(self) -> Array:
        return self.embedding.nodes

    @property
    def backend(self) -> str:
        return self.embedding.backend

    def __repr__(self) -> str:
        n, k = self.weights.shape
        corrected = ", degree-corrected" * (self.degree_factors is not None)
        return f"<Memberships: {n:,} nodes in {k} blocks{corrected}, on {self.backend}>"

    def table_columns(self) -> Columns:
        return {"node": self.nodes} | numbered("m", self.weights)


class _SimplexFit(NamedTuple):
    to_weights: np.ndarray  # (d, K)
    offset: np.ndarray  # (K,)
    vertices: np.ndarray
    corrected: bool


def memberships(
    graph: Any,
    n_blocks: int | None = None,
    *,
    degree_correction: bool | None = None,
    directed: bool | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> Memberships:
    """Estimate each node's mixture of K blocks, and how the blocks connect.

    The result is the same for any transformation of the embedding by O(p,q).

    Parameters
    ----------
    graph
        An ``Embedding`` in K dimensions, or an undirected graph that ``embed`` takes, whose
        regularized matrix is then embedded.
    n_blocks
        K, up to 20; chosen from the data if left out.
    degree_correction
        Whether nodes have their own factors θ. Left out, they do unless the graph has no weights
        and its points clearly lie in one plane, to within their noise. With factors, the pure
        members of every block have one expected degree at θ = 1, so a weight is the share of a
        node's edges that it makes in that role.

    References
    ----------
    Rubin-Delanchy, Priebe and Tang (2017), Consistency of adjacency spectral embedding for the
    mixed membership stochastic blockmodel.
    """
    seed = checked_seed(random_state)
    embedding, notes = _embedding(graph, n_blocks, directed, backend, seed)
    signs, graph = signs_of(embedding, "memberships"), embedding.graph
    if degree_correction is None and graph.weighted:  # The noise of weights is known too roughly.
        degree_correction = True
    with graph.backend.working("find the memberships"), progress.task("Fitting the simplex"):
        xp, noise = graph.backend.xp, SamplingError(embedding, signs)
        fitted = noise.points @ graph.backend.asarray(noise.toward_degree, noise.points.dtype)
        reached = (fitted > _REACHED * graph.degrees) & (graph.degrees > 0)
        fit = _fit(noise, graph.backend.to_host(xp.flatnonzero(reached)), degree_correction, seed)
        weights, fit = _weights(noise, fit, reached)
        n_unreached, factors, vertices = graph.n_nodes - int(reached.sum()), None, fit.vertices
        if fit.corrected:
            factors = graph.degrees / graph.degrees.mean()
            vertices = vertices * float(graph.degrees.mean())
            factors = graph.output(factors.astype(weights.dtype))
        if n_unreached:
            notes.append(
                f"The embedding does not reach {n_unreached:,} nodes, which take the mean weights."
            )
        blocks = np.maximum((vertices * signs) @ vertices.T, 0)
        if not (fit.corrected or graph.weighted):
            blocks = np.minimum(blocks, 1)
        if embedding.matrix != "adjacency":
            degrees = abs(vertices @ noise.toward_degree)
            vertices = vertices / np.sqrt(degrees + (embedding.tau or 0))[:, None]
        vertices, blocks = (graph.output(graph.backend.asarray(a)) for a in (vertices, blocks))
        return Memberships(
            graph.output(weights),
            vertices,
            blocks,
            factors,
            n_unreached,
            embedding,
            (*notes, *noise.notes),
        )


def _embedding(
    source: Any, k: Any, directed: bool | None, backend: str | Backend, seed: int
) -> tuple[Embedding, list[str]]:
    if isinstance(source, Embedding):
        if k not in (None, source.n_components):
            raise InputError(
                f"An embedding in {source.n_components} dimensions has as many blocks, not {k!r}. "
                "Leave out the number, or give the graph."
            )
        if directed is not None or backend != "auto":
            raise InputError("An embedding fixes directed and backend: leave them out.")
        k = source.n_components
    if k is not None:
        checked_count(k, "The number of blocks", MOST_BLOCKS)
    given = source if isinstance(source, Embedding) else None
    graph = (
        given.graph if given else as_graph(source, backend=backend, directed=directed).on(backend)
    )
    check_undirected("memberships", graph)
    if graph.has_negative_weights:
        raise InputError("memberships does not cover negative weights. Ignore the weights.")
    notes: list[str] = []
    if not given:
        as_given, graph = (
            graph,
            informative_weights(graph.with_edges(), seed=seed, only_if_hidden=True),
        )
        notes += graph.notes[len(as_given.notes) :]
    if k is None:
        chosen = choose_dimension(graph.with_edges(), "noise-edge", seed=seed)
        k = min(chosen, MOST_BLOCKS)
        notes.append(f"The data chose K = {k}{', the most: there may be more' * (chosen > k)}.")
        k = k if chosen > k else None  # Left to choose, embed goes on from the vectors that chose.
    found = given or embed(graph, k, matrix="regularized", backend=graph.backend, random_state=seed)
    return found, notes


def _fit(
    noise: SamplingError, reached: np.ndarray, corrected: bool | None, seed: int
) -> _SimplexFit:
    """Fit the simplex to a sample of the nodes, on the host."""
    backend, forward = noise.backend, noise.frame.forward
    k, random = len(noise.signs), np.random.default_rng(seed)
    chosen = reached[random.choice(len(reached), min(len(reached), _SAMPLE_SIZE), replace=False)]
    rows = backend.asarray(chosen)
    x = backend.to_host(noise.points[rows]).astype(np.float64)
    if len(x) < k or np.linalg.matrix_rank(x @ forward, rtol=1e-5) < k:
        raise InputError(f"The nodes do not spread into {k} dimensions. Ask for fewer blocks.")
    errors = backend.to_host(noise.of_points(rows, 0)).astype(np.float64)
    normal, typical = np.linalg.lstsq(x, np.ones(len(x)))[0], errors.mean(axis=0)
    typical += 1e-10 * x.T @ x / len(x)  # A graph of certain edges has only rounding for noise.
    if corrected is None:
        across = normal @ typical @ normal
        corrected = bool(np.mean((x @ normal - 1) ** 2) > _FLAT * across or across > _BLURRED)
    if corrected:  # Along the ray through each point, to where its fitted degree is 1.
        normal = noise.toward_degree
        heights = x @ normal
        x = x / heights[:, None]
        change = np.eye(k) - x[:, :, None] * normal
        errors = change @ errors @ change.swapaxes(1, 2) / heights[:, None, None] ** 2
        project, origin = np.eye(k), np.zeros(k)
    else:  # To the plane, along the direction that noise most likely took.
        normal /= np.mean(x @ normal)
        origin = typical @ normal / (normal @ typical @ normal)
        project = np.eye(k) - np.outer(normal, origin)
        x, errors = x @ project + origin, project.T @ errors @ project

    lift = _whitening(x, normal, forward)
    simplex = np.eye(1) if k == 1 else fit_simplex(x @ lift, lift.T @ errors @ lift, seed)
    to_weights = lift @ simplex
    return _SimplexFit(
        project @ to_weights, origin @ to_weights, np.linalg.inv(to_weights), corrected
    )


def _whitening(x: np.ndarray, normal: np.ndarray, forward: np.ndarray) -> Array:
    """The map from points with ``x @ normal = 1`` to centred, whitened coordinates and a 1."""
    centred = (x - x.mean(axis=0)) @ forward
    variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
    scaled = forward @ (axes[:, 1:] / np.sqrt(variances[1:]))
    scaled *= np.where(((x - x.mean(axis=0))[0] @ scaled) < 0, -1, 1)
    return np.column_stack([scaled - np.outer(normal, x.mean(axis=0) @ scaled), normal])


def _weights(noise: SamplingError, fit: _SimplexFit, reached: Array) -> tuple[Array, _SimplexFit]:
    backend, xp, points = noise.backend, noise.backend.xp, noise.points
    to_weights, offset = backend.asarray(fit.to_weights), backend.asarray(fit.offset)
    weights, ones = xp.empty_like(points), xp.ones(len(offset))

    def fill(rows: slice) -> None:
        coordinates = points[rows].astype(np.float64) @ to_weights + offset
        coordinates /= xp.where(reached[rows], coordinates @ ones, 1)[:, None]
        weights[rows] = onto_simplex(xp, coordinates)

    each_chunk(backend, len(points), 8 * len(offset), fill)
    totals = cross(backend, reached[:, None], weights)[0]
    weights[xp.flatnonzero(~reached)] = backend.asarray(totals / totals.sum(), weights.dtype)
    order = np.argsort(-totals, kind="stable")
    return weights.take(backend.asarray(order), axis=1), fit._replace(vertices=fit.vertices[order])
