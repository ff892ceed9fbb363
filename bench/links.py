"""Link prediction on real logs, recommendations against GF-CF, and the time on a large graph."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

import grdpg_gpu as gg
from bench.table.scene import Scene

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# The blend's constants were set on the first four, and on lastfm-artists.
LOGS = {
    "collegemsg": ("temporal/collegemsg/events.csv.gz", {"directed": True}),
    "enron": ("temporal/enron/events.csv.gz", {"directed": True}),
    "stanford-ip-asn": ("temporal/stanford-ip-asn/events.csv.gz", {"bipartite": True}),
    "lanl-auth-sample": ("temporal/lanl-auth-sample/events.csv.gz", {"directed": True}),
    "lanl-user-computer": ("large/lanl-user-computer/edges.csv.gz", {"bipartite": True}),
    "email-eu-dept1": ("formats/email-Eu-core-temporal-Dept1.txt", {"directed": True, "time": 3}),
    "bitcoin-otc": ("formats/soc-sign-bitcoinotc.csv", {"directed": True, "time": 4}),
    "darpa-1998": ("temporal/darpa-1998/events.csv.gz", {"directed": True}),
}
TOP = 20


def logs(options):
    """The floors: a margin of −0.01 on each log, and +0.02 on average."""
    names, margins = ["blend", "magnitude", "positive", "degree-product", "adamic-adar"], []
    print("| log | read as |", " | ".join(names), "| margin | recall at 10 | popularity's |")
    for name, (path, kind) in LOGS.items():
        readings = {
            next(iter(kind)): kind,
            "undirected": kind | {"directed": False, "bipartite": False},
        }
        for label, reading in readings.items():
            found = gg.links(options.data / path, split="70%", **reading).evaluation
            margins.append(found.auc["blend"] - max(found.auc[rule] for rule in names[3:]))
            cells = [f"{found.auc[predictor]:.3f}" for predictor in names] + [f"{margins[-1]:+.3f}"]
            cells += [f"{found.recall[predictor]:.3f}" for predictor in ("blend", "popularity")]
            print(f"| {name} | {label} |", " | ".join(cells), "|", flush=True)
    print(f"Margin: least {min(margins):+.3f}, mean {np.mean(margins):+.3f}")
    return min(margins) >= -0.01 and np.mean(margins) >= 0.02


def gf_cf(ratings, rank=256, weight=0.3):
    """Shen and others (2021), with the settings of their code: a walk, and an ideal low-pass."""
    users, items = (np.sqrt(ratings.sum(axis=axis).clip(1)) for axis in (1, 0))
    normalized = csr_array(ratings / users[:, None] / items)
    axes = svds(normalized, rank, rng=0)[2]
    walks = (ratings @ normalized.T @ normalized).toarray()
    return walks + weight * (ratings @ (axes / items).T) @ (axes * items)


def recommendations(options):
    """The floor: level with GF-CF. Every test pair counts, those with an unseen end too."""
    train, test = (pd.read_csv(options.split / f"{part}.csv.gz") for part in ("train", "test"))
    shape = [max(part.iloc[:, end].max() for part in (train, test)) + 1 for end in (0, 1)]
    ratings, wanted = (
        csr_array((np.ones(len(part)), part.to_numpy(int)[:, :2].T), shape)
        for part in (train, test)
    )

    def best(scores):
        scores = np.where(ratings.toarray() > 0, -np.inf, scores)
        return np.arange(shape[0]).repeat(TOP), np.argsort(-scores, axis=1)[:, :TOP].ravel()

    def ours(method):
        graph = gg.Graph.from_edges(*(train[column] for column in train), bipartite=True)
        found = gg.links(graph, top=TOP, method=method)
        return found.sources, found.targets

    contenders = {
        "links": lambda: ours("blend"),
        "links, method grdpg": lambda: ours("grdpg"),
        "GF-CF": lambda: best(gf_cf(ratings)),
        "popularity": lambda: best(ratings.sum(axis=0)),
    }
    counts, recalls = wanted.sum(axis=1), {}
    for name, recommend in contenders.items():
        users, items = recommend()
        hits = np.bincount(users, wanted[users, items], shape[0])
        recalls[name] = np.mean(hits[counts > 0] / counts[counts > 0])
        print(f"| {name} | {recalls[name]:.4f} |", flush=True)
    return recalls["links"] >= recalls["GF-CF"]


def large(options):
    """The floors: 60 s and 5 GiB. The memory is the whole process's, drawing the graph included."""
    with tempfile.TemporaryDirectory() as folder:
        gg.links(Scene(110_000, folder).graph, top=10)  # Compiles the kernels.
        graph = Scene(options.nodes, folder).graph
    start = time.perf_counter()
    found = gg.links(graph, top=10, backend="cpu")
    seconds = time.perf_counter() - start
    gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{graph}: {seconds:.1f} s, {gib:.1f} GiB, {found.recall:.1%} of the best pairs found")
    return seconds <= 60 and gib <= 5


def main(argv):
    parts = {"logs": logs, "recommendations": recommendations, "large": large}
    parser = argparse.ArgumentParser("python -m bench links", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="left out, all")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--split",
        type=Path,
        default=DATA / "tasks" / "lastfm-artists",
        help="a folder with train.csv.gz and test.csv.gz: numbered users and items, and any weight",
    )
    parser.add_argument("--nodes", type=int, default=3_000_000)
    options = parser.parse_args(argv)
    missed = [name for name in options.parts or parts if not parts[name](options)]
    print(f"Under its floor: {', '.join(missed)}" if missed else "Every floor holds.")
    return int(bool(missed))
