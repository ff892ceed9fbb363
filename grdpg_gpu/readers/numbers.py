"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow

_SPACERS = " \u00a0\u202f'’"
_NUMBER = re.compile(
    rf"[-+−]?(?:\d{{1,3}}(?:[.,{_SPACERS}]\d{{3}})+(?:[.,]\d*)?|\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?",
    re.ASCII | re.IGNORECASE,
)
# A thousand and more, or a little over one.
_EITHER = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def are_numbers(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, whatever it has for missing ones."""
    present = [cell for cell in cells if cell.lower() not in ("", "nan", "na", "inf", "-inf", "?")]
    return bool(present) and all(map(is_number, present))


def _written_with(mark: str) -> str:
    spacer, mark = f"[{'.' if mark == ',' else ','}{_SPACERS}]", f"[{mark}]"
    whole = rf"([1-9]\d{{0,2}}({spacer}\d{{3}})+|\d+)"
    return rf"^[-+−]?({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?$"


def decimal_mark(cells: pa.Array) -> str | None:
    """The mark of the first cell that can be read with only one of them, if any."""
    point, comma = (_matches(cells, _written_with(mark)) for mark in ".,")
    telling = point != comma
    return None if not telling.any() else "." if point[telling.argmax()] else ","


def to_numbers(
    cells: pa.Array,
    where: Callable[[int], str],
    *,
    decimal: str | None = None,
    delimiter: str | None = None,
    what: str = "weight",
) -> np.ndarray:
    """A column as finite float64. Without ``decimal``, a cell that reads two ways is refused."""

    def refuse(bad: np.ndarray, reason: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            value = cells[row].as_py()
            subject = f"the {what} is missing" if value in (None, "") else None
            raise InputError(f"{where(row)}: {subject or f'the {what} {value!r} {reason}'}.")

    if pa.types.is_dictionary(cells.type):
        cells = arrow.decoded(cells)
    if cells.null_count:
        refuse(arrow.to_numpy(cells.is_null()), "")
    # Files with semicolons come from places where a point may group thousands.
    plain = decimal == "." or (decimal is None and delimiter != ";")
    try:
        values = arrow.to_numpy(cells.cast(pa.float64(), safe=False)) if plain else None
    except pa.ArrowInvalid:
        values = None
    except pa.ArrowNotImplementedError:
        raise InputError(f"{where(0)}: a {what} must be a number, not {cells.type}.") from None
    if values is None:
        cells = cells.cast(arrow.TEXT)
        decimal = decimal or decimal_mark(cells)
        if decimal is None:
            unsure = _matches(cells, _EITHER) & _matches(cells, "[.]" if delimiter == ";" else ",")
            refuse(unsure, "can be read in two ways. Give --decimal '.' or --decimal ','")
            decimal = "," if delimiter == ";" else "."
        name = "comma" if decimal == "," else "point"
        bad = ~_matches(cells, _written_with(decimal))
        refuse(bad & ~_matches(cells, rf"^[-+−\d.,{_SPACERS}]+$"), "is not a finite number")
        refuse(bad, f"is not a number with a decimal {name}")
        bare = pc.replace_substring_regex(cells, rf"[^-+−\deE{decimal}]", "")
        bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
        values = arrow.to_numpy(bare.cast(pa.float64()))
    refuse(~np.isfinite(values), "is not a finite number")
    return values


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return arrow.to_numpy(pc.match_substring_regex(cells, pattern))
