import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import grdpg_gpu as gg

SEEDS = st.integers(0, 2**32)
SIGNS = st.lists(st.sampled_from([1, -1]), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("blocks", "signature"),
    [
        ([[0.2, 0.6], [0.6, 0.3]], (1, 1)),
        ([[0.6, 0.9, 0.9], [0.9, 0.6, 0.9], [0.9, 0.9, 0.3]], (1, 2)),
        (np.outer([0.1, 0.3, 0.7], [0.1, 0.3, 0.7]), (1, 0)),
        (np.zeros((2, 2)), (0, 0)),
    ],
)
def test_vertices_give_back_the_block_matrix(blocks, signature):
    found = gg.block_vertices(blocks)
    assert found.signature == signature
    assert_allclose(found.positions * found.signs @ found.positions.T, blocks, atol=1e-12)


@given(SIGNS, SEEDS)
def test_canonical_positions_are_the_scaled_eigenvectors(signs, seed):
    x = np.random.default_rng(seed).normal(size=(30, len(signs)))
    values, vectors = np.linalg.eigh(x * signs @ x.T)
    kept = np.argsort(-abs(values))[: len(signs)]
    moved = x @ gg.random_transformation(signs, stretch=2, random_state=seed)
    found = gg.canonical_positions(moved, signs)
    assert_allclose(found.eigenvalues, values[kept], rtol=1e-8)
    assert_allclose(abs(found.positions), abs(vectors * np.sqrt(abs(values)))[:, kept], atol=1e-7)


def test_dimensions_that_cancel_are_dropped(backend):
    a, b = np.random.default_rng(0).normal(size=(2, 20))
    found = gg.canonical_positions(backend.asarray(np.column_stack([a, b, b])), [1, 1, -1])
    assert found.signature == (1, 0)
    assert_allclose(abs(backend.to_host(found.positions)[:, 0]), abs(a))


@given(st.integers(1, 5), SEEDS)
def test_a_biaffine_kernel_is_reproduced(dimension, seed):
    random = np.random.default_rng(seed)
    form = random.normal(size=(dimension + 1,) * 2)
    form += form.T

    def kernel(x, y):
        x, y = (np.insert(side, 0, 1, axis=-1) for side in (x, y))
        return (x @ form * y).sum(axis=-1)

    found = gg.canonical_kernel(kernel, random.normal(size=(20, dimension)))
    x, y = random.normal(size=(2, 50, dimension))
    values = np.linalg.eigvalsh(form)
    assert found.signature == ((values > 0).sum(), (values < 0).sum())
    assert_allclose((found(x) * found.signs * found(y)).sum(axis=1), kernel(x, y), atol=1e-9)


def test_a_simplex_needs_only_its_corners():
    blocks = np.array([[0.6, 0.9, 0.9], [0.9, 0.6, 0.9], [0.9, 0.9, 0.3]])
    found = gg.canonical_kernel(lambda x, y: (x @ blocks * y).sum(axis=-1), np.eye(3))
    assert found.signature == (1, 2)
    assert_allclose(found(np.eye(3)) * found.signs @ found(np.eye(3)).T, blocks)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, y: expit(1 - np.linalg.norm(x - y, axis=-1)), "does not reproduce mixtures"),
        (lambda x, y: (x * y).sum(axis=-1) ** 2, "does not reproduce mixtures"),
        (lambda x, y: x[:, 0], "symmetric"),
    ],
)
def test_other_kernels_are_refused(kernel, message):
    with pytest.raises(gg.InputError, match=message):
        gg.canonical_kernel(kernel, np.eye(3))
