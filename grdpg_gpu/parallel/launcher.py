"""Finds out whether ``mpiexec`` or ``srun`` started this process as one of several."""

import os
from typing import NamedTuple

# SLURM_NTASKS will not do: a batch script has it too, and is one process.
_VARIABLES = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


class RankAndSize(NamedTuple):
    rank: int
    size: int


def rank_and_size() -> RankAndSize:
    """What the launcher says, which is known without loading MPI."""
    for names in _VARIABLES if os.environ.get("GRDPG_MPI") != "0" else ():
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return RankAndSize(int(rank), int(size))
    return RankAndSize(0, 1)
