"""The result of ``embed``."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.embedding import migration
from grdpg_gpu.embedding.tables import Columns, Tabular, position_columns
from grdpg_gpu.embedding.transform import Placement, place
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.metadata import GraphMetadata
from grdpg_gpu.solvers.eigen.solve import Convergence

if TYPE_CHECKING:
    from grdpg_gpu.embedding.learning.similarity import SimilarNodes


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Tabular):
    """Node positions, one row for each of ``nodes``."""

    positions: Array
    """(n, d). Of the sources, if the graph is directed or bipartite."""
    right_positions: Array | None
    """Of the targets of a directed or bipartite graph."""
    eigenvalues: Array
    """The matrix's own, signed and in ``order``; singular values if directed or bipartite."""
    convergence: Convergence
    graph: Graph | GraphMetadata
    """Only the metadata, if the embedding was loaded or several processes made it."""
    matrix: str
    order: str
    scaled: bool
    """Whether positions are U|S|^½ rather than U."""
    tau: float | None
    tol: float
    notes: tuple[str, ...] = ()
    is_default_tau: bool = True
    """Whether τ was left to be the mean degree, of which a bipartite graph has two."""
    n_covariate_axes: int = 0
    """How many combinations of covariates were added to the matrix."""
    is_dimension_chosen: bool = False
    """Whether d was left to the data. A saved embedding does not remember."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields if "is_default_tau" in fields else migration.from_pickle(fields))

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

    @property
    def unreached(self) -> Array:
        """Which nodes lie at the origin: isolated, or in a component that no axis reaches."""
        sides = [self.positions] + [self.right_positions] * self.graph.directed
        with self.graph.backend.working("find the unreached nodes"):
            return sum((side != 0).any(axis=1) for side in sides) == 0

    def score(self, sources: Any, targets: Any) -> Array:
        """Return xᵀ I_pq y for each pair of node names: the low-rank estimate of the matrix."""
        from grdpg_gpu.graph.lookup import find_names

        sources, targets = native(sources), native(targets)
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
        backend = self.graph.backend
        others = self.right_nodes if self.graph.bipartite else self.nodes
        with backend.working("score the pairs"):
            rows = find_names(self.nodes, sources, backend)
            columns = find_names(others, targets, backend)
            left, values = backend.asarray(self.positions), backend.asarray(self.eigenvalues)
            right = left if self.right_positions is None else backend.asarray(self.right_positions)
            left = left * (backend.xp.sign(values) if self.scaled else values).astype(left.dtype)
            return self.graph.output(backend.pair_scores(left, right, rows, columns))

    def transform(self, new_edges: Any, *, side: str = "source", **options: Any) -> Placement:
        """Place new nodes by their edges to known ones: x = I_pq |S|⁻¹ Xᵀa, for the adjacency.

        Parameters
        ----------
        new_edges
            Anything that names its nodes (a table of edges, a path, a ``Graph``), in which each
            unknown name is a new node. Or a matrix with a row for each new node and a column for
            each known one. Named edges repeat any ``log_weights``; a matrix is taken as given.
        side
            For a matrix and a directed or bipartite graph: whether the rows are new
            ``"source"`` or new ``"target"`` nodes.
        options
            Those of ``read_graph``. Weights are read from the column that the embedded ones came
            from, if any, and changed as those were.

        Examples
        --------
        >>> from grdpg_gpu import embed
        >>> star = embed(Graph.from_edges([0, 0, 0, 0], [1, 2, 3, 4]), 2)
        >>> leaf = star.transform(Graph.from_edges([5], [0]))
        >>> bool(abs(leaf.positions - star.positions[1]).max() < 1e-6)
        True
        """
        return place(self, new_edges, side, options)

    def similar(self, nodes: Any = None, top: int = 10, *, side: str = "source") -> "SimilarNodes":
        """Find the ``top`` nearest others of some nodes, by name, or of all.

        Nearness is the cosine between two nodes' rows of the estimated matrix, X I_pq Xᵀ, so it is
        the same in every O(p,q) frame. For ``features`` it is the cosine between their positions.
        ``side`` is ``"source"``, or ``"target"`` for those of a bipartite graph.

        Examples
        --------
        >>> from grdpg_gpu import embed
        >>> square = embed(Graph.from_edges(list("abcd"), list("bcda")), 2)
        >>> square.similar("a", top=1).others.tolist()
        ['c']
        """
        from grdpg_gpu.embedding.learning.similarity import similar_nodes

        return similar_nodes(self, nodes, top, side)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table of ``to_frame`` as Parquet, with what ``load`` needs in its metadata.

        The file appears whole or not at all. It holds no edges.
        """
        from grdpg_gpu.embedding.storage import save

        save(self, path)

    def table_columns(self) -> Columns:
        return position_columns(self)

    def added_degree(self, *, right: bool = False) -> float:
        """τ, or 0. Left to its default, each side of a bipartite graph has its own mean degree."""
        if self.tau and self.is_default_tau and right and self.graph.bipartite:
            with self.graph.backend.working("count degrees"):
                return float(self.graph.right_degrees.mean())
        return self.tau or 0.0

    def degree_scales(self, *, right: bool = False, empty: float = 0.0) -> Array:
        """√(degree + τ) on the backend, which undoes a normalisation; ``empty`` at degree 0."""
        xp = self.graph.backend.xp
        degrees = self.graph.right_degrees if right else self.graph.degrees
        with self.graph.backend.working("count degrees"):
            return xp.where(degrees > 0, xp.sqrt(degrees + self.added_degree(right=right)), empty)

    def __repr__(self) -> str:
        return (
            f"<Embedding: {self.graph.n_nodes:,} nodes in {self.n_components} dimensions, "
            f"signature {self.signature}, of the {self.matrix} matrix, on {self.backend}>"
        )


def load(path: str | os.PathLike[str], *, backend: str | Backend = "auto") -> Embedding:
    """Read what ``Embedding.save`` or ``grdpg embed -o FILE.parquet`` wrote.

    Its arrays are NumPy. Its ``graph`` has the names, the kind and the degrees, but no edges.

    Parameters
    ----------
    backend
        Where later work on it runs: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    """
    from grdpg_gpu.embedding.storage import read_fields

    return Embedding(**read_fields(path, backend))
