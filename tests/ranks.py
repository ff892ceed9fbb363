"""Threads that play the processes of one job."""

import threading
from concurrent.futures import ThreadPoolExecutor

from grdpg_gpu.backends import Communicator


class Rank(Communicator):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def allgather(self, item):
        self._slots[self.rank] = item.copy() if hasattr(item, "copy") else item
        self._barrier.wait()
        items = list(self._slots)
        self._barrier.wait()
        return items

    def allreduce(self, array):
        return sum(self.allgather(array))

    def broadcast(self, item):
        return self.allgather(item)[0]


def on_ranks(size, work):
    """Return ``work(comm)`` from each rank."""
    slots, barrier = [None] * size, threading.Barrier(size, timeout=60)
    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(work, (Rank(rank, slots, barrier) for rank in range(size))))
