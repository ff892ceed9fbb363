"""Chebyshev subspace iteration on a wide block: few passes over the matrix, and few waits.

The block is wider than the number of pairs wanted, so it holds every copy of a repeated eigenvalue
that is needed. Each round applies one polynomial, and waits once, for a Rayleigh–Ritz solve. Where
the spectrum is flat or of low rank, it stops early, and its vectors are a start for Lanczos.

A value's *size* is its distance from ``origin``: the wanted values are those of the greatest size.
"""

import math
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.solvers.eigen.correction import CorrectedBlock
from grdpg_gpu.solvers.eigen.problem import (
    ZERO_RESIDUAL,
    Eigenpairs,
    Eigenproblem,
    measure_residuals,
)
from grdpg_gpu.solvers.eigen.ritz import growth_to_surface, log_chebyshev
from grdpg_gpu.solvers.operators import Operator, SolverState, block_operator

# These shape the speed, never the answer. They were set on the tuning graphs of ``bench passes``.
_NOISE_EDGE = 1.8  # times the size of a random vector; a semicircle ends at 2
_RAISED_CUT = 0.2  # of the way from the smallest size in the block to the last one wanted
_FIRST_GROWTH = 6.5  # Logarithms of how far the strongest direction may grow against the rest …
_MOST_GROWTH = 14.0  # … which float32 can still resolve.
_SHORT_DEGREE = 7  # Early cuts are too low, so a degree is at most this, or …
_DEGREE_SHARE = 0.7  # … this share of the steps so far.
_AIM = 0.8  # of the residual that would end the run
_MOST_STEPS_LEFT = 200  # More means a flat spectrum, where Lanczos does better.
_INVARIANT = 0.06  # With all residuals under this share, a block that looks flat is flat.
_MOST_ROUNDS = 30

_INDEPENDENT = 1e-5  # the least eigenvalue of a correlation matrix that float32 can invert


class _RitzPairs(NamedTuple):
    values: np.ndarray  # best first
    residuals: np.ndarray
    rotation: np.ndarray
    singular_sizes: np.ndarray  # of (M − origin) X, falling: each is under an eigenvalue's size
    independence: float  # of the vectors before the rotation


def block_width(count: int) -> int:
    """Half as many again as are wanted, in whole passes; for a few, half a pass."""
    return 16 if count <= 12 else 32 * math.ceil(1.5 * count / 32)


def subspace_iteration(
    operator: Operator, problem: Eigenproblem, dtype: type, state: SolverState, start: Array | None
) -> Eigenpairs | Array | None:
    """Return the converged pairs, or else vectors to go on from: ``start``, if none are better."""
    space, width = operator.space, block_width(problem.count)
    # One end of an indefinite spectrum would need a close bound on the other.
    if (problem.order != "magnitude" and operator.bounds[0] < 0) or 4 * width > space.n:
        return start
    if (products := block_operator(operator, width, dtype)) is None:
        return start
    block = CorrectedBlock(space, products, width, dtype, state)
    block.start(start)
    return _Iteration(operator, block, problem, state).run()


class _Iteration:
    def __init__(
        self, operator: Operator, block: CorrectedBlock, problem: Eigenproblem, state: SolverState
    ) -> None:
        self._space, self._block, self._problem = operator.space, block, problem
        self._operator, self._state = operator, state
        self._origin = origin = operator.bounds[1] if problem.order == "smallest" else 0.0
        self._one_sided = operator.bounds[0] >= 0
        self._largest_size = max(abs(end - origin) for end in operator.bounds)
        self._filters: list[tuple[int, float]] = []  # each one's degree and cut

    def run(self) -> Eigenpairs | Array | None:
        block, problem, state = self._block, self._problem, self._state
        for n_rounds in range(1, _MOST_ROUNDS + 1):
            gram = self._space.inner_on_host(block.stacked, block.stacked)
            if not np.isfinite(gram).all() or (n_rounds == 1 and _is_low_rank(gram)):
                return None
            comm = self._space.comm
            ritz = comm.broadcast(None if comm.rank else self._rayleigh_ritz(gram))
            if ritz.independence < _INDEPENDENT and n_rounds < _MOST_ROUNDS:
                block.rotate(ritz.rotation, ritz.values)
                block.restart()
                continue
            state.norm = max(state.norm, float(abs(ritz.values).max()))
            count = problem.count_among(ritz.values)
            cut = self._cut(ritz, count)
            steps_left = self._steps_left(ritz, count, cut)
            if steps_left == 0 and ritz.independence >= _INDEPENDENT:
                return self._verified(ritz, count)
            if n_rounds == _MOST_ROUNDS or self._lanczos_is_better(ritz, steps_left):
                break
            state.report(state.n_steps / (state.n_steps + min(steps_left, _MOST_STEPS_LEFT)))
            self._filter(ritz, max(2, int(min(steps_left, self._safe_degree(ritz, cut)))), cut)
        return self._expand(ritz, len(ritz.values))

    def _verified(self, ritz: _RitzPairs, count: int) -> Eigenpairs | Array:
        """The residuals that are carried from round to round drift, so they are measured afresh."""
        vectors, width, state = self._expand(ritz, count), len(ritz.values), self._state
        values, residuals = measure_residuals(self._operator, vectors, vectors[:0], width, state)
        pairs = Eigenpairs(values, vectors, residuals, float(ritz.values[count]), width)
        return vectors if self._problem.unconverged(pairs, state.norm).any() else pairs

    def _rayleigh_ritz(self, gram: np.ndarray) -> _RitzPairs:
        shifts = self._block.shifts
        width = len(shifts)
        overlaps, mixed = gram[:width, :width], gram[:width, width:]
        lengths = np.sqrt(overlaps.diagonal()).clip(1e-300)
        shares, axes = np.linalg.eigh(overlaps / lengths / lengths[:, None])
        whitening = axes / np.sqrt(shares.clip(_INDEPENDENT / 10)) / lengths[:, None]
        projection = whitening.T @ (overlaps * shifts + mixed) @ whitening
        values, axes = np.linalg.eigh((projection + projection.T) / 2)
        order = self._problem.sort(values)
        values, rotation = values[order], whitening @ axes[:, order]
        turn = self._block.turn(rotation, values)
        outside = turn.T @ gram @ turn
        squares = np.linalg.eigvalsh(outside + np.diag((values - self._origin) ** 2))
        residuals, sizes = (np.sqrt(part.clip(1e-300)) for part in (outside.diagonal(), squares))
        return _RitzPairs(values, residuals, rotation, sizes[::-1], float(shares[0]))

    def _cut(self, ritz: _RitzPairs, count: int) -> float:
        """The size under which the next polynomial damps.

        The block's smallest size is too low, since its last vectors never converge.
        """
        smallest = float(ritz.singular_sizes[-1])
        if self._filters or self._origin:
            last_wanted = float(ritz.singular_sizes[min(count, self._problem.count - 1)])
            return smallest + _RAISED_CUT * (last_wanted - smallest)
        return max(smallest, min(_NOISE_EDGE * smallest, 0.95 * self._largest_size))

    def _angle(self, size: np.ndarray | float, cut: float) -> np.ndarray:
        """The logarithm of a value's growth in one step, against those under the cut."""
        ratio = np.maximum(size / cut, 1 + 1e-12)
        return np.arccosh(2 * ratio - 1 if self._one_sided else ratio)

    def _steps_left(self, ritz: _RitzPairs, count: int, cut: float) -> float:
        """Estimate them; 0 if the pairs have converged and no other can overtake them."""
        problem, norm, filled = self._problem, self._state.norm, count == self._problem.count
        sizes = abs(ritz.values - self._origin)
        reaches = np.hypot(sizes, ritz.residuals)
        # A vector whose residual takes it as far as the last one wanted may hide a better one.
        bar = sizes[count - 1] if filled else problem.sought
        margin = min(2 * problem.tol, problem.widest_tie) * (
            abs(ritz.values[count - 1]) if filled else bar
        )
        needed = (np.arange(len(sizes)) < count) | (reaches >= bar - margin)
        targets = problem.margin * problem.targets(ritz.values, norm)
        shortfalls = ritz.residuals / targets.clip(problem.margin * ZERO_RESIDUAL * norm or 1e-300)
        steps = np.arccosh(np.maximum(shortfalls / _AIM, 1)) / self._angle(reaches, cut)
        steps = np.where(ritz.residuals > targets, np.floor(steps) + 1, 0)
        most = float(steps[needed].max(initial=0))
        return most if filled else max(most, min(steps[count], self._steps_to_surface(ritz)))

    def _steps_to_surface(self, ritz: _RitzPairs) -> float:
        """Until an eigenvalue at the floor would have grown out of those that the block leaves."""
        sought, rest = self._problem.sought, float(ritz.singular_sizes[-1])
        if sought <= rest:
            return math.inf
        grown = sum(
            log_chebyshev(degree, self._angle(sought, cut))
            - log_chebyshev(degree, self._angle(rest, cut))
            for degree, cut in self._filters
        )
        missing = growth_to_surface(sought / rest, self._space.n // len(ritz.values)) - grown
        return math.ceil((missing + math.log(2)) / self._angle(sought, rest)) if missing > 0 else 0

    def _lanczos_is_better(self, ritz: _RitzPairs, steps_left: float) -> bool:
        problem, sizes = self._problem, ritz.singular_sizes
        if not self._filters:
            return False
        weakest = max(sizes[problem.count - 1], problem.sought)
        if problem.tol * weakest < 5 * np.finfo(self._block.stacked.dtype).eps * sizes[0]:
            return True
        # Until each outlier has had time to come out of the noise, every spectrum looks flat.
        has_looked = self._state.n_steps >= 2 * math.log(self._space.n)
        is_invariant = ritz.residuals.max() < _INVARIANT * sizes[-1]
        return steps_left > _MOST_STEPS_LEFT and (has_looked or is_invariant)

    def _safe_degree(self, ritz: _RitzPairs, cut: float) -> float:
        """The highest that does not leave the weakest direction in the strongest one's rounding."""
        n, strongest = self._space.n, float(ritz.singular_sizes[0])
        if self._filters:
            growth = min(8 - math.log(ritz.residuals[0] / strongest), _MOST_GROWTH)
        else:  # The strongest may yet be hidden, with a share of 1/√n in each vector.
            growth = math.log(n) / 2 + _FIRST_GROWTH
            strongest *= math.sqrt(n / len(ritz.values))
        strongest = self._largest_size if self._origin else min(strongest, self._largest_size)
        grounded = max(_SHORT_DEGREE, _DEGREE_SHARE * self._state.n_steps)
        return min(growth / float(self._angle(strongest, cut)), grounded)

    def _filter(self, ritz: _RitzPairs, degree: int, cut: float) -> None:
        offsets = ritz.values - self._origin
        signs = self._problem.side if self._one_sided else np.where(offsets < 0, -1, 1)
        self._block.rotate(ritz.rotation, self._origin + signs * np.maximum(abs(offsets), cut))
        if self._one_sided:
            self._block.filter(degree, self._origin + self._problem.side * cut / 2, cut / 2)
        else:
            self._block.filter(degree, 0, cut)
        self._filters.append((degree, cut))

    def _expand(self, ritz: _RitzPairs, count: int) -> Array:
        vectors = self._space.empty(count, self._block.stacked.dtype)
        self._space.backend.combine(ritz.rotation[:, :count], self._block.vectors, vectors)
        return vectors


def _is_low_rank(gram: np.ndarray) -> bool:
    """Whether the products of the random vectors are dependent."""
    first = len(gram) // 2 + 1
    images = gram[first:, first:]
    lengths = np.sqrt(images.diagonal()).clip(1e-100)
    return bool(np.linalg.eigvalsh(images / lengths / lengths[:, None])[0] < _INDEPENDENT)
