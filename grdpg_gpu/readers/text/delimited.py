"""Delimited text, parsed by Arrow a block at a time on the thread pool.

A block that Arrow refuses is tidied, in a way that keeps its line numbers, and parsed again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.metadata import Skipped
from grdpg_gpu.readers.files import BYTE_ORDER_MARK, TextFile, count, refusing_damage
from grdpg_gpu.readers.limits import MAX_LINE_BYTES
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS, Batch, Declared, Table
from grdpg_gpu.readers.text.layout import BLANKS, COMMENT, Layout, Row, find_layout, split_rows

FORMULA = r"'*(?:=|[-+@][\s\S]*[(|!])"
"""The start of a name that a spreadsheet would run, which CSV guards with an apostrophe."""

_NO_QUOTES = "Mend that line, or give --no-quotes if quotes are part of the names"
_ONE_BYTE = "\x1f"  # Stands for a delimiter of several, which Arrow does not take.
_SAMPLE_BYTES = 1 << 17
_MAX_HEAD_LINES = 100 * SAMPLE_ROWS
_MAX_HEAD_BYTES = 5 * MAX_LINE_BYTES
_ROW = re.compile(rf"(?!{COMMENT})\s*\S")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


class Head(NamedTuple):
    """An open file, its comments and first rows as lines, and all its blocks from the start."""

    file: TextFile
    lines: list[str]
    blocks: Iterator[bytes]
    is_whole: bool
    """Whether the lines are all that the file has."""

    def check_empty(self) -> None:
        """A file whose first lines hold no row may be taken as empty only if there are no more."""
        if not self.is_whole:
            raise InputError(
                f"{self.file.name} has no table in its first {len(self.lines):,} lines."
            )


@dataclass(kw_only=True)
class LineTable(Table):
    """A table in a text file. A job is a block, its first line and its number of lines."""

    file: TextFile
    blocks: Iterator[bytes]
    first_line: int = 1
    takes: Callable[[int], bool] | None = None
    """Which blocks to read, by their number, if not all."""

    def jobs(self, columns: Sequence[int]) -> Iterator[tuple[Any, float]]:
        line = self.first_line
        for number, block in enumerate(self.blocks):
            n_lines = count(block, b"\n")
            if n_lines <= 1:
                n_lines = len(block.splitlines())
            if self.takes is None or self.takes(number):
                yield (block, line, n_lines), self.file.share_read
            line += n_lines


@dataclass(kw_only=True)
class TextTable(LineTable):
    layout: Layout
    long_delimiter: str | None = None

    def read(self, columns: Sequence[int], job: tuple[bytes, int, int]) -> Batch:
        block, line, n_lines = job
        has_quotes = self.layout.quotes is not False and b'"' in block
        if self.long_delimiter:
            block = block.replace(self.long_delimiter.encode(), _ONE_BYTE.encode())
        if BYTE_ORDER_MARK[:1] in block:  # Files that were joined each bring one.
            block = block.removeprefix(BYTE_ORDER_MARK)
            for end in (b"\n", b"\r"):
                block = block.replace(end + BYTE_ORDER_MARK, end)
        if any(byte in block for byte in self.layout.comment_starts):
            # A line with an odd quote may be the end of a cell that spans lines.
            rest = rb'[^"\r\n]*(?:"[^"\r\n]*"[^"\r\n]*)*' if has_quotes else rb"[^\r\n]*"
            block, n_comments = _blank(block, self.layout.comment.encode() + rest)
            self.skipped.append((Skipped.COMMENTS, n_comments * self.layout.counts_comments))
        arrays = None if self._needs_tidying(block) else self._parse(block, columns, self.expected)
        if arrays is None or not self._looks_whole(arrays, columns):
            block = self._tidy(block)
            arrays = self._parse(block, columns, {})
        if has_quotes and (arrays is None or len(arrays[0]) < n_lines):
            self._check_quotes(block, line, arrays)
        if arrays is None:
            self._refuse(block, line)
        if has_quotes and self.long_delimiter:
            arrays = [
                pc.replace_substring(x.cast(arrow.TEXT), _ONE_BYTE, self.long_delimiter)
                for x in arrays
            ]

        def where(row: int) -> str:
            found = next(islice(self._rows(block), row, None), None)
            return f"{self.name}, line {line + (found.line if found else row):,}"

        return Batch(arrays, where)

    def _rows(self, block: bytes) -> Iterator[Row]:
        return split_rows(_lines(block), self.layout.delimiter, self.layout.quotes)

    def _parse(
        self, block: bytes, columns: Sequence[int], types: dict[int, Any], quotes: bool = True
    ) -> list[pa.Array] | None:
        quote = quotes and self.layout.quotes is not False and b'"' in block and '"'
        names = [str(column) for column in range(self.layout.width)]
        chosen = {names[column]: types.get(column, arrow.TEXT) for column in columns}
        try:
            table = pv.read_csv(
                pa.py_buffer(block or b"\n"),
                pv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pv.ParseOptions(
                    delimiter=self._delimiter_in(block), quote_char=quote, newlines_in_values=True
                ),
                pv.ConvertOptions(
                    column_types=chosen, include_columns=list(chosen), null_values=[]
                ),
            )
        except pa.ArrowInvalid:
            return None
        arrays = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table)
        return [_clean(array) if array.type == arrow.TEXT else array for array in arrays]

    def _delimiter_in(self, block: bytes) -> str:
        tabs = self.layout.delimiter == BLANKS and b" " not in block
        return "\t" if tabs else self.layout.delimiter

    def _needs_tidying(self, block: bytes) -> bool:
        """Faults that Arrow would not notice."""
        if self.layout.delimiter == BLANKS:
            return b"\t" in block and b" " in block
        return b'"' in block and b" " in block and b' "' in block

    def _looks_whole(self, arrays: list[pa.Array], columns: Sequence[int]) -> bool:
        """Whether there is no blank row, and no second copy of the header."""
        if any(pa.types.is_integer(array.type) for array in arrays):
            return True
        lengths = [arrow.lengths(array) for array in arrays if array.type == arrow.TEXT]
        if not all(map(np.all, lengths)):
            return False
        if self.layout.header_line is None or self.headings is None:
            return True
        heading = self.headings[columns[0]]
        alike = arrow.to_arrow(np.flatnonzero(lengths[0] == len(heading.encode())))
        return (
            not len(alike)
            or not pc.is_in(arrays[0].take(alike), arrow.from_texts([heading])).true_count
        )

    def _tidy(self, block: bytes) -> bytes:
        mark = re.escape(self.layout.delimiter.encode())
        if self.layout.header_line:
            block, n_copies = _blank(block, re.escape(self.layout.header_line.encode()))
            self.skipped.append((Skipped.HEADERS, n_copies))
        if self.layout.delimiter == BLANKS:
            return _single_spaced(block)
        block, _ = _blank(block, rb'(?:[ \t\v\f%s]|\xc2\xa0|"")++' % mark)
        # Arrow takes a quote that follows a space as part of the name.
        if b'""' not in block:  # The usual case, many times faster than the pattern below.
            delimiter = self.layout.delimiter.encode()
            block = block.replace(delimiter + b' "', delimiter + b'"')
        if b' "' in block and re.search(rb'[\r\n%s] +"' % mark, b"\n" + block):
            block = re.sub(rb'(?<![^\r\n%s]) *+("[^"]*(?:""[^"]*)*")' % mark, rb"\1", block)
        return block

    def _check_quotes(self, block: bytes, line: int, arrays: list[pa.Array] | None) -> None:
        """Arrow lets a stray quote swallow the rows after it."""
        ends = rb"%s\r\n" % re.escape(self._delimiter_in(block).encode())
        on_one_line, on_several = rb'"(?:[^"\r\n]++|"")*+"', rb'"(?:[^"]++|"")*+"(?= *[%s])' % ends
        cells = rb'(?:[%s]|[^"%s][^%s]*+|%s|%s)*+' % (ends, ends, ends, on_one_line, on_several)
        if (stop := re.match(cells, block)) and stop.end() < len(block):
            at = len(block[: stop.end() + 1].splitlines()) - 1
            raise self._error(block, line, at, "a quote opens and does not close", _NO_QUOTES)
        if (
            arrays
            and self.layout.quotes is None
            and (unquoted := self._parse(block, [0], {}, quotes=False))
        ):
            # Tab files seldom quote. In others, one cell may well take two lines.
            n_allowed = 0 if self.layout.delimiter == "\t" else count(block, b'"') // 2
            if len(unquoted[0]) - len(arrays[0]) > n_allowed:
                at = next((i for i, x in enumerate(block.splitlines()) if x.count(b'"') % 2), 0)
                fault, remedy = (
                    "a quote swallows lines that look like rows",
                    "Give --quotes if they are one cell",
                )
                raise self._error(block, line, at, fault, f"{remedy}, or --no-quotes")

    def _refuse(self, block: bytes, line: int) -> NoReturn:
        with refusing_damage(self.file.path):
            block.decode()
        for row in self._rows(block):
            if len(row.cells) != self.layout.width:
                fault = f"expected {self.layout.width} cells and found {len(row.cells)}"
                raise self._error(block, line, row.line, fault)
        raise InputError(f"{self.name} stops being a table somewhere after line {line:,}.")

    def _error(
        self, block: bytes, line: int, at: int, fault: str, remedy: str = "Mend or remove that line"
    ) -> InputError:
        return InputError(
            f"{self.name}, line {line + at:,}: {fault}, in {_lines(block)[at].strip()[:80]!r}. "
            f"{remedy}."
        )


def split_head(file: TextFile) -> Head:
    blocks = file.blocks()
    seen: list[bytes] = []
    lines: list[str] = []
    n_rows = n_bytes = 0
    for block in blocks:
        seen.append(block)
        for batch in _batches_of_lines(block):
            with refusing_damage(file.path):
                batch_lines = list(map(bytes.decode, batch))
            lines += batch_lines
            rows = list(filter(_ROW.match, batch_lines))
            n_rows, n_bytes = n_rows + len(rows), n_bytes + sum(map(len, rows))
            if n_rows >= SAMPLE_ROWS or (n_bytes > _SAMPLE_BYTES and n_rows > 3):
                return Head(file, lines, chain(seen, blocks), False)
            if len(lines) > _MAX_HEAD_LINES or sum(map(len, seen)) > _MAX_HEAD_BYTES:
                Head(file, lines, blocks, False).check_empty()
    return Head(file, lines, iter(seen), True)


def _batches_of_lines(block: bytes) -> Iterator[list[bytes]]:
    """A few at a time, since only the start of a block is wanted."""
    start = 0
    while start < len(block):
        last = _LINE.match(block, min(start + 2048, len(block) - 1))
        stop = last.end() if last else len(block)
        yield block[start:stop].splitlines(keepends=True)
        start = stop


def open_text(head: Head, options: ReadOptions, least_width: int = 2) -> TextTable | None:
    """None if the file has no rows."""
    lines, long = head.lines, options.delimiter
    if long is None and lines and all(re.fullmatch(r"(\d+(::[\d.]+)+)?\s*", x) for x in lines):
        long = "::"  # As MovieLens has it.
    if long := long if long and len(long.encode()) > 1 else None:
        lines = [line.replace(long, _ONE_BYTE) for line in lines]
        options = replace(options, delimiter=_ONE_BYTE)
    if (layout := find_layout(head.file.name, lines, options, least_width)) is None:
        return head.check_empty()
    # SNAP says so in a comment, also of graphs that list every edge both ways.
    directed = any(re.match(r"#\s*Directed\b", line) for line in lines[: layout.n_lines_above])
    table = _table(head, layout, Declared(directed=directed, undirected_if_mutual=directed))
    table.long_delimiter, table.skipped = long, [(Skipped.TITLES, layout.n_titles)]
    first = layout.rows[0].cells if layout.rows and not layout.headings else []
    table.doubtful_row = first if layout.doubtful else None
    if options.header is None and 2 <= len(first) <= 3 and all(map(str.isdecimal, first)):
        counts = [int(cell[:19]) for cell in first]
        table.possible_counts = [
            (max(counts[:-1]), counts[-1]),
            (counts[1], counts[0]),
            (counts[0], counts[1]),
        ]
    return table


def fixed_table(
    head: Head, layout: Layout, declared: Declared, kind: type[TextTable] = TextTable
) -> TextTable | None:
    """Text whose format fixes its layout. None if it has no rows."""
    is_comment = re.compile(layout.comment).match
    lines = ["\n" if is_comment(line) else line for line in head.lines[layout.n_lines_above :]]
    layout.rows = list(split_rows(lines, layout.delimiter, layout.quotes))
    return _table(head, layout, declared, kind) if layout.rows else head.check_empty()


def _table(
    head: Head, layout: Layout, declared: Declared, kind: type[TextTable] = TextTable
) -> TextTable:
    width, headings = layout.width, layout.headings
    rows = [row.cells for row in layout.rows if len(row.cells) == width and row.cells != headings]
    return kind(
        name=head.file.name,
        headings=headings,
        samples=list(map(list, zip(*rows, strict=True) if rows else [()] * width)),
        declared=declared,
        delimiter=layout.delimiter,
        file=head.file,
        layout=layout,
        blocks=skip_lines(head.blocks, layout.n_lines_above),
        first_line=layout.n_lines_above + 1,
    )


def skip_lines(blocks: Iterator[bytes], n_lines: int) -> Iterator[bytes]:
    for block in blocks:
        start = 0
        for match in islice(_LINE.finditer(block), n_lines):
            start, n_lines = match.end(), n_lines - 1
        if start < len(block):
            yield block[start:]


def _lines(block: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in block.splitlines(keepends=True)]


def _blank(block: bytes, line: bytes) -> tuple[bytes, int]:
    """Empty and count the lines that match. A pattern that starts with a line end is quick."""
    end = b"\n" if block.find(b"\n", 0, -1) >= 0 or b"\r" not in block else b"\r"
    blanked, n_lines = re.subn(rb"%s(?:%s)(?=[\r\n])" % (end, line), end, end + block)
    return blanked[1:], n_lines


def _single_spaced(block: bytes) -> bytes:
    if b'"' in block:  # The spaces inside quotes belong to names.
        block = re.sub(rb'("[^"\r\n]*")|[ \t]+', lambda match: match[1] or b" ", block)
    else:
        block = block.replace(b"\t", b" ")
        while b"  " in block:
            block = block.replace(b"  ", b" ")
    for end in (b"\n", b"\r"):
        if end in block:
            block = block.replace(b" " + end, end).replace(end + b" ", end)
    return block.removeprefix(b" ")


def _clean(cells: pa.Array) -> pa.Array:
    """Trim cells, and drop the apostrophe that guards a formula."""
    offsets, data = arrow.to_bytes(cells)
    if offsets[-1] == offsets[0]:
        return cells
    firsts, lasts = data.take(offsets[:-1], mode="clip"), data.take(offsets[1:] - 1)
    # As int8, the bytes of every space, in ASCII or beyond it, are 32 or less.
    if min(firsts.view("i1").min(), lasts.view("i1").min()) <= 32:
        cells = pc.utf8_trim_whitespace(cells)
    elif not (firsts == ord("'")).any():
        return cells
    if pc.starts_with(cells, "'").true_count:
        cells = pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1", max_replacements=1)
    return cells
