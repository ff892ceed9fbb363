"""The result of ``cluster``: labels, the levels around them, and what each cluster is."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.clustering.block_table import block_table
from grdpg_gpu.clustering.labelling import Labelling, renumbered
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.tables import Columns, Tabular, node_columns, numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import GraphMetadata

_N_LISTED = 3  # members, and partners


@dataclass(frozen=True, eq=False, repr=False)
class ClusterTable(Tabular):
    """What each cluster is, by its number. Edges count by their weight, in either direction."""

    sizes: np.ndarray
    inside_shares: np.ndarray
    """The share of a cluster's edges that stay in it."""
    keeps_to_itself: np.ndarray
    """Whether its edges exceed chance by more inside it than toward any other cluster."""
    members: list[list[object]]
    """The names of its three best-connected nodes."""
    partners: list[list[int]]
    """The three other clusters to which it has the most edges."""
    partner_shares: list[list[float]]

    def __repr__(self) -> str:
        return f"<ClusterTable: {len(self.sizes):,} clusters>"

    def table_columns(self) -> Columns:
        from grdpg_gpu.graph.arrow import from_texts

        lists = {"members": "", "partners": "", "partner_shares": ".3f"}
        return {
            "cluster": np.arange(len(self.sizes)),
            "size": self.sizes,
            "inside_share": self.inside_shares,
            "keeps_to_itself": self.keeps_to_itself,
        } | {
            name: from_texts(
                ["; ".join(format(x, style) for x in xs) for xs in getattr(self, name)]
            )
            for name, style in lists.items()
        }


class Origin(NamedTuple):
    """What a clustering needs, to work out more of itself when asked."""

    graph: Graph | GraphMetadata
    embedding: Embedding | Callable[[], Embedding]
    is_embedding_solved: bool = True
    is_finest: bool = True
    """Whether there is no need to look for clusters within these."""
    seed: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Tabular):
    """A cluster for each of ``nodes``, numbered from 0 by falling size."""

    labels: Array
    """int32; −1 for a node that the embedding does not reach. Of snapshots, (windows, nodes)."""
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
    origin: Origin = field(kw_only=True)

    @cached_property
    def embedding(self) -> Embedding:
        """The embedding that was clustered or, by default, the regularized one, with d = K ≤ 64."""
        embedding = self.origin.embedding
        return embedding if isinstance(embedding, Embedding) else embedding()

    @property
    def levels(self) -> tuple[Array, ...]:
        """Nested label arrays, from coarse to fine. ``labels`` is the one at ``level``."""
        return tuple(labels[0] for labels in self._hierarchy[0])

    @property
    def level(self) -> int:
        return self._hierarchy[1]

    def at_level(self, level: int) -> "Clustering":
        """Return the clustering with the labels of another level. −1 is the finest."""
        levels, own = self._hierarchy
        if not (isinstance(level, Integral) and -len(levels) <= level < len(levels)):
            raise InputError(f"The levels are numbered from 0 to {len(levels) - 1}, not {level!r}.")
        if (level := level % len(levels)) == own:
            return self
        labels = levels[level]
        found = replace(
            self,
            labels=labels[0],
            right_labels=None if self.right_labels is None else labels[1],
            n_clusters=max(int(side.max()) for side in labels) + 1,
            probabilities=None,
            right_probabilities=None,
        )
        vars(found)["_hierarchy"] = levels, level
        return found

    @cached_property
    def _hierarchy(self) -> tuple[list[list[Array]], int]:
        """The labels of each side at each level, and this clustering's place among them."""
        from grdpg_gpu.clustering.levels import coarser_levels, finer_levels

        graph, own = self.origin.graph, self._sides
        if not isinstance(graph, Graph):
            return [own], 0
        with graph.backend.working("find the levels"):
            found = self._labelling()
            coarser = coarser_levels(graph, found, np.zeros(found.k, int))
            finer = [] if self.origin.is_finest else finer_levels(graph, found, self.origin.seed)
            others = [_by_falling_size(graph, level)[0] for level in coarser + finer]
        return [*others[: len(coarser)], own, *others[len(coarser) :]], len(coarser)

    @cached_property
    def clusters(self) -> ClusterTable:
        """Each cluster's size, best-connected members and partners. ``to_frame`` shows them."""
        graph = self.origin.graph
        if not isinstance(graph, Graph):
            graph.with_edges()
        with graph.backend.working("describe the clusters"):
            return _described(graph, self._labelling())

    @property
    def _sides(self) -> list[Array]:
        return [side for side in (self.labels, self.right_labels) if side is not None]

    def _labelling(self) -> Labelling:
        return Labelling(list(map(self.origin.graph.backend.asarray, self._sides)), self.n_clusters)

    def __repr__(self) -> str:
        return (
            f"<Clustering: {sum(side.size for side in self._sides):,} nodes in "
            f"{self.n_clusters:,} clusters, by {self.method}, on {self.backend}>"
        )

    def table_columns(self, *, all_levels: bool = False, probabilities: bool = True) -> Columns:
        left, right = (
            {"cluster": None if labels is None else labels.ravel()}
            | ({} if shares is None or not probabilities else numbered("p", shares, first=0))
            for labels, shares in [
                (self.labels, self.probabilities),
                (self.right_labels, self.right_probabilities),
            ]
        )
        for number, labels in enumerate(self._hierarchy[0] if all_levels else []):
            left[f"level{number}"], right[f"level{number}"] = labels[0].ravel(), labels[-1]
        if self.labels.ndim == 2:  # of snapshots
            windows, rows = np.divmod(np.arange(self.labels.size), len(self.nodes))
            return node_columns(self.nodes[rows], None, {"window": windows} | left, {})
        return node_columns(self.nodes, self.right_nodes, left, right)


def as_clustering(found: Labelling, origin: Origin, method: str, notes: list[str]) -> Clustering:
    """Number the clusters, and say what is unusual about them. Call it inside ``working``."""
    graph, k = origin.graph, found.k
    labels, order, counts = _by_falling_size(graph, found)
    if (n_filled := np.count_nonzero(counts[1:])) < k:
        notes.append(f"Only {n_filled:,} of the {k:,} clusters have members.")
    if found.n_from_neighbors:
        notes.append(f"Nodes that took their neighbours' cluster: {found.n_from_neighbors:,}.")
    if counts[0]:
        remedy = "" if isinstance(graph, Graph) else " Cluster the graph itself to reach more."
        notes.append(
            f"Nodes that the embedding does not reach, labelled -1: {counts[0]:,}.{remedy}"
        )
    shares = [
        graph.output(side.take(graph.backend.asarray(order), axis=1))
        for side in found.probabilities
    ]
    result = Clustering(
        labels=labels[0],
        nodes=graph.nodes,
        right_labels=labels[1] if graph.bipartite else None,
        right_nodes=graph.right_nodes,
        n_clusters=k,
        probabilities=shares[0] if shares else None,
        right_probabilities=shares[1] if shares and graph.bipartite else None,
        method=method,
        backend=graph.backend.name,
        n_from_neighbors=found.n_from_neighbors,
        n_unassigned=int(counts[0]),
        notes=tuple(notes),
        origin=origin,
    )
    if graph.comm.size == 1:
        return result
    # Later, the other processes would not be there to ask.
    known = {name: getattr(result, name) for name in ("_hierarchy", "clusters")}
    result = replace(result, origin=Origin(graph.metadata(), result.embedding))
    vars(result).update(known)
    return result


def _by_falling_size(
    graph: Graph | GraphMetadata, found: Labelling
) -> tuple[list[Array], np.ndarray, np.ndarray]:
    """The labels for the user, the old number of each new one, and the counts of −1, 0, 1, …"""
    backend = graph.backend
    joined = backend.xp.concatenate(found.labels)
    counts = backend.to_host(backend.xp.bincount(joined + 1, minlength=found.k + 1))
    order = np.argsort(-counts[1:], kind="stable")
    labels = [graph.output(renumbered(backend, side, np.argsort(order))) for side in found.labels]
    return labels, order, counts


def _described(graph: Graph, found: Labelling) -> ClusterTable:
    backend, xp, k = graph.backend, graph.backend.xp, found.k
    labels = xp.concatenate(found.labels)
    sides = [graph.degrees, graph.right_degrees]
    degrees = xp.concatenate(sides) if graph.bipartite else sides[0] + sides[1]
    sizes = backend.to_host(xp.bincount(labels + 1, minlength=k + 1))
    order = xp.argsort(-degrees, kind="stable")
    order = order[xp.argsort(labels[order], kind="stable")]
    places = np.cumsum(sizes)[:-1, None] + np.arange(_N_LISTED)
    is_member = np.arange(_N_LISTED) < sizes[1:, None]
    hubs = backend.to_host(order[backend.asarray(places[is_member])])
    is_target, names = hubs >= len(found.labels[0]), np.empty(len(hubs), object)
    names[~is_target] = on_host(graph.nodes)[hubs[~is_target]].tolist()
    if graph.bipartite:
        names[is_target] = on_host(graph.right_nodes)[hubs[is_target] - len(graph.nodes)].tolist()

    table = block_table(graph, found.labels, k)
    table = (table + table.T).tocoo()
    volumes = table.sum(axis=1)
    rows, shares = table.row, table.data / volumes[table.row]
    excess, most = shares - volumes[table.col] / volumes.sum(), np.full(k, -np.inf)
    np.maximum.at(most, rows, excess)
    inside, keeps_to_itself = rows == table.col, np.zeros(k, bool)
    keeps_to_itself[rows[inside]] = (excess == most[rows])[inside]
    cells = np.flatnonzero(~inside)
    cells = cells[np.lexsort((-shares[cells], rows[cells]))]
    cells = cells[np.arange(len(cells)) - np.searchsorted(rows[cells], rows[cells]) < _N_LISTED]

    def grouped(values: np.ndarray, clusters: np.ndarray) -> list[list]:  # type: ignore[type-arg]
        return [part.tolist() for part in np.split(values, np.searchsorted(clusters, range(1, k)))]

    return ClusterTable(
        sizes[1:],
        np.bincount(rows[inside], shares[inside], k),
        keeps_to_itself,
        grouped(names, is_member.nonzero()[0]),
        grouped(table.col[cells], rows[cells]),
        grouped(shares[cells], rows[cells]),
    )
