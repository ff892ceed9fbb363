"""Ctrl-C that stops the command at once, even in the middle of a compiled kernel.

Python runs a signal's handler only when the main thread is back in the interpreter. It also writes
the signal's number to a socket straight away, so a thread that waits there can act first.
"""

import ctypes
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_STOPPING = [n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_cleanups: list[Callable[[], object]] = []


@contextmanager
def if_stopped(cleanup: Callable[[], object]) -> Iterator[None]:
    """Call ``cleanup`` if a signal ends the process inside this block, as no ``finally`` runs."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


def stop_at_once_on_signals() -> None:
    signals = [n for n in _STOPPING if signal.getsignal(n) != signal.SIG_IGN]
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while (number := receiver.recv(1)[0]) not in signals:
            pass
        for cleanup in _cleanups[::-1]:
            with suppress(OSError):
                cleanup()
        # A shell stops its script only if the signal itself ends the command. ``signal.signal``
        # could bring back the default action only from the main thread.
        ctypes.pythonapi.PyOS_setsig(number, None)
        signal.raise_signal(number)
        os._exit(128 + number)  # A container's first process has no default action.

    threading.Thread(target=watch, name="grdpg-signals", daemon=True).start()
    for number in signals:
        signal.signal(number, lambda *_: None)
