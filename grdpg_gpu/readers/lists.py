"""Lists that go with a graph: pairs to score, and hosts known to be intruders."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.graph.names import MissingName, NameIndex
from grdpg_gpu.readers.columns import USUAL_HEADINGS, choose_columns, simplify
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, list_files
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.paths import PARQUET_SUFFIXES, open_table
from grdpg_gpu.readers.tables import Batch, Table
from grdpg_gpu.readers.text import open_text, split_head

_HOST_HEADINGS = USUAL_HEADINGS["source"] | {"host", "node", "name", "computer"}


def read_pairs(path: Path, encoding: str) -> tuple[list[pa.Array], bool]:
    """The sources and the targets of every row, and whether the first row may be a header."""
    options = ReadOptions(encoding=encoding, weight=False)
    table = open_table(list_files(path)[0], options)
    if table is None:
        return [arrow.from_texts([])] * 2, False
    try:
        columns = choose_columns(table, options)
    except InputError:
        raise InputError(f"Head two columns of {table.name} with source and target.") from None
    return _columns(table, [columns.source, columns.target]), table.doubtful_row is not None


def check_first_pair(path: Path, pairs: list[pa.Array], nodes: list[Any]) -> None:
    """A first row that may be a header is a pair if the graph has one of its names."""
    if all(locate(known, names[:1])[0] < 0 for known, names in zip(nodes, pairs, strict=True)):
        raise InputError(
            f"Cannot tell whether the first row of {describe(path)} is a header or a pair. "
            "Start the file with the header source,target."
        )


def read_hosts(path: Path, encoding: str) -> list[str]:
    """The distinct names in a list, in a table's source column, or in LANL's ``redteam.txt``."""
    path = list_files(path)[0]
    parquet = format_suffix(path) in PARQUET_SUFFIXES
    head = None if parquet else split_head(TextFile(path, encoding))
    if head and not any(re.search("[,;\t]", line.strip()) for line in _rows(head.lines)):
        lines = b"".join(head.blocks).decode(errors="replace").splitlines()
        names = [line.strip().strip('"') for line in _rows(lines)]
        names = names[bool(names) and simplify(names[0]) in _HOST_HEADINGS :]
    else:
        cells = (
            cell.strip(' "')
            for line in (head.lines[:20] if head else [])
            for cell in re.split("[,;\t\r\n]", line)
        )
        heading = next((cell for cell in cells if simplify(cell) in _HOST_HEADINGS), None)
        options = ReadOptions(encoding=encoding, source=heading)  # It marks the header.
        table = open_text(head, options) if head else open_table(path, options)
        names = _columns(table, [_host_column(table)])[0].to_pylist() if table else []
    if not names:
        raise InputError(f"There are no hosts in {describe(path)}.")
    return list(dict.fromkeys(names))


def _rows(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and line[0] != "#"]


def _host_column(table: Table) -> int:
    headings = map(simplify, table.headings or [])
    found = [column for column, heading in enumerate(headings) if heading in _HOST_HEADINGS]
    if len(found) == 1:
        return found[0]
    # redteam.txt has the time, user@domain, the source and the target.
    filled = [cells for cells in table.samples if any(cells)]
    if not table.headings and len(filled) == 4 and all("@" in cell for cell in table.samples[1]):
        return 2
    raise InputError(
        f"Cannot tell which column of {table.name} holds the hosts. Give one name on each line, "
        "a table with a column headed source, or LANL's redteam.txt."
    )


def _columns(table: Table, columns: list[int]) -> list[pa.Array]:
    def convert(batch: Batch) -> list[pa.Array]:
        return [names_as_text(names, batch) for names in batch.columns]

    batches = [[arrow.from_texts([])] * len(columns), *table.batches(columns, convert)]
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]


def names_as_text(names: pa.Array, batch: Batch) -> pa.Array:
    """A column of names of any type, as ``TEXT``. A missing name is refused."""
    if names.type == arrow.TEXT and not names.null_count and arrow.lengths(names).all():
        return names
    try:
        checked = NameIndex(1).prepare(names)
    except MissingName as missing:
        raise InputError(
            f"{batch.where(missing.row)}: a name is missing. Fill or remove that row."
        ) from None
    return (checked if isinstance(checked, pa.Array) else arrow.to_arrow(checked)).cast(arrow.TEXT)
