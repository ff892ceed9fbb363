import numpy as np
import pytest

import grdpg_gpu as gg
from tests.detection.logs import DAY, at, busiest_pair, days, events_of, scan


def test_each_day_is_scored_on_those_before_it_and_beside_the_rule(backend):
    attacks = scan(8, 300), (*busiest_pair(), at(9, 9000))
    options = {"model": "popularity", "backend": backend}
    found = gg.backtest(days(0, 10, *attacks), truth=events_of(*attacks), top=1, **options)
    table = found.to_frame()
    assert table.start.tolist() == [day * DAY for day in range(5, 10)]
    assert table.attackers.tolist() == table.hits.tolist() == [0, 0, 0, 1, 1]
    assert table.rule_hits.tolist() == [0, 0, 0, 1, 0]
    assert found.average_precision() == 1 > found.average_precision(by_rule=True)

    last = gg.Detector(**options).fit(days(0, 9, attacks[0])).score(days(9, 10, attacks[1]))
    np.testing.assert_allclose(
        found.log_p_values[-len(last.sources) :], last.log_p_values, atol=0.02
    )
    past = days(0, 8).to_graph(backend="cpu")
    n_partners = past.to_scipy()[[past.nodes.tolist().index("C5")]].nnz
    assert found.rule.max() == pytest.approx(300 / (1 + n_partners), abs=0.3)


def test_sources_tied_at_the_cut_share_its_places():
    scores = np.array([-9.0, -1, -1, -1, 0, -5, -5])
    truth = np.array([1, 1, 0, 0, 1, 1, 0], bool)
    found = gg.Backtest(
        np.repeat([0, 1], [5, 2]), np.arange(7), scores, scores, truth, 0.01, 2, False, "cpu"
    )
    assert found.hits().tolist() == pytest.approx([1 + 1 / 3, 1])
    assert (found.alerts_per_period(0.01), found.false_alarm_rate) == (1.5, 1 / 3)


def test_a_log_with_nothing_to_learn_from_is_refused():
    with pytest.raises(gg.InputError, match="whole period"):
        gg.backtest(days(0, 1), period="1d")
