"""Results as named columns, which files and data frames share. Arrow loads only when needed."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.errors import GrdpgError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

type Columns = dict[str, Any]
"""NumPy or Arrow arrays of one length."""

_GROUP_ROWS = 1 << 18  # Only one row group is ever copied for Arrow.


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


class Tabular:
    """A result that is also a table."""

    def table_columns(self) -> Columns:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """Return the result as a pandas table, with the headings that its command writes."""
        try:
            return as_table(self.table_columns()).to_pandas()
        except ImportError:
            raise GrdpgError(
                "to_frame needs pandas. Install it with `pip install pandas`."
            ) from None


def in_batches(columns: Columns, n_rows: int) -> Iterator[Columns]:
    """Cut a table into at least one batch."""
    for start in range(0, max(length(columns), 1), n_rows):
        yield {name: column[start : start + n_rows] for name, column in columns.items()}


def length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def write_parquet(columns: Columns, stream: IO[bytes], metadata: dict[str, bytes]) -> None:
    write_row_groups([columns], stream, metadata)


def write_row_groups(
    parts: Iterable[Columns], stream: IO[bytes], metadata: dict[str, bytes]
) -> None:
    """Write the parts of one table, of which there is at least one, as Parquet."""
    import pyarrow.parquet as pq

    groups = (as_table(batch) for part in parts for batch in in_batches(part, _GROUP_ROWS))
    first = next(groups)
    # Arrow's own schema would hide the metadata from those who read the schema.
    options = {"use_dictionary": False, "store_schema": False, "write_page_checksum": True}
    with pq.ParquetWriter(stream, first.schema, **options) as writer:
        for group in chain([first], groups):
            writer.write_table(group)
        writer.add_key_value_metadata(metadata)
