"""Times as logs write them: numbers, or dates in the usual spellings. No zone means UTC."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.events import spell_time
from grdpg_gpu.readers.text.numbers import is_number, to_numbers

type Time = float | str | date | np.datetime64
type Duration = float | str | timedelta | np.timedelta64

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]\.?m\.?)?"
)
_ZONE = r" ?(?P<zone>[a-z]{1,4}?)??(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_THEN = rf"(?:(?:t|_|:|,? +|, *| at ){_CLOCK}{_ZONE}(?: \(\w+\)| utc)?)?"
_MONTH, _DAY = r"(?P<month>[a-z]{3})[a-z]*\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_SPELLINGS = [
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?|[a-z]{{3}})[-/.](?P<day>\d\d?){_THEN}",
    rf"(?P<a>\d\d?)[-/.] ?(?P<b>\d\d?)[-/.] ?(?P<year>\d{{4}}){_THEN}",
    rf"(?P<a>\d\d?)[/.](?P<b>\d\d?)[/.](?P<year>\d\d){_THEN}",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH}[-/, ]*(?P<year>\d{{4}}|\d\d){_THEN}",
    rf"{_WEEKDAY}{_MONTH}[-/ ]+{_DAY}[-/, ]+(?P<year>\d{{4}}){_THEN}",
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)[t ](?P<hour>\d\d):?(?P<minute>\d\d):?"
    rf"(?P<second>\d\d(?:\.\d+)?)?{_ZONE}",
]
_MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WORDS = {
    "month": {name: number for number, name in enumerate(_MONTH_NAMES, 1)},
    "half": {"am": 1, "a.m.": 1, "pm": 2, "p.m.": 2},
    "sign": {"+": 1, "-": -1},
    # Not CST, IST or BST, which each name several zones.
    "zone": {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
    | {"jst": 9, "edt": -4, "est": -5, "cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8},
}
_FIELDS = ["year", "day", "a", "b", "hour", "minute", "second", "hours", "minutes", *_WORDS]
_UNIX_SECONDS = 1e8, 1e11  # From 1973 on. Less may be 20240131, and more is in milliseconds.
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNITS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600}
_UNITS |= {"hr": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}


class Times(NamedTuple):
    values: np.ndarray
    dated: bool
    order: str | None = None
    """``"dmy"`` or ``"mdy"``, if dates such as 31/01/2024 were read."""


class Periods(NamedTuple):
    """The span of a log to keep, and where it may be cut."""

    since: float
    until: float
    split: float
    window: float | None

    @classmethod
    def of(
        cls,
        since: Time | None,
        until: Time | None,
        split: Time | None,
        window: Duration | None,
        order: str | None,
    ) -> "Periods":
        start = -np.inf if since is None else to_time(since, "--since", order)
        end = np.inf if until is None else to_time(until, "--until", order)
        if start >= end:
            raise InputError(f"--since {since} is not before --until {until}.")
        cut = np.inf if split is None or split_share(split) else to_time(split, "--split", order)
        return cls(start, end, cut, None if window is None else to_duration(window, "--window"))

    @property
    def origin(self) -> float:
        """Windows are counted from ``since``, or else from 0: for dates, a midnight in UTC."""
        return self.since if self.since > -np.inf else 0.0

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (self.since <= times) & (times < self.until)

    def number(self, times: np.ndarray) -> np.ndarray:
        """An int64 that rises at the split and at each new window."""
        windows = 0 if self.window is None else np.floor((times - self.origin) / self.window)
        return np.clip(windows + (times >= self.split), -(2**62), 2**62).astype(np.int64)


def to_times(
    cells: pa.Array, where: Callable[[int], str], *, order: str | None = None, **marks: Any
) -> Times:
    """A column as float64: dates in seconds, or numbers as ``to_numbers(**marks)`` reads them."""
    if pa.types.is_dictionary(cells.type):
        cells = arrow.decoded(cells)
    if cells.null_count:
        row = int(arrow.to_numpy(cells.is_null()).argmax())
        raise InputError(f"{where(row)}: the time is missing.")
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return Times(_seconds(cells), pa.types.is_timestamp(cells.type))
    if not len(cells) or not isinstance(first := cells[0].as_py(), str) or is_number(first or "0"):
        return Times(to_numbers(cells, where, what="time", **marks), False)
    cells = cells.cast(arrow.TEXT)
    for zone in (None, "UTC"):
        try:
            cells.slice(0, 4).cast(pa.timestamp("us", zone))  # Fails sooner than the whole would.
            return Times(_seconds(cells.cast(pa.timestamp("us", zone))), True)
        except pa.ArrowInvalid:
            continue
    return _spelled_dates(cells, where, order)


def to_time(time: Time, option: str, order: str | None = None) -> float:
    """The value of an option such as ``--since``."""
    text = time.isoformat() if isinstance(time, date) else str(time).strip()
    return float(to_times(arrow.from_texts([text]), lambda row: option, order=order).values[0])


def check_units(asked: dict[str, Any], span: tuple[float, float], dated: bool) -> None:
    """Refuse an option whose unit is not the log's, which would silently keep all or nothing."""
    seconds = dated or _UNIX_SECONDS[0] <= span[1] < _UNIX_SECONDS[1]
    for name, value in asked.items():
        if value is None or split_share(value):
            continue
        plain = is_number(str(value).strip())
        if name == "window":
            wrong = not (plain or dated) and span[1] >= _UNIX_SECONDS[1]
        elif plain:
            wrong = dated and 0 < to_time(value, f"--{name}") < _UNIX_SECONDS[0] <= span[0]
        else:
            wrong = not seconds
        if wrong:
            remedy = "a date, such as 2024-01-31" if dated else "a plain number in the log's unit"
            start, end = (spell_time(time, dated) for time in span)
            raise InputError(
                f"--{name} {value} does not fit a log that runs from {start} to {end}. "
                f"Give {remedy}."
            )


def split_share(split: Time) -> float | None:
    """The share that a split such as ``"70%"`` stands for, or None if it is a time."""
    if not (isinstance(split, str) and split.endswith("%")):
        return None
    if not re.fullmatch(r"\d\d?(\.\d+)? ?%", split) or not float(split[:-1]):
        raise InputError(f"--split takes a percentage above 0% and under 100%, not {split!r}.")
    return float(split[:-1]) / 100


def to_duration(duration: Duration, option: str) -> float:
    """A number in the log's own unit, or such as ``90s``, ``5min`` or ``1h30m``, in seconds."""
    if isinstance(duration, timedelta | np.timedelta64):
        duration = float(np.timedelta64(duration) / np.timedelta64(1, "s"))
    text, number = str(duration).strip(), r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)"
    part = rf"{number} *({'|'.join(sorted(_UNITS, key=len, reverse=True))})s? *"
    seconds = float(text) if re.fullmatch(number, text) else 0.0
    if "M" not in text and re.fullmatch(f"(?:{part})+", text.lower()):  # 1M may mean a month.
        seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(part, text.lower()))
    if not 0 < seconds < np.inf:
        raise InputError(f"{option} is a duration such as 300, 5min, 12h, 1d or 2w, not {text!r}.")
    return seconds


def _seconds(cells: pa.Array) -> np.ndarray:
    whole, rest = np.divmod(arrow.to_numpy(cells.view(pa.int64())), int(_TICKS[cells.type.unit]))
    return whole + rest / _TICKS[cells.type.unit]


def _spelled_dates(cells: pa.Array, where: Callable[[int], str], order: str | None) -> Times:
    encoded = cells.dictionary_encode()
    codes = arrow.to_numpy(encoded.indices)

    def refuse(bad: np.ndarray, reason: str) -> None:
        if bad.any():
            row = int(bad[codes].argmax())
            raise InputError(f"{where(row)}: the time {cells[row].as_py()[:60]!r} {reason}.")

    fields = _fields(pc.utf8_lower(encoded.dictionary))
    refuse(
        np.isnan(fields["year"]), "is not a date like 2024-01-31 13:05, or a number among numbers"
    )
    refuse(np.isnan(fields["zone"]), "has a zone with no one meaning. Write its offset, as +01:00")
    a, b = fields["a"], fields["b"]
    if order is None and ((a > 12) | (b > 12)).any():
        order = "dmy" if a[((a > 12) | (b > 12)).argmax()] > 12 else "mdy"
    if order is None:
        refuse(a != b, "may have its day or its month first. Give --date-order dmy or mdy")
    day, month = (a, b) if order == "dmy" else (b, a)
    day, month, year = day + fields["day"], month + fields["month"], fields["year"]
    year = year + np.select([year < 69, year < 100], [2000, 1900])
    months = np.nan_to_num((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    start, end = (
        first.astype("M8[D]").astype(np.int64)
        for first in (months, months + np.timedelta64(1, "M"))
    )
    half, hour, minute, second = (fields[name] for name in ("half", "hour", "minute", "second"))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start) & (minute < 60)
    exists &= (second < 61) & (hour <= np.where(half == 0, 24, 12)) & ~np.isnan(half)
    refuse(~exists, "does not exist" + (f", read as {order}" if order else ""))
    hour = np.where(half > 0, hour % 12 + 12 * (half - 1), hour)
    ahead = 60 * fields["zone"] + fields["sign"] * (60 * fields["hours"] + fields["minutes"])
    seconds = (((start + day - 1) * 24 + hour) * 60 + minute - ahead) * 60 + second
    return Times(seconds[codes], True, order)


def _fields(texts: pa.Array) -> dict[str, np.ndarray]:
    """Each part of each date as a number: 0 if it is left out, NaN if it is not understood."""
    fields = {name: np.zeros(len(texts)) for name in _FIELDS}
    left = np.arange(len(texts))
    for spelling in _SPELLINGS:
        found = pc.extract_regex(texts.take(arrow.to_arrow(left)), f"^{spelling}$")
        fits, found = arrow.to_numpy(found.is_valid()), found.drop_null()
        for field in found.type:
            # A field has few distinct values, but for fractions of a second.
            parts = found.field(field.name).dictionary_encode()
            values = _numbers(parts.dictionary, _WORDS.get(field.name))
            fields[field.name][left[fits]] = values[arrow.to_numpy(parts.indices)]
        left = left[~fits]
    fields["year"][left] = np.nan
    return fields


def _numbers(parts: pa.Array, words: dict[str, int] | None) -> np.ndarray:
    if words is None:
        digits = pc.utf8_lpad(pc.replace_substring(parts, ",", "."), 1, "0")
        return arrow.to_numpy(digits.cast(pa.float64()))
    known = words | {"": 0}
    return np.array([int(p) if p.isdecimal() else known.get(p, np.nan) for p in parts.to_pylist()])
