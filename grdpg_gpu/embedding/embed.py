"""Spectral embedding under the generalised random dot product graph."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, choose_dimension, signal
from grdpg_gpu.embedding.learning.covariates import assisted_matrix
from grdpg_gpu.embedding.preparation import informative_weights
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_seed
from grdpg_gpu.graph.components import component_roots
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.inputs import as_share, collective
from grdpg_gpu.solvers.kmeans import squared_lengths

_SIGN_KEY = 0x9E3779B97F4A7C15


@collective
def embed(
    graph: Any,
    n_components: int | None = None,
    *,
    matrix: str = "adjacency",
    order: str | None = None,
    tol: float = 1e-4,
    dtype: Any = "float32",
    tau: float | None = None,
    scaled: bool | None = None,
    dimension: str = "noise-edge",
    covariates: Any = None,
    directed: bool | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
    comm: Any = None,
) -> Embedding:
    """Embed nodes as ``X = U |S|^½``, where ``M U = U S``, so that ``M ≈ X I_pq Xᵀ``.

    A directed or bipartite graph, ``M ≈ U S Vᵀ``, gives ``U S^½`` and ``V S^½``.

    Parameters
    ----------
    graph
        A ``Graph``, a path, a matrix, a table of edges, or a NetworkX or igraph graph.
    n_components
        The dimension d; chosen by the rule ``dimension`` if left out. Then weights that hide
        the structure are replaced by their ranks or by 1, and a note says so.
    matrix
        ``"adjacency"``, ``"normalized"``, ``"regularized"``, ``"laplacian"`` or
        ``"normalized-laplacian"``.
    order
        Which eigenvalues to keep: ``"magnitude"`` (the default, but for the Laplacians),
        ``"largest"`` or ``"smallest"``.
    tol
        Every pair meets ``‖Mu − λu‖ ≤ tol·|λ|``, or ``ConvergenceError`` is raised.
    dtype
        Of the positions: float32 or float64. The solve moves to float64 when it needs to.
    tau
        What ``"regularized"`` adds to each degree; the mean degree if left out.
    scaled
        Whether to multiply U by ``|S|^½``. The default does, but for the Laplacians.
    dimension
        ``"noise-edge"``, ``"elbow"`` or ``"cross-validation"``.
    covariates
        What else is known of the nodes: a table keyed by name, its path, or a matrix with a row
        for each. What agrees with the graph is added to M, with a weight chosen from the data.
    directed
        How to read an input that is not yet a ``Graph``.
    backend
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    comm
        An mpi4py communicator, all of whose processes make this call. Each gets the whole result.

    Examples
    --------
    >>> star = Graph.from_edges([0, 0, 0, 0], [1, 2, 3, 4])
    >>> embedding = embed(star, 2)
    >>> embedding.eigenvalues.round(6), embedding.signature
    (array([ 2., -2.]), (1, 1))

    References
    ----------
    Rubin-Delanchy, Cape, Tang and Priebe (2022), A statistical interpretation of spectral
    embedding: the generalised random dot product graph.
    """
    if not (n_components is None or isinstance(n_components, Integral)):
        raise InputError(f"n_components must be a whole number, not {n_components!r}.")
    if not 1e-13 <= tol < 1:
        raise InputError(f"tol must be at least 1e-13 and under 1, not {tol}.")
    if dtype not in ("float32", "float64", np.float32, np.float64):
        raise InputError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    seed, notes = checked_seed(random_state), []
    backend = for_task(backend, "embed", n_components)
    graph = as_share(graph, comm, backend=backend, directed=directed).on(backend)
    start = None
    if is_chosen := n_components is None:
        as_given, graph = graph, informative_weights(graph, seed=seed, only_if_hidden=True)
        notes += graph.notes[len(as_given.notes) :]
        start = signal(graph, seed=seed) if dimension == "noise-edge" else None
        n_components = choose_dimension(graph, dimension, seed=seed)
        notes.append(f"The {dimension} rule chose d = {n_components}.")
        if n_components == MAX_DIMENSION:
            notes.append("That is the most it chooses: the graph may have more structure.")
    assisted, remarks = assisted_matrix(graph, covariates, matrix, tau, seed)
    notes += remarks
    if assisted and is_chosen and assisted.dimension > n_components:
        n_components = min(assisted.dimension, graph.n_nodes)
        notes.append(f"The covariates raised d to {n_components}.")
    found = spectrum(
        graph,
        int(n_components),
        matrix=matrix,
        order=order,
        tau=tau,
        tol=tol,
        dtype=dtype,
        seed=seed,
        start=None if assisted else start,
        assisted=assisted,
    )
    if not assisted and (n_unreached := _clear_unreached(graph, found)):
        notes.append(f"Nodes in components that no dimension reaches, put at 0: {n_unreached:,}.")
    last, following = found.values[-1], found.next_value
    gap = abs(last) - abs(following) if found.order == "magnitude" else last - following
    if last and abs(gap) <= 2 * tol * abs(last):
        notes.append(
            f"d = {n_components} cuts through a tie at {last:.6g}: other axes would fit as well."
        )
    scaled = not matrix.endswith("laplacian") if scaled is None else scaled
    embedding = as_embedding(graph, found, scaled, np.dtype(dtype), tuple(notes))
    n_axes = len(assisted.weights) if assisted else 0
    return replace(embedding, n_covariate_axes=n_axes, is_dimension_chosen=is_chosen)


def _clear_unreached(graph: Graph, found: Spectrum) -> int:
    """Zero the components whose rows hold only the solver's error, and count their nodes.

    The matrix does not join them to the rest, so every residual can only fall.
    """
    backend, xp, spaces = graph.backend, graph.backend.xp, graph.spaces
    with backend.working("find the unreached nodes"):
        sides = [
            space.join(squared_lengths(backend, x))
            for space, x in zip(spaces, found.sides, strict=False)
        ]
        lengths = xp.concatenate(sides) if graph.bipartite else sides[0] + sides[-1]
        is_long = lengths > min(100 * found.tol**2, found.tol) * lengths.mean()
        degrees = [graph.degrees, graph.right_degrees]
        has_edges = (xp.concatenate(degrees) if graph.bipartite else sum(map(abs, degrees))) != 0
        if bool((is_long | ~has_edges).all()):
            return 0
        roots, is_reached = component_roots(graph), xp.zeros(len(lengths), bool)
        is_reached[roots[is_long]] = True
        is_reached = is_reached[roots]
        n_rows, n_columns = graph.adjacency.shape
        for space, x, kept in zip(
            spaces, found.sides, (is_reached[:n_rows], is_reached[-n_columns:]), strict=False
        ):
            x *= space.own(kept)
        return int((has_edges & ~is_reached).sum())


def as_embedding(
    graph: Graph, found: Spectrum, scaled: bool, dtype: np.dtype, notes: tuple[str, ...] = ()
) -> Embedding:
    with graph.backend.working("hold the positions"):
        left, right = positions_of(graph, found, scaled, dtype)
        values = graph.backend.asarray(found.values) if graph.on_device else found.values
    settings = found.matrix, found.order, scaled, found.tau, found.tol, notes, found.is_default_tau
    return Embedding(left, right, values, found.convergence, graph.for_result(), *settings)


def positions_of(
    graph: Graph, found: Spectrum, scaled: bool, dtype: np.dtype
) -> tuple[Array, Array]:
    backend, vectors = graph.backend, found.vectors
    scales = np.sqrt(abs(found.values)) if scaled else np.ones(len(vectors))
    limits = np.finfo(dtype)
    if scales.max() > limits.max or 0 < scales.max() < limits.tiny / limits.eps:
        raise InputError(
            f"Positions of size {scales.max():.0e} do not fit in {dtype}. Use dtype='float64'."
        )
    # Signs follow a fixed positive vector, so that backends agree and a leading vector is positive.
    reference = backend.xp.empty_like(vectors[:1])
    graph.spaces[0].fill_random(reference, _SIGN_KEY)
    reference += 1
    scales[graph.spaces[0].inner_on_host(vectors, reference)[:, 0] < 0] *= -1

    def whole(side: Array) -> Array:
        part = graph.output(backend.as_points(side, scales, dtype))
        return graph.comm.concatenate(part.reshape(-1)).reshape(-1, len(side))

    return whole(vectors), None if found.right_vectors is None else whole(found.right_vectors)
