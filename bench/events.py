"""Link prediction and intruder ranking on event logs, and the speed of a very long log."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from grdpg_gpu.detection.anomalies import anomalies
from grdpg_gpu.graph.events import Events, Records
from grdpg_gpu.models.enterprise import sample_enterprise
from grdpg_gpu.prediction.links import links
from grdpg_gpu.readers.events import read_events

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LOGS = {
    "collegemsg": ("temporal/collegemsg/events.csv.gz", {"directed": True}),
    "enron": ("temporal/enron/events.csv.gz", {"directed": True}),
    "stanford-ip-asn": ("temporal/stanford-ip-asn/events.csv.gz", {"bipartite": True}),
    "lanl-user-computer": ("large/lanl-user-computer/edges.csv.gz", {"bipartite": True}),
}
OTHER_LOGS = {
    "email-eu-dept1": ("formats/email-Eu-core-temporal-Dept1.txt", {"directed": True, "time": 3}),
    "bitcoin-otc": ("formats/soc-sign-bitcoinotc.csv", {"directed": True, "time": 4}),
    "lanl-auth-sample": ("temporal/lanl-auth-sample/events.csv.gz", {"directed": True}),
}
REACH = 8
# The two ways in which PyArrow reads a long file. The faster one is the baseline.
PYARROW = """
import sys, pyarrow as pa, pyarrow.csv as pv
kinds = {"f0": pa.int64(), "f3": pa.string(), "f4": pa.string()}
options = dict(read_options=pv.ReadOptions(autogenerate_column_names=True),
               convert_options=pv.ConvertOptions(include_columns=list(kinds), column_types=kinds))
whole = sys.argv[2] == "read_csv"
batches = [pv.read_csv(sys.argv[1], **options)] if whole else pv.open_csv(sys.argv[1], **options)
print(f"{sum(batch.num_rows for batch in batches):,} rows", file=sys.stderr)
"""


def link_quality(data: Path) -> None:
    names = ["blend", "degree-product", "adamic-adar", "positive", "magnitude"]
    print("| log | read as |", " | ".join(names), "| margin |")
    for name, (path, kind) in (LOGS | OTHER_LOGS).items():
        for label, options in {
            "undirected": kind | {"directed": False, "bipartite": False},
            next(iter(kind)): kind,
        }.items():
            auc = links(data / path, split="70%", **options).evaluation.auc
            margin = auc["blend"] - max(auc[rival] for rival in names[1:4])
            cells = " | ".join(f"{auc[method]:.3f}" for method in names)
            print(f"| {name} | {label} | {cells} | {margin:+.3f} |", flush=True)


def with_intruder(
    events: Events, split: float, random: np.random.Generator, share: float
) -> tuple[Events, str]:
    """One known source also reaches 8 targets, by popularity, from the share least like its own.

    A target's likeness is the mean cosine between its sources and the intruder. It owes nothing to
    the embedding.
    """
    from scipy.sparse import csr_array

    pairs = events.pairs()
    past = pairs.take(pairs.first < split)
    graph = csr_array((np.ones(len(past.rows)), past[:2]), events.shape)
    out, popularity = graph.sum(axis=1), graph.sum(axis=0)
    intruder = random.choice(np.flatnonzero(out))
    peers = graph @ graph[[intruder]].toarray()[0] / np.sqrt(out.clip(1))
    likeness = (peers @ graph) / popularity.clip(1) + 1e-9 * random.random(len(popularity))
    free = popularity > 0
    free[pairs.columns[pairs.rows == intruder]] = False
    free[intruder] &= events.bipartite
    appeal = popularity * (free & (likeness <= np.quantile(likeness[free], share)))
    targets = random.choice(len(appeal), REACH, replace=False, p=appeal / appeal.sum())
    times, ones = random.uniform(split, events.span[1], REACH), np.ones(REACH, int)
    added = Records(intruder * ones, targets, times, times, ones, ones)
    records = Records(*map(np.append, events.records, added))
    return Events(events.nodes, events.right_nodes, records, events.directed), events.nodes[
        intruder
    ]


def report(name: str, n_hosts: int, ranks: list[int], alarms: list[float]) -> None:
    top = max(5, n_hosts // 200)
    share = np.mean(np.array(ranks) <= top)
    cells = f"{len(ranks)} | {top} | {share:.0%} | {np.median(ranks):g} | {np.mean(alarms):.1%}"
    print(f"| {name} | {n_hosts:,} | {cells} |", flush=True)


def intruder_ranks(data: Path, n_runs: int, first_seed: int) -> None:
    print("| log | sources | intruders | top | in the top | median rank | clean under 0.01 |")
    for sizes in ((400, 300, 4, 2), (2000, 1000, 10, 4), (8000, 6000, 30, 8)):
        ranks, alarms = [], []
        for seed in range(first_seed, first_seed + n_runs // sizes[3]):
            log = sample_enterprise(
                *sizes[:2], n_departments=sizes[2], n_intruders=sizes[3], random_state=seed
            )
            found = anomalies(log.events, log.split)
            ranks += found.ranks_of(log.intruders).tolist()
            alarms.append(
                np.delete(found.p_values < 0.01, found.ranks_of(log.intruders) - 1).mean()
            )
        report("simulated", sizes[0], ranks, alarms)
    for name, (path, kind) in (LOGS | OTHER_LOGS).items():
        if name == "lanl-user-computer":  # It has no times.
            continue
        events = read_events(data / path, **kind)
        clean = anomalies(events, "70%")
        for label, share in {"unusual": 0.5, "any": 1.0}.items():
            random, ranks = np.random.default_rng(first_seed), []
            for _ in range(n_runs):
                planted, intruder = with_intruder(events, clean.split, random, share)
                found = anomalies(planted, clean.split, n_components=clean.n_components)
                ranks.append(int(found.ranks_of([intruder])[0]))
            report(f"{name}, {label}", len(clean.sources), ranks, [(clean.p_values < 0.01).mean()])


def speed(path: Path, split: str, truth: Path | None, only: list[str] | None) -> None:
    ours = ["-m", "grdpg_gpu", "anomalies", path, "--format", "lanl-auth", "--split", split]
    commands = {way: ["-c", PYARROW, path, way] for way in ("open_csv", "read_csv")}
    commands["anomalies"] = [*ours, "--backend", "cpu", *(["--truth", truth] if truth else [])]
    for name in only or commands:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *commands[name]], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = "failed" if status else f"{time.perf_counter() - started:.1f} s"
        cores = usage.ru_utime + usage.ru_stime
        print(
            f"| {name} | {seconds} | {cores:.1f} core-s | {usage.ru_maxrss / 1e6:.2f} GB |",
            flush=True,
        )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench events", description=__doc__)
    parser.add_argument("part", choices=["links", "intruders", "speed"])
    parser.add_argument("log", nargs="?", type=Path, help="for speed: a log in LANL's auth layout")
    parser.add_argument("--split", default="70%")
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--only", nargs="+", choices=["open_csv", "read_csv", "anomalies"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=int, default=40, help="intruders on each log")
    parser.add_argument("--seed", type=int, default=100)
    asked = parser.parse_args(argv)
    if asked.part == "links":
        link_quality(asked.data)
    elif asked.part == "intruders":
        intruder_ranks(asked.data, asked.runs, asked.seed)
    elif asked.log is None:
        parser.error("speed needs a log")
    else:
        speed(asked.log, asked.split, asked.truth, asked.only)
