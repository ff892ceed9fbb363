"""Products with blocks in bfloat16, and the changes of layout, against SciPy in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from grdpg_gpu.backends.blocks import BFLOAT16, assign, sum_type, widened
from grdpg_gpu.backends.protocol import BlockTerms
from tests.backends.test_operations import assert_close, place, ragged


def random_block(random, shape, dtype=BFLOAT16):
    block = np.empty(shape, dtype)
    assign(block, random.normal(size=shape))
    return block


def test_bfloat16_is_the_nearest_number_of_eight_bits():
    values = np.array([1, 1 + 2**-7, 1 + 2**-9, -1 - 3 * 2**-9, 2.0**100, 0, 255.9])
    block = np.empty(len(values), BFLOAT16)
    assign(block, values)
    assert_array_equal(widened(block), [1, 1 + 2**-7, 1, -1 - 2**-7, 2.0**100, 0, 256])


@pytest.mark.parametrize(
    ("given", "made", "width", "weighted", "offset_type", "transpose"),
    [
        (BFLOAT16, BFLOAT16, 32, True, np.int32, False),
        (BFLOAT16, BFLOAT16, 16, False, np.int64, True),
        (BFLOAT16, np.float32, 64, False, np.int32, False),
        (BFLOAT16, np.float64, 16, True, np.int32, False),
        (np.float32, np.float32, 32, True, np.int32, True),
        (np.float64, np.float64, 16, False, np.int32, False),
    ],
)
def test_product_with_every_term(backend, given, made, width, weighted, offset_type, transpose):
    matrix, random = ragged(weighted=weighted), np.random.default_rng(1)
    layout = backend.layout(place(backend, matrix, offset_type), symmetric=False)
    matrix = (matrix.T if transpose else matrix) / layout.unit
    n_out, n_in = matrix.shape
    out = backend.xp.empty((n_out, width), made)
    x = random_block(random, (n_in, width), given)
    factors = [
        random.normal(size=size).astype(sum_type(out)) for size in ((4, width), n_out, n_out)
    ]
    blocks = [random_block(random, (n_out, width)) for _ in range(3)]
    (a, b, c, d), scales, diagonal = (factor.astype(np.float64) for factor in factors)
    own, source, previous = map(widened, blocks)
    plain = matrix @ widened(x).astype(np.float64)
    fused = a * (scales[:, None] * plain + diagonal[:, None] * own) + b * own + c * source

    product = layout.block_product(width, transpose=transpose)
    terms = BlockTerms(*(backend.asarray(array.copy()) for array in factors + blocks))
    in_place = terms.previous if made == BFLOAT16 else out.copy()
    product(backend.asarray(x), out, BlockTerms())
    product(backend.asarray(x), in_place, terms)

    for actual, expected in ((out, plain), (in_place, fused + d * previous)):
        if made == BFLOAT16:
            assert_allclose(widened(backend.to_host(actual)), expected, rtol=2**-8, atol=1e-4)
        else:
            assert_close(backend, actual, expected, made)


@pytest.mark.large
def test_a_row_of_a_million_is_summed_accurately(backend):
    n = 1_000_000
    row = sp.csr_array((np.full(n, 1.1), np.arange(n), [0, n]), (1, n))
    x, out = np.empty((n, 16), BFLOAT16), backend.xp.empty((1, 16), np.float32)
    assign(x, np.full(x.shape, 0.1))
    product = backend.layout(place(backend, row), symmetric=False).block_product(16)
    product(backend.asarray(x), out, BlockTerms())
    assert_allclose(backend.to_host(out), 1.1 * n * float(widened(x)[0, 0]), rtol=5e-6)


@pytest.mark.parametrize(
    ("dtype", "n", "width", "scaled"), [(np.float32, 1100, 32, True), (np.float64, 3, 16, False)]
)
def test_vectors_become_a_block_and_are_added_back(backend, dtype, n, width, scaled):
    random = np.random.default_rng(2)
    vectors, scales = (random.normal(size=size).astype(dtype) for size in ((width, n), width))
    factors = 10 ** random.uniform(-6, 6, n).astype(dtype) if scaled else np.ones(n, dtype)
    on_backend = backend.asarray(factors) if scaled else None
    expected, block = np.empty((n, width), BFLOAT16), backend.xp.empty((n, width), BFLOAT16)
    assign(expected, (vectors * factors).T)

    backend.round_to_block(backend.asarray(vectors), on_backend, block)
    assert_array_equal(backend.to_host(block), expected)

    for added in (block, backend.asarray(widened(expected), dtype)):
        total = backend.asarray(vectors.copy())
        backend.add_block(added, on_backend, backend.asarray(scales), total)
        assert_close(
            backend, total, vectors + scales[:, None] * widened(expected).T / factors, dtype
        )
