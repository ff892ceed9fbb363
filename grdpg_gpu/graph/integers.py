"""Numbers the nodes of edges whose names are integers, on the backend."""

from functools import partial

import numpy as np

from grdpg_gpu.backends import Array, Backend

_SLICE = 2**24  # bounds the temporary arrays
_SORTED_AT_ONCE = 2**18


def index_integers(backend: Backend, *columns: Array) -> tuple[Array, list[Array]]:
    """Return the sorted distinct names, and each column as int32 positions among them."""
    xp = backend.xp
    slices = [(c, slice(at, at + _SLICE)) for c in columns for at in range(0, len(c), _SLICE)]
    if not slices:
        return xp.empty(0, np.int64), [xp.empty(0, np.int32) for _ in columns]
    low, high = min(int(c.min()) for c in columns), max(int(c.max()) for c in columns)
    if low >= 0 and high < min(4 * len(columns[0]) + 1024, 2**31):
        seen = xp.zeros(high + 1, bool)
        for column, part in slices:
            seen[column[part]] = True
        names = xp.flatnonzero(seen)
        if len(names) == len(seen):
            return names, [backend.asarray(column, np.int32) for column in columns]
        find = (xp.cumsum(seen, dtype=np.int32) - 1).take
    else:
        found = backend.map(lambda item: distinct(backend, item[0][item[1]]), slices)
        names = distinct(backend, xp.concatenate(list(found)))
        find = partial(search, backend, names)
    indexed = [xp.empty(len(column), np.int32) for column in columns]
    places = [out[at : at + _SLICE] for out in indexed for at in range(0, len(out), _SLICE)]
    for place, positions in zip(
        places, backend.map(lambda item: find(item[0][item[1]]), slices), strict=True
    ):
        place[:] = positions
    return names, indexed


def search(backend: Backend, names: Array, wanted: Array) -> Array:
    """``names.searchsorted(wanted)``. On a CPU, searching in order saves most misses of cache."""
    if backend.name != "cpu" or len(names) < 2**12:
        return names.searchsorted(wanted)
    found = np.empty(len(wanted), np.int64)
    for start in range(0, len(wanted), _SORTED_AT_ONCE):
        order = start + np.argsort(wanted[start : start + _SORTED_AT_ONCE])
        found[order] = names.searchsorted(wanted[order])
    return found


def distinct(backend: Backend, names: Array) -> Array:
    ordered = backend.xp.sort(names)
    return backend.xp.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
