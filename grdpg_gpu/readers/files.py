"""From paths to blocks of whole lines of UTF-8."""

import io
import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.parallel.threads import n_threads
from grdpg_gpu.readers import compression, limits

STANDARD_INPUT = Path("-")
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
COMPRESSED = compression.SUFFIXES
STANDARD_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
"""Those that can be written too, and their modules."""

_BLOCK_BYTES = 2 << 20
_OTHER_ENCODING = ", or give --encoding, such as cp1252 or utf-16"
_VERSIONED_TABLES = {
    "a Delta": "_delta_log",
    "an Iceberg": "metadata/*.metadata.json",
    "a Hudi": ".hoodie",
}


def as_paths(data: Any) -> bool:
    """Whether this is a path, or a list of them."""
    parts = data if isinstance(data, list | tuple) else [data]
    return bool(parts) and all(isinstance(part, str | os.PathLike) for part in parts)


def find_files(paths: Any) -> Iterator[tuple[Path, Path | None]]:
    """Each file that these paths stand for, and the folder that it is a part of, if any."""
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        with refusing_damage(path):
            if path == STANDARD_INPUT or not path.is_dir():
                size_bytes(path)
                yield path, None
                continue
            for kind, log in _VERSIONED_TABLES.items():
                if any(path.glob(log)):
                    raise InputError(
                        f"{path} holds {kind} table, whose old files are no longer its rows. "
                        "Load it with its own library, and pass the table or save it as Parquet."
                    )
            if not (found := sorted(part for part in path.rglob("*") if _is_part(part, path))):
                raise InputError(f"The folder {path} has no files to read.")
        yield from ((part, path) for part in found)


def list_files(paths: Any) -> list[Path]:
    return [path for path, _ in find_files(paths)]


def partitions(part: Path) -> dict[str, str]:
    """The columns that Hive and Spark keep in the names of folders, such as day=3."""
    pairs = (unquote(folder).partition("=") for folder in part.parent.parts)
    return {key: x.replace("__HIVE_DEFAULT_PARTITION__", "") for key, equals, x in pairs if equals}


def family(part: Path) -> str:
    """What is left of a name without its numbers, or the letters that ``split`` adds."""
    return re.sub(r"[0-9a-f-]{32,}|\d+|(?:^x|[._-])[a-z]{2}$", "", part.name).partition(".")[0]


def one_file(path: Path) -> Path:
    first, *others = list_files(path)
    if others:
        raise InputError(f"Give one file here, not the {1 + len(others):,} in the folder {path}.")
    return first


def _is_part(path: Path, folder: Path) -> bool:
    """Spark and its kin keep markers and checksums under names that start with _ or a dot."""
    return path.is_file() and not any(n[0] in "._" for n in path.relative_to(folder).parts)


def describe(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def size_bytes(path: Path) -> int:
    """The size on disk, or 0 for a pipe."""
    return 0 if path == STANDARD_INPUT else path.stat().st_size


def shares_of(paths: list[Path]) -> list[float]:
    """Each file's share of the work of reading them all."""
    sizes = [size_bytes(path) + 1 for path in paths]
    return list(np.divide(sizes, sum(sizes)))


def format_suffix(path: Path) -> str:
    """The suffix under any that names a compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Report a file that cannot be opened, decompressed or decoded as bad input."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{describe(path)} is not {getattr(error, 'encoding', 'readable')} text. Save it as "
            f"UTF-8{_OTHER_ENCODING}. A compressed file needs its suffix, such as .gz."
        ) from None
    except compression.FAULTS as error:
        reason = getattr(error, "strerror", None) or f"it is truncated or corrupt ({error})"
        if "too much memory" in reason:
            reason = "its window is over 128 MiB, as from zstd --long. Unpack it first"
        raise InputError(f"Cannot read {describe(path)}: {reason}.") from None


@contextmanager
def advising_utf8() -> Iterator[None]:
    """For the lists that go with a graph: ``--encoding`` is that of its edges alone."""
    try:
        yield
    except InputError as error:
        remark = ", since --encoding is only for the edges"
        raise InputError(str(error).replace(_OTHER_ENCODING, remark)) from None


class TextFile:
    """A file, perhaps compressed, as blocks that each end at the end of a row."""

    may_hold_nul = False

    def __init__(self, path: Path, encoding: str, errors: str = "strict") -> None:
        try:
            self.is_recoded = "é".encode(encoding) != "é".encode() or errors != "strict"
        except UnicodeError:
            self.is_recoded = True
        except LookupError:
            raise InputError(f"There is no text encoding named {encoding!r}.") from None
        self.path, self.name, self._decoding = path, describe(path), (encoding, errors)
        self._is_packed = path.suffix.lower() in COMPRESSED
        self.share_read = 0.0

    @property
    def is_plain(self) -> bool:
        """Whether the bytes on disk are the text itself."""
        return not (self.is_recoded or self._is_packed)

    def blocks(self, span: range | None = None) -> Iterator[bytes]:
        """``span`` keeps to those bytes of a plain file."""
        rest = b""
        for more in self._pieces(span):
            if len(rest) > limits.MAX_LINE_BYTES:
                raise InputError(
                    f"{self.name} has a line of over {limits.MAX_LINE_BYTES >> 20} MiB. "
                    "Write one edge on each line."
                )
            if b'"' in rest or b'"' in more:
                rest, more = b"", rest + more
            if end := self.block_end(more):
                yield b"".join([rest, memoryview(more)[:end]])
                rest = b""
            rest += more[end:]
        if rest:
            yield rest + b"\n"

    def block_end(self, block: bytes) -> int:
        """Just past the last line end that is outside quotes, or 0."""
        # A final \r may be the first half of \r\n.
        last = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        end, n_quotes = last, count(block, b'"') - block.count(b'"', last)
        for _ in range(1000):
            if n_quotes % 2 == 0 or not end:
                break
            start = block.rfind(block[last - 1 : last], 0, end - 1) + 1
            end, n_quotes = start, n_quotes - block.count(b'"', start, end)
        # With no even count in reach, the odd quote is an inch mark and opens nothing.
        return end if end and n_quotes % 2 == 0 else last

    def _pieces(self, span: range | None) -> Iterator[bytes]:
        """UTF-8 that is cut anywhere."""
        n_bytes = n_read = 0
        with refusing_damage(self.path), ExitStack() as stack:
            size, piped = size_bytes(self.path), self.path == STANDARD_INPUT
            raw: Any = sys.stdin.buffer if piped else stack.enter_context(self.path.open("rb"))
            stream = raw
            if self._is_packed:
                raw = raw if raw.seekable() else io.BufferedReader(compression.CountedPipe(raw))
                stream = compression.unpacked(raw, self.path.suffix.lower(), self.name, stack)
            if self.is_recoded:
                stream = io.TextIOWrapper(stream, *self._decoding, newline="")
                stack.callback(stream.detach)
            start, stop = (0, sys.maxsize) if span is None else (raw.seek(span.start), span.stop)

            def read() -> Iterator[tuple[bytes, int]]:
                nonlocal n_read
                while more := stream.read(min(_BLOCK_BYTES, stop - start - n_read)):
                    n_read += len(more)
                    position = raw.tell() if size or self._is_packed else 0
                    yield more.encode() if self.is_recoded else more, position

            pieces: Any = read()
            if self._is_packed and size > _BLOCK_BYTES and n_threads() > 1:
                pieces = _ahead(pieces, stack.enter_context(ThreadPoolExecutor(1)))
            for more, position in pieces:
                more = more if n_bytes or start else more.removeprefix(BYTE_ORDER_MARK)
                if b"\0" in more and not self.may_hold_nul:
                    self._refuse_nul(start + n_bytes + more.index(b"\0"))
                n_bytes += len(more)
                if self._is_packed:
                    limits.check_expansion(self.name, position, n_bytes, limits.FREE_TEXT_BYTES)
                self.share_read = position / size if size else 0.0
                yield more

    def _refuse_nul(self, at: int) -> None:
        """A crash or a broken download leaves zeros, which would join two rows into one."""
        raise InputError(
            f"{self.name} has a NUL byte after {at:,} bytes: it is damaged, or not UTF-8. Save "
            f"it as that{_OTHER_ENCODING}. A compressed file needs its suffix, such as .gz."
        )


class XmlFile(TextFile):
    """XML needs no line ends, and may declare an encoding that has NUL bytes."""

    may_hold_nul = True

    def block_end(self, block: bytes) -> int:
        return block.rfind(b">") + 1


class MemoryFile(TextFile):
    """The text that some part of a file was turned into."""

    def __init__(self, path: Path, name: str, text: bytes) -> None:
        super().__init__(path, "utf-8")
        self.name, self.is_recoded, self._text = name, True, text

    def _pieces(self, span: range | None) -> Iterator[bytes]:
        yield self._text


def _ahead(items: Iterator[Any], thread: ThreadPoolExecutor) -> Iterator[Any]:
    """Unpacking is half of the work of reading, so it has a thread of its own."""
    pending = deque(thread.submit(next, items, None) for _ in range(3))
    while item := pending.popleft().result():
        pending.append(thread.submit(next, items, None))
        yield item


def count(block: bytes, character: bytes) -> int:
    """``block.count``, several times faster and without the GIL."""
    if character not in block:
        return 0
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))
