"""The spectrum and the mixing of clusters, in sentences."""

import numpy as np

from grdpg_gpu.clustering.overview import Mixing, Scree
from grdpg_gpu.embedding.dimension import MAX_DIMENSION
from grdpg_gpu.graph.graph import Graph

_MOST_TOLD = 6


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


class MixingDescription:
    """What each cluster does, and which clusters attract each other."""

    def __init__(self, graph: Graph, mixing: Mixing) -> None:
        self._graph, self._mixing, self._leanings = graph, mixing, mixing.leanings
        self._shares, self._chance, self._lifts = mixing.shares, mixing.chance, mixing.lifts
        self._stuff = "edge weight" if graph.weighted else "edges"

    def habit(self, a: int) -> str:
        if self._leanings[a, a] > 0:
            return "keeps to itself" if self._shares[a, a] >= 0.5 else "favours its own"
        return "avoids its own" if self._leanings[a, a] < 0 else "shows no leaning"

    def inside(self, a: int) -> tuple[str, str]:
        """The share that stays in a cluster, and that of chance."""
        known = np.isfinite(self._shares[a, a])
        return (percent(self._shares[a, a]), percent(self._chance[a])) if known else ("", "")

    def drawn_to(self, a: int) -> str:
        """The other clusters that this one favours, by their share of it."""
        others = [b for b in np.argsort(-self._shares[a]) if b != a and self._leanings[a, b] > 0]
        return ", ".join(f"{b} ({percent(self._shares[a, b])})" for b in others[:3])

    def sentences(self) -> list[str]:
        """On the largest clusters that lean toward their own, the strongest attractions, and the
        largest that lean away."""
        own, away = (np.flatnonzero(self._leanings.diagonal() == side) for side in (1, -1))
        return [
            *map(self._inward, own[:_MOST_TOLD]),
            *(self._attraction(a, b) for a, b in self._attractions()[:_MOST_TOLD]),
            *map(self._inward, away[: _MOST_TOLD // 2]),
        ]

    def _inward(self, a: int) -> str:
        its = f"its sources' {self._stuff}" if self._graph.bipartite else f"its {self._stuff}"
        inside, chance = self.inside(a)
        return (
            f"Cluster {a} {self.habit(a)}: it has {inside} of {its} inside, where chance would "
            f"give {chance}."
        )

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

    def overall(self) -> str:
        habits = [self.habit(a) for a in range(len(self._leanings))]
        plurals = {
            "keeps to itself": "keep to themselves",
            "favours its own": "favour their own",
            "avoids its own": "avoid their own",
            "shows no leaning": "show no leaning",
        }
        counts = [
            f"{count:,} {one if count == 1 else many}"
            for one, many in plurals.items()
            if (count := habits.count(one))
        ]
        n_pairs = len(self._attractions())
        pairs = {0: "No pair attracts", 1: "1 pair attracts"}.get(
            n_pairs, f"{n_pairs:,} pairs attract"
        )
        listed = " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]]))
        return f"Of {len(habits):,} clusters, {listed}. {pairs}."
