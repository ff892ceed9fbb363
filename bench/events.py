"""Link prediction on event logs, and the speed of ranking a very long one."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from grdpg_gpu.prediction.links import links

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
    parser.add_argument("part", choices=["links", "speed"])
    parser.add_argument("log", nargs="?", type=Path, help="for speed: a log in LANL's auth layout")
    parser.add_argument("--split", default="70%")
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--only", nargs="+", choices=["open_csv", "read_csv", "anomalies"])
    parser.add_argument("--data", type=Path, default=DATA)
    asked = parser.parse_args(argv)
    if asked.part == "links":
        link_quality(asked.data)
    elif asked.log is None:
        parser.error("speed needs a log")
    else:
        speed(asked.log, asked.split, asked.truth, asked.only)
