"""Graphs that list their nodes, as NetworkX's and igraph's do, opened as tables of edges."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import methodcaller
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Declared, Table, memory_table


class Attributes(NamedTuple):
    """Those of all the nodes, or of all the edges."""

    keys: list[Any]
    values: Callable[[Any], list[Any]]

    @classmethod
    def of(cls, items: Sequence[dict[Any, Any]]) -> Self:
        keys = sorted(set(chain.from_iterable(items)), key=str)
        return cls(keys, lambda key: list(map(methodcaller("get", key), items)))


class Network(NamedTuple):
    name: str
    nodes: Sequence[Any] | np.ndarray
    """Their names, unless an attribute has better ones."""
    rows: np.ndarray
    columns: np.ndarray
    two_way: Any
    """Whether the edges are undirected, for all or for each; None if the format does not say."""
    node_attributes: Attributes = Attributes.of([])
    edge_attributes: Attributes = Attributes.of([])
    bipartite: bool = False

    @classmethod
    def by_ids(
        cls,
        name: str,
        ids: list[str],
        ends: list[list[str]],
        nodes: list[dict[str, Any]],
        edges: list[dict[str, Any]],
        two_way: Any,
    ) -> Self:
        position = dict(zip(ids, range(len(ids)), strict=True))
        if len(position) < len(ids) or "" in position:
            raise InputError(f"The nodes of {name} must each have an id of their own.")
        try:
            rows, columns = (np.fromiter(map(position.__getitem__, end), np.int64) for end in ends)
        except KeyError as error:
            raise InputError(f"An edge of {name} ends at {error}, which is not a node.") from None
        return cls(name, ids, rows, columns, two_way, Attributes.of(nodes), Attributes.of(edges))


def open_networkx(graph: Any, options: ReadOptions) -> Table:
    nodes, neighbors = zip(*graph.adjacency(), strict=True) if len(graph) else ((), ())
    position = dict(zip(nodes, range(len(nodes)), strict=True))
    rows = np.repeat(np.arange(len(nodes)), np.fromiter(map(len, neighbors), np.int64))
    columns = np.fromiter(map(position.__getitem__, chain.from_iterable(neighbors)), np.int64)
    edges = np.fromiter(chain.from_iterable(map(methodcaller("values"), neighbors)), object)
    once = (rows <= columns) | graph.is_directed()  # Others are listed from both their ends.
    rows, columns, attributes = rows[once], columns[once], edges[once].tolist()
    if graph.is_multigraph():
        repeats = np.fromiter(map(len, attributes), np.int64)
        rows, columns = np.repeat(rows, repeats), np.repeat(columns, repeats)
        attributes = list(chain.from_iterable(map(methodcaller("values"), attributes)))
    sides = Attributes(["bipartite"], lambda key: [side for _, side in graph.nodes(data=key)])
    two_way, found = not graph.is_directed(), Attributes.of(attributes)
    return open_network(Network("the graph", nodes, rows, columns, two_way, sides, found), options)


def open_igraph(graph: Any, options: ReadOptions) -> Table:
    return open_network(igraph_network(graph, "the graph"), options, ["name"])


def igraph_network(graph: Any, name: str) -> Network:
    ends = np.fromiter(chain.from_iterable(graph.get_edgelist()), np.int64)
    nodes = Attributes(graph.vs.attributes(), graph.vs.__getitem__)
    edges = Attributes([key for key in graph.es.attributes() if key != "id"], graph.es.__getitem__)
    numbers = np.arange(graph.vcount())
    return Network(name, numbers, ends[0::2], ends[1::2], not graph.is_directed(), nodes, edges)


def open_network(network: Network, options: ReadOptions, name_keys: Sequence[str] = ()) -> Table:
    """Nodes are named by the first of ``name_keys`` that tells them all apart."""
    options.refuse(f"{network.name}, which lists its own nodes", "source", "target")
    names, notes = network.nodes, []
    for key in filter(network.node_attributes.keys.__contains__, name_keys):
        if len(set(map(str, found := network.node_attributes.values(key))) - {"None", ""}) == len(
            names
        ):
            names = found
            break
        notes.append(f"The {key} attribute repeats or is missing, so it does not name nodes.")
    nodes, rows, columns = (_to_names(names), None), network.rows, network.columns
    two_way, edges = np.broadcast_to(np.asarray(network.two_way, bool), len(rows)), None
    declares_directed = network.two_way is not None and not np.all(network.two_way)
    bipartite = options.bipartite or (network.bipartite and not options.has_direction)
    if declares_directed and two_way.any() and not options.has_direction:
        raise InputError(
            f"{network.name} has both directed and undirected edges. Give --undirected, or "
            "--directed to have each undirected edge go both ways."
        )
    if bipartite:
        nodes, rows, columns = _two_sides(network, nodes[0])
    elif not options.is_directed(declares_directed):
        flip = two_way & (rows > columns)  # Parallel edges add up, whichever end is given first.
        rows, columns = np.where(flip, columns, rows), np.where(flip, rows, columns)
    elif len(back := np.flatnonzero(two_way & (rows != columns))):
        edges = arrow.to_arrow(np.append(np.arange(len(rows)), back))
        rows, columns = np.append(rows, columns[back]), np.append(columns, rows[back])
    keys, values = network.edge_attributes

    def column(number: int, n_rows: int) -> pa.Array:
        if number < 2:
            return arrow.to_arrow((rows, columns)[number][:n_rows])
        cells = attribute_column(values(keys[number - 2])[:n_rows])
        return cells if edges is None else cells.take(edges[:n_rows])

    table = memory_table(network.name, ["", "", *map(str, keys)], len(rows), column)
    table.declared = Declared(
        ends=(0, 1), directed=declares_directed, bipartite=bipartite, absent_weight=1, nodes=nodes
    )
    table.notes = notes
    return table


def _two_sides(network: Network, nodes: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    keys, values = network.node_attributes
    sides = next((values(key) for key in ("bipartite", "type") if key in keys), [None])
    sides = [{"0": 0, "1": 1, "false": 0, "true": 1}.get(str(side).lower(), side) for side in sides]
    right, rows, columns = (
        np.array([side == 1 for side in sides], bool),
        network.rows,
        network.columns,
    )
    if not set(sides) <= {0, 1} or (right[rows] == right[columns]).any():
        raise InputError(
            "To be read as bipartite, each node needs the attribute 'bipartite' or 'type', "
            "0 or 1, and each edge must join the two sides."
        )
    position, flip = np.where(right, np.cumsum(right), np.cumsum(~right)) - 1, right[rows]
    rows, columns = np.where(flip, columns, rows), np.where(flip, rows, columns)
    return (nodes[~right], nodes[right]), position[rows], position[columns]


def attribute_column(values: list[Any]) -> pa.Array:
    """Numbers if all are, and otherwise text. None is missing."""
    cells, kinds = np.fromiter(values, object, len(values)), set(map(type, values)) - {type(None)}
    present = np.fromiter((value is not None for value in values), bool, len(values))
    if kinds and all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        numbers = np.array(np.where(present, cells, 0).tolist())
        if numbers.dtype.kind in "biuf" and (numbers.dtype.kind != "f" or kinds != {int}):
            column = arrow.to_arrow(numbers.astype(np.int8) if numbers.dtype == bool else numbers)
            return arrow.with_nulls(
                column.cast(pa.bool_()) if kinds == {bool} and present.all() else column, ~present
            )
    texts = ["" if value is None else str(value) for value in values]
    try:
        return arrow.from_texts(texts)
    except UnicodeError as error:
        raise InputError(f"Some text is not Unicode: {error}.") from None


def _to_names(names: Sequence[Any] | np.ndarray) -> np.ndarray:
    if isinstance(names, np.ndarray):
        return names
    kinds = set(map(type, names))
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(names, np.dtypes.StringDType())
    if all(issubclass(kind, int | float | np.number) for kind in kinds):
        numbers = np.array(names)
        are_whole = (
            numbers.dtype.kind == "f" and ((abs(numbers) < 2**53) & (numbers % 1 == 0)).all()
        )
        if numbers.dtype.kind == "i" or are_whole:
            return numbers.astype(np.int64)
    return np.fromiter(names, object, len(names))
