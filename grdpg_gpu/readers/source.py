"""From anything that a user gives to tables: each input is recognised, and opened by its format."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.interchange import libraries_of, native
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers import files
from grdpg_gpu.readers.formats import frames, json, lines, logs, matrices, network_files, networks
from grdpg_gpu.readers.formats.parquet import is_parquet, open_parquet
from grdpg_gpu.readers.formats.workbooks import open_workbook
from grdpg_gpu.readers.options import FILE_OPTIONS, TEXT_OPTIONS, ReadOptions
from grdpg_gpu.readers.shares import check_shareable, own_tables
from grdpg_gpu.readers.tables import Table
from grdpg_gpu.readers.text.delimited import Head, open_text, split_head


class Format(NamedTuple):
    open: Callable[[Any, ReadOptions], Table | Graph | None]
    """Takes a ``Head`` if the format is text, and otherwise a path. None stands for no rows."""
    suffixes: str = ""
    start: str | None = None
    """A pattern for the first lines of a file, after any comments unless it starts with ^."""
    takes: tuple[str, ...] = ("encoding",)


_TEXT = (*TEXT_OPTIONS, "encoding")
FORMATS = {
    "table": Format(open_text, takes=_TEXT),
    "matrix": Format(open_text, takes=_TEXT),
    "parquet": Format(open_parquet, ".parquet .pq .parq", takes=()),
    "excel": Format(open_workbook, ".xlsx .xlsm .xlsb .xls .ods", takes=("sheet", "header")),
    "npz": Format(matrices.read_npz, ".npz", takes=()),
    "mtx": Format(matrices.read_matrix_market, ".mtx", r"^%%MatrixMarket"),
    "json": Format(json.open_json, ".json .jsonl .ndjson", r'\{\s*"|\[\s*[{[]'),
    "zeek": Format(logs.open_zeek, start=r"^(#.*\n)*#fields\t"),
    **{name: Format(logs.open_lanl) for name in logs.LANL},
    "konect": Format(lines.open_konect, start=r"^% *(sym|asym|bip) +\w", takes=_TEXT),
    "networkx": Format(lines.open_networkx, start=r"[^{\n]+[ ,;\t]\{('.*)?\} *\n"),
    "dimacs": Format(
        lines.open_dimacs, start=r"(c\b.*\n\s*)*p +[a-z]+ +\d+ +\d+\s+([cn]\b|[ae] +\d)"
    ),
    "metis": Format(lines.open_metis, ".metis"),
    "adjacency-list": Format(
        lines.open_adjacency_list, ".adjlist", r"^#.*\n# GMT .*\n", ("delimiter", "encoding")
    ),
    "graphml": Format(network_files.open_xml, ".graphml .xml", r"<(\?xml|graphml|gexf)\b"),
    "gexf": Format(network_files.open_xml, ".gexf"),
    "gml": Format(network_files.open_gml, ".gml", r"((Creator|Version) .*\n\s*)*graph\s*\["),
    "pajek": Format(network_files.open_pajek, ".net .paj", r"\*(vertices\s+\d|network\s)"),
}
_UNREAD = {
    "Graphviz DOT": (
        ".dot .gv",
        r'(//.*\n\s*|/\*[\s\S]*?\*/\s*)*(strict +)?(di)?graph( +(\w+|".*"))?\s*\{',
    ),
    "GUESS GDF": (".gdf", r"nodedef>"),
    "UCINET DL": (".dl", r"dl[\s,]+n[rc]? *[= ] *\d"),
    "NetDraw VNA": (".vna", r"\*(node|tie) data"),
    "GraphStream DGS": (".dgs", r"DGS00\d\n"),
    "LEDA": (".gw .lgr", r"LEDA\.GRAPH\n"),
    "Cytoscape SIF": (".sif", None),
    "Trivial Graph Format": (".tgf", r"(\d+( .*)?\n)+#\n\d+ \d"),
    "graph6": (".g6 .s6", r">>(graph|sparse)6<<"),
    "a list of printed tuples": ("", r"\[?[(\[][^()\[\]\n]+,[^()\[\]\n]+[)\]],? *[\n(\[]"),
    "an archive or a program's own data": (".npy .mat .pkl .pickle .rds .gephi .tar .tgz", None),
}
_SUFFIXES = {suffix: name for name, kind in FORMATS.items() for suffix in kind.suffixes.split()}
_SUFFIXES |= {
    suffix: name for name, (suffixes, _) in _UNREAD.items() for suffix in suffixes.split()
}


class Parts(NamedTuple):
    """The tables that one input is made of."""

    first: Table
    tables: Iterator[tuple[Table | None, float]]
    """All of them, each opened when its turn comes, with its share of the work."""


def open_edges(data: Any, options: ReadOptions, comm: Communicator = SOLO) -> Parts | Graph:
    if (opened := open_input(data, options, comm)) is None:
        raise InputError(f"There are no edges in {files.describe(files.list_files(data)[0])}.")
    return opened


def open_input(data: Any, options: ReadOptions, comm: Communicator = SOLO) -> Parts | Graph | None:
    """None if there are no rows. A matrix is a ``Graph`` already: it is taken as given."""
    if options.format not in (None, *FORMATS):
        raise InputError(f"--format is one of {', '.join(FORMATS)}, not {options.format!r}.")
    if files.as_paths(data):
        found = list(files.find_files(data))
        paths = [path for path, _ in found]
        opened, shares = _open_files(paths, dict(found), options, comm), files.shares_of(paths)
    else:
        opened, shares = iter([_open_object(data, options)]), [1.0]
    seen: list[Any] = []
    for table in opened:
        if isinstance(table, Graph):
            return table
        seen.append(table)
        if table is not None:
            return Parts(table, zip(chain(seen, opened), shares, strict=True))  # type: ignore[arg-type]
    return None


def _open_object(data: Any, options: ReadOptions) -> Table | Graph:
    kind = f"a {type(data).__name__}"
    options.refuse(kind, *FILE_OPTIONS)
    if frames.is_frame(data) and options.format in (None, "table", "matrix"):
        return _as_asked(frames.open_frame(data, options), options)
    if hasattr(data := native(data), "shape") and options.format in (None, "matrix"):
        return matrices.matrix_graph(data, options)
    options.refuse(kind, "format")
    if (libraries := libraries_of(data)) & {"networkx", "igraph"}:
        opener = networks.open_networkx if "networkx" in libraries else networks.open_igraph
        return opener(data, options)
    raise InputError(
        f"Cannot make a graph from {kind}. Give a path, a matrix, a table of edges or a NetworkX "
        "or igraph graph. For lists of edges, use Graph.from_edges."
    )


def _open_files(
    paths: list[Path], folders: dict[Path, Path | None], options: ReadOptions, comm: Communicator
) -> Iterator[Any]:
    is_mixed = len(set(map(files.format_suffix, paths))) > 1

    def open_part(path: Path) -> Any:
        name, start = format_of(path, options)
        if not is_mixed:  # Otherwise an option may be meant for another part.
            others = (option for option in FILE_OPTIONS if option not in FORMATS[name].takes)
            options.refuse(f"{files.describe(path)}, which is read as {name}", *others)
        opened = _as_asked(FORMATS[name].open(start, options), options)
        if len(paths) > 1 and (isinstance(opened, Graph) or (opened and opened.declared.nodes)):
            raise InputError(f"{path} is a whole graph, not a table. Give it on its own.")
        if isinstance(opened, Table) and (folder := folders[path]):
            _place_in_folder(opened, path.relative_to(folder), paths[0])
        return opened

    if comm.size == 1:
        return map(open_part, paths)
    check_shareable(paths, comm)
    return own_tables(paths, open_part, comm)


def _place_in_folder(table: Table, path: Path, first: Path) -> None:
    if table.headings is None:
        if files.family(path) != files.family(first):
            raise InputError(
                f"{table.name} has no header, and is not named like {first.name}, so it may be "
                "another table. Give the files that hold the edges by name."
            )
        return
    for heading, value in files.partitions(path).items():
        if heading not in table.headings:
            table.constants[len(table.samples)] = value
            table.samples.append([value] * len(table.samples[0]))
            table.headings = [*table.headings, heading]


def format_of(path: Path, options: ReadOptions, errors: str = "strict") -> tuple[str, Any]:
    """The name of a file's format, and what that opens: its ``Head`` if it is text, or its path."""
    by_suffix = "parquet" if is_parquet(path) else _SUFFIXES.get(files.format_suffix(path))
    is_cells = options.format in ("table", "matrix") and by_suffix in ("parquet", "excel")
    name, start = by_suffix if is_cells else options.format or by_suffix, cast(Any, path)
    if name in ("graphml", "gexf"):
        file = files.XmlFile(path, options.encoding)
        start = Head(file, [], file.blocks(), False)
    elif name is None or (name in FORMATS and "encoding" in FORMATS[name].takes):
        start = split_head(files.TextFile(path, options.encoding, errors))
    if (name := name or _recognise(start)) in _UNREAD:
        raise InputError(
            f"{files.describe(path)} looks like {name}, which cannot be read. Save its edges as "
            "CSV or GraphML. If it is a table, give --format table."
        )
    return name, start


def _recognise(head: Head) -> str:
    text = "".join(line[:2000].rstrip("\r\n") + "\n" for line in head.lines[:200])
    patterns = {name: kind.start for name, kind in FORMATS.items()}
    for name, start in (patterns | {name: x for name, (_, x) in _UNREAD.items()}).items():
        comments = "" if start and start[0] == "^" else r"\s*+([#%].*\s*+)*+"
        if start and re.match(f"{comments}(?:{start})", text, re.IGNORECASE):
            return name
    if files.format_suffix(head.file.path) == ".graph" and re.match(r"(%.*\n)*+ *\d+ \d+", text):
        raise InputError(
            f"{head.file.name} is named as METIS graphs are, and may be one. Give --format metis, "
            "or --format table if each line is an edge."
        )
    return "table"


def _as_asked(opened: Any, options: ReadOptions) -> Any:
    return (
        matrices.read_matrix(opened, options) if opened and options.format == "matrix" else opened
    )
