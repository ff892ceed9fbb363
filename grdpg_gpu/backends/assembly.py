"""Edges to compressed rows: mirror, sort and merge, one range of rows at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.backends.protocol import Array, Backend, Entries, Sparse
from grdpg_gpu.errors import InputError

MAX_NODES = 2**31 - 1
SYMMETRIZE = ("sum", "mean", "max")
ROUNDING = 8 * float(np.finfo(np.float32).eps)
"""Two weights that differ by no more than this share are the same weight."""


def assemble(
    backend: Backend,
    rows: Array,
    columns: Array,
    weights: Array | None,
    shape: tuple[int, int],
    *,
    mirror: bool = False,
    loops: bool = True,
    symmetrize: str | None = None,
    name: Callable[[int], Any] = str,
    held: range | None = None,
) -> Sparse:
    """Make one entry of each pair, adding the weights given in the same direction.

    With ``mirror`` the result is symmetric, and ``symmetrize`` settles pairs given both ways.
    ``name`` spells a node for messages. Entries of weight zero are left out, and so are those
    outside the rows ``held``.
    """
    xp, held = backend.xp, range(shape[0]) if held is None else held
    capacity = len(rows) * (1 + mirror)
    offsets = xp.zeros(shape[0] + 1, np.int32 if capacity < 2**31 else np.int64)
    merged_columns = xp.empty(capacity, np.int32)
    values = None if weights is None else xp.empty(capacity, weights.dtype)
    ranges = backend.partition(rows, columns, weights, held, mirror=mirror, loops=loops)
    filled = 0
    with progress.task("Building the graph") as report:
        for span, ends, found, sums in backend.map(
            partial(_merge, backend, symmetrize, name), ranges
        ):
            offsets[span.start + 1 : span.stop + 1] = ends + filled
            merged_columns[filled : filled + len(found)] = found
            if values is not None:
                values[filled : filled + len(found)] = sums
            filled += len(found)
            report((span.stop - held.start) / max(len(held), 1))
    offsets[held.stop + 1 :] = filled
    if values is not None and not xp.isfinite(values[:filled]).all():
        raise InputError(
            f"The weights of a repeated pair add up to more than {values.dtype} holds."
        )

    def trimmed(array: Array) -> Array:
        return array[:filled].copy() if filled < 0.8 * capacity else array[:filled]

    unweighted = values is None or bool((values[:filled] == 1).all())
    return Sparse(offsets, trimmed(merged_columns), None if unweighted else trimmed(values), shape)


def _merge(
    backend: Backend, symmetrize: str | None, name: Callable[[int], Any], entries: Entries
) -> tuple[range, Array, Array, Array | None]:
    """Return the rows, where each ends, and their columns and values."""
    xp = backend.xp
    keys, sums = entries.keys, None
    if entries.weights is None or not len(keys):
        keys.sort()
        keys >>= 1
        pairs, sums = keys[_is_first(xp, keys)], entries.weights
    else:
        order = xp.argsort(keys, kind="stable")
        keys, sums = keys[order], entries.weights[order]
        starts = xp.flatnonzero(_is_first(xp, keys))
        if len(starts) < len(keys):
            sums = backend.run_sums(sums, xp.append(starts, len(keys)))
            keys = keys[starts]
        pairs, sums = _settle(xp, keys >> 1, sums, symmetrize, name)
    next_rows = xp.arange(entries.start + 1, entries.stop + 1, dtype=np.int64) << 31
    ends = xp.searchsorted(pairs, next_rows)
    pairs &= MAX_NODES
    return range(entries.start, entries.stop), ends, pairs, sums


def _is_first(xp: Any, ordered: Array) -> Array:
    first = xp.ones(len(ordered), bool)
    xp.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def _settle(
    xp: Any, pairs: Array, sums: Array, symmetrize: str | None, name: Callable[[int], Any]
) -> tuple[Array, Array]:
    """Give one weight to each pair that stands twice, once for each direction."""
    kept = _is_first(xp, pairs)
    second = xp.flatnonzero(~kept)
    if len(second):
        a, b = sums[second - 1], sums[second]
        if symmetrize is None:
            differs = abs(a - b) > ROUNDING * xp.maximum(abs(a), abs(b))
            if differs.any():
                at = int(differs.argmax())
                source, target = (name(i) for i in divmod(int(pairs[int(second[at])]), 2**31))
                raise InputError(
                    f"The pair {source!r}, {target!r} has weight {float(a[at]):g} one way and "
                    f"{float(b[at]):g} the other. Pass --directed (directed=True), or "
                    "--symmetrize sum|mean|max (symmetrize=) to make one weight of them."
                )
        if symmetrize == "max":
            sums[second - 1] = xp.maximum(a, b)
        else:
            sums[second - 1] = a + b if symmetrize == "sum" else a / 2 + b / 2
    kept &= sums != 0
    return pairs[kept], sums[kept]


def transposed(backend: Backend, matrix: Sparse) -> Sparse:
    shape = matrix.shape[1], matrix.shape[0]
    return assemble(backend, matrix.columns, matrix.rows(backend.xp), matrix.values, shape)
