"""A p-value for each pair's later events, under a Dirichlet process at each target."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.graphs import among
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.detection.ranking import ScoredEdges, in_order, seen_in
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.detection.scoring.calibration import Calibration
from grdpg_gpu.detection.scoring.settings import Settings
from grdpg_gpu.detection.state.activity import Activity
from grdpg_gpu.detection.state.contacts import Contacts
from grdpg_gpu.statistics.p_values import any_of, combine

_ONE = 2.0**62  # in fixed point


def rank_by_dirichlet(
    log: Activity, past: Contacts, later: Contacts, listed: np.ndarray, settings: Settings
) -> Anomalies:
    """``log`` has the names, and the split as its origin. Old pairs count as new ones do."""
    backend, n_sources = log.backend, log.shape[0]
    past, later = past.merged(backend), later.merged(backend)
    raw = dirichlet_log_p(backend, past, later, log.shape, settings.draws(len(later.rows), 0))
    rows, columns, times = map(backend.to_host, (later.rows, later.columns, later.first))
    pairs = ScoredEdges(rows, columns, times, raw)
    is_new = ~backend.to_host(among(backend.xp, past.keys, later.keys))
    log_p = combine(raw, settings.combiner, pairs.rows, n_sources)
    if settings.calibrates:  # Nothing is held out, so most sources are taken to be clean.
        log_p = Calibration.fit(log_p[listed], tail_share=0.1).no_smaller(log_p)
    doubt = (
        "The sources are scaled by one another" if settings.calibrates else "Nothing is corrected"
    )
    return in_order(
        log.names,
        listed,
        log_p,
        ScoredEdges(*(field[is_new] for field in pairs)),
        settings,
        expected=None,
        is_new=~seen_in(log, past[:2], log.names)[0],
        tested=(pairs.rows, raw),
        split=log.origin,
        dated=log.dated,
        n_components=None,
        calibrated=False,
        backend=backend.name,
        notes=(f"{doubt}, so the p-values are not known to be rates of false alarm.",),
    )[0]


def dirichlet_log_p(
    backend: Backend, past: Contacts, later: Contacts, shape: tuple[int, int], draws: Any
) -> np.ndarray:
    """How unlikely each later pair's source is at its target, given the events before the split.

    A target draws source k with chance (α·G(k) + N_k) / (α + N), where G is the share of all
    events that k sent. A pair's events are combined by Tippett's rule.
    """
    xp, sums = backend.xp, backend.graphs.group_sums
    (rows, columns, counts), (sources, targets) = past[:3], later[:2]
    shares = sums(rows, counts, shape[0]) + 0.5
    shares /= shares.sum()
    totals = sums(columns, counts, shape[1])
    alpha = _concentration(xp, totals, sums(columns, None, shape[1]))
    known, asked = past.keys, later.keys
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
    return any_of(backend.to_host(xp.log(p)), backend.to_host(later.counts))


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
