import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.geometry.group import indefinite_procrustes

SEEDS = st.integers(0, 2**32)
SIGNS = st.lists(st.sampled_from([1, -1]), min_size=1, max_size=6).map(np.array)


@given(SIGNS, SEEDS)
def test_random_elements_keep_the_form(signs, seed):
    element = gg.random_transformation(signs, stretch=2, random_state=seed)
    longest = np.linalg.norm(element, 2)
    assert_allclose(element * signs @ element.T, np.diag(signs), atol=1e-12)
    assert longest <= np.exp(2)
    assert (longest > 1 + 1e-9) == (len(set(signs)) == 2)


@given(SIGNS, SEEDS)
def test_alignment_undoes_a_transformation_and_a_shuffle_of_columns(signs, seed):
    random = np.random.default_rng(seed)
    x, order = random.normal(size=(40, len(signs))), random.permutation(len(signs))
    element = gg.random_transformation(signs, stretch=2, random_state=seed)[:, order]
    found = indefinite_procrustes(get_backend("cpu"), x, signs, x @ element, signs[order])
    assert_allclose(found, element, atol=1e-8)


def test_the_largest_error_is_of_one_row(backend):
    estimate = backend.asarray(np.array([[3.0, 4], [4, 0]]))
    assert gg.two_to_infinity(estimate, np.zeros((2, 2))) == pytest.approx(5)


@pytest.mark.parametrize("signs", [(1, 2), [], [1, 0]])
def test_signs_are_ones(signs):
    with pytest.raises(gg.InputError, match="signs"):
        gg.random_transformation(signs)
