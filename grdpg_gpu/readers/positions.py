"""Latent positions to draw a graph from: a table with the columns x1, x2, …"""

import re
from pathlib import Path

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.columns import simplify
from grdpg_gpu.readers.files import TextFile, describe, format_suffix, one_file
from grdpg_gpu.readers.paths import PARQUET_SUFFIXES
from grdpg_gpu.readers.tables import Batch, Table, open_parquet
from grdpg_gpu.readers.text.delimited import open_headed, split_head
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers


def read_positions(path: Path) -> np.ndarray:
    """Return (n, d) numbers. Headings may count from x0, and other columns are left out."""
    table = _open(one_file(path))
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


def _open(path: Path) -> Table | None:
    if format_suffix(path) in PARQUET_SUFFIXES:
        return open_parquet(path, edges=False)
    # Only numbers are used, so the encoding of any names does not matter.
    head = split_head(TextFile(path, "utf-8", errors="replace"))
    return open_headed(head, lambda cell: _axis(cell) is not None)
