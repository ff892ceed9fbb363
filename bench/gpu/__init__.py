"""Everything that needs a GPU: the tests, compute-sanitizer, and timings beside CuPy's routines.

The most important come first, and each result is written as it comes.
"""

import argparse
import json
import re
import subprocess
import time
from pathlib import Path

from bench.gpu import checks, plan
from bench.gpu.worker import Worker
from bench.launch import ROOT
from grdpg_gpu import atomic

QUICK_S = 180
ROW_LIMIT_S = 180
# Inside a checkout that was copied to another machine, or else beside this one.
_DATA = [folder / "shared" / "data" / "large" for folder in (ROOT, ROOT.parent)]


def _parse(argv):
    parser = argparse.ArgumentParser(prog="python -m bench gpu", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=ROOT / "bench/results/gpu.json")
    add("--quick", action="store_true", help=f"the main checks and rows, within {QUICK_S} seconds")
    add("--seconds", type=float, help="stop after this long (default: an hour, unless --quick)")
    add("--only", default="", metavar="REGEX", help="such as 'check' or 'embed kron'")
    add("--most-edges", type=float, default=1e9, help="1e9 needs an 80 GB card")
    add("--data", type=Path, help="the folder of real graphs, each as NAME/edges.csv.gz")
    add("--commit", help="for a copy of the source that has no .git")
    options = parser.parse_args(argv)
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    options.data = options.data or next(filter(Path.is_dir, _DATA), _DATA[0])
    options.seconds = options.seconds or (QUICK_S if options.quick else 3600)
    return options


def _commit():
    describe = "git describe --always --dirty"  # through a shell, since git may be missing
    done = subprocess.run(describe, shell=True, cwd=ROOT, text=True, capture_output=True)
    return done.stdout.strip() or None


class _Run:
    def __init__(self, options):
        self.options, self.start, self.worker = options, time.monotonic(), Worker()
        commit = options.commit or _commit()
        self.results = {"commit": commit, "machine": {}, "checks": {}, "rows": {}}

    def left_s(self):
        return self.start + self.options.seconds - time.monotonic()

    def write(self):
        self.results["summary"] = plan.summarize(self.results["rows"].values())
        self.results["seconds"] = round(time.monotonic() - self.start)
        self.options.output.parent.mkdir(parents=True, exist_ok=True)
        with atomic.together() as opened, opened(self.options.output) as file:
            file.write(json.dumps(self.results, indent=1).encode() + b"\n")

    def find_card(self):
        for fields in self.worker.measure("machine", (), self.left_s()):
            self.results["machine"] |= fields
        _show("machine", self.results["machine"])
        return "card" in self.results["machine"]

    def check(self, commands, share):
        """Run the checks in at most this share of the time that is left."""
        chosen = {name: c for name, c in commands.items() if re.search(self.options.only, name)}
        for name, outcome in checks.run(chosen, share * self.left_s()):
            self.results["checks"][name] = outcome
            self.write()
            _show(name, outcome)

    def measure(self, rows):
        for row in rows:
            if row.edges > self.options.most_edges or not re.search(self.options.only, str(row)):
                continue
            found, path = {}, self.options.data / row.graph / "edges.csv.gz"
            if row.graph not in plan.DRAWN and not path.exists():
                updates = [{"skipped": f"no {path}"}]
            elif (left_s := self.left_s()) <= 0:
                updates = [{"skipped": "out of time"}]
            else:
                updates = self.worker.measure(row.measure, (row, path), min(left_s, ROW_LIMIT_S))
            for fields in updates:
                found |= fields
                self.results["rows"][str(row)] = row._asdict() | found
                self.write()
            _show(row, found)


def _show(name, fields):
    """One line, and after a failure the end of its output. The file has the rest."""
    brief = (f"{key}={value}" for key, value in fields.items() if key not in ("output", "trials"))
    print(f"{name}:", *brief, flush=True)
    if "error" in fields:
        print(*fields.get("output", [])[-25:], sep="\n", flush=True)


def main(argv):
    run = _Run(options := _parse(argv))
    try:
        if not run.find_card():
            return 1
        run.check(checks.MAIN, share=1 / 3)  # They also fill CuPy's cache of compiled kernels.
        run.measure(plan.MAIN if options.quick else plan.MAIN + plan.FURTHER)
    finally:
        run.worker.stop()
    if not options.quick:
        run.check(checks.FURTHER, share=1)
    run.write()
    for name, target in run.results["summary"].items():
        _show(name, target)
    outcomes = [*run.results["checks"].values(), *run.results["rows"].values()]
    return int(any("error" in outcome for outcome in outcomes))
