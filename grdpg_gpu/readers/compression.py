"""Compressed files, as streams that give all their bytes or raise."""

import bz2
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa

from grdpg_gpu.errors import InputError

_ARROW_CODECS = {".gz": "gzip", ".zst": "zstd", ".lz4": "lz4"}
# Arrow has no xz, and stops at an empty bzip2 stream.
_DECOMPRESSORS = {".bz2": bz2.BZ2Decompressor, ".xz": lzma.LZMADecompressor}
SUFFIXES = {".zip", *_ARROW_CODECS, *_DECOMPRESSORS}
_PIECE_BYTES = 1 << 16

FAULTS: tuple[Any, ...] = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What reading a missing, truncated or corrupt file raises."""
if sys.version_info >= (3, 14):  # Earlier, zipfile refuses to open a Zstandard member.
    from compression.zstd import ZstdError

    FAULTS += (ZstdError,)


def unpacked(raw: IO[bytes], suffix: str, name: str, stack: ExitStack) -> Any:
    if suffix in _ARROW_CODECS:
        return stack.enter_context(pa.CompressedInputStream(raw, _ARROW_CODECS[suffix]))
    if suffix in _DECOMPRESSORS:
        return io.BufferedReader(_Streams(raw, _DECOMPRESSORS[suffix]))
    try:
        archive = stack.enter_context(zipfile.ZipFile(raw))
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) == 1:
            return stack.enter_context(archive.open(names[0]))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {error}. Unpack it first.") from None
    raise InputError(f"{name} holds {len(names)} files. Unpack the one with the edges.")


class _Streams(io.RawIOBase):
    """``bz2.open`` and ``lzma.open`` take a damaged later stream for the end of the file."""

    def __init__(self, raw: IO[bytes], start: Callable[[], Any]) -> None:
        self._raw, self._start, self._stream = raw, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        found = b""
        while not found:
            piece = b""
            if self._stream.eof:
                piece = self._stream.unused_data
                while not (piece := piece.lstrip(b"\0")):  # Zeros may pad a stream.
                    if not (piece := self._raw.read(_PIECE_BYTES)):
                        return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (piece := self._raw.read(_PIECE_BYTES)):
                raise EOFError("it ends inside a compressed stream")
            found = self._stream.decompress(piece, len(out))
        out[: len(found)] = found
        return len(found)


class CountedPipe(io.RawIOBase):
    """Gives a pipe the ``tell`` by which expansion is measured."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._n_bytes = pipe, 0

    def readable(self) -> bool:
        return True

    def readinto(self, out: Any) -> int:
        self._n_bytes += (n_bytes := self._pipe.readinto(out))
        return n_bytes

    def tell(self) -> int:
        return self._n_bytes
