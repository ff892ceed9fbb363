"""What an event log adds to the page: alerts, and likely links."""

from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.detection.explanation import MOST_EXPLAINED
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.detection.scoring.calibration import LEVEL
from grdpg_gpu.detection.state.activity import DAY
from grdpg_gpu.graph.events import Events
from grdpg_gpu.plots.report.descriptions import percent
from grdpg_gpu.plots.report.node_data import Nodes
from grdpg_gpu.prediction.task import Links

FALSE_DISCOVERY_RATE = 0.05
_N_LINKS = 15
_SPAN = " from {} to {}"  # as the detector's sentences have it


def when(log: Events, time: float) -> str:
    """A date or, in a log of plain seconds that covers a day or more, a day from its start."""
    start, end = log.span
    if log.dated:
        return log.spell(np.floor(time)).replace("T", " ").replace("Z", " UTC")
    if end - start < DAY:
        return f"time {log.spell(time)}"
    days, seconds = divmod(int(time - start), int(DAY))
    return f"day {days + 1:,}, {seconds // 3600:02}:{seconds // 60 % 60:02}"


def describe_alerts(found: Anomalies, log: Events, nodes: Nodes) -> dict[str, Any]:
    """The sources that the detector explains, by rank. The first ``n_standing`` stand out."""
    p_values = found.p_values
    is_alert = p_values < LEVEL
    is_standing = is_alert & (false_discovery_control(p_values) <= FALSE_DISCOVERY_RATE)
    first = found.alerts(1.0, MOST_EXPLAINED)
    columns, rows = first.table_columns(), []
    cells = (columns[x].to_pylist() for x in ("explanation", "partners", "first_time", "last_time"))
    for source, log_p, reason, partners, *times in zip(
        first.sources.tolist(), first.log_p_values, *cells, strict=True
    ):
        if reason is None:
            break
        if not log.dated:
            spelled, days = map(log.spell, times), (when(log, time) for time in times)
            reason = reason.replace(_SPAN.format(*spelled), _SPAN.format(*days))
        words = {"reason": reason.removeprefix(f"{source} "), "partners": partners.split(" | ")}
        rows.append({"name": str(source), "p": _p_value(log_p)} | words)
    return {
        "rows": rows,
        "nodes": nodes.find(first.sources[: len(rows)]),
        "n_standing": int(is_standing.sum()),
        "n_alerts": int(is_alert.sum()),
        "n_sources": len(p_values),
        "n_by_chance": LEVEL * len(p_values),
        "split": when(log, found.split),
        "notes": found.notes,
    }


def describe_links(found: Links, log: Events, nodes: Nodes) -> list[tuple[int, int, str]]:
    """The numbers of the two nodes, and the probability."""
    best = np.argsort(-on_host(found.scores), kind="stable")[: 2 * _N_LINKS]
    sources = nodes.find(on_host(found.sources)[best]).tolist()
    targets = nodes.find(on_host(found.targets)[best], as_targets=True).tolist()
    rows: dict[object, tuple[int, int, str]] = {}
    for source, target, chance in zip(sources, targets, on_host(found.scores)[best], strict=True):
        pair = frozenset([source, target]) if log.symmetric else (source, target)
        rows.setdefault(pair, (source, target, percent(chance)))
    return list(rows.values())[:_N_LINKS]


def _p_value(logarithm: float) -> str:
    return f"{np.exp(logarithm):.2g}" if logarithm > -700 else f"1e{logarithm / np.log(10):.0f}"
