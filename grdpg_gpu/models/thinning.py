"""Independent edges, in time proportional to their number.

The node pairs are cut into *cells*, each with a bound u on its probabilities. Geometric gaps pick
every pair of a cell with probability u, and a pick is kept with probability p/u. Each random
number is a hash of its cell and place, so every backend draws the same graph.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.hashing import mix, stream_key
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError

type EdgeProbabilities = Callable[[Array, Array], Array]
"""Takes sources and targets to their probabilities."""

SLACK = 1e-7
"""How far rounding may take a probability outside [0, 1], as a share of its bound."""

_PIECE_PICKS = 2**16  # A piece's arrays stay in a core's cache.
_PIECE_PAIRS = 2**40  # Sums of a piece's gaps stay within int64.
_TABLE_CELLS = 2**20
_STEP = np.uint64(0x9E3779B97F4A7C15)
_STREAM = 0x7468


class Cells(NamedTuple):
    """Pairs of ranges of nodes. Two ranges are either the same or apart."""

    first_row: np.ndarray
    n_rows: np.ndarray
    first_column: np.ndarray
    n_columns: np.ndarray
    bound: np.ndarray

    def n_pairs(self, directed: bool) -> np.ndarray:
        within = self.n_rows * (self.n_rows - 1) // (1 if directed else 2)
        return np.where(self.first_row == self.first_column, within, self.n_rows * self.n_columns)

    def take(self, which: Any) -> "Cells":
        return Cells(*(column[which] for column in self))


def grouped_cells(
    sizes: np.ndarray, bounds: Callable[[Array, Array], Array], directed: bool
) -> Iterator[Cells]:
    """A cell for each pair of consecutive groups of nodes."""
    starts, step = np.cumsum(sizes) - sizes, max(1, _TABLE_CELLS // len(sizes))
    for first in range(0, len(sizes), step):
        rows = np.arange(first, min(first + step, len(sizes)))
        a, b = np.nonzero(directed | (rows[:, None] <= np.arange(len(sizes))))
        a += first
        yield Cells(starts[a], sizes[a], starts[b], sizes[b], np.minimum(bounds(a, b), 1))


class _Pieces(NamedTuple):
    """Runs of a cell's pairs, from ``start`` to ``stop``."""

    cells: Cells
    start: np.ndarray
    stop: np.ndarray
    state: np.ndarray  # of each one's random numbers

    def take(self, which: Any) -> "_Pieces":
        return _Pieces(
            self.cells.take(which), self.start[which], self.stop[which], self.state[which]
        )


def draw_edges(
    backend: Backend,
    tables: Iterable[Cells],
    order: np.ndarray | None,
    probabilities: EdgeProbabilities | None,
    directed: bool,
    seed: int,
) -> Iterator[tuple[Array, Array]]:
    """Yield batches of int32 sources and targets, each pair at most once.

    The cells' ranges are of ``order``, if given. Without ``probabilities``, the bounds are exact.
    """
    nodes = None if order is None else backend.asarray(order, np.int32)

    def draw(pieces: _Pieces) -> tuple[Array, Array]:
        found = []
        while len(pieces.start):
            edges, pieces = _advance(backend, pieces, nodes, probabilities)
            found.append(edges)
        sources, targets = map(backend.xp.concatenate, zip(*found, strict=True))
        return sources, targets

    return backend.map(draw, _batches(tables, directed, seed, backend.graphs.sampling_batch))


def _batches(tables: Iterable[Cells], directed: bool, seed: int, size: int) -> Iterator[_Pieces]:
    for number, cells in enumerate(tables):
        cells = cells.take((cells.bound > 0) & (cells.n_pairs(directed) > 0))
        n_pairs = cells.n_pairs(directed)
        counts = np.ceil(n_pairs * np.maximum(cells.bound / _PIECE_PICKS, 1 / _PIECE_PAIRS))
        counts = counts.astype(np.int64)
        owner = np.repeat(np.arange(len(counts)), counts)
        length = (-(-n_pairs // counts))[owner]
        start = (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]) * length
        key = np.uint64(stream_key(seed, _STREAM, number))
        states = mix(np.arange(len(owner), dtype=np.uint64) * _STEP + key)
        pieces = _Pieces(
            cells.take(owner), start, np.minimum(start + length, n_pairs[owner]), states
        )
        work = length * pieces.cells.bound + 1
        cuts = np.flatnonzero(np.diff((np.cumsum(work) - work) // size, prepend=-1, append=-1))
        for first, last in pairwise(cuts):
            yield pieces.take(slice(first, last))


def _uniform(states: Array) -> Array:
    """52 random bits in (0, 1), so that a probability of 1e-9 keeps six digits."""
    values = (mix(states) >> np.uint64(12)).view(np.int64).astype(np.float64)
    values += 0.5
    values *= 2.0**-52
    return values


def _advance(
    backend: Backend, pieces: _Pieces, nodes: Array | None, probabilities: EdgeProbabilities | None
) -> tuple[tuple[Array, Array], _Pieces]:
    """Draw about enough gaps to cross each piece. Returns the edges, and what is left to cross."""
    xp, cells = backend.xp, pieces.cells
    expected = (pieces.stop - pieces.start) * cells.bound
    counts = (expected + 3 * np.sqrt(expected * (1 - cells.bound))).astype(np.int64) + 1
    ends = np.cumsum(counts)
    owner = None
    if len(counts) > 1:
        owner = xp.zeros(int(ends[-1]), np.int64)
        owner[backend.asarray(ends[:-1])] = 1
        owner = xp.cumsum(owner)

    def each(values: np.ndarray) -> Any:
        return values[0] if owner is None else backend.asarray(values)[owner]

    states = xp.arange(int(ends[-1]), dtype=np.uint64) * _STEP
    states += each(pieces.state - (ends - counts).astype(np.uint64) * _STEP)
    gaps = xp.log(_uniform(states))
    with np.errstate(divide="ignore"):
        gaps *= each(1 / np.log1p(-np.maximum(cells.bound, 1e-300)))
    places = xp.minimum(gaps, 2.0 * _PIECE_PAIRS, out=gaps).astype(np.int64)
    places += 1
    places = xp.cumsum(places)  # It may wrap around, which differences undo.
    totals = backend.to_host(places[backend.asarray(ends - 1)])
    before = np.append(0, totals[:-1])
    places += each(pieces.start - 1 - before)
    rest = _Pieces(
        cells,
        pieces.start + (totals - before),
        pieces.stop,
        pieces.state + counts.astype(np.uint64) * _STEP,
    )

    inside = places < each(pieces.stop)
    places, owner = places[inside], None if owner is None else owner[inside]
    sources, targets = _pairs(xp, cells, places, each)
    if nodes is not None:
        sources, targets = nodes[sources], nodes[targets]
    if probabilities is not None and len(sources):
        shares = probabilities(sources, targets) / each(cells.bound)
        _check(shares, sources, targets, probabilities)
        kept = _uniform(mix(states[inside])) < shares
        sources, targets = sources[kept], targets[kept]
    return (sources, targets), rest.take(rest.start < rest.stop)


def _pairs(xp: Any, cells: Cells, places: Array, each: Callable) -> tuple[Array, Array]:
    """Within a range of s nodes, place k joins k mod s to the node 1 + k // s further round.

    The first s(s−1)/2 places then hold each pair once, and the first s(s−1) each direction once.
    """
    n_rows = each(cells.n_rows)
    columns = places // n_rows
    rows = places - columns * n_rows
    if (same := cells.first_row == cells.first_column).any():
        columns += (rows + 1) * each(same.astype(np.int64))
        n_columns = each(cells.n_columns)
        columns -= (columns >= n_columns) * n_columns
    rows += each(cells.first_row)
    columns += each(cells.first_column)
    return rows.astype(np.int32), columns.astype(np.int32)


def _check(shares: Array, sources: Array, targets: Array, probabilities: EdgeProbabilities) -> None:
    valid = (shares >= -SLACK) & (shares <= 1 + SLACK)
    if not valid.all():
        at = int(valid.argmin())
        i, j = sources[at : at + 1], targets[at : at + 1]
        raise probability_error(int(i[0]), int(j[0]), float(probabilities(i, j)[0]))


def probability_error(i: int, j: int, value: float) -> InputError:
    if 0 <= value <= 1:
        return InputError(f"Nodes {i} and {j} have probability {value:.6g}. Raise the bound.")
    return InputError(
        f"Nodes {i} and {j} would have an edge with probability {value:.6g}, which is outside "
        "[0, 1]. Rescale or move the positions; if they are estimates, sample_rdpg and "
        "sample_grdpg take clip=True."
    )
