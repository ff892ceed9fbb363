import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from grdpg_gpu.detection.scoring.edge_counts import CountModel


def test_planted_weights_and_shape_are_recovered():
    random = np.random.default_rng(0)
    features = np.vstack([np.ones(5000), random.normal(2, 1, (2, 5000))])
    means = np.exp([0.5, 0.7, -0.4] @ features)
    model = CountModel.fit(features, random.negative_binomial(2, 2 / (2 + means)).astype(float))
    assert_allclose(model.weights, [0.5, 0.7, -0.4], atol=0.06)
    assert np.median(model.shapes) == pytest.approx(2, rel=0.15)


def test_p_values_are_mid_p_values_until_a_power_law_takes_over():
    counts, law = np.array([0.0, 1, 3, 6, 900, 9000]), stats.nbinom(2, 2 / (2 + 3))
    log_p = CountModel(np.zeros(1), (2.0,)).log_p(counts, np.full(6, 3.0))
    assert_allclose(np.exp(log_p[:4]), (law.sf(counts) + law.pmf(counts) / 2)[:4])
    assert log_p[4] - log_p[5] == pytest.approx(3 * np.log(10), abs=0.01)


def test_a_scanner_hardly_moves_the_matching_scale():
    counts = np.append(np.random.default_rng(0).poisson(3, 500), 90_000)
    scale = CountModel(np.zeros(1), (20.0,)).matching_scale(counts, np.ones(501), 1.0)
    assert scale == pytest.approx(3, rel=0.1)
