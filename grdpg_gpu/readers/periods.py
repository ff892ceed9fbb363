"""``since``, ``until``, ``split`` and ``window``, read in a log's own terms."""

import re
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, spell_time
from grdpg_gpu.readers.options import Time
from grdpg_gpu.readers.text.numbers import is_number
from grdpg_gpu.readers.text.times import Clock

type Duration = float | str | timedelta | np.timedelta64

_UNIX_SECONDS = 1e8, 1e11  # From 1973 on. More is in milliseconds.
_EXCEL_DAYS = 20_000, 80_000
_UNITS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600}
_UNITS |= {"hr": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}


class Cuts(NamedTuple):
    """Where a log is to be cut, as the user gave it."""

    since: Time | None = None
    until: Time | None = None
    split: Time | None = None
    window: Duration | None = None
    """``"auto"`` asks for ``GrowingWindows``."""

    @property
    def fixed_window(self) -> float | None:
        return None if self.window is None or self.window == "auto" else to_duration(self.window)

    def times(self) -> dict[str, Time]:
        given = {"--since": self.since, "--until": self.until, "--split": self.split}
        return {name: x for name, x in given.items() if x is not None and not split_share(x)}

    def check(self, clock: Clock, span: tuple[float, float], dated: bool) -> list[str]:
        """Refuse one in another unit than the log's. Returns a note of each that cuts nothing."""
        (start, end), notes = span, []
        log = f"a log that runs from {spell_time(start, dated)} to {spell_time(end, dated)}"
        remedy = "Give a plain number in the log's unit, or name that unit with --time-format."
        remedy = "Give a date, such as 2024-01-31." if dated else remedy
        for option, value in self.times().items():
            [time], is_date, _ = clock.parse(value, option)
            if is_date and not is_number(str(value)):
                wrong = not (dated or _UNIX_SECONDS[0] <= end < _UNIX_SECONDS[1])
            else:
                wrong = start >= _UNIX_SECONDS[0] and time != 0 and not start / 10 < time < 10 * end
            if wrong:
                raise InputError(f"{option} {value} does not fit {log}. {remedy}")
            if option != "--split" and not start <= time <= end:
                notes.append(f"{option} {value} falls outside {log}.")
        if (window := self.fixed_window) and not (
            dated or clock.format or is_number(str(self.window))
        ):
            days = _EXCEL_DAYS[0] < start <= end < min(start + window, _EXCEL_DAYS[1])
            if days or end >= _UNIX_SECONDS[1]:
                raise InputError(f"--window {self.window} does not fit {log}. {remedy}")
        return notes


class Periods(NamedTuple):
    """The span of a log to keep, and where it may be cut."""

    since: float = -np.inf
    until: float = np.inf
    split: float = np.inf
    window: float | None = None

    @classmethod
    def of(cls, cuts: Cuts, clock: Clock) -> Self:
        times = {x[2:]: float(clock.parse(time, x).values[0]) for x, time in cuts.times().items()}
        periods = cls(**times, window=cuts.fixed_window)
        if periods.since >= periods.until:
            raise InputError(f"--since {cuts.since} is not before --until {cuts.until}.")
        return periods

    @property
    def origin(self) -> float:
        """Windows are counted from ``since``, or else from 0: for dates, a midnight in UTC."""
        return self.since if self.since > -np.inf else 0.0

    def number(self, times: np.ndarray) -> np.ndarray:
        """An int64 that rises at the split and at each new window."""
        if self.window is None:
            return (times >= self.split).astype(np.int64)
        windows = np.floor((times - self.origin) / self.window)
        return np.clip(windows + (times >= self.split), -(2**44), 2**44).astype(np.int64)


class GrowingWindows:
    """Numbers times as ``Periods`` does, in windows that suit a log whose span is not yet known.

    Each is a day over a power of two, counted from time 0, and at most an eighth of the span so
    far. Only where the times cannot be seconds do they grow beyond a day.
    """

    def __init__(self, split: float) -> None:
        self.split, self._start, self._end = split, np.inf, -np.inf

    def number(self, times: np.ndarray) -> np.ndarray:
        self._start, self._end = min(self._start, times.min()), max(self._end, times.max())
        size = max(-self._start, self._end)
        length = max((self._end - self._start) / 8, size / 2**35, 1e-6)
        power = int(np.log2(length / _UNITS["d"]) // 1)
        power = min(power, 0 if size < _UNIX_SECONDS[1] else 63)
        windows = Periods(split=self.split, window=_UNITS["d"] * 2.0**power)
        return 128 * windows.number(times) + power


def clock_of(events: Events) -> Clock:
    return Clock(events.time_format, events.date_order)


def time_in(events: Events, time: Time, option: str) -> float:
    """A time as the log writes them, a date, or a share of the log's span such as ``"70%"``."""
    if share := split_share(time):
        start, end = events.span
        return start + share * (end - start)
    return float(clock_of(events).parse(time, option).values[0])


def split_share(split: Time | None) -> float | None:
    """The share that a split such as ``"70%"`` stands for, or None if it is a time."""
    if not (isinstance(split, str) and split.endswith("%")):
        return None
    if not re.fullmatch(r"\d\d?(\.\d+)? ?%", split) or not float(split[:-1]):
        raise InputError(f"--split takes a percentage above 0% and under 100%, not {split!r}.")
    return float(split[:-1]) / 100


def to_duration(duration: Duration, option: str = "--window") -> float:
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
