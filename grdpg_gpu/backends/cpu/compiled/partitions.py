"""The block model's passes over the entries, compiled. Each keeps one dense row of sums.

A row's labels are fetched in a loop of their own, so that their cache misses overlap.
"""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.jit import kernel, prefetch
from grdpg_gpu.backends.graphs import BlockScores, Cells
from grdpg_gpu.backends.protocol import Array, Sparse
from grdpg_gpu.parallel.threads import n_threads, ordered_map

_TASK_ENTRIES = 1 << 17  # the least that repay waking a thread
_AHEAD = 6  # rows
_ONE = np.uint64(1)


def contract(
    matrix: Sparse, row_labels: Array, column_labels: Array, shape: tuple[int, int]
) -> Cells:
    members, starts, n_entries = _grouped(matrix.offsets, row_labels, shape[0])
    column_labels = _narrowed(column_labels, shape[1])
    marks = np.linspace(0, n_entries[-1], _n_tasks(matrix) + 1)[1:-1]
    cuts = [0, *np.searchsorted(n_entries, marks).tolist(), shape[0]]

    def task(number: int) -> tuple[Array, Array, Array]:
        first, last = cuts[number : number + 2]
        room = min(int(n_entries[last] - n_entries[first]), (last - first) * shape[1])
        entries = matrix.offsets, matrix.columns, matrix.values
        return _contract(*entries, column_labels, members, starts, first, last, shape[1], room)

    parts = ordered_map(task, range(len(cuts) - 1))
    return Cells(*map(np.concatenate, zip(*parts, strict=True)))


def likeliest_blocks(matrix: Sparse, labels: Array, nodes: Array, scores: BlockScores) -> Array:
    entries = matrix.offsets, matrix.columns, matrix.values
    labels = _narrowed(labels, len(scores.costs))
    bonuses = scores.bonuses.offsets, scores.bonuses.columns, scores.bonuses.values

    def task(part: Array) -> Array:
        return _likeliest(*entries, labels, part, *bonuses, *scores[1:])

    return np.concatenate(list(ordered_map(task, np.array_split(nodes, _n_tasks(matrix)))))


def _narrowed(labels: Array, k: int) -> Array:
    """Labels are read at random, so twice as many in the cache make a pass much faster."""
    return labels.astype(np.uint16) if k <= 2**16 else labels


def _n_tasks(matrix: Sparse) -> int:
    return max(1, min(2 * n_threads(), matrix.n_entries // _TASK_ENTRIES))


@kernel
def _grouped(offsets: Array, labels: Array, k: int) -> tuple[Array, Array, Array]:
    """The rows in order of label, and how many rows and entries stand before each label."""
    starts, n_entries = np.zeros(k + 2, np.int64), np.zeros(k + 2, np.int64)
    for row, label in enumerate(labels):
        starts[label + 2] += label >= 0
        n_entries[label + 2] += (offsets[row + 1] - offsets[row]) * (label >= 0)
    starts = np.cumsum(starts)
    members = np.empty(starts[-1], np.int32)
    for row, label in enumerate(labels):
        if label >= 0:
            members[starts[label + 1]] = row
            starts[label + 1] += 1
    return members, starts, np.cumsum(n_entries)[1:]


@kernel
def _contract(
    offsets: Array,
    columns: Array,
    weights: Array | None,
    labels: Array,
    members: Array,
    starts: Array,
    first: int,
    last: int,
    width: int,
    room: int,
) -> tuple[Array, Array, Array]:
    cell_rows, cell_columns = np.empty(room, np.int32), np.empty(room + 1, np.int32)
    cell_sums, sums, n_cells = np.empty(room + 1), np.zeros(width), 0
    others = np.empty(width + _longest(offsets), np.uint32)
    for block in range(first, last):
        n_before, n_held = n_cells, 0
        for member in range(starts[block], starts[block + 1]):
            prefetch(columns, np.uint64(offsets[members[min(member + _AHEAD, len(members) - 1)]]))
            start, stop = (
                np.uint64(offsets[members[member]]),
                np.uint64(offsets[members[member] + 1]),
            )
            held = np.uint64(n_held)
            for at in range(stop - start):
                others[held + at] = labels[np.uint32(columns[start + at])]
            for at in range(stop - start):
                sums[others[held + at]] += 1.0 if weights is None else weights[start + at]
            n_held = min(n_held + np.int64(stop - start), width)  # type: ignore[assignment]
        for place in range(np.uint64(n_held)):
            other = others[place] if n_held < width else np.uint32(place)
            cell_columns[np.uint64(n_cells)], cell_sums[np.uint64(n_cells)] = other, sums[other]
            n_cells += sums[other] != 0  # Without a branch, which would be a toss-up.
            sums[other] = 0
        cell_rows[n_before:n_cells] = block
    return cell_rows[:n_cells], cell_columns[:n_cells], cell_sums[:n_cells]


@kernel
def _longest(offsets: Array) -> int:
    return int((offsets[1:] - offsets[:-1]).max())


@kernel
def _likeliest(
    offsets: Array,
    columns: Array,
    weights: Array | None,
    labels: Array,
    nodes: Array,
    bonus_offsets: Array,
    bonus_blocks: Array,
    bonuses: Array,
    costs: Array,
    priors: Array,
    parents: Array,
) -> Array:
    found, sums = np.empty(len(nodes), np.int32), np.zeros(len(costs))
    blocks = np.empty(_longest(offsets), np.uint32)
    for number, node in enumerate(nodes):
        start, stop, degree = np.uint64(offsets[node]), np.uint64(offsets[node + 1]), 0.0
        for at in range(stop - start):
            blocks[at] = labels[np.uint32(columns[start + at])]
        for at in range(stop - start):
            block, weight = blocks[at], 1.0 if weights is None else weights[start + at]
            degree += weight
            cell, end = np.uint64(bonus_offsets[block]), np.uint64(bonus_offsets[block + _ONE])
            while cell < end:
                sums[np.uint32(bonus_blocks[cell])] += weight * bonuses[cell]
                cell += _ONE
        choice = own = np.uint32(labels[node])
        best = sums[own] - degree * costs[own] + priors[own]
        for at in range(stop - start):
            block = blocks[at]
            cell, end = np.uint64(bonus_offsets[block]), np.uint64(bonus_offsets[block + _ONE])
            while cell < end:
                other, cell = np.uint32(bonus_blocks[cell]), cell + _ONE
                value = sums[other] - degree * costs[other] + priors[other]
                sums[other] = 0  # Met again, it scores less than it did.
                if (value < best) | (other == own) or parents[other] != parents[own]:
                    continue
                if value > best or (choice != own and other < choice):
                    best, choice = value, other
        found[number] = choice
    return found
