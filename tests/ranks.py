"""Threads that play the processes of one job."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from grdpg_gpu.backends.communicator import Communicator


class Rank(Communicator):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def alltoall(self, items):
        self._slots[self.rank] = [x.copy() if hasattr(x, "copy") else x for x in items]
        self._barrier.wait()
        received = [sent[self.rank] for sent in self._slots]
        self._barrier.wait()
        return received

    def join(self, part, n):
        whole = np.concatenate(self.allgather(part), axis=-1)
        assert whole.shape[-1] == n
        return whole

    def reduce_scatter(self, whole, n_local, operation="add"):
        first = sum(self.allgather(n_local)[: self.rank])
        return reduce(getattr(np, operation), self.allgather(whole))[..., first : first + n_local]


def on_ranks(size, work):
    """Return ``work(comm)`` from each rank."""
    slots, barrier = [None] * size, threading.Barrier(size, timeout=60)
    errors = []

    def play(rank):
        try:
            return work(Rank(rank, slots, barrier))
        except Exception as error:
            errors.append(error)
            barrier.abort()

    with ThreadPoolExecutor(size) as pool:
        results = list(pool.map(play, range(size)))
    if errors:
        raise errors[0]
    return results
