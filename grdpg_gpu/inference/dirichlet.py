"""A p-value for each pair's later events, under a Dirichlet process at each target."""

from typing import Any

import numpy as np

from grdpg_gpu.graph.events import Records
from grdpg_gpu.inference.combiners import any_of


def dirichlet_log_p(
    past: Records, later: Records, shape: tuple[int, int], draws: Any
) -> np.ndarray:
    """How unlikely each later pair's source is at its target, given the events before the split.

    A target draws source k with chance (α·G(k) + N_k) / (α + N), where G is the share of all
    events that k sent. A pair's events are combined by Tippett's rule.
    """
    shares = np.bincount(past.rows, past.counts, shape[0]) + 0.5
    shares /= shares.sum()
    totals = np.bincount(past.columns, past.counts, shape[1])
    alpha = _concentration(totals, np.bincount(past.columns, minlength=shape[1]))
    at = np.searchsorted(past.keys, later.keys).clip(max=len(past.rows) - 1)
    counts = np.where(past.keys[at] == later.keys, past.counts[at], 0)
    # In units of α, a source's weight is G(k), raised at the targets that it has contacted.
    own, plain = shares[later.rows] + counts / alpha[later.columns], shares[past.rows]
    raised = plain + past.counts / alpha[past.columns]
    ends = []
    for bar in (own * (1 - 1e-9), own * (1 + 1e-9)):
        everyone = _mass_under(np.zeros(shape[0], int), shares, 0 * later.columns, bar)
        with_counts, without = (
            _mass_under(past.columns, x, later.columns, bar) for x in (raised, plain)
        )
        ends.append((everyone - without).clip(0) + with_counts)
    p = (ends[0] + draws * np.maximum(ends[1] - ends[0], own)) / (
        1 + (totals / alpha)[later.columns]
    )
    return any_of(np.log(p.clip(max=1)), later.counts)


def _concentration(totals: np.ndarray, n_sources: np.ndarray) -> np.ndarray:
    """The α at which each target expects its number of distinct sources, α·log(1 + N / α)."""
    low, high = np.full(len(totals), 1e-3), np.full(len(totals), 1e6)
    for _ in range(30):
        alpha = np.sqrt(low * high)
        few = alpha * np.log1p((totals + 1) / alpha) < n_sources + 0.5
        low, high = np.where(few, alpha, low), np.where(few, high, alpha)
    return alpha


def _mass_under(
    groups: np.ndarray, values: np.ndarray, asked: np.ndarray, bars: np.ndarray
) -> np.ndarray:
    """Sum the values of group ``asked[i]`` that are under ``bars[i]``."""
    keys = np.sort(groups + 1j * values)  # Complex numbers sort by their real part first.
    # Each group is summed in its own unit, so that a large one does not drown the next.
    units = np.bincount(groups, values, asked.max(initial=0) + 1)
    sums = np.append(0, np.cumsum(keys.imag / units[keys.real.astype(int)], dtype=np.longdouble))
    found = sums[np.searchsorted(keys, asked + 1j * bars)] - sums[np.searchsorted(keys, asked + 0j)]
    return found.astype(np.float64) * units[asked]
