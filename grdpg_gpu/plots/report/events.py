"""The sections that an event log adds: likely links, and anomalies."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.detection.anomalies import anomalies
from grdpg_gpu.detection.result import Anomalies
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.plots.report.descriptions import percent
from grdpg_gpu.plots.report.markup import Html, aside, names, section, table, tag
from grdpg_gpu.prediction.links import links
from grdpg_gpu.prediction.task import Links

_N_ROWS = 15
_N_TARGETS = 3
_LEVEL = 0.01
_LINKS_A_SOURCE = 3


def log_sections(
    log: Events, split: str | None, options: dict[str, Any], **shared: Any
) -> list[Html]:
    """``options`` read the log. If it is too short for a section, that says so in a sentence."""
    undecided = options.get("directed") is None and not (options.get("symmetrize") or log.bipartite)
    arcs = replace(log, directed=True) if undecided else log  # as `grdpg anomalies` reads it
    try:
        found = anomalies(arcs, split or "70%", **shared)
        unusual = _anomalies(found, log)
    except InputError as error:
        if split:
            raise
        unusual = [tag("p", f"Left out. {error}")]
    try:
        likely = _links(links(log, top=_LINKS_A_SOURCE, **shared), log)
    except InputError as error:
        likely = [tag("p", f"Left out. {error}")]
    return [section("links", "Likely links", *likely), section("anomalies", "Anomalies", *unusual)]


def _links(found: Links, log: Events) -> list[Html]:
    best = np.argsort(-on_host(found.scores), kind="stable")[: 2 * _N_ROWS]
    columns = (on_host(x)[best].tolist() for x in (found.sources, found.targets, found.scores))
    rows: dict[object, list[object]] = {}
    for source, target, chance in zip(*columns, strict=True):
        pair = frozenset([source, target]) if log.symmetric else (source, target)
        rows.setdefault(pair, [names([source]), names([target]), percent(chance)])
    about = (
        "These pairs have no edge yet, and are the likeliest to gain one while the graph grows by "
        "a quarter. Each source puts forward only its best few."
    )
    listed = table(["Source", "Target", "Probability"], list(rows.values())[:_N_ROWS], [2])
    return [tag("p", about), listed]


def _anomalies(found: Anomalies, log: Events) -> list[Html]:
    rows, n_sources = [], len(found.sources)
    evidence = found.alerts(1.0, _N_ROWS).table_columns()["evidence"].to_pylist()
    for i, kinds in enumerate(evidence):
        targets = found.edges.targets[found.edges.ranks == i + 1][:_N_TARGETS].tolist()
        expected = "" if found.expected is None else f"{found.expected[i]:,.1f}"
        rows.append(
            [
                i + 1,
                names([found.sources[i]]),
                _p_value(found.log_p_values[i]),
                f"{found.n_new_edges[i]:,}",
                expected,
                "yes" * bool(found.is_new[i]),
                names(targets),
                kinds.replace("_", " ").replace(" |", ","),
            ]
        )
    about = (
        f"The model learned from the events before {log.spell(found.split)}, and ranks "
        f"{n_sources:,} sources by what they did afterwards. Under p = {_LEVEL}: "
        f"{int((found.p_values < _LEVEL).sum()):,}, where chance would give about "
        f"{_LEVEL * n_sources:,.1f}."
    )
    headings = ["Rank", "Source", "p-value", "New edges", "Expected", "New node", "Most surprising"]
    headings.append("Evidence")
    caution = aside(*found.notes, "A low p-value is a reason to look, and no proof of harm.")
    return [tag("p", about), table(headings, rows, [0, 2, 3, 4]), caution]


def _p_value(logarithm: float) -> str:
    return f"{np.exp(logarithm):.2g}" if logarithm > -700 else f"1e{logarithm / np.log(10):.0f}"
