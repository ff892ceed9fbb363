"""Messages between processes, over mpi4py.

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
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from grdpg_gpu.errors import BackendError, GrdpgError, InputError
from grdpg_gpu.parallel import launcher, threads

type Messages = list[tuple[int, Any]]
"""Contiguous vectors, each with the rank at the other end."""

_FAILED, _DONE, _OBJECTS, JOIN, REDUCE_SCATTER = range(5)
_MESSAGE_BYTES = 2**30  # Before MPI 4, counts are 32-bit.
_EAGER_SECONDS = 0.05  # A longer wait is slept through, which frees the core.


@contextmanager
def launched_world() -> Iterator[Any]:
    """The launched processes' communicator, or None for one process. MPI ends with the block."""
    if (size := launcher.rank_and_size().size) == 1:
        yield None
        return
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise BackendError(
            f"A launcher started {size} processes, but mpi4py does not load "
            f"({str(error).splitlines()[0]}). Install it with `pip install 'grdpg-gpu[mpi]'`, "
            "beside an MPI library, or start one process."
        ) from None
    if MPI.COMM_WORLD.size != size:
        raise BackendError(
            f"A launcher started {size} processes, but MPI connects {MPI.COMM_WORLD.size}. Use the "
            "launcher of the MPI library that mpi4py loads, or give srun its --mpi option."
        )
    yield MPI.COMM_WORLD
    MPI.Finalize()


def check_communicator(comm: Any) -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or not comm:
        raise InputError(f"comm must be an mpi4py communicator, not {type(comm).__name__}.")


class MpiTransport:
    """Moves objects, errors and vectors of the host. Subclasses build exchanges of arrays on it."""

    def __init__(self, comm: Any) -> None:
        from mpi4py import MPI

        self._mpi, self._comm = MPI, comm.Dup()  # Our messages never meet the caller's.
        self.rank, self.size = comm.rank, comm.size
        self._peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        self._agreed: BaseException | None = None
        machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.machine = machine.rank, machine.bcast(self.rank)
        ours = os.sched_getaffinity(0) if sys.platform == "linux" else {"any core"}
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
