"""The map's nodes, packed for the browser. ``map.js`` unpacks them."""

import base64
import gzip
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grdpg_gpu.graph import arrow
from grdpg_gpu.plots.report.markup import CONTROLS

BUDGET_BYTES = 7_200_000
"""With Plotly and the pictures, a page then stays under 10 MB."""
MOST_NODES = 2_000_000
_MOST_NAME_BYTES = 64 << 20
_LONGEST_NAME = 500
_FINE_UP_TO = 200_000  # nodes, for 16 bits to a coordinate and not 8


class MapNodes(NamedTuple):
    """One entry for each node on the page. If bipartite, targets follow sources."""

    names: pa.Array
    places: np.ndarray
    labels: np.ndarray
    degrees: np.ndarray
    is_target: np.ndarray

    def take(self, rows: np.ndarray) -> "MapNodes":
        return MapNodes(self.names.take(arrow.to_arrow(rows)), *(field[rows] for field in self[1:]))


def packed(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, 6, mtime=0)).decode()


def pack(nodes: MapNodes, preference: np.ndarray) -> tuple[str, dict[str, int]]:
    """Pack as many nodes as fit, in the order of ``preference``. Says how to unpack them."""
    names = pc.utf8_slice_codeunits(nodes.names.cast(arrow.TEXT), 0, _LONGEST_NAME)
    nodes = nodes._replace(names=pc.replace_substring_regex(names, CONTROLS, "\ufffd"))
    count = int((np.cumsum(arrow.lengths(nodes.names)[preference]) <= _MOST_NAME_BYTES).sum())
    while True:
        part = nodes.take(np.sort(preference[:count]))
        step = 1 if count <= _FINE_UP_TO else 256
        if len(text := packed(_as_bytes(part, step))) <= BUDGET_BYTES:
            return text, {"count": count, "sources": int((~part.is_target).sum()), "step": step}
        count = int(0.95 * count * BUDGET_BYTES / len(text))


def _as_bytes(nodes: MapNodes, step: int) -> bytes:
    """x, y, cluster + 1 and degree, each a byte at a time from the lowest; then lines of names."""
    shifted = nodes.places - nodes.places.min(axis=0)
    x, y = (shifted / shifted.max(axis=0).clip(1e-30) * 65535 // step * step).T
    fields = (x, "<u2"), (y, "<u2"), (nodes.labels + 1, "<u2"), (nodes.degrees, "<u4")
    planes = [values.astype(kind)[:, None].view(np.uint8).T.tobytes() for values, kind in fields]
    offsets, letters = arrow.to_bytes(nodes.names)
    return b"".join([*planes, np.insert(letters[: offsets[-1]], offsets, ord("\n")).tobytes()])
