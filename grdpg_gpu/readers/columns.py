"""Which columns of a table are the source, the target and the weight."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.options import Column, ReadOptions
from grdpg_gpu.readers.tables import Table
from grdpg_gpu.readers.text.numbers import are_numbers

_PAIRS = [
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("v1", "v2"),
    ("node1", "node2"),
    ("sourceid", "targetid"),
    ("fromnodeid", "tonodeid"),
]
USUAL_HEADINGS = {
    "source": {source for source, _ in _PAIRS},
    "target": {target for _, target in _PAIRS},
    "weight": {"weight", "weights"},
    "time": {"time", "timestamp"},
}
NUMBER_HEADINGS = USUAL_HEADINGS["weight"] | USUAL_HEADINGS["time"]
_SPACING = re.compile(r"[\s_\-#%]")
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class EdgeColumns:
    """Positions from 0."""

    source: int
    target: int
    weight: int | None = None
    direction: int | None = None
    """Gephi's ``Type`` column, of Directed and Undirected."""

    @property
    def used(self) -> list[int]:
        chosen = (self.source, self.target, self.weight, self.direction)
        return [column for column in chosen if column is not None]


def simplify(heading: str) -> str:
    return _SPACING.sub("", heading).casefold()


def asked_headings(options: ReadOptions) -> list[str]:
    asked = (options.source, options.target, options.weight)
    return [simplify(name) for name in asked if isinstance(name, str) and not name.isdecimal()]


def is_header(row: Sequence[str], asked: Sequence[str]) -> bool:
    """Whether a row holds the headings that were asked for, or else the usual ones."""
    cells = set(map(simplify, row))
    if asked and cells.issuperset(asked):
        return True
    return bool(cells & USUAL_HEADINGS["source"] and cells & USUAL_HEADINGS["target"])


def find_column(table: Table, role: str, asked: Column | None) -> int | None:
    """The column asked for by ``--role``, or else the one with a usual heading for the role."""
    headings, width = table.headings or [], len(table.samples)
    if asked is None:
        found = [i for i, name in enumerate(headings) if simplify(name) in USUAL_HEADINGS[role]]
    elif isinstance(asked, str) and not (asked.isdecimal() and asked not in headings):
        found = [i for i, name in enumerate(headings) if name == asked]
        found = found or [i for i, name in enumerate(headings) if simplify(name) == simplify(asked)]
    else:
        found = [int(asked) - 1] if 1 <= int(asked) <= width else []
        found += [i for i, name in enumerate(headings) if name == str(asked) and i not in found]
    if len(found) > 1:
        raise InputError(
            f"{table.name} has several columns that could be the {role}: "
            f"{_listed(table, found)}. Choose one with --{role}"
            + (", giving its heading as a string." if isinstance(asked, int) else ".")
        )
    if asked is not None and not found:
        raise InputError(
            f"{table.name} has no column {asked!r} for --{role}. Give a heading or a position "
            f"from 1: it has {_listed(table, range(width))}."
        )
    return found[0] if found else None


def choose_columns(table: Table, options: ReadOptions) -> EdgeColumns:
    names = [simplify(heading) for heading in table.headings or []]
    pairs = [pair for pair in _PAIRS if all(names.count(name) == 1 for name in pair)]
    if len(pairs) == 1 and options.source is None and options.target is None:
        ends: list[int | None] = [names.index(name) for name in pairs[0]]
    else:
        ends = [
            find_column(table, "source", options.source),
            find_column(table, "target", options.target),
        ]
    weight = None if options.weight is False else find_column(table, "weight", options.weight)
    if options.weight is None and weight in ends:
        weight = None
    taken = {*ends, weight, *(i for i, name in enumerate(names) if name in NUMBER_HEADINGS)}
    source, target = _fill(table, ends, [i for i in _named(table) if i not in taken])
    direction = names.index("type") if "type" in names else None
    if direction is not None:
        kinds = {cell.lower() for cell in table.samples[direction]} - {""}
        declares = kinds and kinds <= {"directed", "undirected"}
        direction = direction if declares and direction not in (source, target) else None
    columns = EdgeColumns(source, target, weight, direction)
    if len(set(columns.used)) < len(columns.used):
        raise InputError("--source, --target and --weight must be different columns.")
    return columns


def unused_columns(table: Table, used: Sequence[int]) -> list[str]:
    """A sentence for the summary, if there is anything to say."""
    unused = [column for column in _named(table) if column not in used]
    return [f"Unused columns: {_listed(table, unused)}."] if unused else []


def _named(table: Table) -> list[int]:
    """All columns but an unnamed index, and those that a spreadsheet leaves empty."""
    if table.headings is None:
        return [i for i, cells in enumerate(table.samples) if any(cells)]
    return [i for i, name in enumerate(table.headings) if not _UNNAMED.fullmatch(name)]


def _fill(table: Table, ends: list[int | None], free: list[int]) -> tuple[int, int]:
    """Take the ends that no heading gave from the free columns, where that is safe."""
    n_missing = ends.count(None)
    clear = n_missing in (0, len(free))
    if n_missing == 2 and len(free) > 2:
        first, second, *rest = (are_numbers(table.samples[column]) for column in free)
        clear = first == second and all(rest)
    if n_missing == 2 and _is_matrix(table):
        raise InputError(
            f"{table.name} looks like an adjacency matrix, and a text file is read as a table of "
            "edges. Save it as .mtx or .npz, or name its columns with --source and --target."
        )
    if not clear:
        raise InputError(
            f"Cannot tell which columns of {table.name} hold the two ends of an edge. Give "
            f"--source and --target: it has {_listed(table, range(len(table.samples)))}."
        )
    spare = iter(free)
    source, target = (next(spare) if end is None else end for end in ends)
    return source, target


def _is_matrix(table: Table) -> bool:
    """Square, with the same labels down and across, or with one value along its diagonal."""
    columns, n_rows = table.samples, len(table.samples[0])
    if len(columns) < 3 or n_rows < 2 or not all(map(are_numbers, columns[1:3])):
        return False
    wide = len(columns) > 20  # Then not every row may have been seen.
    if table.headings and table.headings[1 : n_rows + 1 if wide else None] == columns[0]:
        return True
    diagonal = {cells[i].rstrip("0.e+") for i, cells in enumerate(columns[:n_rows])}
    ones = diagonal == {"1"} and columns[0] == [cells[0] for cells in columns[:n_rows]]
    return (wide or n_rows == len(columns)) and (ones or diagonal == {""})


def _listed(table: Table, columns: Sequence[int], limit: int = 12) -> str:
    def label(column: int) -> str:
        heading = table.headings[column] if table.headings else ""
        example = next((cell for cell in table.samples[column] if cell), "")
        return (
            f"{column + 1} ({heading[:40]!r})" if heading else f"{column + 1} ({example[:40]!r}, …)"
        )

    more = f" and {len(columns) - limit:,} more" if len(columns) > limit else ""
    return ", ".join(map(label, columns[:limit])) + more
