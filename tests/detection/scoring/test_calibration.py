import numpy as np
import pytest
from scipy import stats

from grdpg_gpu.detection.scoring.calibration import Calibration, holds_up, within_source_correlation


def overconfident(seed, count=5000):
    """The logarithms of uniform p-values, cubed."""
    return 3 * np.log(np.random.default_rng(seed).random(count))


@pytest.mark.parametrize("level", [0.1, 0.01, 0.001])
def test_calibrated_p_values_are_rates_of_false_alarm(level):
    log_p = Calibration.fit(overconfident(0))(overconfident(1, 200_000))
    assert np.mean(log_p < np.log(level)) == pytest.approx(level, rel=0.4)


def test_a_few_attacks_among_the_held_out_do_not_hide_the_next():
    held_out = np.append(overconfident(0), np.full(10, -500.0))
    assert Calibration.fit(held_out)(np.array([-100.0])) < np.log(1e-10)


def test_a_check_needs_enough_later_values_that_are_like_the_earlier():
    assert holds_up(overconfident(0), overconfident(1))
    assert not holds_up(overconfident(0), 2 * overconfident(1))
    assert not holds_up(overconfident(0), overconfident(1, 50))


@pytest.mark.parametrize("truth", [0, 0.3])
def test_the_correlation_of_a_sources_edges_is_recovered(truth):
    random = np.random.default_rng(0)
    rows = np.sort(random.integers(2000, size=9000))
    z = truth**0.5 * random.normal(size=2000)[rows] + (1 - truth) ** 0.5 * random.normal(size=9000)
    assert within_source_correlation(stats.norm.logcdf(z), rows) == pytest.approx(truth, abs=0.03)
