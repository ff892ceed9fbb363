"""Lets long work report how far it is, without knowing who is watching.

One-off notices go to the ``grdpg_gpu`` logger.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

type Report = Callable[[float], None]
"""Takes the share of a task that is done, from 0 to 1."""

type Watcher = Callable[[str], AbstractContextManager[Report]]
"""Opens a display for the task with this title."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def task(title: str) -> AbstractContextManager[Report]:
    """Open a task: ``with task("Solving") as report: ... report(0.5)``."""
    watcher = _watcher.get()
    return watcher(title) if watcher else nullcontext(lambda share: None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the tasks opened inside this block to ``watcher``."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
