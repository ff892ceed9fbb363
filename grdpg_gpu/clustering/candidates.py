"""The default clustering: one or two spectral candidates, refined, and the likeliest kept.

The first candidate is robust: K vectors of the matrix regularized by the mean degree. Where more
than K eigenvalues stand out of the noise, as in most real graphs, a second one is usually better:
three times as many vectors, with little regularization. ``python -m bench quality`` is the check.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.clustering.label_propagation import only_rows
from grdpg_gpu.clustering.labelling import (
    Labeller,
    Labelling,
    NodePoints,
    label_points,
    onto_sphere,
    resolved_points,
)
from grdpg_gpu.clustering.refinement import BlockModel
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, signal, signal_matrix
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.graph.components import component_roots
from grdpg_gpu.graph.graph import Graph

_TOL = 1e-3  # a tenth of this gives the same clusters
_ROUGH_TOL = 1e-2  # for a large graph's first candidate, which refinement then sharpens
_SECOND_TAU = 0.03  # of the mean degree
_MOST_EXTRA_VECTORS = 32
_WIDE_GAP = 0.75
_CROWDED = 1.15  # times the first eigenvalue in the noise
_LARGE = 1_000_000  # entries, from which the solves take long enough to matter


def power_transformed(graph: Graph) -> tuple[Graph, float]:
    """Raise the weights to a power under 1 if a few would drown the rest. Returns that power too.

    Weights count as (Σw)²/Σw² equal edges. That is made at least half of them, or 16 a node.
    """
    xp, values = graph.backend.xp, graph.adjacency.values
    if values is None or not graph.n_edges:
        return graph, 1.0
    enough = min(graph.n_entries / 2, 16 * graph.adjacency.shape[0])
    sizes, power = abs(values) / graph.layout.unit, 1.0
    total = graph.comm.total
    while total(float(sizes.sum())) ** 2 < enough * total(float((sizes * sizes).sum())):
        power *= 0.75
        sizes = abs(values) ** power / graph.layout.unit**power
    if power == 1:
        return graph, power
    values = xp.sign(values) * abs(values) ** power
    return replace(graph, adjacency=replace(graph.adjacency, values=values)), power


def first_spectrum(graph: Graph, k: int | None, seed: int) -> tuple[Spectrum, int]:
    """Find the first K pairs. If K is left out, those that stand out of the noise decide."""
    if k is None:
        found = signal(graph, tol=_TOL, seed=seed)
        if len(found.values) > 1:
            found = _down_to_gap(found)
            return found, len(found.values)
        k = min(_large_components(graph, 1)[1], MAX_DIMENSION)
    return _solved(graph, k, seed, tol=_ROUGH_TOL if graph.n_entries >= _LARGE else _TOL), k


def _solved(
    graph: Graph, count: int, seed: int, *, tol: float = _TOL, tau: float | None = None
) -> Spectrum:
    matrix = signal_matrix(graph)
    count = min(count, *graph.adjacency.shape)
    return spectrum(graph, count, matrix=matrix, tau=tau, tol=tol, seed=seed)


def _down_to_gap(found: Spectrum) -> Spectrum:
    """Keep all the pairs above the noise, unless they trail off into it: then cut at a gap.

    A block model has one such pair for each block. A real graph has ever more, ever closer.
    """
    sizes = abs(np.append(found.values, found.next_value))
    n_crowded = int((sizes[:-1] < _CROWDED * sizes[-1]).sum())
    if not 3 <= n_crowded < len(found.values) - 1:
        return found
    counts = np.arange(2, len(sizes))
    # Gaps narrow further down.
    return found.leading(int(counts[(-np.diff(sizes[1:]) * np.sqrt(counts)).argmax()]))


def best_candidate(
    graph: Graph, first: Spectrum, k: int, labeller: Labeller, seed: int
) -> Labelling:
    candidates = [label_points(graph, x, k, labeller) for x in _candidates(graph, first, k, seed)]
    if graph.has_negative_weights:  # The block model is one of counts.
        return candidates[0]
    model = BlockModel(graph, k)
    refined = [found._replace(labels=model.refine(found.labels)) for found in candidates]
    if len(refined) == 1:
        return refined[0]
    return max(refined, key=lambda found: model.log_likelihood(found.labels))


def _candidates(graph: Graph, found: Spectrum, k: int, seed: int) -> Iterator[list[NodePoints]]:
    first = _directions(graph, found)
    if k == 1 or _suffices(graph, found, first):
        yield first
        return
    kept, n_components = _large_components(graph, k)
    if not bool((kept | ~_has_edges(graph)).all()):
        graph = only_rows(graph, kept[: graph.adjacency.shape[0]])
    resolved = graph.backend.xp.concatenate([rows.resolved for rows in first])
    # Close eigenvalues need more than a rough solve, and a small component may have taken a vector.
    if found.tol > _TOL or bool((resolved & ~kept).any()):
        first = _directions(graph, found := _solved(graph, k, seed))
    yield first
    if found.matrix != "regularized" or _suffices(graph, found, first):
        return
    if graph.directed:
        graph = graph.symmetrized()
        yield (first := _directions(graph, found := _solved(graph, k, seed)))
        if _suffices(graph, found, first):
            return
    # With so many clusters, a large graph's second solve takes longest of all and seldom wins.
    if k <= _MOST_EXTRA_VECTORS or graph.n_entries < _LARGE:
        yield _second(graph, k, n_components, seed)


def _second(graph: Graph, k: int, n_components: int, seed: int) -> list[NodePoints]:
    mean_degree = float(graph.degrees.sum()) * (1 + graph.bipartite) / int(_has_edges(graph).sum())
    count = k + 1 + min(2 * k, _MOST_EXTRA_VECTORS)
    found = _solved(graph, count, seed, tau=_SECOND_TAU * mean_degree)
    # The leading vector of a connected graph says only what the degrees are.
    return _directions(graph, found, skip_first=n_components == 1 < len(found.values))


def _directions(graph: Graph, found: Spectrum, *, skip_first: bool = False) -> list[NodePoints]:
    """Weigh each vector by how far its eigenvalue is from the cut, and project onto the sphere.

    The weights fade to nothing at the cut, so it hardly matters which side of it a vector falls.
    """
    sizes = abs(found.values)
    scales = np.maximum(sizes - abs(found.next_value), 2 * _TOL * sizes)
    # A row is tested to √tol, which must stay under the gap for other eigenvectors to show.
    tol = float(np.clip((scales[-1] / (sizes[-1] or 1) / 2) ** 2, _TOL, found.tol))
    scales[: int(skip_first)] = 0
    sides = resolved_points(graph, replace(found, tol=tol), scales)
    return [onto_sphere(graph.backend, rows) for rows in sides]


def _has_gap(graph: Graph, found: Spectrum) -> bool:
    """Whether a wide gap follows the first K eigenvalues or, in a large graph, only noise does."""
    following = abs(found.next_value)
    if following < _WIDE_GAP * abs(found.values[-1]):
        return True
    if graph.directed:  # What is noise in A may be signal in A + Aᵀ, where degrees are doubled.
        return False
    is_large = found.matrix == "regularized" and graph.n_entries >= _LARGE
    return is_large and following < 1.1 * _expected_noise_edge(graph)


def _expected_noise_edge(graph: Graph) -> float:
    """The norm of the regularized matrix's noise, were edges placed by the degrees alone."""
    values, unit = graph.adjacency.values, graph.layout.unit
    total = float(graph.degrees.sum()) / unit
    squares = total
    if values is not None:
        squares = graph.comm.total(float(((values / unit) ** 2).sum(dtype=np.float64)))
    sums = (float(((d / (d + d.mean())) ** 2).sum()) for d in (graph.degrees, graph.right_degrees))
    return sum((part * squares) ** 0.5 / total for part in sums)


def _has_edges(graph: Graph) -> Array:
    if graph.bipartite:
        return graph.backend.xp.concatenate([graph.degrees, graph.right_degrees]) != 0
    return (graph.degrees != 0) | (graph.right_degrees != 0)


def _suffices(graph: Graph, found: Spectrum, sides: list[NodePoints]) -> bool:
    """Whether this candidate will do alone: its K pairs are enough, and reach most nodes."""
    n_resolved = sum(int(rows.resolved.sum()) for rows in sides)
    return _has_gap(graph, found) and n_resolved >= 0.9 * int(_has_edges(graph).sum())


def _large_components(graph: Graph, k: int) -> tuple[Array, int]:
    """Mark and count the components of at least a quarter of the largest one's size over K."""
    roots = component_roots(graph)
    sizes = graph.backend.xp.bincount(roots)
    large = sizes >= max(min(2, int(sizes.max())), int(sizes.max()) / (4 * k))
    return large[roots], int(large.sum())
