import json
from pathlib import Path

import numpy as np
import pytest

import grdpg_gpu as gg
from tests.detection.logs import days, scan

VERSION_1 = Path(__file__).with_name("version-1.state")


def test_a_loaded_detector_scores_as_the_saved_one(backend, tmp_path):
    options = {"n_components": 3, "window": "8d", "combiner": "stouffer", "backend": backend}
    detector = gg.Detector(**options).fit(days(0, 8)).update(days(8, 9, scan(8, 99)))
    detector.save(tmp_path / "state")
    loaded, day = gg.Detector.load(tmp_path / "state", backend=backend), days(9, 10, scan(9, 99))
    assert loaded.score(day).to_frame().equals(detector.score(day).to_frame())
    assert (
        loaded.options == detector.options
        and not loaded.update(days(8, 9, scan(8, 99)))
        .score(day, skip_learned=True)
        .to_frame()
        .empty
    )
    assert loaded.n_events == detector.n_events


def test_version_1_opens_whole():
    """It has learned José → db on six days, one failure, and then a sweep by eve, who alerted."""
    detector = gg.Detector.load(VERSION_1)
    assert detector.options["window"] == 20 * 86_400 and detector.n_events == 6 * 3 + 1 + 80
    activity = detector.state.activity
    assert activity.dated and [period.failures.sum() for period in activity.periods][2] == 1
    later = gg.Events.from_edges(["José", "eve"], ["db", "db"], [1_704_700_000] * 2)
    found = detector.score(later).to_frame().set_index("source")
    assert found.new_edges.to_dict() == {"José": 0, "eve": 1}
    assert found.alerted_before.to_dict() == {"José": 0, "eve": 1}
    sweep = gg.Events.from_edges(["eve"] * 80, [f"h{i}" for i in range(80)], [1_704_600_000] * 80)
    assert detector.update(sweep).notes == (
        "Events left out because they were learned before: 80.",
    )


def test_a_damaged_state_is_refused_or_unharmed(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "state"
    flips = [
        whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :] for at in range(0, len(whole), 37)
    ]
    n_refused = 0
    for data in [b"", b"time,source,target\n", whole[:-9], whole[:999], *flips]:
        path.write_bytes(data)
        try:
            assert gg.Detector.load(path).n_events == 99
        except gg.InputError:
            n_refused += 1
    assert n_refused > len(flips) / 2


def test_a_later_version_and_a_pickle_are_refused(tmp_path):
    header = json.dumps({"format": "grdpg-detector", "version": 2}).encode()
    np.savez(tmp_path / "later.npz", header=np.frombuffer(header, np.uint8))
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    for name, message in [("later.npz", "version 2.*Upgrade"), ("pickled.npz", "not a detector's")]:
        with pytest.raises(gg.InputError, match=message):
            gg.Detector.load(tmp_path / name)
