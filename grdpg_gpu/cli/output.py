"""Writes results, whole or not at all."""

import importlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from grdpg_gpu import progress
from grdpg_gpu.backends.cpu.threads import ordered_map
from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.interrupts import if_stopped
from grdpg_gpu.errors import GrdpgError, InputError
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


def node_columns(
    nodes: Any, right_nodes: Any, values: dict[str, Any], right_values: dict[str, Any]
) -> dict[str, Any]:
    """A row for each node. If bipartite, targets follow sources, and ``side`` says which."""
    if right_nodes is None:
        return {"node": nodes} | values
    names = [arrow.to_arrow(side) for side in (nodes, right_nodes)]
    if names[0].type != names[1].type:
        names = [side.cast(arrow.TEXT) for side in names]
    sides = arrow.to_arrow(np.repeat([0, 1], [len(nodes), len(right_nodes)]))
    return (
        {"node": pa.concat_arrays(names)}
        | {name: np.concatenate([values[name], right_values[name]]) for name in values}
        | {"side": arrow.from_texts(["source", "target"]).take(sides)}
    )


def numbered(prefix: str, matrix: Any, first: int = 1) -> dict[str, Any]:
    """The columns of a matrix as x1, x2, …"""
    return {f"{prefix}{first + i}": column for i, column in enumerate(matrix.T)}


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
        if not _is_stream(path):
            trial = _beside(path)
            trial.touch(exist_ok=False)
            trial.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_same(path: Path, other: Path) -> bool:
    with suppress(OSError):
        found = os.fstat(sys.stdin.fileno()) if other == STANDARD_INPUT else other.stat()
        return os.path.samestat(path.stat(), found)
    return False


def _is_stream(path: Path) -> bool:
    """A device or a pipe, which must not be replaced."""
    return path.exists() and not path.is_file()


def _beside(path: Path) -> Path:
    return path.resolve().with_name(f".grdpg-{os.urandom(8).hex()}.part")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream that takes the place of ``path`` only once it is complete."""
    try:
        if _is_stream(path):
            with path.open("wb") as stream:
                yield stream
            return
        partial = _beside(path)
        try:
            with if_stopped(partial.unlink), partial.open("xb") as stream:
                if path.exists():
                    shutil.copymode(path, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path.resolve())
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise GrdpgError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_table(columns: dict[str, Any], path: Path | None) -> None:
    """Write NumPy or Arrow columns as CSV or Parquet; as CSV to standard output without a path."""
    suffix = format_suffix(path) if path else ".csv"
    with replacing(path) if path else terminal.standard_output() as stream:
        if suffix in PARQUET_SUFFIXES:
            import pyarrow.parquet as pq

            table = pa.table({name: _to_arrow(column) for name, column in columns.items()})
            pq.write_table(table, stream, use_dictionary=False)
            return
        codec = STANDARD_CODECS.get(path.suffix.lower()) if path else None
        _write_csv(columns, stream, "\t" if suffix == ".tsv" else ",", codec)


def _to_arrow(column: Any) -> pa.Array:
    return column if isinstance(column, pa.Array) else arrow.to_arrow(column)


def _write_csv(
    columns: dict[str, Any], stream: IO[bytes], delimiter: str, codec: str | None
) -> None:
    n_rows, step = len(next(iter(columns.values()))), _BATCH_CELLS // len(columns) + 1
    on_screen = stream.isatty()

    def encode(start: int) -> bytes:
        arrays = [_to_arrow(column[start : start + step]) for column in columns.values()]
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
