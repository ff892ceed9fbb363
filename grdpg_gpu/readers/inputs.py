"""Make a ``Graph`` from files, or from another library's object."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import Any

from grdpg_gpu.backends.connection import as_communicator
from grdpg_gpu.backends.interchange import behind_proxy, is_proxy, is_tensor, libraries_of, native
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.options import ReadOptions

__all__ = ["as_graph", "as_share", "collective", "read_graph"]


def collective[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For a function of a graph and ``comm``: an error on one process is raised on them all."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        graph, comm = arguments[0] if arguments else options.get("graph"), options.get("comm")
        comm = graph.comm if comm is None and isinstance(graph, Graph) else comm
        with as_communicator(comm).together():
            return function(*arguments, **options)

    return call


@collective
def read_graph(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    backend: str | Backend = "auto",
    comm: Any = None,
    **options: Any,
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
    comm
        An mpi4py communicator, all of whose processes make this call with the same paths. Each
        reads a share and keeps some rows. Only ``embed`` and ``cluster`` take such a graph.

    Returns
    -------
    Graph
        Its ``notes`` name any columns and lines that were not used.
    """
    from grdpg_gpu.readers.files import list_files
    from grdpg_gpu.readers.paths import read_files

    chosen = ReadOptions(backend=backend, **options)
    return read_files(list_files(paths), chosen, as_communicator(comm))


def as_share(graph: Any, comm: Any, *, backend: str | Backend = "auto", **options: Any) -> Graph:
    """As ``as_graph``, but this process's share, of a graph that all of ``comm`` were given."""
    comm = as_communicator(comm)
    if isinstance(graph, Graph):
        return graph.shared(comm)
    if comm.size == 1:
        return as_graph(graph, backend=backend, **options)
    if paths := as_paths(graph):
        return read_graph(paths, backend=backend, comm=comm, **options)
    whole = as_graph(graph, backend="cpu", **options)
    return replace(whole, on_device=False).shared(comm, backend)


def as_paths(graph: Any) -> list[Any]:
    """Empty unless this is a path, or a list of them."""
    parts = graph if isinstance(graph, list | tuple) else [graph]
    return list(parts) if all(isinstance(part, str | os.PathLike) for part in parts) else []


def library_of_frame(table: Any) -> str | None:
    """None unless this is a table of pandas, Polars, Arrow or cuDF."""
    known = libraries_of(table) & {"cudf", "pandas", "polars", "pyarrow"}
    return min(known) if known and _has_columns(table) else None


def _has_columns(thing: Any) -> bool:
    return hasattr(type(thing), "schema") or hasattr(thing, "columns")


def _is_edge_index(array: Any) -> bool:
    """Two rows of integers, as PyTorch Geometric keeps edges."""
    return array.ndim == 2 and array.shape[0] == 2 != array.shape[1] and array.dtype.kind in "iu"


def as_graph(graph: Any, *, backend: str | Backend = "auto", **options: Any) -> Graph:
    """Take a graph in any form that the package accepts, with the options of ``read_graph``.

    That is a ``Graph`` (returned as it is), a path or a list of paths, a sparse or dense matrix,
    PyTorch's ``edge_index``, a NetworkX or igraph graph, or a pandas, Polars, Arrow or cuDF table
    of edges.
    """
    if isinstance(graph, Graph):
        graph.check_whole("This")
        return graph
    if hasattr(graph, "to_graph"):  # Events
        return graph.to_graph(symmetrize=options.get("symmetrize"), backend=backend)
    if is_proxy(graph):  # A program for pandas expects NumPy results, wherever its data is.
        return as_graph(behind_proxy(graph), backend=backend, **options).with_host_results()
    from_torch, graph = is_tensor(graph), native(graph)
    if from_torch and _is_edge_index(graph):
        from grdpg_gpu.readers.formats.frames import from_columns

        return from_columns(graph[0], graph[1], None, ReadOptions(backend=backend, **options))
    if not _has_columns(graph) and hasattr(graph, "shape"):
        return Graph.from_matrix(graph, backend=backend, **options)
    if paths := as_paths(graph):
        return read_graph(paths, backend=backend, **options)
    chosen = ReadOptions(backend=backend, **options)
    if (libraries := libraries_of(graph)) & {"networkx", "igraph"}:
        from grdpg_gpu.readers.formats.networks import from_igraph, from_networkx

        return (from_networkx if "networkx" in libraries else from_igraph)(graph, chosen)
    if library := library_of_frame(graph):
        from grdpg_gpu.readers.formats.frames import from_device_frame, from_frame

        return (from_device_frame if library == "cudf" else from_frame)(graph, chosen)
    raise InputError(
        f"Cannot make a graph from a {type(graph).__name__}. Give a path, a matrix, a table of "
        "edges or a NetworkX or igraph graph. For lists of edges, use Graph.from_edges."
    )
