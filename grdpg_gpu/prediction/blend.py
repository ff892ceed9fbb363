"""The default link predictor: a logistic regression on the features of pairs."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.embedding.dimension import signal
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.held_out import are_edges, held_out, labelled_pairs
from grdpg_gpu.prediction.history import History, drawn
from grdpg_gpu.prediction.pair_features import PairFeatures
from grdpg_gpu.prediction.top_k import INNER_PRODUCTS, InnerProduct, Shortlist, edges_of, new_pairs
from grdpg_gpu.prediction.walks import heaviest, transposed
from grdpg_gpu.solvers import regression

_MOST_POSITIVES = 20_000
_MOST_SOURCES = 10_000
_MOST_SHORTLISTED_NEGATIVES = 60_000
_RANDOM_SHARE = 0.2  # How much a pair drawn at random counts, beside one of a shortlist.
_SHORTLISTED = 1 << 24  # pairs, by each kind of evidence, unless that leaves a source under k
_LEAST_EFFORT = 64
_RIDGE = 3.0
# Where the weights start, and stay when a graph is too small to say more.
_PRIOR = {"degree": 0.5, "source degree": 0.5, "target degree": 0.5, "embedding": 0.3}
_PRIOR |= {"shared neighbours": 1.0, "three-step walks": 0.3, "reverse edge": 1.0}


class _Cases(NamedTuple):
    """A case-control sample."""

    rows: Array
    columns: Array
    appeared: Array
    log_bias: float
    """How much the sampling raised the log odds."""
    share: float = 1.0


class Blend:
    """Scores a pair by the log odds that it appears while the graph grows by a quarter."""

    def __init__(self, features: PairFeatures, weights: dict[str, float], limits: Array) -> None:
        """``limits`` bound the features: a quadratic is not to be trusted beyond its data."""
        self.features, self.weights, self.limits = features, weights, limits
        self.backend, names = features.graph.backend, features.names
        self._own: list[Array] = [
            sum(weights[name] * x for name, x in own.items()) for own in features.traits
        ]
        linear, quadratic = (
            np.array([[weights[name]] for name in names]),
            np.zeros((len(names),) * 2),
        )
        for name, place in _products(features).items():
            quadratic[place] = weights[name] / 8
        self._linear = self.backend.asarray(linear, np.float32)
        self._quadratic = self.backend.asarray(quadratic, np.float32)

    @classmethod
    def fit(cls, history: History, n_components: int | None) -> Self:
        """Learn the weights by predicting the last fifth of the pairs from the rest."""
        dimension = n_components or history.dimension
        start = None if n_components else signal(history.graph, seed=history.seed)
        features_of = partial(
            PairFeatures, dimension=dimension, two_mode=history.two_mode, start=start
        )
        weights, limits = cls._learned(history, features_of)
        return cls(features_of(history), weights, limits)

    @classmethod
    def _learned(
        cls, history: History, features_of: Callable[[History], PairFeatures]
    ) -> tuple[dict[str, float], Array]:
        """Random pairs teach what is unlikely, and shortlists how to order the likeliest."""
        earlier, later = held_out(history)
        features = features_of(earlier)
        at_random = _Cases(*labelled_pairs(history, earlier, later, _MOST_POSITIVES))
        first = cls(features, *_fitted(features, [at_random]))
        shortlisted = first._shortlisted(history, earlier)
        cases = [at_random._replace(share=_RANDOM_SHARE), shortlisted]
        return _fitted(features, cases, first.weights)

    def __call__(self, rows: Array, columns: Array) -> Array:
        xp, x = self.backend.xp, self.features.of_pairs(rows, columns)
        x = xp.minimum(xp.maximum(x, self.limits[0]), self.limits[1])
        own = self.weights["intercept"] + self._own[0][rows] + self._own[1][columns]
        return own + xp.einsum("ij,ij->j", x, self._quadratic @ x + self._linear)

    def shortlist(self, graph: Graph, sources: Array, allowed: Array, k: int) -> Shortlist:
        """The best by the embedding, by short walks, by popularity, and among replies."""
        xp, size = self.backend.xp, int(np.clip(_SHORTLISTED // len(sources), k, 3 * k + 16))
        popular = self._by_appeal[allowed[self._by_appeal]][: max(k, size // 2)].astype(np.int32)
        walks, largest = self.features.walks, self.backend.graphs.largest_in_product
        last_steps, replies = self._last_steps, self._replies

        def by_popularity(part: slice) -> Array:
            return xp.tile(popular, (len(sources[part]), 1))

        def by_walks(part: slice) -> Array:
            some = sources[part]
            return largest(walks.first_steps(some), last_steps, size, edges_of(graph, some))[0]

        def by_replies(part: slice) -> Array:
            assert replies is not None
            edges, ones = edges_of(graph, sources[part]), xp.ones(len(sources[part]), np.float32)
            selves = Sparse(
                xp.arange(len(ones) + 1), sources[part].astype(np.int32), ones, edges.shape
            )
            return largest(selves, replies, size, edges)[0]

        by_embedding = self._embedding.shortlist(graph, sources, allowed, size).lists
        others = [by_popularity, by_walks] + [by_replies] * bool(replies)
        return Shortlist([*by_embedding, *others], size)

    @cached_property
    def _appeal(self) -> Array:
        """Each target's odds, from its own traits, as a share of the greatest."""
        xp, own = self.backend.xp, self._own[1][:-1]
        degree = next(iter(self.features.traits[1]))
        # The degree's own weight means little beside its products, so it is put at 1.
        own = own + (1 - self.weights[degree]) * self.features.traits[1][degree][:-1]
        return xp.exp(xp.maximum(own - own.max(), -30))

    @cached_property
    def _by_appeal(self) -> Array:
        return self.backend.xp.argsort(-self._appeal, kind="stable")

    @cached_property
    def _tilt(self) -> Array:
        """What turns an estimate of the adjacency into a rough score."""
        degrees = self.features.graph.right_degrees.astype(np.float32) + 0.5
        return self._appeal**0.5 * degrees**-0.75

    @cached_property
    def _embedding(self) -> InnerProduct:
        low_rank = self.features.low_rank
        right = low_rank.right * low_rank.widest * (self._tilt / self._tilt.max())[:, None]
        return InnerProduct(
            self.backend,
            low_rank.left,
            right,
            effort=max(_LEAST_EFFORT, INNER_PRODUCTS // len(low_rank.left)),
        )

    @cached_property
    def _last_steps(self) -> Sparse:
        return self.features.walks.last_steps(
            self._tilt if self.features.two_mode else self._appeal**0.25
        )

    @cached_property
    def _replies(self) -> Sparse | None:
        if not self.features.has_replies:
            return None
        graph = self.features.graph
        return heaviest(self.backend.xp, transposed(graph), self._appeal, graph.n_nodes)

    def _shortlisted(self, whole: History, earlier: History) -> _Cases:
        backend, xp, random = self.backend, self.backend.xp, np.random.default_rng([whole.seed, 3])
        sources = xp.flatnonzero(earlier.seen[0] & whole.roles[0])
        sources = sources[drawn(backend, random, len(sources), min(len(sources), _MOST_SOURCES))]
        allowed = earlier.seen[1] & whole.roles[1]
        shortlist = self.shortlist(earlier.graph, sources, allowed, 4)
        parts = [slice(start, start + 1000) for start in range(0, len(sources), 1000)]
        candidates = xp.concatenate(list(backend.map(partial(shortlist.candidates, xp), parts)))
        candidates, is_new = new_pairs(earlier.graph, sources, allowed, candidates)
        rows, columns = sources[is_new.nonzero()[0]], candidates[is_new].astype(np.int64)
        appeared = are_edges(whole.graph, rows, columns)
        absent = xp.flatnonzero(~appeared)
        kept, count = appeared.copy(), min(len(absent), _MOST_SHORTLISTED_NEGATIVES)
        kept[absent[drawn(backend, random, len(absent), count)]] = True
        log_bias = np.log(max(len(absent), 1) / max(count, 1))
        return _Cases(rows[kept], columns[kept], appeared[kept], log_bias)


def _products(features: PairFeatures) -> dict[str, tuple[int, int]]:
    places = combinations_with_replacement(range(features.n_interacting), 2)
    return {f"{features.names[i]} × {features.names[j]}": (i, j) for i, j in places}


def _fitted(
    features: PairFeatures, samples: list[_Cases], start: dict[str, float] | None = None
) -> tuple[dict[str, float], Array]:
    """The weights, and the range of each feature."""
    backend, xp = features.graph.backend, features.graph.backend.xp
    rows, columns, appeared = (
        xp.concatenate(part) for part in zip(*(s[:3] for s in samples), strict=True)
    )
    offsets, shares = (
        xp.concatenate([xp.full(len(sample.rows), float(sample[field])) for sample in samples])
        for field in (3, 4)
    )
    step = backend.batch_size // 16
    parts = [slice(at, at + step) for at in range(0, max(len(rows), 1), step)]
    x = xp.concatenate(
        list(backend.map(lambda part: features.of_pairs(rows[part], columns[part]), parts)), axis=1
    )
    table = {"intercept": xp.ones(len(rows), np.float32)}
    for traits, ends in zip(features.traits, (rows, columns), strict=True):
        table |= {name: table.get(name, 0) + trait[ends] for name, trait in traits.items()}
    table |= dict(zip(features.names, x, strict=True))
    table |= {name: x[i] * x[j] / 8 for name, (i, j) in _products(features).items()}
    design = xp.stack(list(table.values())).astype(np.float64)
    weights = np.array([_PRIOR.get(name, 0.0) for name in table])
    # The prior's intercept gives a typical pair the sample's odds, even if one kind is missing.
    n_appeared = int(appeared.sum())
    typical = float((backend.asarray(weights) @ design + offsets).sum()) / max(len(rows), 1)
    weights[0] = np.log((n_appeared + 0.5) / (len(rows) - n_appeared + 0.5)) - typical
    limits = xp.stack([xp.full((len(x), 1), bound, np.float32) for bound in (-np.inf, np.inf)])
    if 0 < n_appeared < len(rows):
        likelihood = regression.logistic(appeared.astype(float), offsets, shares)
        begin = None if start is None else np.array([*start.values()])
        weights = regression.fit(design, likelihood, weights, _RIDGE, begin)
        limits[0, 2:, 0], limits[1, 2:, 0] = x[2:].min(axis=1), x[2:].max(axis=1)
    return dict(zip(table, weights.tolist(), strict=True)), limits
