"""Tables of edges in memory: pandas, Polars, Arrow and cuDF."""

from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.columns import choose_columns, unused_columns
from grdpg_gpu.readers.edges import read_tables
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS, Table, open_frame


def from_frame(frame: Any, options: ReadOptions) -> Graph:
    graph = read_tables([open_frame(frame)], [1.0], options)
    assert graph is not None
    return graph


def from_columns(sources: Any, targets: Any, weights: Any, options: ReadOptions) -> Graph:
    return Graph.from_edges(
        sources,
        targets,
        weights,
        directed=not options.bipartite and options.is_directed(False),
        bipartite=options.bipartite,
        symmetrize=options.symmetrize,
        backend=options.backend,
    )


def device_frame_head(frame: Any) -> Table:
    """The first rows of a cuDF table, on the host."""
    return open_frame(frame.head(SAMPLE_ROWS).to_arrow(preserve_index=False))


def from_device_frame(frame: Any, options: ReadOptions) -> Graph:
    """Integer names stay on the device. Other names are numbered on the host."""
    head = device_frame_head(frame)
    columns = choose_columns(head, options)
    edges = None
    if columns.direction is None:
        edges = edge_columns(frame, columns.source, columns.target, columns.weight)
    if edges is None:
        backend = "cuda" if options.backend == "auto" else options.backend
        return from_frame(frame.to_arrow(preserve_index=False), replace(options, backend=backend))
    graph = from_columns(*edges, options)
    return replace(graph, notes=(*graph.notes, *unused_columns(head, columns.used)))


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
