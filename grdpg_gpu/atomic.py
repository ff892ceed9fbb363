"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from grdpg_gpu.errors import GrdpgError


def is_stream(path: Path) -> bool:
    """A device or a pipe, which must not be replaced."""
    return path.exists() and not path.is_file()


def beside(path: Path) -> Path:
    return path.resolve().with_name(f".grdpg-{os.urandom(8).hex()}.part")


@contextmanager
def replacing(
    path: Path, guard: Callable[[Any], AbstractContextManager[Any]] = nullcontext
) -> Iterator[IO[bytes]]:
    """A stream that takes the place of ``path`` only once it is complete.

    ``guard`` is given the function that removes the partial file, for ends that skip ``finally``.
    """
    try:
        if is_stream(path):
            with path.open("wb") as stream:
                yield stream
            return
        partial = beside(path)
        try:
            with guard(partial.unlink), partial.open("xb") as stream:
                if path.exists():
                    shutil.copymode(path, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path.resolve())
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise GrdpgError(f"Cannot write {path}: {error.strerror or error}.") from None
