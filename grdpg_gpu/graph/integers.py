"""Numbers the nodes of edges whose names are integers, on the backend."""

from functools import partial

import numpy as np

from grdpg_gpu.backends.protocol import Array, Backend

_SLICE = 2**24  # bounds the temporary arrays


def index_integers(backend: Backend, *columns: Array) -> tuple[Array, list[Array]]:
    """Return the sorted distinct names, and each column as int32 positions among them."""
    xp = backend.xp
    slices = [(c, slice(at, at + _SLICE)) for c in columns for at in range(0, len(c), _SLICE)]
    if not slices:
        return xp.empty(0, np.int64), [xp.empty(0, np.int32) for _ in columns]
    extremes = xp.stack([end for c in columns if len(c) for end in (c.min(), c.max())]).tolist()
    low, high = min(extremes), max(extremes)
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
        find = partial(backend.search, names)
    indexed = [xp.empty(len(column), np.int32) for column in columns]
    places = [out[at : at + _SLICE] for out in indexed for at in range(0, len(out), _SLICE)]
    for place, positions in zip(
        places, backend.map(lambda item: find(item[0][item[1]]), slices), strict=True
    ):
        place[:] = positions
    return names, indexed


def counts_from_zero(backend: Backend, names: Array) -> bool:
    """Whether sorted distinct integers are 0, 1, 2, …"""
    first_and_last = backend.to_host(names[:: max(len(names) - 1, 1)]).tolist()
    return first_and_last[:1] == [0] and first_and_last[-1] == len(names) - 1


def distinct(backend: Backend, names: Array) -> Array:
    ordered = backend.xp.sort(names)
    return backend.xp.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
