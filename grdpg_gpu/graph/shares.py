"""Spreads a matrix over processes, each of which keeps the entries of one range of rows.

A process's matrix has the whole shape, and its other rows are empty. So rows and columns have the
same numbers everywhere.
"""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.errors import InputError

_ROW_WORK = 8  # in entries: a row's part in orthogonalisation
_EDGES_AT_ONCE = 2**19


def balanced_rows(comm: Communicator, counts: np.ndarray) -> range:
    """This process's rows, given every row's number of entries, so that all have equal work."""
    work = np.cumsum(counts + _ROW_WORK, dtype=np.int64)
    middles = work - (counts + _ROW_WORK) // 2
    total = int(work[-1]) if len(work) else 0
    wanted = comm.even_share(total)
    return range(*middles.searchsorted([wanted.start, wanted.stop]).tolist())


def own_rows(backend: Backend, comm: Communicator, matrix: Sparse) -> tuple[Sparse, range]:
    """Copy this process's share of a matrix that each has whole."""
    if len(set(comm.allgather((matrix.shape, _fingerprint(backend, matrix))))) > 1:
        raise InputError(
            "The processes were given different graphs. Give each the same one, or the paths of "
            "all its parts."
        )
    held = balanced_rows(comm, np.diff(backend.to_host(matrix.offsets)))
    start, stop = int(matrix.offsets[held.start]), int(matrix.offsets[held.stop])
    values = None if matrix.values is None else matrix.values[start:stop].copy()
    offsets = backend.xp.clip(matrix.offsets, start, stop) - start
    return Sparse(offsets, matrix.columns[start:stop].copy(), values, matrix.shape), held


def _fingerprint(backend: Backend, matrix: Sparse) -> tuple[int, ...]:
    parts = (part for part in (matrix.offsets, matrix.columns, matrix.values) if part is not None)
    return tuple(zlib.crc32(backend.to_host(part).data) for part in parts)


def assemble_shares(
    backend: Backend,
    comm: Communicator,
    edges: list[Array],
    shape: tuple[int, int],
    *,
    mirror: bool,
    held: range | None = None,
    **options: Any,
) -> tuple[Sparse, range | None]:
    """``assemble`` the rows, columns and weights (or None) that the processes have between them.

    Empties ``edges``, to free them early. Returns this process's matrix, and the rows it holds:
    those asked for or a balanced share, and None if it is alone.
    """
    free = comm.size > 1 and held is None
    if comm.size > 1:
        edges[:] = [None if column is None else backend.to_host(column) for column in edges]
        if held is None:
            held = balanced_rows(comm, comm.combined(_count_entries(edges[: 1 + mirror], shape[0])))
        edges[:] = _exchange_edges(comm, edges, held, mirror)
        _give_back_memory()
    rows, columns, weights = (None if part is None else backend.asarray(part) for part in edges)
    edges.clear()
    matrix = assemble(backend, rows, columns, weights, shape, mirror=mirror, held=held, **options)
    if any(comm.allgather(matrix.values is not None)) and matrix.values is None:
        matrix = replace(matrix, values=backend.xp.ones(matrix.n_entries, weights.dtype))  # type: ignore[union-attr]
    del rows, columns, weights
    return _rebalanced(backend, comm, matrix, held) if free and held is not None else (matrix, held)


def _rebalanced(
    backend: Backend, comm: Communicator, matrix: Sparse, held: range
) -> tuple[Sparse, range | None]:
    """Rows were dealt before repeated edges were merged. Deal them again if that repays it."""
    counts = comm.combined(np.diff(backend.to_host(matrix.offsets)).astype(np.int64))
    better = balanced_rows(comm, counts)
    work = [int(counts[r.start : r.stop].sum()) + _ROW_WORK * len(r) for r in (held, better)]
    now, then = np.max(comm.allgather(work), axis=0)
    del counts
    _give_back_memory()
    if now <= 1.1 * then:
        return matrix, held
    edges = [matrix.rows(backend.xp), matrix.columns, matrix.values]
    return assemble_shares(backend, comm, edges, matrix.shape, mirror=False, held=better)


def _give_back_memory() -> None:
    """Or malloc keeps what the exchange used, which adds a tenth to the peak."""
    import pyarrow as pa

    pa.system_memory_pool().release_unused()


def _count_entries(ends: list[np.ndarray], n: int) -> np.ndarray:
    counts, step = np.zeros(n, np.int64), max(n, _EDGES_AT_ONCE)
    for end in ends:
        for start in range(0, len(end), step):
            counts += np.bincount(end[start : start + step], minlength=n)
    return counts


def _exchange_edges(comm: Communicator, edges: list[Any], held: range, mirror: bool) -> list[Any]:
    """Send each edge to the holder of its row and, with ``mirror``, to that of its column."""
    ranks = np.arange(comm.size, dtype=np.min_scalar_type(comm.size))
    holders = np.repeat(ranks, comm.allgather(len(held)))
    given = [column for column in edges if column is not None]
    received = [get_backend("cpu").growing_column(column.dtype) for column in given]
    for start in range(0, max(comm.allgather(len(edges[0]))), _EDGES_AT_ONCE):
        batch = [column[start : start + _EDGES_AT_ONCE] for column in given]
        to, picked = holders.take(batch[0]), np.arange(len(batch[0]))
        if mirror:
            other = holders.take(batch[1])
            twice = np.flatnonzero(other != to)
            to, picked = np.concatenate([to, other[twice]]), np.concatenate([picked, twice])
        ends = np.cumsum(np.bincount(to, minlength=comm.size))
        groups = np.split(picked.take(np.argsort(to, kind="stable")), ends[:-1])
        for parcel in comm.alltoall([[column.take(g) for column in batch] for g in groups]):
            for kept, column in zip(received, parcel, strict=True):
                kept.append(column)
    return [*(kept.take() for kept in received), None][:3]
