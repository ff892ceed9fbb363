"""Simulated logs, to which the tests add attacks."""

from functools import cache

import numpy as np

import grdpg_gpu as gg

DAY = 86_400


@cache
def company(n_sources=200, n_targets=150, n_intruders=0, days=30):
    return gg.sample_enterprise(
        n_sources, n_targets, n_departments=3, n_intruders=n_intruders, reach=10, days=days
    )


@cache
def rows_of(*sizes, **more):
    """Sources, targets and times."""
    log = company(*sizes, **more)
    times, sources, targets = map(np.concatenate, zip(*log.batches(), strict=True))
    return log.names[sources], log.names[targets], times


def days(start, stop, *extras, rows=None):
    """The company's events on these days, and some more: each as sources, targets and times."""
    rows = rows_of() if rows is None else rows
    kept = (start * DAY <= rows[2]) & (rows[2] < stop * DAY)
    return events_of([column[kept] for column in rows], *extras)


def events_of(*parts):
    columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    sources, targets, times = (np.concatenate(column) for column in columns)
    return gg.Events.from_edges(sources, targets, times)


def strangers(count, prefix="X"):
    return np.array([f"{prefix}{i}" for i in range(count)])


def at(day, count=1):
    """Times in ten minutes of that day's afternoon."""
    return day * DAY + 50_000 + np.arange(count) % 600


def scan(day, count, source="C5"):
    return source, strangers(count), at(day, count)


def flood(day, count, target="C205"):
    return strangers(count, "S"), target, at(day, count)


def busiest_pair():
    sources, targets, _ = rows_of()
    pairs, counts = np.unique(sources + " " + targets, return_counts=True)
    return pairs[counts.argmax()].split()


def log_p_of(result, hosts):
    return result.log_p_values[result.ranks_of(hosts) - 1]


def row_of(result, host):
    return result.to_frame().set_index("source").loc[host]
