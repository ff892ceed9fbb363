"""Exchange between the processes that share a job, each holding a slice of the rows.

Every process makes the same calls in the same order.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from grdpg_gpu.backends.protocol import Array


class Communicator:
    """A job of one process, where there is nothing to exchange. Subclasses connect several."""

    rank = 0
    size = 1
    local_rank = 0
    """Among the processes on this machine."""

    def alltoall[T](self, items: list[T]) -> list[T]:
        """Send ``items[r]`` to rank r, and return what each rank sent here."""
        return items

    def join(self, part: Array, n: int) -> Array:
        """Put every process's array side by side, along a last axis that then has length ``n``."""
        return part

    def reduce_scatter(self, whole: Array, n_local: int, operation: str = "add") -> Array:
        """Combine every process's array by a ufunc; each takes its turn's ``n_local`` columns."""
        return whole

    def together(self) -> AbstractContextManager[None]:
        """Enclose all exchanges: an error on one process is then raised on every one."""
        return nullcontext()

    def allgather[T](self, item: T) -> list[T]:
        """Return every process's item, in order of rank."""
        return self.alltoall([item] * self.size)

    def broadcast(self, item: Any) -> Any:
        """Return rank 0's item."""
        return self.allgather(None if self.rank else item)[0]

    def total(self, number: Any) -> Any:
        """Return the sum of every process's Python number."""
        return sum(self.allgather(number))

    def allreduce(self, array: Array) -> Array:
        """Return the sum of every process's small array, with the same bits on each."""
        if self.size == 1:
            return array
        parts = self.join(array.reshape(-1), self.size * array.size).reshape(self.size, array.size)
        return sum(parts[1:], parts[0]).reshape(array.shape)

    def combined(self, vector: Array, operation: str = "add") -> Array:
        """As ``allreduce``, for a vector so long that there is no room for every process's."""
        n = len(vector)
        return self.join(self.reduce_scatter(vector, len(self.even_share(n)), operation), n)

    def concatenate(self, part: Array) -> Array:
        """As ``join``, where the length is not known."""
        return self.join(part, self.total(part.shape[-1]))

    def merged[T](self, item: T, merge: Callable[[T, T], T]) -> T:
        """Merge the items in pairs, so that no process holds more than two, and return the last."""
        step = 1
        while step < self.size:
            outgoing: list[Any] = [None] * self.size
            if self.rank % (2 * step) == step:
                outgoing[self.rank - step] = item
            incoming = self.alltoall(outgoing)
            if self.rank % (2 * step) == 0 and self.rank + step < self.size:
                item = merge(item, incoming[self.rank + step])
            step *= 2
        return self.broadcast(item)

    def even_share(self, n: int) -> range:
        return range(n * self.rank // self.size, n * (self.rank + 1) // self.size)


SOLO = Communicator()
