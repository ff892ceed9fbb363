"""The communicator of several processes: over MPI, and from card to card where NCCL can."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.parallel import mpi

_connected: list[tuple[Any, Communicator]] = []


def as_communicator(comm: Any) -> Communicator:
    """Take None, a ``Communicator``, or one of mpi4py's, which is wrapped once."""
    if comm is None or isinstance(comm, Communicator):
        return comm or SOLO
    mpi.check_communicator(comm)
    if comm.size == 1:
        return SOLO
    if not any(known is comm for known, _ in _connected):
        _connected.append((comm, MpiCommunicator(comm)))
    return next(ours for known, ours in _connected if known is comm)


@contextmanager
def whole_job() -> Iterator[Communicator]:
    """Work with all the launched processes. After this block each is on its own, and may exit."""
    with mpi.launched_world() as world, (comm := as_communicator(world)).together():
        yield comm


class MpiCommunicator(mpi.MpiTransport, Communicator):
    def join(self, part: Array, n: int) -> Array:
        xp = _namespace(part)
        if xp is not np and self._nccl is None:
            return xp.asarray(self.join(part.get(), n))
        rows = _as_rows(part)
        whole = xp.empty((len(rows), n), part.dtype)
        spans = self._spans(mpi.JOIN, rows.shape[1], n)
        with self._committed():
            whole[:, spans[self.rank]] = rows
            self._move(
                [(peer, row) for peer in self._peers for row in rows],
                [(peer, row[spans[peer]]) for peer in self._peers for row in whole],
            )
        return whole.reshape(*part.shape[:-1], n)

    def reduce_scatter(self, whole: Array, n_local: int, operation: str = "add") -> Array:
        xp = _namespace(whole)
        if xp is not np and self._nccl is None:
            return xp.asarray(self.reduce_scatter(whole.get(), n_local, operation))
        rows = _as_rows(whole)
        parts = {peer: xp.empty((len(rows), n_local), whole.dtype) for peer in self._peers}
        spans = self._spans(mpi.REDUCE_SCATTER, n_local, rows.shape[1])
        with self._committed():
            self._move(
                [(peer, row[spans[peer]]) for peer in self._peers for row in rows],
                [(peer, row) for peer in self._peers for row in parts[peer]],
            )
        result, *others = parts.values()
        for part in [rows[:, spans[self.rank]], *others]:
            getattr(xp, operation)(result, part, out=result)
        return result.reshape(*whole.shape[:-1], n_local)

    def _move(self, sends: mpi.Messages, receipts: mpi.Messages) -> None:
        sends, receipts = ([m for m in side if len(m[1])] for side in (sends, receipts))
        if any(is_on_device(vector) for _, vector in sends[:1] + receipts[:1]):
            self._nccl.move(sends, receipts)
        else:
            super()._move(sends, receipts)

    @cached_property
    def _nccl(self) -> Any:
        from grdpg_gpu.backends.cuda.nccl import connect_cards

        return connect_cards(self, self.machine)


def _namespace(array: Array) -> Any:
    return sys.modules["cupy"] if is_on_device(array) else np


def _as_rows(array: Array) -> Array:
    shape = prod(array.shape[:-1]), array.shape[-1]
    return _namespace(array).ascontiguousarray(array).reshape(shape)
