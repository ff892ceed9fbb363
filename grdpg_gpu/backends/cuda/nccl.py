"""Moves vectors from card to card, without a stop in host memory."""

import logging
import warnings
from importlib import import_module
from typing import Any

import cupy

from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.backends.protocol import Array


class NcclTransport:
    def __init__(self, nccl: Any, comm: Communicator) -> None:
        name = comm.broadcast(None if comm.rank else nccl.get_unique_id())
        self._nccl, self._cards = nccl, nccl.NcclCommunicator(comm.size, name, comm.rank)

    def move(self, sends: list[tuple[int, Array]], receipts: list[tuple[int, Array]]) -> None:
        """Queue the transfers as one group, behind the work on the current stream.

        Slices differ in length, which NCCL's own gather does not allow.
        """
        stream = cupy.cuda.get_current_stream().ptr
        self._nccl.groupStart()
        for post, side in ((self._cards.send, sends), (self._cards.recv, receipts)):
            for peer, vector in side:
                post(vector.data.ptr, vector.nbytes, self._nccl.NCCL_UINT8, peer, stream)
        self._nccl.groupEnd()


def connect_cards(comm: Communicator, machine: int) -> NcclTransport | None:
    """None if two processes share a card, which NCCL refuses, or if one of them lacks NCCL."""
    if len(set(comm.allgather((machine, cupy.cuda.Device().pci_bus_id)))) < comm.size:
        return None
    with warnings.catch_warnings(action="ignore"):
        nccl = import_module("cupy.cuda.nccl")
    if all(comm.allgather(nccl.available)):
        return NcclTransport(nccl, comm)
    logging.getLogger("grdpg_gpu").warning(
        "NCCL is not installed, so vectors go between GPUs through host memory. "
        "Install nvidia-nccl-cu13, or nvidia-nccl-cu12."
    )
    return None
