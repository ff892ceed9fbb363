"""Puts the scores of a batch in order, with each flood as one incident."""

from dataclasses import replace
from operator import call
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.graphs import entries_of
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.detection.explanation import MOST_EXPLAINED, Findings, Flood, Pairs
from grdpg_gpu.detection.result import Anomalies, NewEdges, Targets
from grdpg_gpu.detection.scoring.calibration import LEVEL, has_few_alerts
from grdpg_gpu.detection.scoring.model import Model, Scores
from grdpg_gpu.detection.scoring.settings import Settings
from grdpg_gpu.detection.state.activity import Activity, Names
from grdpg_gpu.detection.state.contacts import Contacts, marked
from grdpg_gpu.graph import arrow
from grdpg_gpu.parallel.threads import ordered_map
from grdpg_gpu.statistics.p_values import BOUNDS, mid_p_bound


class ScoredEdges(NamedTuple):
    """On the host."""

    rows: np.ndarray
    columns: np.ndarray
    times: np.ndarray
    log_p: np.ndarray


def rank(
    model: Model,
    contacts: Contacts,
    names: Names,
    listed: np.ndarray,
    *,
    start: float,
    exposure: float,
    alerted: np.ndarray | None = None,
) -> Anomalies:
    """Score a batch, and rank the ``listed`` sources. ``alerted`` marks those that did before."""
    backend, activity, size = model.backend, model.activity, len(names[0])
    scores = model.score(contacts.merged(backend), (size, len(names[1])), start, exposure)
    measured, seen_before = scores.measured, seen_in(activity, activity.ends, names)

    def by_source(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(size, values.dtype)
        spread[measured.sources] = values
        return spread

    rows, columns, times = (backend.to_host(measured.edges[at]) for at in (0, 1, 4))
    edges, log_p = (
        ScoredEdges(rows, columns, times, scores.edge_log_p),
        by_source(scores.hosts.log_p),
    )
    floods = _floods(backend, scores, edges, names[1], by_source(measured.is_active), log_p)
    expected = None if scores.hosts.expected is None else by_source(scores.hosts.expected)
    result, order = in_order(
        names,
        listed,
        log_p,
        edges,
        model.settings,
        expected=expected,
        is_new=~seen_before[0],
        tested=(rows, scores.raw_edge_log_p),
        split=start,
        dated=activity.dated,
        n_components=model.n_components or None,
        backend=backend.name,
        **_verdict(model, scores.hosts.log_p[measured.is_active]),
    )
    if model.settings.is_plain:
        return result
    top, victims = order[:MOST_EXPLAINED], np.full(size, -1)
    victims[rows[measured.in_flood]] = columns[measured.in_flood]
    counts = {kind: excess[:2] for kind, excess in measured.excesses.items()}
    if scores.hosts.expected is not None:
        counts["many_partners"] = measured.n_gains, scores.hosts.expected
    findings = Findings(
        np.zeros(len(order), bool) if alerted is None else alerted[order],
        _names_or_null(names[1], victims[order]),
        {kind: by_source(values)[top] for kind, values in scores.hosts.parts.items()},
        {kind: (by_source(a)[top], by_source(b)[top]) for kind, (a, b) in counts.items()},
        by_source(measured.standing)[top],
        ~seen_before[0][top],
        _pairs_of(backend, scores, top, names[1], seen_before[1]),
        {at: floods[source] for at, source in enumerate(top.tolist()) if source in floods},
    )
    return replace(result, targets=_ranked_targets(scores, names[1]), findings=findings)


def in_order(
    names: Names,
    listed: np.ndarray,
    log_p: np.ndarray,
    edges: ScoredEdges,
    settings: Settings,
    *,
    expected: np.ndarray | None,
    is_new: np.ndarray,
    tested: tuple[np.ndarray, np.ndarray],
    **facts: Any,
) -> tuple[Anomalies, np.ndarray]:
    """Take arrays by source, and the sources and raw log p-values of the ``tested`` edges."""
    n_new = np.bincount(edges.rows, minlength=len(log_p))
    order = listed[np.argsort(log_p[listed])]
    is_tied = np.diff(log_p[order], append=1) == 0  # Sorting on three keys is slow, so only these.
    tied = order[is_tied := is_tied | np.roll(is_tied, 1)]
    order[is_tied] = tied[np.lexsort((tied, -n_new[tied], log_p[tied]))]
    ranks = np.zeros(len(log_p), np.int64)
    ranks[order] = np.arange(1, len(order) + 1)

    def ranked_bounds() -> np.ndarray | None:
        if settings.combiner not in BOUNDS or settings.randomized:
            return None
        return mid_p_bound(tested[1], settings.combiner, tested[0], len(log_p))[order]

    def ranked_edges() -> NewEdges:
        # One key sorts by rank and then by p-value, to float32's precision.
        surprise = (-edges.log_p).astype(np.float32).clip(0).view(np.int32) & 0x7FFFFFFF
        by_rank = np.argsort((ranks[edges.rows] << 32) - surprise)
        rows, columns, times, edge_log_p = (field[by_rank] for field in edges)
        return NewEdges(ranks[rows], names[0][rows], names[1][columns], times, edge_log_p)

    bounds, new_edges = ordered_map(call, (ranked_bounds, ranked_edges))
    result = Anomalies(
        names[0][order],
        log_p[order] + 0.0,
        n_new[order],
        None if expected is None else expected[order],
        is_new[order],
        bounds,
        new_edges,
        model=settings.model,
        **facts,
    )
    return result, order


def _verdict(model: Model, log_p: np.ndarray) -> dict[str, Any]:
    if not model.settings.calibrates:
        doubt = "Without calibration"
    elif not model.is_calibrated:
        doubt = "The held-out periods are too few or too unlike each other to check them, so"
    elif not has_few_alerts(log_p):
        doubt = f"More are under {LEVEL} than chance explains. Unless those are attacks,"
    else:
        return {"calibrated": True}
    doubt += "," * doubt.endswith("calibration")
    return {"calibrated": False, "notes": (f"{doubt} the p-values are not rates of false alarm.",)}


def seen_in(log: Activity, ends: tuple[Array, ...], names: Names) -> tuple[np.ndarray, np.ndarray]:
    """Which sources are at either of these ends, and which targets at the second."""
    backend = log.backend
    sources, targets = (
        backend.to_host(marked(backend.xp, end, len(side)))
        for end, side in zip(ends, names, strict=True)
    )
    return sources if log.bipartite else sources | targets, targets


def _floods(
    backend: Backend,
    scores: Scores,
    edges: ScoredEdges,
    targets: np.ndarray,
    is_active: np.ndarray,
    log_p: np.ndarray,
) -> dict[int, Flood]:
    """Give each flooded target's p-value to its busiest source, best one that did nothing else."""
    chosen, floods = np.flatnonzero(scores.measured.in_flood), {}
    members = Contacts(*map(backend.to_host, scores.measured.edges.take(backend.asarray(chosen))))
    log_p[members.rows] = log_p[members.rows].clip(max=np.log(0.5))  # Neither odd nor idle.
    order = np.lexsort((-members.counts, is_active[members.rows], members.columns))
    victims, starts = np.unique(members.columns[order], return_index=True)
    places = scores.targets.searchsorted(victims).tolist()
    for place, part in zip(places, np.split(order, starts[1:]), strict=False):
        flood = members.take(part)
        source = next((row for row in flood.rows.tolist() if row not in floods), None)
        if source is not None:
            log_p[source] = min(log_p[source], scores.target_log_p[place], -1e-12)
            usual = float(scores.target_excesses["new_sources"].usual[place])
            name, n_events = str(targets[flood.columns[0]]), float(flood.counts.sum(dtype=float))
            floods[source] = Flood(name, len(part), usual, n_events, *flood.span)
    return floods


def _names_or_null(names: np.ndarray, positions: np.ndarray) -> pa.Array:
    used, codes = np.unique(positions, return_inverse=True)
    texts = arrow.to_arrow(names[used[used >= 0]]).cast(arrow.TEXT)
    known = pa.concat_arrays([pa.nulls(int((used < 0).sum()), arrow.TEXT), texts])
    return known.take(arrow.to_arrow(codes))


def _pairs_of(
    backend: Backend, scores: Scores, sources: np.ndarray, names: np.ndarray, contacted: np.ndarray
) -> Pairs:
    xp, seen = backend.xp, scores.seen
    offsets = seen.contacts.rows.searchsorted(xp.arange(len(seen.gains[0]) + 1, dtype=np.int32))
    chosen: Array = backend.asarray(sources)
    entries = entries_of(xp, offsets, chosen)[1]
    pairs = seen.contacts.take(entries)
    edges = xp.where(seen.is_new, xp.cumsum(seen.is_new, dtype=np.int32) - 1, -1)[entries]
    sizes, columns, edges = map(backend.to_host, (xp.diff(offsets)[chosen], pairs.columns, edges))
    return Pairs(
        np.append(0, np.cumsum(sizes)),
        names[columns],
        **{name: backend.to_host(getattr(pairs, name)) for name in Contacts._fields[2:]},
        rises=backend.to_host(seen.rises[entries]),
        log_p=np.append(scores.edge_log_p, np.nan)[edges],
        is_unseen=~contacted[columns],
    )


def _ranked_targets(scores: Scores, names: np.ndarray) -> Targets:
    order, found = np.argsort(scores.target_log_p, kind="stable"), scores.target_excesses
    observed, usual, log_p = map(np.array, zip(*found.values(), strict=True))
    strongest = log_p.argmin(axis=0)[order]
    return Targets(
        names[scores.targets[order]],
        scores.target_log_p[order] + 0.0,
        np.array(list(found), np.dtypes.StringDType())[strongest],
        observed[strongest, order].astype(np.int64),
        usual[strongest, order],
    )
