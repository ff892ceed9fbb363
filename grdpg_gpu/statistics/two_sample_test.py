"""Whether two graphs on the same nodes have the same latent positions, up to O(p,q).

They do just if each pair of nodes has the same chance of an edge in both. Swapping any pair's two
entries then changes nothing in law: it keeps A + B, and turns the sign of that entry of D = A − B.
So random signs give the exact null law of any statistic of D, with no model fitted and nothing
aligned.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend, ProductTerms, Sparse
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.spectrum import spectrum
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_count, checked_seed
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.names import index_names
from grdpg_gpu.readers.inputs import as_graph

_KINDS = ("blocks", "nodes", "other")
_N_STEPS = 12
_LOOK_EVERY, _HOPELESS = 20, 0.25
_STREAM = 0x6571


@dataclass(frozen=True, eq=False)
class PositionTest:
    """The result of ``latent_position_test``."""

    p_value: float
    """At least 1 / (n_resamples + 1)."""
    scores: dict[str, float]
    """How many standard deviations above chance each kind of change is. With U the eigenvectors
    of A + B and D = A − B: ``"blocks"``, ‖UᵀDU‖, sees changed rates between groups; ``"nodes"``,
    ‖DU‖, sees nodes that moved; ``"other"``, D's spectral norm, sees structure outside U."""
    n_components: int


def latent_position_test(
    first: Any,
    second: Any,
    n_components: int | None = None,
    *,
    n_resamples: int = 199,
    directed: bool | None = None,
    backend: str | Backend = "auto",
    random_state: int = 0,
) -> PositionTest:
    """Test whether two graphs have the same latent positions, up to O(p,q).

    The test is exact if edges are independent, in any dimension and however sparse the graphs.
    They may be weighted, directed or bipartite. A change of density counts as a difference.

    Parameters
    ----------
    first, second
        Anything that ``embed`` takes. Nodes are matched by name, and one that a graph lacks has no
        edges there.
    n_components
        How many eigenvectors of the sum to look along; chosen from the data if left out.
    n_resamples
        The most draws of signs. Every 20 draws, the test stops if the p-value is over 0.25.
    directed
        How to read an input that is not yet a ``Graph``.

    Examples
    --------
    >>> from grdpg_gpu import sample_sbm
    >>> together = sample_sbm([50, 50], [[0.5, 0.1], [0.1, 0.5]]).graph
    >>> across = sample_sbm([50, 50], [[0.1, 0.5], [0.5, 0.1]], random_state=1).graph
    >>> latent_position_test(together, across).p_value
    0.005
    """
    seed = checked_seed(random_state)
    n_resamples = checked_count(n_resamples, "n_resamples")
    checked_count(1 if n_components is None else n_components, "n_components")
    backend = for_task(backend, "embed", n_components)
    first = as_graph(first, backend=backend, directed=directed).on(backend)
    second = as_graph(second, backend=backend, directed=directed).on(first.backend)
    if (first.directed, first.bipartite) != (second.directed, second.bipartite):
        raise InputError(f"The graphs are of two kinds, {first} and {second}. Read them alike.")
    if not (first.n_edges and second.n_edges):
        raise InputError("One of the graphs has no edges, so it has no positions to compare.")

    n_entries = first.adjacency.n_entries + second.adjacency.n_entries
    with first.backend.working("compare the graphs", 64 * n_entries):
        total, difference = _sum_and_difference(first, second)
        d = int(n_components or choose_dimension(total, "noise-edge", seed=seed))
        found = spectrum(total, d, matrix="regularized", tol=1e-2, seed=seed)
        if not difference.n_edges:
            return PositionTest(1.0, dict.fromkeys(_KINDS, 0.0), d)
        right = found.vectors if found.right_vectors is None else found.right_vectors
        bases = [side.astype(np.float32) for side in (found.vectors, right)]
        sizes = _resampled(_regularized(difference), bases, n_resamples, seed)

    scores = _standardized(sizes[0], sizes[1:]).tolist()
    return PositionTest(_p_value(sizes), dict(zip(_KINDS, scores, strict=True)), d)


def _p_value(sizes: np.ndarray) -> float:
    """The draws and the data must be treated alike, or the test would not be exact."""
    largest = _standardized(sizes, sizes).max(axis=1)
    return float(np.mean(largest >= largest[0]))


def _standardized(sizes: np.ndarray, among: np.ndarray) -> np.ndarray:
    means = among.mean(axis=0)
    return (sizes - means) / np.maximum(among.std(axis=0), 1e-5 * means.max())


def _sum_and_difference(first: Graph, second: Graph) -> tuple[Graph, Graph]:
    """|A| + |B| and A − B, over the largest weight, on the nodes of either."""
    backend, xp = first.backend, first.backend.xp
    names = [(first.nodes, second.nodes), (first.right_nodes, second.right_nodes)]
    sides = [_joined(backend, *pair) for pair in names[: 1 + first.bipartite]]
    (n_rows, row_of), (n_columns, column_of) = sides[0], sides[-1]
    parts = []
    for i, matrix in enumerate((first.adjacency, second.adjacency)):
        weights = xp.full(matrix.n_entries, (-1.0) ** i)
        if matrix.values is not None:
            weights *= matrix.values
        parts.append((row_of[i][matrix.rows(xp)], column_of[i][matrix.columns], weights))
    rows, columns, weights = map(xp.concatenate, zip(*parts, strict=True))
    weights /= abs(weights).max()

    def graph_of(values: Array) -> Graph:
        matrix = assemble(backend, rows, columns, values, (n_rows, n_columns))
        kind: dict[str, Any] = {"directed": first.directed, "bipartite": first.bipartite}
        return Graph(matrix, backend=backend, n_edges=matrix.n_entries, **kind)

    return graph_of(abs(weights)), graph_of(weights)


def _joined(backend: Backend, *names: Array) -> tuple[int, list[Array]]:
    """Count the names in either list, and number each list by them."""
    joined, numbers = index_names(*map(on_host, names))
    if len(joined) == sum(map(len, names)):
        raise InputError("The graphs have no node in common. Check that they name nodes alike.")
    return len(joined), [backend.asarray(side, np.int32) for side in numbers]


def _regularized(difference: Graph) -> Graph:
    """Regularize by each node's variance under random signs, or hubs would drown the rest."""
    xp, matrix = difference.backend.xp, difference.adjacency
    values = xp.ones(matrix.n_entries) if matrix.values is None else matrix.values
    values = values / abs(values).max()
    squares = replace(difference, adjacency=replace(matrix, values=values**2))
    left, right = ((v + v.mean()) ** -0.5 for v in (squares.degrees, squares.right_degrees))
    values *= left[matrix.rows(xp)] * right[matrix.columns]
    return replace(difference, adjacency=replace(matrix, values=values.astype(np.float32)))


def _resampled(difference: Graph, bases: list[Array], n_resamples: int, seed: int) -> np.ndarray:
    """The three sizes of the difference as it is, and then with each draw of signs."""
    backend, xp, matrix = difference.backend, difference.backend.xp, difference.adjacency
    start = xp.empty((1, matrix.shape[1]), np.float32)
    backend.fill_random(start, stream_key(seed, _STREAM))
    start /= float(backend.to_host(backend.inner(start, start))[0, 0]) ** 0.5
    sizes = [_statistics(difference, matrix, bases, start)]
    with progress.task("Resampling") as report:
        for draw in range(n_resamples):
            key = stream_key(seed, _STREAM, 1 + draw)
            signs = xp.sign(backend.entry_random(matrix, key, symmetric=difference.symmetric))
            turned = replace(matrix, values=signs * matrix.values)
            sizes.append(_statistics(difference, turned, bases, start))
            report((draw + 1) / n_resamples)
            # Stopping cannot lower the p-value under this bar, so the test stays valid.
            if len(sizes) % _LOOK_EVERY == 0 and _p_value(np.array(sizes)) > _HOPELESS:
                break
    return np.array(sizes)


def _statistics(graph: Graph, matrix: Sparse, bases: list[Array], x: Array) -> np.ndarray:
    backend, xp = graph.backend, graph.backend.xp
    layout = backend.layout(matrix, symmetric=graph.symmetric)

    def times(vectors: Array, transpose: bool) -> Array:
        out = xp.empty((len(vectors), matrix.shape[transpose]), np.float32)
        layout.multiply(vectors, out, ProductTerms(), transpose=transpose and not graph.symmetric)
        return out

    def square(vectors: Array) -> Array:
        return backend.inner(vectors, vectors).diagonal().sum()

    image = times(bases[1], False)
    blocks, nodes = (backend.inner(bases[0], image) ** 2).sum(), square(image)
    if not graph.symmetric:
        nodes = nodes + square(times(bases[0], True))
    # Any function of the matrix keeps the test exact, so the bidiagonalisation need not converge.
    older, lengths = None, []
    for step in range(_N_STEPS):
        newer = times(x, step % 2 == 1)
        if older is not None:
            newer -= lengths[-1] * older
        lengths.append(xp.sqrt(square(newer)).astype(np.float32))
        older, x = x, newer / xp.maximum(lengths[-1], 1e-20)
    found = backend.to_host(xp.stack([blocks, nodes, *(a.astype(np.float64) for a in lengths)]))
    return np.append(found[:2] ** 0.5, np.linalg.eigvalsh(np.diag(found[2:], -1))[-1])
