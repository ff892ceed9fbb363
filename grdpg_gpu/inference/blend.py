"""The default link predictor: a logistic blend of the embedding with simpler evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grdpg_gpu.backends import Array, Backend
from grdpg_gpu.inference import regression
from grdpg_gpu.inference.history import History, among
from grdpg_gpu.inference.neighbors import Neighbors

type Scorer = Callable[[Array, Array], Array]
"""Scores pairs of int64 rows and columns, on the backend."""

HELD_OUT = 0.2
_LARGE = 500_000  # pairs
_MOST_POSITIVES = 30_000
_NEGATIVES_PER_POSITIVE = 5
_MEMORIES = {"recent": 0.2, "latest": 0.03}
_FLOORS = {"degree": 0.5, "activity": 0.1}  # Added to a count before its logarithm is taken.
_RIDGE = 10.0
# Where the weights start, and stay when a graph is too small to say more.
_PRIOR = {"degree": 0.5, "source degree": 0.5, "target degree": 0.5, "embedding": 0.3}
_PRIOR |= {"shared neighbours": 1.0, "reverse edge": 1.0}


def score_pairs(
    backend: Backend, scorer: Scorer, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Apply a scorer to host arrays, a piece at a time."""
    step = 1 << (15 if backend.name == "cpu" else 21)

    def piece(start: int) -> np.ndarray:
        ends = (backend.asarray(end[start : start + step], np.int64) for end in (rows, columns))
        return backend.to_host(scorer(*ends))

    return np.concatenate([np.zeros(0), *backend.map(piece, range(0, len(rows), step))])


def product(backend: Backend, left: Array, right: Array) -> Scorer:
    """Inner products. Pieces are too small to share among threads again."""
    if backend.name == "cpu":
        return lambda i, j: np.einsum("ij,ij->i", left.take(i, 0), right.take(j, 0)).astype(float)
    return lambda i, j: backend.pair_scores(left, right, i, j)


class Evidence:
    """What a history says of each pair, as named features."""

    def __init__(self, history: History, n_components: int, n_axes: int) -> None:
        self.history, backend = history, history.backend
        self.left, self.right, values = history.embedded(n_axes)
        axes = {"embedding": np.arange(len(values)) < n_components, "wider embedding": values != 0}
        if history.symmetric:
            axes["positive axes"] = values > 0
        self._products = {}
        for name, chosen in axes.items():
            kept = backend.asarray(np.flatnonzero(chosen) if chosen.any() else np.arange(1))
            sides = (backend.asarray(side[:, kept]) for side in (self.left, self.right))
            self._products[name] = product(backend, *sides)
        self.neighbors = None if history.origin.bipartite else Neighbors(history)
        self.popularity = [backend.asarray(history.degrees(side) + 0.5) for side in (0, 1)]
        self.total = float(self.popularity[1].sum())
        self.traits = [self._traits(side) for side in (0, 1)]
        self._reversed = None
        if history.origin.directed:
            self._reversed = backend.asarray(np.sort(history.columns << 32 | history.rows))

    def _traits(self, side: int) -> dict[str, Array]:
        history, traits = self.history, {}
        role = "" if history.symmetric else ("source ", "target ")[side]
        for way, end in {"": side, "reverse ": 1 - side}.items():
            if not way or history.origin.directed:
                traits[f"{role}{way}degree"] = np.log(history.degrees(end) + _FLOORS["degree"])
                for name, memory in _MEMORIES.items() if history.timed else ():
                    traits[f"{role}{way}{name} activity"] = np.log(
                        history.degrees(end, memory) + _FLOORS["activity"]
                    )
        return {name: history.backend.asarray(trait) for name, trait in traits.items()}

    def of_pairs(self, rows: Array, columns: Array) -> dict[str, Array]:
        """The features that are not a sum of one term for each end."""
        xp = self.history.backend.xp
        source, target = self.popularity[0][rows], self.popularity[1][columns]
        chance = source * target / self.total
        features = {"degree match": xp.log(source) * xp.log(target) / 4}
        for name, scorer in self._products.items():
            features[name] = xp.arcsinh(2 * scorer(rows, columns) / chance)
        if self.neighbors:
            shared = self.neighbors.adamic_adar(rows, columns)
            features["shared neighbours"] = xp.log1p(4 * shared)
            features["any shared neighbour"] = (shared > 0).astype(np.float64)
        if self._reversed is not None:
            features["reverse edge"] = among(xp, self._reversed, rows << 32 | columns).astype(float)
        return features

    def table(self, rows: Array, columns: Array) -> dict[str, Array]:
        features = {"intercept": self.history.backend.xp.ones(len(rows))}
        for traits, ends in zip(self.traits, (rows, columns), strict=True):
            features |= {
                name: features.get(name, 0) + trait[ends] for name, trait in traits.items()
            }
        return features | self.of_pairs(rows, columns)


@dataclass(frozen=True, eq=False)
class Blend:
    evidence: Evidence
    weights: dict[str, float]
    own: list[Array]
    """Each source's and each target's own part of the log odds."""

    @classmethod
    def fit(cls, history: History, n_components: int | None) -> "Blend":
        """Learn the weights by predicting the last fifth of the pairs from the rest."""
        dimensions = _dimensions(history, n_components)
        earlier, later = history.cut(history.time_at(1 - HELD_OUT))
        if not len(earlier):  # Every pair has one time, so hold pairs out at random.
            order = np.random.default_rng([history.seed, 1]).permutation(len(history))
            n_held = int(HELD_OUT * len(history))
            earlier, later = history.part(order[n_held:]), history.part(order[:n_held])
        weights = _fitted_weights(
            Evidence(earlier, *dimensions), *labelled(history, earlier, later, _MOST_POSITIVES)
        )
        evidence = Evidence(history, *dimensions)
        own = [sum(weights[name] * x for name, x in traits.items()) for traits in evidence.traits]
        return cls(evidence, weights, own)

    def __call__(self, rows: Array, columns: Array) -> Array:
        """The log odds of each pair."""
        logits = self.weights["intercept"] + self.own[0][rows] + self.own[1][columns]
        for name, feature in self.evidence.of_pairs(rows, columns).items():
            logits += self.weights[name] * feature
        return logits

    def of_strangers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The same on the host, for pairs with an end of −1: a node that has no edge."""
        evidence, match = self.evidence, 0.25
        logits = np.full(len(rows), self.weights["intercept"])
        for side, ends in enumerate((rows, columns)):
            floors = {name: name.rpartition(" ")[2] for name in evidence.traits[side]}
            bare = sum(self.weights[name] * np.log(_FLOORS[kind]) for name, kind in floors.items())
            logits += np.append(evidence.history.backend.to_host(self.own[side]), bare)[ends]
            match *= np.log(np.append(evidence.history.degrees(side), 0) + _FLOORS["degree"])[ends]
        return logits + self.weights["degree match"] * match


def _dimensions(history: History, n_components: int | None) -> tuple[int, int]:
    """d, and how many axes to find. Real graphs are not of low rank, so further ones still help.

    In a large graph, those inside the noise take far longer to find than all the others.
    """
    d = n_components or history.dimension
    wide = max(16, min(2 * d, 64))
    return d, max(d, wide if len(history) < _LARGE else min(wide, history.dimension))


def labelled(
    whole: History,
    earlier: History,
    later: History,
    most: int,
    per_positive: int = _NEGATIVES_PER_POSITIVE,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[float, float]]:
    """Sample the new pairs of nodes that ``earlier`` has seen, and the pairs that never appear.

    Returns rows, columns, whether each appeared, and how many there are of each kind in all.
    """
    random = np.random.default_rng([whole.seed, 2])
    allowed = [seen & role for seen, role in zip(earlier.seen, whole.roles, strict=True)]
    new = np.flatnonzero(allowed[0][later.rows] & allowed[1][later.columns])
    chosen = new if len(new) <= most else np.sort(random.choice(new, most, replace=False))
    sources, targets = map(np.flatnonzero, allowed)
    n_pairs, n_wanted = len(sources) * len(targets), max(per_positive * len(chosen), 5000)
    n_absent = n_pairs - whole.taken[sources][:, targets].nnz
    n_draws = min(n_pairs, int(n_wanted * (1 + whole.symmetric) * n_pairs / max(n_absent, 1)))
    i, j = np.divmod(np.sort(random.choice(n_pairs, n_draws, replace=False)), len(targets))
    rows, columns = sources[i], targets[j]
    absent = (whole.taken[rows, columns] == 0) & ((rows < columns) | (not whole.symmetric))
    return (
        np.concatenate([later.rows[chosen], rows[absent]]),
        np.concatenate([later.columns[chosen], columns[absent]]),
        np.repeat([True, False], [len(chosen), absent.sum()]),
        (len(new), n_absent / (1 + whole.symmetric)),
    )


def _fitted_weights(
    evidence: Evidence, rows: np.ndarray, columns: np.ndarray, appeared: np.ndarray,
    totals: tuple[float, float],
) -> dict[str, float]:  # fmt: skip
    backend = evidence.history.backend
    table = evidence.table(backend.asarray(rows), backend.asarray(columns))
    features = np.array([backend.to_host(feature) for feature in table.values()])
    # The prior's intercept gives a typical pair the sample's odds, even if one kind is missing.
    odds = (appeared.sum() + 0.5) / ((~appeared).sum() + 0.5)
    prior = np.array([_PRIOR.get(name, 0.0) for name in table])
    prior[0] = np.log(odds) - (prior @ features).sum() / max(len(rows), 1)
    weights = prior
    if 0 < appeared.sum() < len(appeared):
        weights = regression.fit(
            features, regression.logistic(appeared.astype(float)), prior, _RIDGE
        )
    weights[0] += np.log((totals[0] + 0.5) / (totals[1] + 0.5) / odds)  # Undo the sampling.
    return dict(zip(table, weights.tolist(), strict=True))
