"""From the first lines of delimited text: the delimiter, the header, and where the rows start."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import Any

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.headings import MEASURE, TIMES, are_pair, asked_headings, is_header, simplify
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import SAMPLE_ROWS
from grdpg_gpu.readers.text.numbers import are_numbers, is_number

BLANKS = " "
"""The delimiter that stands for any run of spaces and tabs."""

# "#tag" and "%20x" can be names. Among numbers only a spreadsheet's errors are taken for names.
COMMENT = r"[#%]+(?=[ \t\r\n]|$)"
COMMENT_AMONG_NUMBERS = r"(?!#[A-Z/0]+[!?]|#N/A)[#%]"

MAX_COLUMNS = 50_000
_MAX_TITLE_ROWS = 20
_VOTING_CHARACTERS = 50_000
_VOTING_ROWS = 100
_PLAIN_BYTES = b"\r\n!" + bytes(range(ord("#"), 127))  # No quote, and nothing to trim.
_TWO_NUMBERS = re.compile(r"\W*\d+[^\w.]+\d+(\W|$)")


@dataclass(slots=True)
class Row:
    line: int
    """Where the row starts, from 0."""
    cells: list[str]


@dataclass
class Layout:
    delimiter: str
    comment: str
    width: int
    rows: list[Row] = field(default_factory=list)
    """The first rows of data."""
    n_lines_above: int = 0
    headings: list[str] | None = None
    header_line: str | None = None
    n_titles: int = 0
    doubtful: bool = False
    quotes: bool | None = None
    """Whether ``"`` quotes a cell. If None it does, unless it seems to swallow rows."""
    comment_starts: bytes = b"#%"
    counts_comments: bool = True
    """False if they are a part of the format."""


def split_rows(lines: Sequence[str], delimiter: str, quotes: bool | None = None) -> Iterator[Row]:
    """The rows that are not blank, as Arrow will see them."""
    text = "".join(lines)
    spare = b" \t" if delimiter == BLANKS else delimiter.encode()
    if not text.isascii() or text.encode().translate(None, _PLAIN_BYTES + spare):
        return _split_any_rows(lines, delimiter, quotes is not False)
    mark = None if delimiter == BLANKS else delimiter
    split = (line.rstrip("\r\n").split(mark) for line in lines)
    return (Row(start, cells) for start, cells in enumerate(split) if any(cells))


def _split_any_rows(lines: Sequence[str], delimiter: str, quotes: bool) -> Iterator[Row]:
    given: Iterable[str] = lines
    if delimiter == BLANKS:
        given = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(given, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    start = 0
    try:
        for cells in reader:
            if any(cells := [*map(str.strip, cells)]):
                yield Row(start, cells)
            start = reader.line_num
    except csv.Error:  # A cell too long for this module: most likely a stray quote.
        yield Row(start, [lines[start].strip()])


def find_layout(
    name: str, lines: list[str], options: ReadOptions, least_width: int
) -> Layout | None:
    """None if there are no rows."""
    header, asked = options.header, asked_headings(options)
    unmarked = [*islice((x for x in lines if x.strip() and x[0] not in "#%"), _VOTING_ROWS)]
    numeric = len(unmarked) > 0 and all(map(_TWO_NUMBERS.match, unmarked[1:] or unmarked))
    comment = COMMENT_AMONG_NUMBERS if numeric else COMMENT
    body = ["\n" if line[0] in "#%" and re.match(comment, line) else line for line in lines]
    is_wide = max(map(len, body), default=0) >= min(MAX_COLUMNS, _VOTING_CHARACTERS)
    voters = [line[:_VOTING_CHARACTERS] for line in body] if is_wide else body
    delimiter = options.delimiter or _find_delimiter(voters, asked)
    if is_wide and any(line.count(delimiter) >= MAX_COLUMNS for line in body):
        raise InputError(f"{name} has over {MAX_COLUMNS:,} columns. Give one edge on each line.")
    rows = list(islice(split_rows(body, delimiter, options.quotes), SAMPLE_ROWS))
    if not rows:
        return None
    width = _usual_width(rows)
    layout = Layout(delimiter, comment, width, rows, quotes=options.quotes)

    start = _recognised_header(rows, asked) if header is not False else None
    if start is None:
        start = _count_titles(rows, width)
        if _are_counts(rows[start].cells, rows[start + 1 :]):
            if not header:
                raise InputError(
                    f"Line {rows[start].line + 1} of {name} looks like counts, not an edge. "
                    "Give --header to skip it."
                )
            start, header = start + 1, False
    else:
        header = True
    layout.n_titles = start
    first, *below = layout.rows = rows[start:]
    layout.n_lines_above = first.line
    if header is not False and not is_header(first.cells, asked):
        layout.headings = _commented_header(lines[: first.line], layout, asked)
        if layout.headings:
            return layout
    if header is None and options.format == "matrix":
        header = _heads_matrix(name, first.cells, below)
    elif header is None:
        header = _is_header_by_content(first.cells, below)
        is_bare = delimiter != BLANKS and first.line == 0
        layout.doubtful = header is None or (
            not header and _may_be_pandas(first.cells, below, is_bare)
        )
    if header:
        layout.rows, layout.n_lines_above = below, below[0].line if below else len(lines)
        # Comments under the header are counted with the others, since one may be a row.
        while body[(last := layout.n_lines_above - 1)] == "\n" and '"' not in lines[last]:
            layout.n_lines_above = last
        # A header of numbers cannot be told from an edge when it comes again.
        if not (all(map(is_number, first.cells)) and any(is_number(r.cells[0]) for r in below)):
            layout.header_line = lines[first.line].strip("\r\n")
        layout.width, layout.headings = _fit_header(first.cells, below)
    elif least_width > 1 and _is_ragged(layout):
        raise InputError(
            f"The lines of {name} differ in length, like those of an adjacency list. Give --format "
            "adjacency-list, or --format metis if the first line has the counts of nodes and edges."
        )
    if layout.width < least_width:
        raise InputError(
            f"{name} has one column, and an edge needs two: line {first.line + 1} is "
            f"{lines[first.line].strip()[:80]!r}. If it has an unusual delimiter, give --delimiter."
        )
    return layout


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest width. The rows at the end win a tie, as titles are at the start."""
    widths = [len(row.cells) for row in reversed(rows)]
    return Counter([width for width in widths if width > 1] or widths).most_common(1)[0][0]


def _find_delimiter(lines: list[str], asked: list[str]) -> str:
    text, tables, shares = "".join(lines), {}, {}
    for mark in "\t;,| ":
        occurs = mark in text or (mark == BLANKS and "\t" in text)
        rows = tables[mark] = _voters(lines, mark) if occurs else []
        if any(
            sum(map(bool, row.cells)) > 1 and is_header(row.cells, asked)
            for row in rows[:_MAX_TITLE_ROWS]
        ):
            # Tabs may be there to line the columns up.
            padded = mark == "\t" and any("" in row.cells[1:-1] for row in rows)
            return BLANKS if padded and _is_regular(_voters(lines, BLANKS)) else mark
        width = _usual_width(rows) if rows else 0
        filled = [row for row in rows if len(row.cells) == width and sum(map(bool, row.cells)) > 1]
        shares[mark] = len(filled) / max(len(rows), 1)
    best = max("\t;,|", key=shares.__getitem__)
    if shares[BLANKS] > 0.5 >= shares[best] or (shares[BLANKS] and not shares[best]):
        return BLANKS
    for mark in "| " if best == "," else "":
        if shares[mark] and all(map(_has_decimal_comma, _under_titles(tables[mark]))):
            return mark
    spaced = _under_titles(tables[BLANKS]) if best == "\t" else []
    if spaced and _is_regular(tables[BLANKS]) and all(map(are_numbers, spaced)):
        return BLANKS  # Files of numbers mix tabs and spaces freely.
    return best if shares[best] else ","


def _under_titles(rows: list[Row]) -> list[list[str]]:
    """The cells of the rows that are neither a title nor, perhaps, a header."""
    rows = rows[_count_titles(rows, _usual_width(rows)) :] if rows else rows
    return [row.cells for row in rows[1:] or rows]


def _voters(lines: list[str], delimiter: str) -> list[Row]:
    return list(islice(split_rows(lines, delimiter), _VOTING_ROWS))


def _is_regular(rows: Sequence[Row]) -> bool:
    return len({len(row.cells) for row in rows}) == 1


def _has_decimal_comma(cells: list[str]) -> bool:
    """Whether a row has commas only in the numbers after its two names."""
    return len(cells) > 2 and "," not in cells[0] + cells[1] and are_numbers(cells[2:])


def _are_counts(first: list[str], below: Sequence[Row]) -> bool:
    """Whether a first row of whole numbers is too long or too short to be one of the others."""
    is_other = len(below) > 1 and _is_regular(below) and len(below[0].cells) != len(first)
    return (
        is_other and len(first) <= 3 and all(map(str.isdecimal, first)) and len(below[0].cells) <= 4
    )


def _is_ragged(layout: Layout) -> bool:
    n_odd = sum(len(row.cells) != layout.width for row in layout.rows)
    return n_odd > 1 and 4 * n_odd > len(layout.rows)


def _counts_from(start: int, cells: list[str]) -> bool:
    return cells == list(map(str, range(start, start + len(cells))))


def _may_be_pandas(first: list[str], below: Sequence[Row], is_bare: bool) -> bool:
    """Whether 0,1 may be the headings that pandas gives, rather than an edge or a path's start."""
    is_path = all(row.cells[:2] == [str(i), str(i + 1)] for i, row in enumerate(below, 1))
    return _counts_from(0, first) and (is_bare or len(first) > 2) and len(below) > 2 and not is_path


def _heads_matrix(name: str, first: list[str], below: Sequence[Row]) -> bool:
    if below and (len(first) < _usual_width(below) or not (first[0] and are_numbers(first[1:]))):
        return True
    if not below or not (_counts_from(0, first) or _counts_from(1, first)):
        return False
    if len(below) == len(first) or (
        len(first) > 2 and {*chain(*(r.cells for r in below))} <= {"0", "1"}
    ):
        return True
    if len(below) + 1 == len(first):
        return False
    raise InputError(
        f"The first row of {name} may number its columns. Give --header or --no-header."
    )


def _recognised_header(rows: Sequence[Row], asked: list[str]) -> int | None:
    for start, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if is_header(row.cells, asked):
            # In a graph of words, "from" and "to" are nodes, with rows of data above them.
            above = rows[:start]
            full = [r for r in above if sum(map(bool, r.cells)) >= sum(map(bool, row.cells))]
            apart = start > 0 and row.line > rows[start - 1].line + 1
            same_width = [r for r in full if len(r.cells) == len(row.cells)]
            return start if apart or not same_width else None
    return None


def _commented_header(above: list[str], layout: Layout, asked: list[str]) -> list[str] | None:
    """Some formats comment their header out, and some head their row numbers with #."""
    last = next((line for line in reversed(above) if line.strip()), "")
    for row in split_rows([last.lstrip("#% \t"), last], layout.delimiter):
        if len(row.cells) == layout.width and is_header(row.cells, asked):
            return row.cells
    return None


def _count_titles(rows: Sequence[Row], width: int) -> int:
    """How many rows at the top are neither the table's nor a damaged edge."""
    for start, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        filled = [cell for cell in row.cells if cell]
        fits = len(row.cells) in (width, width - 1) and len(filled) > 1
        if fits or is_number(filled[0]) or sum(r.cells.count(filled[0]) for r in rows) > 1:
            return start
    return 0


def _is_header_by_content(first: list[str], below: Sequence[Row]) -> bool | None:
    """None if only the rest of the file can tell."""
    if below and all(map(is_number, [*first[:2], below[0].cells[0]])):
        return False  # The usual case, which needs no look at the columns.
    if below and not any(map(is_number, first)) and len(first) == _usual_width(below) - 1:
        return True
    columns = list(zip(*[row.cells for row in below if len(row.cells) == len(first)], strict=True))
    filled = [cell for cell in first if cell]
    counting = _counts_from(0, filled)  # As pandas heads unnamed columns.
    if not first[0] and columns and all(columns[0]) and (counting or not are_numbers(filled)):
        return True  # An index has no heading.
    numbers_below = any(map(is_number, chain(*columns[:2])))
    if all(map(is_number, filled[:2])) and (numbers_below or not counting or not below):
        return False
    known = [x in TIMES or bool(MEASURE.fullmatch(x)) for x in (simplify(c[:80]) for c in first)]
    if any(known[2:]) and not any(x in row.cells for row in below for x in compress(first, known)):
        return True
    cells_below = {cell for row in below for cell in row.cells}
    if any(cell in cells_below for cell in filled[:2]):
        return False
    # Headings such as gene1 and gene2, but not the first two of many hosts.
    is_pair = len(filled) > 1 and len(filled[0]) > 3 and are_pair(*filled[:2])
    if is_pair and not any(cell.startswith(filled[0][:3]) for cell in cells_below):
        return True
    if len(first) > 2 and any(simplify(cell) in TIMES for cell in first):
        return True
    for cell, column in zip(first, columns, strict=False):
        if cell and not is_number(cell) and are_numbers(column):
            return True
    return None


def _fit_header(cells: list[str], below: Sequence[Row]) -> tuple[int, list[str]]:
    """The width of the rows, and a heading for each of their columns."""
    width = _usual_width(below) if below else len(cells)
    n_named = max(i + 1 for i, cell in enumerate(cells) if cell)
    if width < n_named or (
        width > len(cells) + 1 and any(any(r.cells[len(cells) :]) for r in below)
    ):
        return len(cells), cells  # The rows are wrong, and will be refused by line.
    if width == len(cells) + 1 and all(row.cells[-1] for row in below):
        firsts = [row.cells[0] for row in below]
        is_matrix = width > 3 and all(are_numbers(row.cells[1:]) for row in below[:20])
        if len(set(firsts)) == len(firsts) and (is_matrix or not firsts[0].isidentifier()):
            return width, ["", *cells]  # R writes no heading over its row names.
        return len(cells), cells
    return width, (cells + [""] * width)[:width]
