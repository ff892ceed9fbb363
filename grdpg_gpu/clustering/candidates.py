"""Spectral candidates for K clusters, and the choice among them.

The first is robust: K vectors of the matrix regularized by the mean degree. Where more than K
eigenvalues stand out of the noise, as in most real graphs, a second is usually better: three times
as many vectors, with little regularization. A geometric graph needs none at all.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from grdpg_gpu.backends.graphs import BlockScores
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.clustering.block_table import (
    as_counts,
    assortativity,
    block_table,
    lifts,
    log_likelihood,
)
from grdpg_gpu.clustering.labelling import (
    Labeller,
    Labelling,
    NodePoints,
    by_side,
    label_points,
    onto_sphere,
    resolved_points,
)
from grdpg_gpu.clustering.refinement import refined
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, signal, signal_matrix
from grdpg_gpu.embedding.spectrum import Spectrum, spectrum
from grdpg_gpu.errors import ConvergenceError
from grdpg_gpu.graph.components import component_roots, only_rows, subgraph
from grdpg_gpu.graph.graph import Graph

LARGE = 1_000_000  # entries, from which the solves take long enough to matter

_TOL = 1e-3  # a tenth of this gives the same clusters
_ROUGH_TOL = 1e-2  # for a large graph's first candidate, which refinement then sharpens
_LIGHT_TAU = 0.03  # of the mean degree
_MOST_EXTRA_VECTORS = 32
_WIDE_GAP = 0.75
_NEARLY = 0.9
_EVEN_DEGREES = 0.6  # their standard deviation over their mean
_MOST_BOTTLENECKS = 16
_JUMP = 3  # from one eigenvalue of the Laplacian to the next
_BOTTLENECK = 5  # Along a path, one more cluster cuts at most twice as many edges.


class SpectralCandidates:
    """Holds the spectra of one graph, so that none is solved twice."""

    def __init__(self, graph: Graph, as_given: Graph, labeller: Labeller, seed: int) -> None:
        self.graph, self._as_given, self._labeller, self._seed = graph, as_given, labeller, seed
        self._spectra: dict[tuple[Graph, bool], Spectrum] = {}
        self._kept: Array = None
        self.n_components = 1

    @cached_property
    def undirected(self) -> Graph:
        return self.graph.symmetrized() if self.graph.directed else self.graph

    @cached_property
    def _roots(self) -> Array:
        return component_roots(self.graph)

    def set_aside_small_components(self, k: int | None) -> None:
        """Empty the rows of those under a quarter of the largest one's size over K.

        Without K, the bar is the root of that size, if the largest has a tenth of the nodes.
        """
        if self._kept is not None:
            return
        graph, has_edges = self.graph, _has_edges(self.graph)
        sizes = graph.backend.xp.bincount(self._roots)
        largest = int(sizes.max())
        is_giant = 10 * largest >= int(has_edges.sum())
        large = sizes >= max(min(2, largest), largest / (4 * k) if k else is_giant * largest**0.5)
        self._kept = large[self._roots] & has_edges
        self.n_components = int((large & self._kept[: len(large)]).sum())
        if bool((has_edges & ~self._kept).any()):
            self.graph = only_rows(graph, self._kept[: graph.adjacency.shape[0]])
            vars(self).pop("undirected", None)

    def components_as_array(self) -> Array:
        """The number of each node's component, or −1 if that is set aside."""
        xp = self.graph.backend.xp
        is_root = self._kept & (self._roots == xp.arange(len(self._roots)))
        return (xp.cumsum(is_root, dtype=np.int32)[self._roots] * self._kept - 1).astype(np.int32)

    def components(self) -> Labelling:
        return Labelling(by_side(self.graph, self.components_as_array()), self.n_components)

    def signal(self, limit: int) -> Spectrum:
        """The pairs above the noise: of A or, if it shows more, of A + Aᵀ."""
        views = dict.fromkeys([self.graph, self.undirected])
        found = [signal(view, limit=limit, tol=self._first_tol, seed=self._seed) for view in views]
        self._spectra |= {(view, False): pairs for view, pairs in zip(views, found, strict=True)}
        return max(found, key=lambda pairs: len(pairs.values))

    def known_spectrum(self, count: int) -> Spectrum | None:
        found = self._spectra.get((self.graph, False))
        return found.leading(count) if found and len(found.values) >= count else None

    @property
    def _first_tol(self) -> float:
        return _ROUGH_TOL if self.graph.n_entries >= LARGE else _TOL

    def _pairs(
        self, graph: Graph, count: int, *, light: bool = False, tol: float = _TOL
    ) -> Spectrum:
        """The leading pairs of the matrix regularized by the mean degree, or ``light``ly."""
        count, found = min(count, *graph.adjacency.shape), self._spectra.get((graph, light))
        if not found or len(found.values) < count or found.tol > tol:
            matrix, tau = signal_matrix(graph), None
            if light:
                total = float(graph.degrees.sum()) * (1 + graph.bipartite)
                tau = _LIGHT_TAU * total / int(_has_edges(graph).sum())
            found = spectrum(graph, count, matrix=matrix, tau=tau, tol=tol, seed=self._seed)
            self._spectra[graph, light] = found
        return found.leading(count)

    def count_at_gap(self, least: int, most: int) -> int:
        """The K after which the eigenvalues fall most, under both degrees of regularization."""
        graph = self.undirected
        most = min(most, min(graph.adjacency.shape) - 1)
        if most <= least:
            return min(least, *graph.adjacency.shape)
        spectra = [self._pairs(graph, most + 1)]
        if not graph.has_negative_weights:
            spectra.append(self._pairs(graph, _n_light_vectors(most), light=True))
        gaps = [-np.diff(abs(found.values[least - 1 : most + 1])) for found in spectra]
        counts = np.arange(least, most + 1)
        return int(
            counts[(gaps[0] * gaps[-1] * np.sqrt(counts)).argmax()]
        )  # Later gaps are narrower.

    def has_wide_gap(self, count: int) -> bool:
        spectra = (self._spectra[view, False] for view in (self.graph, self.undirected))
        return any(len(found.values) == count and _ends_in_gap(found) for found in spectra)

    def best(self, k: int) -> Labelling:
        """Refine each candidate, and keep the best of them all, refined or not."""
        candidates = list(self._candidates(k))
        graph, is_alone = self.graph, len(candidates) == 1
        if graph.has_negative_weights or candidates[-1].is_final:
            return candidates[-1]
        if k <= MAX_DIMENSION:  # Refinement holds K numbers for each node.
            better = [
                found._replace(labels=refined(graph, found.labels, k)) for found in candidates
            ]
            candidates = better + candidates * (not is_alone)
        return candidates[0] if is_alone else _choice(graph, candidates)

    def _candidates(self, k: int) -> Iterator[Labelling]:
        count = min(k, MAX_DIMENSION)
        found = self._pairs(self.graph, count, tol=self._first_tol)
        points = _directions(self.graph, found)
        is_finest = _only_noise_follows(self.graph, found) and not self._is_geometric(found)
        if k == 1 or ((is_finest or _ends_in_gap(found)) and _reaches_most(self.graph, points)):
            yield self._labelled(self.graph, points, k)._replace(is_finest=is_finest)
            return
        self.set_aside_small_components(k)
        if self.n_components == k and not self.graph.has_negative_weights:
            yield self.components()._replace(is_final=True)
            return
        if bottlenecks := self.bottlenecks(k):
            yield bottlenecks
            if bottlenecks.is_final:
                return
        for graph in dict.fromkeys([self.graph, self.undirected]):
            points = _directions(graph, found := self._pairs(graph, count))
            yield self._labelled(graph, points, k)
            is_enough = _ends_in_gap(found) or _only_noise_follows(graph, found)
            if graph.has_negative_weights or (is_enough and _reaches_most(graph, points)):
                return
        # With so many clusters, a large graph's second solve takes longest of all and seldom wins.
        if k <= _MOST_EXTRA_VECTORS or graph.n_entries < LARGE:
            found = self._pairs(graph, _n_light_vectors(count), light=True)
            # The leading vector of a connected graph says only what the degrees are.
            skip_first = self.n_components == 1 < len(found.values)
            points = _directions(graph, found, skip_first=skip_first)
            yield self._labelled(graph, points, k)._replace(is_light=True)

    def _labelled(self, graph: Graph, points: list[NodePoints], k: int) -> Labelling:
        return label_points(graph, points, k, self._labeller)

    def _is_geometric(self, found: Spectrum | None = None) -> bool:
        """Whether degrees are even, which leaves regularization nothing to do, and mixing slow."""
        graph = self.undirected
        if graph.bipartite or graph.has_negative_weights:
            return False
        counts = graph.spaces[0].own(graph.backend.xp.diff(graph.adjacency.offsets))
        counts = graph.spaces[0].join(counts)
        counts = counts[counts > 0].astype(np.float64)
        if float(counts.std()) > _EVEN_DEGREES * float(counts.mean()):
            return False
        found = found or self._pairs(graph, 2, tol=self._first_tol)
        sizes = abs(np.append(found.values, found.next_value))
        return bool(sizes[1] > 0.9 * sizes[0])

    def bottlenecks(self, k: int | None) -> Labelling | None:
        """Cut a geometric graph by the normalized Laplacian, under its weights as given or changed.

        The result is final if one more cluster would cut far more. Without K, no other is returned.
        """
        if (k or 1) > MAX_DIMENSION or not self._is_geometric():
            return None
        found = None
        is_changed = self._as_given.weight_changes != self.graph.weight_changes
        for graph in [self._as_given] * is_changed + [self.undirected]:
            found = self._laplacian_cut(subgraph(graph.symmetrized(), self._kept), k)
            if found and found.is_final:
                break
        return found

    def _laplacian_cut(self, graph: Graph, k: int | None) -> Labelling | None:
        backend, count = graph.backend, min((k or _MOST_BOTTLENECKS) + 1, graph.n_nodes)
        if count <= (k or 2):
            return None
        try:
            found = spectrum(
                graph, count, matrix="normalized-laplacian", tol=_ROUGH_TOL, seed=self._seed
            )
        except ConvergenceError:  # The other candidates remain.
            return None
        jumps = np.flatnonzero(found.values[2:] > _JUMP * found.values[1:-1].clip(1e-12)) + 2
        for size in [k] if k else jumps[::-1].tolist():
            (labels, cut), (_, next_cut) = (self._cut(graph, found, size + more) for more in (0, 1))
            is_final = size in jumps and next_cut > _BOTTLENECK * cut
            sizes = backend.to_host(backend.xp.bincount(labels, minlength=size))
            # A far smaller cluster is only a whisker.
            if (is_final or k) and 4 * size * sizes.min() >= sizes.max():
                whole = backend.xp.full(len(self._kept), -1, np.int32)
                whole[self._kept] = labels
                return Labelling([whole], size, is_light=True, is_final=is_final)
        return None

    def _cut(self, graph: Graph, found: Spectrum, k: int) -> tuple[Array, float]:
        """The clusters of the first ``k`` vectors' directions, and the weight between them."""
        space = graph.spaces[0]
        points = onto_sphere(graph.backend, NodePoints(found.vectors[:k].copy(), None, space))
        labels = _by_majority(graph, space.join(self._labeller(points.coordinates, k)), k)
        table = block_table(graph, [labels], k)
        return labels, float(table.data[table.row != table.col].sum())


def _by_majority(graph: Graph, labels: Array, k: int) -> Array:
    """Give each node its neighbours' commonest label: k-means misplaces the ends of a bridge."""
    xp, space, matrix = graph.backend.xp, graph.spaces[0], as_counts(graph)
    identity = Sparse(xp.arange(k + 1), xp.arange(k, dtype=np.int32), xp.ones(k), (k, k))
    votes = BlockScores(identity, xp.zeros(k), xp.zeros(k), xp.zeros(k, np.int32))
    nodes = xp.arange(space.n_local) + space.first_row
    return space.join(graph.backend.graphs.likeliest_blocks(matrix, labels, nodes, votes))


def _choice(graph: Graph, candidates: list[Labelling]) -> Labelling:
    """The likeliest under a block model, unless its clusters are communities.

    The likelihood favours clusters of equal size, and splits a community by the roles within it.
    So then it is the best separated of the lightly regularized ones that explain nearly as much.
    """
    tables = [block_table(graph, found.labels, found.k) for found in candidates]
    likelihoods = np.array([log_likelihood(table) for table in tables])
    likeliest = tables[likelihoods.argmax()]
    n_communities = ((lifts(likeliest) > 1) & (likeliest.row == likeliest.col)).sum()
    is_light = np.array([found.is_light for found in candidates])
    rivals = np.flatnonzero(is_light & (likelihoods >= _NEARLY * likelihoods.max()))
    if n_communities < np.count_nonzero(likeliest.sum(axis=1)) or not len(rivals):
        return candidates[likelihoods.argmax()]
    best = max(rivals, key=lambda number: assortativity(tables[number]))
    # One that is neither likelier nor better separated has nothing in its favour.
    is_dominated = assortativity(tables[best]) <= assortativity(likeliest)
    return candidates[likelihoods.argmax() if is_dominated else best]


def _n_light_vectors(k: int) -> int:
    return k + 1 + min(2 * k, _MOST_EXTRA_VECTORS)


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
    return [onto_sphere(graph.backend, points) for points in sides]


def _ends_in_gap(found: Spectrum) -> bool:
    return bool(abs(found.next_value) < _WIDE_GAP * abs(found.values[-1]))


def _only_noise_follows(graph: Graph, found: Spectrum) -> bool:
    """Whether, in a large graph, the next value is what edges placed by degree alone would give."""
    # What is noise in a directed graph's A may be signal in A + Aᵀ, where degrees are doubled.
    if graph.directed or found.matrix != "regularized" or graph.n_entries < LARGE:
        return False
    values, unit = graph.adjacency.values, graph.layout.unit
    squares = total = float(graph.degrees.sum()) / unit
    if values is not None:
        squares = graph.comm.total(float(((values / unit) ** 2).sum(dtype=np.float64)))
    sums = (float(((d / (d + d.mean())) ** 2).sum()) for d in (graph.degrees, graph.right_degrees))
    return bool(abs(found.next_value) < 1.1 * sum((part * squares) ** 0.5 / total for part in sums))


def _reaches_most(graph: Graph, sides: list[NodePoints]) -> bool:
    n_resolved = sum(int(points.resolved.sum()) for points in sides)
    return n_resolved >= 0.9 * int(_has_edges(graph).sum())


def _has_edges(graph: Graph) -> Array:
    if graph.bipartite:
        return graph.backend.xp.concatenate([graph.degrees, graph.right_degrees]) != 0
    return (graph.degrees != 0) | (graph.right_degrees != 0)
