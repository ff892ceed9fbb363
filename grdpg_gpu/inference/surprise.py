"""A p-value for each new edge, under a model of the rate at which unseen pairs connect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends import Array, Backend
from grdpg_gpu.backends.choice import THREADED_FROM
from grdpg_gpu.inference.history import History, entries_of, on_backend

if TYPE_CHECKING:
    from scipy.sparse import csr_array

EXACT_TERMS = 1 << 27
"""Sums over targets are exact while the new edges times the targets are no more than this."""
_FEWEST_LANDMARKS = 2048
_MOST_FITTED = 50_000  # edges, for seven weights
_TIE = 1e-5
_MIXTURE = (0.7, 0.1, 0.08, 0.05, 0.02, 0.05, 0.2)
_PLAIN = (0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0)
_PRIOR_EDGES = 10.0  # How many held-out edges the starting mixture is worth.


@dataclass(frozen=True, eq=False)
class Rates:
    """How fast each pair that ``history`` lacks connects, in the window that follows it.

    λ_ij = max(xᵢᵀyⱼ, 0)·Σ w·tiltⱼ + activityᵢ·Σ w·appealⱼ + w·[j contacted i]

    What other sources do in the window counts, as far as a rehearsal finds that it helps.
    """

    history: History
    weights: np.ndarray
    """Of the two tilts, the four appeals and a reply."""
    factors: tuple[Array, Array] | None
    present: np.ndarray
    """Marks the targets that exist."""
    gained: np.ndarray
    """Each target's new edges in the window."""
    replies: "csr_array"

    @classmethod
    def of(cls, history: History, whole: History, n_components: int | None) -> "Rates":
        """``whole`` runs to the end of the window. Without a dimension, popularity is all."""
        from scipy.sparse import csr_array

        replies = csr_array(history.shape)
        if n_components and whole.origin.directed:
            replies = csr_array((np.ones(len(whole)), (whole.columns, whole.rows)), whole.shape)
            replies -= replies.multiply(history.taken)
        return cls(
            history,
            np.array(_MIXTURE if n_components else _PLAIN),
            history.embedded(n_components)[:2] if n_components else None,
            whole.seen[1] & whole.roles[1],
            whole.degrees(1) - history.degrees(1),
            replies,
        )

    @cached_property
    def activity(self) -> np.ndarray:
        return self.history.degrees(0) + 0.5

    @cached_property
    def appeals(self) -> np.ndarray:
        """(4, targets), each row summing to 1: popular, popular lately, unseen, and popular now."""
        degrees = self.history.degrees(1)
        kinds = [degrees + 0.5, self.history.degrees(1, 0.1), degrees == 0, self.gained]
        appeals = np.array(kinds) * self.present
        return appeals / appeals.sum(axis=1, keepdims=True).clip(1e-300)

    @cached_property
    def tilts(self) -> np.ndarray:
        """(2, targets): 1, and how much more popular each target is now than it was."""
        return np.array([self.present, self.appeals[3] / self.appeals[0].clip(1e-300)])

    def fitted(self, new: History) -> "Rates":
        """Choose the mixture that best explains which targets these later edges went to."""
        rows, columns = (ends[:: -(-len(ends) // _MOST_FITTED)] for ends in new.arcs[:2])
        sources, owners = np.unique(rows, return_inverse=True)
        terms, masses = self._terms(rows, columns), self.masses(sources)[:, owners]
        weights = start = self.weights
        typical = masses.mean(axis=1) / (start @ masses).mean()
        for _ in range(100):  # Each step raises the likelihood, as in EM.
            found = (
                weights * (terms / (weights @ terms)).sum(axis=1) + _PRIOR_EDGES * start * typical
            )
            offered = (masses / (weights @ masses)).sum(axis=1) + _PRIOR_EDGES * typical
            weights = np.divide(found, offered, out=start.copy(), where=offered > 0)
            weights /= weights.sum()
        return replace(self, weights=weights)

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The rates of some of the window's new edges."""
        return self.weights @ self._terms(rows, columns)

    def _terms(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        tilts, appeals = self.tilts[:, columns], self.appeals[:, columns]
        others = 1 - 1 / self.gained[columns]  # An edge must not explain itself.
        tilts[-1] *= others
        appeals[-1] *= others
        scores = self._scores(rows, columns).clip(0)
        return np.vstack(
            [scores * tilts, self.activity[rows] * appeals, self.replies[rows, columns]]
        )

    def _scores(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        backend = self.history.backend
        if self.factors is None or not len(rows):
            return np.zeros(len(rows))
        ends = (backend.asarray(end, np.int64) for end in (rows, columns))
        return backend.to_host(backend.pair_scores(*self.factors, *ends))

    def masses(self, sources: np.ndarray) -> np.ndarray:
        """Each term of the mixture, summed over each source's unseen targets."""
        backend, taken = self.history.backend, self.history.taken[sources]
        known = taken @ self.appeals.T
        simple = self.activity[sources] * (self.appeals.sum(axis=1) - known).T.clip(0)
        simple = np.vstack([simple, self.replies[sources] @ self.present.astype(float)])
        if self.factors is None:
            return np.vstack([np.zeros((2, len(sources))), simple])
        targets, sizes = self._landmarks(len(sources))
        left, right = (
            self.factors[0][backend.asarray(sources)],
            self.factors[1][backend.asarray(targets)].T,
        )
        closed = on_backend(backend, taken[:, targets])
        tilts = backend.asarray(self.tilts[:, targets] * sizes, np.float32)

        def sums(part: slice) -> Array:
            tile = backend.xp.maximum(left[part] @ right, 0)
            owners, entries = entries_of(
                backend.xp, closed.offsets, backend.xp.arange(part.start, part.stop)
            )
            tile[owners, closed.columns[entries]] = 0
            return tilts @ tile.T

        return np.vstack([self._in_tiles(sums, len(sources), len(targets)), simple])

    def _landmarks(self, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Targets to sum over, and how many each stands for: all, or a sample by popularity."""
        present = self.present
        count = max(_FEWEST_LANDMARKS, EXACT_TERMS // max(n_rows, 1))
        if present.sum() <= count:
            return np.flatnonzero(present), np.ones(present.sum())
        chances = (count * self._intruders_choice()).clip(max=1)
        order = np.random.default_rng([self.history.seed, 3]).permutation(len(chances))
        steps = np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0)
        targets = np.sort(order[steps > 0])
        return targets, 1 / chances[targets]

    def _intruders_choice(self) -> np.ndarray:
        """Half by popularity, and half blindly."""
        return (self.appeals[0] + self.present / self.present.sum()) / 2

    def _in_tiles(self, function: Callable[[slice], Array], n_rows: int, width: int) -> np.ndarray:
        backend = self.history.backend
        height = max(1, (1 << (19 if backend.name == "cpu" else 25)) // width)
        parts = (slice(at, min(at + height, n_rows)) for at in range(0, n_rows, height))
        return backend.to_host(backend.xp.concatenate(list(backend.map(function, parts)), axis=-1))

    def destination_p(self, rows: np.ndarray, columns: np.ndarray, draws: Any) -> np.ndarray:
        """The chance that a source's next new target is as odd as each of these, taken in order.

        With an embedding, a target is odder the lower its rate is beside an intruder's chance of
        choosing it, so a popular server of another department counts. Without, the lower its rate.
        """
        from scipy.sparse import csr_array

        backend, xp = self.history.backend, self.history.backend.xp
        targets, sizes = self._landmarks(len(rows))
        scales = (
            1 / self._intruders_choice().clip(1e-20)
            if self.factors
            else np.ones(self.history.shape[1])
        )
        # A target is closed to an edge if it was taken in training, or by that edge or one before.
        turns = csr_array((np.arange(len(rows)) + 2.0, (rows, columns)), self.history.shape)
        turns = (turns + self.history.taken)[:, targets]
        closed, turn_taken = on_backend(backend, turns), backend.asarray(turns.data - 2)
        own = self.at(rows, columns)
        bars, source_of = backend.asarray(own * scales[columns], np.float32), backend.asarray(rows)
        activity = backend.asarray(self.activity, np.float32)
        stretch, appeal, reply = (
            backend.asarray((weight * scales)[targets], np.float32)
            for weight in (
                self.weights[:2] @ self.tilts,
                self.weights[2:6] @ self.appeals,
                self.weights[6] * self.present,
            )
        )
        replies = on_backend(backend, self.replies[:, targets])
        unscaled = backend.asarray(sizes / scales[targets], np.float32)
        if self.factors:
            left, right = self.factors[0], self.factors[1][backend.asarray(targets)].T * stretch

        tail_sums = _tail_summer(backend, len(self.history))

        def sums(part: slice) -> Array:
            sources = source_of[part]
            shape = len(sources), len(targets)
            tile = left[sources] @ right if self.factors else xp.zeros(shape, np.float32)
            owners, entries = entries_of(xp, replies.offsets, sources)
            cells = owners, replies.columns[entries]
            tile[cells] = xp.maximum(tile[cells], 0) + reply[cells[1]]
            owners, entries = entries_of(xp, closed.offsets, sources)
            gone = turn_taken[entries] <= owners + part.start
            tile[owners[gone], closed.columns[entries[gone]]] = -np.inf
            limits = xp.stack([bars[part] * factor for factor in (1 - _TIE, 1 + _TIE)])
            return tail_sums(tile, activity[sources], appeal, unscaled, limits)

        below, up_to, total = self._in_tiles(sums, len(rows), len(targets)).astype(np.float64)
        return ((below + draws * (up_to - below + own)) / (total + own)).clip(max=1)

    def waiting_p(
        self, rows: np.ndarray, columns: np.ndarray, times: np.ndarray, span: tuple[float, float]
    ) -> np.ndarray:
        """The chance that each edge forms this soon, given that it forms within the span."""
        instants = np.unique(np.append(times, span))
        tick = np.diff(instants).min() if len(instants) > 1 else 1.0  # Times are rounded down.
        total = self.weights @ self.masses(np.arange(self.history.shape[0])).sum(axis=1)
        expected = self.at(rows, columns) * len(rows) / total
        waited = (times - span[0] + tick / 2) / (span[1] - span[0] + tick)
        return np.expm1(-expected * waited) / np.expm1(-expected)


def _tail_summer(backend: Backend, n_pairs: int) -> Callable[..., Array]:
    """The compiled ``tail_sums`` for a large log on the CPU, or else the same in arrays."""
    if backend.name == "cpu" and n_pairs >= THREADED_FROM:
        from grdpg_gpu.backends.cpu.tails import tail_sums

        return tail_sums

    def sums(tile: Array, activity: Array, appeal: Array, weights: Array, limits: Array) -> Array:
        rates = (backend.xp.maximum(tile, 0) + activity[:, None] * appeal) * (tile > -np.inf)
        under = ((rates * (rates < limit[:, None])) @ weights for limit in limits)
        return backend.xp.stack([*under, rates @ weights])

    return sums
