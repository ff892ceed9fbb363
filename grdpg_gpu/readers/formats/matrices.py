"""Matrices: in memory, as a table, in Matrix Market and in SciPy's ``.npz``."""

import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from grdpg_gpu import progress
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.names import index_names
from grdpg_gpu.readers.files import refusing_damage, size_bytes
from grdpg_gpu.readers.headings import is_unnamed
from grdpg_gpu.readers.limits import FREE_ARRAY_BYTES, check_declared_size, check_expansion
from grdpg_gpu.readers.options import COLUMN_OPTIONS, ReadOptions
from grdpg_gpu.readers.tables import Batch, Declared, Table
from grdpg_gpu.readers.text.delimited import Head, fixed_table
from grdpg_gpu.readers.text.layout import BLANKS, COMMENT_AMONG_NUMBERS, Layout
from grdpg_gpu.readers.text.numbers import are_numbers, marks_of, to_numbers

_BANNER = re.compile(
    r"%+MatrixMarket\s+matrix\s+(coordinate|array)\s+(pattern|real|double|(?:unsigned-)?integer)\s+"
    r"(general|symmetric|skew-symmetric)\s*",
    re.IGNORECASE,
)
_INDEX_ARRAYS = ("indices", "indptr", "row", "col", "coords", "offsets", "shape")
_NPZ_FAULTS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError)
_AS_TABLE = "If its rows are just edges, give --format table."


def matrix_graph(matrix: Any, options: ReadOptions, names: Any = (None, None)) -> Graph:
    options.refuse("a matrix", *COLUMN_OPTIONS)
    graph = Graph.from_matrix(
        (matrix != 0) if options.weight is False else matrix,
        directed=options.directed,
        bipartite=options.bipartite or names[1] is not None,
        symmetrize=options.symmetrize,
        nodes=names[0],
        backend=options.backend,
    )
    if graph.bipartite and options.directed is not None and not options.bipartite:
        options.refuse("a matrix whose rows and columns are different nodes", "directed")
    right_nodes = names[0] if names[1] is None else names[1]
    return replace(graph, names=(graph.names[0], right_nodes if graph.bipartite else None))


def read_matrix(table: Table, options: ReadOptions) -> Graph:
    """A table with a number in each cell, where a blank is 0, and perhaps names around it."""
    from scipy.sparse import coo_array, vstack

    headings, samples = table.headings or [], table.samples
    named = [at for at, cells in enumerate(samples) if any(cells) and not are_numbers(cells)][:1]
    if headings and (is_unnamed(headings[0]) or headings[1 : len(samples[0]) + 1] == samples[0]):
        named = [0] if any(samples[0]) and named != [len(samples) - 1] else named
    # A spreadsheet may leave an empty column at the end.
    filled = [at for at, cells in enumerate(samples) if any(cells) or (headings and headings[at])]
    columns = [
        at for at in range(min(filled, default=0), max(filled, default=-1) + 1) if at not in named
    ]
    first_cells = [cell for at in columns[:100] for cell in samples[at]]
    marks = marks_of(first_cells, options.decimal, table.delimiter)

    def convert(batch: Batch) -> tuple[list[str], Any]:
        arrays, n_rows = list(map(arrow.plain, batch.columns)), len(batch.columns[0])
        names = arrays.pop().cast(arrow.TEXT).to_pylist() if named else []
        kind = arrow.TEXT if any(x.type == arrow.TEXT for x in arrays) else pa.float64()
        cells = pa.concat_arrays([x.cast(kind, safe=False) for x in arrays])
        at = np.flatnonzero(arrow.lengths(cells)) if kind == arrow.TEXT else np.arange(len(cells))
        cells = cells.take(arrow.to_arrow(at))
        values = to_numbers(cells, lambda i: batch.where(at[i] % n_rows), what="entry", **marks)
        at, values = at[values != 0], values[values != 0]
        return names, coo_array((values, np.divmod(at, n_rows or 1)[::-1]), (n_rows, len(columns)))

    if not columns or not (parts := list(table.batches([*columns, *named], convert))):
        raise InputError(f"There is no matrix in {table.name}.")
    matrix = vstack([part for _, part in parts], "coo")
    down = [name for names, _ in parts for name in names]
    across = [headings[at] for at in columns] if headings else []
    return _with_labels(table.name, matrix, down, across, options)


def _with_labels(
    name: str, matrix: Any, down: list[str], across: list[str], options: ReadOptions
) -> Graph:
    """One set of nodes if the two sides have the same names, or if one of them only counts."""
    (n_rows, n_columns), are_both_named = matrix.shape, bool(down and across)
    rows, columns = down or [*map(str, range(n_rows))], across or [*map(str, range(n_columns))]
    if any(len(set(labels) - {"", None}) < len(labels) for labels in (rows, columns)):
        raise InputError(f"Each row and each column of {name} needs a name of its own.")
    is_square = n_rows == n_columns and not options.bipartite
    as_in_r = [re.sub(r"\W", ".", x) for x in rows] == [x.removeprefix("X") for x in columns]
    both_count = _only_count(rows) and _only_count(columns)
    if is_square and (both_count or as_in_r or not are_both_named or set(rows).isdisjoint(columns)):
        if down and (_only_count(columns) or as_in_r):
            columns = rows
        elif _only_count(rows):
            rows = columns
    may_share = is_square or (are_both_named and (options.has_direction or not both_count))
    if options.bipartite or not (
        may_share and {*map(str.lower, rows)} & {*map(str.lower, columns)}
    ):
        return matrix_graph(matrix, options, (_names(rows), _names(columns)))
    if set(rows) != set(columns) and not options.has_direction:
        raise InputError(
            f"The rows and the columns of {name} share some names, but not all exactly. Give "
            "--bipartite if they are two kinds of thing, and otherwise --undirected or --directed."
        )
    columns = rows if [*map(str.lower, rows)] == [*map(str.lower, columns)] else columns
    place = {label: at for at, label in enumerate(dict.fromkeys(rows + columns))}
    ends = matrix.row, np.array([place[label] for label in columns])[matrix.col]
    square = type(matrix)((matrix.data, ends), (len(place), len(place)))
    return matrix_graph(square, options, (_names([*place]), None))


def _only_count(labels: list[str]) -> bool:
    """Whether these are 0, 1, …, or 1, 2, …, or R's V1, V2, …."""
    numbers = [label.lstrip("VX") for label in labels]
    return any(numbers == list(map(str, range(x, x + len(labels)))) for x in (0, 1))


def _names(labels: list[str]) -> np.ndarray:
    nodes, (positions,) = index_names(arrow.from_texts(labels))
    return nodes[positions]


def read_npz(path: Path, options: ReadOptions) -> Graph:
    from scipy.sparse import load_npz

    with refusing_damage(path), path.open("rb") as stream:
        try:
            _check_arrays(path)
            matrix = load_npz(stream)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            n_entries = matrix.nnz
        except InputError:
            raise
        except (*_NPZ_FAULTS, SyntaxError, TokenError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} is not a whole file from scipy.sparse.save_npz: {error}"
            ) from None
    check_declared_size(str(path), max(matrix.shape), n_entries)
    return matrix_graph(matrix, options)


def _check_arrays(path: Path) -> None:
    """NumPy allocates what an array's header declares, and stops reading short of its checksum."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        unpacked = sum(member.file_size for member in members)
        check_expansion(str(path), size_bytes(path), unpacked, FREE_ARRAY_BYTES)
        for member in members:
            with archive.open(member) as array:
                short = npy.read_magic(array) == (1, 0)
                read = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
                shape, _, dtype = read(array)
                if array.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
                    raise ValueError(f"{member.filename} is not of the size that it declares")
                if member.filename[:-4] in _INDEX_ARRAYS and dtype.kind not in "iu":
                    raise ValueError(f"{member.filename} holds {dtype}, not integers")


def read_matrix_market(head: Head, options: ReadOptions) -> Graph:
    """Nodes are named as the file numbers them, from 1.

    The entries go through the reader of delimited text, which names the line of a bad one.
    """
    from scipy.sparse import coo_array

    file, lines = head.file, head.lines
    if not (banner := _BANNER.fullmatch(lines[0] if lines else "")):
        raise InputError(
            f"{file.name} does not start with the %%MatrixMarket line of a real, integer or "
            f"pattern matrix. {_AS_TABLE}"
        )
    storage, field, symmetry = map(str.lower, banner.groups())
    at = next((i for i, line in enumerate(lines) if line.strip()[:1] not in ("", "%")), 0)
    sizes = lines[at].split()
    if len(sizes) != (2 if storage == "array" else 3) or not all(
        size.isascii() and size.isdecimal() and len(size) < 30 for size in sizes
    ):
        raise InputError(
            f"{file.name}, line {at + 1}: expected the size line of a Matrix Market file, and "
            f"found {lines[at].strip()[:80]!r}. {_AS_TABLE}"
        )
    shape = int(sizes[0]), int(sizes[1])
    if symmetry != "general" and shape[0] != shape[1]:
        raise InputError(f"{file.name} declares a {symmetry} matrix that is not square.")
    below = {"general": None, "symmetric": 0, "skew-symmetric": 1}[symmetry]
    n_dense = shape[0] * shape[1] if below is None else shape[0] * (shape[0] + 1 - 2 * below) // 2
    n_entries = n_dense if storage == "array" else int(sizes[2])
    check_declared_size(file.name, max(shape), n_entries)

    limits = [] if storage == "array" else list(shape)
    width = len(limits) + (field != "pattern" or storage == "array")
    table = fixed_table(
        head, Layout(BLANKS, COMMENT_AMONG_NUMBERS, width, n_lines_above=at + 1), Declared()
    )
    parts = [[np.zeros(0, np.int32)] * width, *(_entries(table, limits, options) if table else ())]
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if len(columns[0]) != n_entries:
        raise InputError(
            f"{file.name} declares {n_entries:,} entries and has {len(columns[0]):,}: "
            "it is truncated, or its size line is wrong."
        )
    values = columns.pop() if width > len(limits) else np.ones(n_entries, bool)
    if storage == "array" and below is None:  # Column by column.
        columns = [*np.divmod(np.arange(n_entries), shape[0])][::-1]
    elif storage == "array":
        columns = [*np.triu_indices(shape[0], below or 0)][::-1]
    matrix = coo_array((values, tuple(columns)), shape=shape)
    if below is not None:
        matrix = _mirror(file.name, matrix, skew=bool(below))
    right_nodes = None if shape[0] == shape[1] else np.arange(1, shape[1] + 1)
    return matrix_graph(matrix, options, (np.arange(1, shape[0] + 1), right_nodes))


def _entries(table: Table, limits: list[int], options: ReadOptions) -> Iterator[list[np.ndarray]]:
    """Batches with a column of indices from 0 for each of ``limits``, and then any values."""
    decimal = options.decimal or "."

    def convert(batch: Batch) -> list[np.ndarray]:
        columns = [
            to_numbers(cells, batch.where, decimal=decimal, what="entry") for cells in batch.columns
        ]
        for axis, limit in enumerate(limits):
            index = columns[axis]
            if (bad := (index < 1) | (index > limit) | (index != np.floor(index))).any():
                raise InputError(
                    f"{batch.where(int(bad.argmax()))}: the index {index[bad][0]:.15g} is not a "
                    f"whole number from 1 to {limit:,}."
                )
            columns[axis] = index.astype(np.int32) - 1
        return columns

    with progress.task("Reading") as report:
        for part in table.batches(range(len(table.samples)), convert):
            report(table.share_read)
            yield part


def _mirror(name: str, half: Any, *, skew: bool) -> Any:
    rows, columns = half.coords
    off = rows != columns
    if (rows < columns).any() and (rows > columns).any():
        pattern = type(half)((np.ones(off.sum(), bool), (rows[off], columns[off])), half.shape)
        if pattern.multiply(pattern.T).nnz:
            raise InputError(
                f"{name} declares a symmetric matrix, and lists some entries on both sides of "
                "the diagonal. If it lists them all, declare it general."
            )
    values = half.data.astype(float) if skew else half.data
    values = np.concatenate([values, -values[off] if skew else values[off]])
    coords = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    return type(half)((values, coords), shape=half.shape)
