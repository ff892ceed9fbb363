"""How to read a graph."""

from dataclasses import dataclass
from typing import Literal

from grdpg_gpu.backends.protocol import Backend
from grdpg_gpu.errors import InputError

type Column = str | int
"""A heading, or a position from 1."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of ``read_graph`` and ``as_graph``, which describes them."""

    directed: bool | None = None
    bipartite: bool = False
    symmetrize: str | None = None
    source: Column | None = None
    target: Column | None = None
    weight: Column | Literal[False] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    backend: str | Backend = "auto"

    def __post_init__(self) -> None:
        if self.symmetrize and (self.directed or self.bipartite):
            raise InputError(
                "--symmetrize makes an undirected graph. Leave out --directed and --bipartite."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"--delimiter is one ASCII character, not {mark!r}.")

    def is_directed(self, declared: bool) -> bool:
        """The direction to use, given what the format declares."""
        if self.directed is not None:
            return self.directed
        return declared and not self.symmetrize
