"""Writes results, whole or not at all."""

import importlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pv

from grdpg_gpu import atomic, progress
from grdpg_gpu.cli import terminal
from grdpg_gpu.cli.interrupts import if_stopped
from grdpg_gpu.embedding.tables import Columns, as_arrow, in_batches, length, write_row_groups
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.parallel.threads import ordered_map
from grdpg_gpu.readers.files import COMPRESSED, STANDARD_CODECS, STANDARD_INPUT, format_suffix
from grdpg_gpu.readers.formats.parquet import PARQUET_SUFFIXES
from grdpg_gpu.readers.text.delimited import FORMULA

type Writer = Callable[[IO[bytes]], object]

_DELIMITERS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_JSON_SUFFIXES = (".jsonl", ".ndjson")
_BATCH_CELLS = 1 << 18
# gzip's own defaults are several times slower, and stamp the time into the file.
_CODEC_OPTIONS: dict[str, Any] = {"gzip": {"compresslevel": 6, "mtime": 0}}


def check_table_path(path: Path, inputs: Sequence[Path]) -> None:
    suffix, last = format_suffix(path), path.suffix.lower()
    is_text = suffix in (*_DELIMITERS, *_JSON_SUFFIXES)
    is_known = (
        (is_text and last in STANDARD_CODECS) if last in COMPRESSED else is_text or is_parquet(path)
    )
    if not (is_known or path.is_dir() or atomic.is_stream(path)):
        raise InputError(f"Cannot write {path}: name it .csv, .tsv, .jsonl, .csv.gz or .parquet.")
    check_path(path, inputs)


def check_path(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    try:
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if path.is_file() and any(_is_same(path, other) for other in inputs):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        atomic.check_writable(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_same(path: Path, other: Path) -> bool:
    with suppress(OSError):
        found = os.fstat(sys.stdin.fileno()) if other == STANDARD_INPUT else other.stat()
        return os.path.samestat(path.stat(), found)
    return False


def is_parquet(path: Path | None) -> bool:
    return path is not None and format_suffix(path) in PARQUET_SUFFIXES


def write_all(writers: Mapping[Path | None, Writer]) -> None:
    """Replace all of these files or none, whatever the signal. None is standard output."""
    with atomic.together(if_stopped) as opened:
        for path in filter(None, writers):
            with opened(path) as stream:
                writers[path](stream)
    if None in writers:  # Last, because its reader may stop early.
        with terminal.standard_output() as stream:
            writers[None](stream)


def table_writer(
    parts: Iterable[Columns],
    n_rows: float,
    path: Path | None,
    metadata: dict[str, bytes] | None = None,
) -> Writer:
    """Writes the parts of a table of about ``n_rows``, in the format of the path's suffix."""
    if is_parquet(path):
        return partial(write_row_groups, parts, metadata=metadata or {})
    codec = STANDARD_CODECS.get(path.suffix.lower()) if path else None
    suffix = format_suffix(path) if path else ""
    encode = (
        _json_lines if suffix in _JSON_SUFFIXES else partial(_csv, _DELIMITERS.get(suffix, ","))
    )
    return partial(_write_text, parts, n_rows, encode, codec)


def whole_table(
    columns: Columns, path: Path | None, metadata: dict[str, bytes] | None = None
) -> Writer:
    return table_writer([columns], length(columns), path, metadata)


def _csv(
    delimiter: str, columns: dict[str, pa.Array], is_first: bool, on_screen: bool
) -> pa.Buffer:
    arrays = [_as_text(a, on_screen) if a.type == arrow.TEXT else a for a in columns.values()]
    # Arrow quotes every name or none.
    awkward = f'["\r\n{delimiter}]|^[#%]'
    quoted = any(a.type == arrow.TEXT and _has(a, awkward) for a in arrays)
    style = pv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    sink = pa.BufferOutputStream()
    sink.write(f"{delimiter.join(columns)}\n".encode() * is_first)
    pv.write_csv(pa.Table.from_arrays(arrays, list(columns)), sink, style)
    return sink.getvalue()


def _json_lines(columns: dict[str, pa.Array], is_first: bool, on_screen: bool) -> pa.Buffer:
    """An object for each row. JSON has no NaN or infinity, so those are null."""
    keys = [f"{', ' if at else '{'}{json.dumps(name)}: " for at, name in enumerate(columns)]
    *starts, end, quote, null, nothing = arrow.from_texts([*keys, "}\n", '"', "null", ""])
    pieces = []
    for start, column in zip(starts, map(arrow.plain, columns.values()), strict=True):
        text = column.cast(arrow.TEXT)
        if pa.types.is_floating(column.type):
            text = pc.if_else(pc.is_finite(column), text, null)
        elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            pass
        elif _has(text, rf'["\\\x00-\x1f]|{terminal.CONTROLS}'):
            text = arrow.from_texts(list(map(json.dumps, text.to_pylist())))
        else:
            text = pc.binary_join_element_wise(quote, text, quote, nothing)
        pieces += [start, pc.coalesce(text, null)]
    offsets, data = arrow.to_bytes(pc.binary_join_element_wise(*pieces, end, nothing))
    return pa.py_buffer(data[offsets[0] : offsets[-1]])


def _write_text(
    parts: Iterable[Columns],
    n_rows: float,
    to_text: Callable[[dict[str, pa.Array], bool, bool], pa.Buffer],
    codec: str | None,
    stream: IO[bytes],
) -> None:
    on_screen = stream.isatty()

    def encode(job: tuple[int, Columns]) -> tuple[Any, int]:
        number, columns = job
        text = to_text({name: as_arrow(x) for name, x in columns.items()}, not number, on_screen)
        if codec:  # Compressed streams may be joined end to end.
            compress = importlib.import_module(codec).compress
            text = compress(text.to_pybytes(), **_CODEC_OPTIONS.get(codec, {}))
        return text, length(columns)

    batches = (b for part in parts for b in in_batches(part, _BATCH_CELLS // len(part) + 1))
    write_blocks(ordered_map(encode, enumerate(batches)), n_rows, stream)


def write_blocks(blocks: Iterable[tuple[Any, int]], n_rows: float, stream: IO[bytes]) -> None:
    """Write blocks of bytes, each given with its number of rows, and show the progress."""
    done = 0
    with nullcontext(lambda share: None) if stream.isatty() else progress.task("Writing") as report:
        for text, count in blocks:
            stream.write(text)
            done += count
            report(min(done / max(n_rows, 1), 1))


def _has(names: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(names, pattern).true_count)


def _as_text(names: pa.Array, on_screen: bool) -> pa.Array:
    """Keep a spreadsheet from running a name, and a terminal from obeying one."""
    if _has(names, f"^{FORMULA}"):
        names = pc.replace_substring_regex(names, f"^({FORMULA})", r"'\1", max_replacements=1)
    if on_screen and _has(names, terminal.CONTROLS):
        names = arrow.from_texts(list(map(terminal.inert, names.to_pylist())))
    return names
