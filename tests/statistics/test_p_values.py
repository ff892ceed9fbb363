from fractions import Fraction
from math import comb, factorial, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from grdpg_gpu import InputError
from grdpg_gpu.statistics.p_values import BOUNDS, COMBINERS, combine, mid_p_bound


@pytest.mark.parametrize("method", ["fisher", "pearson", "george", "stouffer", "tippett"])
@given(p=st.lists(st.floats(1e-6, 0.999), min_size=1, max_size=12))
def test_combiners_agree_with_scipy(method, p):
    expected = stats.combine_pvalues(p, method.replace("george", "mudholkar_george")).pvalue
    assert combine(np.log(p), method) == pytest.approx(np.log(expected), rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("k", "s"), [(3, 0.5), (10, 4.5), (150, 20), (300, 2.5), (300, 140), (300, 150), (300, 160)]
)
def test_edgington_is_the_irwin_hall_distribution(k, s):
    exact = sum((-1) ** j * comb(k, j) * (Fraction(s) - j) ** k for j in range(int(s) + 1))
    expected = log(exact.numerator) - log(exact.denominator * factorial(k))
    assert combine(np.full(k, log(s / k)), "edgington") == pytest.approx(
        expected, abs=1e-8 if k < 200 else 1e-3
    )


@pytest.mark.parametrize("method", COMBINERS)
def test_null_groups_are_rejected_at_the_nominal_rate(method):
    random = np.random.default_rng(0)
    groups = random.permutation(np.arange(20_000).repeat(np.tile([2, 10], 10_000)))
    combined = combine(np.log(random.random(len(groups))), method, groups, 20_001)
    assert 0.008 < np.mean(combined < log(0.01)) < 0.0125 and combined[-1] == 0


@pytest.mark.parametrize("method", COMBINERS)
@pytest.mark.parametrize("k", [1, 10, 400])
def test_far_tails_stay_finite_and_in_order(method, k):
    combined = [combine(np.full(k, x), method) for x in -np.geomspace(1, 1e5, 60)]
    assert np.isfinite(combined).all() and (np.diff(combined) < 0).all()
    assert -1e-6 < combine(np.zeros(k), method) <= 0


def test_far_tails_match_their_closed_forms():
    assert combine(np.full(10, -200.0)) == pytest.approx(-1944.389, abs=1e-3)
    assert combine([-5000, -1], "tippett") == pytest.approx(log(2) - 5000)
    for method in ("pearson", "edgington"):
        assert combine([-1000, -1000], method) == pytest.approx(log(2) - 2000)


@pytest.mark.parametrize("method", BOUNDS)
@pytest.mark.parametrize("chance", [0.02, 0.3, 0.5])
def test_mid_p_bounds_hold_for_two_point_nulls(method, chance):
    k, n_low = 20, np.arange(21)
    mid_p = np.where(np.arange(k) < n_low[:, None], chance / 2, (1 + chance) / 2)
    bounds = np.array([mid_p_bound(np.log(row), method) for row in mid_p])
    exact = [stats.binom.pmf(n_low, k, chance)[bounds <= bound].sum() for bound in bounds]
    assert (np.log(exact) <= bounds + 1e-12).all()
    assert bounds[-1] < 0


def test_bad_arguments_are_refused():
    for arguments in [([0.5],), ([np.nan],), ([-1], "mean")]:
        with pytest.raises(InputError):
            combine(*arguments)
