"""Divides the files of one table among processes, by their bytes.

Parquet is cut between rows, and plain text between lines. Text that cannot be entered in the
middle (compressed, in another encoding, or with cells that span lines) is scanned by each process
that has a share in it, and each parses only its own blocks.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.files import TextFile, count, refusing_damage, size_bytes
from grdpg_gpu.readers.limits import MAX_LINE_BYTES
from grdpg_gpu.readers.tables import ArrowTable, Table
from grdpg_gpu.readers.text.delimited import LineTable, skip_lines

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, however many blocks there are.


class _Portion(NamedTuple):
    start: int
    stop: int
    size: int

    def of(self, n: int) -> range:
        return range(n * self.start // self.size, n * self.stop // self.size)

    def takes(self, block: int) -> bool:
        return self.start <= block * _GOLDEN % 1 * self.size < self.stop


class _Lines(NamedTuple):
    span: range  # of bytes
    n_lines: int
    are_rows: bool  # whether every line ends outside quotes


def check_shareable(paths: list[Path], comm: Communicator) -> None:
    if streams := [path for path in paths if not path.is_file()]:
        raise InputError(f"Several processes cannot share the stream {streams[0]}. Give a file.")
    sizes = [(path.name, size_bytes(path)) for path in paths]
    if sizes != comm.broadcast(sizes):
        raise InputError(
            f"Processes 0 and {comm.rank} see different files. Every process must be given all "
            "the parts, on a shared file system."
        )


def own_tables(
    paths: list[Path], open_table: Callable[[Path], Any], comm: Communicator
) -> Iterator[Table | None]:
    """This process's rows of each file, or None. The first table is there even without rows."""
    sizes = [size_bytes(path) for path in paths]
    share, position, portions = comm.even_share(sum(sizes)), 0, []
    for size in sizes:
        start, stop = (min(max(end - position, 0), size) for end in (share.start, share.stop))
        portions.append(_Portion(start, stop, size))
        position += size
    cut = {n: open_table(paths[n]) for n, p in enumerate(portions) if 0 < p.stop - p.start < p.size}
    scans = comm.allgather({
        number: _scan(table.file, portions[number])
        for number, table in cut.items()
        if isinstance(table, LineTable) and table.file.is_plain
    })  # fmt: skip
    begun = False
    for number, (path, portion) in enumerate(zip(paths, portions, strict=True)):
        table = None
        if portion.start < portion.stop or not begun:
            table = cut.pop(number) if number in cut else open_table(path)
        is_cut = portion.stop - portion.start < portion.size
        if is_cut and isinstance(table, Table) and not table.declared.nodes:
            lines = {rank: found[number] for rank, found in enumerate(scans) if number in found}
            _narrow(table, portion, lines, comm.rank)
        begun |= table is not None
        yield table


def _narrow(table: Table, portion: _Portion, lines: dict[int, _Lines], rank: int) -> None:
    if not portion.start == 0 < portion.stop:
        table.doubtful_row, table.skipped = None, []
    if isinstance(table, ArrowTable):
        table.rows = portion.of(table.n_rows)
        return
    assert isinstance(table, LineTable)
    if portion.start == portion.stop:
        table.blocks = iter(())
    elif lines and all(found.are_rows for found in lines.values()):
        n_before = sum(found.n_lines for other, found in lines.items() if other < rank)
        n_above = max(table.first_line - 1 - n_before, 0)
        table.blocks = skip_lines(table.file.blocks(lines[rank].span), n_above)
        table.first_line = 1 + n_before + n_above
    else:
        table.takes = portion.takes


def _scan(file: TextFile, portion: _Portion) -> _Lines:
    """Find and count the lines that start in a portion."""
    with refusing_damage(file.path), file.path.open("rb") as stream:
        start, stop = (_next_line(stream, at) for at in (portion.start, portion.stop))
    if start is None or stop is None:
        return _Lines(range(0), 0, False)
    n_lines = 0
    for block in file.blocks(range(start, stop)):
        n_lines += count(block, b"\n")
        if b'"' in block:
            data = np.frombuffer(block, np.uint8)
            quotes, ends = (np.flatnonzero(data == ord(mark)) for mark in '"\n')
            if (quotes.searchsorted(ends) % 2).any():
                return _Lines(range(0), 0, False)
    return _Lines(range(start, stop), n_lines, True)


def _next_line(stream: IO[bytes], at: int) -> int | None:
    """Where the first line from ``at`` on starts; None if lines do not end in a line feed."""
    if not at:
        return 0
    stream.seek(at - 1)
    rest = stream.readline(MAX_LINE_BYTES)
    return None if len(rest) == MAX_LINE_BYTES or b"\r" in rest[:-2] else stream.tell()
