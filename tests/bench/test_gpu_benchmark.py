import gzip
import json
import multiprocessing
import subprocess
import sys

import numpy as np
import pytest

from bench import graphs
from bench.gpu import checks, plan
from bench.gpu.plan import Row
from bench.gpu.worker import Worker
from bench.launch import ROOT


def test_communities_have_the_sizes_degrees_and_loyalty_that_they_state():
    sources, targets, labels = graphs.communities(np, 25_000, 500_000, 4)

    assert np.bincount(labels).tolist() == [12_000, 6_000, 4_000, 3_000]
    for community, share in enumerate(np.bincount(labels) / len(labels)):
        inside = np.mean(labels[targets[labels[sources] == community]] == community)
        assert 0.49 < (inside - share) / (1 - share) < 0.91
    degrees = np.bincount(np.r_[sources, targets])
    assert np.log(np.sum(degrees > 100) / np.sum(degrees > 400)) / np.log(4) == pytest.approx(
        2.5 - 1, abs=0.15
    )


def test_kronecker_edges_have_the_chances_of_the_initiators_power():
    scale, initiator = 3, np.array([[0.57, 0.19], [0.19, 0.05]])
    shares = np.zeros(4**scale)
    for seed in range(300):
        sources, targets = graphs.kronecker(np, scale, seed=seed)
        names = graphs._shuffled(np, np.random.default_rng(seed), 2**scale).argsort()
        assert len(sources) == 16 * 2**scale
        shares += np.bincount(names[sources] * 2**scale + names[targets], minlength=4**scale)
    expected = np.kron(np.kron(initiator, initiator), initiator).ravel()
    np.testing.assert_allclose(shares / shares.sum(), expected, atol=0.005)


@pytest.mark.parametrize("rows", [plan.MAIN, plan.MAIN + plan.FURTHER])
def test_the_plan_covers_every_target_and_has_few_even_block_models(rows):
    assert len(set(map(str, rows))) == len(rows)
    assert all(target["of"] for target in plan.summarize([row._asdict() for row in rows]).values())
    embeds = [row for row in rows if row.measure == "embed"]
    assert 4 * sum(row.graph == "even" for row in embeds) <= len(embeds)


def test_the_summary_counts_only_sound_rows_and_no_even_model_as_a_real_shape():
    rows = [
        {"graph": "kronecker", "gain": 2},
        {"graph": "com-dblp", "gain": 8},
        {"graph": "even", "gain": 1.5},
        {"graph": "communities", "gain": 0.1, "error": "wrong"},
        {"graph": "communities", "skipped": "out of time"},
    ]
    summary = plan.summarize([{"measure": "embed"} | row for row in rows])
    assert summary["embed, real shapes"].items() >= {"gain": 4, "rows": 2, "of": 4}.items()
    assert summary["embed, the worst row"]["gain"] == 1.5
    assert summary["a cold command"]["seconds"] is None


def python(script):
    return [sys.executable, "-S", "-c", script]


def test_checks_pass_fail_or_are_skipped():
    commands = {"a": python("print('3 passed')"), "b": python("1 / 0"), "c": ["no-such-program"]}
    a, b, c = map(dict(checks.run(commands, limit_s=600)).get, "abc")
    assert a == {"passed": ["3 passed"]} and "skipped" in c
    assert "error" in b and "ZeroDivisionError" in b["output"][-1]


def test_a_check_that_runs_out_of_time_is_unfinished_unless_it_has_failed_already():
    outcomes = dict(checks.run({"a": python("import time; time.sleep(600)")}, limit_s=3.2))
    assert "unfinished" in outcomes["a"]
    assert "error" in checks._outcome(None, "KeyboardInterrupt\n1 failed, 7 passed")


def test_a_row_that_runs_out_of_time_ends_its_process():
    assert list(Worker().measure("machine", (), limit_s=0)) == [{"unfinished": "out of time"}]
    assert not any("Spawn" in child.name for child in multiprocessing.active_children())


@pytest.fixture
def run_rows(request, tmp_path):
    """Run some rows on the stand-in. Gives the exit status, and the rows that were written."""
    if not request.config.getoption("--stand-in"):
        pytest.skip("needs --stand-in")

    def run(rows, *options):
        output = tmp_path / "gpu.json"
        command = [sys.executable, "-m", "tests.bench.on_stand_in", json.dumps(rows), "--quick"]
        done = subprocess.run([*command, "--data", tmp_path, "-o", output, *options], cwd=ROOT)
        return done.returncode, list(json.loads(output.read_text())["rows"].values())

    return run


def test_every_measure_runs_on_cuda_and_a_failure_costs_one_row(run_rows, tmp_path):
    sources, targets, _ = graphs.communities(np, 150, 900, 3)
    pairs = "".join(f"u{a // 2},c{b}\n" for a, b in zip(sources, targets, strict=True))
    for name, text in {"logins": f"source,target\n{pairs}", "damaged": "source,target\n1"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "edges.csv.gz").write_bytes(gzip.compress(text.encode()))
    rows = [
        Row("embed", "damaged"),
        Row("embed", "absent"),
        Row("embed", "communities", 4000, d=4),
        Row("embed", "kronecker", 2000, "adjacency", 4, "directed"),
        Row("embed", "even", 2000, "adjacency", 4),
        Row("embed", "logins", d=4, kind="bipartite"),
        Row("labels", "communities", 4000, d=2),
        Row("from_host", "communities", 2000, d=2),
        Row("cold_command", "communities", 4000, d=2),
    ]

    status, (damaged, absent, *embeds, labels, from_host, cold) = run_rows(rows, "--seconds=900")

    assert status == 1 and "InputError" in damaged["error"] and "skipped" in absent
    for row in (*embeds, labels):
        assert row["gain"] == pytest.approx(row["peer_s"] / row["seconds"], rel=1e-3)
    for row in embeds:
        first, *rest = row["trials"]
        assert row["residual"] <= 1e-4 < first["residual"]
        assert row["peer_s"] == min(trial["seconds"] for trial in rest if trial["accurate"])
    assert min(labels["ari"], labels["peer_ari"]) > 0.8
    assert from_host.keys() >= {"seconds", "build_s", "method", "n_products"}
    assert cold.keys() >= {"first_s", "seconds", "backend", "ari"}
