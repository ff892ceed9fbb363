"""A p-value for each pair's later events, under a Dirichlet process at each target."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.graph.events import Records
from grdpg_gpu.statistics.p_values import any_of

_ONE = 2.0**62  # in fixed point


def dirichlet_log_p(
    backend: Backend, past: Records, later: Records, shape: tuple[int, int], draws: Any
) -> np.ndarray:
    """How unlikely each later pair's source is at its target, given the events before the split.

    A target draws source k with chance (α·G(k) + N_k) / (α + N), where G is the share of all
    events that k sent. A pair's events are combined by Tippett's rule.
    """
    xp, sums = backend.xp, backend.graphs.group_sums
    rows, columns, counts = map(backend.asarray, (past.rows, past.columns, past.counts))
    sources, targets = backend.asarray(later.rows), backend.asarray(later.columns)
    shares = sums(rows, counts, shape[0]) + 0.5
    shares /= shares.sum()
    totals = sums(columns, counts, shape[1])
    alpha = _concentration(xp, totals, sums(columns, None, shape[1]))
    known, asked = rows.astype(np.int64) << 32 | columns, sources.astype(np.int64) << 32 | targets
    at = xp.minimum(known.searchsorted(asked), len(known) - 1)
    # In units of α, a source's weight is G(k), raised at the targets that it has contacted.
    own = shares[sources] + xp.where(known[at] == asked, counts[at], 0) / alpha[targets]
    bars = xp.stack([own * (1 - 1e-9), own * (1 + 1e-9)])
    everyone = _mass_under(backend, xp.zeros(shape[0], int), 1, shares, 0 * targets, bars)
    with_counts, without = (
        _mass_under(backend, columns, shape[1], weights, targets, bars)
        for weights in (shares[rows] + counts / alpha[columns], shares[rows])
    )
    below, up_to = xp.maximum(everyone - without, 0) + with_counts
    tied = backend.asarray(draws) * xp.maximum(up_to - below, own)
    p = xp.minimum((below + tied) / (1 + (totals / alpha)[targets]), 1)
    return any_of(backend.to_host(xp.log(p)), later.counts)


def _concentration(xp: Any, totals: Array, n_sources: Array) -> Array:
    """The α at which each target expects its number of distinct sources, α·log(1 + N / α)."""
    low, high = xp.full(len(totals), 1e-3), xp.full(len(totals), 1e6)
    for _ in range(30):
        alpha = xp.sqrt(low * high)
        few = alpha * xp.log1p((totals + 1) / alpha) < n_sources + 0.5
        low, high = xp.where(few, alpha, low), xp.where(few, high, alpha)
    return alpha


def _mass_under(
    backend: Backend, groups: Array, n_groups: int, values: Array, asked: Array, bars: Array
) -> Array:
    """Sum the values of group ``asked[i]`` that are under each of ``bars[:, i]``."""
    xp = backend.xp
    keys = xp.sort(groups + 1j * values)  # Complex numbers sort by their real part first.
    # Each group is summed in its own unit and in fixed point, so that a large one does not drown
    # the next. The running total wraps round, which leaves its differences exact.
    units = backend.graphs.group_sums(groups, values, n_groups) / _ONE
    sums = xp.zeros(len(keys) + 1, np.uint64)
    sums[1:] = xp.cumsum(xp.rint(keys.imag / units[keys.real.astype(int)]).astype(np.uint64))
    found = sums[keys.searchsorted(asked + 1j * bars)] - sums[keys.searchsorted(asked + 0j)]
    return found.astype(np.float64) * units[asked]
