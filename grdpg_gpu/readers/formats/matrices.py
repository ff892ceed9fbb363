"""Matrix Market and SciPy's ``.npz``."""

import math
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from grdpg_gpu import progress
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.files import refusing_damage, size_bytes
from grdpg_gpu.readers.limits import FREE_ARRAY_BYTES, check_declared_size, check_expansion
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Batch
from grdpg_gpu.readers.text.delimited import Head, TextTable, skip_lines
from grdpg_gpu.readers.text.layout import BLANKS, COMMENT_AMONG_NUMBERS, Layout
from grdpg_gpu.readers.text.numbers import to_numbers

_BANNER = re.compile(
    r"%+MatrixMarket\s+matrix\s+(coordinate|array)\s+(pattern|real|double|integer)\s+"
    r"(general|symmetric|skew-symmetric)\s*",
    re.IGNORECASE,
)
_INDEX_ARRAYS = ("indices", "indptr", "row", "col", "coords", "offsets", "shape")
_NPZ_FAULTS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
)
_AS_TABLE = "If its rows are just edges, remove any line that is not one and name it .txt."


def read_npz(path: Path, options: ReadOptions) -> Graph:
    with refusing_damage(path), path.open("rb") as stream:
        try:
            _check_arrays(path)
            matrix = sp.load_npz(stream)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            n_entries = matrix.nnz
        except InputError:
            raise
        except _NPZ_FAULTS as error:
            raise InputError(
                f"{path} is not a whole file from scipy.sparse.save_npz: {error}"
            ) from None
    check_declared_size(str(path), max(matrix.shape), n_entries)
    return _to_graph(matrix, options)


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
    file, lines, blocks, _ = head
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
    table = TextTable(
        name=file.name,
        headings=None,
        samples=[],
        file=file,
        layout=Layout(BLANKS, COMMENT_AMONG_NUMBERS, width, []),
        blocks=skip_lines(blocks, at + 1),
        first_line=at + 2,
    )
    columns = _read_entries(table, limits, n_entries, options.decimal or ".")
    values = columns.pop() if width > len(limits) else np.ones(n_entries, bool)
    if storage == "array":  # Column by column.
        full = below is None
        places = (
            np.divmod(np.arange(n_entries), shape[0])
            if full
            else np.triu_indices(shape[0], below or 0)
        )
        columns = list(places[::-1])
    matrix = sp.coo_array((values, tuple(columns)), shape=shape)
    if below is not None:
        matrix = _mirror(file.name, matrix, skew=bool(below))
    graph = _to_graph(matrix, options)
    right_nodes = None if graph.right_nodes is None else graph.right_nodes + 1
    return replace(graph, names=(graph.nodes + 1, right_nodes))


def _read_entries(
    table: TextTable, limits: list[int], n_entries: int, decimal: str
) -> list[np.ndarray]:
    """A column of indices from 0 for each of ``limits``, and then any values."""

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

    parts = [[np.zeros(0, np.int32)] * table.layout.width]
    with progress.task("Reading") as report:
        for part in table.batches(range(table.layout.width), convert):
            parts.append(part)
            report(table.share_read)
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if len(columns[0]) != n_entries:
        raise InputError(
            f"{table.name} declares {n_entries:,} entries and has {len(columns[0]):,}: "
            "it is truncated, or its size line is wrong."
        )
    return columns


def _mirror(name: str, half: Any, *, skew: bool) -> Any:
    rows, columns = half.coords
    off = rows != columns
    if (rows < columns).any() and (rows > columns).any():
        pattern = sp.coo_array((np.ones(off.sum(), bool), (rows[off], columns[off])), half.shape)
        if pattern.multiply(pattern.T).nnz:
            raise InputError(
                f"{name} declares a symmetric matrix, and lists some entries on both sides of "
                "the diagonal. If it lists them all, declare it general."
            )
    values = half.data.astype(float) if skew else half.data
    values = np.concatenate([values, -values[off] if skew else values[off]])
    coords = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    return sp.coo_array((values, coords), shape=half.shape)


def _to_graph(matrix: Any, options: ReadOptions) -> Graph:
    return Graph.from_matrix(
        matrix.astype(bool).tocsr() if options.weight is False else matrix,
        directed=options.directed,
        bipartite=options.bipartite,
        symmetrize=options.symmetrize,
        backend=options.backend,
    )
