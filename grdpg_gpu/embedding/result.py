"""The result of ``embed``."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grdpg_gpu.backends import Array, is_on_device
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import Graph
from grdpg_gpu.solvers.eigen import Convergence


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """Node positions, one row for each of ``nodes``."""

    positions: Array
    """(n, d). Of the sources, if the graph is directed or bipartite."""
    right_positions: Array | None
    """Of the targets of a directed or bipartite graph."""
    eigenvalues: Array
    """The matrix's own, signed and in ``order``; singular values if directed or bipartite."""
    convergence: Convergence
    graph: Graph
    matrix: str
    order: str
    scaled: bool
    """Whether positions are U|S|^½ rather than U."""
    tau: float | None
    tol: float
    notes: tuple[str, ...] = ()

    @property
    def nodes(self) -> Array:
        return self.graph.nodes

    @property
    def right_nodes(self) -> Array | None:
        """The names of ``right_positions``, if the graph is bipartite."""
        return self.graph.right_nodes

    @property
    def backend(self) -> str:
        """What ran: ``"cpu"`` or ``"cuda"``."""
        return self.graph.backend.name

    @property
    def n_components(self) -> int:
        return len(self.eigenvalues)

    @property
    def signature(self) -> tuple[int, int]:
        """(p, q): how many eigenvalues are positive, and how many negative."""
        return int((self.eigenvalues > 0).sum()), int((self.eigenvalues < 0).sum())

    def score(self, sources: Any, targets: Any) -> Array:
        """Return xᵀ I_pq y for each pair of node names: the low-rank estimate of the matrix there."""
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
        backend = self.graph.backend
        with backend.working("score the pairs"):
            rows = self._find(self.nodes, sources)
            columns = self._find(self.right_nodes if self.graph.bipartite else self.nodes, targets)
            left, values = backend.asarray(self.positions), backend.asarray(self.eigenvalues)
            right = left if self.right_positions is None else backend.asarray(self.right_positions)
            left = left * (backend.xp.sign(values) if self.scaled else values).astype(left.dtype)
            return self.graph.output(backend.pair_scores(left, right, rows, columns))

    def _find(self, nodes: Array, names: Any) -> Array:
        from grdpg_gpu.graph.names import find_names

        backend = self.graph.backend
        if is_on_device(nodes) and is_on_device(names):  # Names on a GPU are sorted integers.
            found = backend.xp.minimum(nodes.searchsorted(names), len(nodes) - 1)
            if (nodes[found] == names).all():
                return found
        nodes, names = (array.get() if is_on_device(array) else array for array in (nodes, names))
        return backend.asarray(find_names(nodes, names), np.int64)

    def __repr__(self) -> str:
        return (
            f"<Embedding: {self.graph.n_nodes:,} nodes in {self.n_components} dimensions, "
            f"signature {self.signature}, of the {self.matrix} matrix, on {self.backend}>"
        )
