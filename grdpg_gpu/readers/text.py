"""Delimited text, parsed by Arrow a block at a time on the thread pool.

A block that Arrow refuses is tidied, in a way that keeps its line numbers, and parsed again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from grdpg_gpu.backends.cpu.threads import ordered_map
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.readers.columns import asked_headings
from grdpg_gpu.readers.files import TextFile, count, refusing_damage
from grdpg_gpu.readers.layout import BLANKS, COMMENT, Layout, find_layout, split_rows
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS, Batch, Table

T = TypeVar("T")

FORMULA = r"'*(?:=|[-+@][\s\S]*[(|!])"
"""The start of a name that a spreadsheet would run, which CSV guards with an apostrophe."""

_SAMPLE_BYTES = 1 << 17
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


class Head(NamedTuple):
    """An open file, its comments and first rows as lines, and all its blocks from the start."""

    file: TextFile
    lines: list[str]
    blocks: Iterator[bytes]


@dataclass(kw_only=True)
class TextTable(Table):
    file: TextFile
    layout: Layout
    blocks: Iterator[bytes]
    first_line: int

    def batches(self, columns: Sequence[int], convert: Callable[[Batch], T]) -> Iterator[T]:
        return ordered_map(lambda job: convert(self._read(*job, columns)), self._numbered())

    def _numbered(self) -> Iterator[tuple[bytes, int, int]]:
        line = self.first_line
        for block in self.blocks:
            n_lines = count(block, b"\n")
            if n_lines <= 1:
                n_lines = len(block.splitlines())
            self.share_read = self.file.share_read
            yield block, line, n_lines
            line += n_lines

    def _read(self, block: bytes, line: int, n_lines: int, columns: Sequence[int]) -> Batch:
        if b"#" in block or b"%" in block:
            block = _blank(
                block, self.layout.comment.encode() + rb'[^"\r\n]*(?:"[^"\r\n]*"[^"\r\n]*)*'
            )
        arrays = None if self._needs_tidying(block) else self._parse(block, columns)
        if arrays is None or not self._looks_whole(arrays, columns):
            block = self._tidy(block)
            arrays = self._parse(block, columns)
        if arrays is None or (b'"' in block and len(arrays[0]) < n_lines):
            self._check_rows(block, line, arrays, columns)
        assert arrays is not None

        def where(row: int) -> str:
            found = next(islice(split_rows(_lines(block), self.layout.delimiter), row, None), None)
            return f"{self.name}, line {line + (found.line if found else row):,}"

        return Batch([self._clean(array) for array in arrays], where)

    def _parse(self, block: bytes, columns: Sequence[int]) -> list[pa.Array] | None:
        names = [str(column) for column in range(self.layout.width)]
        chosen = [names[column] for column in columns]
        tabs = self.layout.delimiter == BLANKS and b" " not in block
        delimiter = "\t" if tabs else self.layout.delimiter
        try:
            table = pv.read_csv(
                pa.py_buffer(block or b"\n"),
                pv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                pv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
                pv.ConvertOptions(
                    column_types=dict.fromkeys(chosen, arrow.TEXT), include_columns=chosen
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _needs_tidying(self, block: bytes) -> bool:
        """Faults that Arrow would not notice."""
        if self.layout.delimiter == BLANKS:
            return b"\t" in block and b" " in block
        return b'"' in block and b" " in block and b' "' in block

    def _looks_whole(self, arrays: list[pa.Array], columns: Sequence[int]) -> bool:
        """Whether there is no blank row, and no second copy of the header."""
        if not all(arrow.lengths(array).all() for array in arrays):
            return False
        if not arrow.lengths(self._clean(arrays[0])).all():
            return False
        if self.layout.header_line is None or self.headings is None:
            return True
        heading = self.headings[columns[0]]
        return not pc.is_in(arrays[0], arrow.from_texts([heading, "\ufeff" + heading])).true_count

    def _tidy(self, block: bytes) -> bytes:
        mark = re.escape(self.layout.delimiter.encode())
        if self.layout.header_line:
            block = _blank(
                block, rb"(?:\xef\xbb\xbf)?" + re.escape(self.layout.header_line.encode())
            )
        if self.layout.delimiter == BLANKS:
            return _single_spaced(block)
        block = _blank(block, rb'(?:[ \t%s]|"")+' % mark)
        if b' "' in block:
            block = re.sub(rb'(?<![^\r\n%s]) *("[^"]*(?:""[^"]*)*")' % mark, rb"\1", block)
        return block

    def _check_rows(
        self, block: bytes, line: int, arrays: list[pa.Array] | None, columns: Sequence[int]
    ) -> None:
        """Raise at a row of the wrong width, or at a quote that swallows the rows after it."""
        if arrays is not None and count(block, b'"') % 2 == 0:
            swallowed = f"[\r\n].*{re.escape(self.layout.delimiter)}"
            if not any(pc.match_substring_regex(a, swallowed).true_count for a in arrays):
                return
        with refusing_damage(self.file.path):
            lines = _lines(block, errors="strict")
        rows = list(split_rows([*lines, "end\n"], self.layout.delimiter))
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            if row.line == len(lines):
                break
            spans = following is None or any(
                "\n" in cell.replace("\r", "\n") and self.layout.delimiter in cell
                for column, cell in enumerate(row.cells)
                if column in columns
            )
            if spans or len(row.cells) != self.layout.width:
                fault = (
                    "a quote opens here and does not close"
                    if spans
                    else f"expected {self.layout.width} cells and found {len(row.cells)}"
                )
                raise InputError(
                    f"{self.name}, line {line + row.line:,}: {fault}, in "
                    f"{lines[row.line].strip()[:80]!r}. Mend or remove that line."
                )
        if arrays is None:
            raise InputError(f"{self.name} is not a table, somewhere after line {line:,}.")

    def _clean(self, cells: pa.Array) -> pa.Array:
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


def split_head(file: TextFile) -> Head:
    blocks = file.blocks()
    seen: list[bytes] = []
    lines: list[str] = []
    n_rows = n_bytes = 0
    with refusing_damage(file.path):
        for block in blocks:
            seen.append(block)
            for match in _LINE.finditer(block):
                lines.append(match.group().decode())
                if "\0" in lines[-1]:
                    raise UnicodeDecodeError("utf-8", b"", 0, 1, "NUL")
                if lines[-1].strip() and not re.match(COMMENT, lines[-1]):
                    n_rows, n_bytes = n_rows + 1, n_bytes + len(lines[-1])
                if n_rows >= SAMPLE_ROWS or (n_bytes > _SAMPLE_BYTES and n_rows > 3):
                    return Head(file, lines, chain(seen, blocks))
                if len(lines) > 100 * SAMPLE_ROWS:
                    raise InputError(f"{file.name} has no table in its first {len(lines):,} lines.")
    return Head(file, lines, iter(seen))


def open_text(head: Head, options: ReadOptions) -> TextTable | None:
    """None if the file has no rows."""
    file, lines, blocks = head
    layout = find_layout(
        file.name,
        lines,
        header=options.header,
        delimiter=options.delimiter,
        asked=asked_headings(options),
    )
    if layout is None:
        return None
    rows = [row.cells for row in layout.rows if len(row.cells) == layout.width]
    rows = [row for row in rows if row != layout.headings]
    titles = ", ".join(repr(title[:40]) for title in layout.titles)
    return TextTable(
        name=file.name,
        headings=layout.headings,
        samples=[[row[column] for row in rows] for column in range(layout.width)],
        delimiter=layout.delimiter,
        comments=[line.strip() for line in lines[: layout.n_lines_above] if line[0] in "#%"],
        notes=[f"Lines skipped above the table: {titles}."] if titles else [],
        doubtful_row=layout.rows[0].cells if layout.doubtful else None,
        file=file,
        layout=layout,
        blocks=skip_lines(blocks, layout.n_lines_above),
        first_line=layout.n_lines_above + 1,
    )


def skip_lines(blocks: Iterator[bytes], n_lines: int) -> Iterator[bytes]:
    for block in blocks:
        start = 0
        for match in islice(_LINE.finditer(block), n_lines):
            start, n_lines = match.end(), n_lines - 1
        if start < len(block):
            yield block[start:]


def _lines(block: bytes, errors: str = "replace") -> list[str]:
    return [line.decode(errors=errors) for line in block.splitlines(keepends=True)]


def _blank(block: bytes, line: bytes) -> bytes:
    """Empty the lines that match. Searching from the line end before is what makes this quick."""
    end = b"\n" if block.count(b"\n", 0, -1) or b"\r" not in block else b"\r"
    return re.sub(rb"%s(?:%s)(?=[\r\n])" % (end, line), end, end + block)[1:]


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
