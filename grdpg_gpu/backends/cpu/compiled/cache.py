"""Numba's cache of compiled kernels, made safe beside other processes and quick to start."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from grdpg_gpu import __version__


class KernelCache(FunctionCache):
    _impl: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, and not those that it draws on.
        stamp = self._impl.locator.get_source_stamp(), __version__
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Compiled code needs only the runtime. Numba would import all that compiling takes."""
        rtsys.initialize(target_context)
        with suppress(Exception):  # A damaged file fails in many ways, and is compiled again.
            return self._load_overload(sig, target_context)
        return None


class _Files(IndexDataCacheFile):
    """Numba numbers a kernel's files, and lists each before it is written.

    Two processes could then give one number to two signatures, and a full disk would fail the call
    and leave an earlier release's code listed.
    """

    _index_name: str

    def save(self, key: Any, data: Any) -> None:
        name = f"{self._index_name}.{sha256(repr(key).encode()).hexdigest()[:16]}.nbc"
        with suppress(OSError):
            self._save_data(name, data)
            self._save_index(self._load_index() | {key: name})

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):  # A damaged index lists nothing, and the next one replaces it.
            return super()._load_index()  # type: ignore[misc]
        return {}
