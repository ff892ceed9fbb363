"""Tables about nodes, as a sparse matrix with a row for each node of a graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.embedding.learning.nodes import is_table, keyed_columns
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.readers.text.numbers import is_number, to_numbers

_MOSTLY = 0.7  # A column with this share of numbers is one of numbers, with faults.
_BLANKS = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "\\N"]


def read_covariates(covariates: Any, graph: Graph) -> tuple[Graph, tuple[str, ...]]:
    """Numbers are standardised, categories become indicators, and words get tf-idf weights.

    ``covariates`` is a table or its path, a matrix in the order of the graph's nodes, or a pair of
    names and such a matrix. A node that it lacks has the mean of each number, and no category.
    """
    n = graph.n_nodes
    if isinstance(covariates, tuple) and len(covariates) == 2:
        matrix = _of_matrix(covariates[1], len(covariates[0]), "name")
        rows = _rows_of(graph, covariates[0])
        if len(np.unique(rows[rows >= 0])) < (rows >= 0).sum():
            raise InputError("A name is given twice for the rows of the covariates.")
    elif hasattr(covariates, "shape") and not is_table(covariates):
        matrix, rows = _of_matrix(covariates, n, "node of the graph"), np.arange(n)
    else:
        matrix, rows = _of_table(covariates, graph)
    known = np.flatnonzero(rows >= 0)
    placed = sparse.csr_array((np.ones(len(known)), (rows[known], known)), (n, len(rows))) @ matrix
    notes = (f"Nodes without covariates: {n - len(known):,}.",) * (len(known) < n)
    return Graph.from_matrix(
        placed.astype(np.float32), bipartite=True, backend=graph.backend
    ), notes


def _rows_of(graph: Graph, names: Any) -> np.ndarray:
    rows = locate(graph.nodes, names)
    if not (rows >= 0).any():
        raise InputError(
            "No name in the covariates is a node of the graph. Put the names in a column headed "
            "'node', spelled as the edges spell them."
        )
    return rows


def _of_matrix(matrix: Any, n_rows: int, each: str) -> sparse.csr_array:
    matrix = on_host(matrix)
    matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim not in (1, 2) or matrix.shape[0] != n_rows or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"A matrix of covariates needs a row of numbers for each {each}, {n_rows:,} in all, "
            f"not shape {matrix.shape} of {matrix.dtype}. Or give a table with a column 'node'."
        )
    if sparse.issparse(matrix):
        return _tf_idf(sparse.csr_array(matrix.reshape(n_rows, -1), dtype=np.float64, copy=True))
    return _standardized(matrix.reshape(n_rows, -1))


def _of_table(table: Any, graph: Graph) -> tuple[sparse.csr_array, np.ndarray]:
    """A row for each node that the table has, and which node that is."""
    names, columns = keyed_columns(table, graph.n_nodes)
    if not columns:
        raise InputError("The covariates have no column but the names.")
    rows = _rows_of(graph, names)
    known = arrow.to_arrow(np.flatnonzero(rows >= 0))
    columns = {heading: cells.take(known) for heading, cells in columns.items()}
    nodes, rows = np.unique(rows[rows >= 0], return_inverse=True)
    if len(nodes) < len(rows):
        return _of_words(rows, columns, len(nodes)), nodes
    # A column that is empty, or the same throughout, tells nothing.
    varied = {heading: cells for heading, cells in columns.items() if len(cells.unique()) > 1}
    parts = list(_of_columns(rows, varied, len(nodes))) or [sparse.csr_array((len(nodes), 1))]
    return sparse.hstack(parts, format="csr"), nodes


def _of_columns(
    rows: np.ndarray, columns: dict[str, pa.Array], n: int
) -> Iterator[sparse.csr_array]:
    for heading, cells in columns.items():
        if (numbers := _numbers(heading, cells)) is None:
            yield _indicators(rows, cells, np.ones(len(rows)), n)
        else:
            column = np.full((n, 1), np.nan)
            column[rows, 0] = numbers
            yield _standardized(column)


def _of_words(rows: np.ndarray, columns: dict[str, pa.Array], n: int) -> sparse.csr_array:
    (_, words), *others = columns.items()
    counts = _numbers(*others[0]) if others else np.ones(len(rows))
    if len(others) > 1 or counts is None:
        raise InputError(
            f"A node has several rows of covariates, with the columns {', '.join(columns)}. Give "
            "one row for each node, or rows of node, word and perhaps a count."
        )
    return _tf_idf(_indicators(rows, words, counts, n))


def _numbers(heading: str, cells: pa.Array) -> np.ndarray | None:
    """With NaN where a cell is missing. None if these are categories."""
    if pa.types.is_dictionary(cells.type):
        return None
    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return arrow.to_numpy(cells.cast(pa.float64(), safe=False).fill_null(np.nan))
    cells = pc.utf8_trim_whitespace(cells.cast(arrow.TEXT)).fill_null("")
    present = np.flatnonzero(~arrow.to_numpy(pc.is_in(cells, arrow.from_texts(_BLANKS))))
    numbers, cells = np.full(len(cells), np.nan), cells.take(arrow.to_arrow(present))
    samples = cells[:1000].to_pylist()
    if sum(map(is_number, samples)) <= _MOSTLY * len(samples):
        return None
    try:
        numbers[present] = to_numbers(cells, lambda _: f"Covariate {heading!r}", what="value")
    except InputError as error:
        fault = str(error).partition(" Give --decimal")[0]  # That option is for the edges.
        raise InputError(f"{fault} Write plain numbers such as 1234.5, or leave blanks.") from None
    return numbers


def _indicators(rows: np.ndarray, cells: pa.Array, values: np.ndarray, n: int) -> sparse.csr_array:
    """Spellings that differ only in case, Unicode form or surrounding space are one category."""
    texts = pc.utf8_normalize(cells.cast(arrow.TEXT).fill_null(""), "NFKC")
    coded = pc.utf8_lower(pc.utf8_trim_whitespace(texts)).dictionary_encode()
    return sparse.csr_array(
        (values, (rows, arrow.to_numpy(coded.indices))), (n, len(coded.dictionary))
    )


def _standardized(numbers: np.ndarray) -> sparse.csr_array:
    """NaN stands for a missing value, and becomes the mean."""
    _check_finite(np.isinf(numbers))
    numbers = np.ma.masked_invalid(numbers.astype(np.float64))
    centered = numbers - numbers.mean(axis=0)
    spreads = np.where(np.ma.ptp(numbers, axis=0) > 0, centered.std(axis=0), np.inf)
    return sparse.csr_array((centered / spreads).filled(0))


def _tf_idf(counts: sparse.csr_array) -> sparse.csr_array:
    from sklearn.feature_extraction.text import TfidfTransformer

    _check_finite(~np.isfinite(counts.data))
    return sparse.csr_array(TfidfTransformer().fit_transform(counts))


def _check_finite(faults: np.ndarray) -> None:
    if faults.any():
        raise InputError(f"Covariates must be finite, and {faults.sum():,} of these are not.")
