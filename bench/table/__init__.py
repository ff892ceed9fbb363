"""Time every public function, estimator and command, with its defaults, at four sizes."""

import argparse
import json
import re
import tempfile
from pathlib import Path

from bench.table import timing
from bench.table.rows import SECTIONS
from bench.table.scene import Scene

SIZES = (300, 30_000, 300_000, 3_000_000)
RESULTS = Path(__file__).parents[1] / "results" / "table.json"


def measure(row, scene, warm_up, options):
    """Returns the measurements of ours and, where there are any, the peer's and the wrapped."""
    wanted = {"ours": row.statement, "wrapped": row.wrapped}
    if row.peer and scene.n <= row.peer.most_nodes:
        wanted["peer"] = row.peer.statement
    found = {}
    for role, statement in wanted.items():
        if statement is None or role in options.skip:
            continue
        if row.statement.startswith("grdpg "):
            found[role] = timing.as_command(statement, scene, options.limit)
        elif not statement.startswith("graspologic"):
            found[role] = timing.in_process(statement, scene, warm_up, options.limit)
        elif python := options.graspologic_python:
            found[role] = timing.in_graspologic(statement, scene, python, options.limit)
    return {role: x and [float(f"{x[0]:.3g}"), x[1]] for role, x in found.items()}


def _label(statement):
    statement = re.sub(r" (-o|--sizes|--blocks) \S+|gg\.|estimators\.|[{}]", "", statement)
    return re.sub(r"^drawn\((.*)\)$", r"\1", statement)


def _time(measured):
    if measured is None:
        return "over the limit"
    seconds = float(f"{measured[0]:.2g}")
    return f"{seconds * 1000:g} ms" if seconds < 0.1 else f"{seconds:g} s"


def _ratios(by_size, top, bottom, spell):
    def cell(at):
        if at.get(top) and at.get(bottom):
            return spell(at[top][0] / at[bottom][0])
        return "stopped" if top in at and bottom in at else "–"

    return " / ".join(cell(by_size.get(str(n), {})) for n in (*SIZES[:2], SIZES[-1]))


def markdown(results):
    for section, rows in SECTIONS.items():
        yield f"\n| {section} | 300 | 30,000 | 3M | MiB at 3M | Growth | Beside |"
        yield "|---|---:|---:|---:|---:|---:|---|"
        for row in rows:
            if not (by_size := results.get(row.statement)):
                continue
            ours = {n: by_size[str(n)]["ours"] for n in SIZES if str(n) in by_size}
            times = [_time(ours[n]) if n in ours else "" for n in (*SIZES[:2], SIZES[-1])]
            before, last = (ours.get(n) for n in SIZES[-2:])
            large = [f"{last[1]:,}", f"{last[0] / before[0]:.0f}"] if before and last else ["", ""]
            beside = []
            if row.peer:
                gains = _ratios(by_size, "peer", "ours", lambda x: f"{float(f'{x:.2g}'):g}")
                beside.append(f"{row.peer.name}: {gains}")
            if row.wrapped:
                costs = _ratios(by_size, "ours", "wrapped", lambda x: f"{round(100 * x - 100):+}%")
                beside.append(f"wrapper: {costs}")
            cells = [f"`{_label(row.statement)}`", *times, *large, "; ".join(beside)]
            yield f"| {' | '.join(cells)} |"


def main(argv):
    parser = argparse.ArgumentParser(prog="python -m bench table", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=SIZES, help="none: only print")
    parser.add_argument("--only", default="", help="a pattern for the rows")
    parser.add_argument("--skip", nargs="*", default=[], choices=["ours", "peer", "wrapped"])
    parser.add_argument("--limit", type=int, default=600, help="seconds for one call")
    parser.add_argument("--graspologic-python", help="that of an environment with graspologic")
    parser.add_argument("--save", nargs="?", type=Path, const=RESULTS, help="update this file")
    options = parser.parse_args(argv)
    kept = options.save and options.save.exists()
    results = json.loads(options.save.read_text()) if kept else {}
    rows = [r for rows in SECTIONS.values() for r in rows if re.search(options.only, r.statement)]
    with tempfile.TemporaryDirectory() as folder:
        large_enough = Scene(10_000, folder)  # to load the compiled kernels
        for n in options.sizes:
            scene = Scene(n, folder)
            for row in (row for row in rows if n <= row.most_nodes):
                found = measure(row, scene, scene if n < 10_000 else large_enough, options)
                results.setdefault(row.statement, {}).setdefault(str(n), {}).update(found)
                print(f"{n:,}: {_label(row.statement)} {found}", flush=True)
                if options.save:
                    lines = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in results.items())
                    options.save.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(*markdown(results), sep="\n")
