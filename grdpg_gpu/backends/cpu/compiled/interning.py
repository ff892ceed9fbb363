"""A hash table that numbers non-empty byte strings in their order of arrival.

With millions of names a look-up is two cache misses, one for the slot and one for the name. The
kernels take names a block at a time and prefetch both, so that the misses overlap.

``arena`` holds each name as one word of (length << 32 | code), then its bytes padded with zeros to
whole words. A slot is (24 bits of the hash << 40 | the name's place in the arena), or 0.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from grdpg_gpu.backends.cpu.compiled.jit import intrinsic, kernel, prefetch
from grdpg_gpu.backends.protocol import Interner
from grdpg_gpu.errors import InputError

_BLOCK = 64
_MAX_CODES = 2**31 - 1
_PLACE = np.uint64(2**40 - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_32, _40 = np.uint64(32), np.uint64(40)


class HashInterner(Interner):
    """Needs no lock.

    A slot never changes once set, a full table is replaced and not resized, and every hit is
    checked against the name's bytes. So the worst that a race does is miss a new name.
    """

    def __init__(self) -> None:
        self._table = np.zeros(1 << 10, np.uint64), np.zeros(1 << 10, np.uint64)
        self._counts = np.array([0, 1], np.int64)  # names, and words of the arena in use

    def find(self, offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
        return self._look_up(offsets, data, False)

    def insert(self, offsets: np.ndarray, data: np.ndarray) -> np.ndarray:
        slots, arena = self._table
        n_names, n_words = self._counts.tolist()
        most_names = n_names + len(offsets)
        most_words = n_words + 2 * len(offsets) + int(offsets[-1] - offsets[0]) // 8
        if most_names > _MAX_CODES:
            raise InputError(f"A graph may have at most {_MAX_CODES:,} nodes.")
        if most_words > len(arena):
            old, arena = arena, np.zeros(4 * most_words, np.uint64)  # Unused pages cost nothing.
            arena[:n_words] = old[:n_words]
        if 2 * most_names > len(slots):
            slots = np.zeros(1 << (3 * most_names).bit_length(), np.uint64)
            _rehash(slots, arena, n_words)
        self._table = slots, arena
        return self._look_up(offsets, data, True)

    def names(self) -> tuple[np.ndarray, np.ndarray]:
        arena = self._table[1]
        places = _places(arena, self._counts[0])
        offsets = np.zeros(len(places) + 1, np.int64)
        np.cumsum((arena[places] >> _32).view(np.int64), out=offsets[1:])
        data = np.empty(offsets[-1], np.uint8)
        _unpack(arena.view(np.uint8), places, offsets, data)
        return offsets, data

    def order(self) -> np.ndarray:
        """The codes, in the order of their names' bytes.

        Each round sorts the names still tied by their next few bytes, packed under the number of
        their tie into one word, which NumPy sorts with vector instructions.
        """
        arena = self._table[1]
        places = _places(arena, self._counts[0])
        lengths = (arena[places] >> _32).view(np.int64)
        order, tied = (np.arange(len(places), dtype=np.int32) for _ in range(2))
        ties, depth = np.zeros(len(places), np.uint64), 0
        while len(tied):
            codes = order[tied]
            if depth >= lengths[codes].max():  # Only trailing NULs tell these apart.
                order[tied] = codes[np.lexsort((lengths[codes], ties))]
                break
            width = min(7, (64 - int(ties[-1]).bit_length()) // 8)
            keys = _keys(arena.view(np.uint8), places[codes], lengths[codes], ties, depth, width)
            if (keys[1:] < keys[:-1]).any():
                by_key = np.argsort(keys)
                order[tied], keys = codes[by_key], keys[by_key]
            edges = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
            still = ~(edges[1:] & edges[:-1])
            tied, ties = tied[still], np.cumsum(edges[:-1][still], dtype=np.uint64)
            depth += width
        return order

    def _look_up(self, offsets: np.ndarray, data: np.ndarray, adding: bool) -> np.ndarray:
        codes = np.empty(len(offsets) - 1, np.int32)
        offsets, data = offsets.view(), data.view()
        offsets.flags.writeable = data.flags.writeable = False  # One signature, one compilation.
        _look_up(*self._table, self._counts, offsets, data, codes, adding)
        return codes


@intrinsic
def _load_word(typing: Any, data: Any, index: Any) -> Any:
    """Eight bytes from any position. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(data)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), emit


@kernel
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _MIXER
    return state ^ (state >> _32)


@kernel
def _look_up(
    slots: np.ndarray,
    arena: np.ndarray,
    counts: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    codes: np.ndarray,
    adding: bool,
) -> None:
    mask = np.uint64(len(slots) - 1)
    hashes, tails = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64)
    for first in range(0, len(codes), _BLOCK):
        size = min(_BLOCK, len(codes) - first)
        for i in range(size):
            start, end = offsets[first + i], offsets[first + i + 1]
            n_whole = (end - start - 1) >> 3  # The last word, whole or not, is the tail.
            state = np.uint64(end - start) * _MIXER
            for w in range(n_whole):
                state = _mix(state, _load_word(data, start + 8 * w))
            tail, n_tail = np.uint64(0), end - start - 8 * n_whole
            if end >= 8:
                tail = _load_word(data, end - 8) >> np.uint64(64 - 8 * n_tail)
            else:
                for b in range(n_tail):
                    tail |= np.uint64(data[start + b]) << np.uint64(8 * b)
            hashes[i], tails[i] = _mix(_mix(state, tail), _MIXER), tail
            prefetch(slots, hashes[i] & mask)
        for i in range(size):
            at = hashes[i] & mask
            at = (at + np.uint64(slots[at] >> _40 != hashes[i] >> _40)) & mask  # Spares a branch.
            while slots[at] and slots[at] >> _40 != hashes[i] >> _40:
                at = (at + np.uint64(1)) & mask
            n_words = np.uint64((offsets[first + i + 1] - offsets[first + i] + 7) >> 3)
            prefetch(arena, slots[at] & _PLACE)
            prefetch(arena, (slots[at] & _PLACE) + n_words)
        for i in range(size):
            start, length = offsets[first + i], offsets[first + i + 1] - offsets[first + i]
            n_whole, at, code = (length - 1) >> 3, hashes[i] & mask, np.int64(-1)
            while True:
                slot = slots[at]
                if slot == 0:
                    break
                place = np.int64(slot & _PLACE)
                if slot >> _40 == hashes[i] >> _40 and place + n_whole + 1 < len(arena):
                    differs = (arena[place] >> _32) ^ np.uint64(length)
                    differs |= arena[place + n_whole + 1] ^ tails[i]
                    w = 0
                    while w < n_whole and not differs:
                        differs = arena[place + 1 + w] ^ _load_word(data, start + 8 * w)
                        w += 1
                    if not differs:
                        code = np.int64(arena[place]) & 0xFFFFFFFF
                        break
                at = (at + np.uint64(1)) & mask
            if code < 0 and adding:
                code, place = counts[0], counts[1]
                arena[place] = length << 32 | code
                for w in range(n_whole):
                    arena[place + 1 + w] = _load_word(data, start + 8 * w)
                arena[place + 1 + n_whole] = tails[i]
                slots[at] = hashes[i] >> _40 << _40 | np.uint64(place)
                counts[0], counts[1] = code + 1, place + n_whole + 2
            codes[first + i] = code


@kernel
def _rehash(slots: np.ndarray, arena: np.ndarray, n_words: int) -> None:
    mask, place = np.uint64(len(slots) - 1), np.int64(1)
    while place < n_words:
        length = np.int64(arena[place] >> _32)
        state = np.uint64(length) * _MIXER
        for w in range((length + 7) >> 3):
            state = _mix(state, arena[place + 1 + w])
        state = _mix(state, _MIXER)
        at = state & mask
        while slots[at]:
            at = (at + np.uint64(1)) & mask
        slots[at] = state >> _40 << _40 | np.uint64(place)
        place += 1 + ((length + 7) >> 3)


@kernel
def _places(arena: np.ndarray, n_names: int) -> np.ndarray:
    places, place = np.empty(n_names, np.int64), np.int64(1)
    for code in range(n_names):
        places[code] = place
        place += 1 + ((np.int64(arena[place] >> _32) + 7) >> 3)
    return places


@kernel
def _unpack(arena: np.ndarray, places: np.ndarray, offsets: np.ndarray, data: np.ndarray) -> None:
    for code in range(len(places)):
        source, target = np.uint64(8 * places[code] + 8), np.uint64(offsets[code])
        for b in range(np.uint64(offsets[code + 1] - offsets[code])):
            data[target + np.uint64(b)] = arena[source + np.uint64(b)]


@kernel
def _keys(
    arena: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    ties: np.ndarray,
    depth: int,
    width: int,
) -> np.ndarray:
    keys = np.empty(len(places), np.uint64)
    for i in range(len(places)):
        key = ties[i]
        for b in range(depth, depth + width):
            key = key << np.uint64(8) | np.uint64(
                arena[8 * places[i] + 8 + b] if b < lengths[i] else 0
            )
        keys[i] = key
    return keys
