"""The speed of ranking the hosts of a very long log."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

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
    parser.add_argument("part", choices=["speed"])
    parser.add_argument("log", type=Path, help="a log in LANL's auth layout")
    parser.add_argument("--split", default="70%")
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--only", nargs="+", choices=["open_csv", "read_csv", "anomalies"])
    asked = parser.parse_args(argv)
    speed(asked.log, asked.split, asked.truth, asked.only)
