import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from tests.detection.logs import DAY, at, days, events_of, log_p_of, row_of, rows_of, scan


def remembered(detector):
    """The state's events, by period, source and target."""
    activity, found = detector.state.activity, {}
    for period in activity.periods:
        rows, columns, counts, *_ = map(activity.backend.to_host, activity.contacts_in(period))
        pairs = zip(
            activity.names[0][rows].tolist(), activity.names[1][columns].tolist(), strict=True
        )
        found |= {(period.number, *pair): n for pair, n in zip(pairs, counts, strict=True)}
    return found


def test_learning_day_by_day_is_learning_at_once(backend):
    options = {"model": "popularity", "backend": backend}
    whole, stepwise = gg.Detector(**options).fit(days(0, 9)), gg.Detector(**options).fit(days(0, 1))
    for day in range(1, 9):
        stepwise.update(days(day, day + 1))
    assert remembered(stepwise) == remembered(whole) and stepwise.n_events == days(0, 9).n_events
    expected = whole.score(days(9, 10))
    found = log_p_of(stepwise.score(days(9, 10)), expected.sources)
    assert_allclose(found, expected.log_p_values, atol=0.02)


@given(
    st.lists(
        st.tuples(*[st.integers(0, 3)] * 2, st.integers(0, 99)),
        max_size=20,
        unique_by=lambda row: row[2],
    ),
    st.integers(1, 4),
    st.sampled_from([{}, {"directed": False}, {"bipartite": True}]),
)
def test_batches_in_any_order_and_given_twice_are_counted_once(rows, n_batches, kind):
    rows = np.array([(0, 1, 100), *(row for row in rows if row[0] != row[1])])
    batches = [
        gg.Events.from_edges(*x.T, **kind) for x in np.array_split(rows, min(n_batches, len(rows)))
    ]
    detector = gg.Detector(period=10).fit(batches[0])
    for batch in batches[1:] + batches:
        assert np.isfinite(detector.score(batch).log_p_values).all()
        detector.update(batch)
    whole = gg.Detector(period=10).fit(gg.Events.from_edges(*rows.T, **kind))
    assert remembered(detector) == remembered(whole) and detector.n_events == len(rows)


def test_scoring_changes_nothing(tmp_path):
    detector = gg.Detector().fit(days(0, 9))
    detector.save(tmp_path / "before")
    first = detector.score(days(9, 10, scan(9, 300))).to_frame()
    detector.score(days(10, 12))
    detector.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert first.equals(
        pickle.loads(pickle.dumps(detector)).score(days(9, 10, scan(9, 300))).to_frame()
    )


def test_a_file_that_has_grown_adds_only_its_new_events():
    detector = gg.Detector().fit(days(0, 8.5)).update(days(0, 10))
    assert remembered(detector) == remembered(gg.Detector().fit(days(0, 10)))
    assert detector.notes == (
        f"Events left out because they were learned before: {days(0, 8.5).n_events:,}.",
    )


def test_old_pairs_and_hosts_are_forgotten():
    detector = gg.Detector(window="5d").fit(days(0, 5, ("old", "C201", at(1))))
    assert detector.score(events_of(("old", "C201", at(5)))).n_new_edges.tolist() == [0]
    detector.update(days(5, 8))
    assert remembered(detector) == remembered(gg.Detector(period="1d").fit(days(3, 8)))
    assert "old" not in detector.state.activity.names[0] and len(detector.state.digests) == 5
    assert detector.score(events_of(("old", "C201", at(8)))).is_new.tolist() == [True]


def test_late_events_join_their_own_day_or_are_counted_out():
    detector = gg.Detector(window="5d").fit(days(0, 9))
    detector.update(events_of(("late", "C201", [*at(1, 2), *at(6, 3)])))
    assert [key[0] for key in remembered(detector) if "late" in key] == [6]
    assert [note[-2] for note in detector.notes] == ["2", "3"] and "Late" in detector.notes[1]


def test_a_long_gap_erases_nothing_and_raises_no_alarm():
    sources, targets, times = rows_of()
    later = days(121, 122, rows=(sources, targets, times + 100 * DAY))
    detector = gg.Detector().fit(days(0, 21))
    assert_array_equal(
        detector.score(later).log_p_values, detector.score(days(21, 22)).log_p_values
    )
    assert "gap from 1814400" in detector.update(later).notes[0]
    assert detector.n_events == days(0, 22).n_events


def test_a_host_that_alerted_is_marked_the_next_time():
    detector = gg.Detector().fit(days(0, 9)).update(days(9, 10, scan(9, 300)))
    found = detector.score(days(10, 11, scan(10, 300), scan(10, 300, "C6")))
    assert [row_of(found, host).alerted_before for host in ("C5", "C6")] == [1, 0]
    assert row_of(found, "C5").explanation.endswith("it alerted before.")


def test_numbers_and_text_name_the_same_hosts():
    detector = gg.Detector().fit(gg.Events.from_edges([1, 2], [2, 3], [0, 1]))
    found = detector.score(gg.Events.from_edges(["1", "a"], ["2", "3"], [5, 6]))
    assert dict(zip(found.sources, found.n_new_edges, strict=True)) == {"1": 0, "a": 1}


def test_alerts_are_cut_by_a_threshold_and_a_budget():
    found = gg.Detector().fit(days(0, 9)).score(days(9, 10, scan(9, 300), scan(9, 200, "C6")))
    assert set(found.alerts(1e-5).sources) == {"C5", "C6"}
    assert len(found.alerts(None, 7).to_frame()) == 7 and found.alerts(budget=0).to_frame().empty
    assert set(found.alerts(budget=1).edges.sources) == {found.sources[0]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gg.Detector().score(days(0, 1)), "learned nothing"),
        (lambda: gg.Detector(model="dirichlet"), "anomalies"),
        (lambda: gg.Detector(window="1d"), "two periods"),
        (lambda: gg.Detector(period="soon"), "--period is a duration"),
        (lambda: gg.Detector().fit(days(0, 1)).update(events_of((["a"], "b", 17e11))), "seconds"),
        (
            lambda: (
                gg.Detector()
                .fit(days(0, 1))
                .score(gg.Events.from_edges([1], [2], [3], directed=False))
            ),
            "--directed",
        ),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(gg.InputError, match=message):
        call()
