import itertools
import json
import signal
from pathlib import Path

import pytest

import grdpg_gpu as gg
from tests.detection.logs import DAY, at, rows_of

WATCH = "watch --state state"


def write_days(name, start, stop, scanners=()):
    rows = [x for x in zip(*rows_of(60, 60), strict=True) if start * DAY <= x[2] < stop * DAY]
    rows += [(host, f"X{i}", at(start)[0]) for host in scanners for i in range(99)]
    Path(name).write_text("source,target,time\n" + "".join(f"{a},{b},{t}\n" for a, b, t in rows))
    return len(rows)


@pytest.fixture
def learned(grdpg):
    """The state has eight days, and on the ninth, in day.csv, C5 scans."""
    n_events = write_days("past.csv", 0, 8)
    first = grdpg(f"{WATCH} past.csv --model popularity")
    assert (first.code, len(first.rows)) == (0, 1) and "first run" in first.err
    return n_events, write_days("day.csv", 8, 9, ["C5"])


def test_a_run_writes_explained_alerts_and_then_learns(grdpg, learned):
    run = grdpg(f"{WATCH} day.csv -o alerts.jsonl --threshold 1e-4 --targets targets.csv --json")
    [alert] = map(json.loads, Path("alerts.jsonl").read_text().splitlines())
    assert (alert["source"], alert["alerted_before"], alert["incident"]) == ("C5", 0, None)
    assert alert["explanation"] in run.err and alert["first_time"] <= at(8)[0] <= alert["last_time"]
    assert Path("targets.csv").read_text().startswith("rank,target,p_value")
    assert run.facts["n_state_events"] == gg.Detector.load("state").n_events == sum(learned)

    write_days("next.csv", 9, 10, ["C5"])
    assert grdpg(f"{WATCH} next.csv --json").facts["alerts"][0]["alerted_before"] == 1


def test_a_file_given_twice_changes_neither_the_state_nor_the_alerts(grdpg, learned):
    grdpg(f"{WATCH} day.csv -o alerts.csv")
    before = [Path(name).read_bytes() for name in ("state", "alerts.csv")]
    again = grdpg(f"{WATCH} past.csv day.csv -o alerts.csv")
    assert again.code == 0 and f"learned before: {sum(learned):,}" in again.err
    assert [Path(name).read_bytes() for name in ("state", "alerts.csv")] == before


def test_a_budget_is_for_the_whole_day(grdpg, learned):
    write_days("morning.csv", 8, 8.5), write_days("evening.csv", 8.5, 9)
    runs = ["morning.csv --budget 3", "evening.csv --budget 5"]
    assert [len(grdpg(f"{WATCH} {run}").rows) - 1 for run in runs] == [3, 2]


@pytest.mark.parametrize(
    "text",
    [
        "# scanners\nC5\n",
        "\ufeffKnown hosts\r\nwhy;target;source\r\nthe audit;;C5\r\n",
        "C9\n" + "".join(f'C5, "X{i}"\n' for i in range(99)),
    ],
    ids=["hosts", "table", "pairs"],
)
def test_known_scanners_and_pairs_raise_no_alert(grdpg, learned, text):
    Path("known.txt").write_text(text, "utf-8", newline="")
    run = grdpg(f"{WATCH} day.csv --ignore known.txt --threshold 1e-4")
    assert (run.code, len(run.rows)) == (0, 1)


_KILL = """
import itertools, os, signal, sys
steps = itertools.count()
def kill(event, arguments):
    writes = event == "open" and isinstance(arguments[1], str) and set(arguments[1]) & set("wxa")
    if (writes or event == "os.rename") and "pycache" not in str(arguments[0]):
        if next(steps) == {}:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
"""


def test_a_kill_before_any_write_loses_neither_state_nor_alerts(grdpg, start, learned):
    state, line = Path("state").read_bytes(), f"{WATCH} day.csv -o alerts.csv"
    grdpg(line)
    expected, outcomes = [Path(name).read_bytes() for name in ("state", "alerts.csv")], []
    for step in itertools.count():
        Path("state").write_bytes(state), Path("alerts.csv").unlink()
        if (code := start(line, _KILL.format(step)).wait()) == 0:
            break
        assert code == -signal.SIGKILL and Path("state").read_bytes() == state
        outcomes.append(Path("alerts.csv").exists())
        assert grdpg(line).code == 0
        assert [Path(name).read_bytes() for name in ("state", "alerts.csv")] == expected
    assert not outcomes[0] and outcomes[-1]  # It was killed on both sides of writing the alerts.


def test_alerts_that_cannot_be_written_are_not_learned(grdpg, start, learned):
    state = Path("state").read_bytes()
    with Path("/dev/full").open("wb") as full:
        assert start(f"{WATCH} day.csv", stdout=full).wait() == 1
    assert Path("state").read_bytes() == state


def test_runs_at_once_take_turns(start, learned):
    n_later = write_days("next.csv", 9, 10)
    runs = [start(f"{WATCH} {name}.csv -o /dev/null") for name in ("day", "next", "day")]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert gg.Detector.load("state").n_events == sum(learned) + n_later


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{WATCH} day.csv --period 1h", "learned with period"),
        (f"{WATCH} day.csv --undirected", "--directed"),
        (f"{WATCH} day.csv --threshold 5", "p-value"),
        (f"{WATCH} day.csv --budget -1", "--budget"),
        ("watch day.csv --state new.csv -o new.csv", "file of its own"),
        ("watch day.csv --state past.csv", "not a detector's state"),
        ("watch day.csv --state .", "plain file"),
        ("watch day.csv --state missing/state", "Cannot write"),
    ],
)
def test_a_bad_run_changes_nothing(grdpg, learned, line, message):
    before = [Path(name).read_bytes() for name in ("state", "past.csv")]
    run = grdpg(line)
    assert run.code == 2 and message in run.err
    assert [Path(name).read_bytes() for name in ("state", "past.csv")] == before


@pytest.mark.parametrize(
    ("truth", "n_attackers"), [(f"time,source\n{at(8)[0]},C5\n", 1), ("C5\n", 3)]
)
def test_a_backtest_counts_alerts_and_hits(grdpg, truth, n_attackers):
    write_days("past.csv", 0, 8), write_days("later.csv", 8, 10, ["C5"])
    Path("red.csv").write_text(truth)
    line = (
        f"backtest past.csv later.csv --split {7 * DAY} --truth red.csv --top 1 --model popularity"
    )
    facts = grdpg(f"{line} --json -o days.csv").facts
    assert (facts["n_periods"], facts["n_attackers"], facts["rule_hits"] >= 1) == (
        3,
        n_attackers,
        True,
    )
    assert facts["hits"] >= 1 and facts["alerts_per_period"]["0.0001"] == pytest.approx(1 / 3)
    assert (
        Path("days.csv").read_text().startswith("start,sources,alerts,attackers,true_alerts,hits")
    )
