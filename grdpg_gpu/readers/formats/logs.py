"""The logs of Los Alamos and of Zeek."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.formats.json import open_json
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import ZEEK, Batch, Declared, Table
from grdpg_gpu.readers.text.delimited import Head, TextTable, fixed_table
from grdpg_gpu.readers.text.layout import COMMENT, Layout

LANL = {
    "lanl-auth": "time source-user target-user source target package logon orientation outcome",
    "lanl-flows": "time duration source source-port target target-port protocol packets bytes",
    "lanl-netflow": "time duration source target protocol source-port target-port source-packets "
    "target-packets source-bytes target-bytes",
    "lanl-redteam": "time user source target",
}


def open_lanl(head: Head, options: ReadOptions) -> Table | None:
    headings = LANL[options.format or ""].split()
    outcome = (7, 8) if options.format == "lanl-auth" else ()
    declared = Declared(directed=True, unset="?", absent_weight=0, outcome=outcome)
    table = fixed_table(head, Layout(",", COMMENT, len(headings), headings=headings), declared)
    # The auth and flows files are as wide as each other, but only flows have durations.
    second = table.samples[1] if table else []
    if table and not (second and second[0].isdecimal() == (headings[1] == "duration")):
        raise InputError(
            f"{table.name} does not start with the columns of --format {options.format}: "
            f"{', '.join(headings)}."
        )
    return table


def open_zeek(head: Head, options: ReadOptions) -> Table | None:
    fields = next(
        (x.rstrip("\r\n").split("\t")[1:] for x in head.lines if x[:8] == "#fields\t"), []
    )
    if not fields and "".join(head.lines[:20]).lstrip()[:1] in ("{", ""):
        return open_json(head, options)
    if not fields:
        raise InputError(
            f"{head.file.name} is not a Zeek log: that has a #fields line, or is JSON."
        )
    layout = Layout("\t", "#", len(fields), headings=fields, quotes=False, counts_comments=False)
    return fixed_table(head, layout, ZEEK, _ZeekTable)


class _ZeekTable(TextTable):
    """Logs that were joined each bring a #fields line, and a field may have been added."""

    def jobs(self, columns: Sequence[int]) -> Iterator[tuple[Any, float]]:
        headings, table, chosen = self.headings or [], self, columns
        for (block, line, n_lines), share in super().jobs(columns):
            pieces = re.split(rb"(?m)^(?=#fields\t)", block) if b"#" in block else [block]
            for piece in filter(None, pieces):
                if piece.startswith(b"#fields\t"):
                    fields = piece.splitlines()[0].decode(errors="replace").split("\t")[1:]
                    if lost := [headings[at] for at in columns if headings[at] not in fields]:
                        raise InputError(f"{self.name}, line {line:,}: the fields lack {lost[0]}.")
                    table = replace(
                        self, layout=replace(self.layout, width=len(fields)), expected={}
                    )
                    chosen = [fields.index(headings[column]) for column in columns]
                n_lines = piece.count(b"\n") if pieces[1:] else n_lines
                yield (table, chosen, (piece, line, n_lines)), share
                line += n_lines

    def read(self, columns: Sequence[int], job: Any) -> Batch:
        return TextTable.read(*job)
