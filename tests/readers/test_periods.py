"""Times are read in one unit and spelling, and options in the log's own terms."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.graph import accumulator
from grdpg_gpu.graph.events import Outcome
from grdpg_gpu.readers.inputs import as_log

START = datetime(2024, 1, 1, 9, 30, tzinfo=UTC)
DAYS = [START + timedelta(days=day) for day in range(90)]


@pytest.fixture
def log(tmp_path):
    """One event a day, the last 30 in March."""

    def log(heading, spelling):
        spell = spelling if callable(spelling) else lambda moment: moment.strftime(spelling)
        rows = (f"{spell(day)},h{i},h{i + 1}\n" for i, day in enumerate(DAYS))
        (path := tmp_path / "log.csv").write_text(f"{heading},source,target\n{''.join(rows)}")
        return path

    return log


def unix(ticks):
    return lambda moment: int(moment.timestamp() * ticks)


@pytest.mark.parametrize(
    ("heading", "spelling", "format", "march"),
    [
        ("date", "%Y%m%d", "%Y%m%d", "20240301"),
        ("time", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S", "2024-03-01"),
        ("date", "%y%m%d", "%y%m%d", "240301"),
        ("date", "%y/%m/%d", "%y/%m/%d", "24/03/01"),
        ("date,time", "%Y-%m-%d,%H", "%Y-%m-%d %H", "2024-03-01"),
        ("time", "day %j of %y", "day %j of %y", "day 061 of 24"),
        ("time", unix(1000), "ms", 1709251200000),
        ("date", lambda moment: moment.timestamp() / 86400 + 25569, "excel", 45352),
        ("time", lambda moment: moment.timestamp() / 86400 + 25569, "excel", "1 March 2024"),
    ],
)
def test_a_time_with_two_readings_needs_its_format(log, heading, spelling, format, march):
    path = log(heading, spelling)
    if heading != "date,time":
        with pytest.raises(gg.InputError, match="--time-format"):
            gg.read_events(path, window="1w")
    events = gg.read_events(path, time_format=format, window="1w", since=march)
    assert events.n_events == 30
    assert events.span[0] == pytest.approx(DAYS[60].timestamp(), abs=36_000)


@pytest.mark.parametrize(
    ("heading", "spelling", "march"),
    [
        ("date,time", "%Y-%m-%d,%H:%M:%S", "2024-03-01"),
        ("date,time", "%Y-%m-%d,%H%M", "2024-03-01"),
        ("time", "%m/%d/%Y-%H:%M", "03/01/2024"),
        ("time", "%d/%m/%Y %H:%M", "01/03/2024"),
        ("created_at", "%Y-%m-%d %H:%M", 1709251200),
        ("time", unix(1), "2024-03-01"),
    ],
)
def test_a_time_with_one_reading_is_cut_in_its_own_terms(log, heading, spelling, march):
    path = log(heading, spelling)
    assert gg.read_events(path, since=march).span == (DAYS[60].timestamp(), DAYS[-1].timestamp())
    assert gg.read_graph(path, until=march).n_edges == 60
    assert gg.read_events(gg.read_events(path), since=march).n_events == 30


@pytest.mark.parametrize(
    ("ticks", "options"),
    [(1, {"since": 20240301}), (1000, {"since": 1709251200}), (1, {"until": 1709251200000})],
)
def test_a_cut_in_another_unit_is_refused(log, ticks, options):
    with pytest.raises(gg.InputError, match="does not fit a log that runs from 17"):
        gg.read_events(log("time", unix(ticks)), **options)


def test_a_cut_outside_the_log_says_so(log):
    events = gg.read_events(log("time", unix(1)), since="2023-06-01")
    assert events.n_events == 90 and "--since 2023-06-01 falls outside" in events.notes[0]


@pytest.mark.parametrize(
    ("heading", "spelling"), [("sent", "%Y-%m-%d"), ("x", unix(1)), ("day", "%j")]
)
def test_a_split_is_not_random_while_there_may_be_times(log, heading, spelling):
    path = log(heading, spelling)
    with pytest.raises(gg.InputError, match=r"--time.*--untimed"):
        as_log(path, split="70%")
    assert as_log(path, split="70%", time=heading).n_events == 90
    assert isinstance(as_log(path, split="70%", time=False), gg.Graph)


@pytest.fixture(params=[0, 10**9], ids=["long", "short"])
def any_length(request, monkeypatch):
    monkeypatch.setattr(accumulator, "COMPILED_FROM", request.param)
    monkeypatch.setattr("grdpg_gpu.readers.files._BLOCK_BYTES", 200)


def test_a_share_splits_the_time_and_not_the_pairs(tmp_path, any_length):
    (path := tmp_path / "log.csv").write_text(
        "time,u,v\n" + "".join(f"{t},a,b\n" for t in range(101))
    )
    events = gg.read_events(path, split="70%")
    assert events.split == pytest.approx(70)
    assert events.between(until=events.split).n_events == 70


def test_outcomes_and_labels_are_kept_apart(tmp_path, any_length):
    rows = ["LogOn,Fail", "LogOn,Success", "LogOff,Success", "LogOn,Fail"]
    text = "".join(
        f"{t},U{t // 3}@D,U@D,C1,C{1 + (t < 4)},?,Network,{x}\n" for t, x in enumerate(rows * 2)
    )
    (path := tmp_path / "auth.txt").write_text(text)

    def counts(events, column):
        return sorted(zip(column.tolist(), events.records.counts.tolist(), strict=True))

    events = gg.read_events(path, format="lanl-auth")
    assert counts(events, events.outcomes) == [
        (Outcome.SUCCESS, 1),
        (Outcome.FAILURE, 2),
        (Outcome.LOGOFF, 1),
    ]
    assert events.select(events.outcomes == Outcome.SUCCESS).span == (1, 1)
    events = gg.read_events(path, format="lanl-auth", outcome=False, label="source-user")
    assert events.outcomes is None and counts(events, events.labels) == [("U0@D", 3), ("U1@D", 1)]
    with pytest.raises(gg.InputError, match="line 1: the outcome 'network'"):
        gg.read_events(path, format="lanl-auth", outcome="logon")


def test_a_column_of_outcomes_is_found_by_what_it_holds(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "time,u,v,status,action\n1,a,b,200,ACCEPT\n2,a,c,404,REJECT\n"
    )
    assert np.array_equal(gg.read_events(path).outcomes, [Outcome.SUCCESS, Outcome.FAILURE])
