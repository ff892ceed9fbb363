"""Thick-restart block Lanczos: one run, in one precision, from one block."""

import math
from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.protocol import Array, SolverAdvice
from grdpg_gpu.solvers.eigen.filters import Chebyshev
from grdpg_gpu.solvers.eigen.krylov import Krylov
from grdpg_gpu.solvers.eigen.problem import Eigenpairs, Eigenproblem, measure_residuals
from grdpg_gpu.solvers.eigen.ritz import Ritz, has_surfaced, is_repeated, rivals
from grdpg_gpu.solvers.operators import Operator, SolverState

MAX_STEPS = 200_000
"""Block products in one solve."""

# These shape the speed, never the answer. They gave the least work over the graphs in ``bench``.
_STEPS_BEFORE_FILTER = 15
_STEEPER_BY = 3  # A new filter discards the basis, so its degree must be this many times the last.
_EDGE_ANGLE = 1.2  # The filter takes the last wanted value to cosh of this …
_SPACING_ANGLE = 2.5  # … and spreads the values just behind it by no more than this.


def basis_size(count: int, width: int) -> int:
    """The most vectors that a run holds between restarts."""
    return max(2 * count + 3 * width, count + 8 * min(width, 4), 24)


class Lanczos:
    """Finds the wanted pairs of an operator, among those orthogonal to the pairs ``known``.

    It starts on the matrix itself. If that is slow, it sets aside the pairs that are far ahead, and
    goes on with ever steeper Chebyshev polynomials of the matrix.
    """

    def __init__(
        self,
        operator: Operator,
        problem: Eigenproblem,
        dtype: type,
        advice: SolverAdvice,
        state: SolverState,
        known: Eigenpairs | None = None,
    ) -> None:
        self._operator, self._problem, self._dtype = operator, problem, dtype
        self._advice, self._state = advice, state
        space = operator.space
        self._known = known.vectors if known else space.empty(0, dtype)
        self._locked_values = known.values if known else np.empty(0)  # those, then any set aside
        capacity = min(basis_size(problem.count, advice.width), space.n - len(self._known))
        self._basis = Krylov(space, capacity, advice.width, dtype, self._known, state.keys)
        self._eps = float(np.finfo(dtype).eps)
        self._filter, self._scratch = Chebyshev(), None
        self._caution = 1.0  # by how much estimated residuals have fallen short of measured ones
        self._n_steps = 0
        self._polished_at = 0  # the steps taken by the last attempt
        self._restarts: list[int] = []  # the steps taken by then
        self._trail: list[tuple[int, float]] = []  # steps and excess at this filter's restarts
        self._best_left: dict[int, float] = {}  # the best key seen at each place in the order
        self._n_seen = 0  # the most values that have stood clear above a floor
        self._far = math.inf  # the lowest key of all

    def run(self, guesses: Array | None = None) -> Eigenpairs:
        """Iterate until the pairs converge or can improve no more: their residuals say which."""
        basis, state = self._basis, self._state
        basis.start(guesses)
        basis.slack = self._slack(0.3)
        n_unchecked = 0
        while True:
            basis.grow(self._apply)
            n_unchecked -= 1
            complete = basis.width == 0
            too_few = basis.size <= self._problem.count and self._problem.floor is None
            due = complete or basis.is_full or not (too_few or n_unchecked > 0)
            if basis.coupling is None or not due:
                continue
            ritz = self._ritz()
            count = self._problem.count_among(ritz.values)
            excess = self._excess(ritz, count)
            exhausted = complete or state.n_steps >= MAX_STEPS
            n_passes = self._polishing_passes(ritz, count, excess) if basis.is_full else 0
            if excess <= 1 or exhausted or n_passes:
                pairs, final = self._finish(ritz, count, n_passes)
                if final or exhausted:
                    return pairs
            remaining = math.log(min(max(excess, 1), 1 / self._problem.tol))
            state.report(1 + remaining / math.log(self._problem.tol))
            # The projected problem can cost more than a step, and residuals seldom fall faster.
            n_unchecked = int(remaining / math.log(7))
            sizes = abs(ritz.images)
            basis.slack = self._slack(float(sizes[: count or 1].min() / (sizes.max() or 1)))
            if basis.is_full:
                self._trail.append((self._n_steps, excess))
                self._restart(ritz, count)

    def _apply(self, x: Array, out: Array) -> None:
        self._filter.apply(self._operator, x, out, self._scratch, self._basis.locked)
        self._n_steps += self._filter.degree
        self._state.count(self._filter.degree, len(x), x.itemsize)

    def _slack(self, share: float) -> float:
        """The loss of orthogonality that is harmless to an eigenvalue of this share of the norm."""
        harmless = 0.15 * self._problem.tol * share / math.sqrt(1 + len(self._trail) / 4)
        return min(harmless, 1e3 * self._eps)

    def _ritz(self) -> Ritz:
        images, coordinates, residuals = self._basis.ritz()
        values, degree = self._filter.undo(images), self._filter.degree
        norm = self._state.norm = max(self._state.norm, -float(values[0]), float(values[-1]))
        outward = np.sign(images) if self._problem.order == "magnitude" else self._problem.side
        ascending = Ritz(
            values,
            abs(self._filter.undo(images + outward * residuals) - values),
            residuals * self._filter.residual_per_residual(images) * self._caution,
            residuals <= self._eps * (norm if degree == 1 else degree * abs(images).max()),
            images,
            coordinates,
        )
        order = self._problem.sort(values)
        return Ritz(*(part[..., order] for part in ascending))

    def _excess(self, ritz: Ritz, count: int) -> float:
        """Return the worst ratio of a residual to its target, which is 1 or less when done."""
        problem, keys = self._problem, self._problem.keys(ritz.values)
        targets = problem.margin * problem.targets(ritz.values, self._state.norm)
        excess = np.where(ritz.at_limit, 0, ritz.residuals / targets.clip(1e-300))
        worst, filled = float(excess[:count].max(initial=0)), count == problem.count
        n_seen = self._count_seen(keys)
        if count == len(keys):
            return worst if filled else max(worst, 2.0)
        others = rivals(problem, ritz.values, count, young=not self._trail)
        bar = keys[count - 1] + problem.tol * abs(keys[count - 1]) if filled else problem.sought
        overtaking = ritz.errors[others] / (bar - keys[others]).clip(1e-300)
        worst = max(worst, np.minimum(excess[others], overtaking).max(initial=0))
        if not filled and count < n_seen:  # A new basis has yet to regain them.
            return max(worst, 2.0)
        if not filled and not self._has_looked(ritz, count):
            worst = max(worst, min(excess[others].max(), 2.0))
        return worst

    def _count_seen(self, keys: np.ndarray) -> int:
        """How many eigenvalues above the floor the run has shown to exist."""
        if (floor := self._problem.floor) is not None:
            clear = floor + self._problem.tol * abs(floor) / 4 + 100 * self._eps * self._state.norm
            self._n_seen = max(self._n_seen, int((keys > clear).sum()))
        return self._n_seen

    def _has_looked(self, ritz: Ritz, count: int) -> bool:
        """Whether an eigenvalue at the sought key would by now be among the first ``count``."""
        problem, key = self._problem, float(self._problem.keys(ritz.values[count]))
        key = self._best_left[count] = max(key, self._best_left.get(count, key))
        center, radius = problem.interval(problem.side * key, self._far_end(ritz))
        cycles = np.diff([1 + count // self._advice.width, *self._restarts, self._n_steps])
        efficiency = 1 if self._filter.degree == 1 else 0.7
        distance = abs(problem.side * problem.sought - center) / max(radius, 1e-300)
        return has_surfaced(distance, efficiency * cycles, self._operator.space.n)

    def _far_end(self, ritz: Ritz) -> float:
        """Estimate the unwanted end of the spectrum, for an order that wants one end."""
        side = self._problem.side
        if self._filter.degree == 1 or side * ritz.images[-1] < -1:
            reached = side * ritz.values[-1] - ritz.errors[-1]
            self._far = min(self._far, reached - 0.02 * abs(ritz.values[0] - ritz.values[-1]))
        return float(np.clip(side * self._far, *self._operator.bounds))

    def _polishing_passes(self, ritz: Ritz, count: int, excess: float) -> int:
        """How often to filter the Ritz vectors, if that will finish sooner than more steps.

        A filter spreads out eigenvalues that are far closer than the tolerance, as on a long path,
        and Lanczos would go on to tell them apart. The vectors lack only a little more damping.
        """
        weakest = abs(ritz.images[:count]).min(initial=math.inf)
        if self._filter.degree < 20 or not (1.3 < weakest < math.inf and 1 < excess < math.inf):
            return 0
        n_passes = 1 + math.ceil(math.log(excess) / math.log(weakest))
        cost = n_passes * self._filter.degree * math.ceil(count / self._advice.width)
        if cost > min(self._steps_left() / 2, self._n_steps - 2 * self._polished_at):
            return 0
        if self._excess(ritz._replace(residuals=4 * ritz.errors), count) > 1:
            return 0
        self._polished_at = self._n_steps
        return n_passes

    def _finish(self, ritz: Ritz, count: int, n_passes: int) -> tuple[Eigenpairs, bool]:
        """Return the pairs, and whether more steps would be in vain."""
        basis, norm, width = self._basis, self._state.norm, self._advice.width
        aside = basis.locked[len(self._known) :]
        vectors = self._operator.space.empty(len(aside) + count, self._dtype)
        vectors[: len(aside)] = aside
        latest = vectors[len(aside) :]
        if count:
            basis.expand(ritz.coordinates[:, :count], latest)
        for _ in range(n_passes):
            self._filter.polish(self._operator, latest, ritz.values, basis.locked, width)
            self._state.count(self._filter.degree + 1, count, vectors.itemsize)
        next_value = float(ritz.values[count]) if count < len(ritz.values) else 0.0
        values, estimates = ritz.values[:count], ritz.residuals[:count]
        if self._filter.degree == 1:  # The recurrence's own estimates hold, up to rounding.
            estimates = estimates + basis.drift * norm
            rounding = 10 * self._eps * norm * math.sqrt(1 + self._n_steps / 4)
            if (estimates + rounding <= self._problem.targets(values, norm)).all():
                return Eigenpairs(values, vectors, estimates, next_value, width), True

        values, residuals = measure_residuals(
            self._operator, vectors, self._known, width, self._state
        )
        short = (residuals > self._problem.targets(values, norm))[len(aside) :]
        hopeful = short if n_passes else short & ~ritz.at_limit[:count]
        if hopeful.any() and not n_passes:
            shortfall = (residuals[len(aside) :] / estimates.clip(1e-300))[hopeful].max()
            self._caution *= float(np.clip(shortfall, 1.3, 10))
        if ((order := self._problem.sort(values)) != np.arange(len(values))).any():
            self._operator.space.backend.combine(np.eye(len(order))[:, order], vectors, vectors)
        return Eigenpairs(
            values[order], vectors, residuals[order], next_value, width
        ), not hopeful.any()

    def _restart(self, ritz: Ritz, count: int) -> None:
        basis = self._basis
        self._state.n_restarts += 1
        self._restarts.append(self._n_steps)
        n_kept = min(
            count + max(basis.width, (basis.size - count) * 2 // 5), basis.size - basis.width
        )
        kept = np.arange(n_kept)
        if self._problem.order == "magnitude":
            # Dropping a Ritz value damps the eigenvalues near it, so hold on to both ends.
            kept[-1] = max(
                kept[-1], count + ritz.values[count:].argmin(), count + ritz.values[count:].argmax()
            )
        steeper, n_ahead = self._steeper_filter(ritz, count)
        if steeper is None:
            basis.shrink(ritz.images[kept], ritz.coordinates[:, kept])
            return
        guesses = basis.expand(ritz.coordinates[:, kept])
        basis.lock(n_ahead)
        basis.start(guesses[n_ahead:])
        self._locked_values = np.append(self._locked_values, ritz.values[:n_ahead])
        self._problem = replace(self._problem, count=self._problem.count - n_ahead)
        self._n_seen -= n_ahead
        self._best_left = {place - n_ahead: key for place, key in self._best_left.items()}
        self._filter, self._caution, self._trail = steeper, 1.0, []
        self._scratch = self._operator.space.empty(self._advice.width, self._dtype)

    def _steeper_filter(self, ritz: Ritz, count: int) -> tuple[Chebyshev | None, int]:
        """Return a filter that pays for starting again, if any, and how many pairs to set aside."""
        problem, norm, width = self._problem, self._state.norm, self._advice.width
        far, place = self._far_end(ritz), min(count, problem.count - 1)
        degree = self._affordable_degree(count)
        if degree < _STEEPER_BY * self._filter.degree:
            return None, 0
        center, reach = problem.interval(ritz.values[place], far)
        distances, target = abs(ritz.values - center), problem.targets(ritz.values[place], norm)

        def angle(outer: float, inner: float) -> float:
            return math.acosh(max(outer / max(inner, 1e-9 * outer, 1e-300), 1)) + 1e-9

        # A filter steeper than the spacing of the values only flattens what Lanczos could resolve.
        later = distances[count + (len(distances) - count) // 4 :]
        if not (distinct := later[reach - later > target]).size:
            return None, 0
        degree = min(degree, _SPACING_ANGLE / angle(reach, distinct[0]))
        # Rounding errors grow with p(λ₁) / p(λ_k), so pairs far ahead must be out of the way.
        growth = min(math.log(problem.tol / self._eps) - 0.5, 16)
        blurs = ritz.residuals[:place] + max(self._eps, 1e-12) * norm
        done = (
            ritz.residuals <= np.minimum(target / 10, problem.targets(ritz.values, norm) / 2)
        ) | ritz.at_limit
        ahead = done[:place] & ~is_repeated(ritz.values[:place], blurs, width)
        ahead &= distances[:place] > reach * math.cosh(2 / degree)
        n_ahead = int(np.append(ahead, False).argmin())
        degree = int(min(degree, growth / angle(distances[n_ahead], reach)))
        degree -= 1 - degree % 2
        if degree < _STEEPER_BY * self._filter.degree:
            return None, 0
        # Ritz values lie inside their eigenvalues, so every wanted one is outside this interval.
        center, radius = problem.interval(ritz.values[place], far, math.cosh(_EDGE_ANGLE / degree))
        locked = np.append(self._locked_values, ritz.values[:n_ahead])
        interval = max(1, int(7 / angle(abs(locked - center).max(), radius))) if len(locked) else 0
        return Chebyshev(degree, center, radius, interval), n_ahead

    def _steps_left(self) -> float:
        """Estimate them from the recent progress; 0 if there has been too little to judge by."""
        trail = self._trail
        if len(trail) < 2:
            return 0
        (before, excess_before), (now, excess) = trail[len(trail) // 2 - 1], trail[-1]
        rate = math.log(max(excess_before, 1) / max(excess, 1)) / (now - before)
        return min(math.log(max(excess, 1)) / max(rate, 1e-9), 4 * now)

    def _affordable_degree(self, count: int) -> float:
        """The highest degree that the work done gives grounds for, and the work left repays."""
        n_blocks, overhead = count / self._advice.width, self._advice.overhead
        # Until each well separated pair has come out of the noise, no progress shows.
        if self._n_steps < _STEPS_BEFORE_FILTER + 3 * n_blocks:
            return 0
        grounded = self._n_steps * min(2 + overhead, 6) / 9
        saved = self._steps_left() * (1 + overhead / self._filter.degree)
        repaid = saved / (3 * (n_blocks + 4))  # A new basis takes some n_blocks + 4 steps.
        return min(grounded, repaid, 101 if self._dtype is np.float32 else 1001)
