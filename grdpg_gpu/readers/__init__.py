"""Make a ``Graph`` from files, or from another library's object."""

import os
from collections.abc import Iterable
from typing import Any, Literal

from grdpg_gpu.backends import Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import Graph
from grdpg_gpu.readers.options import Column, ReadOptions

__all__ = ["as_graph", "read_graph"]


def read_graph(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    directed: bool | None = None,
    bipartite: bool = False,
    symmetrize: str | None = None,
    source: Column | None = None,
    target: Column | None = None,
    weight: Column | Literal[False] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    backend: str | Backend = "auto",
) -> Graph:
    """Read delimited text, Parquet, Matrix Market, ``.npz``, GraphML, GML or Pajek.

    Parameters
    ----------
    paths
        A file, ``"-"`` for standard input, or the parts of one table: several files or a folder.
    directed
        Left out, a table is undirected unless its format declares otherwise, and a matrix is
        undirected if it is symmetric.
    bipartite
        Sources and targets are two sets of nodes, even where their names agree.
    symmetrize
        ``"sum"``, ``"mean"`` or ``"max"``: the weight of an undirected pair whose two directions
        differ. Left out, such a pair is refused.
    source, target, weight
        Columns, by heading or by position from 1. ``weight=False`` ignores any weights.
    header
        Whether the first row is a header, where its content does not tell.
    delimiter, decimal
        The characters between cells and before decimals, where the content does not tell.
    encoding
        That of a text file.
    backend
        Where the adjacency is built: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

    Returns
    -------
    Graph
        Its ``notes`` name any columns and lines that were not used.
    """
    from grdpg_gpu.readers.files import list_files
    from grdpg_gpu.readers.paths import read_files

    options = ReadOptions(
        directed=directed,
        bipartite=bipartite,
        symmetrize=symmetrize,
        source=source,
        target=target,
        weight=weight,
        header=header,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        backend=backend,
    )
    return read_files(list_files(paths), options)


def as_graph(graph: Any, *, backend: str | Backend = "auto", **options: Any) -> Graph:
    """Take a graph in any form that the package accepts, with the options of ``read_graph``.

    That is a ``Graph`` (returned as it is), a path or a list of paths, a sparse or dense matrix,
    a NetworkX or igraph graph, or a pandas, Polars, Arrow or cuDF table of edges.
    """
    if isinstance(graph, Graph):
        return graph
    if hasattr(graph, "to_graph"):  # Events
        return graph.to_graph(symmetrize=options.get("symmetrize"), backend=backend)
    # Objects are known by the modules of their classes, so that no library has to be imported.
    libraries = {kind.__module__.partition(".")[0] for kind in type(graph).__mro__}
    is_frame = hasattr(type(graph), "schema") or hasattr(graph, "columns")
    if not is_frame and hasattr(graph, "shape"):
        return Graph.from_matrix(graph, backend=backend, **options)
    parts = graph if isinstance(graph, list | tuple) else [graph]
    if parts and all(isinstance(part, str | os.PathLike) for part in parts):
        return read_graph(parts, backend=backend, **options)
    chosen = ReadOptions(backend=backend, **options)
    if libraries & {"networkx", "igraph"}:
        from grdpg_gpu.readers.networks import from_igraph, from_networkx

        return (from_networkx if "networkx" in libraries else from_igraph)(graph, chosen)
    if is_frame and libraries & {"pandas", "polars", "pyarrow", "cudf"}:
        from grdpg_gpu.readers.frames import from_device_frame, from_frame

        return (from_device_frame if "cudf" in libraries else from_frame)(graph, chosen)
    raise InputError(
        f"Cannot make a graph from a {type(graph).__name__}. Give a path, a matrix, a table of "
        "edges or a NetworkX or igraph graph. For lists of edges, use Graph.from_edges."
    )
