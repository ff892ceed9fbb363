"""Products of long vectors with a few others: one pass over memory, which BLAS does not manage."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import (
    REGISTER_BYTES,
    broadcast,
    kernel,
    load,
    store,
    tasks,
    total,
    zeros,
)
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.parallel.threads import n_threads, share

_RUN = 1024  # values of each vector taken at once: a few runs fit in the first-level cache
_STREAMS = 8  # vectors read side by side: as many as the processor will fetch ahead


def _split(n: int) -> tuple[int, int]:
    """Return the number of tasks and their length."""
    length = _RUN * max(4, -(-n // (_RUN * 16 * n_threads())))
    return -(-n // length), length


def inner(a: Array, b: Array) -> Array:
    n_tasks, length = _split(a.shape[1])
    sums = np.zeros((n_tasks, len(a) + 1, len(b) + 3))
    share(_inner, n_tasks, length, a, b, sums, work=a.size * (len(b) + 2) / 16)
    return sums.sum(axis=0)[: len(a), : len(b)]


def combine(weights: Array, basis: Array, out: Array, *, subtract: bool = False) -> None:
    padded = np.zeros((len(basis), -(-len(out) // 4) * 4), out.dtype)
    padded[:, : len(out)] = weights
    work = basis.size * (len(out) + 2) / 16
    share(_combine, *_split(out.shape[1]), padded, basis, out, subtract, work=work)


def as_points(vectors: Array, scales: Array, dtype: np.dtype) -> Array:
    points = np.empty(vectors.shape[::-1], dtype)
    share(_as_points, *_split(len(points)), vectors, scales, points, work=points.size)
    return points


@kernel
def _as_points(queue: Array, length: int, vectors: Array, scales: Array, points: Array) -> None:
    for task in tasks(queue):
        for start in range(task * length, min((task + 1) * length, len(points)), 128):
            for axis in range(len(vectors)):
                for node in range(np.uint64(start), np.uint64(min(start + 128, len(points)))):
                    points[node, axis] = vectors[axis, node] * scales[axis]


@kernel
def _inner(queue: Array, length: int, a: Array, b: Array, sums: Array) -> None:
    """Two vectors of ``a`` meet four of ``b`` in registers; spare slots repeat the last vector."""
    n, zero, lanes = a.shape[1], zeros(a, None), REGISTER_BYTES // a.itemsize
    for task in tasks(queue):
        into = sums[task]
        for start in range(task * length, min((task + 1) * length, n), _RUN):
            stop = min(start + _RUN, n)
            whole = stop - (stop - start) % lanes
            for i in range(0, len(a), 2):
                a0, a1 = i * n, min(i + 1, len(a) - 1) * n
                for j in range(0, len(b), 4):
                    b0, b1 = j * n, min(j + 1, len(b) - 1) * n
                    b2, b3 = min(j + 2, len(b) - 1) * n, min(j + 3, len(b) - 1) * n
                    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zero
                    for at in range(start, whole, lanes):
                        u, v = load(a, a0 + at, zero), load(a, a1 + at, zero)
                        w0, w1 = load(b, b0 + at, zero), load(b, b1 + at, zero)
                        w2, w3 = load(b, b2 + at, zero), load(b, b3 + at, zero)
                        s0, s1, s2, s3 = s0 + u * w0, s1 + u * w1, s2 + u * w2, s3 + u * w3
                        t0, t1, t2, t3 = t0 + v * w0, t1 + v * w1, t2 + v * w2, t3 + v * w3
                    for slot, pack in enumerate((s0, s1, s2, s3, t0, t1, t2, t3)):
                        into[i + slot // 4, j + slot % 4] += total(pack)
            for at in range(whole, stop):
                for i in range(len(a)):
                    for j in range(len(b)):
                        into[i, j] += a[i, at] * b[j, at]


@kernel
def _combine(
    queue: Array, length: int, weights: Array, vectors: Array, out: Array, subtract: bool
) -> None:
    """Four outputs gather in registers, then in a buffer, since ``out`` may be among the inputs."""
    n, zero, lanes = out.shape[1], zeros(out, None), REGISTER_BYTES // out.itemsize
    buffer = np.empty((weights.shape[1], _RUN), out.dtype)
    for task in tasks(queue):
        for start in range(task * length, min((task + 1) * length, n), _RUN):
            count = min(_RUN, n - start)
            whole = count - count % (2 * lanes)
            for at in range(0, buffer.size, lanes):
                store(buffer, at, zero)
            for first in range(0, len(vectors), _STREAMS):
                last = min(first + _STREAMS, len(vectors))
                for j in range(0, len(out), 4):
                    for at in range(0, whole, 2 * lanes):
                        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zero
                        for i in range(np.uint64(first), np.uint64(last)):
                            source = np.int64(i) * n + start + at
                            u, v = load(vectors, source, zero), load(vectors, source + lanes, zero)
                            k = np.uint64(j)
                            w0, w1 = (
                                broadcast(weights[i, k], zero),
                                broadcast(weights[i, k + np.uint64(1)], zero),
                            )
                            w2, w3 = (
                                broadcast(weights[i, k + np.uint64(2)], zero),
                                broadcast(weights[i, k + np.uint64(3)], zero),
                            )
                            s0, s1, s2, s3 = s0 + u * w0, s1 + u * w1, s2 + u * w2, s3 + u * w3
                            t0, t1, t2, t3 = t0 + v * w0, t1 + v * w1, t2 + v * w2, t3 + v * w3
                        for slot, pack in enumerate((s0, s1, s2, s3, t0, t1, t2, t3)):
                            to = (j + slot % 4) * _RUN + at + slot // 4 * lanes
                            store(buffer, to, load(buffer, to, zero) + pack)
            for j in range(len(out)):
                for at in range(whole, count):
                    for row in range(len(vectors)):
                        buffer[j, at] += weights[row, j] * vectors[row, start + at]
            for j in range(len(out)):
                for at in range(0, whole, lanes):
                    pack = load(buffer, j * _RUN + at, zero)
                    to = j * n + start + at
                    store(out, to, load(out, to, zero) - pack if subtract else pack)
                for at in range(whole, count):
                    value = buffer[j, at]
                    out[j, start + at] = out[j, start + at] - value if subtract else value
