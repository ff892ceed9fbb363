"""Measures in another process, so that a fault or a hang on the card costs one row and no more."""

import multiprocessing
import os
import signal
import time
import traceback
from contextlib import suppress


class Worker:
    """Starts when first needed, and again after a failure."""

    def __init__(self):
        self._process = self._pipe = None

    def measure(self, name, arguments, limit_s):
        """Yield the fields that a function of measures.py yields, or else what stopped it."""
        deadline = time.monotonic() + limit_s
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, far_end = context.Pipe()
            self._process = context.Process(target=_serve, args=(far_end,), daemon=True)
            self._process.start()
            far_end.close()
        try:
            self._pipe.send((name, arguments))
            while self._pipe.poll(max(deadline - time.monotonic(), 0)):
                if (fields := self._pipe.recv()) is None:
                    return
                yield fields
                if "error" in fields:  # A fault spoils CUDA for the rest of its process.
                    break
            else:
                yield {"unfinished": "out of time"}
        except (EOFError, ConnectionError):
            yield {"error": "the process died"}
        self.stop()

    def stop(self):
        """Give the card's memory back."""
        if self._process is not None:
            self._process.kill()
            signal_group(self._process.pid, signal.SIGKILL)
            self._process.join()
            self._pipe.close()
            self._process = None


def signal_group(leader, number):
    """Signal a process that we started, and those that it started in turn."""
    with suppress(ProcessLookupError):
        os.killpg(leader, number)


def _serve(pipe):
    os.setpgid(0, 0)
    while True:
        name, arguments = pipe.recv()
        try:
            import cupy

            from bench.gpu import measures

            for fields in getattr(measures, name)(*arguments):
                pipe.send(fields)
            cupy.get_default_memory_pool().free_all_blocks()
        except Exception as error:
            pipe.send({"error": repr(error), "output": traceback.format_exc().splitlines()})
        pipe.send(None)
