"""A ``Graph`` from any input."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.connection import as_communicator
from grdpg_gpu.backends.interchange import behind_proxy, is_proxy, is_tensor, native
from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.accumulator import EdgeAccumulator
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import BaseGraph, GraphMetadata
from grdpg_gpu.graph.names import look_alikes
from grdpg_gpu.readers.columns import choose_columns, likely_times, time_columns
from grdpg_gpu.readers.edge_table import EdgeTable
from grdpg_gpu.readers.events import gather_events, read_events, to_events
from grdpg_gpu.readers.files import as_paths
from grdpg_gpu.readers.options import COLUMN_OPTIONS, FILE_OPTIONS, TIME_OPTIONS, ReadOptions, Time
from grdpg_gpu.readers.periods import Cuts
from grdpg_gpu.readers.source import Parts, open_edges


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
    """Read a table of edges, a matrix or a graph file. An option that cannot apply is refused.

    Parameters
    ----------
    paths
        A file, ``"-"`` for standard input, or the parts of one table: several files or a folder.
    directed, bipartite
        Left out, a table is undirected unless its format declares otherwise, and a matrix is
        undirected if it is symmetric. If bipartite, sources and targets are two sets of nodes.
    symmetrize
        ``"sum"``, ``"mean"`` or ``"max"``: the weight of an undirected pair whose two directions
        differ. Left out, such a pair is refused.
    source, target, weight
        Columns, by heading or by position from 1. ``weight=False`` ignores any weights.
    skip_missing
        Drop and count the rows that lack a value. If False, ``-`` and ``NULL`` are names.
    format, sheet
        Such as ``"matrix"`` or ``"lanl-auth"``, where the file does not tell; a workbook's sheet.
    header, delimiter, quotes, decimal, encoding
        For text: whether the first row is a header, what stands between cells, whether ``"``
        quotes a cell, the decimal mark, and the encoding if it is not UTF-8.
    time, time_format, date_order, since, until
        As for ``read_events``, to keep the edges of some time.
    backend
        Where the adjacency is built: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    comm
        An mpi4py communicator, all of whose processes make this call with the same paths. Each
        reads a share and keeps some rows. Only ``embed`` and ``cluster`` take such a graph.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return as_share(given, comm, backend=backend, **options)


def as_share(graph: Any, comm: Any, *, backend: str | Backend = "auto", **options: Any) -> Graph:
    """As ``as_graph``, but this process's share, of a graph that all of ``comm`` were given."""
    comm, chosen = as_communicator(comm), ReadOptions.of(options | {"backend": backend})
    if isinstance(graph, Graph):
        return _obeying(graph, chosen).shared(comm)
    if comm.size == 1:
        return as_graph(graph, backend=backend, **options)
    on_host = replace(chosen, backend="cpu")  # Only a process's own rows go to its GPU.
    if as_paths(graph):
        opened = open_edges(graph, on_host, comm)
        if isinstance(opened, Parts) and not opened.first.declared.nodes:
            return _to_graph(opened, chosen, comm)
        return _to_graph(opened, on_host).shared(comm, backend)
    return replace(as_graph(graph, backend="cpu", **options), on_device=False).shared(comm, backend)


def as_graph(graph: Any, *, backend: str | Backend = "auto", **options: Any) -> Graph:
    """Take a graph in any form that the package accepts, with the options of ``read_graph``.

    That is a ``Graph``, ``Events``, a path or a list of paths, a sparse or dense matrix, PyTorch's
    ``edge_index``, a NetworkX or igraph graph, or a pandas, Polars, Arrow or cuDF table of edges.
    """
    chosen = ReadOptions.of(options | {"backend": backend})
    if isinstance(graph, Graph | GraphMetadata):
        graph.check_whole("This")
        return _obeying(graph.with_edges(), chosen)
    if isinstance(graph, Events):
        return read_events(graph, **options).to_graph(backend=backend)
    if is_proxy(graph):  # A program for pandas expects NumPy results, wherever its data is.
        return as_graph(behind_proxy(graph), backend=backend, **options).with_host_results()
    if is_tensor(graph) and _is_edge_index(ends := native(graph)):
        chosen.refuse("an edge_index", "format", *FILE_OPTIONS, *COLUMN_OPTIONS)
        return _from_arrays([ends[0], ends[1]], chosen)
    return _to_graph(open_edges(graph, chosen), chosen)


def as_log(
    log: Any, *, split: Time | None = None, window: str | None = None, **options: Any
) -> Events | Graph:
    """``read_events`` if the input has times, and otherwise ``as_graph``."""
    chosen = ReadOptions.of({"outcome": False} | options)
    if chosen.time is False or isinstance(log, BaseGraph) or is_tensor(log):
        return as_graph(log, **options)
    if isinstance(log, Events):
        return read_events(log, split=split, **options)
    opened = open_edges(behind_proxy(log), chosen)
    if isinstance(opened, Parts) and not opened.first.declared.nodes:
        if time_columns(first := opened.first, chosen):
            return to_events(opened, chosen, Cuts(chosen.since, chosen.until, split, window))
        if split is not None and (times := likely_times(first, choose_columns(first, chosen))):
            raise InputError(
                f"{first.name} may have times, in {times}. Name their column with --time, or give "
                "--untimed (time=False) to split the edges at random."
            )
    if chosen.given(*TIME_OPTIONS):
        return to_events(opened, chosen, Cuts(chosen.since, chosen.until, split, window))
    graph = _to_graph(opened, chosen)
    return graph.with_host_results() if is_proxy(log) else graph


def _is_edge_index(array: Any) -> bool:
    """Two rows of integers, as PyTorch Geometric keeps edges."""
    return array.ndim == 2 and array.shape[0] == 2 != array.shape[1] and array.dtype.kind in "iu"


def _obeying(graph: Graph, options: ReadOptions) -> Graph:
    """Its weights can be dropped. Any other option must ask for what it is already."""
    options.refuse("a Graph", "format", "decimal", *FILE_OPTIONS, *COLUMN_OPTIONS)
    asked = options.bipartite, options.is_directed(False)
    if options.has_direction and asked != (graph.bipartite, graph.directed):
        raise InputError(
            f"{graph} cannot change its kind. Give the direction when it is read, or pass its "
            "to_scipy() with the option."
        )
    return graph.without_weights() if options.weight is False else graph


def _from_arrays(edges: list[Any], options: ReadOptions) -> Graph:
    kind = {name: getattr(options, name) for name in ("bipartite", "symmetrize", "backend")}
    return Graph.from_edges(*edges, directed=options.is_directed(False), **kind)


def _to_graph(opened: Parts | Graph, options: ReadOptions, comm: Communicator = SOLO) -> Graph:
    if isinstance(opened, Graph):
        return opened
    options.refuse("a graph, which keeps no events", "outcome", "label")
    timed, first = bool(options.given(*TIME_OPTIONS)), opened.first
    table = EdgeTable(opened, options, timed=timed)
    if first.declared.nodes:
        return _from_positions(table, *first.declared.nodes)
    if comm.size == 1 and (timed or first.declared.unset):  # A log repeats its pairs.
        return gather_events(table).to_graph(backend=options.backend)
    if first.on_device:
        columns = table.columns
        if not (table.may_be_two_kinds or columns.direction or options.skip_missing) and (
            edges := first.on_device(*columns.ends, *columns.weight or [None])
        ):
            return _from_arrays(edges, options).with_reading(table.reading())
        options = replace(options, backend="cuda" if options.backend == "auto" else options.backend)
    return _from_names(table, options.backend, comm)


def _from_positions(table: EdgeTable, nodes: np.ndarray, right_nodes: np.ndarray | None) -> Graph:
    def arrays(edges: Any) -> list[Any]:
        weights = edges.weights if table.weighted else np.zeros(0)
        return [arrow.to_numpy(edges.sources), arrow.to_numpy(edges.targets), weights]

    batches = [[np.zeros(0, np.int32)] * 3, *table.batches(arrays, named=False)]
    rows, columns, weights = map(np.concatenate, zip(*batches, strict=True))
    table.finish()
    graph = Graph.from_indices(
        rows,
        columns,
        weights.astype(float) if table.weighted else None,
        nodes,
        right_nodes,
        directed=table.directed,
        symmetrize=table.symmetrize,
        backend=table.options.backend,
    )
    return graph.with_reading(table.reading())


def _from_names(table: EdgeTable, backend: str | Backend, comm: Communicator) -> Graph:
    edges = EdgeAccumulator(backend, comm, bipartite=table.bipartite, weighted=table.weighted)
    for ends, weights in table.batches(lambda rows: (edges.prepare(*rows[:2]), rows.weights)):
        edges.add(ends, weights)
        edges.expect(table.share_read, directed=table.directed)
    table.finish(comm)
    sides = edges.number_nodes(directed=table.directed)
    _check_first_rows(table, edges, sides)
    if table.may_be_two_kinds and sides[0].dtype.kind == "i" and edges.ends_overlap():
        table.refuse_two_kinds()
    fields = edges.assemble(directed=table.directed, symmetrize=table.symmetrize)
    fields["names"] = table.typed_names(fields["names"], sides)
    graph = Graph(**fields)
    if table.declared.undirected_if_mutual and not table.options.has_direction:
        graph = graph.undirected_if_mutual()
    return graph.with_reading(table.reading(*(note for x in sides for note in look_alikes(x))))


def _check_first_rows(table: EdgeTable, edges: EdgeAccumulator, sides: list[np.ndarray]) -> None:
    """Refuse a first row that the rest do not show to be an edge."""
    remedy = "Give --header or --no-header."
    counts, nodes = table.parts.first.possible_counts, sides[0]
    for n_nodes, n_edges in counts if nodes.dtype.kind == "i" and table.n_rows > 3 else ():
        others = nodes[nodes != n_edges]
        if table.n_rows - 1 in (n_edges, 2 * n_edges) and others.max(
            initial=0
        ) <= n_nodes <= 2 * len(nodes):
            raise InputError(
                f"The first row of {table.name} looks like counts, of {n_nodes:,} nodes and "
                f"{n_edges:,} edges. Give --header to skip it, or --no-header if it is an edge."
            )
    # One of its names must be in some row that is not a first row.
    firsts = Counter(name for _, ends in table.doubtful_rows for name in ends)
    for file, ends in table.doubtful_rows:
        judged = ends[:1] if ends == ["0", "1"] else ends  # As pandas heads columns.
        uses = (edges.count_uses(end, arrow.from_texts([x]))[0] for end, x in enumerate(judged))
        if not any(n_uses > firsts[name] for n_uses, name in zip(uses, judged, strict=True)):
            raise InputError(
                f"Cannot tell whether the first row of {file}, with {ends[0][:40]!r} and "
                f"{ends[1][:40]!r}, is a header or an edge. {remedy}"
            )
