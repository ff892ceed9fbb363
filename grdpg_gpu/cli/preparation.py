"""The options that change a graph between reading and embedding."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import grdpg_gpu as gg

if TYPE_CHECKING:
    from grdpg_gpu.graph.graph import Graph


def _option(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Before embedding, in this order")


@dataclass(frozen=True, kw_only=True)
class Preparation:
    largest_component: Annotated[
        bool, _option("--largest-component", help="Keep only the largest connected component.")
    ] = False
    reweight: Annotated[
        Literal["ranks", "log"] | None,
        _option(help="Replace weights by their ranks, or by log(1 + weight)."),
    ] = None
    augment_diagonal: Annotated[
        bool, _option("--augment-diagonal", help="Put degree / (n − 1) on the diagonal.")
    ] = False

    def given(self) -> list[str]:
        return [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value]

    def apply(self, graph: "Graph") -> "Graph":
        if self.largest_component:
            graph = gg.largest_component(graph)
        if self.reweight:
            graph = (gg.pass_to_ranks if self.reweight == "ranks" else gg.log_weights)(graph)
        return gg.augment_diagonal(graph) if self.augment_diagonal else graph
