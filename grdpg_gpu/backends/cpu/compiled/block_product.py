"""Products with a wide block in bfloat16 on the CPU: a node's values are one cache line."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.blocks import BFLOAT16, ScaledRows, sum_type
from grdpg_gpu.backends.cpu.compiled.jit import (
    broadcast,
    kernel,
    load,
    load_widened,
    prefetch,
    store,
    store_rounded,
    tasks,
    zeros,
)
from grdpg_gpu.backends.protocol import Array, BlockTerms
from grdpg_gpu.parallel.threads import share

_ROWS_AT_ONCE = 1024
_STAGE = 256  # terms that are added in a row; the stages are added with compensation
_AHEAD = 24  # entries between asking for a node's values and using them
_LANES = (0,) * 16
_MOVED_NODES = 64


def multiply_block(rows: ScaledRows, x: Array, out: Array, terms: BlockTerms) -> None:
    matrix, real = rows.matrix, sum_type(out)
    values, *factors = (
        np.empty(0, real) if f is None else f.reshape(-1)
        for f in (rows.values_as(real), *terms[:3])
    )
    blocks = (np.empty(0, BFLOAT16) if b is None else b.reshape(-1) for b in terms[3:])
    operands = (matrix.offsets, matrix.columns, values), x.reshape(-1), out, (*factors, *blocks)
    work = (matrix.n_entries + 4 * len(out)) * out.shape[1] / 16
    share(_multiply, -(-len(out) // _ROWS_AT_ONCE), *operands, work=work)


def round_to_block(vectors: Array, node_factors: Array | None, block: Array) -> None:
    factors = np.empty(0, vectors.dtype) if node_factors is None else node_factors
    share(_round, -(-len(block) // _ROWS_AT_ONCE), vectors, factors, block, work=block.size)


def add_block(block: Array, node_factors: Array | None, scales: Array, vectors: Array) -> None:
    factors = np.empty(0, vectors.dtype) if node_factors is None else node_factors
    share(_add, -(-len(block) // _ROWS_AT_ONCE), block, factors, scales, vectors, work=block.size)


@kernel
def _multiply(queue: Array, rows: Any, x: Array, out: Array, terms: Any) -> None:
    """Sixteen vectors at a time: for all but the first, a row's nodes are in the cache."""
    offsets, columns, values = rows
    coefficients, scales, diagonal, own, source, previous = terms
    (n_rows, width), zero = out.shape, zeros(values, _LANES)
    last_entry, line = len(columns) - 1, 64 // x.itemsize
    for task in tasks(queue):
        for row in range(task * _ROWS_AT_ONCE, min((task + 1) * _ROWS_AT_ONCE, n_rows)):
            begin, end = int(offsets[row]), int(offsets[row + 1])
            for first in range(0, width, 16):
                total = lost = zero
                for start in range(begin, end, _STAGE):
                    stage = lost
                    for at in range(np.uint64(start), np.uint64(min(start + _STAGE, end))):
                        if first & (line - 1) == 0:
                            ahead = columns[np.uint64(min(int(np.int64(at)) + _AHEAD, last_entry))]
                            prefetch(x, np.uint64(np.int64(ahead) * width + first))
                        term = load_widened(x, np.int64(columns[at]) * width + first, zero)
                        stage += term * broadcast(values[at], zero) if len(values) else term
                    lost = stage - ((total + stage) - total)
                    total += stage
                to = row * width + first
                if len(scales):
                    total = total * broadcast(scales[row], zero)
                if len(diagonal):
                    total += broadcast(diagonal[row], zero) * load_widened(own, to, zero)
                if len(coefficients):
                    total = total * load(coefficients, first, zero)
                    if len(own):
                        factor = load(coefficients, width + first, zero)
                        total += factor * load_widened(own, to, zero)
                    if len(source):
                        factor = load(coefficients, 2 * width + first, zero)
                        total += factor * load_widened(source, to, zero)
                    if len(previous):
                        factor = load(coefficients, 3 * width + first, zero)
                        total += factor * load_widened(previous, to, zero)
                store_rounded(out, to, total)


@kernel
def _round(queue: Array, vectors: Array, factors: Array, block: Array) -> None:
    (n, width), zero = block.shape, zeros(vectors, _LANES)
    buffer = np.empty((_MOVED_NODES, 16), vectors.dtype)
    for task in tasks(queue):
        for first in range(0, width, 16):
            for start in range(
                task * _ROWS_AT_ONCE, min((task + 1) * _ROWS_AT_ONCE, n), _MOVED_NODES
            ):
                count = min(_MOVED_NODES, n - start)
                for lane in range(16):
                    vector = vectors[first + lane, start:]
                    for node in range(count):
                        buffer[node, lane] = vector[node]
                for node in range(count):
                    pack = load(buffer, 16 * node, zero)
                    if len(factors):
                        pack = pack * broadcast(factors[start + node], zero)
                    store_rounded(block, (start + node) * width + first, pack)


@kernel
def _add(queue: Array, block: Array, factors: Array, scales: Array, vectors: Array) -> None:
    (n, width), zero = block.shape, zeros(vectors, _LANES)
    buffer = np.empty((_MOVED_NODES, 16), vectors.dtype)
    for task in tasks(queue):
        for first in range(0, width, 16):
            for start in range(
                task * _ROWS_AT_ONCE, min((task + 1) * _ROWS_AT_ONCE, n), _MOVED_NODES
            ):
                count = min(_MOVED_NODES, n - start)
                for node in range(count):
                    pack = load_widened(block, (start + node) * width + first, zero)
                    if len(factors):
                        pack = pack * broadcast(np.reciprocal(factors[start + node]), zero)
                    store(buffer, 16 * node, pack * load(scales, first, zero))
                for lane in range(16):
                    vector = vectors[first + lane, start:]
                    for node in range(count):
                        vector[node] += buffer[node, lane]
