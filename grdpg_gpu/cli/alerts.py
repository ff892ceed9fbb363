"""What ``anomalies``, ``watch`` and ``backtest`` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from grdpg_gpu.cli.logs import summarize
from grdpg_gpu.cli.summary import Summary, counted

_SHOWN_ALERTS = 5

Ignore = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", readable=False, help="Known scanners, and pairs as source,target."
    ),
]
Period = Annotated[
    str | None, typer.Option(metavar="DURATION", help="The length of a batch. Left out, a day.")
]
Window = Annotated[
    str | None, typer.Option(metavar="DURATION", help="What is remembered. Left out, 30 periods.")
]
DailyModel = Annotated[
    Literal["embedding", "popularity", "plain"] | None,
    typer.Option(help="Left out, embedding. popularity is the same without the embedding."),
]


@dataclass(frozen=True, kw_only=True)
class Alerts:
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="Write only the sources under this p-value.")
    ] = None
    budget: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Write at most so many sources a day.")
    ] = None
    ignore: Ignore = None
    new_edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each new edge with its p-value.")
    ] = None
    targets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the targets, ranked.")
    ] = None

    @property
    def paths(self) -> dict[str, Path | None]:
        """Of the further tables, by option."""
        return {"new_edges": self.new_edges, "targets": self.targets}

    def tables(self, result: Any) -> dict[Path, Any]:
        tables = {self.new_edges: result.edge_columns()} if self.new_edges else {}
        return tables | ({self.targets: result.targets.table_columns()} if self.targets else {})


def summarize_ranks(log: Any, result: Any) -> Summary:
    n_low, n_new = len(result.alerts().sources), int(result.is_new.sum())
    dimensions = f" in {counted(result.n_components, 'dimension')}" if result.n_components else ""
    summary = summarize(log, result.backend).add(
        f"Ranked {counted(len(result.sources), 'source')} ({n_new:,} new) with "
        f"{counted(len(result.edges.ranks), 'new edge')} from {log.spell(result.split)}, by the "
        f"{'calibrated ' * result.calibrated}{result.model} model{dimensions}: "
        f"{n_low:,} under p = 0.01.",
        result.notes,
        model=result.model,
        split=result.split,
        n_components=result.n_components,
        calibrated=result.calibrated,
        n_sources=len(result.sources),
        n_new_edges=len(result.edges.ranks),
        n_alerts=n_low,
        top=result.sources[:10],
    )
    for sentence in result.alerts(budget=_SHOWN_ALERTS).explanations():
        summary.add(f"  {sentence}")
    return summary
