"""The clustering solvers as three threaded ranks, one of which has no points."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from grdpg_gpu.backends import Communicator, get_backend
from grdpg_gpu.solvers.kmeans import kmeans
from grdpg_gpu.solvers.mixture import fit_mixture
from tests.planted import agreement, blobs


class Rank(Communicator):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def allgather(self, item):
        self._slots[self.rank] = item
        self._barrier.wait()
        items = list(self._slots)
        self._barrier.wait()
        return items

    def allreduce(self, array):
        return sum(self.allgather(array))

    def broadcast(self, item):
        return self.allgather(item)[0]


@pytest.mark.parametrize("size", [100, 24_000])
@pytest.mark.parametrize("solver", [kmeans, fit_mixture])
def test_ranks_agree_with_one_process(solver, size):
    points, truth = blobs([size] * 3, 3)
    backend, slots, barrier = get_backend("cpu"), [None] * 3, threading.Barrier(3, timeout=20)
    shares = np.split(points, [size // 2, size // 2], axis=1)

    def work(rank):
        return solver(backend, shares[rank], 3, comm=Rank(rank, slots, barrier)).labels

    with ThreadPoolExecutor(3) as pool:
        labels = np.concatenate(list(pool.map(work, range(3))))
    assert agreement(labels, truth) == 1
    assert_array_equal(labels, solver(backend, points, 3).labels)
