"""Tables about nodes, and a graph's edges on another list of nodes or without direction."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.graph.names import index_names

_NAME_HEADINGS = ("node", "id", "name")


def is_table(data: Any) -> bool:
    """A data frame, an Arrow table, or a pandas series with its index."""
    return hasattr(data, "columns") or hasattr(data, "iloc")


def keyed_columns(table: Any, n_nodes: int = 0) -> tuple[Any, dict[str, Any]]:
    """The names of a table about nodes, and its other columns.

    The names are the first of these: the column headed node, a pandas index that was set, the
    column headed id or name, the first column. But pandas' row numbers come before a first column
    that cannot be names, since it has fractions, or has repeats among a row for each node.
    """
    from grdpg_gpu.readers.lists import read_columns
    from grdpg_gpu.readers.text.numbers import is_number

    index, is_set, is_numbered = None, False, False
    if hasattr(table, "iloc"):
        table = table.to_frame() if table.ndim == 1 else table
        index, table = table.index, table.reset_index(drop=True).rename(columns=str)
        is_set = index.name is not None or index.dtype.kind != "i"
        first = table.iloc[:, 0] if table.shape[1] > 1 else None
        is_numbered = (
            first is None
            or first.dtype.kind in "fb"
            or (len(table) == n_nodes and not first.is_unique)
        )
    columns = read_columns(table)
    for heading in table.select_dtypes("category") if index is not None else ():
        columns[heading] = columns[heading].dictionary_encode()
    headings = {heading.lower(): heading for heading in columns}
    usual = [headings[name] for name in _NAME_HEADINGS[: 1 if is_set else None] if name in headings]
    if index is not None and not usual and (is_set or (is_numbered and n_nodes)):
        return index.to_numpy(), columns
    key, *others = columns
    if isinstance(table, str | os.PathLike) and key and not usual and all(map(is_number, others)):
        raise InputError(f"The first row of {table} may be no header. Head the names 'node'.")
    return columns.pop([*usual, key][0]), columns


def listed_nodes(nodes: Any) -> Any:
    """Names as they are, or those of a table or its file."""
    is_file = isinstance(nodes, str | os.PathLike)
    return keyed_columns(nodes)[0] if is_file or hasattr(nodes, "columns") else nodes


def undirected(graph: Graph) -> Graph:
    """A pair that is linked both ways is one edge, whose weights add up."""
    if not graph.directed:
        return graph
    merged = graph.symmetrized()
    matrix = merged.adjacency if graph.weighted else replace(merged.adjacency, values=None)
    return replace(graph, adjacency=matrix, n_edges=merged.n_edges, directed=False)


def with_nodes(graph: Graph, nodes: Any, right_nodes: Any = None) -> Graph:
    """Put these names first, in this order. Those that the graph lacks have no edges."""
    backend, matrix = graph.backend, graph.adjacency
    with backend.working("add the nodes", 24 * matrix.n_entries):
        names, places = _listed_first(graph, graph.nodes, nodes)
        right_names, right_places = None, places
        if graph.bipartite:
            right_nodes = graph.right_nodes if right_nodes is None else right_nodes
            right_names, right_places = _listed_first(graph, graph.right_nodes, right_nodes)
        shape = len(names), len(names if right_names is None else right_names)
        ends = places[matrix.rows(backend.xp)], right_places[matrix.columns]
        matrix = assemble(backend, *ends, matrix.values, shape)
    return replace(graph, adjacency=matrix, names=(names, right_names))


def _listed_first(graph: Graph, known: Array, listed: Any) -> tuple[Array, Array]:
    """All the names, and the new place of each that is known."""
    known, listed = on_host(known), on_host(listed)
    if not hasattr(listed, "__len__"):
        raise InputError(f"nodes must be a list of names, not {listed!r}.")
    names, first = known, np.zeros(0, np.int32)
    if len(listed):
        names, (_, first) = index_names(known, listed)
    rest = np.ones(len(names), bool)
    rest[first] = False
    if n_repeats := len(first) - int((~rest).sum()):
        raise InputError(f"nodes must list each name once, and {n_repeats:,} are repeats.")
    old = locate(names, known)
    names = names[np.concatenate([first, old[rest[old]]]).astype(np.int64)]
    places = graph.backend.asarray(locate(names, known), np.int32)
    return graph.backend.asarray(
        names
    ) if graph.on_device and names.dtype.kind == "i" else names, places
