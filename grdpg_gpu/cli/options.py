"""The options that commands share.

A command takes a whole group by having a parameter of the group's type.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, cast

import typer

from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.summary import Summary
from grdpg_gpu.errors import InputError

if TYPE_CHECKING:
    from grdpg_gpu.cli.output import Writer
    from grdpg_gpu.embedding.result import Embedding
    from grdpg_gpu.embedding.tables import Columns
    from grdpg_gpu.graph.graph import Graph


def _input(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Input")


Seed = Annotated[int, typer.Option(min=0, metavar="N", help="One seed gives one result.")]
Json = Annotated[bool, typer.Option("--json", help="Print a summary as one JSON object.")]
Dimension = Annotated[
    int | None,
    typer.Option(
        "-d", "--components", min=1, metavar="N", help="Dimensions. Left out, the data decides."
    ),
]
Clusters = Annotated[
    int | None,
    typer.Option(
        "-k", "--clusters", min=1, metavar="N", help="How many. Left out, the data decides."
    ),
]
Covariates = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", readable=False, help="A table of what else is known of the nodes."
    ),
]
Backend = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda|cuda:N", help="auto takes a GPU if it is faster.")
]
Matrix = Literal["adjacency", "normalized", "regularized", "laplacian", "normalized-laplacian"]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    edges: Annotated[
        list[Path],
        typer.Argument(
            metavar="EDGES",
            readable=False,
            help="A graph file, the parts of a table (files or a folder), or - for standard input.",
        ),
    ]
    directed: Annotated[
        bool | None,
        _input("--directed/--undirected", help="Left out, as the format or the command has it."),
    ] = None
    bipartite: Annotated[
        bool, _input("--bipartite", help="Sources and targets are two sets of nodes.")
    ] = False
    symmetrize: Annotated[
        Literal["sum", "mean", "max"] | None,
        _input(help="Merge the weights of a pair's two directions."),
    ] = None
    source: Annotated[
        str | None, _input(metavar="COLUMN", help="A heading, or a position from 1.")
    ] = None
    target: Annotated[str | None, _input(metavar="COLUMN", help="As --source.")] = None
    weight: Annotated[str | None, _input(metavar="COLUMN", help="As --source.")] = None
    unweighted: Annotated[bool, _input("--unweighted", help="Ignore any weights.")] = False
    skip_missing: Annotated[
        bool | None, _input(help=r"Drop rows that lack a value, or take -, NULL and \N as names.")
    ] = None
    format: Annotated[
        str | None,
        _input(metavar="NAME", help="Such as matrix, table, json, metis, zeek or lanl-auth."),
    ] = None
    sheet: Annotated[str | None, _input(metavar="NAME", help="Of a workbook.")] = None
    header: Annotated[
        bool | None, _input("--header/--no-header", help="Whether the first row is a header.")
    ] = None
    delimiter: Annotated[
        str | None, _input(metavar="TEXT", help=r"Between cells; \t for a tab.")
    ] = None
    quotes: Annotated[bool | None, _input(help='Whether " quotes a cell.')] = None
    decimal: Annotated[Literal[".", ","] | None, _input(help="The decimal mark.")] = None
    encoding: Annotated[str, _input(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8"
    time: Annotated[str | None, _input(metavar="COLUMN", help="As --source.")] = None
    time_format: Annotated[
        str | None,
        _input(metavar="PATTERN", help="As strptime takes, or s, ms, us, ns, excel or number."),
    ] = None
    since: Annotated[str | None, _input(metavar="TIME", help="Keep events from then on.")] = None
    until: Annotated[str | None, _input(metavar="TIME", help="Keep events before then.")] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, _input(help="How to read a date such as 01/02/2024.")
    ] = None
    outcome: Annotated[
        str | None, _input(metavar="COLUMN", help="Tells a log's successes from its failures.")
    ] = None
    label: Annotated[
        str | None, _input(metavar="COLUMN", help="Says what each event of a log is known to be.")
    ] = None
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        import pyarrow as pa

        from grdpg_gpu.parallel.threads import n_threads

        pa.set_cpu_count(n_threads())  # Left alone, Arrow counts every core that it can see.

    def for_task(self, task: str, dimension: int | None = None) -> Self:
        """These options, with ``auto`` told what the graph is read for."""
        from grdpg_gpu.backends.tasks import for_task

        return replace(self, backend=cast(str, for_task(self.backend, task, dimension)))

    def files(self) -> list[Path]:
        from grdpg_gpu.readers.files import list_files

        return list_files(self.edges)

    def saved(self) -> "Embedding | None":
        """The embedding, if EDGES is a saved one."""
        from grdpg_gpu.embedding.result import load
        from grdpg_gpu.embedding.storage import is_saved

        if len(self.edges) > 1 or not is_saved(self.edges[0]):
            return None
        if self != type(self)(edges=self.edges, backend=self.backend):
            raise InputError(
                f"{self.edges[0]} is a saved embedding. Leave out the options for reading edges."
            )
        return load(self.edges[0], backend=self.backend)

    def options(self, comm: Any = None) -> dict[str, Any]:
        """The keywords of the reader."""
        from grdpg_gpu.backends.choice import start_backend
        from grdpg_gpu.backends.connection import as_communicator

        if self.unweighted and self.weight is not None:
            raise InputError("Give --weight or --unweighted, not both.")
        start_backend(self.backend, as_communicator(comm))
        options = {k: v for k, v in vars(self).items() if k not in ("edges", "unweighted")}
        options["weight"] = False if self.unweighted else self.weight
        options["delimiter"] = "\t" if self.delimiter == r"\t" else self.delimiter
        return options

    def log_options(self) -> list[str]:
        """Those in use that have EDGES read as a log of events."""
        names = ("time", "time_format", "date_order", "since", "until")
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name) is not None]

    def read(self, comm: Any = None) -> "Graph":
        from grdpg_gpu.readers.inputs import read_graph

        return read_graph(self.edges, comm=comm, **self.options(comm))


@dataclass(frozen=True, kw_only=True)
class Outputs:
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            readable=False,
            help="CSV, Parquet or JSON lines, by suffix. Left out, CSV goes to standard output.",
        ),
    ] = None
    json: Json = False

    @property
    def path(self) -> Path | None:
        """None for standard output."""
        return None if self.output == Path("-") else self.output

    def check(self, inputs: Sequence[Path] = (), **more: Path | None) -> None:
        """Call this before the work, so that none is lost to a bad path.

        ``more`` has the command's other tables, by the name of their option.
        """
        from grdpg_gpu.cli.output import check_table_path

        if self.path:
            check_table_path(self.path, inputs)
        self.check_more(inputs, **more)

    def check_more(self, inputs: Sequence[Path], **more: Path | None) -> None:
        from grdpg_gpu.cli.output import check_table_path

        taken = self.path and os.path.realpath(self.path)
        for option, path in more.items():
            if path == Path("-") or (path and os.path.realpath(path) == taken):
                raise InputError(f"--{option.replace('_', '-')} needs a file of its own.")
            if path:
                check_table_path(path, inputs)

    def write(
        self,
        columns: "Columns",
        summary: Summary,
        *,
        saving: "Embedding | None" = None,
        more: Mapping[Path, "Columns"] | None = None,
    ) -> None:
        """A Parquet file of the positions of the embedding ``saving`` can be loaded again."""
        from grdpg_gpu.cli.output import is_parquet, whole_table

        metadata = None
        if saving is not None and is_parquet(self.path):
            from grdpg_gpu.embedding.storage import metadata_of

            metadata = metadata_of(saving)
        written = self.send(whole_table(columns, self.path, metadata), more or {})
        conclude(summary, written, self.json)

    def send(self, writer: "Writer", more: Mapping[Path, "Columns"]) -> list[Path]:
        """Write the result, unless ``--json`` takes its place, and more tables. Lists the files."""
        from grdpg_gpu.cli.output import whole_table, write_all

        writers = {self.path: writer} if self.path or not self.json else {}
        writers |= {path: whole_table(columns, path) for path, columns in more.items()}
        write_all(writers)
        return list(filter(None, writers))


def conclude(summary: Summary, written: Iterable[Path], as_json: bool) -> None:
    terminal.say(*summary.lines, *(f"Wrote {path}." for path in written))
    if as_json:
        show_json(summary.facts)


def show_json(facts: dict[str, Any]) -> None:
    terminal.show(json.dumps(facts, default=lambda array: array.tolist()))
