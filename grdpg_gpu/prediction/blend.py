"""The default link predictor: a logistic blend of the embedding with simpler evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.embedding.history import History, drawn
from grdpg_gpu.prediction.walks import SharedNeighbors
from grdpg_gpu.solvers import regression

type Scorer = Callable[[Array, Array], Array]
"""Scores pairs of int64 rows and columns, on the backend."""

HELD_OUT = 0.2
_LARGE = 500_000  # pairs
_NUMBERS_PER_PAIR = 16
_MOST_POSITIVES = 30_000
_NEGATIVES_PER_POSITIVE = 5
_MEMORIES = {"degree": None, "recent activity": 0.2, "latest activity": 0.03}
_RIDGE = 10.0
# Where the weights start, and stay when a graph is too small to say more.
_PRIOR = {"degree": 0.5, "source degree": 0.5, "target degree": 0.5, "embedding": 0.3}
_PRIOR |= {"shared neighbours": 1.0, "reverse edge": 1.0}


def score_pairs(backend: Backend, scorer: Scorer, rows: Array, columns: Array) -> Array:
    """Apply a scorer a batch at a time."""
    step = backend.batch_size // _NUMBERS_PER_PAIR

    def batch(start: int) -> Array:
        ends = (backend.asarray(end[start : start + step], np.int64) for end in (rows, columns))
        return scorer(*ends)

    batches = backend.map(batch, range(0, len(rows), step))
    return backend.xp.concatenate([backend.xp.zeros(0), *batches])


def product(backend: Backend, left: Array, right: Array) -> Scorer:
    """Inner products."""
    return partial(backend.graphs.batch_scores, left, right)


class PairFeatures:
    """What a history says of each pair, as named features. Node −1 is one with no edge."""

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
        self.neighbors = None if history.origin.bipartite else SharedNeighbors(history)
        self.degrees = [backend.xp.append(history.degrees(side), 0) for side in (0, 1)]
        self.total = float((self.degrees[1][:-1] + 0.5).sum())
        self.traits = [self._traits(side) for side in (0, 1)]
        self._replies = history.replies if history.origin.directed else None

    def _traits(self, side: int) -> dict[str, Array]:
        history, xp, traits = self.history, self.history.backend.xp, {}
        role = "" if history.symmetric else ("source ", "target ")[side]
        for way, end in [("", side), ("reverse ", 1 - side)][: 1 + history.origin.directed]:
            for name, memory in [*_MEMORIES.items()][: None if history.timed else 1]:
                counts = xp.append(history.degrees(end, memory), 0)
                traits[role + way + name] = xp.log(counts + (0.1 if memory else 0.5))
        return traits

    def of_pairs(self, rows: Array, columns: Array) -> dict[str, Array]:
        """The features that are not a sum of one term for each end."""
        xp = self.history.backend.xp
        source, target = self.degrees[0][rows] + 0.5, self.degrees[1][columns] + 0.5
        chance, features = source * target / self.total, {}
        known, rows, columns = (rows | columns) >= 0, xp.maximum(rows, 0), xp.maximum(columns, 0)
        for name, scorer in self._products.items():
            features[name] = xp.arcsinh(2 * scorer(rows, columns) / chance)
        if self.neighbors:
            shared = self.neighbors.adamic_adar(rows, columns)
            features["shared neighbours"] = xp.log1p(4 * shared)
            features["any shared neighbour"] = (shared > 0).astype(np.float64)
        if self._replies:
            features["reverse edge"] = self._replies.holds(rows, columns).astype(float)
        match = {"degree match": xp.log(source) * xp.log(target) / 4}
        return match | {name: feature * known for name, feature in features.items()}


@dataclass(frozen=True, eq=False)
class Blend:
    evidence: PairFeatures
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
            order, n_held = history.backend.asarray(order), int(HELD_OUT * len(history))
            earlier, later = history.part(order[n_held:]), history.part(order[:n_held])
        weights = _fitted_weights(PairFeatures(earlier, *dimensions), history, later)
        evidence = PairFeatures(history, *dimensions)
        own = [sum(weights[name] * x for name, x in traits.items()) for traits in evidence.traits]
        return cls(evidence, weights, own)

    def __call__(self, rows: Array, columns: Array) -> Array:
        """The log odds of each pair."""
        logits = self.weights["intercept"] + self.own[0][rows] + self.own[1][columns]
        for name, feature in self.evidence.of_pairs(rows, columns).items():
            logits += self.weights[name] * feature
        return logits


def _dimensions(history: History, n_components: int | None) -> tuple[int, int]:
    """d, and how many axes to find. Real graphs are not of low rank, so further ones still help.

    In a large graph, those inside the noise take far longer to find than all the others.
    """
    d = n_components or history.dimension
    wide = max(16, min(2 * d, 64))
    return d, max(d, wide if len(history) < _LARGE else min(wide, history.dimension))


def labelled_pairs(
    whole: History, earlier: History, later: History, most: int
) -> tuple[Array, Array, Array, tuple[float, float]]:
    """Sample the new pairs of nodes that ``earlier`` has seen, and the pairs that never appear.

    Returns rows, columns, whether each appeared, and how many there are of each kind in all.
    """
    backend, xp, random = whole.backend, whole.backend.xp, np.random.default_rng([whole.seed, 2])
    allowed = [seen & role for seen, role in zip(earlier.seen, whole.roles, strict=True)]
    new = xp.flatnonzero(allowed[0][later.rows] & allowed[1][later.columns])
    chosen = new[drawn(backend, random, len(new), min(len(new), most))]
    sources, targets = map(xp.flatnonzero, allowed)
    n_pairs, n_wanted = (
        len(sources) * len(targets),
        max(_NEGATIVES_PER_POSITIVE * len(chosen), 5000),
    )
    taken = whole.taken
    n_absent = n_pairs - int((allowed[0][taken.keys >> 32] & allowed[1][taken.columns]).sum())
    n_draws = min(n_pairs, int(n_wanted * (1 + whole.symmetric) * n_pairs / max(n_absent, 1)))
    i, j = divmod(drawn(backend, random, n_pairs, n_draws), len(targets))
    rows, columns = sources[i], targets[j]
    absent = ~taken.holds(rows, columns) & ((rows < columns) | (not whole.symmetric))
    return (
        xp.concatenate([later.rows[chosen], rows[absent]]),
        xp.concatenate([later.columns[chosen], columns[absent]]),
        xp.arange(len(chosen) + int(absent.sum())) < len(chosen),
        (len(new), n_absent / (1 + whole.symmetric)),
    )


def _fitted_weights(evidence: PairFeatures, whole: History, later: History) -> dict[str, float]:
    rows, columns, appeared, totals = labelled_pairs(
        whole, evidence.history, later, _MOST_POSITIVES
    )
    backend, n_appeared = whole.backend, int(appeared.sum())
    table = {"intercept": backend.xp.ones(len(rows))}
    for traits, ends in zip(evidence.traits, (rows, columns), strict=True):
        table |= {name: table.get(name, 0) + trait[ends] for name, trait in traits.items()}
    table |= evidence.of_pairs(rows, columns)
    features = backend.xp.stack(list(table.values()))
    # The prior's intercept gives a typical pair the sample's odds, even if one kind is missing.
    odds = (n_appeared + 0.5) / (len(appeared) - n_appeared + 0.5)
    prior = np.array([_PRIOR.get(name, 0.0) for name in table])
    prior[0] = np.log(odds) - float((backend.asarray(prior) @ features).sum()) / max(len(rows), 1)
    weights = prior
    if 0 < n_appeared < len(appeared):
        likelihood = regression.logistic(appeared.astype(float))
        weights = regression.fit(features, likelihood, prior, _RIDGE)
    weights[0] += np.log((totals[0] + 0.5) / (totals[1] + 0.5) / odds)  # Undo the sampling.
    return dict(zip(table, weights.tolist(), strict=True))
