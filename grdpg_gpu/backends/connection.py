"""Connects the processes that a launcher started."""

from collections.abc import Iterator
from contextlib import contextmanager

from grdpg_gpu.backends.communicator import SOLO, Communicator, as_communicator
from grdpg_gpu.errors import BackendError
from grdpg_gpu.parallel.launcher import place


@contextmanager
def whole_job() -> Iterator[Communicator]:
    """Work with all the launched processes. After this block each is on its own, and may exit."""
    if (size := place().size) == 1:
        yield SOLO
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
    comm = as_communicator(MPI.COMM_WORLD)
    with comm.together():
        yield comm
    MPI.Finalize()
