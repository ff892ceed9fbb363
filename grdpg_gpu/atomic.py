"""Files that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from grdpg_gpu.errors import GrdpgError

type Opener = Callable[[Path], AbstractContextManager[IO[bytes]]]


def is_stream(path: Path) -> bool:
    """A device, a pipe or a file that the process was given open, which must not be replaced."""
    return (path.exists() and not path.is_file()) or _descriptor(path) is not None


def check_writable(path: Path) -> None:
    """Raise the ``OSError`` that writing would."""
    if _descriptor(path) is not None:
        path.stat()
        return
    target = _target(path)
    if not is_stream(path):
        trial = _beside(target)
        trial.touch(exist_ok=False)
        trial.unlink()


@contextmanager
def together(guard: Callable[[Any], AbstractContextManager[Any]] = nullcontext) -> Iterator[Opener]:
    """Open files that take the places of their paths only once all of them are complete.

    ``guard`` is given the function that tidies up, for ends that skip ``finally``.
    """
    staged: list[tuple[Path, Path]] = []
    complete = False

    @contextmanager
    def opened(path: Path) -> Iterator[IO[bytes]]:
        with _naming(path):
            if is_stream(path):
                number = _descriptor(path)
                with open(path if number is None else os.dup(number), "wb") as stream:
                    yield stream
                return
            partial = _beside(target := _target(path))
            staged.append((partial, target))
            with partial.open("xb") as stream:
                _inherit(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())

    def settle() -> None:
        """Once one file has taken its place, the rest must follow."""
        for partial, target in staged:
            with suppress(OSError):
                partial.replace(target) if complete else partial.unlink()

    with guard(settle):
        try:
            yield opened
            complete = True
            for partial, target in staged:
                with _naming(target):
                    partial.replace(target)
        finally:
            complete = False
            settle()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream that takes the place of ``path`` only once it is complete."""
    with together() as opened, opened(path) as stream:
        yield stream


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GrdpgError(f"Cannot write {path}: {error.strerror or error}.") from error


def _descriptor(path: Path) -> int | None:
    """The number in ``/dev/fd/N``, which is also where ``/dev/stdout`` leads."""
    for _ in range(40):  # Links may form a loop.
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _target(path: Path) -> Path:
    """The file behind any links. Renaming would get round its being read-only."""
    with suppress(FileNotFoundError):
        path.stat()
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
    return path.resolve()


def _beside(target: Path) -> Path:
    return target.with_name(f".grdpg-{os.urandom(8).hex()}.part")


def _inherit(earlier: Path, partial: Path) -> None:
    """Keep the permissions and, as far as this user may, the group and the owner."""
    if not earlier.exists():
        return
    status = earlier.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(partial, -1, status.st_gid)
            os.chown(partial, status.st_uid, -1)
    shutil.copymode(earlier, partial)
