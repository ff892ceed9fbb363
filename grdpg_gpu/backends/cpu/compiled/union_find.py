"""Connected components by union-find."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import kernel


@kernel
def lowest_roots(
    offsets: np.ndarray, columns: np.ndarray, first_column: int, n: int, symmetric: bool
) -> np.ndarray:
    """Give each node the lowest of its component. Column j is the node ``first_column + j``."""
    parents = np.arange(n, dtype=np.int32)
    for row in range(len(offsets) - 1):
        own = _root(parents, row)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            node = first_column + columns[at]
            if symmetric and node >= row:  # The rest of the row is in other rows too.
                break
            if parents[np.uint64(node)] != own:
                other = _root(parents, node)
                parents[max(own, other)] = min(own, other)
                own = min(own, other)
    for node in range(n):
        parents[node] = parents[parents[node]]
    return parents


@kernel
def _root(parents: np.ndarray, node: int) -> int:
    at = np.int64(node)
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = np.int64(parents[at])
    return at  # type: ignore[return-value]
