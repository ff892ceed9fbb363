"""Features against ProNE and scikit-network in a classifier, and clusters with covariates."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import iv
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

import grdpg_gpu as gg

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# The constants of ``features`` were set on the first group alone.
TUNING = "dblp-venues facebook-pages pubmed cora citeseer polblogs cora-networking news-3cl2"
TUNING += " adjnoun webkb-texas"
UNSEEN = "eurosis email-eu-core cora-programming cora-operating-systems news-5cl3"
WITH_FLOORS = ("dblp-venues", "facebook-pages", "pubmed", "cora")


def prone(adjacency, d, order=10, mu=0.2, theta=0.5):
    """Zhang and others (2019), as their code computes it, with the settings of their paper."""
    degrees, eye = adjacency.sum(axis=1), sp.eye_array(adjacency.shape[0])
    logs = sp.csr_array(adjacency / degrees[:, None])
    noise = logs.sum(axis=0) ** 0.75
    logs.data = np.log(logs.data * noise.sum() / noise[logs.indices])
    vectors, values, _ = randomized_svd(logs, d, n_iter=5, random_state=0)
    rows = normalize(vectors * np.sqrt(values))
    shifted = sp.csr_array((1 - mu) * eye - (adjacency + eye) / (degrees + 1)[:, None])
    terms = rows, shifted @ (shifted @ rows) / 2 - rows
    band = iv(0, theta) * terms[0] - 2 * iv(1, theta) * terms[1]
    for k in range(2, order):
        terms = terms[1], shifted @ (shifted @ terms[1]) - 2 * terms[1] - terms[0]
        band += (-1) ** k * 2 * iv(k, theta) * terms[1]
    vectors, values, _ = np.linalg.svd((adjacency + eye) @ (rows - band), full_matrices=False)
    return normalize(vectors * np.sqrt(values))


def spectral(adjacency, d):
    from sknetwork.embedding import Spectral

    return Spectral(d).fit_transform(sp.csr_matrix(adjacency))


def ours(adjacency, d):
    return gg.features(adjacency, d, backend="cpu").positions


def labelled(data, name):
    """The undirected adjacency of the nodes that have an edge, and their labels."""
    folder = next(data.glob(f"*/{name}"))
    graph = gg.read_graph(folder / "edges.csv.gz", directed=False, weight=False)
    adjacency = graph.to_scipy()
    kept = adjacency.sum(axis=1) > 0
    labels = pd.read_csv(folder / "labels.csv.gz", index_col="node").label[graph.nodes[kept]]
    return adjacency[kept][:, kept], labels.to_numpy(str)


def accuracy(rows, labels, n_splits=5):
    """Learn from 5% of the labels, from 10% under 10,000 nodes, and from 30% under 500."""
    n, scores = len(labels), []
    for seed in range(n_splits):
        share = 0.05 if n > 10_000 else 0.1 if n > 500 else 0.3
        train, test = np.split(np.random.default_rng(seed).permutation(n), [int(share * n)])
        model = LogisticRegression(max_iter=300).fit(rows[train], labels[train])
        scores.append(model.score(rows[test], labels[test]))
    return np.mean(scores)


def classification(options):
    """The floor: level with the better peer on each of ``WITH_FLOORS``."""
    holds = True
    print("| graph | features | ProNE | scikit-network | margin |")
    for name in options.graphs or f"{TUNING} {UNSEEN}".split():
        adjacency, labels = labelled(options.data, name)
        d = min(128, len(labels) // 2)
        scores = [accuracy(method(adjacency, d), labels) for method in (ours, prone, spectral)]
        margin = scores[0] - max(scores[1:])
        holds &= margin >= 0 or name not in WITH_FLOORS
        print(
            f"| {name} |", *(f"{score:.3f} |" for score in scores), f"{margin:+.3f} |", flush=True
        )
    return holds


def speed(options):
    """The floor: twice as fast as scikit-network, at d = 128."""
    ratios = []
    print("| graph | features, s | ProNE, s | scikit-network, s | ratio |")
    for name in options.graphs or WITH_FLOORS:
        adjacency, seconds = labelled(options.data, name)[0], []
        ours(adjacency, 128)  # Compiles the kernels.
        for method in (ours, prone, spectral):
            start = time.perf_counter()
            method(adjacency, 128)
            seconds.append(time.perf_counter() - start)
        ratios.append(seconds[2] / seconds[0])
        print(f"| {name} |", *(f"{x:.2f} |" for x in seconds), f"{ratios[-1]:.1f} |", flush=True)
    return min(ratios) >= 2


def covariates(options):
    """The floor: an ARI of 0.35 on citeseer with its words, which is graspologic's."""
    folder = options.data / "tasks" / "citeseer"
    graph, words = gg.read_graph(folder / "edges.csv.gz"), pd.read_csv(folder / "words.csv.gz")
    labels = pd.read_csv(folder / "labels.csv.gz", index_col="node").label[graph.nodes].to_numpy()
    wrong = words.assign(
        node=np.random.default_rng(0).permutation(words.node.max() + 1)[words.node]
    )
    print("| covariates | ARI, told K | ARI | accuracy |")
    found = {}
    for name, table in {"none": None, "words": words, "other papers' words": wrong}.items():
        clusterings = (gg.cluster(graph, k, covariates=table) for k in (6, None))
        found[name] = [adjusted_rand_score(labels, one.labels) for one in clusterings]
        found[name].append(accuracy(gg.features(graph, covariates=table).positions, labels))
        print(f"| {name} |", *(f"{score:.3f} |" for score in found[name]), flush=True)
    return found["words"][0] >= 0.35


def main(argv):
    parts = {"classification": classification, "speed": speed, "covariates": covariates}
    parser = argparse.ArgumentParser("python -m bench features", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="left out, all")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--graphs", nargs="+", help="folders with edges.csv.gz and labels.csv.gz")
    options = parser.parse_args(argv)
    missed = [name for name in options.parts or parts if not parts[name](options)]
    print(f"Under its floor: {', '.join(missed)}" if missed else "Every floor holds.")
    return int(bool(missed))
