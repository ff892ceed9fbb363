"""Parquet."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers import tables
from grdpg_gpu.readers.files import refusing_damage, size_bytes
from grdpg_gpu.readers.limits import FREE_ARRAY_BYTES, check_expansion
from grdpg_gpu.readers.options import ReadOptions

PARQUET_SUFFIXES = (".parquet", ".pq")
EMBEDDING_KEY = "grdpg"
"""The entry of Parquet metadata that marks a saved embedding."""


def is_parquet(path: Path) -> bool:
    """Hive gives its files no suffix, and pandas' manual names one .parquet.gzip."""
    if not path.is_file():
        return False
    with refusing_damage(path), path.open("rb") as stream:
        return stream.read(5) == b"PAR1\x15"


@contextmanager
def refusing_bad_parquet(path: Path) -> Iterator[None]:
    try:
        with refusing_damage(path):
            yield
    except (pa.ArrowException, KeyError) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def checked_parquet(path: Path) -> Any:
    """A ``ParquetFile``, to be used within ``refusing_bad_parquet``."""
    import pyarrow.parquet as pq

    size = size_bytes(path)
    file = pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True)
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    if sum(group.num_rows for group in groups) != file.metadata.num_rows:
        raise pa.ArrowInvalid("its row groups do not add up to its rows")
    # A run of equal rows takes no room in the file, and eight bytes or more each once it is read.
    unpacked = sum(max(group.total_byte_size, 8 * group.num_rows) for group in groups)
    check_expansion(str(path), size, unpacked, FREE_ARRAY_BYTES)
    return file


def open_parquet(path: Path, options: ReadOptions) -> tables.Table:
    """A saved embedding is a table only to a reader that asks for one."""
    with refusing_bad_parquet(path):
        file = checked_parquet(path)
        if options.format != "table" and EMBEDDING_KEY.encode() in (file.metadata.metadata or {}):
            raise InputError(
                f"{path} is a saved embedding, which holds no edges. Give the graph's own file "
                "here, or read this one with grdpg_gpu.load."
            )
        headings = file.schema_arrow.names
        head = next(file.iter_batches(tables.SAMPLE_ROWS), None)
        sampled = tables.sampled(head.columns if head else [pa.nulls(0)] * len(headings))

    def arrays(columns: Sequence[int], rows: range) -> Iterator[list[pa.Array]]:
        names = [headings[column] for column in columns]
        with refusing_bad_parquet(path), file:
            sizes = (file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
            starts = [0, *accumulate(sizes)]
            groups = range(bisect_right(starts, rows.start) - 1, bisect_left(starts, rows.stop))
            at = starts[groups.start]
            for whole in file.iter_batches(tables.BATCH_ROWS, list(groups), names) if rows else ():
                batch = whole[max(rows.start - at, 0) : min(rows.stop - at, len(whole))]
                batch.validate(full=True)
                if len(batch):
                    yield [batch[name] for name in names]
                if (at := at + len(whole)) >= rows.stop:
                    break
            if rows and at < rows.stop:
                raise pa.ArrowInvalid(f"it ends after {at:,} of its {starts[-1]:,} rows")

    n_rows = file.metadata.num_rows
    return tables.ArrowTable(
        name=str(path), headings=headings, n_rows=n_rows, first_row=1, arrays=arrays, **sampled
    )
