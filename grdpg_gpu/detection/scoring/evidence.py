"""What each host did in a batch, beside its baselines, in the terms in which it is tested."""

from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.detection.scoring.baselines import SLACK, Baselines, Observation
from grdpg_gpu.detection.state.contacts import Contacts, marked, pair_keys, positions_in, totals

CALLER, ESTABLISHED = 4, 5
"""A source's standing. From 0 to 3, it is the number of periods in which it was active before."""

_TAIL_POWER = 3.0  # Ten times a peak is taken to come once in a thousand.
_FEW_PARTNERS = 5


class Excess(NamedTuple):
    """For each host: a count, its usual level, and an uncorrected log p-value."""

    seen: np.ndarray
    usual: np.ndarray
    log_p: np.ndarray


class Measurement(NamedTuple):
    """Arrays about ``sources`` are on the host, but for the features."""

    sources: np.ndarray
    """Those that are active or known, or a sample of them."""
    is_active: np.ndarray
    is_scanning: np.ndarray
    standing: np.ndarray
    n_gains: np.ndarray
    """New partners, without replies and a flood's target."""
    features: Array
    """(features, sources), from which the gains are foreseen."""
    excesses: dict[str, Excess]
    edges: Contacts
    """The sources' new edges."""
    owners: np.ndarray
    """Each edge's position in ``sources``."""
    is_reply: np.ndarray
    in_flood: np.ndarray
    gained: Array
    """Each target's new edges, without those of scans and floods."""


def measure(
    baselines: Baselines, seen: Observation, *, directed: bool, stride: int = 1
) -> Measurement:
    """``stride`` takes every so-manieth source."""
    backend, xp, contacts = baselines.backend, baselines.backend.xp, seen.contacts
    hosts, n_sources, n_targets = baselines.hosts[0], *map(len, seen.gains)
    is_active = marked(xp, contacts.rows[~seen.in_flood], n_sources)
    is_measured = xp.zeros(n_sources, bool)
    is_measured[baselines.n_learned % stride :: stride] = True
    sources = xp.flatnonzero(is_measured & (is_active | (hosts.n_periods > 0)))
    places = xp.full(n_sources, -1, np.int32)
    places[sources] = xp.arange(len(sources), dtype=np.int32)

    new, chosen = (
        xp.flatnonzero(seen.is_new),
        xp.flatnonzero(seen.is_new & is_measured[contacts.rows]),
    )
    edges, in_flood = contacts.take(chosen), seen.in_flood[chosen]
    is_reply, is_callback = xp.zeros((2, len(chosen)), bool)
    if directed and baselines.robust:
        is_reply, is_callback = _answers(baselines, seen, edges, new)
    standing = xp.where(marked(xp, edges.rows[is_callback], n_sources), CALLER, ESTABLISHED)
    standing = xp.where(hosts.n_periods < CALLER, hosts.n_periods, standing).astype(np.int8)
    n_gains = totals(backend, edges.rows[~is_reply & ~in_flood], None, n_sources)
    ordinary = new[~seen.in_flood[new]]
    incoming = totals(backend, contacts.columns[ordinary], None, n_targets) if directed else None
    ordinary = ordinary[~seen.scanners[contacts.rows[ordinary]]]
    to_host = backend.to_host
    return Measurement(
        sources=to_host(sources),
        is_active=to_host(is_active[sources]),
        is_scanning=to_host(seen.scanners[sources]),
        standing=to_host(standing[sources]),
        n_gains=to_host(n_gains[sources]),
        features=_features(baselines, sources, incoming),
        excesses=excesses(baselines, seen, 0, sources),
        edges=edges,
        owners=to_host(places[edges.rows]),
        is_reply=to_host(is_reply),
        in_flood=to_host(in_flood),
        gained=backend.graphs.group_sums(contacts.columns[ordinary], None, n_targets),
    )


def without_attacks(backend: Backend, measured: Measurement) -> Measurement:
    """Leave out the scanners, and the edges of floods."""
    kept, edges = ~measured.is_scanning, np.flatnonzero(~measured.in_flood)
    edges = edges[kept[measured.owners[edges]]]
    return measured._replace(
        **{name: getattr(measured, name)[kept] for name in Measurement._fields[:5]},
        features=measured.features[:, backend.asarray(kept)],
        excesses={k: Excess(*(x[kept] for x in found)) for k, found in measured.excesses.items()},
        edges=measured.edges.take(backend.asarray(edges)),
        owners=(np.cumsum(kept) - 1)[measured.owners[edges]],
        is_reply=measured.is_reply[edges],
        in_flood=measured.in_flood[edges],
    )


def _answers(
    baselines: Baselines, seen: Observation, edges: Contacts, new: Array
) -> tuple[Array, Array]:
    """Mark the harmless replies, and the calls back to a stranger. One that was singled out is
    not harmless.
    """
    calls = pair_keys(seen.contacts.rows[new], seen.contacts.columns[new])
    call = positions_in(baselines.backend, calls, pair_keys(edges.columns, edges.rows))
    called_at = baselines.backend.xp.where(call >= 0, seen.contacts.first[new[call]], np.inf)
    is_stranger = baselines.hosts[0].n_periods[edges.columns] == 0
    singled_out = is_stranger & (seen.gains[0][edges.columns] < _FEW_PARTNERS)
    return (called_at < edges.first) & ~singled_out, (called_at <= edges.first) & is_stranger


def _features(baselines: Baselines, sources: Array, incoming: Array | None) -> Array:
    xp, now = baselines.backend.xp, baselines.n_learned
    own, n_periods = baselines.hosts[0], baselines.hosts[0].n_periods[sources]
    is_known, has_returned = n_periods > 0, n_periods > 1
    features = [
        xp.ones(len(sources), np.float32),
        xp.log(own.degree[sources] + 0.5),
        xp.log(own.recent_gains[sources] + 0.2) * has_returned,
        xp.log(own.usual_gains[sources] + 0.1) * has_returned,
        xp.log(now - own.last_gain[sources] + 0.05) * is_known,
        xp.log(now - own.last_active[sources] + 0.5) * is_known,
        xp.log((n_periods + 1) / (now + 1)) * is_known,
        ~is_known,
        is_known & ~has_returned,
    ]
    if incoming is not None:  # A host that is busy in earnest is contacted by new partners too.
        as_target, callers = baselines.hosts[1], incoming[sources]
        past = (
            xp.log(as_target.degree[sources] + 0.5),
            xp.log(as_target.recent_gains[sources] + 0.2),
        )
        features += [*past, xp.log(callers + 0.5), callers == 0]
    return xp.stack([feature.astype(np.float32, copy=False) for feature in features])


def excesses(
    baselines: Baselines, seen: Observation, side: int, chosen: Array
) -> dict[str, Excess]:
    """How far some sources (0) or targets (1) rose above their peaks, by kind of evidence."""
    backend, xp, contacts = baselines.backend, baselines.backend.xp, seen.contacts
    hosts, ends, size = baselines.hosts[side], contacts[side], len(seen.gains[side])
    successes = contacts.successes * (~seen.in_flood | bool(side))

    def excess(
        counts: Array, usual: Array, slack: float = SLACK, weight: Any = 1, less: Any = 0
    ) -> Excess:
        rise = xp.maximum(xp.log((counts + slack) / (usual + slack)) - less, 0)
        return Excess(*map(backend.to_host, (counts, usual, -_TAIL_POWER * weight * rise)))

    def total_excess(values: Array, peaks: Array, **more: Any) -> Excess:
        counts = totals(backend, ends, values, size)
        return excess(counts[chosen], peaks[chosen] * seen.exposure, **more)

    ratios = (successes + SLACK) / (seen.usual_counts + SLACK)
    highest, worst = xp.ones(size, np.float32), xp.full(size, -1, np.int32)
    risen = xp.flatnonzero(ratios > 1)
    xp.maximum.at(highest, ends[risen], ratios[risen])
    risen = risen[ratios[risen] == highest[ends[risen]]]
    xp.maximum.at(worst, ends[risen], risen.astype(np.int32))
    count, peak = (
        xp.append(x, np.float32(0))[worst[chosen]] for x in (successes, seen.usual_counts)
    )
    # A host's total is steadier than its pairs' counts, once it has a past.
    steadiness = 1.5 * (hosts.n_periods[chosen] > 2)
    found = {
        "burst": excess(count, peak, less=hosts.usual_rise[chosen]),
        "busy": total_excess(successes, hosts.peak_events, weight=steadiness),
    }
    if side:
        usual = seen.surges[1][chosen] / 4
        found["new_sources"] = excess(seen.gains[1][chosen], usual, weight=2)
    if contacts.failures.any():
        found["failures"] = total_excess(contacts.failures, hosts.peak_failures)
        refused = seen.is_refused.astype(np.float32)
        found["refusals"] = total_excess(refused, hosts.peak_refusals, slack=1.0)
    return found
