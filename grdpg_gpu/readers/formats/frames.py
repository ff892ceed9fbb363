"""Tables of edges in memory: pandas, Polars, Arrow and cuDF."""

from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.interchange import libraries_of
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.names import as_column
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS, Table, memory_table


def is_frame(data: Any) -> bool:
    has_columns = hasattr(type(data), "schema") or hasattr(data, "columns")
    return has_columns and bool(libraries_of(data) & {"cudf", "pandas", "polars", "pyarrow"})


def open_frame(frame: Any, options: ReadOptions) -> Table:
    if "cudf" in libraries_of(frame):
        return _open_device_frame(frame)
    frame = frame.collect() if hasattr(type(frame), "collect") else frame
    if not hasattr(frame, "iloc"):
        table = pa.table(frame)
        return memory_table(
            "the table", table.column_names, len(table), lambda i, n: as_column(table[i][:n])
        )
    index, named = frame.index, [("", frame.index)] * (options.format == "matrix")
    if options.format is None and options.source is None and options.target is None:
        # Three unnamed rows of three may be weighted edges.
        is_square = index.equals(frame.columns) and list(frame.columns) not in ([0, 1], [0, 1, 2])
        if is_square or (frame.columns.name is not None and index.name is not None):
            raise InputError(
                "This frame has labels on both its rows and its columns, so it is a matrix and "
                "not a table of edges. Give format='matrix'."
            )
    # An index with a name, as groupby leaves the keys, is a column too. Positions skip it.
    levels = [name for name in index.names if name is not None and name not in frame.columns]
    named += [(str(heading), column.array) for heading, column in frame.items()]
    named += [(str(x), index.get_level_values(x)) for x in levels if options.format != "matrix"]
    headings = [heading for heading, _ in named]
    return memory_table("the table", headings, len(frame), lambda i, n: as_column(named[i][1][:n]))


def _open_device_frame(frame: Any) -> Table:
    """Only its first rows come to the host, unless its names are not integers."""
    head = frame.head(SAMPLE_ROWS).to_arrow(preserve_index=False)
    whole = cache(lambda: frame.to_arrow(preserve_index=False))

    def column(number: int, n_rows: int) -> pa.Array:
        return as_column((head if n_rows <= SAMPLE_ROWS else whole())[number])

    table = memory_table("the table", head.column_names, len(frame), column)
    table.on_device = partial(edge_columns, frame)
    return table


def edge_columns(
    frame: Any, source: int, target: int, weight: int | None
) -> tuple[Any, Any, Any] | None:
    """The columns at these positions as CuPy arrays, which share the frame's memory.

    None unless the names are integers, any weights are numbers, and nothing is missing.
    """
    kinds = {source: "iu", target: "iu"} | ({} if weight is None else {weight: "iufb"})
    columns = {position: frame[frame.columns[position]] for position in kinds}
    for position, column in columns.items():
        # Pandas's nullable types have a kind too, but ``to_cupy`` fails on them.
        kind = column.dtype.kind if isinstance(column.dtype, np.dtype) else "O"
        if kind not in kinds[position] or column.null_count:
            return None
    arrays = {position: column.to_cupy() for position, column in columns.items()}
    return arrays[source], arrays[target], None if weight is None else arrays[weight]
