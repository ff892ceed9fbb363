"""Rules that choose the number of dimensions."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary

import numpy as np

from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.protocol import Array, ProductTerms, Sparse
from grdpg_gpu.embedding.matrices import GraphMatrix, graph_matrix
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.solvers.eigen.norm import spectral_density
from grdpg_gpu.solvers.eigen.singular import Gram

RULES = ("noise-edge", "elbow", "cross-validation")

MAX_DIMENSION = 64
"""No rule chooses more. Large real graphs often have thousands of eigenvalues above the noise."""

_ROUGH = 1e-2  # A residual of this size leaves an eigenvalue good to a fraction of 1%.
_ABOVE_NOISE = 1.02
_HELD_OUT = 0.1


def _remembered[**P, T](
    solve: Callable[Concatenate[Graph, P], T],
) -> Callable[Concatenate[Graph, P], T]:
    """Keep the last result for as long as its graph lives. Callers must not change it."""
    results: WeakKeyDictionary[Graph, tuple[object, T]] = WeakKeyDictionary()

    @wraps(solve)
    def recall(graph: Graph, /, *arguments: P.args, **options: P.kwargs) -> T:
        last = results.get(graph)
        if last is None or last[0] != (arguments, options):
            last = results[graph] = (arguments, options), solve(graph, *arguments, **options)
        return last[1]

    return recall


def choose_dimension(graph: Graph, rule: str, *, seed: int = 0) -> int:
    """Count the dimensions that stand out of the noise: at least 1, at most ``MAX_DIMENSION``."""
    if rule not in RULES:
        raise InputError(f"dimension must be one of {', '.join(RULES)}, not {rule!r}.")
    with graph.backend.working("choose the dimension"):
        if rule == "noise-edge":
            return max(1, len(signal(graph, seed=seed).values))
        return _elbow(graph, seed) if rule == "elbow" else _cross_validated(graph, seed)


@_remembered
def signal(
    graph: Graph, *, limit: int = MAX_DIMENSION, tol: float = _ROUGH, seed: int = 0
) -> Spectrum:
    """The pairs of the regularized matrix (with negative weights, A) above the noise edge."""
    matrix, limit = signal_matrix(graph), min(limit, *graph.adjacency.shape)
    floor = _ABOVE_NOISE * noise_edge(graph, seed=seed)
    for count in (min(20, limit), limit):
        found = spectrum(graph, count, matrix=matrix, tol=tol, floor=floor, seed=seed)
        if len(found.values) < count or count == limit:
            break
    return found


def count_signal(graph: Graph, *, seed: int = 0) -> float:
    """Estimate how many values are above the noise edge, without finding them."""
    sizes, counts = _density(graph_matrix(graph, signal_matrix(graph)), graph.symmetric, seed)
    return float(counts[sizes > _ABOVE_NOISE * noise_edge(graph, seed=seed)].sum())


def signal_strengths(graph: Graph, *, seed: int = 0) -> np.ndarray:
    """The logarithms of a few leading values over the noise edge, but for that of the degrees."""
    sizes = abs(signal(graph, limit=8, seed=seed).values)
    return np.log(sizes[int(not graph.has_negative_weights) :] / noise_edge(graph, seed=seed))


@_remembered
def noise_edge(graph: Graph, *, seed: int = 0) -> float:
    """Return the norm of the matrix with a random sign on each edge.

    The signs remove all structure and keep the degrees. A large graph gives nearly the same norm
    from every draw; a small one takes the largest of three.
    """
    backend, adjacency = graph.backend, graph.adjacency
    if not graph.n_edges:
        return 0.0
    with backend.working("find the noise edge", 12 * adjacency.n_entries):
        operator, norms = graph_matrix(graph, signal_matrix(graph)), []
        for draw in range(3 if graph.n_entries < 1_000_000 else 1):
            signs = backend.entry_random(
                adjacency, stream_key(seed, 1, draw), symmetric=graph.symmetric
            )
            backend.xp.sign(signs, out=signs)
            values = signs if adjacency.values is None else signs * adjacency.values
            layout = replace(graph, adjacency=replace(adjacency, values=values)).layout
            sizes, _ = _density(replace(operator, layout=layout), graph.symmetric, seed)
            norms.append(float(sizes.max()))
    return max(norms)


def _density(operator: GraphMatrix, symmetric: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sizes of eigenvalues or singular values, and about how many each stands for."""
    dtype, key = np.float64 if operator.needs_float64 else np.float32, stream_key(seed, 3)
    # By then a value 2% above the rest has grown out of its 1/√n of a random vector.
    n_steps = int(6 + 2.4 * np.log(operator.space.n))
    if symmetric:
        values, counts = spectral_density(operator, n_steps, dtype, key)
        return abs(values) * operator.unit, counts
    values, counts = spectral_density(Gram(operator), n_steps // 2 + 2, dtype, key)
    return abs(values) ** 0.5 * operator.unit, counts


def signal_matrix(graph: Graph) -> str:
    """Hubs give A large eigenvalues that say nothing of the rank; regularizing removes them."""
    return "adjacency" if graph.has_negative_weights else "regularized"


def _elbow(graph: Graph, seed: int) -> int:
    """Split the leading magnitudes into the two tightest groups (Zhu and Ghodsi)."""
    count = min(32, *graph.adjacency.shape)
    sizes = abs(spectrum(graph, count, matrix=signal_matrix(graph), tol=_ROUGH, seed=seed).values)
    sizes /= sizes[0]
    spreads = [
        sizes[:cut].var() * cut + sizes[cut:].var() * (count - cut) for cut in range(1, count)
    ]
    return 1 + int(np.argmin(spreads)) if spreads else 1


def _cross_validated(graph: Graph, seed: int) -> int:
    """Keep eigenvectors of most edges while the rest bear them out (Chen, Roch, Rohe, Yu)."""
    if signal_matrix(graph) != "regularized":
        raise InputError("dimension='cross-validation' needs positive weights. Use 'noise-edge'.")
    limit = min(MAX_DIMENSION, *graph.adjacency.shape)
    for count in (min(16, limit), limit):
        scores = np.mean(
            [_held_out_scores(graph, count, stream_key(seed, 2, i)) for i in range(3)], axis=0
        )
        failed = np.flatnonzero(~(scores >= 1.645))
        if len(failed):
            return max(1, int(failed[0]))
    return limit


def _held_out_scores(graph: Graph, count: int, key: int) -> np.ndarray:
    """Return a z-score for each eigenvalue of a random 90% of the edges, on the other 10%."""
    backend, adjacency, xp = graph.backend, graph.adjacency, graph.backend.xp
    held = backend.entry_random(adjacency, key, symmetric=graph.symmetric) < 2 * _HELD_OUT - 1
    if all(graph.comm.allgather(bool(held.all()))):
        return np.zeros(count)
    weights = (
        xp.ones(adjacency.n_entries, np.float32)
        if adjacency.values is None
        else adjacency.values / graph.layout.unit
    )

    def weighted(values: Array) -> Graph:
        return replace(
            graph, adjacency=Sparse(adjacency.offsets, adjacency.columns, values, adjacency.shape)
        )

    def forms(values: Array, left: Array, right: Array) -> np.ndarray:
        part, image = weighted(values), xp.empty_like(left)
        part.multiply(right, image, ProductTerms(part.layout.unit))
        return graph.spaces[0].inner_on_host(left, image).diagonal()

    training = weighted(weights * ~held)
    found = spectrum(training, count, matrix="regularized", tol=_ROUGH, seed=key)
    operator = graph_matrix(training, "regularized")
    left = xp.multiply(found.vectors, operator.left)
    right = (
        left
        if graph.symmetric
        else xp.multiply(found.right_vectors, graph.spaces[1].own(operator.right))
    )
    variances = (1 + graph.symmetric) * _HELD_OUT * forms(weights**2, left**2, right**2)
    return (
        np.sign(found.values) * forms(weights * held, left, right) / np.sqrt(variances.clip(1e-300))
    )
