"""Graphs of many blocks: adjusted Rand index and seconds, with K left out.

Each time runs from a SciPy matrix to labels. scikit-network's is its Louvain, which needs no K.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import grdpg_gpu as gg
from bench.quality import DATA, TOOLS, read_labelled, undirected

PARTNERS = {
    "communities": lambda blocks, random: blocks,
    "pairs": lambda blocks, random: blocks ^ 1,
    "four-partners": lambda blocks, random: blocks + random.choice([1, 7], len(blocks)),
}
DRAWN = [("pairs", 100, 100), ("four-partners", 100, 100), ("four-partners", 1000, 50)]
DRAWN += [("communities", 2000, 20), ("communities", 2000, 50), ("pairs", 2000, 30)]


def drawn(kind, k, size):
    """Mean degree 20. Four edges in five join a block to a partner, and the rest go anywhere."""
    random, n = np.random.default_rng(0), k * size
    sources, anywhere = random.integers(n, size=(2, 10 * n))
    planted = PARTNERS[kind](sources // size, random) % k * size + anywhere % size
    targets = np.where(random.random(10 * n) < 0.2, anywhere, planted)
    names = random.permutation(n)
    graph = gg.Graph.from_indices(names[sources], names[targets], None, np.arange(n))
    return sparse.csr_matrix(graph.to_scipy()), np.argsort(names) // size


def challenge(n):
    """The Graph Challenge's model of 2022, with high overlap and high variation in size."""
    random, k, n_edges = np.random.default_rng(0), int(n**0.35), int(23.7 * n)
    sizes = random.multinomial(n, random.dirichlet(np.full(k, 2.0)))
    starts, extra = np.cumsum(sizes) - sizes, sizes**2.0 * (1.9 * (k - 1) - 1)
    counts = random.multinomial(n_edges, np.append(extra, n**2.0) / (extra.sum() + n**2.0))
    names = random.permutation(n).astype(np.int32)
    spans = list(zip([*starts, 0], [*(starts + sizes), n], counts, strict=True))
    ends = (np.concatenate([names[random.integers(*span)] for span in spans]) for _ in range(2))
    return *ends, np.repeat(range(k), sizes)[np.argsort(names)]


def louvain(adjacency, k, seed):
    from sknetwork.clustering import Louvain

    return Louvain(random_state=seed).fit_predict(undirected(adjacency))


def main(argv=None):
    tools = {name: TOOLS[name] for name in ("ours", "Infomap", "Leiden")}
    tools["scikit-network"] = louvain
    parser = argparse.ArgumentParser(prog="python -m bench blocks", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds many/")
    parser.add_argument("--tools", nargs="+", choices=tools, default=list(tools))
    parser.add_argument("--nodes", type=int, nargs=2, default=[0, 10**9], help="least and most")
    parser.add_argument("--challenge", type=int, metavar="NODES", help="run only this model")
    options = parser.parse_args(argv)

    gg.cluster(drawn("pairs", 100, 100)[0], backend="cpu")  # Loads the kernels.
    if options.challenge:
        *ends, truth = challenge(options.challenge)
        start = time.perf_counter()
        found = gg.cluster(gg.Graph.from_edges(*ends, directed=True, backend="cpu"))
        seconds, peak = time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 2**20
        score = normalized_mutual_info_score(truth[found.nodes], found.labels)
        print(f"{found.n_clusters} of {truth.max() + 1} blocks, NMI {score:.3f},", end=" ")
        print(f"{seconds:.1f} s from the edges, {peak:.2f} GiB")
        return

    graphs = {path.name: read_labelled(path) for path in sorted(options.data.glob("many/*"))}
    graphs |= {f"{k}x{size}-{kind}": drawn(kind, k, size) for kind, k, size in DRAWN}
    print(f"| Graph | Nodes | K | {' | '.join(options.tools)} |")
    print("|---|" + "---:|" * (2 + len(options.tools)))
    for name, (adjacency, truth) in graphs.items():
        if options.nodes[0] <= len(truth) <= options.nodes[1]:
            cells = [name, f"{len(truth):,}", f"{truth.max() + 1:,}"]
            for tool in options.tools:
                start = time.perf_counter()
                labels = tools[tool](adjacency, None, 0)
                seconds = time.perf_counter() - start
                cells.append(f"{adjusted_rand_score(truth, labels):.3f} in {seconds:.2f} s")
            print(f"| {' | '.join(cells)} |", flush=True)
