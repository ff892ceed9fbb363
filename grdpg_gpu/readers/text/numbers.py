"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow

_SPACERS = " \u00a0\u202f'’"
_NUMBER = re.compile(
    rf"[-+−]?(?:\d{{1,3}}(?:[.,{_SPACERS}]\d{{3}})+(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?",
    re.ASCII | re.IGNORECASE,
)
_NO_NUMBER = ("", "nan", "na", "?", "-", "\\n", "null", "n/a", "#n/a")
# A thousand and more, or a little over one.
_EITHER = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def are_numbers(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, whatever it has for missing ones."""
    present = (cell for cell in cells if cell.lower() not in (*_NO_NUMBER, "inf", "-inf"))
    return is_number(next(present, "")) and all(map(is_number, present))


def _written_with(mark: str) -> str:
    spacer, mark = f"[{'.' if mark == ',' else ','}{_SPACERS}]", f"[{mark}]"
    whole = rf"([1-9]\d{{0,2}}({spacer}\d{{3}})+|\d+)"
    return rf"^[-+−]?({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?$"


def marks_of(samples: Sequence[str], decimal: str | None, delimiter: str | None) -> dict[str, Any]:
    """The options of ``to_numbers`` for all the batches of a column that starts so."""
    return {"decimal": decimal or _decimal_mark(samples), "delimiter": delimiter, "seen": set()}


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read with only one of them, if any."""
    point, comma = (re.compile(_written_with(mark), re.ASCII).match for mark in ".,")
    for cell in cells:
        if ("." in cell or "," in cell) and bool(point(cell)) != bool(comma(cell)):
            return "." if point(cell) else ","
    return None


def to_numbers(
    cells: pa.Array,
    where: Callable[[int], str],
    *,
    decimal: str | None = None,
    delimiter: str | None = None,
    seen: set[str] | None = None,
    what: str = "weight",
) -> np.ndarray:
    """A column as finite float64. Without ``decimal``, a cell that reads two ways is refused.

    ``seen`` gathers the marks that the batches of a column were read with, which must agree.
    """

    def refuse(bad: np.ndarray, reason: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = cells[row].as_py()
            fault = "is missing" if value in (None, "") else f"{value!r:.80} {reason}"
            is_missing = what == "weight" and str(value).lower() in (*_NO_NUMBER, "none")
            remedy = " --skip-missing drops such rows." * is_missing
            raise InputError(f"{where(row)}: the {what} {fault}.{remedy}")

    cells = arrow.plain(cells)
    if cells.null_count:
        refuse(arrow.to_numpy(cells.is_null()), "")
    is_text = cells.type == arrow.TEXT
    has_points = is_text and decimal != "." and _has_points(cells)
    # Files with semicolons come from places where a point may group thousands.
    plain = not has_points or (decimal is None and delimiter != ";")
    mark = "." if has_points and decimal is None else None
    try:
        usual = pc.replace_substring(cells, ",", ".") if is_text and decimal == "," else cells
        values = arrow.to_numpy(usual.cast(pa.float64(), safe=False)) if plain else None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if not is_text:
            raise InputError(f"{where(0)}: a {what} must be a number, not {cells.type}.") from None
        values = None
    if values is None:
        values, mark = _as_people_write(cells, decimal, delimiter, refuse)
    if mark and seen is not None:
        seen.add(mark)
        if len(seen) > 1:
            reason = "has another decimal mark than other rows. Give --decimal '.' or --decimal ','"
            refuse(_matches(cells, "[.,]"), reason)
    refuse(~np.isfinite(values), "is not a finite number")
    return values


def _as_people_write(
    cells: pa.Array,
    mark: str | None,
    delimiter: str | None,
    refuse: Callable[[np.ndarray, str], None],
) -> tuple[np.ndarray, str | None]:
    """Numbers that Arrow cannot read, and their decimal mark, if it is given or any has one."""
    if mark is None and (marked := pc.match_substring_regex(cells, "[.,]")).true_count:
        mark = _decimal_mark(pc.unique(cells.filter(marked)).to_pylist())
        if mark is None:
            other = "[.]" if delimiter == ";" else ","
            unsure = _matches(cells, _EITHER) & _matches(cells, other)
            refuse(unsure, "can be read in two ways. Give --decimal '.' or --decimal ','")
            mark = "," if delimiter == ";" else "."
    if (bad := ~_matches(cells, _written_with(mark or "."))).any():
        refuse(bad & ~_matches(cells, rf"^[-+−\d.,{_SPACERS}]+$"), "is not a finite number")
        refuse(bad, f"is not a number with a decimal {'comma' if mark == ',' else 'point'}")
    bare = pc.replace_substring_regex(cells, rf"[^-+−\deE{mark or '.'}]", "")
    bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    return arrow.to_numpy(bare.cast(pa.float64())), mark


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return arrow.to_numpy(pc.match_substring_regex(cells, pattern))


def _has_points(cells: pa.Array) -> bool:
    offsets, data = arrow.to_bytes(cells)
    return bool((data[offsets[0] : offsets[-1]] == ord(".")).any())
