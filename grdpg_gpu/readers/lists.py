"""Lists that go with a graph: pairs to score, and hosts known to be intruders."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.graph.names import NameIndex
from grdpg_gpu.readers.columns import USUAL_HEADINGS, choose_columns, simplify
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, one_file, refusing_damage
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.paths import PARQUET_SUFFIXES, open_table
from grdpg_gpu.readers.tables import Batch, Table, open_parquet
from grdpg_gpu.readers.text.delimited import Head, open_headed, split_head

_HOST_HEADINGS = USUAL_HEADINGS["source"] | {"host", "node", "name", "computer"}


def read_pairs(path: Path, encoding: str) -> tuple[list[pa.Array], bool]:
    """The sources and the targets of every row, and whether the first row may be a header."""
    options = ReadOptions(encoding=encoding, weight=False)
    table = open_table(one_file(path), options)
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
    path = one_file(path)
    parquet = format_suffix(path) in PARQUET_SUFFIXES
    head = None if parquet else split_head(TextFile(path, encoding))
    if head and _is_bare_list(head):
        with refusing_damage(path):
            lines = re.split("[\r\n]+", b"".join(head.blocks).decode())
        names = [line.strip().strip('"') for line in _rows(lines)]
    else:
        table = open_headed(head, _is_host_heading) if head else open_parquet(path)
        names = _columns(table, [_host_column(table)])[0].to_pylist() if table else []
    if not names:
        raise InputError(f"There are no hosts in {describe(path)}.")
    return list(dict.fromkeys(names))


def _is_host_heading(cell: str) -> bool:
    return simplify(cell) in _HOST_HEADINGS


def _is_bare_list(head: Head) -> bool:
    """Whether there is one name on each line, and no heading over them."""
    rows = [line.strip() for line in _rows(head.lines)]
    if any(re.search("[,;|\t]", row) for row in rows):
        return False
    # A heading is in the first row, or in the first after a title and a blank line.
    after_gap = [b for a, b in pairwise(head.lines[:20]) if not a.strip()]
    words = (word.strip('"') for row in _rows([*rows[:1], *after_gap[:1]]) for word in row.split())
    return not any(map(_is_host_heading, words))


def _rows(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and line[0] != "#" and line[:2] != "% "]


def _host_column(table: Table) -> int:
    found = [at for at, heading in enumerate(table.headings or []) if _is_host_heading(heading)]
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
    with batch.naming_rows():
        checked = NameIndex(1).prepare(names)
    return (checked if isinstance(checked, pa.Array) else arrow.to_arrow(checked)).cast(arrow.TEXT)
