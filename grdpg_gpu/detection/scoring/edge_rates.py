"""A p-value for each new edge, under a model of the rate at which unseen pairs connect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from grdpg_gpu.backends.graphs import entries_of
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.detection.scoring.factors import Factors
from grdpg_gpu.detection.state.contacts import pair_keys, positions_in
from grdpg_gpu.graph.pair_set import PairSet

# fmt: off
MIXTURE = np.array([
    0.60,  # the score in the embedding
    0.10,  # the same, tilted towards the targets that are in demand
    0.08,  # a popular target
    0.05,  # one that was popular lately
    0.02,  # a known host that nobody has contacted
    0.05,  # one that others contact in this batch
    0.01,  # a host never seen
    0.05,  # the same, for a source that has often been a target's first
    0.20,  # a reply
])
# fmt: on
"""The weights of a rate's terms, before any edge is held out."""
POPULARITY = np.array([0, 0, 1.0, 0, 0, 0, 0, 0, 0])

EXACT_TERMS = 1 << 28
"""Sums over targets are exact while the known pairs times the targets are no more than this."""
_FEWEST_LANDMARKS, _LANDMARKS_PER_DIMENSION = 192, 32
_UNSEEN_CHOICE = 0.03  # How often an intruder picks a host that was never seen.
_PRIOR_EDGES = 10.0  # How many held-out edges the starting mixture is worth.
_TIE = 1e-5


@dataclass(frozen=True, eq=False)
class EdgeRates:
    """How fast each pair that is not yet known connects.

    λ_ij = max(xᵢᵀyⱼ, 0)·Σ w·tiltⱼ + activityᵢ·Σ w·appealⱼ + w·[j contacted i]

    All hosts that were never seen count as one target. They share the last row and column.
    """

    backend: Backend
    known: PairSet
    ages: Array
    """Of each known pair, in periods."""
    n_periods: int
    directed: bool
    bipartite: bool
    factors: Factors
    gained: Array | None
    """Each target's new edges in the batch, if a batch is so long that these matter."""
    plain: bool
    """Whether edges are ordered by their rates alone, and take their targets in turn."""
    seed: int

    @cached_property
    def degrees(self) -> tuple[Array, Array]:
        into = self.backend.graphs.group_sums(self.known.columns, None, self.known.shape[1])
        return self.backend.xp.diff(self.known.offsets).astype(np.float64), into

    @cached_property
    def activity(self) -> Array:
        return (self.degrees[0] + 0.5).astype(np.float32)

    @cached_property
    def present(self) -> Array:
        """Marks the targets that exist. If no host is both, a source is not one."""
        sends, present = (degrees > 0 for degrees in self.degrees)
        if self.directed and (sends & present).any():
            present = sends | present
        return present if self.gained is None else present | (self.gained > 1)

    @cached_property
    def appeals(self) -> Array:
        """(4, targets): popular, popular lately, never contacted, and popular in this batch."""
        xp, into = self.backend.xp, self.degrees[1]
        sample = xp.sort(self.ages[:: len(self.ages) // 1000 + 1])
        memory = max(float(sample[len(sample) // 10]), 1e-3) if len(sample) else 1.0
        weights = xp.exp(self.ages / -memory)  # The latest tenth of the pairs count most.
        lately = self.backend.graphs.group_sums(self.known.columns, weights, len(into))
        gained = 0 * into if self.gained is None else self.gained
        appeals = xp.stack([into + 0.5, lately, xp.ones(len(into)), gained]) * self.present
        appeals /= xp.maximum(appeals.sum(axis=1, keepdims=True), 1e-300)
        appeals[2] *= into == 0
        return appeals

    @cached_property
    def tilts(self) -> Array:
        """(2, targets): 1, and how much more in demand each target is than it was."""
        xp, demand = self.backend.xp, self.appeals[1 if self.gained is None else 3]
        return xp.stack([self.present, demand / xp.maximum(self.appeals[0], 1e-300)])

    @cached_property
    def _by_target(self) -> Array:
        """The tilts and the appeals as points, so that an edge finds all six in one place."""
        return self.backend.asarray(self.backend.xp.vstack([self.tilts, self.appeals]).T)

    @cached_property
    def discoveries(self) -> Array:
        """To how many targets each source was the first, after the first period."""
        xp, columns = self.backend.xp, self.known.columns
        oldest = xp.zeros(self.known.shape[1], np.float32)
        xp.maximum.at(oldest, columns, self.ages)
        first = (self.ages == oldest[columns]) & (self.ages <= self.n_periods - 1)
        sources = self.known.keys[first] >> 32
        return self.backend.graphs.group_sums(sources, None, self.known.shape[0])

    @cached_property
    def intruders_choice(self) -> Array:
        """The chance of each known target: half by popularity, and half blindly."""
        return (self.appeals[0] + self.present / max(int(self.present.sum()), 1)) / 2

    @cached_property
    def landmarks(self) -> tuple[Array, Array]:
        """Targets to sum over, and how many each stands for: all, or a sample by popularity."""
        backend, present = self.backend, self.backend.xp.flatnonzero(self.present)
        fewest = max(_FEWEST_LANDMARKS, _LANDMARKS_PER_DIMENSION * self.factors[0].shape[1])
        count = max(fewest, EXACT_TERMS // max(len(self.ages), 1))
        if len(present) <= count:
            return present, backend.xp.ones(len(present))
        chances = (count * backend.to_host(self.intruders_choice)).clip(max=1)
        order = np.random.default_rng([self.seed, 3]).permutation(len(chances))
        steps = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0)
        targets = np.sort(order[steps > 0])
        return backend.asarray(targets), backend.asarray(1 / chances[targets])

    @cached_property
    def _places(self) -> Array:
        """Each target's position among the landmarks, or −1."""
        xp, targets = self.backend.xp, self.landmarks[0]
        places = xp.full(self.known.shape[1], -1, np.int32)
        places[targets] = xp.arange(len(targets), dtype=np.int32)
        return places

    @cached_property
    def _taken_and_callers(self) -> tuple[Sparse, Sparse]:
        """For each source: the landmarks that it has contacted, and those that contacted it."""
        backend, known, targets = self.backend, self.known, self.landmarks[0]
        callers = targets if self.directed else targets[:0]
        owners, entries = entries_of(backend.xp, known.offsets, callers)
        called = known.columns[entries].astype(np.int64)
        reverse = PairSet.of(backend, called, callers[owners], known.shape)
        return known.within(targets), reverse.within(targets)

    def _cells(self, matrix: Sparse, rows: Array) -> tuple[Array, Array]:
        owners, entries = entries_of(self.backend.xp, matrix.offsets, rows)
        return owners, matrix.columns[entries]

    def _close(self, tile: Array, rows: Array, value: float, *others: Array) -> None:
        """Fill each row's cells for its known targets, for itself, and for one of ``others``."""
        tile[self._cells(self._taken_and_callers[0], rows)] = value
        for targets in others if self.bipartite else (rows, *others):
            places = self._places[targets]
            owners = self.backend.xp.flatnonzero(places >= 0)
            tile[owners, places[owners]] = value

    def _in_tiles(self, function: Callable[[slice], Array], n_rows: int, width: int) -> Array:
        height = max(1, self.backend.batch_size // max(width, 1))
        first, *rest = (slice(at, at + height) for at in range(0, n_rows, height))
        tiles = [function(first)]  # This one fills the caches that the threads then share.
        return self.backend.xp.concatenate([*tiles, *self.backend.map(function, rest)], axis=-1)

    def _clipped(self, hosts: Array, side: int) -> Array:
        return self.backend.xp.minimum(hosts, self.known.shape[side] - 1).astype(np.int64)

    def terms(self, rows: Array, columns: Array) -> Array:
        """(9, edges): what each weight multiplies in the rates of these new edges."""
        backend, xp = self.backend, self.backend.xp
        rows, columns = self._clipped(rows, 0), self._clipped(columns, 1)
        by_target = self._by_target.take(columns, 0).T
        tilts, appeals = by_target[:2], by_target[2:]
        if self.gained is not None:  # An edge must not explain itself.
            others = 1 - 1 / xp.maximum(self.gained[columns], 1)
            tilts[-1] *= others
            appeals[-1] *= others
        scores = xp.maximum(backend.graphs.batch_scores(*self.factors, rows, columns), 0)
        activity, unseen = self.activity[rows], tilts[0] == 0
        replies = xp.zeros(len(rows), bool)
        if self.directed:
            replies = positions_in(backend, self.known.keys, pair_keys(columns, rows)) >= 0
        novelties = [activity * unseen, self.discoveries[rows] * unseen, replies & ~unseen]
        return xp.vstack([scores * tilts, activity * appeals, *novelties])

    def masses(self, sources: Array) -> Array:
        """(9, sources): each term, summed over all the targets that are open to a source."""
        xp, (targets, sizes) = self.backend.xp, self.landmarks
        sources, right = self._clipped(sources, 0), self.factors[1][targets].T
        tilts, appeals = (
            (x[:, targets] * sizes).astype(np.float32) for x in (self.tilts, self.appeals)
        )

        def sums(part: slice) -> Array:
            rows = sources[part]
            is_open = xp.ones((len(rows), len(targets)), np.float32)
            self._close(is_open, rows, 0)
            scores = xp.maximum(self.factors[0][rows] @ right, 0) * is_open
            callers, activity = self._cells(self._taken_and_callers[1], rows), self.activity[rows]
            open_callers = is_open[callers] * sizes[callers[1]]
            replies = self.backend.graphs.group_sums(callers[0], open_callers, len(rows))
            known = [tilts @ scores.T, activity * (appeals @ is_open.T)]
            return xp.vstack([*known, activity, self.discoveries[rows], replies])

        return self._in_tiles(sums, len(sources), len(targets))

    def rates(self, weights: np.ndarray, rows: Array, columns: Array) -> Array:
        """Of these new edges. Under ``POPULARITY``, a host never seen has the degree 0."""
        xp, mixture = self.backend.xp, self.backend.asarray(self._with_unseen(weights))
        found = self._in_tiles(
            lambda part: mixture @ self.terms(rows[part], columns[part]), len(rows), len(weights)
        )
        return xp.maximum(found, 1e-300)

    def _with_unseen(self, weights: np.ndarray) -> np.ndarray:
        total = len(self.ages) + 0.5 * int(self.present.sum()) + 0.5
        return weights + (np.arange(len(weights)) == 6) * self.plain * 0.5 / total

    def destination_p(
        self, weights: np.ndarray, rows: Array, columns: Array, times: Array, draws: Any
    ) -> Array:
        """The chance that a source's next new target is as odd as each of these.

        A target is odder the lower its rate is beside an intruder's chance of choosing it, so a
        popular server of another department counts. ``draws`` from 0 to 1 break ties.
        """
        backend, xp = self.backend, self.backend.xp
        # These two are long for a large graph, and do not depend on each other.
        (targets, sizes), _ = backend.map(partial(getattr, self), ["landmarks", "discoveries"])
        own, weights = self.rates(weights, rows, columns), self._with_unseen(weights)
        turns = self._turns(rows, columns, times) if self.plain else None
        sources, columns = self._clipped(rows, 0), self._clipped(columns, 1)
        choices = xp.where(self.present, self.intruders_choice, _UNSEEN_CHOICE)
        choices = xp.ones(len(choices)) if self.plain else choices
        bars, mixture = own / choices[columns], backend.asarray(weights)
        stretch, appeal, reply = (
            (weight / choices[targets]).astype(np.float32)
            for weight in (
                mixture[:2] @ self.tilts[:, targets],
                mixture[2:6] @ self.appeals[:, targets],
                mixture[8],
            )
        )
        right = self.factors[1][targets].T * stretch
        unscaled = (sizes * choices[targets]).astype(np.float32)
        limits = xp.stack([bars * (1 - _TIE), bars * (1 + _TIE)]).astype(np.float32)

        def sums(part: slice) -> Array:
            tile = self.factors[0][sources[part]] @ right
            callers = self._cells(self._taken_and_callers[1], sources[part])
            tile[callers] = xp.maximum(tile[callers], 0) + reply[callers[1]]
            self._close(tile, sources[part], -np.inf, columns[part])
            if turns is not None:
                owners, entries = entries_of(xp, turns[0].offsets, rows[part])
                gone = turns[0].values[entries] < turns[1][part][owners]
                tile[owners[gone], turns[0].columns[entries[gone]]] = -np.inf
            activity, bounds = self.activity[sources[part]], backend.asarray(limits[:, part])
            return backend.graphs.tail_sums(tile, activity, appeal, unscaled, bounds)

        below, up_to, total = self._in_tiles(sums, len(rows), len(targets)).astype(np.float64)
        unseen = mixture[6] * self.activity[sources] + mixture[7] * self.discoveries[sources]
        unseen *= self.present[columns]  # Otherwise it is the edge's own rate.
        below_too = unseen * (unseen < bars * choices[-1])
        tied = backend.asarray(draws) * (up_to - below + own)
        return xp.minimum((below + below_too + tied) / (total + unseen + own), 1)

    def _turns(self, rows: Array, columns: Array, times: Array) -> tuple[Any, Array]:
        """The order in time of these sorted edges: on the landmarks, and as a vector."""
        xp = self.backend.xp
        turns = xp.argsort(xp.argsort(times, kind="stable"))
        keys, shape = (
            pair_keys(rows, self._clipped(columns, 1)),
            (int(rows[-1]) + 1, len(self.present)),
        )
        return PairSet(self.backend, keys, shape).within(self.landmarks[0], turns), turns

    def waiting_p(
        self, weights: np.ndarray, rows: Array, columns: Array, times: Array, start: float
    ) -> Array:
        """The chance that each edge forms this soon after ``start``, given that it forms."""
        backend, xp = self.backend, self.backend.xp
        instants = xp.unique(xp.concatenate([backend.asarray([start]), times]))
        tick = xp.diff(instants).min() if len(instants) > 1 else 1.0  # Times are rounded down.
        masses = self.masses(xp.arange(self.known.shape[0])).sum(axis=1)
        total = backend.asarray(self._with_unseen(weights)) @ masses
        expected = self.rates(weights, rows, columns) * len(rows) / total
        waited = (times - instants[0] + tick / 2) / (instants[-1] - instants[0] + tick)
        return xp.expm1(-expected * waited) / xp.expm1(-expected)


def fit_mixture(backend: Backend, terms: Array, masses: Array) -> np.ndarray:
    """The weights that best explain which targets held-out edges went to."""
    xp = backend.xp
    weights = start = backend.asarray(MIXTURE)
    typical = masses.mean(axis=1) / (start @ masses).mean()
    for _ in range(100):  # Each step raises the likelihood, as in EM.
        found = weights * (terms / (weights @ terms)).sum(axis=1) + _PRIOR_EDGES * start * typical
        offered = (masses / (weights @ masses)).sum(axis=1) + _PRIOR_EDGES * typical
        weights = xp.where(offered > 0, found / xp.where(offered > 0, offered, 1.0), start)
        weights /= weights.sum()
    return backend.to_host(weights)
