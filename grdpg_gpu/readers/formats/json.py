"""JSON: an object on each line, a list of objects, or NetworkX's nodes and links."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.files import refusing_damage
from grdpg_gpu.readers.formats.networks import Network, attribute_column, open_network
from grdpg_gpu.readers.headings import simplify
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS, ZEEK, Batch, Table, memory_table, sampled
from grdpg_gpu.readers.text.delimited import Head, LineTable

type Key = tuple[Any, ...]
"""The way to a value through nested objects. Its heading has dots: source.ip."""
_MAX_DEPTH = 4


def open_json(head: Head, options: ReadOptions) -> Table | None:
    name, rows = head.file.name, [line for line in head.lines if line.strip()]
    if not rows:
        return head.check_empty()
    records = []
    for row in rows:
        with suppress(ValueError, RecursionError):
            records.append(json.loads(row))
        if not records:
            break
    if not records or not isinstance(records[0], dict) or (len(rows) == 1 and _lists(records[0])):
        return _open_document(head, options)
    keys = _keys(records)
    heads = [_column(records, key) for key in keys.values()]
    table = _JsonLines(
        name=name,
        headings=list(keys),
        file=head.file,
        blocks=head.blocks,
        keys=list(keys.values()),
        types=[head.type for head in heads],
        **sampled(heads),
    )
    if {"idorigh", "idresph"} <= set(map(simplify, keys)):
        table.declared = ZEEK
    return table


@dataclass(kw_only=True)
class _JsonLines(LineTable):
    keys: list[Key]
    types: list[pa.DataType]

    def read(self, columns: Sequence[int], job: tuple[bytes, int, int]) -> Batch:
        import pyarrow.json as pj

        block, line, n_lines = job

        def filled() -> list[tuple[int, bytes]]:
            return [(at, text) for at, text in enumerate(block.splitlines(), line) if text.strip()]

        def where(row: int) -> str:
            return f"{self.name}, line {filled()[row][0]:,}"

        fields = _fields({self.keys[column]: self.types[column] for column in columns})
        with suppress(pa.ArrowException):
            table = pj.read_json(
                pa.py_buffer(block),
                pj.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pj.ParseOptions(
                    explicit_schema=pa.schema(fields), unexpected_field_behavior="ignore"
                ),
            )
            table.validate(full=True)
            for _ in range(_MAX_DEPTH):
                table = table.flatten()
            if len(table) == n_lines or len(table) == len(filled()):
                names = (".".join(self.keys[column]) for column in columns)
                return Batch([table[name].combine_chunks() for name in names], where)
        # A field changes its type here, or a line is at fault, which Arrow does not name.
        records = [_loads(text, self.name, at) for at, text in filled()]
        return Batch([_column(records, self.keys[column]) for column in columns], where)


def _fields(types: dict[Key, pa.DataType]) -> list[pa.Field]:
    def kind(name: str) -> pa.DataType:
        below = {key[1:]: kind for key, kind in types.items() if key[0] == name}
        return below[()] if () in below else pa.struct(_fields(below))

    return [pa.field(name, kind(name)) for name in dict.fromkeys(key[0] for key in types)]


def _loads(text: bytes | str, name: str, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise InputError(f"{name}, line {line:,}: this is not JSON ({reason}). Mend it.") from None


def _open_document(head: Head, options: ReadOptions) -> Table | None:
    with refusing_damage(head.file.path):
        name, text = head.file.name, b"".join(head.blocks).decode()
    document = _loads(text, name)
    lists = {"": document} if isinstance(document, list) else _lists(document)
    if "nodes" in lists and (edges := lists.get("links") or lists.get("edges")):
        return _open_nodes_and_links(name, document, edges, options)
    if len(lists) != 1:
        raise InputError(f"{name} is JSON, and needs one list with an object for each edge.")
    [records] = lists.values()
    records = [dict(enumerate(row)) if isinstance(row, list) else row for row in records]
    keys = _keys(records[:SAMPLE_ROWS])
    ways = list(keys.values())
    table = memory_table(name, list(keys), len(records), lambda i, n: _column(records[:n], ways[i]))
    return table if keys else None


def _open_nodes_and_links(
    name: str, document: Any, edges: list[Any], options: ReadOptions
) -> Table:
    """Where nodes have no id, as in D3's files, links give their positions."""
    nodes = document["nodes"]
    if not all(isinstance(item, dict) for item in (*nodes, *edges)):
        raise InputError(f"Each node and each link of {name} must be an object.")
    has_ids = all("id" in node for node in nodes)
    ids = [str(node["id"] if has_ids else at) for at, node in enumerate(nodes)]
    ends = [[str(edge.pop(end, None)) for edge in edges] for end in ("source", "target")]
    network = Network.by_ids(name, ids, ends, nodes, edges, not document.get("directed"))
    return open_network(network, options, ("id", "name"))


def _lists(document: Any) -> dict[str, list[Any]]:
    """The lists of objects in an object."""
    items = document.items() if isinstance(document, dict) else ()
    return {key: x for key, x in items if isinstance(x, list) and x and isinstance(x[0], dict)}


def _keys(records: list[Any]) -> dict[str, Key]:
    def walk(value: Any, key: Key) -> Iterator[Key]:
        if isinstance(value, dict) and len(key) < _MAX_DEPTH:
            for name, inner in value.items():
                yield from walk(inner, (*key, name))
        elif key and value is not None and ascii(key).find("\\ud") < 0:  # No half of a character.
            yield key

    found = dict.fromkeys(key for record in records for key in walk(record, ()))
    return {".".join(map(str, key)): key for key in found}


def _column(records: list[Any], key: Key) -> pa.Array:
    for name in key:
        records = [value.get(name) if isinstance(value, dict) else None for value in records]
    return attribute_column(records)
