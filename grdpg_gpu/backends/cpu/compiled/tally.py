"""A hash table that sums up a stream of events by pair and period."""

import numpy as np

from grdpg_gpu.backends.cpu.compiled.interning import _MIXER, _mix
from grdpg_gpu.backends.cpu.compiled.jit import kernel, prefetch
from grdpg_gpu.backends.protocol import Tally

_AHEAD = 32
_WIDTH = 6  # pair, period and count as integers; first time, last time and weight as floats


class HashTally(Tally):
    """A slot is free while its count is 0."""

    def __init__(self) -> None:
        self._slots, self._n_used = np.zeros((1 << 12, _WIDTH), np.int64), 0

    def add(self, *fields: np.ndarray) -> None:
        if 3 * (most := self._n_used + len(fields[0])) > 2 * len(self._slots):
            larger = np.zeros((1 << (2 * most).bit_length(), _WIDTH), np.int64)
            _move(self._slots, larger)
            self._slots = larger
        arrays = [array.view() for array in fields]
        for array in arrays:
            array.flags.writeable = False  # One signature, one compilation.
        self._n_used += _add(self._slots, self._slots.view(np.float64), *arrays)

    def totals(self) -> tuple[np.ndarray, ...]:
        used = self._slots[self._slots[:, 2] > 0]
        first, last, weights = used.view(np.float64)[:, 3:].T
        return (
            used[:, 0] >> 32,
            used[:, 0] & 0xFFFFFFFF,
            first,
            last,
            used[:, 2],
            weights,
            used[:, 1],
        )


@kernel
def _home(pair: int, period: int, n_slots: int) -> int:
    return np.int64(_mix(_mix(_MIXER, np.uint64(pair)), np.uint64(period))) & (n_slots - 1)  # type: ignore[return-value]


@kernel
def _add(
    slots: np.ndarray,
    floats: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    periods: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
) -> int:
    n_new, flat, homes = 0, slots.reshape(-1), np.empty(len(rows), np.uint64)
    for i in range(len(rows)):
        homes[i] = _home(np.int64(rows[i]) << 32 | columns[i], periods[i], len(slots))
    for i in range(len(rows)):
        soon = np.uint64(_WIDTH) * homes[min(i + _AHEAD, len(rows) - 1)]
        prefetch(flat, soon)
        prefetch(flat, soon + np.uint64(_WIDTH - 1))
        pair, at = np.int64(rows[i]) << 32 | columns[i], homes[i]
        while slots[at, 2] and (slots[at, 0] != pair or slots[at, 1] != periods[i]):
            at = (at + np.uint64(1)) & np.uint64(len(slots) - 1)
        if not slots[at, 2]:
            slots[at, 0], slots[at, 1], n_new = pair, periods[i], n_new + 1
            floats[at, 3] = floats[at, 4] = times[i]
        slots[at, 2] += 1
        floats[at, 3] = min(floats[at, 3], times[i])
        floats[at, 4] = max(floats[at, 4], times[i])
        floats[at, 5] += weights[i]
    return n_new


@kernel
def _move(old: np.ndarray, slots: np.ndarray) -> None:
    for i in range(len(old)):
        if old[i, 2]:
            at = _home(old[i, 0], old[i, 1], len(slots))
            while slots[at, 2]:
                at = (at + 1) & (len(slots) - 1)
            for field in range(_WIDTH):
                slots[at, field] = old[i, field]
