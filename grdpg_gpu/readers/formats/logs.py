"""The logs of Los Alamos and of Zeek, as tables with the headings time, source and target."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.readers.files import count
from grdpg_gpu.readers.tables import Batch, Table
from grdpg_gpu.readers.text.delimited import Head, TextTable
from grdpg_gpu.readers.text.layout import COMMENT, Layout

_LANL = {
    "lanl-auth": "time source-user target-user source target package logon orientation outcome",
    "lanl-flows": "time duration source source-port target target-port protocol packets bytes",
    "lanl-netflow": "time duration source target protocol source-port target-port source-packets "
    "target-packets source-bytes target-bytes",
    "lanl-redteam": "time user source target",
}
_ZEEK = {"ts": "time", "id.orig_h": "source", "id.resp_h": "target"}
_FILLED = rb"\S[^\n]*"
MISSING = dict.fromkeys(_LANL, "?") | {"zeek": "-"}
"""Each format, and what it writes for a host that is not known."""


def is_zeek_head(head: Head) -> bool:
    lines = (line.lstrip() for line in head.lines[:20])
    return any(line.startswith(("#fields\t", "{")) and "id.orig_h" in line for line in lines)


def open_log(head: Head, format: str) -> Table | None:
    """None if the file has no rows."""
    name, lines = head.file.name, [line.strip("\r\n") for line in head.lines]
    rows = [line for line in lines if line.strip() and line[0] != "#"]
    if not rows:
        head.check_empty()
        return None
    if format in _LANL:
        headings, delimiter = _LANL[format].split(), ","
    elif rows[0].lstrip().startswith("{"):
        return _open_json(head, rows[0])
    else:
        fields = next((line.split("\t")[1:] for line in lines if line.startswith("#fields\t")), [])
        _check_zeek_fields(name, fields)
        headings, delimiter = [_ZEEK.get(field, field) for field in fields], "\t"
    cells = [row.split(delimiter) for row in rows]
    whole = [row for row in cells if len(row) == len(headings)]
    # LANL's auth and flows files are as wide as each other, but only flows have durations.
    if not whole or (len(headings) == 9 and whole[0][1].isdecimal() != (headings[1] == "duration")):
        raise InputError(
            f"{name} starts with {rows[0][:80]!r}, but --format {format} has the columns "
            f"{', '.join(headings)}."
        )
    return TextTable(
        name=name,
        headings=headings,
        samples=[list(column) for column in zip(*whole, strict=True)],
        delimiter=delimiter,
        file=head.file,
        layout=Layout(delimiter, COMMENT if format in _LANL else "#", len(headings), []),
        blocks=head.blocks,
        first_line=1,
        format=format,
    )


def _check_zeek_fields(name: str, fields: Sequence[str]) -> None:
    if not set(_ZEEK) <= set(fields):
        raise InputError(
            f"{name} is not a Zeek conn.log: that has the fields {', '.join(_ZEEK)}, in a #fields "
            "line or in JSON."
        )


@dataclass(kw_only=True)
class _JsonTable(Table):
    head: Head
    fields: list[pa.Field]

    def batches[T](self, columns: Sequence[int], convert: Callable[[Batch], T]) -> Iterator[T]:
        schema = pa.schema([self.fields[column] for column in columns])
        return self._map(lambda job: convert(self._read(schema, *job)), self._numbered())

    def _numbered(self) -> Iterator[tuple[tuple[bytes, int], float]]:
        line = 1
        for block in self.head.blocks:
            if not block.isspace():
                yield (block, line), self.head.file.share_read
            line += count(block, b"\n")

    def _read(self, schema: pa.Schema, block: bytes, line: int) -> Batch:
        import pyarrow.json as pj

        def filled() -> list[tuple[int, bytes]]:
            return [(at, text) for at, text in enumerate(block.splitlines(), line) if text.strip()]

        def where(row: int) -> str:
            lines = filled()
            return f"{self.name}, line {lines[min(row, len(lines) - 1)][0]:,}"

        def parse(text: bytes) -> pa.Table:
            table = pj.read_json(
                pa.py_buffer(text),
                pj.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pj.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
            if len(table) < count(text, b"\n") and len(table) < len(re.findall(_FILLED, text)):
                raise pa.ArrowInvalid("expected one JSON object on each line")
            return table

        def fault(lines: list[tuple[int, bytes]]) -> str | None:
            try:
                parse(b"".join(text + b"\n" for _, text in lines))
            except pa.ArrowInvalid as error:
                return str(error).partition(" in row ")[0].rstrip(".")[:120]
            return None

        try:
            table = parse(block)
        except pa.ArrowInvalid:  # Its message does not always have the row.
            lines = filled()
            row = bisect_left(range(len(lines)), True, key=lambda n: bool(fault(lines[: n + 1])))
            reason = fault(lines[: row + 1]) or "this is not JSON"
            raise InputError(f"{where(row)}: {reason}. Mend or remove that line.") from None
        return Batch([column.combine_chunks() for column in table], where)


def _open_json(head: Head, line: str) -> Table:
    try:
        first = json.loads(line)
    except (ValueError, RecursionError):
        first = {}
    _check_zeek_fields(head.file.name, list(first))
    kinds = {key: arrow.TEXT if isinstance(x, str) else pa.float64() for key, x in first.items()}
    return _JsonTable(
        name=head.file.name,
        headings=[_ZEEK.get(key, key) for key in first],
        samples=[[str(value).encode(errors="replace").decode()] for value in first.values()],
        format="zeek",
        head=head,
        fields=[pa.field(key.encode(errors="replace"), kind) for key, kind in kinds.items()],
    )
