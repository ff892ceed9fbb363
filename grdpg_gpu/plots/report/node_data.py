"""What the page knows of each node, packed for the browser. ``data.js`` unpacks it."""

import base64
import gzip
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import block_array, csr_array

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.clustering import maps, overview
from grdpg_gpu.embedding.tables import as_arrow, node_columns
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.plots.report.analysis import Analysis
from grdpg_gpu.plots.report.islands import lay_out

BUDGET_BYTES = 9_000_000
"""With the pictures and the text, a page then stays near 10 MB."""
MOST_NODES = 2_000_000
MOST_DETAILED = 25_000
"""So many nodes have their neighbours and similar nodes on the page."""
_MOST_NAME_BYTES = 64 << 20
_MOST_NEIGHBORS = 400_000  # in all, but every detailed node may have the next number
_FEWEST_NEIGHBORS = 10
_N_SIMILAR = 5


class Nodes:
    """All nodes, in one numbering: if the graph is bipartite, targets follow sources."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, graph = analysis, analysis.graph
        self._sides = [on_host(x) for x in (graph.nodes, graph.right_nodes) if x is not None]
        names = as_arrow(node_columns(graph.nodes, graph.right_nodes, {}, {})["node"])
        self.names = pc.replace_substring(names.cast(arrow.TEXT), "\0", "\ufffd")
        self.degrees, self.n_sources = overview.edge_counts(graph), len(self._sides[0])

    def find(self, names: Any, *, as_targets: bool = False) -> np.ndarray:
        """The numbers of these nodes, or −1."""
        side = int(as_targets and len(self._sides) > 1)
        found = locate(self._sides[side], names)
        return np.where(found < 0, -1, found + side * self.n_sources)

    @cached_property
    def _contacts(self) -> csr_array:
        """1 where two nodes are joined, in either direction."""
        graph = self._analysis.graph
        matrix = graph.to_scipy()
        ones = np.ones(matrix.nnz, np.float32)
        pattern = csr_array((ones, matrix.indices, matrix.indptr), matrix.shape)
        if graph.bipartite:
            return block_array([[None, pattern], [pattern.T, None]], format="csr")
        return pattern if graph.symmetric else pattern.maximum(pattern.T)

    def pack(self, mentioned: np.ndarray) -> tuple[str, np.ndarray, dict[str, Any]]:
        """The packed nodes, which ones they are, and the facts that unpack them.

        If not all fit, the ``mentioned`` are kept, then the best connected and a random sample.
        """
        analysis = self._analysis
        levels = [overview.node_labels(level) for level in analysis.levels]
        points = maps.directions(maps.node_points(analysis.embedding))
        islands = lay_out(levels, points, self._contacts)
        is_other = np.ones(len(self.degrees), bool)
        is_other[mentioned] = False
        preference = maps.hubs_and_others(self.degrees, analysis.seed)
        preference = preference[np.argsort(is_other[preference], kind="stable")][:MOST_NODES]
        detailed = np.sort(np.lexsort((-self.degrees, is_other))[:MOST_DETAILED])
        relations = self._neighbors(detailed), self._similar(detailed)
        fields = islands.homes, 256 * islands.radii, 256 * islands.turns, self.degrees

        count = int((np.cumsum(arrow.lengths(self.names)[preference]) <= _MOST_NAME_BYTES).sum())
        while True:
            kept = np.sort(preference[:count])
            columns = [field[kept] for field in fields]
            for pairs in relations:
                owners, others = numbers_among(kept, pairs[:, np.isin(pairs, kept).all(axis=0)])
                columns += [np.bincount(owners, minlength=count), others]
            text, shapes = _packed(columns, self.names.take(arrow.to_arrow(kept)))
            if len(text) <= BUDGET_BYTES:
                break
            count = int(0.95 * count * BUDGET_BYTES / len(text))
        facts = {
            "columns": shapes,
            "nSources": int(np.searchsorted(kept, self.n_sources)),
            "islands": {"labels": islands.labels.T, "ellipses": islands.ellipses.round(6)},
        }
        return text, kept, facts

    def _neighbors(self, rows: np.ndarray) -> np.ndarray:
        """(2, m) pairs of a node and a neighbour. A long list keeps the best connected."""
        part = self._contacts[rows]
        counts = np.diff(part.indptr)
        limits = _FEWEST_NEIGHBORS * 2 ** np.arange(12)
        fitting = (x for x in limits if counts.clip(max=x).sum() <= _MOST_NEIGHBORS)
        owners = np.repeat(rows, counts)
        order = np.lexsort((-self.degrees[part.indices], owners))
        places = np.arange(part.nnz) - np.repeat(part.indptr[:-1], counts)
        return np.array([owners, part.indices[order]])[:, places < max(fitting, default=limits[0])]

    def _similar(self, rows: np.ndarray) -> np.ndarray:
        """(2, m) pairs of a node and one of its own kind that connects alike."""
        pairs = [np.zeros((2, 0), np.int64)]
        for side, names in enumerate(self._sides):
            asked = rows[(rows >= self.n_sources) == side] - side * self.n_sources
            if len(asked) and len(names) > 1:
                found = self._analysis.embedding.similar(
                    names[asked], top=_N_SIMILAR, side=("source", "target")[side]
                )
                ends = (on_host(found.nodes), on_host(found.others))
                pairs.append(np.array([self.find(end, as_targets=bool(side)) for end in ends]))
        return np.concatenate(pairs, axis=1)


def numbers_among(kept: np.ndarray, nodes: Any) -> np.ndarray:
    """The page's numbers of these nodes, or −1."""
    return np.where(np.isin(nodes, kept), np.searchsorted(kept, nodes), -1)


def _packed(columns: list[np.ndarray], names: pa.Array) -> tuple[str, list[tuple[int, int]]]:
    """Each column a byte at a time from the lowest, and then the names between zero bytes.

    Also returns each column's length and number of bytes.
    """
    shapes = [(len(x), (int(x.max(initial=0)).bit_length() + 7) // 8) for x in columns]
    planes = [
        column.astype("<u4")[:, None].view(np.uint8).T[:width].tobytes()
        for column, (_, width) in zip(columns, shapes, strict=True)
    ]
    offsets, letters = arrow.to_bytes(names)
    data = b"".join([*planes, np.insert(letters[: offsets[-1]], offsets, 0).tobytes()])
    return base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(), shapes
