"""The default clustering: one or two spectral candidates, refined, and the likeliest kept.

The first candidate is robust: K vectors of the matrix regularized by the mean degree. Where more
than K eigenvalues stand out of the noise, as in most real graphs, a second one is usually better:
three times as many vectors, with little regularization. ``python -m bench quality`` is the check.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.clustering.label_propagation import only_rows
from grdpg_gpu.clustering.labelling import (
    Basis,
    Labeller,
    Labelling,
    Rows,
    label_rows,
    node_rows,
    on_sphere,
)
from grdpg_gpu.clustering.refinement import BlockModel
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, signal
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


class Start(NamedTuple):
    """A candidate's spectrum, and how it was asked for."""

    graph: Graph
    matrix: str
    tau: float | None
    tol: float
    found: Spectrum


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


def begin(graph: Graph, k: int | None, seed: int) -> tuple[Start, int]:
    """Find the first K pairs. If K is left out, those that stand out of the noise decide."""
    matrix = "adjacency" if graph.has_negative_weights else "regularized"
    if k is None:
        found = signal(graph, tol=_TOL, seed=seed)
        if len(found.values) > 1:
            found = _down_to_gap(found)
            return Start(graph, matrix, None, _TOL, found), len(found.values)
        k = min(_large_components(graph, 1)[1], MAX_DIMENSION)
    tol = _ROUGH_TOL if graph.n_entries >= _LARGE else _TOL
    return _first(graph, matrix, k, tol, seed), k


def _first(graph: Graph, matrix: str, k: int, tol: float, seed: int) -> Start:
    found = spectrum(graph, min(k, *graph.adjacency.shape), matrix=matrix, tol=tol, seed=seed)
    return Start(graph, matrix, None, tol, found)


def _down_to_gap(found: Spectrum) -> Spectrum:
    """Keep all the pairs above the noise, unless they trail off into it: then cut at a gap.

    A block model has one such pair for each block. A real graph has ever more, ever closer.
    """
    sizes = abs(np.append(found.values, found.next_value))
    n_crowded = int((sizes[:-1] < _CROWDED * sizes[-1]).sum())
    if not 3 <= n_crowded < len(found.values) - 1:
        return found
    counts = np.arange(2, len(sizes))
    k = int(counts[(-np.diff(sizes[1:]) * np.sqrt(counts)).argmax()])  # gaps narrow further down
    return replace(
        found,
        values=found.values[:k],
        vectors=found.vectors[:k],
        right_vectors=None if found.right_vectors is None else found.right_vectors[:k],
        next_value=float(sizes[k]),
        convergence=replace(found.convergence, residuals=found.convergence.residuals[:k]),
    )


def finish(start: Start, k: int, labeller: Labeller, seed: int) -> Labelling:
    graph = start.graph
    candidates = [label_rows(graph, rows, k, labeller) for rows in _candidates(start, k, seed)]
    if start.matrix == "adjacency":  # The block model is one of counts.
        return candidates[0]
    model = BlockModel(graph, k)
    refined = [found._replace(labels=model.refine(found.labels)) for found in candidates]
    if len(refined) == 1:
        return refined[0]
    return max(refined, key=lambda found: model.log_likelihood(found.labels))


def _candidates(start: Start, k: int, seed: int) -> Iterator[list[Rows]]:
    graph, matrix, first = start.graph, start.matrix, _directions(start)
    if k == 1 or _settles(start, first):
        yield first
        return
    kept, n_components = _large_components(graph, k)
    if not bool((kept | ~_has_edges(graph)).all()):
        graph = only_rows(graph, kept[: graph.adjacency.shape[0]])
    sound = graph.backend.xp.concatenate([rows.sound for rows in first])
    # Close eigenvalues need more than a rough solve, and a small component may have taken a vector.
    if start.tol > _TOL or bool((sound & ~kept).any()):
        first = _directions(start := _first(graph, matrix, k, _TOL, seed))
    yield first
    if matrix != "regularized" or _settles(start, first):
        return
    if graph.directed:
        graph = graph.symmetrized()
        yield (first := _directions(start := _first(graph, matrix, k, _TOL, seed)))
        if _settles(start, first):
            return
    # With so many clusters, a large graph's second solve takes longest of all and seldom wins.
    if k <= _MOST_EXTRA_VECTORS or graph.n_entries < _LARGE:
        yield _second(graph, k, n_components, seed)


def _second(graph: Graph, k: int, n_components: int, seed: int) -> list[Rows]:
    count = min(k + 1 + min(2 * k, _MOST_EXTRA_VECTORS), *graph.adjacency.shape)
    mean_degree = float(graph.degrees.sum()) * (1 + graph.bipartite) / int(_has_edges(graph).sum())
    tau = _SECOND_TAU * mean_degree
    found = spectrum(graph, count, matrix="regularized", tau=tau, tol=_TOL, seed=seed)
    # The leading vector of a connected graph says only what the degrees are.
    skip = n_components == 1 and count > 1
    return _directions(Start(graph, "regularized", tau, _TOL, found), skip_first=skip)


def _directions(start: Start, *, skip_first: bool = False) -> list[Rows]:
    """Weigh each vector by how far its eigenvalue is from the cut, and project onto the sphere.

    The weights fade to nothing at the cut, so it hardly matters which side of it a vector falls.
    """
    graph, matrix, tau, tol, found = start
    sizes = abs(found.values)
    scales = np.maximum(sizes - abs(found.next_value), 2 * _TOL * sizes)
    # A row is tested to √tol, which must stay under the gap for other eigenvectors to show.
    tol = float(np.clip((scales[-1] / (sizes[-1] or 1) / 2) ** 2, _TOL, tol))
    scales[: int(skip_first)] = 0
    vectors = [side for side in (found.vectors, found.right_vectors) if side is not None]
    basis = Basis(graph, matrix, tau, tol, found.values, vectors)
    return [on_sphere(graph.backend, rows) for rows in node_rows(basis, scales)]


def _is_enough(start: Start) -> bool:
    """Whether a wide gap follows the first K eigenvalues or, in a large graph, only noise does."""
    graph, matrix, *_, found = start
    following = abs(found.next_value)
    if following < _WIDE_GAP * abs(found.values[-1]):
        return True
    if graph.directed:  # What is noise in A may be signal in A + Aᵀ, where degrees are doubled.
        return False
    is_large = matrix == "regularized" and graph.n_entries >= _LARGE
    return is_large and following < 1.1 * _noise_edge(graph)


def _noise_edge(graph: Graph) -> float:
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


def _settles(start: Start, sides: list[Rows]) -> bool:
    """Whether this candidate will do alone: its K pairs are enough, and reach most nodes."""
    n_sound = sum(int(rows.sound.sum()) for rows in sides)
    return _is_enough(start) and n_sound >= 0.9 * int(_has_edges(start.graph).sum())


def _large_components(graph: Graph, k: int) -> tuple[Array, int]:
    """Mark and count the components of at least a quarter of the largest one's size over K."""
    roots = component_roots(graph)
    sizes = graph.backend.xp.bincount(roots)
    large = sizes >= max(min(2, int(sizes.max())), int(sizes.max()) / (4 * k))
    return large[roots], int(large.sum())
