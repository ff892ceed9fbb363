"""Latent positions to draw a graph from: a table with the columns x1, x2, …"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pv
import pyarrow.parquet as pq

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.columns import simplify
from grdpg_gpu.readers.files import format_suffix
from grdpg_gpu.readers.paths import PARQUET_SUFFIXES


def read_positions(path: Path) -> np.ndarray:
    """Return (n, d) numbers. Headings may count from x0, and other columns are left out."""
    suffix = format_suffix(path)
    try:
        if suffix in PARQUET_SUFFIXES:
            table = pq.read_table(path)
        else:
            delimiter = "\t" if suffix == ".tsv" else ","
            table = pv.read_csv(path, parse_options=pv.ParseOptions(delimiter=delimiter))
        matches = (re.fullmatch(r'"?x(\d+)"?', simplify(name)) for name in table.column_names)
        found = sorted((int(match[1]), at) for at, match in enumerate(matches) if match)
        columns = [table.column(at).cast(pa.float64()).to_numpy() for _, at in found]
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read positions from {path}: {str(error)[:200]}. Give Parquet, or UTF-8 text "
            "with the headings first, commas between cells (tabs in .tsv) and decimal points."
        ) from None
    numbers = [number for number, _ in found]
    if not found or numbers not in ([*range(len(found))], [*range(1, len(found) + 1)]):
        raise InputError(
            f"{path} needs columns headed x1, x2, …, each once and with commas between, not "
            f"{table.column_names[:10]}."
        )
    positions = np.column_stack(columns)
    if len(bad := np.argwhere(~np.isfinite(positions))):
        row, column = bad[0]
        raise InputError(f"{path}, row {row + 1:,}: x{numbers[column]} is missing or not finite.")
    return positions
