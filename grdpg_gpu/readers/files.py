"""From paths to blocks of whole lines of UTF-8."""

import importlib
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from grdpg_gpu.errors import InputError

STANDARD_INPUT = Path("-")
MAX_LINE_BYTES = 16 << 20
# Real edge lists expand 3 to 30 times.
MAX_EXPANSION = 200
_FREE_EXPANSION_BYTES = 32 << 20
_BLOCK_BYTES = 2 << 20

STANDARD_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4"}
COMPRESSED = {".zip", *STANDARD_CODECS, *_ARROW_CODECS}


def list_files(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files that these paths stand for. A folder stands for its parts, in order of name."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        with refusing_damage(path):
            if path != STANDARD_INPUT and path.is_dir():
                found = sorted(part for part in path.rglob("*") if _is_part(part, path))
                if not found:
                    raise InputError(f"The folder {path} has no files to read.")
                files += found
            else:
                size_bytes(path)
                files.append(path)
    if not files:
        raise InputError("No file was given.")
    return files


def _is_part(path: Path, folder: Path) -> bool:
    """Spark and its kin keep markers and checksums under names that start with _ or a dot."""
    return path.is_file() and not any(n[0] in "._" for n in path.relative_to(folder).parts)


def describe(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def size_bytes(path: Path) -> int:
    """The size on disk, or 0 for a pipe."""
    return 0 if path == STANDARD_INPUT else path.stat().st_size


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
            f"{describe(path)} is not {getattr(error, 'encoding', 'readable')} text. "
            "Give its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or f"it is truncated or corrupt ({error})"
        raise InputError(f"Cannot read {describe(path)}: {reason}.") from None


class TextFile:
    """A file, perhaps compressed, as blocks that each end at the end of a row."""

    def __init__(self, path: Path, encoding: str) -> None:
        try:
            self._recoded = "é".encode(encoding) != "é".encode()
        except UnicodeError:
            self._recoded = True
        except LookupError:
            raise InputError(f"There is no text encoding named {encoding!r}.") from None
        self.path, self.name, self._encoding = path, describe(path), encoding
        self.share_read = 0.0

    @property
    def is_plain(self) -> bool:
        """Whether the bytes on disk are the text itself."""
        return not self._recoded and self.path.suffix.lower() not in COMPRESSED

    def blocks(self, span: range | None = None) -> Iterator[bytes]:
        """``span`` keeps to those bytes of a plain file."""
        rest, n_bytes, n_read = b"", 0, 0
        with refusing_damage(self.path), ExitStack() as stack:
            size = size_bytes(self.path)
            piped = self.path == STANDARD_INPUT
            raw = sys.stdin.buffer if piped else stack.enter_context(self.path.open("rb"))
            stream: Any = self._decompressed(raw, stack)
            if self._recoded:
                stream = io.TextIOWrapper(stream, self._encoding, newline="")
                stack.callback(stream.detach)
            start, stop = (0, sys.maxsize) if span is None else (raw.seek(span.start), span.stop)
            while more := stream.read(min(_BLOCK_BYTES, stop - start - n_read)):
                n_read += len(more)
                more = more.encode() if self._recoded else more
                more = more if n_bytes or start else more.removeprefix(b"\xef\xbb\xbf")
                n_bytes += len(more)
                self._check_sizes(len(rest), n_bytes, size)
                self.share_read = raw.tell() / size if size else 0.0
                if b'"' in rest or b'"' in more:
                    rest, more = b"", rest + more
                if end := _last_row_end(more):
                    yield b"".join([rest, memoryview(more)[:end]])
                    rest = b""
                rest += more[end:]
        if rest:
            yield rest + b"\n"

    def _decompressed(self, raw: IO[bytes], stack: ExitStack) -> IO[bytes]:
        suffix = self.path.suffix.lower()
        if suffix in STANDARD_CODECS:
            return stack.enter_context(importlib.import_module(STANDARD_CODECS[suffix]).open(raw))
        if suffix in _ARROW_CODECS:
            return stack.enter_context(pa.CompressedInputStream(raw, _ARROW_CODECS[suffix]))
        if suffix != ".zip":
            return raw
        try:
            archive = stack.enter_context(zipfile.ZipFile(raw))
            names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(names) == 1:
                return stack.enter_context(archive.open(names[0]))
        except RuntimeError as error:
            raise InputError(f"Cannot read {self.name}: {error}. Unpack it first.") from None
        raise InputError(f"{self.name} holds {len(names)} files. Unpack the one with the edges.")

    def _check_sizes(self, line_bytes: int, n_bytes: int, size: int) -> None:
        if line_bytes > MAX_LINE_BYTES:
            raise InputError(
                f"{self.name} has a line of over {MAX_LINE_BYTES >> 20} MiB. "
                "An edge table has one edge on each line."
            )
        if size and n_bytes > _FREE_EXPANSION_BYTES + MAX_EXPANSION * self.share_read * size:
            raise InputError(
                f"{self.name} expands to over {MAX_EXPANSION} times its size. "
                "If that is as it should be, decompress it first."
            )


def count(block: bytes, character: bytes) -> int:
    """``block.count``, several times faster and without the GIL."""
    if character not in block:
        return 0
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _last_row_end(block: bytes) -> int:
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
