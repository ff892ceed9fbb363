"""Times ``embed`` beside other eigensolvers on the CPU, each solve in a fresh process."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench import workloads
from bench.contenders import TOL
from bench.workloads import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "bench/results/speed.json"
COUNTED_FROM_EDGES = 500_000
# A peer is stopped once it cannot be the fastest; default ARPACK, at so many times our own time.
PEER_PATIENCE, DEFAULT_PATIENCE = 1.3, 16


class Arena:
    """One workload's files, and the judge of what the contenders find."""

    def __init__(self, workload, adjacency, folder, pythons):
        self.workload, self.folder, self.pythons = workload, folder, pythons
        self.kind = workload.kind if workload.kind in ("directed", "bipartite") else "symmetric"
        self.n_edges = adjacency.nnz // (1 + (self.kind == "symmetric"))
        self.spread = 1.0  # the smallest wanted magnitude over the largest
        self.exact = workloads.ready_made(adjacency, workload.matrix)
        warm_up = workloads.adjacency(Workload("even 5k 120k", "", 2, workload.kind))
        workloads.save(folder / "warm-up.npz", warm_up[1:] if self.kind == "bipartite" else warm_up)
        workloads.save(folder / "adjacency.npz", adjacency)
        workloads.save(folder / "matrix.npz", self.exact.astype(np.float32))

    def run(self, contender, limit_s=0, *, judge=True):
        command = [
            self.pythons.get(contender, sys.executable), "-m", "bench.contenders", contender,
            self.workload.matrix, self.workload.d, self.kind, self.spread, self.folder, limit_s,
        ]  # fmt: skip
        done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
        if done.returncode == -signal.SIGALRM:
            return {"seconds": round(limit_s, 3), "stopped": True}
        if done.returncode:
            return {"seconds": np.inf, "failed": done.stderr.strip().rpartition("\n")[2]}
        return json.loads(done.stdout) | (self._judge() if judge else {})

    def _judge(self):
        with np.load(self.folder / "found.npz") as found:
            values = found["values"].astype(np.float64)
            sides = [found[side].astype(np.float64) for side in ("left", "right") if side in found]
        if len(values) < self.workload.d:
            return {}
        for side in sides:
            side /= np.linalg.norm(side, axis=0)
        pairs = [(self.exact, sides[-1], sides[0]), (self.exact.T, sides[0], sides[-1])]
        errors = [np.linalg.norm(m @ v - u * values, axis=0) for m, v, u in pairs[: len(sides)]]
        distinct = abs(sides[0].T @ sides[0] - np.eye(len(values))).max() < 1e-2
        residual = float(f"{(np.max(errors, axis=0) / abs(values)).max():.3g}")
        return {"residual": residual if distinct else 1.0, "sizes": np.sort(abs(values))}


@contextmanager
def arena(workload, pythons=None):
    """Yields None if the workload's data set is not there."""
    adjacency = workloads.adjacency(workload)
    with tempfile.TemporaryDirectory() as folder:
        yield None if adjacency is None else Arena(workload, adjacency, Path(folder), pythons or {})


def compare(arena, peers, rounds):
    runs = {"ours": arena.run("ours"), "tuned": arena.run("tuned")}
    arena.spread = runs["ours"]["sizes"][0] / runs["ours"]["sizes"][-1]
    for peer in peers:
        mark_accurate(runs)
        best = runs.get(fastest_peer(runs), {"seconds": 0})["seconds"]
        patient = peer == "default" or not best
        runs[peer] = arena.run(
            peer, DEFAULT_PATIENCE * runs["ours"]["seconds"] if patient else PEER_PATIENCE * best
        )
    mark_accurate(runs)
    rival = fastest_peer(runs) or "tuned"
    for name in ("ours", rival) * (rounds - 1 if runs[rival]["seconds"] < 10 else 0):
        runs[name]["seconds"] = min(runs[name]["seconds"], arena.run(name, judge=False)["seconds"])
    for run in runs.values():
        run.pop("sizes", None)
    return {"workload": str(arena.workload), "edges": arena.n_edges, "rival": rival, "runs": runs}


def mark_accurate(runs):
    """A run counts if its residuals are small, and no other such run found larger eigenvalues."""
    sound = [run for run in runs.values() if run.get("residual", 1) <= TOL]
    largest = np.max([run["sizes"] for run in sound], axis=0) if sound else None
    for run in sound:
        run["accurate"] = bool((run["sizes"] >= (1 - 4 * TOL) * largest).all())


def fastest_peer(runs):
    counted = [name for name, run in runs.items() if name != "ours" and run.get("accurate")]
    return min(counted, key=lambda name: runs[name]["seconds"], default=None)


def gain(row, peer):
    ours = row["runs"]["ours"]
    return row["runs"][peer]["seconds"] / ours["seconds"] if ours.get("accurate") else np.nan


def table_row(row):
    def cell(name):
        run = row["runs"].get(name, {"failed": True})
        if "failed" in run or "stopped" in run:
            return "–" if "failed" in run else f"> {run['seconds']:.3g}"
        return f"{run['seconds']:.3g}{'' if run.get('accurate') else ' ✗'}"

    ours, rival = row["runs"]["ours"], row["runs"][row["rival"]]
    cells = [
        row["workload"], cell("ours"), f"{cell(row['rival'])} ({row['rival']})",
        f"{gain(row, row['rival']):.1f}", cell("default"),
        f"{ours.get('mib')} / {rival.get('mib')}",
        f"{ours.get('residual', np.nan):.0e} / {rival.get('residual', np.nan):.0e}",
    ]  # fmt: skip
    return f"| {' | '.join(cells)} |"


def summarize(rows):
    counted = [row for row in rows if row["edges"] > COUNTED_FROM_EDGES]
    gains = [gain(row, row["rival"]) for row in counted]
    if gains:
        print(f"Against the fastest peer: mean {geometric_mean(gains):.2f}, worst {min(gains):.2f}")
    if defaults := [gain(row, "default") for row in rows if "default" in row["runs"]]:
        print(f"Against default eigsh or svds: mean {geometric_mean(defaults):.2f} or more")


def plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row["workload"] for row in rows], [gain(row, row["rival"]) for row in rows])
    axes.bar_label(bars, fmt="%.1f", padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times faster than the fastest accurate peer")
    figure.savefig(path, dpi=90)


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m bench speed", description=__doc__)
    parser.add_argument("--match", default="", help="only workloads whose name holds this text")
    parser.add_argument(
        "--peers",
        nargs="*",
        default=["tuned_wide", "primme", "sknetwork", "graspologic", "default"],
    )
    parser.add_argument("--rounds", type=int, default=3, help="of us and the fastest peer, in turn")
    parser.add_argument(
        "--again", action="store_true", help="time only us and the fastest peer on record"
    )
    parser.add_argument("--graspologic-python", help="the Python of graspologic's environment")
    parser.add_argument("--save", action="store_true", help="rewrite the results file and the plot")
    options = parser.parse_args(argv)
    pythons = {"graspologic": options.graspologic_python} if options.graspologic_python else {}
    missing = {
        p for p in ("primme", "sknetwork", "graspologic") if p not in pythons and not find_spec(p)
    }
    if missing:
        print("Not installed, so left out:", *sorted(missing))
    print(
        "| Workload | Ours, s | Fastest peer, s | Gain | Default, s | MiB | Residual |\n"
        + "|---" * 7
        + "|"
    )
    rows, recorded = [], {row["workload"]: row for row in json.loads(RESULTS.read_text())}
    for workload in (w for w in WORKLOADS if options.match in str(w)):
        with arena(workload, pythons) as ready:
            if ready and options.again:
                before = recorded[str(workload)]
                row = compare(ready, {before["rival"]} - {"tuned"} - missing, options.rounds)
                rows.append(row | {"runs": before["runs"] | row["runs"]})
            elif ready:
                rows.append(
                    compare(ready, [p for p in options.peers if p not in missing], options.rounds)
                )
            print(table_row(rows[-1]) if ready else f"| {workload} | no data |", flush=True)
    summarize(rows)
    if options.save:
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
        plot(rows, ROOT / "docs/figures/speed.png")
