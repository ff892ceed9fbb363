"""Lists that go with a graph: pairs to score, known intruders, and latent positions."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.columns import USUAL_HEADINGS, choose_columns, simplify
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, one_file, refusing_damage
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.paths import PARQUET_SUFFIXES, open_table
from grdpg_gpu.readers.tables import Batch, Table, open_parquet
from grdpg_gpu.readers.text.delimited import Head, open_headed, split_head
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers

_HOST_HEADINGS = USUAL_HEADINGS["source"] | {"host", "node", "name", "computer"}


def read_pairs(path: Path, encoding: str, known: Sequence[Any] = ()) -> list[pa.Array]:
    """The sources and the targets of every row.

    A first row that may be a header is a pair if the ``known`` sources or targets have its name.
    """
    options = ReadOptions(encoding=encoding, weight=False)
    if (table := open_table(one_file(path), options)) is None:
        return [arrow.from_texts([])] * 2
    try:
        columns = choose_columns(table, options)
    except InputError:
        raise InputError(f"Head two columns of {table.name} with source and target.") from None
    pairs = _columns(table, [columns.source, columns.target])
    firsts = [locate(nodes, names[:1]) for nodes, names in zip(known, pairs, strict=False)]
    if table.doubtful_row and firsts and max(firsts) < 0:
        raise InputError(
            f"Cannot tell whether the first row of {table.name} is a header or a pair. "
            "Start the file with the header source,target."
        )
    return pairs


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


def read_positions(path: Path) -> np.ndarray:
    """Return (n, d) numbers. Headings may count from x0, and other columns are left out."""
    table = _open_positions(one_file(path))
    headings = (table and table.headings) or []
    found = sorted((axis, at) for at, axis in enumerate(map(_axis, headings)) if axis is not None)
    axes = [axis for axis, _ in found]
    if not (table and found and axes[0] <= 1 and axes == [*range(axes[0], axes[0] + len(axes))]):
        raise InputError(
            f"{describe(path)} needs columns headed x1, x2, …, each once, not {headings[:10]}."
        )
    columns = [at for _, at in found]
    marks = [marks_of(table.samples[at], None, table.delimiter) for at in columns]

    def convert(batch: Batch) -> np.ndarray:
        return np.column_stack(
            [
                to_numbers(cells, batch.where, what=f"coordinate x{axis}", **mark)
                for cells, axis, mark in zip(batch.columns, axes, marks, strict=True)
            ]
        )

    positions = np.concatenate([np.zeros((0, len(axes))), *table.batches(columns, convert)])
    if not len(positions):
        raise InputError(f"There are no positions in {table.name}.")
    return positions


def _axis(heading: str) -> int | None:
    match = re.fullmatch(r"x([0-9]{1,9})", simplify(heading))
    return int(match[1]) if match else None


def _open_positions(path: Path) -> Table | None:
    if format_suffix(path) in PARQUET_SUFFIXES:
        return open_parquet(path, edges=False)
    # Only numbers are used, so the encoding of any names does not matter.
    head = split_head(TextFile(path, "utf-8", errors="replace"))
    return open_headed(head, lambda cell: _axis(cell) is not None)


def _columns(table: Table, columns: list[int]) -> list[pa.Array]:
    def convert(batch: Batch) -> list[pa.Array]:
        return list(map(batch.names, range(len(columns))))

    batches = [[arrow.from_texts([])] * len(columns), *table.batches(columns, convert)]
    return [pa.concat_arrays(parts) for parts in zip(*batches, strict=True)]
