"""Exchange between the processes that share a job, each holding a slice of the rows."""

from typing import Any, NoReturn, TypeVar

from grdpg_gpu.backends.protocol import Array

T = TypeVar("T")


class Communicator:
    """A job of one process, where there is nothing to exchange. Subclasses connect several."""

    rank = 0
    size = 1

    def allreduce(self, array: Array) -> Array:
        """Return the sum of every process's array, with the same bits on each."""
        return array

    def allgather(self, item: T) -> list[T]:
        """Return every process's item, in order of rank."""
        return [item]

    def broadcast(self, item: Any) -> Any:
        """Return rank 0's item."""
        return item

    def alltoall(self, items: list[T]) -> list[T]:
        """Send ``items[r]`` to rank r, and return what each rank sent here."""
        return items

    def abort(self, error: BaseException) -> NoReturn:
        """End the job on every process."""
        raise error


SOLO = Communicator()
