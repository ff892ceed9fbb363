"""The spectrum and the mixing of clusters, in sentences."""

import numpy as np

from grdpg_gpu.clustering.overview import Mixing, Scree
from grdpg_gpu.clustering.result import ClusterTable
from grdpg_gpu.embedding.dimension import MAX_DIMENSION
from grdpg_gpu.graph.graph import Graph

_MOST_TOLD = 6
_HABITS = {
    "keeps to itself": "keep to themselves",
    "favours its own": "favour their own",
    "is drawn to others": "are drawn to others",
}


def describe_spectrum(scree: Scree) -> list[str]:
    kind, count = "eigenvalue" if scree.signed else "singular value", scree.n_signal
    if not count:
        return [f"No {kind} stands out of the noise: the graph is too small or too sparse to tell."]
    amount = f"At least {count}" if count == MAX_DIMENSION else count
    words = [f"{amount} {kind}{' stands' if count == 1 else 's stand'} out of the noise."]
    values = scree.values[:count]
    p, q = int((values > 0).sum()), int((values < 0).sum())
    if scree.signed:
        words.append(f"The signature is ({p}, {q}): {p} positive and {q} negative.")
    if count == 1:
        words.append("One says only that some nodes have more edges than others.")
    elif not scree.signed:
        words.append("Each is a way in which sources and targets pair up. They have no sign.")
    elif not q:
        words.append("None is negative, so nodes that are alike tend to connect to each other.")
    elif _mirrored(values):
        words.append(
            "They come in opposite pairs, as when every edge joins two kinds of node. If so, "
            "--bipartite groups each source with its targets."
        )
    else:
        words.append(
            "Positive ones come from groups that connect within themselves, and negative ones "
            "from groups that connect to other groups."
        )
    return words


def _mirrored(values: np.ndarray) -> bool:
    above, below = values[values > 0], -values[values < 0]
    count = min(len(above), len(below))
    return count >= len(values) // 2 and np.allclose(above[:count], below[:count], rtol=0.01)


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 0.9995 else f"{share:.0%}"


def _times(lift: float) -> str:
    return f"{lift:,.0f} times" if lift >= 9.95 else f"{lift:.1f} times"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def habits(table: ClusterTable) -> list[str]:
    """One of ``_HABITS`` for each cluster."""
    kinds = np.where(table.keeps_to_itself, table.inside_shares < 0.5, 2)
    return np.array(list(_HABITS))[kinds].tolist()


def describe_clusters(table: ClusterTable) -> str:
    """What follows "The nodes fall into K clusters"."""
    found = habits(table)
    counts = [
        f"{'all' if count == len(found) else format(count, ',')} {one if count == 1 else many}"
        for one, many in _HABITS.items()
        if (count := found.count(one))
    ]
    return " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]]))


class Attractions:
    """Which clusters attract each other."""

    def __init__(self, graph: Graph, mixing: Mixing) -> None:
        self._graph, self._mixing, self._leanings = graph, mixing, mixing.leanings
        self._shares, self._lifts = mixing.shares, mixing.lifts
        self._stuff = "edge weight" if graph.weighted else "edges"

    def sentences(self) -> list[str]:
        """On the strongest."""
        return [self._attraction(a, b) for a, b in self._attractions()[:_MOST_TOLD]]

    def _attractions(self) -> list[tuple[int, int]]:
        """Pairs of clusters, by their weight over that of chance. A mutual pair stands once."""
        drawn = (self._leanings > 0) & ~np.eye(len(self._leanings), dtype=bool)
        if not self._graph.bipartite:
            drawn &= ~np.tril(drawn.T)
        a, b = np.nonzero(drawn)
        order = np.argsort(-self._mixing.weights[a, b] * (1 - 1 / self._lifts[a, b]), kind="stable")
        return list(zip(a[order].tolist(), b[order].tolist(), strict=True))

    def _attraction(self, a: int, b: int) -> str:
        graph, there, back = self._graph, percent(self._shares[a, b]), self._shares[b, a]
        lift = f"{_times(self._lifts[a, b])} what chance would give"
        if graph.symmetric or (graph.directed and self._leanings[b, a] > 0):
            return (
                f"Clusters {a} and {b} attract each other: the first has {there} of its "
                f"{self._stuff} with the second, {lift}. The second has {percent(back)} with the "
                "first."
            )
        if graph.bipartite:
            return (
                f"The sources of cluster {a} are drawn to the targets of cluster {b}, with "
                f"{there} of their {self._stuff}: {lift}."
            )
        return f"Cluster {a} points to cluster {b}, with {there} of its {self._stuff}: {lift}."
