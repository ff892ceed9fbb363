"""Launched by a test: clusters a graph on the stand-in's cards, with NCCL played by MPI."""

import ctypes
import json
import sys
from types import SimpleNamespace

from mpi4py import MPI

import grdpg_gpu as gg
from tests.cuda import stand_in

WORLD = MPI.COMM_WORLD
UINT8 = 1
group, counts = None, {"groups": 0}


class NcclCommunicator:
    """Has the signatures of CuPy 14.2's, which does not load without the library."""

    def __init__(self, ndev, commId, rank, config=None):
        assert (ndev, commId, rank) == (WORLD.size, b"name from 0", WORLD.rank)
        assert len(set(WORLD.allgather(stand_in.machine.thread.device))) == ndev

    def send(self, *arguments):
        self._post(WORLD.Isend, *arguments)

    def recv(self, *arguments):
        self._post(WORLD.Irecv, *arguments)

    def _post(self, post, pointer, count, datatype, peer, stream):
        assert datatype == UINT8 and stream == 0 and count > 0
        group.append(post((ctypes.c_char * count).from_address(pointer), peer))


def start_group():
    global group
    assert group is None
    group = []


def end_group():
    global group
    MPI.Request.Waitall(group)
    group = None
    counts["groups"] += 1


if __name__ == "__main__":
    stand_in.install()
    stand_in.machine.n_devices = int(sys.argv[2])
    sys.modules["cupy.cuda.nccl"] = SimpleNamespace(
        available=True, NCCL_UINT8=UINT8, NcclCommunicator=NcclCommunicator, groupEnd=end_group,
        groupStart=start_group, get_unique_id=lambda: f"name from {WORLD.rank}".encode(),
    )  # fmt: skip
    found = gg.cluster(sys.argv[1], 3, directed=True, backend="cuda", comm=WORLD)
    devices = WORLD.gather(found.embedding.graph.backend.device)
    if not WORLD.rank:
        print(json.dumps(counts | {"devices": devices, "labels": found.labels.tolist()}))
