"""The backend for one CUDA device."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np

from grdpg_gpu.backends.cuda import edges, sharing, transfer
from grdpg_gpu.backends.cuda.launch import WARP, blocks_for, launch
from grdpg_gpu.backends.cuda.product import CudaLayout, DeviceRows
from grdpg_gpu.backends.graphs import GraphOps
from grdpg_gpu.backends.protocol import (
    Array,
    Backend,
    Interner,
    Layout,
    ProductTerms,
    Sparse,
    Tally,
)
from grdpg_gpu.errors import OutOfMemoryError
from grdpg_gpu.parallel.threads import single_threaded_blas

if TYPE_CHECKING:
    from grdpg_gpu.backends.points import PointOps

_CHECKED_FROM_BYTES = 2**30  # Asking the driver for its free memory takes as long as a small step.
# How CuPy's pool, Thrust, RMM, PyTorch, cuBLAS, the runtime and the driver each say so.
_DEVICE_IS_FULL = re.compile(
    "Out of memory allocating|bad_alloc|CUDA out of memory|"
    "ALLOC_FAILED|MemoryAllocation|OUT_OF_MEMORY"
)
_WIDEST_COMBINE = 64  # outputs that a thread can hold in registers
_SLAB = 2**26  # values


class CudaBackend(Backend):
    name = "cuda"
    xp = cupy
    batch_size = 2**25

    partition = staticmethod(edges.partition)
    matrix_statistics = staticmethod(edges.matrix_statistics)
    entry_random = staticmethod(edges.entry_random)

    def __init__(self, device: int) -> None:
        self.device = device

    @cached_property
    def points(self) -> "PointOps":
        from grdpg_gpu.backends.cuda.points import CudaPoints

        return CudaPoints()

    @cached_property
    def graphs(self) -> GraphOps:
        return GraphOps(self)

    @contextmanager
    def working(self, job: str, need_bytes: int = 0) -> Iterator[None]:
        with (
            cupy.cuda.Device(self.device),
            sharing.callers_stream(self.device),
            sharing.pooled_memory(),
            single_threaded_blas(),
        ):
            if need_bytes >= _CHECKED_FROM_BYTES and not sharing.has_room(need_bytes):
                raise self._out_of_memory(job, need_bytes)
            try:
                yield
            except (MemoryError, RuntimeError) as error:
                if not _DEVICE_IS_FULL.search(str(error)):
                    raise
                raise self._out_of_memory(job, need_bytes) from None

    def _out_of_memory(self, job: str, need_bytes: int) -> OutOfMemoryError:
        free, total = sharing.memory()
        need = f"it takes about {need_bytes / 2**30:.1f} GiB, and " if need_bytes else ""
        return OutOfMemoryError(
            f"Not enough memory on GPU {self.device} to {job}: {need}{free / 2**30:.1f} of its "
            f"{total / 2**30:.1f} GiB are free. Ask for fewer dimensions, leave out the weights, "
            "choose another card (backend 'cuda:N'), or use backend 'cpu'."
        )

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        if hasattr(array, "__cuda_array_interface__"):
            return cupy.asarray(array, dtype, order="C")
        return transfer.upload(np.asarray(array), dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else transfer.download(array)

    def growing_column(self, dtype: Any) -> transfer.DeviceColumn:
        return transfer.DeviceColumn(self, dtype)

    def interner(self) -> Interner:
        from grdpg_gpu.backends.cpu.compiled.interning import HashInterner

        return HashInterner()

    def tally(self) -> Tally:
        from grdpg_gpu.backends.cpu.compiled.tally import HashTally

        return HashTally()

    def run_sums(self, values: Array, offsets: Array) -> Array:
        # CuPy's reduceat takes differences of a running total, which loses small runs.
        runs = Sparse(
            offsets, cupy.arange(len(values), dtype=np.int32), None, (len(offsets) - 1, len(values))
        )
        sums = cupy.empty((1, len(offsets) - 1))
        DeviceRows(runs, 1.0).multiply(values.astype(np.float64)[None], sums, ProductTerms())
        return sums[0]

    def layout(self, matrix: Sparse, *, symmetric: bool, largest: float | None = None) -> Layout:
        return CudaLayout(self, matrix, symmetric=symmetric, largest=largest)

    def inner(self, a: Array, b: Array) -> Array:
        (p, n), q = a.shape, len(b)
        across = 8 if q > 4 and a.itemsize == 4 else 4
        n_tiles = -(-p // 8) * -(-q // across)
        length = WARP * min(max(n * n_tiles // 2**18, 16), 256)
        n_chunks = -(-n // length)
        partial, out = cupy.empty((p, q, n_chunks), a.dtype), cupy.empty((p, q))
        operands, chunks = (a, np.int32(p), b, np.int32(q), n), (length, n_chunks, partial)
        n_blocks = blocks_for(n_chunks * n_tiles * WARP)
        launch("vectors.cu", "inner", (a.dtype, across), n_blocks, *operands, *chunks)
        n_blocks = blocks_for(p * q * WARP)
        launch("vectors.cu", "add_chunks", (a.dtype,), n_blocks, partial, p * q, n_chunks, out)
        return out

    def combine(self, weights: Array, basis: Array, out: Array, *, subtract: bool = False) -> None:
        (p, n), q = basis.shape, len(out)
        if q > _WIDEST_COMBINE:
            weights, step = self.asarray(weights.T, out.dtype), max(1, _SLAB // p)
            for start in range(0, n, step):
                part = weights @ basis[:, start : start + step]
                out[:, start : start + step] = (
                    out[:, start : start + step] - part if subtract else part
                )
        elif q:
            n_held = max(4, 1 << (q - 1).bit_length())
            operands = self.asarray(weights, np.float64), basis, np.int32(p)
            result = out, np.int32(q), n, np.int32(subtract)
            launch("vectors.cu", "combine", (out.dtype, n_held), blocks_for(n), *operands, *result)

    def round_to_block(self, vectors: Array, node_factors: Array | None, block: Array) -> None:
        n, width = block.shape
        arguments = vectors, node_factors, n, np.int32(width), block
        launch("blocks.cu", "round_to_block", (vectors.dtype,), blocks_for(n), *arguments)

    def add_block(
        self, block: Array, node_factors: Array | None, scales: Array, vectors: Array
    ) -> None:
        n, width = block.shape
        arguments = block, node_factors, scales, n, np.int32(width), vectors
        launch("blocks.cu", "add_block", (block.dtype, vectors.dtype), blocks_for(n), *arguments)

    def fill_random(self, out: Array, key: int, first_row: int = 0) -> None:
        count, n = out.shape
        arguments = out, np.int32(count), n, np.uint64(key), first_row
        launch("vectors.cu", "fill_random", (out.dtype,), blocks_for(n), *arguments)

    def pair_scores(self, left: Array, right: Array, rows: Array, columns: Array) -> Array:
        out, n_blocks = cupy.empty(len(rows)), blocks_for(8 * len(rows))
        points = left, right, np.int32(left.shape[1])
        pairs = self.asarray(rows, np.int64), self.asarray(columns, np.int64), len(rows)
        launch("vectors.cu", "pair_scores", (left.dtype,), n_blocks, *points, *pairs, out)
        return out
