"""Times as logs write them: numbers, or dates in any spelling. No zone means UTC."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.readers.options import Time
from grdpg_gpu.readers.text.numbers import is_number, to_numbers

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NUMBER_FORMATS = ("number", "excel", *_TICKS)
_EXCEL_EPOCH = 25_569  # 1970-01-01, in days.
# Hours ahead of UTC. Not CST, IST or BST, which each name several zones.
_ZONES = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONES |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_CLOCK = (
    r"^(?P<day>.*?\D)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?(?P<rest>(?:[^\d:].*)?)$|^(?P<whole>.*)$"
)
_COMPACT_DATE = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d){0,2})?"
)


class Times(NamedTuple):
    values: np.ndarray
    dated: bool
    order: str | None = None
    """``"dmy"`` or ``"mdy"``, if dates such as 31/01/2024 were read."""


@dataclass(frozen=True)
class Clock:
    """How a log writes its times."""

    format: str | None = None
    order: str | None = None

    def __post_init__(self) -> None:
        if self.format and "%" not in self.format and self.format not in _NUMBER_FORMATS:
            raise InputError(
                f"--time-format is a strptime pattern or one of {', '.join(_NUMBER_FORMATS)}, "
                f"not {self.format!r}."
            )

    def read(self, cells: pa.Array, where: Callable[[int], str], **marks: Any) -> Times:
        """A column as float64: dates in seconds, or numbers as ``to_numbers`` reads them."""
        cells, format = arrow.plain(cells), self.format
        if cells.null_count or (cells.type == arrow.TEXT and not arrow.lengths(cells).all()):
            row = next(row for row, cell in enumerate(cells.to_pylist()) if cell in (None, ""))
            raise InputError(f"{where(row)}: the time is missing. --skip-missing drops such rows.")
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            return Times(_seconds(cells), pa.types.is_timestamp(cells.type))
        if format and "%" in format:
            return Times(_by_pattern(cells.cast(arrow.TEXT), format, where), True)
        if format or cells.type != arrow.TEXT or not len(cells) or is_number(cells[0].as_py()):
            values = to_numbers(cells, where, what="time", **marks)
            if format == "excel":
                return Times(((values - _EXCEL_EPOCH) * 86400).round(3), True)
            return (
                Times(values / _TICKS[format], True) if format in _TICKS else Times(values, False)
            )
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                cells.slice(0, 4).cast(pa.timestamp("us", zone))  # Fails sooner than the whole.
                return Times(_seconds(cells.cast(pa.timestamp("us", zone))), True)
        return _spelled_dates(cells, self.order, where)

    def settled_by(self, first_cells: Sequence[str]) -> "Clock":
        """With the order of day and month that some date shows, if none was given."""
        shown = () if self.format else filter(None, map(_order_shown, first_cells))
        return Clock(self.format, self.order or next(iter(shown), None))

    def parse(self, time: Time, option: str) -> Times:
        """The value of an option such as ``--since``: as the log writes times, or as a date."""
        cell = arrow.from_texts([time.isoformat() if isinstance(time, date) else str(time).strip()])
        with suppress(InputError):
            return self.read(cell, str)
        return Clock(None, self.order).read(cell, lambda row: option)


def check_numbers(name: str, heading: str, cells: Sequence[str]) -> None:
    """Refuse numbers that may well be dates, since windows and splits would then be wrong."""
    if cells and all(map(_COMPACT_DATE.fullmatch, cells)):
        likely = "%Y%m%d%H%M%S"[: len(cells[0]) - 2]
    elif cells and "date" in heading and all(re.fullmatch(r"\d{5,6}([.,]\d*)?", x) for x in cells):
        likely = "%y%m%d" if cells[0][5:].isdecimal() else "excel"
    elif (
        all(re.fullmatch(r"[345]\d{4}(\.\d+)?", x) for x in cells)
        and max(map(len, cells), default=0) > 10
    ):
        likely = "excel"
    else:
        return
    raise InputError(
        f"The times of {name}, such as {cells[0]}, may be dates or plain numbers. Give "
        f"--time-format {likely} or --time-format number."
    )


def _seconds(cells: pa.Array) -> np.ndarray:
    whole, rest = np.divmod(arrow.to_numpy(cells.view(pa.int64())), _TICKS[cells.type.unit])
    return whole + rest / _TICKS[cells.type.unit]


def _by_pattern(cells: pa.Array, pattern: str, where: Callable[[int], str]) -> np.ndarray:
    if set(re.findall("%(.)", pattern)) <= set("YymdHMS"):  # Arrow knows these, and is quicker.
        moments = pc.strptime(cells, pattern, "s", error_is_null=True)
        if not moments.null_count:
            return _seconds(moments)
    encoded, seconds = cells.dictionary_encode(), []
    codes = arrow.to_numpy(encoded.indices)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            moment = datetime.strptime(text, pattern)
        except (ValueError, re.error) as error:
            place = where(int((codes == code).argmax()))
            raise InputError(f"{place}: this does not fit --time-format: {error!s:.150}.") from None
        seconds.append(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return np.array(seconds)[codes]


def _spelled_dates(cells: pa.Array, order: str | None, where: Callable[[int], str]) -> Times:
    """dateutil reads each distinct day and zone, at one o'clock. The clocks are added at once."""
    encoded = cells.dictionary_encode()
    codes, parts = arrow.to_numpy(encoded.indices), pc.extract_regex(encoded.dictionary, _CLOCK)

    def refuse(bad: np.ndarray, reason: str) -> NoReturn:
        row = int(bad[codes].argmax())
        raise InputError(f"{where(row)}: the time {cells[row].as_py()[:60]!r} {reason}.")

    if parts.null_count:
        refuse(arrow.to_numpy(parts.is_null()), "spans lines")
    pieces = [parts.field(name) for name in ("whole", "day", "rest")]
    days = pc.binary_join_element_wise(*pieces, arrow.from_texts(["\n"])[0]).dictionary_encode()
    day_of, texts = arrow.to_numpy(days.indices), days.dictionary.to_pylist()
    order = order or next(filter(None, map(_order_shown, texts)), None)
    starts = np.empty((len(texts), 2))
    for number, text in enumerate(texts):
        try:
            starts[number] = _read_day(text, order)
        except ValueError as error:
            refuse(day_of == number, str(error))
    start, twelve_hours = starts[day_of].T
    hour, minute, second = (_digits(parts.field(name)) for name in ("hour", "minute", "second"))
    if (bad := (twelve_hours > 0) & (hour > 12)).any():
        refuse(bad, "does not exist")
    seconds = start + (np.where(twelve_hours, hour % 12, hour) * 60 + minute) * 60 + second
    return Times(seconds[codes], True, order)


def _digits(cells: pa.Array) -> np.ndarray:
    encoded = cells.dictionary_encode()
    digits = pc.utf8_lpad(pc.replace_substring(encoded.dictionary, ",", "."), 1, "0")
    return arrow.to_numpy(digits.cast(pa.float64()))[arrow.to_numpy(encoded.indices)]


def _leading_numbers(text: str) -> tuple[int, int, bool] | None:
    """Of a date such as 31/01/2024: its first two numbers, and whether the last is a full year."""
    found = re.match(r"\D*(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d+)", text)
    return found and (int(found[1]), int(found[2]), len(found[3]) == 4)


def _order_shown(text: str) -> str | None:
    a, b, has_year = _leading_numbers(text) or (0, 0, False)
    return "mdy" if b > 12 else "dmy" if a > 12 and has_year else None


@lru_cache(1 << 14)
def _read_day(text: str, order: str | None) -> tuple[float, bool]:
    """The seconds before any clock, and whether that has AM or PM. Errors complete a sentence."""
    from dateutil import parser

    whole, day, rest = text.split("\n")
    rest = re.sub(r"(GMT|UTC)(?=[-+])|(?<=\d) UTC$|\(.*\)$", "", rest)  # dateutil inverts GMT+1.
    text = whole or f"{re.sub(r'[-_: ]$|(?<=[0-9])[Tt]$', '', day)} 01:00 {rest}"
    a, b, has_year = numbers = _leading_numbers(text) or (0, 0, True)
    if order is None and not has_year:
        raise ValueError(
            "may start with its year, day or month. Give --time-format with its pattern, such as "
            "'%y/%m/%d %H:%M', or --date-order if the year is last"
        )
    if order is None and a != b:
        raise ValueError("may have its day or its month first. Give --date-order dmy or mdy")
    if numbers[order == "dmy"] > 12:
        raise ValueError(f"does not exist, read as {order}")

    def offset(name: str | None, seconds: int | None) -> int:
        return seconds if seconds is not None else 3600 * _ZONES[(name or "Z").upper()]

    try:  # What the text leaves out comes from the default, and so differs.
        options: dict[str, Any] = {"dayfirst": bool(a) and order == "dmy", "tzinfos": offset}
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
        [moment] = {parser.parse(text, default=default, **options) for default in defaults}
    except KeyError:
        raise ValueError("has a zone with no one meaning. Write its offset, as +01:00") from None
    except (ValueError, ArithmeticError):
        raise ValueError(
            "does not exist, or is not a whole date. Give --time-format with its pattern"
        ) from None
    moment -= timedelta(hours=not whole)
    return moment.timestamp(), re.search(r"(?i)\b[ap]\.?m\b", rest) is not None
