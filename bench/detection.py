"""The detector: on real attacks, on planted intruders, its false alarms, and its speed."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.csv as pv

import grdpg_gpu as gg
from bench.links import DATA, LOGS
from grdpg_gpu.graph.events import Events, Records

DAY = 86_400
REACH = 8
TIMED_LOGS = {
    name: log for name, log in LOGS.items() if name not in ("lanl-user-computer", "darpa-1998")
}
FLOWS = "temporal/lanl-flows-sample/flows.txt.bz2", {"format": "lanl-flows"}
STREAMING = """
import sys, pyarrow as pa, pyarrow.csv as pv
kinds = {"f0": pa.int64(), "f3": pa.string(), "f4": pa.string()}
for batch in pv.open_csv(sys.argv[1], pv.ReadOptions(autogenerate_column_names=True), None,
                         pv.ConvertOptions(include_columns=list(kinds), column_types=kinds)): pass
"""


def real_attacks(data: Path) -> None:
    """The first week is only learned. The defaults were chosen on the first three."""
    path = data / "temporal/darpa-1998/events.csv.gz"
    names = pv.ConvertOptions(column_types=dict.fromkeys(["source", "target"], pa.string()))
    table = pv.read_csv(path, convert_options=names).to_pandas()
    table["start"] = table.time // DAY * DAY
    first, spoofed = table.start.min(), table.label == "smurf"
    attacks = table[(table.label != "-") & ~spoofed]
    truth = Events.from_edges(attacks.source, attacks.target, attacks.time, bipartite=True)
    left_out = set(zip(table.start[spoofed], table.source[spoofed], strict=True))
    log = gg.read_events(table[["time", "source", "target"]], directed=True, window=DAY)
    found = {
        model: gg.backtest(log, first + 7 * DAY, truth=truth, model=model)
        for model in ("embedding", "popularity", "plain")
    }
    default = found["embedding"]
    entries = list(zip(default.starts.tolist(), default.sources.tolist(), strict=True))
    peaks = table.assign(score=midas_r(table)).groupby(["start", "source"]).score.max()
    found["MIDAS-R"] = replace(default, log_p_values=-peaks.loc[entries].to_numpy())
    found["rule"] = replace(default, log_p_values=-default.rule)
    print("| weeks | method | attackers | in the top 5 | average precision | innocent under 0.01 |")
    for weeks, (since, until) in {"2-3": (7, 21), "4-5": (21, 35)}.items():
        for method, result in found.items():
            days = (result.starts - first) / DAY
            real = [x not in left_out for x in zip(result.starts, result.sources, strict=True)]
            kept = result.select((since <= days) & (days < until) & (real | result.is_attacker))
            alarms = "" if method in ("MIDAS-R", "rule") else f"{kept.false_alarm_rate:.1%}"
            print(
                f"| {weeks} | {method} | {kept.is_attacker.sum()} | {kept.hits().sum():.1f} | "
                f"{kept.average_precision():.3f} | {alarms} |"
            )


def midas_r(table) -> np.ndarray:
    """Each event's score (Bhatia et al., 2020), with exact counts in place of the sketches."""
    ticks = np.unique(table.time, return_inverse=True)[1] + 1
    order, scores = np.argsort(ticks, kind="stable"), np.zeros(len(table))
    for columns in (["source", "target"], ["source"], ["target"]):
        keys = table.groupby(columns).ngroup().to_numpy()
        scores[order] = np.maximum(scores[order], _chi_squares(keys[order], ticks[order]))
    return scores


@numba.njit
def _chi_squares(keys: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    current, total, last = np.zeros((3, keys.max() + 1))
    scores = np.zeros(len(keys))
    for at in range(len(keys)):
        key, tick = keys[at], ticks[at]
        current[key] = current[key] * 0.5 ** (tick - last[key]) + 1
        total[key], last[key] = total[key] + 1, tick
        scores[at] = (current[key] * tick - total[key]) ** 2 / (total[key] * max(tick - 1, 1))
    return scores


def false_alarms(data: Path) -> None:
    """These logs have no known attack. Only the sources that are active in a batch count."""
    print("| log | one split at 70% | period | periods | sources in all | period by period |")
    periods = {"lanl-flows": "15min", "enron": "8w", "bitcoin-otc": "12w", "collegemsg": "1w"}
    periods |= {"email-eu-dept1": "2w", "stanford-ip-asn": "3d"}
    for name, (path, options) in (TIMED_LOGS | {"lanl-flows": FLOWS}).items():
        once, period = gg.anomalies(data / path, "70%", **options), periods.get(name, "1d")
        replayed = gg.backtest(data / path, period=period, **options)
        print(
            f"| {name} | {np.mean(once.p_values[once.p_values < 1] < 0.01):.1%} | {period} | "
            f"{len(np.unique(replayed.starts))} | {len(replayed.sources):,} | "
            f"{replayed.false_alarm_rate:.1%} |",
            flush=True,
        )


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
    planted = Events(events.nodes, events.right_nodes, records, events.directed)
    return planted, events.nodes[intruder]


def planted_intruders(data: Path, n_runs: int, first_seed: int, only: list[str] | None) -> None:
    def report(name: str, n_hosts: int, ranks: list[int], alarms: list[float]) -> None:
        top = max(5, n_hosts // 200)
        cells = f"{np.mean(np.array(ranks) <= top):.0%} | {np.median(ranks):g}"
        print(f"| {name} | {n_hosts:,} | {top} | {cells} | {np.mean(alarms):.1%} |", flush=True)

    print("| log | sources | top | in the top | median rank | others under 0.01 |")
    companies = (400, 300, 4, 2), (2000, 1000, 10, 4), (8000, 6000, 30, 8)
    for sizes in companies if not only or "simulated" in only else ():
        ranks, alarms = [], []
        for seed in range(first_seed, first_seed + n_runs // sizes[3]):
            log = gg.sample_enterprise(
                *sizes[:2], n_departments=sizes[2], n_intruders=sizes[3], random_state=seed
            )
            found = gg.anomalies(log.events, log.split)
            ranks += (intruders := found.ranks_of(log.intruders)).tolist()
            alarms.append(np.delete(found.p_values < 0.01, intruders - 1).mean())
        report("simulated", sizes[0], ranks, alarms)
    for name, (path, options) in TIMED_LOGS.items():
        if only and name not in only:
            continue
        events = gg.read_events(data / path, window="auto", **options)
        firsts = np.sort(events.pairs().first)
        split = firsts[round(0.7 * len(firsts))]
        events = gg.read_events(data / path, window="auto", split=split, **options)
        clean = gg.anomalies(events, split)
        for label, share in {"unusual": 0.5, "any": 1.0}.items():
            random, ranks = np.random.default_rng(first_seed), []
            for _ in range(n_runs):
                planted, intruder = with_intruder(events, split, random, share)
                found = gg.anomalies(planted, split, n_components=clean.n_components)
                ranks.append(int(found.ranks_of([intruder])[0]))
            report(f"{name}, {label}", len(clean.sources), ranks, [np.mean(clean.p_values < 0.01)])


def timed(name: str, *arguments: object) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = "failed" if status else f"{time.perf_counter() - started:.1f} s"
    cores = usage.ru_utime + usage.ru_stime
    print(f"| {name} | {seconds} | {cores:.1f} core-s | {usage.ru_maxrss / 2**20:.2f} GiB |")


def make_month(folder: Path, n_sources: int, n_pairs: int) -> None:
    """Learn 30 days of a company with 10M events on a working day, and write the next day."""
    log = gg.sample_enterprise(
        n_sources, n_sources, n_departments=40, n_pairs=n_pairs, n_events=260_000_000, days=31
    )
    detector, names, held = gg.Detector(model="plain"), pa.array(log.names.tolist()), []

    def day_of(number: int) -> pa.Table:
        times, sources, targets = map(np.concatenate, zip(*held, strict=True))
        later = times >= (number + 1) * DAY
        held[:] = [(times[later], sources[later], targets[later])]
        ends = {"source": names.take(sources[~later]), "target": names.take(targets[~later])}
        return pa.table({"time": times[~later]} | ends)

    day, nothing = 0, None
    for batch in log.batches():
        held.append(batch)
        while batch[0][-1] >= (day + 1) * DAY:
            if day:
                detector.update(day_of(day), alerts=nothing)
            else:
                nothing = (
                    detector.fit(first := day_of(day)).score(first.slice(0, 1)).alerts(budget=0)
                )
            day += 1
    detector.settings = replace(detector.settings, model="embedding")
    detector.save(folder / "month.state")
    pv.write_csv(today := day_of(day), folder / "day.csv", pv.WriteOptions(quoting_style="none"))
    print(f"{detector}, and a day of {len(today):,} events")


def watch_speed(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.link(folder / "month.state", state := Path(scratch, "state"))
        alerts = Path(scratch, "alerts.csv")
        timed(
            "watch", "-m", "grdpg_gpu", "watch", folder / "day.csv", "--state", state, "-o", alerts
        )
    reading = f"import pyarrow.csv; pyarrow.csv.read_csv({str(folder / 'day.csv')!r})"
    timed("PyArrow, only reading the day", "-c", reading)


def long_log_speed(path: Path) -> None:
    """On a log in the layout of LANL's auth.txt, split after 41 days."""
    timed("PyArrow, only parsing three columns", "-c", STREAMING, path)
    command = "anomalies", path, "--format", "lanl-auth", "--split", 41 * DAY, "--backend", "cpu"
    timed("anomalies", "-m", "grdpg_gpu", *command)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench detection", description=__doc__)
    parser.add_argument(
        "part", choices=["attacks", "alarms", "intruders", "month", "watch", "long"]
    )
    parser.add_argument("path", nargs="?", type=Path, help="month and watch: a folder; long: a log")
    parser.add_argument("--sources", type=int, default=16_230)
    parser.add_argument("--pairs", type=int, default=419_744)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--runs", type=int, default=40, help="intruders on each log")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=["simulated", *TIMED_LOGS])
    asked = parser.parse_args(argv)
    if asked.part in ("month", "watch", "long") and asked.path is None:
        parser.error(f"{asked.part} needs a path")
    {
        "attacks": lambda: real_attacks(asked.data),
        "alarms": lambda: false_alarms(asked.data),
        "intruders": lambda: planted_intruders(asked.data, asked.runs, asked.seed, asked.only),
        "month": lambda: make_month(asked.path, asked.sources, asked.pairs),
        "watch": lambda: watch_speed(asked.path),
        "long": lambda: long_log_speed(asked.path),
    }[asked.part]()
