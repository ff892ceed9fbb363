"""Products with a wide block of vectors in bfloat16, and their reference on any array namespace.

A *block* is ``(n, width)``, node by node, so that one scattered read fetches a node's values. Its
width is 16 or a multiple of 32. NumPy has no bfloat16, so one is held as the ``uint16`` that is the
upper half of a float32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from grdpg_gpu.backends.assembly import transposed
from grdpg_gpu.backends.protocol import Array, Backend, BlockTerms, Layout, Sparse

BFLOAT16 = np.dtype(np.uint16)
PASS_BYTES = 64
"""A pass over a matrix reads up to this much for each entry. A wider product counts as several."""


def count_passes(width: int, itemsize: int) -> int:
    return -(-width * itemsize // PASS_BYTES)


def sum_type(out: Array) -> np.dtype:
    """The type in which a product into ``out`` is summed."""
    return np.dtype(np.float32) if out.dtype == BFLOAT16 else out.dtype


def widened(block: Array) -> Array:
    """A block's values as real numbers."""
    return (block.astype(np.uint32) << 16).view(np.float32) if block.dtype == BFLOAT16 else block


def assign(out: Array, values: Array) -> None:
    """Store real values in a block. In bfloat16 they round to nearest, with ties away from 0."""
    if out.dtype == BFLOAT16:
        values = (values.astype(np.float32, order="C").view(np.uint32) + 0x8000) >> 16
    out[...] = values


def finish_product(product: Array, out: Array, terms: BlockTerms) -> None:
    """Set ``out`` from ``A x``, where the terms cannot be fused into the product."""
    if terms.scales is not None:
        product = product * terms.scales[:, None]
    if terms.diagonal is not None:
        product = product + terms.diagonal[:, None] * widened(terms.own)
    if terms.coefficients is not None:
        product = product * terms.coefficients[0]
        for row, block in enumerate((terms.own, terms.source, terms.previous), 1):
            if block is not None:
                product += terms.coefficients[row] * widened(block)
    assign(out, product)


class ScaledRows:
    """``matrix / unit`` in compressed rows, whose values are kept in each type that is used."""

    def __init__(self, matrix: Sparse, unit: float) -> None:
        self.matrix, self._unit = matrix, unit
        self._values: dict[np.dtype[Any], Array] = {}

    def values_as(self, dtype: np.dtype) -> Array | None:
        values = self.matrix.values
        if values is not None and dtype not in self._values:
            scaled = values if self._unit == 1 else values / self._unit
            self._values[dtype] = scaled.astype(dtype, copy=False)
        return self._values.get(dtype)


class RowLayout[Rows](Layout):
    """Keeps the compressed rows of a matrix and of its transpose, each arranged on first use."""

    arrange: Callable[[Sparse, float], Rows]

    def __init__(
        self, backend: Backend, matrix: Sparse, *, symmetric: bool, largest: float | None = None
    ) -> None:
        super().__init__(matrix, largest)
        self._backend, self._matrix, self._symmetric = backend, matrix, symmetric
        self._arranged: dict[bool, Rows] = {}

    def rows(self, transpose: bool) -> Rows:
        if (transpose := transpose and not self._symmetric) not in self._arranged:
            matrix = transposed(self._backend, self._matrix) if transpose else self._matrix
            self._arranged[transpose] = self.arrange(matrix, self.unit)
        return self._arranged[transpose]
