"""Lists that go with a graph: pairs to score, known intruders, and tables about its nodes."""

import csv
import re
from collections.abc import Callable, Iterable, Sized
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.interchange import behind_proxy, native
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers import files
from grdpg_gpu.readers.edge_table import EdgeTable
from grdpg_gpu.readers.formats.frames import is_frame
from grdpg_gpu.readers.headings import TIMES, USUAL_HEADINGS, simplify
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.source import Parts, format_of, open_input
from grdpg_gpu.readers.tables import Batch, Table
from grdpg_gpu.readers.text.delimited import Head, open_text
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers
from grdpg_gpu.readers.text.times import Clock

_HOST_HEADINGS = USUAL_HEADINGS["source"] | {"host", "node", "name", "computer"}


def read_pairs(pairs: Any, known: tuple[Any, Any] | None = None) -> tuple[Any, Any]:
    """The sources and the targets of a file, a table, a list of pairs or ``(sources, targets)``.

    A file's first row that may be a header is a pair if ``known`` sources or targets have a name
    of it.
    """
    pairs = behind_proxy(pairs)
    if not (is_frame(pairs) or (files.as_paths(pairs) and not isinstance(pairs, tuple))):
        return _two_columns(native(pairs))
    options = ReadOptions(weight=False, skip_missing=False)
    with files.advising_utf8():
        if (opened := open_input(pairs, options)) is None:
            return arrow.from_texts([]), arrow.from_texts([])
        if not isinstance(opened, Parts):
            raise InputError("Pairs are a table with the columns source and target, not a matrix.")
        try:
            table = EdgeTable(opened, options)
        except InputError:
            raise InputError(
                f"Head two columns of {opened.first.name} source and target."
            ) from None
        batches = list(table.batches(lambda edges: edges[:2]))
    ends = [_joined([batch[end] for batch in batches]) for end in (0, 1)]
    if (
        known
        and table.doubtful_rows
        and all(locate(x, y[:1])[0] < 0 for x, y in zip(known, ends, strict=True))
    ):
        raise InputError(
            f"Cannot tell whether the first row of {table.name} is a header or a pair. "
            "Start the file with the header source,target."
        )
    return ends[0], ends[1]


def _two_columns(pairs: Any) -> tuple[Any, Any]:
    """A list of tuples has a pair in each, and a tuple of lists has a column in each."""
    if len(getattr(pairs, "shape", ())) == 2 and pairs.shape.count(2) == 1:
        return tuple(pairs if len(pairs) == 2 else pairs.T)
    items: list[Any] = (
        list(map(native, pairs))
        if isinstance(pairs, Iterable) and not hasattr(pairs, "shape")
        else [""]
    )
    if all(isinstance(item, Sized) and not isinstance(item, str) for item in items):
        lengths = set(map(len, items))
        as_rows, as_columns = lengths <= {2}, len(items) == 2 and len(lengths) == 1
        if as_rows and as_columns:  # Only the types tell two pairs from two columns.
            as_rows = type(items[0]) is tuple and not isinstance(pairs, tuple)
            as_columns = type(items[0]) not in (tuple, type(pairs))
        if as_columns:
            return items[0], items[1]
        if as_rows:
            return [source for source, _ in items], [target for _, target in items]
    raise InputError(
        "Give the pairs as a list of tuples, [(source, target), …], or as a tuple of two lists of "
        "one length, (sources, targets)."
    )


def read_hosts(path: Path) -> list[str]:
    """The distinct names in a list, in a table's source column, or in LANL's ``redteam.txt``."""
    return list(dict.fromkeys(read_hosts_and_times(path, None)[0]))


def read_hosts_and_times(path: Path, clock: Clock | None) -> tuple[list[str], np.ndarray | None]:
    """The host of each row of such a file and, if it has them and a clock is given, the times."""
    times = None
    with files.advising_utf8():
        opened = _open(path, lambda cell: simplify(cell) in _HOST_HEADINGS, bare=True)
        if isinstance(opened, Head):
            names = [line.strip().strip('"') for line in _lines(opened) if line[:3] != "```"]
            top = [simplify(name) in _HOST_HEADINGS for name in names[:5]]
            names = names[top.index(True) + 1 :] if any(top) else names  # Under any title.
        elif not opened:
            names = []
        else:
            timed = [at for at, x in enumerate(opened.headings or ["time"]) if simplify(x) in TIMES]
            hosts, *cells = _whole(opened, [_host_column(opened), *timed[: bool(clock)]])
            names = hosts.cast(arrow.TEXT).to_pylist()
            if clock and cells:
                times = clock.read(cells[0], lambda row: f"{opened.name}, row {row + 1:,}").values
    if not (named := [at for at, name in enumerate(names) if name]):
        raise InputError(f"There are no hosts in {files.describe(path)}.")
    return [names[at] for at in named], None if times is None else times[named]


def read_hosts_and_pairs(path: Path) -> list[tuple[str, ...]]:
    """A host, or a source and a target, on each line of a text file. A header is optional."""
    with files.advising_utf8():
        name, head = format_of(files.one_file(path), ReadOptions(), "strict")
        if name != "table":
            raise InputError(f"{files.describe(path)} must be text: a host or a pair on each line.")
        lines = _lines(head)
    delimiter = next((mark for mark in "\t;," if any(mark in line for line in lines)), ",")
    cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [tuple(map(str.strip, row)) for row in cells if any(row)]
    headed = (n for n, row in enumerate(rows[:10]) if _HOST_HEADINGS & {*map(simplify, row)})
    if (top := next(headed, None)) is not None:  # Then other columns may hold remarks.
        headings = list(map(simplify, rows[top]))
        roles = _HOST_HEADINGS, USUAL_HEADINGS["target"]
        used = [headings.index(x) for role in roles for x in sorted(role & {*headings})[:1]]
        rows = [tuple(row[at] if at < len(row) else "" for at in used) for row in rows[top + 1 :]]
    if odd := [row for row in rows if not row[0] or any(row[2:])]:
        raise InputError(
            f"{files.describe(path)} has the line {delimiter.join(odd[0])[:80]!r}. Give a host, or "
            "source,target, on each line."
        )
    return [tuple(filter(None, row)) for row in rows]


def _lines(head: Head) -> list[str]:
    with files.refusing_damage(head.file.path):
        return _rows(re.split("[\r\n]+", b"".join(head.blocks).decode()))


def _host_column(table: Table) -> int:
    headings = map(simplify, table.headings or [])
    if len(found := [at for at, heading in enumerate(headings) if heading in _HOST_HEADINGS]) == 1:
        return found[0]
    # redteam.txt has the time, user@domain, the source and the target.
    filled = [cells for cells in table.samples if any(cells)]
    if not table.headings and len(filled) == 4 and all("@" in cell for cell in table.samples[1]):
        return 2
    raise InputError(
        f"Cannot tell which column of {table.name} holds the hosts. Give one name on each line, "
        "a table with a column headed source, or LANL's redteam.txt."
    )


def read_positions(path: Path) -> np.ndarray:
    """The (n, d) numbers headed x1, x2, … or x0, x1, …. Other columns are left out."""
    heading = re.compile(r"x[0-9]{1,9}").fullmatch
    # Only numbers are used, so the encoding of any names does not matter.
    table = _open(path, lambda cell: bool(heading(simplify(cell))), errors="replace")
    headings = list(map(simplify, (table and table.headings) or []))
    found = sorted((int(name[1:]), at) for at, name in enumerate(headings) if heading(name))
    axes, columns = [axis for axis, _ in found], [at for _, at in found]
    if not (found and axes[0] <= 1 and axes == [*range(axes[0], axes[0] + len(axes))]):
        raise InputError(
            f"{files.describe(path)} needs columns headed x1, x2, …, each once, "
            f"not {headings[:10]}."
        )
    marks = [marks_of(table.samples[at], None, table.delimiter) for at in columns]

    def convert(batch: Batch) -> list[np.ndarray]:
        named = zip(batch.columns, axes, marks, strict=True)
        return [to_numbers(x, batch.where, what=f"coordinate x{i}", **mark) for x, i, mark in named]

    positions = np.hstack([np.zeros((len(axes), 0)), *table.batches(columns, convert)]).T
    if not len(positions):
        raise InputError(f"There are no positions in {table.name}.")
    return np.ascontiguousarray(positions)


def read_columns(data: Any) -> dict[str, pa.Array]:
    """A file with a header, or a table in memory, by heading. Cells of text stay as typed."""
    with files.advising_utf8():
        table = _open(data, lambda cell: simplify(cell) in ("node", "id", "name"), header=True)
        if not (table and table.headings) or len(set(table.headings)) < len(table.headings):
            raise InputError("A table about nodes needs a header, with each heading once.")
        return dict(zip(table.headings, _whole(table, [*range(len(table.samples))]), strict=True))


def _open(
    data: Any,
    is_heading: Callable[[str], bool],
    *,
    bare: bool = False,
    header: bool | None = None,
    errors: str = "strict",
) -> Any:
    """A table of any width, whose header is the first line with a cell of this kind, or None.

    With ``bare``, text that has one name on each line and no heading is left as its ``Head``.
    """
    if not is_frame(data := behind_proxy(data)):
        name, head = format_of(data := files.one_file(data), ReadOptions(), errors)
        if name == "table":
            return _open_headed(head, is_heading, bare, header)
    format = "table" if is_frame(data) or name == "parquet" else name
    if isinstance(opened := open_input(data, ReadOptions(format=format)), Graph):
        raise InputError(f"{data} is a matrix, and a table is needed here.")
    return opened and opened.first


def _open_headed(
    head: Head, is_heading: Callable[[str], bool], bare: bool, header: bool | None
) -> Any:
    if bare and not any(re.search("[,;|\t]", row.strip()) for row in _rows(head.lines)):
        # A heading is in the first row, or in the first after a title and a blank line.
        after_gap = [b for a, b in pairwise(head.lines[:20]) if not a.strip()]
        words = " ".join(_rows(head.lines)[:1] + _rows(after_gap[:1])).split()
        if not any(is_heading(word.strip('"')) for word in words):
            return head
    for line in sorted(head.lines[:100], key=lambda line: line[0] in "#%"):  # Comments last.
        if heading := next(filter(is_heading, re.split(r'[\s,;|"]+', line[:100_000])), None):
            # Under a single heading, a comma or a space is part of the cell.
            alone = line.strip(' \r\n"#') == heading
            return open_text(
                head, ReadOptions(source=heading, delimiter="\t" if alone else None), 1
            )
    return open_text(head, ReadOptions(header=header), 1)


def _rows(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and line[0] != "#" and line[:2] != "% "]


def _whole(table: Table, columns: list[int]) -> list[pa.Array]:
    batches = list(table.batches(columns, lambda batch: batch.columns))
    return [_joined([arrow.plain(batch[at]) for batch in batches]) for at in range(len(columns))]


def _joined(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) != 1:
        parts = [arrow.from_texts([]), *(part.cast(arrow.TEXT) for part in parts)]
    return pa.concat_arrays(parts)
