"""Writes results, whole or not at all."""

import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from grdpg_gpu import atomic, progress
from grdpg_gpu.backends.cpu.threads import ordered_map
from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.interrupts import if_stopped
from grdpg_gpu.embedding.tables import as_arrow, write_parquet
from grdpg_gpu.embedding.tables import numbered as numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.readers.files import (
    COMPRESSED,
    STANDARD_CODECS,
    STANDARD_INPUT,
    format_suffix,
)
from grdpg_gpu.readers.paths import OTHER_SUFFIXES, PARQUET_SUFFIXES
from grdpg_gpu.readers.text import FORMULA

_BATCH_CELLS = 1 << 18


def check_table_path(path: Path, inputs: Sequence[Path]) -> None:
    suffix, last = format_suffix(path), path.suffix.lower()
    compressible = last in STANDARD_CODECS and suffix not in PARQUET_SUFFIXES
    if suffix in OTHER_SUFFIXES or (last in COMPRESSED and not compressible):
        raise InputError(f"Cannot write {path}: name it .csv, .tsv, .csv.gz or .parquet.")
    check_path(path, inputs)


def check_path(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    try:
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if path.is_file() and any(_is_same(path, other) for other in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        if not atomic.is_stream(path):
            trial = atomic.beside(path)
            trial.touch(exist_ok=False)
            trial.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_same(path: Path, other: Path) -> bool:
    with suppress(OSError):
        found = os.fstat(sys.stdin.fileno()) if other == STANDARD_INPUT else other.stat()
        return os.path.samestat(path.stat(), found)
    return False


def replacing(path: Path) -> AbstractContextManager[IO[bytes]]:
    """A stream that takes the place of ``path`` only once it is complete, whatever the signal."""
    return atomic.replacing(path, if_stopped)


def is_parquet(path: Path | None) -> bool:
    return path is not None and format_suffix(path) in PARQUET_SUFFIXES


def write_table(
    columns: dict[str, Any], path: Path | None, metadata: dict[str, bytes] | None = None
) -> None:
    """Write NumPy or Arrow columns as CSV or Parquet; as CSV to standard output without a path."""
    with replacing(path) if path else terminal.standard_output() as stream:
        if is_parquet(path):
            write_parquet(columns, stream, metadata or {})
            return
        codec = STANDARD_CODECS.get(path.suffix.lower()) if path else None
        _write_csv(columns, stream, "\t" if path and format_suffix(path) == ".tsv" else ",", codec)


def _write_csv(
    columns: dict[str, Any], stream: IO[bytes], delimiter: str, codec: str | None
) -> None:
    n_rows, step = len(next(iter(columns.values()))), _BATCH_CELLS // len(columns) + 1
    on_screen = stream.isatty()

    def encode(start: int) -> bytes:
        arrays = [as_arrow(column[start : start + step]) for column in columns.values()]
        arrays = [_as_text(a, on_screen) if a.type == arrow.TEXT else a for a in arrays]
        # Arrow quotes every name or none.
        awkward = f'["\r\n{delimiter}]|^[#%]'
        quoted = any(a.type == arrow.TEXT and _has(a, awkward) for a in arrays)
        style = pv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
        )
        sink = pa.BufferOutputStream()
        sink.write(b"" if start else f"{delimiter.join(columns)}\n".encode())
        pv.write_csv(pa.Table.from_arrays(arrays, list(columns)), sink, style)
        text = sink.getvalue().to_pybytes()
        # Compressed streams may be joined end to end.
        return importlib.import_module(codec).compress(text) if codec else text

    starts = range(0, max(n_rows, 1), step)
    with nullcontext(lambda share: None) if on_screen else progress.task("Writing") as report:
        for done, text in enumerate(ordered_map(encode, starts), 1):
            stream.write(text)
            report(done / len(starts))


def _has(names: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(names, pattern).true_count)


def _as_text(names: pa.Array, on_screen: bool) -> pa.Array:
    """Keep a spreadsheet from running a name, and a terminal from obeying one."""
    if _has(names, f"^{FORMULA}"):
        names = pc.replace_substring_regex(names, f"^({FORMULA})", r"'\1", max_replacements=1)
    if on_screen and _has(names, terminal.CONTROLS):
        names = arrow.from_texts(list(map(terminal.inert, names.to_pylist())))
    return names
