"""What edges and matrices must both satisfy to become a graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import MAX_NODES, SYMMETRIZE
from grdpg_gpu.errors import InputError


def check_size(*counts: int) -> None:
    if max(counts) > MAX_NODES:
        raise InputError(f"The graph has {max(counts):,} nodes; the limit is {MAX_NODES:,}.")


def check_indices(indices: Any, count: int) -> None:
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < count:
        raise InputError(f"An index lies outside 0 to {count - 1:,}.")


def check_lengths(sources: Any, targets: Any, weights: Any) -> None:
    columns = [column for column in (sources, targets, weights) if column is not None]
    if any(getattr(column, "ndim", 1) != 1 for column in columns):
        raise InputError("Sources, targets and weights must each have one dimension.")
    if len(lengths := {len(column) for column in columns}) > 1:
        raise InputError(f"Sources, targets and weights differ in length: {sorted(lengths)}.")


def check_symmetrize(symmetrize: str | None, undirected: bool) -> None:
    if symmetrize not in (None, *SYMMETRIZE):
        raise InputError(f"symmetrize must be one of {', '.join(SYMMETRIZE)}, not {symmetrize!r}.")
    if symmetrize and not undirected:
        raise InputError("symmetrize makes an undirected graph: leave out directed and bipartite.")


def weight_type(dtype: Any) -> type:
    """float32 where that loses nothing."""
    if dtype.kind not in "biuf":
        raise InputError(f"Weights must be real numbers, not {dtype}.")
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def namer(nodes: Any) -> Callable[[int], Any]:
    """What a message calls the node of a row."""
    return int if nodes is None else lambda row: _first(nodes[row : row + 1])


def _first(names: Any) -> Any:
    return (names.tolist() if hasattr(names, "tolist") else names)[0]
