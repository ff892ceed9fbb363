"""From files to a graph: each format goes to its reader."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.edges import first_table, read_tables
from grdpg_gpu.readers.event_rows import EventRows, LogOptions, time_column
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, shares_of
from grdpg_gpu.readers.formats import network_files
from grdpg_gpu.readers.formats.logs import is_zeek_head, open_log
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.shares import check_shareable, own_tables
from grdpg_gpu.readers.tables import Table, open_parquet
from grdpg_gpu.readers.text.delimited import Head, open_text, split_head
from grdpg_gpu.readers.text.times import Periods

PARQUET_SUFFIXES = (".parquet", ".pq")
_WHOLE_GRAPHS = (".npz", ".mtx", *network_files.FORMATS)
_UNREAD: tuple[str, ...] = (".xlsx", ".xls", ".ods", ".gexf", ".json", ".adjlist")
_UNREAD += (".npy", ".mat", ".pkl", ".tar", ".tgz")
OTHER_SUFFIXES = (*_WHOLE_GRAPHS, *_UNREAD)
"""Those that promise something other than a table of text or Parquet."""


def read_files(paths: list[Path], options: ReadOptions, comm: Communicator) -> Graph:
    first, suffix = paths[0], format_suffix(paths[0])
    head, whole = None, options
    if comm.size > 1:
        check_shareable(paths, comm)
        whole = replace(options, backend="cpu")  # Only a process's own rows go to its GPU.
    if len(paths) == 1 and suffix not in (*PARQUET_SUFFIXES, *_UNREAD):
        if suffix in network_files.FORMATS:
            network = network_files.read_network(first, network_files.FORMATS[suffix], whole)
            return network.shared(comm, options.backend)
        head = None if suffix == ".npz" else split_head(TextFile(first, options.encoding))
        if head is None or suffix == ".mtx" or has_banner(head):
            from grdpg_gpu.readers.formats.matrices import read_matrix_market, read_npz

            matrix = read_matrix_market(head, whole) if head else read_npz(first, whole)
            return matrix.shared(comm, options.backend)
    if options.source is None and options.target is None and is_zeek(first, options.encoding, head):
        log = _read_zeek(paths, LogOptions(**vars(whole)))
        flows = log.to_graph(symmetrize=options.symmetrize, backend=whole.backend)
        return flows.shared(comm, options.backend)
    opener = partial(open_table, options=options)
    tables: Iterable[Table | None] = map(opener, paths)
    if comm.size > 1:
        tables = own_tables(paths, opener, comm)
    elif head:
        tables = [open_text(head, options)]
    graph = read_tables(tables, shares_of(paths), options, comm)
    if graph is None:
        raise InputError(f"There are no edges in {describe(first)}.")
    return graph


def _read_zeek(paths: list[Path], options: LogOptions) -> Events:
    heads = (split_head(TextFile(path, options.encoding)) for path in paths)
    first, tables = first_table(open_log(head, "zeek") for head in heads)
    if first is None:
        raise InputError(f"There are no events in {describe(paths[0])}.")
    whole = Periods(-math.inf, math.inf, math.inf, None)
    rows = EventRows(first, time_column(first, options) or 0, options, whole)
    rows.add_all(tables, shares_of(paths))
    return rows.to_events({})


def open_table(path: Path, options: ReadOptions) -> Table | None:
    """Parquet or delimited text, by suffix. None if the file has no rows."""
    suffix = format_suffix(path)
    if suffix in PARQUET_SUFFIXES:
        return open_parquet(path)
    if suffix in _UNREAD:
        raise InputError(
            f"Cannot read {suffix} files. Save the edges of {path} as CSV or Parquet."
            + " For a Zeek log, give --format zeek." * (suffix == ".json")
        )
    head = None if suffix in _WHOLE_GRAPHS else split_head(TextFile(path, options.encoding))
    if head is None or has_banner(head):
        raise InputError(f"{describe(path)} is a whole graph, not a table. Give it on its own.")
    return open_text(head, options)


def is_zeek(path: Path, encoding: str, head: Head | None = None) -> bool:
    """Whether this is a conn.log that can be read again from its start, which a pipe cannot."""
    if not path.is_file() or format_suffix(path) in (*PARQUET_SUFFIXES, *OTHER_SUFFIXES):
        return False
    return is_zeek_head(head or split_head(TextFile(path, encoding)))


def has_banner(head: Head) -> bool:
    return bool(head.lines) and head.lines[0].lower().startswith("%%matrixmarket")
