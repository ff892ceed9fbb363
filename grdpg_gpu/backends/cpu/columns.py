"""A column that grows in the host's memory."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import GrowingColumn


class HostColumn(GrowingColumn):
    """Batches appended to one allocation: a list of them would be copied, and never given back."""

    def __init__(self, dtype: Any) -> None:
        self._bytes, self._dtype = bytearray(), np.dtype(dtype)

    def append(self, batch: np.ndarray) -> None:
        if batch.itemsize > self._dtype.itemsize:
            self._bytes, self._dtype = bytearray(self.take().astype(batch.dtype).data), batch.dtype
        self._bytes += np.ascontiguousarray(batch, self._dtype).data

    def take(self) -> np.ndarray:
        whole, self._bytes = self._bytes, bytearray()
        return np.frombuffer(whole, self._dtype)
