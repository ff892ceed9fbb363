"""Which columns of a table are the ends, the weight and the time. A second reading is refused."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import OUTCOME_WORDS
from grdpg_gpu.readers import headings as words
from grdpg_gpu.readers.headings import USUAL_HEADINGS, are_pair, simplify
from grdpg_gpu.readers.options import Column, ReadOptions
from grdpg_gpu.readers.tables import Table
from grdpg_gpu.readers.text.numbers import are_numbers

_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?![\d.])")
_UNIX_TIME = re.compile(r"(9|1\d)\d{8}(\d{3}){0,3}(\.\d+)?$")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d|\d{1,6}$")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]")


@dataclass(frozen=True)
class EdgeColumns:
    """Positions from 0. A role that no column has is empty."""

    ends: tuple[int, int]
    weight: tuple[int, ...] = ()
    direction: tuple[int, ...] = ()
    """Gephi's ``Type`` column, of Directed and Undirected."""
    time: tuple[int, ...] = ()
    """One column, or a date and a time of day."""
    outcome: tuple[int, ...] = ()
    label: tuple[int, ...] = ()

    @property
    def used(self) -> list[int]:
        return list(dict.fromkeys(chain(*vars(self).values())))


def find_column(table: Table, role: str, asked: Column | None) -> tuple[int, ...]:
    """The column asked for by ``--role``, or else any with a usual heading for the role."""
    headings, width = table.headings or [], len(table.samples)
    if asked is False:
        return ()
    if asked is None:
        found = _headed(table, USUAL_HEADINGS.get(role, ()))
    elif isinstance(asked, str) and not (asked.isdecimal() and asked not in headings):
        found = [i for i, name in enumerate(headings) if name == asked]
        found = found or _headed(table, [simplify(asked)])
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
    return tuple(found)


def time_columns(table: Table, options: ReadOptions) -> tuple[int, ...]:
    if options.time is None and table.declared.time is not None:
        return (table.declared.time,)
    found, dates = find_column(table, "time", options.time), _headed(table, ["date"])
    if options.time is not None:
        return found
    if found and dates and all(map(_TIME_OF_DAY.match, table.samples[found[0]])):
        return (dates[0], *found)
    return found or tuple(_headed(table, words.OTHER_TIMES)[:1])


def likely_times(table: Table, columns: EdgeColumns) -> str:
    """Lists the unused columns that look like times, if there are any."""
    named = re.compile(r"(time|date|stamp|epoch|[^a-z]at|edat|^t|^day|^year|^start)$", re.I).search
    found = [
        column
        for column in unused_columns(table, columns)
        if (table.headings and named(table.headings[column]))
        or _all(_DATE, table.samples[column])
        or _all(_UNIX_TIME, table.samples[column])
    ]
    return _listed(table, found)


def choose_columns(table: Table, options: ReadOptions, *, timed: bool = False) -> EdgeColumns:
    declared, time = table.declared, time_columns(table, options) if timed else ()
    weight = find_column(table, "weight", options.weight)
    if options.weight is None and declared.weight is not None:
        weight = (declared.weight,)
    outcome, label = (find_column(table, x, getattr(options, x)) for x in ("outcome", "label"))
    if timed and options.outcome is None:
        outcome = declared.outcome or _holding(table, words.OUTCOMES, OUTCOME_WORDS)
    direction = () if declared.ends else _holding(table, ["type"], ["directed", "undirected"])
    ends = _ends(table, options, {*weight, *time, *outcome, *label, *direction})
    weight = () if options.weight is None and set(weight) & set(ends) else weight
    if len({*ends, *weight, *time}) < len([*ends, *weight, *time]):
        raise InputError("--source, --target, --weight and --time must be different columns.")
    return EdgeColumns(ends, weight, direction, time, outcome, label)


def unused_columns(table: Table, columns: EdgeColumns) -> list[int]:
    return [column for column in _named(table) if column not in columns.used]


def are_one_kind(table: Table, ends: tuple[int, int]) -> bool:
    """False if the table leaves open that the ends are, say, users and films."""
    a, b = (table.headings[end] if table.headings else "" for end in ends)
    if ends == table.declared.ends or not words.only_number([a, b]):
        return ends == table.declared.ends or are_pair(a, b) or are_pair(b, a)
    # Ratings start with the first user and the first film, which looks like one of many loops.
    loops = [x == y for x, y in zip(*(table.samples[end] for end in ends), strict=True)]
    return not (len(table.samples) > 2 and len(loops) > 9 and loops[0] and sum(loops) > 2)


def _ends(table: Table, options: ReadOptions, taken: set[int]) -> tuple[int, int]:
    if options.source is None and options.target is None:
        if table.declared.ends:
            return table.declared.ends
        _refuse_matrix(table)
        names = [simplify(heading) for heading in table.headings or []]
        for pairs in words.USUAL_PAIRS:
            if found := [pair for pair in pairs if pair[0] in names and pair[1] in names]:
                if len(found) == 1 and all(names.count(name) == 1 for name in found[0]):
                    return names.index(found[0][0]), names.index(found[0][1])
                break
    source = find_column(table, "source", options.source)
    target = find_column(table, "target", options.target)
    taken = {*taken, *source, *target, *_headed(table, words.TIMES)}
    free = [column for column in _named(table) if column not in taken]
    if not (source or target) and len(free) > 2:
        free = _likeliest(table, free)
    if not (source and target) and len([*source, *target, *free]) != 2:
        n_numeric = sum(are_numbers(table.samples[at]) for at in free)
        advice = [
            f"Give --source and --target: it has {_listed(table, range(len(table.samples)))}."
        ]
        if n_numeric > 1 and table.headings and not options.has_direction:
            advice.append("If both are numbers, add --undirected, or --bipartite for two kinds.")
        if n_numeric + 1 >= len(free) > 2:
            advice.append("If it is a matrix, give --format matrix.")
        raise InputError(
            f"Cannot tell which columns of {table.name} hold the ends of an edge. "
            + " ".join(advice)
        )
    return (*source, *free)[0], (*target, *free[::-1])[0]


def _likeliest(table: Table, free: list[int]) -> list[int]:
    """Two of these columns if they can only be the ends, and otherwise more."""
    cells, headings = table.samples, table.headings
    if not headings or words.only_number(headings):
        return free[:2] if _start_with_ends(*(cells[column] for column in free)) else free
    measures = [at for at in free if words.MEASURE.fullmatch(simplify(headings[at]))]
    rest = [at for at in free if not (at in measures and are_numbers(cells[at]))]
    rest = [at for at in rest if not _all(_DATE, cells[at])]
    is_numbered = len(rest) > 2 and simplify(headings[rest[0]]) in ("id", "edgeid", "index", "row")
    first = rest[is_numbered : is_numbered + 2]
    if len(first) < 2 or (is_numbered and simplify(headings[first[0]]) == "x"):  # Coordinates.
        return free
    pairs = (ends for ends in (first, first[::-1]) if are_pair(*(headings[at] for at in ends)))
    return next(pairs, rest)


def _start_with_ends(first: list[str], second: list[str], *rest: list[str]) -> bool:
    """Whether nothing suggests that, without a header, the first two columns are not the ends."""
    later = len(set(second) & set(rest[0])) > 1
    if _all(_DATE, first) or _all(_DATE, second) or (later and _counts(first) > _counts(second)):
        return False
    if set(first) & set(second):
        return True
    return not later and all(map(are_numbers, rest)) and are_numbers(first) <= are_numbers(second)


def _counts(cells: list[str]) -> bool:
    """Whether these are the numbers of many rows."""
    return len(cells) > 20 and any(cells == [str(i + x) for i in range(len(cells))] for x in (0, 1))


def _refuse_matrix(table: Table) -> None:
    if _is_matrix(table):
        raise InputError(
            f"{table.name} looks like a matrix, with a row and a column for each node. Give "
            "--format matrix. If it does list edges, give --source and --target."
        )


def _is_matrix(table: Table) -> bool:
    columns, headings = table.samples, table.headings
    filled = ([cell or "0" for cell in cells[1:] or cells] for cells in columns[1:50])
    if len(columns) < 3 or not all(map(are_numbers, filled)):
        return False
    if not headings and not (columns[0][0] and are_numbers([cells[0] for cells in columns[1:]])):
        headings, columns = [cells[0] for cells in columns], [cells[1:] for cells in columns]
    if not columns[0] or (headings and headings[1 : len(columns[0]) + 1] == columns[0]):
        return bool(columns[0])
    has_names = not are_numbers(columns[0])
    has_index = bool(headings and words.is_unnamed(headings[0]))
    if has_index and has_names:
        return not (headings and are_pair(*headings[1:3]) and len(columns) < 4)
    if len(body := columns[has_names or has_index :]) < 3:
        return False
    if not headings and [cells[0] for cells in body] == list(map(str, range(len(body)))):
        body = [cells[1:] or cells for cells in body]  # As pandas heads them.
    values = [[re.sub(r"\.0*(e\+0+)?$", "", cell) or "0" for cell in cells] for cells in body[:50]]
    n_rows, ends = len(values[0]), values[0] + values[1]
    is_square = n_rows == len(body) and (
        n_rows > 5
        or values == [list(row) for row in zip(*values, strict=True)]
        or {cells[i] for i, cells in enumerate(values)} == {"0"}
    )
    named = headings and not words.only_number(headings[has_names or has_index :])
    if named and (words.is_header(headings or [], []) or are_pair(*(headings or [])[:2])):
        return False
    return (
        is_square
        or (n_rows > 2 and set(chain(*values)) <= {"0", "1"})
        or (len(body) > 3 and 2 * ends.count("0") > len(ends))
        or (not has_names and all(any(map(_FRACTION.match, cells)) for cells in values[:3]))
    )


def _headed(table: Table, names: Iterable[str]) -> list[int]:
    """The columns that have these headings, in the order of the headings."""
    simple = [simplify(heading) for heading in table.headings or []]
    return [i for name in names if name in simple for i, x in enumerate(simple) if x == name]


def _holding(table: Table, names: Iterable[str], values: Iterable[str]) -> tuple[int, ...]:
    """The first column with one of these headings that holds nothing but these values."""
    for column in _headed(table, names):
        if (cells := {cell.lower() for cell in table.samples[column]} - {"", "-"}) <= set(values):
            return (column,) if cells else ()
    return ()


def _all(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return any(cells) and all(map(pattern.match, filter(None, cells)))


def _named(table: Table) -> list[int]:
    """All columns but an unnamed index, and those that a spreadsheet leaves empty."""
    if table.headings is None:
        return [i for i, cells in enumerate(table.samples) if any(cells)]
    return [i for i, name in enumerate(table.headings) if not words.is_unnamed(name)]


def _listed(table: Table, columns: Sequence[int], limit: int = 16) -> str:
    def label(column: int) -> str:
        heading = table.headings[column] if table.headings else ""
        example = next((cell for cell in table.samples[column] if cell), "")
        return (
            f"{column + 1} ({heading[:40]!r})" if heading else f"{column + 1} ({example[:40]!r}, …)"
        )

    more = f" and {len(columns) - limit:,} more" if len(columns) > limit else ""
    return ", ".join(map(label, columns[:limit])) + more
