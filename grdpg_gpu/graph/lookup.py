"""Finds names among nodes where some may be absent."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from grdpg_gpu.backends import is_on_device
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.names import as_column


def locate(nodes: Any, names: Any) -> np.ndarray:
    """The position of each name in ``nodes``, or −1. ``7`` and ``"7"`` find the same node."""
    if not len(names):
        return np.zeros(0, np.int64)
    known, wanted = (as_column(x.get() if is_on_device(x) else x) for x in (nodes, names))
    if known.type != wanted.type:
        known, wanted = known.cast(arrow.TEXT), wanted.cast(arrow.TEXT)
    matches, found = pc.index_in(wanted, value_set=known), np.full(len(wanted), -1)
    found[arrow.to_numpy(matches.is_valid())] = arrow.to_numpy(matches.drop_null())
    return found
