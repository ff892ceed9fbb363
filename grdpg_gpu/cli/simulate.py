"""``grdpg simulate``: a subcommand for each model, listed in ``MODELS``."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.enterprise import enterprise
from grdpg_gpu.cli.options import Json, Seed, show_json, with_groups
from grdpg_gpu.cli.summary import counted
from grdpg_gpu.errors import InputError

if TYPE_CHECKING:
    from grdpg_gpu.models.model import Model

Blocks = Annotated[
    str, typer.Option(metavar="ROWS", help="The block matrix, as '0.2,0.6;0.6,0.3' or a CSV file.")
]
Spread = Annotated[
    float,
    typer.Option(min=1, metavar="R", help="Draw degree factors log-uniformly from 1/R to 1."),
]
Positions = Annotated[
    Path,
    typer.Argument(
        metavar="POSITIONS", help="CSV or Parquet with columns x1, x2, … Row i becomes node i."
    ),
]


@dataclass(frozen=True, kw_only=True)
class Run:
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            readable=False,
            help="The edges: CSV or Parquet, by suffix. Left out, CSV goes to standard output.",
        ),
    ] = None
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="A row for each node. Left out, g.truth.csv goes beside -o g.csv.",
        ),
    ] = None
    json: Json = False
    backend: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda|cuda:N", help="Each draws the same graph.")
    ] = "auto"
    seed: Seed = 0

    def paths(self, inputs: Sequence[Path]) -> tuple[Path | None, Path | None]:
        """Of the edges and of the truth, checked."""
        from grdpg_gpu.cli.output import check_table_path
        from grdpg_gpu.readers.files import format_suffix

        edges, truth = None if self.output == Path("-") else self.output, self.truth
        if edges and not truth and (edges.is_file() or not edges.exists()):
            suffix = format_suffix(edges)
            at = edges.name.lower().rfind(suffix) if suffix else len(edges.name)
            truth = edges.with_name(f"{edges.name[:at]}.truth{edges.name[at:]}")
        if truth == Path("-") or (edges and truth and edges.resolve() == truth.resolve()):
            raise InputError(f"The truth needs a file of its own, not {truth}.")
        for path in filter(None, (edges, truth)):
            check_table_path(path, inputs)
        return edges, truth

    def write(self, model: "Model", inputs: Sequence[Path]) -> None:
        from grdpg_gpu.backends import get_backend
        from grdpg_gpu.cli.output import write_table

        (edges, truth), n_edges = self.paths(inputs), 0
        backend = get_backend(self.backend, model.n_picks)
        columns, facts = _truth(model) if truth or self.json else ({}, {})

        def batches() -> Iterator[tuple[Any, Any]]:
            nonlocal n_edges
            for sources, targets in model.edges(backend, self.seed):
                n_edges += len(sources)
                yield backend.to_host(sources), backend.to_host(targets)

        with backend.working("sample the graph"):
            if edges or not self.json:
                _stream(batches(), edges)
            else:
                for _ in batches():
                    pass
        if truth:
            write_table(columns, truth)
        kind = "directed; read it with --directed" if model.directed else "undirected"
        terminal.say(
            f"Drew {counted(model.n_nodes, 'node')} and {counted(n_edges, 'edge')}: {kind}.",
            *(f"Wrote {path}." for path in (edges, truth) if path),
        )
        if self.json:
            counts = {"n_nodes": model.n_nodes, "n_edges": n_edges}
            show_json(counts | {"directed": model.directed, "backend": backend.name} | facts)


def _truth(model: "Model") -> tuple[dict[str, Any], dict[str, Any]]:
    import numpy as np

    from grdpg_gpu.cli.output import numbered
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


def _stream(batches: Iterator[tuple[Any, Any]], path: Path | None) -> None:
    """Write each batch of edges as it is drawn."""
    import importlib

    import pyarrow as pa
    import pyarrow.csv as pv
    import pyarrow.parquet as pq

    from grdpg_gpu.backends.cpu.threads import ordered_map
    from grdpg_gpu.cli.output import replacing
    from grdpg_gpu.graph.arrow import to_arrow
    from grdpg_gpu.readers.files import STANDARD_CODECS, format_suffix
    from grdpg_gpu.readers.paths import PARQUET_SUFFIXES

    schema = pa.schema({"source": pa.int32(), "target": pa.int32()})
    tables = (pa.Table.from_arrays(list(map(to_arrow, ends)), schema=schema) for ends in batches)
    suffix, codec = ".csv", None
    if path:
        suffix, codec = format_suffix(path), STANDARD_CODECS.get(path.suffix.lower())
    delimiter = "\t" if suffix == ".tsv" else ","
    pack = importlib.import_module(codec).compress if codec else bytes

    def encode(table: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        pv.write_csv(table, sink, pv.WriteOptions(include_header=False, delimiter=delimiter))
        return pack(sink.getvalue().to_pybytes())

    with replacing(path) if path else terminal.standard_output() as stream:
        if suffix in PARQUET_SUFFIXES:
            with pq.ParquetWriter(stream, schema, use_dictionary=False) as writer:
                for table in tables:
                    writer.write_table(table)
            return
        stream.write(pack(f"{delimiter.join(schema.names)}\n".encode()))
        stream.writelines(ordered_map(encode, tables))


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
    run.write(block_model(counts.ravel(), table, factors, directed), files + more)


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
    run.write(mixed_model(n_nodes, table, alphas.ravel(), factors, run.seed), files + more)


def rdpg(positions: Positions, *, run: Run) -> None:
    """The random dot product graph."""
    from grdpg_gpu.models.latent import product_model
    from grdpg_gpu.readers.positions import read_positions

    run.write(product_model(read_positions(positions), None), [positions])


def grdpg(
    positions: Positions,
    signs: Annotated[str, typer.Option(metavar="1,-1,…", help="One for each column.")],
    *,
    run: Run,
) -> None:
    """The generalised random dot product graph."""
    from grdpg_gpu.models.latent import product_model
    from grdpg_gpu.readers.positions import read_positions

    diagonal, files = _numbers(signs, "--signs")
    run.write(product_model(read_positions(positions), diagonal.ravel()), [positions, *files])


def hoff(
    positions: Positions,
    alpha: Annotated[float, typer.Option(help="The log odds of an edge at distance 0.")],
    *,
    run: Run,
) -> None:
    """Hoff's distance model: logistic(α − distance)."""
    from grdpg_gpu.models.latent import distance_model
    from grdpg_gpu.readers.positions import read_positions

    run.write(distance_model(read_positions(positions), alpha), [positions])


MODELS: list[Callable[..., None]] = [
    sbm,
    mmsbm,
    rdpg,
    grdpg,
    hoff,
    enterprise,
]


def group() -> typer.Typer:
    app = typer.Typer(
        name="simulate",
        help="Draw a random graph, and write its truth beside it: source,target.",
        no_args_is_help=True,
    )
    for model in MODELS:
        app.command()(with_groups(model))
    return app
