"""How to read an input. One set of options serves graphs, logs, pairs and new nodes."""

from dataclasses import dataclass, fields
from datetime import date
from typing import Any, Literal, Self

import numpy as np

from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import InputError

type Column = str | int
"""A heading, or a position from 1."""
type Time = float | str | date | np.datetime64

TEXT_OPTIONS = ("header", "delimiter", "quotes")
FILE_OPTIONS = (*TEXT_OPTIONS, "encoding", "sheet")
TIME_OPTIONS = ("time", "since", "until", "time_format", "date_order", "outcome", "label")
COLUMN_OPTIONS = ("source", "target", "weight", "skip_missing", *TIME_OPTIONS)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of ``read_graph`` and ``read_events``, which describe them."""

    directed: bool | None = None
    default_directed: bool = False
    """For a table, if neither an option nor its format says."""
    bipartite: bool = False
    symmetrize: str | None = None
    source: Column | None = None
    target: Column | None = None
    weight: Column | Literal[False] | None = None
    skip_missing: bool | None = None
    format: str | None = None
    sheet: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    time: Column | Literal[False] | None = None
    time_format: str | None = None
    date_order: str | None = None
    since: Time | None = None
    until: Time | None = None
    outcome: Column | Literal[False] | None = None
    label: Column | None = None
    backend: str | Backend = "auto"

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - known:
            raise InputError(
                f"There is no option {min(unknown)!r}. Input takes {', '.join(known)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        if self.symmetrize and (self.directed or self.bipartite):
            raise InputError(
                "--symmetrize makes an undirected graph. Leave out --directed and --bipartite."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order is dmy or mdy, not {self.date_order!r}.")
        if self.delimiter == "" or set(self.delimiter or "") & set('"\r\n\0'):
            raise InputError(f"--delimiter cannot be {self.delimiter!r}.")
        if self.time is False:
            self.refuse("edges that are read with --untimed", *TIME_OPTIONS)

    def given(self, *names: str) -> list[str]:
        """Those that ask for something. Turning off a column asks for nothing."""
        values = {name: getattr(self, name) for name in names}
        return [
            name
            for name, value in values.items()
            if value != getattr(ReadOptions, name)
            and not (value is False and name in COLUMN_OPTIONS)
        ]

    def refuse(self, subject: str, *names: str) -> None:
        """An option that cannot apply is never ignored."""
        if given := self.given(*names):
            option = given[0].replace("_", "-")
            raise InputError(f"--{option} does not apply to {subject}. Leave it out.")

    @property
    def has_direction(self) -> bool:
        return self.directed is not None or self.bipartite or bool(self.symmetrize)

    def is_directed(self, declared: bool) -> bool:
        """The direction to use, given what the format declares."""
        return bool(self.directed and not self.bipartite) if self.has_direction else declared
