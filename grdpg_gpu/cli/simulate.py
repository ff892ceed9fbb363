"""``grdpg simulate``: a subcommand for each model, listed at the end."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from grdpg_gpu import atomic
from grdpg_gpu.cli import parsing
from grdpg_gpu.cli.enterprise import enterprise
from grdpg_gpu.cli.options import Backend, Outputs, Seed, conclude
from grdpg_gpu.cli.summary import Summary, counted
from grdpg_gpu.errors import InputError

if TYPE_CHECKING:
    from grdpg_gpu.models.model import Model

Blocks = Annotated[
    str, typer.Option(metavar="ROWS", help="The block matrix, as '0.2,0.6;0.6,0.3' or a CSV file.")
]
Spread = Annotated[
    float, typer.Option(min=1, metavar="R", help="Draw degree factors log-uniformly from 1/R to 1.")
]
Positions = Annotated[
    Path,
    typer.Argument(
        metavar="POSITIONS", help="CSV or Parquet with columns x1, x2, … Row i becomes node i."
    ),
]


@dataclass(frozen=True, kw_only=True)
class Run(Outputs):
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="A row for each node. Left out, g.truth.csv goes beside -o g.csv.",
        ),
    ] = None
    backend: Backend = "auto"
    seed: Seed = 0

    def truth_path(self) -> Path | None:
        from grdpg_gpu.readers.files import format_suffix

        edges = self.path
        if self.truth or not edges or atomic.is_stream(edges):
            return self.truth
        suffix = format_suffix(edges)
        at = edges.name.lower().rfind(suffix) if suffix else len(edges.name)
        return edges.with_name(f"{edges.name[:at]}.truth{edges.name[at:]}")

    def draw(self, model: "Model", inputs: Sequence[Path]) -> None:
        """Write each batch of edges as it is drawn."""
        import numpy as np

        from grdpg_gpu.backends.choice import get_backend
        from grdpg_gpu.cli.output import table_writer

        self.check(inputs)  # before the path is looked at
        truth, n_edges = self.truth_path(), 0
        self.check_more(inputs, truth=truth)
        backend = get_backend(self.backend, model.n_picks)
        columns, facts = _truth(model) if truth or self.json else ({}, {})

        def batches() -> Iterator[dict[str, Any]]:
            nonlocal n_edges
            for sources, targets in model.edges(backend, self.seed):
                n_edges += len(sources)
                yield {"source": backend.to_host(sources), "target": backend.to_host(targets)}
            if not n_edges:
                yield dict.fromkeys(["source", "target"], np.empty(0, np.int32))

        with backend.working("sample the graph"):
            writer = table_writer(edges := batches(), model.n_picks, self.path)
            written = self.send(writer, {truth: columns} if truth else {})
            deque(edges, maxlen=0)  # Counts them, if none were to be written.
        kind = "directed; read it with --directed" if model.directed else "undirected"
        summary = Summary().add(
            f"Drew {counted(model.n_nodes, 'node')} and {counted(n_edges, 'edge')}: {kind}.",
            n_nodes=model.n_nodes,
            n_edges=n_edges,
            directed=model.directed,
            backend=backend.name,
            **facts,
        )
        conclude(summary, written, self.json)


def _truth(model: "Model") -> tuple[dict[str, Any], dict[str, Any]]:
    import numpy as np

    from grdpg_gpu.embedding.tables import numbered
    from grdpg_gpu.geometry.arrays import signature_of

    positions, signs, right_positions = model.latent()
    columns = {"node": np.arange(model.n_nodes)}
    if model.labels is not None:
        columns["block"] = model.labels
    for prefix, matrix in (("m", model.weights), ("x", positions), ("y", right_positions)):
        columns |= {} if matrix is None else numbered(prefix, matrix)
    if signs is None:
        return columns, {}
    return columns, {"signs": signs.astype(int), "signature": signature_of(signs)}


def _numbers(text: str, option: str) -> tuple[Any, list[Path]]:
    """Rows of numbers, typed out or in a file; and that file."""
    import csv
    import os

    import numpy as np

    files = [Path(text)] if os.path.isfile(text) else []
    try:
        rows = files[0].read_text("utf-8-sig").splitlines() if files else text.split(";")
        return np.array([row for row in csv.reader(rows) if "".join(row).strip()], float), files
    except (OSError, ValueError, csv.Error):
        raise InputError(
            f"{option} takes numbers with commas between, and semicolons between rows of one "
            f"length, or a file of such rows, one on each line and without a header; not {text!r}."
        ) from None


def _factors(n_nodes: float, spread: float, seed: int) -> Any:
    import numpy as np

    from grdpg_gpu.models.model import check_n_nodes

    check_n_nodes(n_nodes)
    return None if spread == 1 else spread ** -np.random.default_rng([seed, 1]).random(int(n_nodes))


def sbm(
    sizes: Annotated[str, typer.Option(metavar="N,N,…", help="How many nodes each block has.")],
    blocks: Blocks,
    directed: Annotated[bool, typer.Option("--directed", help="Rows are the sources.")] = False,
    degree_spread: Spread = 1,
    *,
    run: Run,
) -> None:
    """The stochastic block model."""
    from grdpg_gpu.models.blocks import block_model

    (counts, files), (table, more) = _numbers(sizes, "--sizes"), _numbers(blocks, "--blocks")
    factors = _factors(counts.sum(), degree_spread, run.seed)
    run.draw(block_model(counts.ravel(), table, factors, directed), files + more)


def mmsbm(
    n_nodes: Annotated[int, typer.Option("-n", "--nodes", min=1, metavar="N", help="How many.")],
    blocks: Blocks,
    alpha: Annotated[
        str, typer.Option(metavar="A,A,…", help="The Dirichlet's: one, or one for each block.")
    ] = "1",
    degree_spread: Spread = 1,
    *,
    run: Run,
) -> None:
    """The mixed-membership stochastic block model."""
    from grdpg_gpu.models.blocks import mixed_model

    (table, files), (alphas, more) = _numbers(blocks, "--blocks"), _numbers(alpha, "--alpha")
    factors = _factors(n_nodes, degree_spread, run.seed)
    run.draw(mixed_model(n_nodes, table, alphas.ravel(), factors, run.seed), files + more)


def rdpg(positions: Positions, *, run: Run) -> None:
    """The random dot product graph."""
    from grdpg_gpu.models.latent import product_model
    from grdpg_gpu.readers.lists import read_positions

    run.draw(product_model(read_positions(positions), None), [positions])


def grdpg(
    positions: Positions,
    signs: Annotated[str, typer.Option(metavar="1,-1,…", help="One for each column.")],
    *,
    run: Run,
) -> None:
    """The generalised random dot product graph."""
    from grdpg_gpu.models.latent import product_model
    from grdpg_gpu.readers.lists import read_positions

    diagonal, files = _numbers(signs, "--signs")
    run.draw(product_model(read_positions(positions), diagonal.ravel()), [positions, *files])


def hoff(
    positions: Positions,
    alpha: Annotated[
        float, typer.Option(metavar="X", help="The log odds of an edge at distance 0.")
    ],
    *,
    run: Run,
) -> None:
    """Hoff's distance model: logistic(α − distance)."""
    from grdpg_gpu.models.latent import distance_model
    from grdpg_gpu.readers.lists import read_positions

    run.draw(distance_model(read_positions(positions), alpha), [positions])


simulate = parsing.group(
    [sbm, mmsbm, rdpg, grdpg, hoff, enterprise],
    name="simulate",
    help="Draw a random graph, and write its truth beside it: source,target.",
)
