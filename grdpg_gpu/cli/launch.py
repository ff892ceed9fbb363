"""What a command does when ``mpiexec`` or ``srun`` has started it as one of several processes."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING

import typer

from grdpg_gpu.errors import InputError
from grdpg_gpu.parallel import launcher

if TYPE_CHECKING:
    from grdpg_gpu.backends.communicator import Communicator

_SHARED_COMMANDS = ("embed", "cluster")


@contextmanager
def one_voice() -> Iterator[None]:
    """Only the first process speaks. It has every other's errors."""
    if not launcher.rank_and_size().rank:
        yield
        return
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        yield


def exit_code(code: int) -> int:
    """A launcher may kill the job at the first failure, so give the first process time to speak."""
    if code and launcher.rank_and_size().rank:
        time.sleep(1)
    return code


def check_command(name: str | None) -> None:
    if (size := launcher.rank_and_size().size) > 1 and name not in _SHARED_COMMANDS:
        raise InputError(
            f"`grdpg {name}` runs on one process, and a launcher started {size}. Only embed and "
            "cluster run on several. Save the embedding with `grdpg embed … -o FILE.parquet`, and "
            "give that to the other commands, without the launcher."
        )


@contextmanager
def all_processes(unshared: Sequence[str] = ()) -> Iterator["Communicator"]:
    """Enclose the work. Only the first process goes on after it, to write the result.

    ``unshared`` names any options in use that need one process.
    """
    from grdpg_gpu.backends.connection import whole_job

    with whole_job() as comm:
        if comm.size > 1 and unshared:
            raise InputError(f"{unshared[0]} runs on one process. Leave it out, or the launcher.")
        if sys.argv[1:] != comm.broadcast(sys.argv[1:]):
            raise InputError(
                "The launched processes were given different arguments. To run them as separate "
                "jobs, set GRDPG_MPI=0."
            )
        yield comm
    if comm.rank:
        raise typer.Exit
