"""Each operation of each backend, against NumPy and SciPy in float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from grdpg_gpu.backends.assembly import assemble
from grdpg_gpu.backends.cpu.plain import PlainBackend
from grdpg_gpu.backends.protocol import ProductTerms, Sparse

DTYPES = [np.float32, np.float64]


def ragged(n_rows=301, n_columns=2603, weighted=True):
    """Empty rows at both ends, rows around each length where kernels change course, a full row."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 12, n_rows)
    lengths[[0, 1, 70, -1]] = 0
    lengths[[5, 6, 7, 8, 200]] = [256, 257, 1024, 1025, n_columns]
    columns = np.concatenate([np.sort(rng.choice(n_columns, k, replace=False)) for k in lengths])
    values = rng.normal(size=len(columns)) * 1e3 if weighted else np.ones(len(columns))
    return sp.csr_array((values, columns, np.append(0, lengths.cumsum())), (n_rows, n_columns))


def place(backend, matrix, offset_type=np.int32):
    values = None if (matrix.data == 1).all() else matrix.data
    offsets, columns = matrix.indptr.astype(offset_type), matrix.indices.astype(np.int32)
    return Sparse(offsets, columns, values, matrix.shape).converted(backend.asarray)


def assert_close(backend, actual, expected, dtype):
    atol = 30 * np.finfo(dtype).eps * abs(expected).max()
    assert_allclose(backend.to_host(actual), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("count", "weighted", "offset_type", "transpose"),
    [(1, False, np.int32, False), (2, True, np.int64, True), (3, True, np.int32, False),
     (8, False, np.int64, False), (19, True, np.int32, True)],
)  # fmt: skip
def test_product_with_every_fused_term(backend, dtype, count, weighted, offset_type, transpose):
    matrix, rng = ragged(weighted=weighted), np.random.default_rng(1)
    layout = backend.layout(place(backend, matrix, offset_type), symmetric=False)
    matrix = (matrix.T if transpose else matrix) / layout.unit
    n_out, n_in = matrix.shape
    shapes = [(count, n_in), n_out, n_in, (count, n_out), n_out, (count, n_out)]
    host = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    x, left, right, own, diagonal, z = host
    expected = 0.5 * (left * (matrix @ (x * right).T).T + diagonal * own) - 3 * own + 2 * z

    x, left, right, own, diagonal, z = (backend.asarray(array.copy()) for array in host)
    layout.multiply(
        x, z, ProductTerms(0.5, left, right, own, diagonal, -3, z, 2), transpose=transpose
    )
    assert_close(backend, z, expected, dtype)

    out = backend.xp.full((count, n_out), np.nan, dtype)
    layout.multiply(x, out, ProductTerms(), transpose=transpose)
    assert_close(backend, out, (matrix @ host[0].T).T, dtype)


@pytest.mark.large
@pytest.mark.parametrize("transpose", [False, True])
def test_product_of_a_large_matrix(backend, transpose):
    """On the CPU, its tiles are full enough to be cut into bands."""
    rng, shape = np.random.default_rng(3), (150_000, 140_000)
    ends = [rng.integers(n, size=3_000_000) for n in shape]
    matrix = sp.csr_array((np.ones(len(ends[0])), ends), shape)
    layout = backend.layout(place(backend, matrix), symmetric=False)
    matrix = matrix.T if transpose else matrix
    x = rng.normal(size=(3, matrix.shape[1])).astype(np.float32)
    out = backend.xp.empty((3, matrix.shape[0]), np.float32)
    layout.multiply(backend.asarray(x), out, ProductTerms(layout.unit), transpose=transpose)
    assert_close(backend, out, (matrix @ x.T).T, np.float32)


@pytest.mark.large
@pytest.mark.parametrize("transpose", [False, True])
def test_a_row_of_millions_is_summed_accurately(backend, transpose):
    n = 3_000_000
    row = sp.csr_array((np.ones(n), np.arange(n), [0, n]), (1, n))
    layout = backend.layout(place(backend, row.T.tocsr() if transpose else row), symmetric=False)
    out = backend.xp.empty((1, 1), np.float32)
    layout.multiply(
        backend.xp.full((1, n), 0.1, np.float32), out, ProductTerms(), transpose=transpose
    )
    assert_allclose(backend.to_host(out), 0.1 * n, rtol=2e-5)
    tenths = backend.xp.full((1, n), 0.1, np.float32)
    assert_allclose(backend.to_host(backend.inner(tenths, tenths)), 0.01 * n, rtol=5e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("p", "q", "n"),
    [(1, 1, 1), (3, 2, 37), (9, 5, 4500), (21, 16, 515), (70, 30, 300), (70, 41, 70), (80, 66, 99)],
)
def test_inner_products_and_combinations(backend, dtype, p, q, n):
    rng = np.random.default_rng(2)
    a, b = (rng.normal(size=(count, n)).astype(dtype) for count in (p, q))
    weights, exact = rng.normal(size=(p, q)), a.astype(np.float64)
    basis, block = backend.asarray(a.copy()), backend.asarray(b.copy())

    assert_close(backend, backend.inner(basis, block), exact @ b.T, dtype)
    backend.combine(backend.asarray(weights), basis, block, subtract=True)
    assert_close(backend, block, b - weights.T @ exact, dtype)
    backend.combine(weights, basis, basis[p - q :])
    assert_close(backend, basis, np.vstack([a[: p - q], weights.T @ exact]), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_vectors_become_scaled_points(backend, dtype):
    vectors = np.random.default_rng(0).normal(size=(11, 9001)).astype(dtype)
    scales = np.arange(11.0) - 3
    points = backend.as_points(backend.asarray(vectors), scales, np.dtype(np.float32))
    assert points.dtype == np.float32 and points.flags.c_contiguous
    assert_close(backend, points, vectors.T * scales, np.float32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_values_depend_on_the_global_row_alone(backend, dtype):
    whole, part = np.empty((3, 1000), dtype), backend.xp.empty((3, 301), dtype)
    PlainBackend().fill_random(whole, 2**63 + 5)
    backend.fill_random(part, 2**63 + 5, first_row=699)
    assert_array_equal(backend.to_host(part), whole[:, 699:])
    assert_allclose(np.cov(whole), np.eye(3) / 3, atol=0.04)


@pytest.mark.parametrize("offset_type", [np.int32, np.int64])
def test_random_entries_are_symmetric_on_request(backend, offset_type):
    half = ragged(weighted=False)[:, :301]
    matrix = (half + half.T).sorted_indices()
    for symmetric in (True, False):
        drawn = backend.entry_random(place(backend, matrix, offset_type), 7, symmetric=symmetric)
        plain = PlainBackend().entry_random(place(PlainBackend(), matrix), 7, symmetric=symmetric)
        assert_array_equal(backend.to_host(drawn), plain)
        dense = sp.csr_array((plain, matrix.indices, matrix.indptr)).toarray()
        assert (dense == dense.T).all() == symmetric


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("offset_type", [np.int32, np.int64])
def test_survey_counts_each_fault(backend, dtype, offset_type):
    matrix = ragged().astype(dtype)
    matrix.data[[3, 4, 5, 6]] = [0, np.nan, -np.inf, 1]
    matrix.indices[matrix.indptr[200] + np.arange(100, 2200)] = 99  # crosses every kind of batch
    matrix.indices[matrix.indptr[201] - 1] = 2603
    found = backend.matrix_statistics(place(backend, matrix, offset_type))
    assert (found.n_outside, found.n_unsorted, found.n_zero, found.n_not_finite) == (1, 2100, 1, 2)
    assert found.n_not_one == matrix.nnz - 1
    matrix.data[4] = 2
    plain = PlainBackend()
    assert backend.matrix_statistics(
        place(backend, matrix, offset_type)
    ) == plain.matrix_statistics(place(plain, matrix))


def test_survey_tells_asymmetric_values_from_an_asymmetric_pattern(backend):
    half = ragged()[:, :301]
    matrix = (half + half.T).sorted_indices()
    found = backend.matrix_statistics(place(backend, matrix))
    assert (found.pattern_imbalance, found.value_imbalance) == (0, 0)
    assert found.n_above == found.n_below == sp.triu(matrix, 1).nnz
    matrix.data[0] = np.nextafter(matrix.data[0], 0)
    found = backend.matrix_statistics(place(backend, matrix))
    assert found.value_imbalance and not found.pattern_imbalance
    assert backend.matrix_statistics(place(backend, half.sorted_indices())).pattern_imbalance


@pytest.mark.parametrize("dtype", [None, *DTYPES])
@pytest.mark.parametrize("mirror", [False, True])
def test_edges_assemble_in_many_ranges(backend, monkeypatch, dtype, mirror):
    monkeypatch.setattr("grdpg_gpu.backends.cpu.compiled.edges._RANGE_ENTRIES", 700)
    if backend.name == "cuda":
        monkeypatch.setattr("grdpg_gpu.backends.cuda.edges._SMALLEST_RANGE", 700)
    rng, n = np.random.default_rng(3), 1001
    rows, columns = (rng.random((2, 3001)) ** 4 * (n - 20) + 10).astype(np.int32)
    rows[:1100], columns[:1100] = 400, 500
    weights = rng.integers(1, 9, 3001).astype(dtype or float)
    expected = sp.coo_array((weights * (rows != columns), (rows, columns)), (n, n)).toarray()
    expected = expected + expected.T if mirror else expected
    expected = sp.csr_array(expected if dtype else expected > 0)

    built = assemble(
        backend, backend.asarray(rows), backend.asarray(columns),
        backend.asarray(weights) if dtype else None, (n, n), mirror=mirror, loops=False,
        symmetrize="sum",
    ).converted(backend.to_host)  # fmt: skip

    assert_array_equal(built.offsets, expected.indptr)
    assert_array_equal(built.columns, expected.indices)
    assert_array_equal(built.values, expected.data if dtype else None)


def test_run_sums_keep_small_runs_beside_large_ones(backend):
    values, offsets = np.array([1e30, 1e30, 1e-30, 3e-30, 5.0]), np.array([0, 2, 4, 5])
    sums = backend.run_sums(backend.asarray(values), backend.asarray(offsets))
    assert_allclose(backend.to_host(sums), [2e30, 4e-30, 5], rtol=1e-15)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [1, 19])
def test_pair_scores(backend, dtype, d):
    rng = np.random.default_rng(4)
    left, right = (rng.normal(size=(n, d)).astype(dtype) for n in (50, 70))
    rows, columns = rng.integers(50, size=333), rng.integers(70, size=333)
    scores = backend.pair_scores(*map(backend.asarray, (left, right, rows, columns)))
    assert_close(backend, scores, (left.astype(float) @ right.T)[rows, columns], np.float64)


def test_large_arrays_cross_and_return(backend):
    array = np.arange(5_000_006).reshape(-1, 2)[:, 1]
    assert_array_equal(backend.to_host(backend.asarray(array, np.int32)), array)
