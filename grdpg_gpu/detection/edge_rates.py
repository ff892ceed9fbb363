"""A p-value for each new edge, under a model of the rate at which unseen pairs connect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from grdpg_gpu.backends.graphs import among, entries_of
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.history import History
from grdpg_gpu.graph.pair_set import PairSet

EXACT_TERMS = 1 << 27
"""Sums over targets are exact while the new edges times the targets are no more than this."""
_FEWEST_LANDMARKS = 2048
_MOST_FITTED = 50_000  # edges, for seven weights
_TIE = 1e-5
_MIXTURE = (0.7, 0.1, 0.08, 0.05, 0.02, 0.05, 0.2)
_PLAIN = (0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0)
_PRIOR_EDGES = 10.0  # How many held-out edges the starting mixture is worth.


@dataclass(frozen=True, eq=False)
class EdgeRates:
    """How fast each pair that ``history`` lacks connects, in the window that follows it.

    λ_ij = max(xᵢᵀyⱼ, 0)·Σ w·tiltⱼ + activityᵢ·Σ w·appealⱼ + w·[j contacted i]

    What other sources do in the window counts, as far as held-out edges show that it helps.
    All arrays but the weights are on the backend.
    """

    history: History
    weights: np.ndarray
    """Of the two tilts, the four appeals and a reply."""
    factors: tuple[Array, Array] | None
    present: Array
    """Marks the targets that exist."""
    gained: Array
    """Each target's new edges in the window."""
    replies: PairSet

    @classmethod
    def of(cls, history: History, whole: History, n_components: int | None) -> "EdgeRates":
        """``whole`` runs to the end of the window. Without a dimension, popularity is all."""
        backend = history.backend
        replies = backend.xp.zeros(0, np.int64)
        if n_components and whole.origin.directed:
            replies = whole.replies.keys[~among(backend.xp, history.taken.keys, whole.replies.keys)]
        return cls(
            history,
            np.array(_MIXTURE if n_components else _PLAIN),
            history.embedded(n_components)[:2] if n_components else None,
            whole.seen[1] & whole.roles[1],
            whole.degrees(1) - history.degrees(1),
            PairSet(backend, replies, history.shape),
        )

    @cached_property
    def activity(self) -> Array:
        return self.history.degrees(0) + 0.5

    @cached_property
    def appeals(self) -> Array:
        """(4, targets), each row summing to 1: popular, popular lately, unseen, and popular now."""
        xp, degrees = self.history.backend.xp, self.history.degrees(1)
        kinds = [degrees + 0.5, self.history.degrees(1, 0.1), degrees == 0, self.gained]
        appeals = xp.stack(kinds) * self.present
        return appeals / xp.maximum(appeals.sum(axis=1, keepdims=True), 1e-300)

    @cached_property
    def tilts(self) -> Array:
        """(2, targets): 1, and how much more popular each target is now than it was."""
        xp = self.history.backend.xp
        return xp.stack([self.present, self.appeals[3] / xp.maximum(self.appeals[0], 1e-300)])

    def fitted(self, new: History) -> "EdgeRates":
        """Choose the mixture that best explains which targets these later edges went to."""
        backend, xp = self.history.backend, self.history.backend.xp
        rows, columns = (ends[:: -(-len(ends) // _MOST_FITTED)] for ends in new.arcs[:2])
        sources, owners = xp.unique(rows, return_inverse=True)
        terms, masses = self._terms(rows, columns), self._masses(sources)[:, owners]
        weights = start = backend.asarray(self.weights)
        typical = masses.mean(axis=1) / (start @ masses).mean()
        for _ in range(100):  # Each step raises the likelihood, as in EM.
            found = (
                weights * (terms / (weights @ terms)).sum(axis=1) + _PRIOR_EDGES * start * typical
            )
            offered = (masses / (weights @ masses)).sum(axis=1) + _PRIOR_EDGES * typical
            weights = xp.where(offered > 0, found / xp.where(offered > 0, offered, 1.0), start)
            weights /= weights.sum()
        return replace(self, weights=backend.to_host(weights))

    def at(self, rows: Array, columns: Array) -> Array:
        """The rates of some of the window's new edges."""
        return self.history.backend.asarray(self.weights) @ self._terms(rows, columns)

    def totals(self, sources: Array) -> Array:
        """The rates of each source's unseen targets, summed."""
        return self.history.backend.asarray(self.weights) @ self._masses(sources)

    def _terms(self, rows: Array, columns: Array) -> Array:
        backend, xp = self.history.backend, self.history.backend.xp
        tilts, appeals = self.tilts[:, columns], self.appeals[:, columns]
        others = 1 - 1 / self.gained[columns]  # An edge must not explain itself.
        tilts[-1] *= others
        appeals[-1] *= others
        scores = xp.zeros(len(rows))
        if self.factors and len(rows):
            ends = map(backend.asarray, (rows, columns))
            scores = xp.maximum(backend.pair_scores(*self.factors, *ends), 0)
        return xp.vstack(
            [scores * tilts, self.activity[rows] * appeals, self.replies.holds(rows, columns)]
        )

    def _masses(self, sources: Array) -> Array:
        """Each term of the mixture, summed over each source's unseen targets."""
        backend, xp, taken = self.history.backend, self.history.backend.xp, self.history.taken
        unseen = self.appeals.sum(axis=1)[:, None] - taken.row_sums(sources, self.appeals)
        replies = self.replies.row_sums(sources, self.present.astype(float)[None])
        simple = xp.vstack([self.activity[sources] * xp.maximum(unseen, 0), replies])
        if self.factors is None:
            return xp.vstack([xp.zeros((2, len(sources))), simple])
        targets, sizes = self._landmarks(len(sources))
        left, right = self.factors[0][sources], self.factors[1][targets].T
        closed = taken.within(targets)
        tilts = backend.asarray(self.tilts[:, targets] * sizes, np.float32)

        def sums(part: slice) -> Array:
            tile = xp.maximum(left[part] @ right, 0)
            owners, entries = entries_of(xp, closed.offsets, sources[part])
            tile[owners, closed.columns[entries]] = 0
            return tilts @ tile.T

        return xp.vstack([self._in_tiles(sums, len(sources), len(targets)), simple])

    def _landmarks(self, n_rows: int) -> tuple[Array, Array]:
        """Targets to sum over, and how many each stands for: all, or a sample by popularity."""
        backend, present = self.history.backend, self.history.backend.xp.flatnonzero(self.present)
        count = max(_FEWEST_LANDMARKS, EXACT_TERMS // max(n_rows, 1))
        if len(present) <= count:
            return present, backend.xp.ones(len(present))
        chances = (count * backend.to_host(self._intruders_choice())).clip(max=1)
        order = np.random.default_rng([self.history.seed, 3]).permutation(len(chances))
        steps = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0)
        targets = np.sort(order[steps > 0])
        return backend.asarray(targets), backend.asarray(1 / chances[targets])

    def _intruders_choice(self) -> Array:
        """Half by popularity, and half blindly."""
        return (self.appeals[0] + self.present / self.present.sum()) / 2

    def _in_tiles(self, function: Callable[[slice], Array], n_rows: int, width: int) -> Array:
        backend = self.history.backend
        height = max(1, backend.batch_size // width)
        parts = (slice(at, min(at + height, n_rows)) for at in range(0, n_rows, height))
        return backend.xp.concatenate(list(backend.map(function, parts)), axis=-1)

    def destination_p(self, rows: Array, columns: Array, draws: Any) -> Array:
        """The chance that a source's next new target is as odd as each of these, taken in order.

        With an embedding, a target is odder the lower its rate is beside an intruder's chance of
        choosing it, so a popular server of another department counts. Without, the lower its rate.
        """
        backend, xp = self.history.backend, self.history.backend.xp
        targets, sizes = self._landmarks(len(rows))
        scales = (
            1 / xp.maximum(self._intruders_choice(), 1e-20)
            if self.factors
            else xp.ones(self.history.shape[1])
        )
        # A target is closed to an edge if it was taken in training, or by that edge or one before.
        closed, keys = self.history.taken.within(targets), rows << 32 | columns
        order = xp.argsort(keys)
        turns = PairSet(backend, keys[order], self.history.shape).within(targets, order)
        own = self.at(rows, columns)
        bars, weights = (
            backend.asarray(own * scales[columns], np.float32),
            backend.asarray(self.weights),
        )
        activity = backend.asarray(self.activity, np.float32)
        stretch, appeal, reply = (
            backend.asarray((weight * scales)[targets], np.float32)
            for weight in (
                weights[:2] @ self.tilts,
                weights[2:6] @ self.appeals,
                weights[6] * self.present,
            )
        )
        replies = self.replies.within(targets)
        unscaled = backend.asarray(sizes / scales[targets], np.float32)
        if self.factors:
            left, right = self.factors[0], self.factors[1][targets].T * stretch

        def sums(part: slice) -> Array:
            sources = rows[part]
            shape = len(sources), len(targets)
            tile = left[sources] @ right if self.factors else xp.zeros(shape, np.float32)
            owners, entries = entries_of(xp, replies.offsets, sources)
            cells = owners, replies.columns[entries]
            tile[cells] = xp.maximum(tile[cells], 0) + reply[cells[1]]
            owners, entries = entries_of(xp, closed.offsets, sources)
            tile[owners, closed.columns[entries]] = -np.inf
            owners, entries = entries_of(xp, turns.offsets, sources)
            gone = turns.values[entries] <= owners + part.start  # type: ignore[index]
            tile[owners[gone], turns.columns[entries[gone]]] = -np.inf
            limits = xp.stack([bars[part] * factor for factor in (1 - _TIE, 1 + _TIE)])
            return backend.graphs.tail_sums(tile, activity[sources], appeal, unscaled, limits)

        below, up_to, total = self._in_tiles(sums, len(rows), len(targets)).astype(np.float64)
        return xp.minimum(
            (below + backend.asarray(draws) * (up_to - below + own)) / (total + own), 1
        )

    def waiting_p(
        self, rows: Array, columns: Array, times: Array, span: tuple[float, float]
    ) -> Array:
        """The chance that each edge forms this soon, given that it forms within the span."""
        backend, xp = self.history.backend, self.history.backend.xp
        instants = xp.unique(xp.concatenate([times, backend.asarray(span)]))
        tick = xp.diff(instants).min() if len(instants) > 1 else 1.0  # Times are rounded down.
        total = self.totals(xp.arange(self.history.shape[0])).sum()
        expected = self.at(rows, columns) * len(rows) / total
        waited = (times - span[0] + tick / 2) / (span[1] - span[0] + tick)
        return xp.expm1(-expected * waited) / xp.expm1(-expected)
