"""Passes over edges and matrix entries on the GPU."""

from collections.abc import Iterator
from itertools import pairwise

import cupy
import numpy as np

from grdpg_gpu.backends.cuda.launch import WARP, blocks_for, launch
from grdpg_gpu.backends.protocol import Array, Entries, MatrixStatistics, Sparse

# Sorting takes some 30 bytes an entry, so a sixteenth at a time adds half of the result's size.
_N_RANGES = 16
_SMALLEST_RANGE = 2**25
_N_SAMPLED = 4096


def _runs(n: int) -> tuple[int, int]:
    """Share n items among enough warps to fill a card: returns their number and each share."""
    run = WARP * min(max(n // 2**20, 4), 256)
    return -(-n // run), run


def partition(
    rows: Array, columns: Array, weights: Array | None, held: range, *, mirror: bool, loops: bool
) -> Iterator[Entries]:
    if not len(rows):
        return
    n_ranges = min(-(-len(rows) * (1 + mirror) // _SMALLEST_RANGE), _N_RANGES)
    cuts = []
    if n_ranges > 1:
        step = max(1, len(rows) // _N_SAMPLED)
        sample = np.sort(
            cupy.concatenate([end[::step] for end in (rows, columns)[: 1 + mirror]]).get()
        )
        cuts = sample[np.arange(1, n_ranges) * len(sample) // n_ranges].tolist()
    n_runs, run = _runs(len(rows))
    dtype = _value_type(weights)
    kernel = ("edges.cu", "select_rows", (dtype,), blocks_for(n_runs * WARP))
    for low, high in pairwise(
        sorted({held.start, *(cut for cut in cuts if cut in held), held.stop})
    ):
        edges = (rows, columns, weights, len(rows), run, *map(np.int32, (low, high, mirror, loops)))
        counts = cupy.empty(n_runs, np.int64)
        launch(*kernel, *edges, counts, None, None)
        ends = cupy.cumsum(counts)
        keys = cupy.empty(int(ends[-1]), np.int64)
        picked = None if weights is None else cupy.empty(len(keys), dtype)
        if len(keys):
            launch(*kernel, *edges, ends, keys, picked)
        yield Entries(low, high, keys, picked)


def matrix_statistics(matrix: Sparse) -> MatrixStatistics:
    n_runs, run = _runs(matrix.n_entries)
    tally = cupy.zeros(len(MatrixStatistics._fields), np.uint64)
    types = _value_type(matrix.values), matrix.offsets.dtype
    entries = matrix.offsets, matrix.columns, matrix.values, *matrix.shape, matrix.n_entries
    launch("edges.cu", "matrix_statistics", types, blocks_for(n_runs * WARP), *entries, run, tally)
    return MatrixStatistics(*tally.get().tolist())


def entry_random(matrix: Sparse, key: int, *, symmetric: bool) -> Array:
    n_runs, run = _runs(matrix.n_entries)
    out = cupy.empty(matrix.n_entries, np.float32)
    types, draws = (matrix.offsets.dtype,), (np.uint64(key), np.int32(symmetric), out)
    entries = matrix.offsets, matrix.columns, matrix.shape[0], matrix.n_entries
    launch("edges.cu", "entry_random", types, blocks_for(n_runs * WARP), *entries, run, *draws)
    return out


def _value_type(values: Array | None) -> np.dtype:
    return np.dtype(np.float32) if values is None else values.dtype
