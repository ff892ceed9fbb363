"""Results as named columns, which files and data frames share. Arrow loads only when needed."""

from typing import IO, TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends import Array, is_on_device
from grdpg_gpu.errors import GrdpgError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Columns = dict[str, Any]
"""NumPy or Arrow arrays of one length."""

_GROUP_ROWS = 1 << 18  # Only one row group is ever copied for Arrow.


def on_host(array: Array) -> Any:
    return array.get() if is_on_device(array) else array


def numbered(prefix: str, matrix: Array, first: int = 1) -> Columns:
    """The columns of a matrix as x1, x2, …"""
    return {f"{prefix}{first + i}": column for i, column in enumerate(on_host(matrix).T)}


def node_columns(nodes: Any, right_nodes: Any, values: Columns, right_values: Columns) -> Columns:
    """A row for each node. If bipartite, targets follow sources, and ``side`` says which."""
    if right_nodes is None:
        return {name: on_host(column) for name, column in ({"node": nodes} | values).items()}
    import pyarrow as pa

    from grdpg_gpu.graph import arrow

    names = [arrow.to_arrow(on_host(side)) for side in (nodes, right_nodes)]
    if names[0].type != names[1].type:
        names = [side.cast(arrow.TEXT) for side in names]
    sides = arrow.to_arrow(np.repeat([0, 1], [len(nodes), len(right_nodes)]))
    return (
        {"node": pa.concat_arrays(names)}
        | {key: np.append(on_host(values[key]), on_host(right_values[key])) for key in values}
        | {"side": arrow.from_texts(["source", "target"]).take(sides)}
    )


def position_columns(result: Any, **more: Array) -> Columns:
    """node, x1, …, xd of an embedding or a placement; if directed, then y1, …, yd."""
    values, right = numbered("x", result.positions) | more, result.right_positions
    if result.right_nodes is not None:
        return node_columns(result.nodes, result.right_nodes, values, numbered("x", right))
    values |= {} if right is None else numbered("y", right)
    return node_columns(result.nodes, None, values, {})


def as_arrow(column: Any) -> "pa.Array":
    import pyarrow as pa

    from grdpg_gpu.graph import arrow

    return column if isinstance(column, pa.Array) else arrow.to_arrow(np.asarray(on_host(column)))


def as_table(columns: Columns) -> "pa.Table":
    import pyarrow as pa

    return pa.table({name: as_arrow(column) for name, column in columns.items()})


def as_frame(columns: Columns) -> "pd.DataFrame":
    try:
        return as_table(columns).to_pandas()
    except ImportError:
        raise GrdpgError("to_frame needs pandas. Install it with `pip install pandas`.") from None


class Tabular:
    """A result that is also a table."""

    def table_columns(self) -> Columns:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """Return the result as a pandas table, with the headings that its command writes."""
        return as_frame(self.table_columns())


def write_parquet(columns: Columns, stream: IO[bytes], metadata: dict[str, bytes]) -> None:
    import pyarrow.parquet as pq

    n_rows = len(next(iter(columns.values())))
    schema = as_table({name: column[:1] for name, column in columns.items()}).schema
    # Arrow's own schema would hide the metadata from those who read the schema.
    options = {"use_dictionary": False, "store_schema": False, "write_page_checksum": True}
    with pq.ParquetWriter(stream, schema, **options) as writer:
        for start in range(0, max(n_rows, 1), _GROUP_ROWS):
            rows = slice(start, start + _GROUP_ROWS)
            writer.write_table(as_table({name: column[rows] for name, column in columns.items()}))
        writer.add_key_value_metadata(metadata)
