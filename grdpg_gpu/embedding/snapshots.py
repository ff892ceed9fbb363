"""One embedding of a sequence of graphs, in which a node's positions compare over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend, ProductTerms
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.embed import embed, positions_of
from grdpg_gpu.embedding.spectrum import Spectrum
from grdpg_gpu.embedding.tables import Columns, Tabular, numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events, Records
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.inputs import as_graph
from grdpg_gpu.solvers.eigen.problem import Eigenproblem
from grdpg_gpu.solvers.eigen.solve import Convergence, eigenpairs
from grdpg_gpu.solvers.operators import PLAIN, Space, add_terms

MAX_POSITIONS = 100_000_000
"""The most that the number of windows times the number of nodes may be."""


@dataclass(frozen=True, eq=False, repr=False)
class Snapshots(Tabular):
    """Where each node was in each window."""

    nodes: np.ndarray
    positions: np.ndarray
    """(windows, nodes, d)."""
    starts: np.ndarray
    """When each window starts, or its number from 0."""
    eigenvalues: np.ndarray
    """Singular values of the unfolded matrix, or signed eigenvalues of the omnibus matrix."""
    convergence: Convergence
    method: str
    backend: str
    notes: tuple[str, ...] = ()

    @property
    def movement(self) -> np.ndarray:
        """(windows − 1, nodes): the distance that each node moved into each later window."""
        return np.linalg.norm(np.diff(self.positions, axis=0), axis=2)

    def table_columns(self) -> Columns:
        n_windows, n_nodes, d = self.positions.shape
        return {
            "node": np.tile(self.nodes, n_windows),
            "start": self.starts.repeat(n_nodes),
            "moved": np.append(np.zeros(n_nodes, np.float32), self.movement),
        } | numbered("x", self.positions.reshape(-1, d))

    def __repr__(self) -> str:
        return "<Snapshots: {:,} windows of {:,} nodes in {} dimensions, on {}>".format(
            *self.positions.shape, self.backend
        )


class Omnibus:
    """The matrix whose block (s, t) is (A_s + A_t) / 2, from two products with [A₁ | … | A_T]."""

    def __init__(self, unfolded: Graph) -> None:
        self._layout, (self._n, size) = unfolded.layout, unfolded.adjacency.shape
        self.space = Space(unfolded.backend, size, size)
        self.solver_advice = unfolded.layout.solver_advice
        self.bounds, self.unit = (-2.0 * size, 2.0 * size), unfolded.layout.unit

    def apply(self, x: Array, out: Array, terms: ProductTerms = PLAIN) -> None:
        xp, half = self.space.backend.xp, ProductTerms(terms.alpha / 2)
        blocks = len(x), -1, self._n
        shared, own = xp.empty((len(x), self._n), x.dtype), xp.empty_like(x)
        self._layout.multiply(x, shared, half)
        self._layout.multiply(x.reshape(blocks).sum(axis=1), own, half, transpose=True)
        out[...] = add_terms(terms, (own.reshape(blocks) + shared[:, None]).reshape(x.shape))


def embed_snapshots(
    graphs: Any,
    n_components: int | None = None,
    *,
    window: Any = None,
    method: str = "unfolded",
    side: str = "source",
    matrix: str = "adjacency",
    tol: float = 1e-4,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Snapshots:
    """Embed a sequence of graphs, or the windows of an event log.

    Parameters
    ----------
    graphs
        A list of anything that ``embed`` takes, whose nodes are matched by name, or a
        T × n × n array. Or, with ``window``,
        a log that ``read_events`` takes with ``options``.
    window
        A duration such as ``"1d"``. Windows are counted from ``since``, or else from time 0.
    method
        ``"unfolded"``: the singular vectors of [A₁ | … | A_T], in which a node that behaves the
        same stays in place. ``"omnibus"``: the eigenvectors of the blocks (A_s + A_t) / 2, for
        undirected graphs.
    side
        In a directed or bipartite graph, whether to follow ``"source"`` or ``"target"`` nodes.
    matrix
        ``"adjacency"`` or, for the unfolded method, ``"normalized"`` or ``"regularized"``.

    Examples
    --------
    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> bool(embed_snapshots([path, path], 2).movement.max() < 1e-6)
    True

    References
    ----------
    Gallagher, Jones and Rubin-Delanchy (2021), Spectral embedding for dynamic networks with
    stability guarantees.
    """
    if method not in ("unfolded", "omnibus"):
        raise InputError(f"method must be 'unfolded' or 'omnibus', not {method!r}.")
    if side not in ("source", "target"):
        raise InputError(f"side must be 'source' or 'target', not {side!r}.")
    if method == "omnibus" and matrix != "adjacency":
        raise InputError(f"The omnibus embedding has no matrix={matrix!r}. Use method='unfolded'.")
    events, windows, starts = (
        _of_graphs(graphs, options) if window is None else _of_log(graphs, window, options)
    )
    if method == "omnibus" and not events.symmetric:
        raise InputError("The omnibus embedding needs undirected graphs. Use method='unfolded'.")
    positions: Any
    nodes: Any = events.right_nodes if side == "target" and events.bipartite else events.nodes
    unfolded = _unfolded(events, windows, len(starts), side, backend)
    del events, windows
    if method == "unfolded":
        found = embed(
            unfolded,
            n_components,
            matrix=matrix,
            tol=tol,
            backend=unfolded.backend,
            random_state=random_state,
        )
        positions, values = found.right_positions, found.eigenvalues
        record, notes = found.convergence, found.notes
    else:
        notes = ()
        if n_components is None:
            n_components = choose_dimension(unfolded, "noise-edge", seed=random_state)
            notes = (f"The noise-edge rule chose d = {n_components}.",)
        positions, values, record = _omnibus(unfolded, n_components, tol, random_state)
    shaped = positions.reshape(len(starts), len(nodes), -1)
    return Snapshots(nodes, shaped, starts, values, record, method, unfolded.backend.name, notes)


def _of_log(
    log: Any, window: Any, options: dict[str, Any]
) -> tuple[Events, np.ndarray, np.ndarray]:
    """Each window's entries as records, the window of each from 0, and when each window starts."""
    from grdpg_gpu.readers.events import read_events
    from grdpg_gpu.readers.periods import Cuts, Periods, clock_of

    events = read_events(log, window=window, **options)
    periods = Periods.of(Cuts(options.get("since"), window=window), clock_of(events))
    first, last = periods.number(np.array(events.span)).tolist()
    _check_size(last - first + 1, events)
    windows = periods.number(events.records.first)
    if (windows != periods.number(events.records.last)).any():
        raise InputError(f"The log was summarised across windows. Read it with window={window!r}.")
    windows, starts = windows - first, periods.origin + np.arange(first, last + 1) * periods.window
    if not events.symmetric:
        return events, windows, starts
    # On the diagonal of one large graph, each window's pairs are mirrored by the usual rules.
    n, records = len(events.nodes), events.records
    entries = (
        Graph.from_indices(
            records.rows + windows * n,
            records.columns + windows * n,
            records.weights if events.weighted else None,
            np.arange(n * len(starts)),
            symmetrize=events.symmetrize,
            backend="cpu",
        )
        .to_scipy()
        .tocoo()
    )
    windows, rows = np.divmod(entries.row, n)
    records = _entries(rows, entries.col % n, windows, entries.data)
    return replace(events, records=records), windows, starts


def _entries(
    rows: np.ndarray, columns: np.ndarray, windows: np.ndarray, weights: np.ndarray
) -> Records:
    return Records(rows, columns, windows, windows, np.broadcast_to(1, len(rows)), weights)


def _of_graphs(graphs: Any, options: dict[str, Any]) -> tuple[Events, np.ndarray, np.ndarray]:
    """As ``_of_log``, with each entry of each graph as a record."""
    from grdpg_gpu.graph.names import index_names

    if getattr(graphs, "ndim", None) == 3:
        graphs = list(graphs)
    if not isinstance(graphs, Sequence) or isinstance(graphs, str) or not graphs:
        raise InputError("Give a list of graphs, or an event log and the duration of its window.")
    parts = [as_graph(graph, backend="cpu", **options) for graph in graphs]
    if len({part.bipartite for part in parts}) > 1:
        raise InputError("Either every snapshot is bipartite, or none is.")

    def shared(sides: list[Any]) -> tuple[np.ndarray, list[np.ndarray]]:
        sides = list(map(on_host, sides))
        same = all(x.dtype == sides[0].dtype and np.array_equal(x, sides[0]) for x in sides)
        places = [np.arange(len(sides[0]), dtype=np.int32)] * len(sides)
        return (sides[0], places) if same else index_names(*sides)

    nodes, row_of = shared([part.nodes for part in parts])
    right_nodes, column_of = (
        shared([part.right_nodes for part in parts]) if parts[0].bipartite else (None, row_of)
    )
    matrices = [part.adjacency.converted(part.backend.to_host) for part in parts]
    rows = [at.repeat(np.diff(one.offsets)) for at, one in zip(row_of, matrices, strict=True)]
    columns = [at.take(one.columns) for at, one in zip(column_of, matrices, strict=True)]
    windows = np.arange(len(parts), dtype=np.int32).repeat([one.n_entries for one in matrices])
    directed, weighted = any(x.directed for x in parts), any(x.weighted for x in parts)
    weights = np.broadcast_to(1.0, len(windows))
    if weighted:
        weights = np.concatenate([part.to_scipy().data for part in parts])
    records = _entries(np.concatenate(rows), np.concatenate(columns), windows, weights)
    events = Events(nodes, right_nodes, records, directed, weighted)
    _check_size(len(parts), events)
    return events, windows, np.arange(len(parts))


def _check_size(n_windows: int, events: Events) -> None:
    if n_windows * max(events.shape) > MAX_POSITIONS:
        raise InputError(
            f"{n_windows:,} windows of {max(events.shape):,} nodes are over the limit of "
            f"{MAX_POSITIONS:,} positions. Use longer windows."
        )


def _unfolded(
    events: Events, windows: np.ndarray, n_windows: int, side: str, backend: str | Backend
) -> Graph:
    """[A₁ | … | A_T], with the nodes to follow as its columns."""
    records, (n_fixed, n) = events.records, events.shape[:: 1 if side == "target" else -1]
    fixed, followed = records[:2] if side == "target" else records[1::-1]
    weights, followed = records.weights if events.weighted else None, followed + windows * n
    return Graph.from_indices(
        fixed, followed, weights, np.arange(n_fixed), np.arange(n * n_windows), backend=backend
    )


def _omnibus(
    unfolded: Graph, count: int, tol: float, seed: int
) -> tuple[np.ndarray, np.ndarray, Convergence]:
    with unfolded.backend.working("find the omnibus embedding"):
        operator = Omnibus(unfolded)
        if not (unfolded.n_edges and 1 <= count <= operator.space.n and 1e-13 <= tol < 1):
            raise InputError(
                f"The omnibus embedding needs an edge, from 1 to {operator.space.n:,} dimensions "
                f"and a tol from 1e-13 to 1, not {count:,} and {tol}."
            )
        pairs, record = eigenpairs(operator, Eigenproblem(count, "magnitude", tol), seed=seed)
        values, following = pairs.values * operator.unit, pairs.next_value * operator.unit
        found = Spectrum(
            values, pairs.vectors, None, following, "magnitude", None, record, "omnibus", tol
        )
        return positions_of(unfolded, found, True, np.dtype(np.float32))[0], found.values, record
