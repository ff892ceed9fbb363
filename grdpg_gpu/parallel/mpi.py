"""The communicator over mpi4py.

Each exchange opens with a header from every process to every other. It carries the sizes of what
follows, or the news that the sender has failed, so nobody waits for a process that has given up.
"""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.errors import GrdpgError, InputError
from grdpg_gpu.parallel import cores, threads

type Messages = list[tuple[int, Array]]
"""Contiguous vectors, each with the rank at the other end."""

_FAILED, _DONE, _OBJECTS, _JOIN, _FOLD = range(5)
_MESSAGE_BYTES = 2**30  # Before MPI 4, counts are 32-bit.
_EAGER_SECONDS = 0.05  # A longer wait is slept through, which frees the core.

_connected: list[tuple[Any, Communicator]] = []


def connect(comm: Any) -> Communicator:
    """Wrap an mpi4py communicator, once."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or not comm:
        raise InputError(f"comm must be an mpi4py communicator, not {type(comm).__name__}.")
    if comm.size == 1:
        return SOLO
    if not any(known is comm for known, _ in _connected):
        _connected.append((comm, MpiCommunicator(comm)))
    return next(ours for known, ours in _connected if known is comm)


class MpiCommunicator(Communicator):
    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self._mpi, self._comm = MPI, comm.Dup()  # Our messages never meet the caller's.
        self.rank, self.size = comm.rank, comm.size
        self._peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        self._agreed: BaseException | None = None
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.machine = machine.rank, machine.bcast(self.rank)
        ours = cores.visible()
        threads.divide_cores(sum(bool(ours & theirs) for theirs in machine.allgather(ours)))
        machine.Free()

    def alltoall[T](self, items: list[T]) -> list[T]:
        distinct = {id(items[peer]): items[peer] for peer in self._peers}
        packed = {key: np.frombuffer(pickle.dumps(x, 5), np.uint8) for key, x in distinct.items()}
        sizes = self._open(_OBJECTS, [len(packed.get(id(item), ())) for item in items])
        with self._committed():
            incoming = {peer: np.empty(sizes[peer], np.uint8) for peer in self._peers}
            self._move([(p, packed[id(items[p])]) for p in self._peers], list(incoming.items()))
        return [
            items[rank] if rank == self.rank else pickle.loads(incoming.pop(rank).data)
            for rank in range(self.size)
        ]

    def join(self, part: Array, n: int) -> Array:
        xp = _namespace(part)
        if xp is not np and self._nccl is None:
            return xp.asarray(self.join(part.get(), n))
        rows = _as_rows(part)
        whole = xp.empty((len(rows), n), part.dtype)
        spans = self._spans(_JOIN, rows.shape[1], n)
        with self._committed():
            whole[:, spans[self.rank]] = rows
            self._move(
                [(peer, row) for peer in self._peers for row in rows],
                [(peer, row[spans[peer]]) for peer in self._peers for row in whole],
            )
        return whole.reshape(*part.shape[:-1], n)

    def fold(self, whole: Array, n_local: int, operation: str = "add") -> Array:
        xp = _namespace(whole)
        if xp is not np and self._nccl is None:
            return xp.asarray(self.fold(whole.get(), n_local, operation))
        rows = _as_rows(whole)
        parts = [xp.empty((len(rows), n_local), whole.dtype) for _ in self._peers]
        spans = self._spans(_FOLD, n_local, rows.shape[1])
        with self._committed():
            self._move(
                [(peer, row[spans[peer]]) for peer in self._peers for row in rows],
                [
                    (peer, row)
                    for peer, part in zip(self._peers, parts, strict=True)
                    for row in part
                ],
            )
        for part in [rows[:, spans[self.rank]], *parts[1:]]:
            getattr(xp, operation)(parts[0], part, out=parts[0])
        return parts[0].reshape(*whole.shape[:-1], n_local)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if error is not self._agreed:
                self._open(_FAILED, [0] * self.size, error)
            raise
        self._open(_DONE, [0] * self.size)

    def _spans(self, kind: int, n_local: int, n: int) -> list[slice]:
        """Where each process's part lies in the whole."""
        ends = [0, *accumulate(self._open(kind, [n_local] * self.size))]
        if ends[-1] != n:
            raise _out_of_step()
        return [slice(*pair) for pair in pairwise(ends)]

    def _open(self, kind: int, sizes: list[int], error: Exception | None = None) -> list[int]:
        """Swap headers and return the sizes; or raise, on every process, the first one's error."""
        outgoing = np.array([(kind, size) for size in sizes], np.int64)
        incoming = np.empty_like(outgoing)
        self._wait([self._comm.Ialltoall(outgoing, incoming)], may_sleep=True)
        kinds, sizes = incoming.T.tolist()
        if _FAILED in kinds:
            first = kinds.index(_FAILED)
            theirs = self._comm.bcast(_portable(error) if first == self.rank else None, first)
            self._agreed = error if first == self.rank else theirs
        elif len(set(kinds)) > 1:
            self._agreed = _out_of_step()
        else:
            return sizes
        raise self._agreed  # type: ignore[misc]

    @contextmanager
    def _committed(self) -> Iterator[None]:
        """After the headers the others expect data, so a failure can only end the job."""
        try:
            yield
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
            self._comm.Abort(1)

    def _move(self, sends: Messages, receipts: Messages) -> None:
        sends, receipts = ([m for m in side if len(m[1])] for side in (sends, receipts))
        if any(is_on_device(vector) for _, vector in sends[:1] + receipts[:1]):
            self._nccl.move(sends, receipts)
            return
        self._wait(
            [
                post(vector.view(np.uint8)[start : start + _MESSAGE_BYTES], peer)
                for post, side in ((self._comm.Irecv, receipts), (self._comm.Isend, sends))
                for peer, vector in side
                for start in range(0, vector.nbytes, _MESSAGE_BYTES)
            ]
        )

    def _wait(self, requests: list[Any], *, may_sleep: bool = False) -> None:
        """MPI's own wait spins, which starves the awaited process where the two share a core."""
        patience = time.monotonic() + _EAGER_SECONDS
        while not self._mpi.Request.Testall(requests):
            if may_sleep and time.monotonic() > patience:
                time.sleep(5e-4)
            else:
                os.sched_yield()

    @cached_property
    def _nccl(self) -> Any:
        from grdpg_gpu.backends.cuda.nccl import connect_cards

        return connect_cards(self, self.machine)


def _namespace(array: Array) -> Any:
    return sys.modules["cupy"] if is_on_device(array) else np


def _as_rows(array: Array) -> Array:
    shape = prod(array.shape[:-1]), array.shape[-1]
    return _namespace(array).ascontiguousarray(array).reshape(shape)


def _portable(error: Exception | None) -> Exception:
    """The error itself if it survives pickling, or else its message."""
    with suppress(Exception):
        return pickle.loads(pickle.dumps(error))
    return GrdpgError(str(error))


def _out_of_step() -> GrdpgError:
    return GrdpgError(
        "The processes have taken different steps. Give each the same input and options, on "
        "machines of one kind."
    )
