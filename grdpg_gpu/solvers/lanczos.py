"""Thick-restart block Lanczos: one run, in one precision, from one block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grdpg_gpu.backends import Array
from grdpg_gpu.progress import Report
from grdpg_gpu.solvers.filters import Chebyshev
from grdpg_gpu.solvers.krylov import Krylov
from grdpg_gpu.solvers.operators import Operator
from grdpg_gpu.solvers.wanted import Wanted, measure_residuals

MAX_PRODUCTS = 200_000
"""Block products in one solve: a path of 20,000 nodes takes a quarter of this for its Laplacian."""


@dataclass
class Effort:
    """What the runs of one solve share."""

    keys: Iterator[int]
    report: Report
    n_steps: int = 0  # block products
    n_products: int = 0  # vectors multiplied
    n_restarts: int = 0
    norm: float = 0.0  # the largest Ritz value in size so far


class Pairs(NamedTuple):
    values: np.ndarray
    vectors: Array
    residuals: np.ndarray
    next_value: float  # the best Ritz value left out: no further out than the next eigenvalue
    width: int  # of the block: at most this many copies of an eigenvalue are sure to be found


class _Ritz(NamedTuple):
    """The Ritz pairs, best first, in terms of M."""

    values: np.ndarray
    errors: np.ndarray  # of the values
    residuals: np.ndarray
    at_limit: np.ndarray  # whether rounding stops a pair from improving
    images: np.ndarray  # the values under the filter
    coordinates: np.ndarray


@dataclass
class Lanczos:
    """Finds the wanted pairs of an operator that are orthogonal to ``locked``."""

    operator: Operator
    wanted: Wanted
    dtype: type
    width: int
    locked: Array
    effort: Effort
    _filter: Chebyshev = field(default_factory=Chebyshev)
    _caution: float = 1.0  # by how much estimated residuals have fallen short of measured ones
    _n_steps: int = 0
    _trail: list[tuple[int, float]] = field(default_factory=list)  # steps and excess, under this filter
    _best_left: dict[int, float] = field(default_factory=dict)  # the best key seen at each place
    _far: float = math.inf  # the lowest key seen
    _cycles: list[int] = field(default_factory=list)  # the steps taken at each restart

    def run(self, guesses: Array | None = None) -> Pairs:
        """Iterate until the pairs converge or can improve no more: their residuals say which."""
        space, k = self.operator.space, self.wanted.count
        self._eps = float(np.finfo(self.dtype).eps)
        capacity = min(basis_size(k, self.width), space.n - len(self.locked))
        basis = Krylov(space, capacity, self.width, self.dtype, self.locked, self.effort.keys)
        basis.start(guesses)
        self._scratch = None
        basis.slack = self._slack(0.3)
        n_unchecked = 0
        while True:
            basis.grow(self._apply)
            n_unchecked -= 1
            complete = basis.width == 0
            too_few = basis.size <= k and not complete and self.wanted.floor is None
            if basis.coupling is None or too_few or (n_unchecked > 0 and not (basis.is_full or complete)):
                continue
            ritz = self._ritz(basis)
            count, excess = self._progress(ritz)
            basis.slack = self._slack(self._smallest_share(ritz, count))
            exhausted = complete or self.effort.n_steps >= MAX_PRODUCTS
            if excess <= 1 or exhausted:
                pairs, final = self._finish(basis, ritz, count)
                if final or exhausted:
                    return pairs
            self.effort.report(max(0.0, 1 - math.log(max(excess, 1)) / -math.log(self.wanted.tol / 10)))
            # The projected problem can cost more than a step, and residuals seldom fall faster.
            n_unchecked = int(math.log(min(max(excess, 1), 1e4), 7))
            if basis.is_full:
                self._trail.append((self._n_steps, excess))
                self._restart(basis, ritz)

    def _slack(self, share: float) -> float:
        """The loss of orthogonality that is harmless to an eigenvalue of this share of the norm."""
        return min(SLACK * self.wanted.tol * share / math.sqrt(1 + len(self._trail) / 4), 1e3 * self._eps)

    def _smallest_share(self, ritz: _Ritz, count: int) -> float:
        size = float(abs(ritz.images).max())
        return float(abs(ritz.images[: max(count, 1)]).min()) / size if size else 0.0

    def _apply(self, x: Array, out: Array) -> None:
        self._filter.apply(self.operator, x, out, self._scratch)
        self._n_steps += self._filter.degree
        self.effort.n_steps += self._filter.degree
        self.effort.n_products += self._filter.degree * len(x)

    def _ritz(self, basis: Krylov) -> _Ritz:
        images, coordinates, residuals = basis.ritz()
        values = self._filter.undo(images)
        self.effort.norm = max(self.effort.norm, float(abs(values[[0, -1]]).max()))
        degree = self._filter.degree
        size = degree * float(abs(images[[0, -1]]).max()) if degree > 1 else self.effort.norm
        outward = np.sign(images) if self.wanted.order == "magnitude" else self.wanted.side
        found = _Ritz(
            values,
            abs(self._filter.undo(images + outward * residuals) - values),
            residuals * self._filter.residual_per_residual(images) * self._caution,
            residuals <= self._eps * size,
            images,
            coordinates,
        )
        order = self.wanted.sort(values)
        return _Ritz(*(part[..., order] for part in found))

    def _progress(self, ritz: _Ritz) -> tuple[int, float]:
        """Return how many pairs are wanted, and the worst ratio of a residual to its target."""
        wanted, keys = self.wanted, self.wanted.keys(ritz.values)
        targets = wanted.margin * wanted.targets(ritz.values, self.effort.norm)
        excess = np.where(ritz.at_limit, 0, ritz.residuals / np.maximum(targets, 1e-300))
        count = wanted.count_among(ritz.values)
        worst = float(excess[:count].max(initial=0))
        if count == len(keys):
            return count, worst if count == wanted.count else max(worst, 2.0)
        rivals = [count]
        if not self._trail:
            # In a small basis, an exact copy of a repeated value can stand before a better one.
            rivals = list(range(count, len(keys)))
        elif wanted.order == "magnitude":
            # The two ends converge at their own rates, and the slower may yet overtake.
            ends = (count + int(ritz.values[count:].argmin()), count + int(ritz.values[count:].argmax()))
            rivals = [end for end in ends if count < wanted.count or ritz.values[end] * ritz.values[count - 1] < 0]
        elif count == wanted.count:
            rivals = []
        bar = keys[count - 1] + wanted.tol * abs(keys[count - 1]) if count == wanted.count else wanted.sought
        overtaking = ritz.errors[rivals] / np.maximum(bar - keys[rivals], 1e-300)
        worst = max(worst, np.minimum(excess[rivals], overtaking).max(initial=0))
        if count < wanted.count and not self._has_looked(ritz, count):
            worst = max(worst, min(excess[rivals].max(), 2.0))
        return count, worst

    def _has_looked(self, ritz: _Ritz, count: int) -> bool:
        """Whether an eigenvalue at the key that is sought would by now have passed ``values[count]``.

        Its share of a random block is about 1/√n, and grows as a Chebyshev polynomial between restarts.
        """
        key = float(self.wanted.keys(ritz.values[count]))
        key = self._best_left[count] = max(key, self._best_left.get(count, key))
        center, radius = self.wanted.interval(self.wanted.value_of(key), self._far_end(ritz))
        distance = abs(self.wanted.value_of(self.wanted.sought) - center) / max(radius, 1e-300)
        if distance <= 1:
            return False
        steps = np.diff([0, *self._cycles, self._n_steps])
        steps[0] -= 1 + count // self.width
        angles = steps.clip(0) * math.acosh(distance) * (1 if self._filter.degree == 1 else 0.7)
        growth = (np.logaddexp(angles, -angles) - math.log(2)).sum()
        return growth >= math.log(30 * math.sqrt(self.operator.space.n * distance / (distance - 1)))

    def _far_end(self, ritz: _Ritz) -> float:
        """Estimate the unwanted end of the spectrum, for an order that wants one end."""
        side = self.wanted.side
        if self._filter.degree == 1 or side * ritz.images[-1] < -1:
            reached = side * ritz.values[-1] - ritz.errors[-1]
            self._far = min(self._far, reached - 0.02 * abs(ritz.values[0] - ritz.values[-1]))
        return float(np.clip(side * self._far, *self.operator.bounds))

    def _finish(self, basis: Krylov, ritz: _Ritz, count: int) -> tuple[Pairs, bool]:
        """Return the pairs, and whether more steps would be in vain."""
        vectors = self.operator.space.empty(count, self.dtype)
        if count:
            basis.expand(ritz.coordinates[:, :count], vectors)
        next_value = float(ritz.values[count]) if count < len(ritz.values) else 0.0
        values, estimates = ritz.values[:count], ritz.residuals[:count]
        targets = self.wanted.targets(values, self.effort.norm)
        # The recurrence's own estimates hold up to rounding, which grows with the restarts.
        rounding = self.effort.norm * (basis.drift + 10 * self._eps * math.sqrt(1 + self._n_steps / 4))
        if self._filter.degree == 1 and (estimates + rounding <= targets).all():
            return Pairs(values, vectors, estimates + basis.drift * self.effort.norm, next_value, self.width), True
        values, residuals = measure_residuals(self.operator, vectors, self.locked)
        self.effort.n_products += count
        short = residuals > self.wanted.targets(values, self.effort.norm)
        hopeful = short & ~ritz.at_limit[:count]
        if hopeful.any():
            self._caution *= float(np.clip((residuals / estimates.clip(1e-300))[hopeful].max(), 1.3, 10))
        return Pairs(values, vectors, residuals, next_value, self.width), not hopeful.any()

    def _restart(self, basis: Krylov, ritz: _Ritz) -> None:
        self.effort.n_restarts += 1
        self._cycles.append(self._n_steps)
        count = self.wanted.count_among(ritz.values)
        n_kept = min(count + max(self.width, (basis.size - count) * 2 // 5), basis.size - self.width)
        kept = np.arange(n_kept)
        if self.wanted.order == "magnitude":
            # Dropping a Ritz value damps the eigenvalues near it, so hold on to both ends.
            ends = (int(ritz.values[count:].argmin()), int(ritz.values[count:].argmax()))
            kept[-1] = max(kept[-1], count + max(ends))
        if steeper := self._steeper_filter(ritz, count):
            self._filter, self._caution = steeper, 1.0
            self._scratch = self.operator.space.empty(self.width, self.dtype)
            self._trail.clear()
            basis.start(basis.expand(ritz.coordinates[:, kept]))
        else:
            basis.shrink(ritz.images[kept], ritz.coordinates[:, kept])

    def _steeper_filter(self, ritz: _Ritz, count: int) -> Chebyshev | None:
        """Return a filter of much higher degree, if the work left pays for starting again."""
        far, trail = self._far_end(ritz), self._trail
        if len(trail) < 2:
            return None
        (before, excess_before), (now, excess) = trail[len(trail) // 2 - 1], trail[-1]
        rate = math.log(max(excess_before, 1) / max(excess, 1)) / (now - before)
        n_left = min(math.log(max(excess, 1)) / max(rate, 1e-9), 4 * now)
        last = ritz.values[min(count, self.wanted.count - 1)]
        center, reach = self.wanted.interval(last, far)
        top = max(abs(ritz.values[0] - center), self.effort.norm if len(self.locked) and not center else 0)
        n_rebuilding = count / self.width + 4
        degree = int(min(now / DIV, n_left / (PAY * n_rebuilding), 101 if self.dtype is np.float32 else 1001))
        # Rounding errors grow with p(λ₁) / p(λ_k).
        growth = math.log(self.wanted.tol / self._eps) - 0.5
        spread = math.acosh(max(top / max(reach, 1e-300), 1)) + 1e-9
        degree = min(degree, int(min(growth, 16) / spread))
        # A filter steeper than the spacing of the values only flattens what Lanczos could resolve.
        later = ritz.values[(count + len(ritz.values)) // 2 :]
        distances = abs(later - center)
        distinct = distances[reach - distances > self.wanted.targets(last, self.effort.norm)]
        if not len(distinct):
            return None
        degree = min(degree, int(FLAT / math.acosh(reach / max(distinct[0], 1e-9 * reach) + 1e-12)))
        degree -= 1 - degree % 2
        if degree < 3 * self._filter.degree:
            return None
        # Ritz values lie inside their eigenvalues, so every wanted one is outside this interval.
        center, radius = self.wanted.interval(last, far, math.cosh(ANGLE / degree))
        return Chebyshev(degree, center, radius)

DIV, PAY, ANGLE, FLAT = 3, 1.5, 1.2, 2.5
SIZE = (2, 8)
SLACK=0.15

def basis_size(count: int, width: int) -> int:
    """The most vectors that a run holds between restarts."""
    return max(int(SIZE[0] * count) + 3 * width, count + SIZE[1] * min(width, 4), 24)
