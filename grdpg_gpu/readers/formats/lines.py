"""Edges as lines of text, in the ways of KONECT, NetworkX, DIMACS and METIS."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.names import index_names
from grdpg_gpu.readers.files import refusing_damage
from grdpg_gpu.readers.formats.networks import Attributes, Network, open_network
from grdpg_gpu.readers.limits import check_declared_size
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Batch, Declared, Table
from grdpg_gpu.readers.text.delimited import Head, LineTable, fixed_table, open_text
from grdpg_gpu.readers.text.layout import BLANKS, Layout


@dataclass(kw_only=True)
class _PatternTable(LineTable):
    """For lines that differ in their number of cells. Each column is what a pattern finds."""

    patterns: list[str]
    row: str
    """What every line but a comment must match."""

    def read(self, columns: Sequence[int], job: tuple[bytes, int, int]) -> Batch:
        with refusing_damage(self.file.path):
            lines = _lines(job[0].decode())
        is_row = arrow.to_numpy(pc.match_substring_regex(lines, r"^\s*([^\s#%]|[#%].*\}\s*$)"))
        at = np.flatnonzero(is_row)
        lines = lines.take(arrow.to_arrow(at))

        def where(row: int) -> str:
            return f"{self.name}, line {job[1] + at[row]:,}"

        if (fits := pc.match_substring_regex(lines, self.row)).false_count:
            row = int(arrow.to_numpy(fits).argmin())
            raise InputError(
                f"{where(row)}: cannot tell the two names in {lines[row].as_py()[:80]!r}. If one "
                "has a space, write the file with tabs between them."
            )
        cells = (pc.extract_regex(lines, self.patterns[column]) for column in columns)
        return Batch([pc.struct_field(found, "cell") for found in cells], where)


def _pattern_table(head: Head, headings: list[str], patterns: list[str], row: str) -> Table:
    table = _PatternTable(
        name=head.file.name,
        headings=headings,
        samples=[],
        file=head.file,
        blocks=head.blocks,
        patterns=patterns,
        row=row,
    )
    first = table.read(range(len(patterns)), ("".join(head.lines).encode(), 1, 0))
    table.samples = [[cell or "" for cell in cells.to_pylist()] for cells in first.columns]
    return table


def _lines(text: str) -> pa.Array:
    return pc.split_pattern_regex(arrow.from_texts([text]), r"\r\n?|\n").flatten()


def open_networkx(head: Head, options: ReadOptions) -> Table:
    """Such as ``a b {'weight': 3}``."""
    text = "".join(head.lines)
    mark = re.escape(found[1]) if (found := re.search(r"([ ,;\t])\{", text)) else " "
    keys = dict.fromkeys(re.findall(r"[{ ]'([\w ]+)': ", text) + ["weight"] * (not head.is_whole))
    ends = [rf"^(?P<cell>[^{mark}]*)", rf"^[^{mark}]*{mark}(?P<cell>[^{mark}]*)"]
    values = [rf"[{{ ]'{key}': (?:np\.\w+\()?'?(?P<cell>[^,')}}]*)" for key in keys]
    row = rf"^([^{mark}]+{mark}){{2}}\{{.*\}}\s*$"
    table = _pattern_table(head, ["", "", *keys], ends + values, row)
    table.declared = Declared(ends=(0, 1), absent_weight=1)
    return table


def open_konect(head: Head, options: ReadOptions) -> Table | None:
    """The columns after the two ends, a weight and a time, may each be left out."""
    found = re.match(
        r"% *(\w+) +(\w+).*\s+(?:% *(\d{1,18})(?: +\d+){2}\s)?",
        "".join(f"{line.strip()}\n" for line in head.lines[:2]),
    )
    kind, weights, n_rows = found.groups() if found else ("sym", "unweighted", None)
    adds = weights in ("positive", "dynamic") or weights.startswith("multi")
    if weights == "dynamic" and options.weight is False:
        raise InputError(f"The weights of {head.file.name} remove edges. Leave out --unweighted.")
    widths = {len(line.split()) for line in head.lines if line.strip() and line[0] != "%"}
    if len(widths) > 1:
        cells = [rf"^\s*(?:\S+\s+){{{at}}}(?P<cell>\S+)" for at in range(min(max(widths), 4))]
        table: Table | None = _pattern_table(head, [""] * len(cells), cells, r"\S\s+\S")
    else:
        table = open_text(head, replace(options, header=bool(options.header)))
    if table:
        table.declared = Declared(
            ends=(0, 1),
            weight=2 if len(table.samples) > 2 and weights != "unweighted" else None,
            time=3 if len(table.samples) > 3 else None,
            directed=kind == "asym",
            bipartite=kind == "bip",
            rows_add_up=adds,
            absent_weight=1,
            # Where edges repeat, the count may be of the repeats and not of the rows.
            n_rows=0 if adds else int(n_rows or 0),
        )
    return table


def open_dimacs(head: Head, options: ReadOptions) -> Table | None:
    """Arcs are ``a 1 2 5``, and undirected edges ``e 1 2``."""
    first = next((line.split() for line in head.lines if line[:2] in ("a ", "e ")), [])
    if len(first) < 3:
        raise InputError(f"{head.file.name} does not start with the a or e lines of DIMACS.")
    layout = Layout(BLANKS, r"[cpn]\b", len(first), comment_starts=b"cpn", counts_comments=False)
    weight = 3 if len(first) == 4 else None
    return fixed_table(head, layout, Declared(ends=(1, 2), weight=weight, directed=first[0] == "a"))


def open_adjacency_list(head: Head, options: ReadOptions) -> Table:
    """Each line has a node, and then its neighbours."""
    lines = [line for line in head.lines if line[0] != "#"]
    mark = options.delimiter or next((x for x in ";,\t" if any(x in line for line in lines)), " ")
    if any(line.rstrip().endswith("}") for line in lines):
        raise InputError(
            f"{head.file.name} is a multiline adjacency list. Save it as an edge list."
        )
    cells, _, place = _cells(head, "#", rf"\s*(:\s+|{re.escape(mark)})\s*|:$")
    nodes, (positions,) = index_names(cells)
    rows = positions[np.arange(len(cells)) - place]
    network = Network(head.file.name, nodes, rows[place > 0], positions[place > 0], None)
    return open_network(network, options)


def open_metis(head: Head, options: ReadOptions) -> Table:
    """Under a line of counts, line i has the neighbours of node i."""
    cells, line_of, place = _cells(head, "%", r"\s+")
    try:
        numbers = arrow.to_numpy(cells.cast(pa.int64()))
        n, m, format, n_loads = [*numbers[line_of == 0].tolist(), 0, 0][:4]
    except ValueError:
        raise InputError(f"{head.file.name} is not METIS: that has only whole numbers.") from None
    # The digits of the format say whether there are sizes, loads and weights.
    place = place - format // 100 % 10 - format // 10 % 10 * (n_loads or 1)
    at = np.flatnonzero((line_of > 0) & (place >= 0) & (place % (1 + format % 2) == 0))
    rows, columns = line_of[at] - 1, numbers[at] - 1
    outside = (columns < 0) | (columns >= n) | (rows >= n) | (at + format % 2 >= len(numbers))
    if len(at) != 2 * m or outside.any():
        raise InputError(
            f"{head.file.name} does not list the {m:,} edges, among nodes 1 to {n:,}, that its "
            "first line declares: it is truncated, or is not METIS."
        )
    check_declared_size(head.file.name, n, m)
    once = rows <= columns
    weights = Attributes(["weight"] * (format % 2), lambda key: numbers[at[once] + 1].tolist())
    network = Network(head.file.name, np.arange(1, n + 1), rows[once], columns[once], True)
    return open_network(network._replace(edge_attributes=weights), options)


def _cells(head: Head, comment: str, separator: str) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Every cell, its line among those that are not comments, and its place in that line."""
    with refusing_damage(head.file.path):
        lines = pc.utf8_trim_whitespace(_lines(b"".join(head.blocks).decode()))
    split = pc.split_pattern_regex(
        lines.filter(pc.invert(pc.starts_with(lines, comment))), separator
    )
    cells = pc.utf8_trim(split.flatten(), '"')
    filled = np.flatnonzero(arrow.lengths(cells))
    line_of = arrow.to_numpy(split.value_parent_indices())[filled]
    place = np.arange(len(filled)) - line_of.searchsorted(line_of)
    return cells.take(arrow.to_arrow(filled)), line_of, place
