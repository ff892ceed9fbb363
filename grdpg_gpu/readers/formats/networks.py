"""NetworkX and igraph graphs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import methodcaller
from typing import Any

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.options import ReadOptions


def from_networkx(network: Any, options: ReadOptions) -> Graph:
    nodes, neighbors = zip(*network.adjacency(), strict=True) if len(network) else ((), ())
    position = dict(zip(nodes, range(len(nodes)), strict=True))
    rows = np.repeat(np.arange(len(nodes)), np.fromiter(map(len, neighbors), np.int64))
    columns = np.fromiter(map(position.__getitem__, chain.from_iterable(neighbors)), np.int64)
    attributes = list(chain.from_iterable(map(methodcaller("values"), neighbors)))
    if network.is_multigraph():
        repeats = np.fromiter(map(len, attributes), np.int64)
        rows, columns = np.repeat(rows, repeats), np.repeat(columns, repeats)
        attributes = list(chain.from_iterable(map(methodcaller("values"), attributes)))
    key, notes = _weight_key(list(set(chain.from_iterable(attributes))), options)
    weights = None if key is None else _to_weights(list(map(methodcaller("get", key), attributes)))
    if not network.is_directed():  # Each edge is listed from both its ends.
        once = rows <= columns
        rows, columns, weights = (
            rows[once],
            columns[once],
            None if weights is None else weights[once],
        )
    sides = [side for _, side in network.nodes(data="bipartite")] if options.bipartite else None
    edges = rows, columns, weights
    return _to_graph(edges, _to_names(nodes), network.is_directed(), sides, notes, options)


def from_igraph(
    network: Any, options: ReadOptions, name_keys: Sequence[str] = ("name",), first_number: int = 0
) -> Graph:
    """Nodes are named by the first of ``name_keys`` that tells them all apart, or numbered."""
    ends = np.fromiter(chain.from_iterable(network.get_edgelist()), np.int64)
    known = network.vs.attributes()
    nodes = np.arange(first_number, first_number + network.vcount())
    key, notes = _weight_key([key for key in network.es.attributes() if key != "id"], options)
    for name_key in filter(known.__contains__, name_keys):
        names = network.vs[name_key]
        if len(set(names) - {None, ""}) == len(names):
            nodes = _to_names(names)
            break
        notes.append(f"The {name_key} attribute repeats or is missing, so it does not name nodes.")
    weights = None if key is None else _to_weights(network.es[key])
    rows, columns = ends[0::2], ends[1::2]
    if not network.is_directed():  # Parallel edges add up, whichever end was given first.
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    side_key = next(filter(known.__contains__, ("bipartite", "type")), None)
    sides = network.vs[side_key] if options.bipartite and side_key else None
    return _to_graph((rows, columns, weights), nodes, network.is_directed(), sides, notes, options)


def _weight_key(keys: list[Any], options: ReadOptions) -> tuple[Any, list[str]]:
    """The edge attribute to use as the weight, and a note of the others."""
    keys = sorted(keys, key=str)
    wanted = "weight" if options.weight is None else options.weight
    found = [key for key in keys if key == wanted]
    found = found or [key for key in keys if str(key).casefold() == str(wanted).casefold()]
    if options.weight and not found:
        raise InputError(f"The edges have no attribute {wanted!r} for --weight. They have {keys}.")
    key = found[0] if found and options.weight is not False else None
    unused = ", ".join(repr(other) for other in keys if other != key)
    return key, [f"Unused edge attributes: {unused}."] if unused else []


def _to_weights(values: list[Any]) -> np.ndarray:
    """An edge without the attribute weighs 1."""
    cells = np.fromiter(values, object, len(values))
    try:
        return np.where(np.equal(cells, np.array(None)), 1, cells).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Edge weights must be numbers: {error}.") from None


def _to_names(names: Sequence[Any]) -> np.ndarray:
    kinds = set(map(type, names))
    if all(issubclass(kind, str) for kind in kinds):
        return np.array(names, np.dtypes.StringDType())
    if all(issubclass(kind, int | float | np.number) for kind in kinds):
        numbers = np.array(names)
        if numbers.dtype.kind == "i" or (
            numbers.dtype.kind == "f"
            and (np.abs(numbers) < 2**53).all()
            and not (numbers % 1).any()
        ):
            return numbers.astype(np.int64)
    return np.fromiter(names, object, len(names))


def _to_graph(
    edges: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    nodes: np.ndarray,
    declared_directed: bool,
    sides: list[Any] | None,
    notes: list[str],
    options: ReadOptions,
) -> Graph:
    rows, columns, weights = edges
    right_nodes, directed = None, options.is_directed(declared_directed)
    if options.bipartite:
        right = np.array([side == 1 for side in sides or ()], bool)
        if sides is None or not set(sides) <= {0, 1} or (right[rows] == right[columns]).any():
            raise InputError(
                "To be read as bipartite, each node needs the attribute 'bipartite' or 'type', "
                "0 or 1, and each edge must join the two sides."
            )
        position = np.where(right, np.cumsum(right), np.cumsum(~right)) - 1
        flip = right[rows]
        rows, columns = (
            position[np.where(flip, columns, rows)],
            position[np.where(flip, rows, columns)],
        )
        nodes, right_nodes, directed = nodes[~right], nodes[right], False
    elif directed and not declared_directed:
        back = rows != columns
        rows, columns = np.append(rows, columns[back]), np.append(columns, rows[back])
        weights = None if weights is None else np.append(weights, weights[back])
    graph = Graph.from_indices(
        rows.astype(np.int32),
        columns.astype(np.int32),
        weights,
        nodes,
        right_nodes,
        directed=directed,
        symmetrize=options.symmetrize,
        backend=options.backend,
    )
    return replace(graph, notes=(*graph.notes, *notes))
