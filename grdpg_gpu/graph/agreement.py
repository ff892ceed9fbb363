"""One numbering of the nodes, from the names that each of several processes has read."""

from collections.abc import Container

import numpy as np

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.communicator import Communicator
from grdpg_gpu.graph.integers import distinct, index_integers
from grdpg_gpu.graph.names import NameIndex, renumber

_NAMES_AT_ONCE = 1 << 16


def agreed_names(index: NameIndex, comm: Communicator) -> tuple[np.ndarray, list[np.ndarray]]:
    """As ``index.finish``, but the names are those of all the processes."""
    if all(comm.allgather(index.all_integers)):
        backend = get_backend("cpu")
        own, columns = index_integers(backend, *index.integers())
        nodes = comm.merged(own, lambda a, b: distinct(backend, np.concatenate([a, b])))
        renumber(backend, columns, nodes.searchsorted(own).astype(np.int32))
        return nodes.astype(np.int64), columns
    # Names climb a binary tree to the first process, which hands them all back.
    for step in (1 << level for level in range((comm.size - 1).bit_length())):
        _send(index, comm, [comm.rank - step] if comm.rank % (2 * step) == step else [])
    _send(index, comm, [] if comm.rank else range(1, comm.size))
    return index.finish()


def _send(index: NameIndex, comm: Communicator, ranks: Container[int]) -> None:
    """Send these ranks this process's names, and take in any that come."""
    interner = index.interner()
    offsets, data = interner.names() if ranks else (np.zeros(1, np.int64), np.zeros(0, np.uint8))
    for start in range(0, max(comm.allgather(len(offsets) - 1)), _NAMES_AT_ONCE):
        ends = offsets[start : start + _NAMES_AT_ONCE + 1]
        batch = (ends - ends[0], data[ends[0] : ends[-1]]) if len(ends) > 1 else None
        for found in comm.alltoall([batch if rank in ranks else None for rank in range(comm.size)]):
            if found is not None:
                interner.insert(*found)
