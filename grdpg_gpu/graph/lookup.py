"""Finds names among a graph's nodes. ``7`` and ``"7"`` find the same node."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.interchange import native, on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.integers import counts_from_zero
from grdpg_gpu.graph.names import as_column, integers_or_text

_HOST = get_backend("cpu")


def locate(nodes: Any, names: Any) -> np.ndarray:
    """The position of each name in ``nodes``, or −1."""
    if not len(names := on_host(names)):
        return np.zeros(0, np.int64)
    nodes = on_host(nodes)
    if _are_integers(nodes) and _are_integers(names):
        return _locate_integers(_HOST, nodes, names)
    known, wanted = as_column(nodes), as_column(names)
    if known.type != wanted.type:
        known, wanted = known.cast(arrow.TEXT), wanted.cast(arrow.TEXT)
    matches = pc.index_in(wanted, value_set=known)
    if not matches.null_count:
        return arrow.to_numpy(matches).astype(np.int64)
    found = np.full(len(wanted), -1)
    found[arrow.to_numpy(matches.is_valid())] = arrow.to_numpy(matches.drop_null())
    return found


def locate_on(backend: Backend, nodes: Any, names: Any) -> Array:
    """As ``locate``, on the backend. Integer nodes that are on a GPU do not leave it."""
    names = native(names)
    if is_on_device(nodes) and _are_integers(nodes):
        wanted = names if is_on_device(names) else np.asarray(names)
        if _are_integers(wanted):
            return _locate_integers(backend, backend.asarray(nodes), backend.asarray(wanted))
    return backend.asarray(locate(nodes, names), np.int64)


def find_names(nodes: Any, names: Any, backend: Backend = _HOST) -> Array:
    """As ``locate_on``, but a name that is unknown or missing is refused."""
    names = [names] if isinstance(names, str | int | np.generic) else names
    if len(names) and not is_on_device(names):
        names = integers_or_text(as_column(names))
    found = locate_on(backend, nodes, names)
    if (unknown := found < 0).any():
        raise InputError(
            f"The graph has no node named {str(on_host(names)[int(unknown.argmax())])!r} "
            f"(unknown names: {int(unknown.sum()):,} of {len(unknown):,})."
        )
    return found


def names_at(backend: Backend, nodes: Any, places: Array, *, on_device: bool) -> Array:
    """The names at some positions, as results hold them: numbers stay on a GPU that gave them."""
    if on_device and nodes.dtype.kind in "biuf":
        return backend.asarray(nodes)[places]
    return on_host(nodes)[backend.to_host(places.astype(np.int32, copy=False))]


def _are_integers(names: Any) -> bool:
    is_array = isinstance(names, np.ndarray) or is_on_device(names)
    return is_array and names.dtype.kind == "i" and names.ndim == 1 and len(names) > 0


def _locate_integers(backend: Backend, nodes: Array, names: Array) -> Array:
    xp, last = backend.xp, len(nodes) - 1
    order = None if (nodes[1:] > nodes[:-1]).all() else xp.argsort(nodes)
    ordered = nodes if order is None else nodes[order]
    if order is None and counts_from_zero(backend, nodes):
        names = names.astype(np.int64, copy=False)
        return xp.where(names.view(np.uint64) <= last, names, -1)  # Negative ones become huge.
    found = backend.search(ordered, names).astype(np.int64, copy=False).clip(0, last)
    return xp.where(ordered[found] == names, found if order is None else order[found], -1)
