import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.models import enterprise


def rows(log):
    return tuple(map(np.concatenate, zip(*log.batches(), strict=True)))


@pytest.mark.parametrize("n_events", [3000, 40_001])
def test_the_log_has_the_sizes_that_were_asked_for(monkeypatch, n_events):
    monkeypatch.setattr(enterprise, "_BATCH", 7000)
    times, sources, targets = rows(gg.sample_enterprise(300, 200, n_pairs=3000, n_events=n_events))
    assert (len(times), len(set(sources)), len(set(targets))) == (n_events, 300, 200)
    assert len(set(zip(sources, targets, strict=True))) == 3000
    assert (np.diff(times) >= 0).all() and times[-1] < 30 * 86400


def test_work_follows_the_day_and_the_department():
    log = gg.sample_enterprise(500, 400)
    times, sources, targets = rows(log)
    by_hour = np.bincount(times // 3600 % 24)
    assert by_hour[13] > 5 * by_hour[2]
    homes, places = log.departments[sources], log.departments[targets]
    assert np.mean(homes == places) > 0.6 and np.mean(places == -1) > 0.1


def test_intruders_reach_other_departments_only_after_the_split():
    log = gg.sample_enterprise(500, 400, n_intruders=3, reach=5)
    times, sources, targets = rows(log)
    assert len(log.intruders) == 3 and len(log.attacks[0]) == 15
    for time, source, target in zip(*log.attacks, strict=True):
        assert times[(sources == source) & (targets == target)].tolist() == [time]
        assert time >= log.split and log.departments[target] not in (-1, log.departments[source])


def test_one_seed_gives_one_log():
    a, b, c = (rows(gg.sample_enterprise(100, 100, random_state=seed)) for seed in (1, 1, 2))
    assert np.array_equal(a, b) and not np.array_equal(a, c)


@pytest.mark.parametrize(
    "sizes", [{"n_pairs": 10**9}, {"n_events": 5}, {"n_departments": 900}, {"days": 1}]
)
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(gg.InputError, match="is from"):
        gg.sample_enterprise(**sizes)
