"""One numbering of the nodes, from the names that each of several processes has read."""

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends import Communicator, get_backend
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.integers import distinct, index_integers
from grdpg_gpu.graph.names import NameIndex, indexed, renumber


def agreed_names(index: NameIndex, comm: Communicator) -> tuple[np.ndarray, list[np.ndarray]]:
    """As ``index.finish``, but the names are those of all the processes."""
    if comm.size == 1:
        return index.finish()
    backend, all_integers = get_backend("cpu"), all(comm.allgather(index.all_integers))
    if index.all_integers:
        numbers, columns = index_integers(backend, *index.integers())
        own = arrow.to_arrow(numbers)
    else:
        own, columns = index.encoded()
    if all_integers:
        nodes = comm.merged(numbers, lambda a, b: distinct(backend, np.concatenate([a, b])))
        nodes, places = nodes.astype(np.int64), nodes.searchsorted(numbers).astype(np.int32)
    else:
        own = own.cast(arrow.TEXT)
        pa.system_memory_pool().release_unused()
        index = indexed(comm.merged(own, _union), own)
        del own
        pa.system_memory_pool().release_unused()
        nodes, (_, places) = index.finish()
    renumber(columns, places)
    return nodes, columns


def _union(first: pa.Array, second: pa.Array) -> pa.Array:
    return indexed(first, second).encoded()[0]
