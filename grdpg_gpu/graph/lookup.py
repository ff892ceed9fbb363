"""Finds names among nodes where some may be absent."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native, on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.names import as_column


def locate(nodes: Any, names: Any) -> np.ndarray:
    """The position of each name in ``nodes``, or −1. ``7`` and ``"7"`` find the same node."""
    if not len(names := on_host(names)):
        return np.zeros(0, np.int64)
    known, wanted = as_column(on_host(nodes)), as_column(names)
    if known.type != wanted.type:
        known, wanted = known.cast(arrow.TEXT), wanted.cast(arrow.TEXT)
    matches, found = pc.index_in(wanted, value_set=known), np.full(len(wanted), -1)
    found[arrow.to_numpy(matches.is_valid())] = arrow.to_numpy(matches.drop_null())
    return found


def locate_on(backend: Backend, nodes: Any, names: Any) -> Array:
    """As ``locate``, on the backend. Integer nodes that are on a GPU do not leave it."""
    names = native(names)
    if is_on_device(nodes) and nodes.dtype.kind == "i":
        wanted = names if is_on_device(names) else np.asarray(names)
        if wanted.dtype.kind == "i" and wanted.ndim == 1:
            xp, nodes, wanted = backend.xp, backend.asarray(nodes), backend.asarray(wanted)
            order = xp.argsort(nodes)
            found = order[xp.minimum(nodes[order].searchsorted(wanted), len(nodes) - 1)]
            return xp.where(nodes[found] == wanted, found, -1)
    return backend.asarray(locate(nodes, names), np.int64)
