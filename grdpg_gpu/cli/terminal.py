"""What people read: the summary, notices and progress bars on standard error."""

import errno
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import IO, Any

from grdpg_gpu import progress
from grdpg_gpu.cli.interrupts import if_stopped
from grdpg_gpu.errors import GrdpgError

# Control characters, and those that reverse the direction of text.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"

_QUIET_SECONDS = 0.3


def inert(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return re.sub(CONTROLS, lambda match: ascii(match[0])[1:-1], text)


def say(*lines: str) -> None:
    # The result matters more than its summary. Without the check, print would take standard output.
    if sys.stderr:
        with suppress(OSError):
            print(*map(inert, lines), sep="\n", file=sys.stderr, flush=True)


@contextmanager
def standard_output() -> Iterator[IO[bytes]]:
    """Under PYTHONUNBUFFERED, ``sys.stdout.buffer`` may write only a part, and raise nothing."""
    try:
        if not sys.stdout:
            raise OSError(errno.EBADF, "it is closed")
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            yield stream
    except OSError as error:
        raise GrdpgError(f"Cannot write to standard output: {error.strerror}.") from error


def show(*lines: str) -> None:
    """Print a command's result."""
    with standard_output() as stream:
        stream.write("".join(inert(line) + "\n" for line in lines).encode(errors="replace"))


def show_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts))
    show(*(f"{heading:<{width}}  {fact}" for heading, fact in facts.items()))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the package's notices and, in a terminal, a bar for each long task."""
    logger, notices = logging.getLogger("grdpg_gpu"), _Notices()
    level = logger.level
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        with progress.watched_by(_Bars()) if sys.stderr and sys.stderr.isatty() else nullcontext():
            yield
    finally:
        logger.removeHandler(notices)
        logger.setLevel(level)


class _Bars:
    """A task gets a bar once it has lasted a moment, so small jobs never import Rich."""

    def __init__(self) -> None:
        self._display: Any = None

    @contextmanager
    def __call__(self, title: str) -> Iterator[progress.Report]:
        started, bar = time.monotonic(), None
        with ExitStack() as stack:

            def report(share: float) -> None:
                nonlocal bar
                if bar is None and time.monotonic() - started > _QUIET_SECONDS:
                    display = self._display or stack.enter_context(self._open())
                    bar = display.add_task(title, total=1)
                    stack.callback(display.remove_task, bar)
                if bar is not None and self._display:
                    self._display.update(bar, completed=share)

            yield report

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from rich.console import Console
        from rich.progress import Progress

        display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        with if_stopped(lambda: os.write(2, b"\x1b[?25h\n")), display:  # Show the cursor again.
            self._display = display
            try:
                yield display
            finally:
                self._display = None
