"""cuDF tables of edges."""

from typing import Any

import numpy as np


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
