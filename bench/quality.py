"""Adjusted Rand index of our clusters and of other tools', with and without the true number.

Every tool gets each graph's largest component. graspologic's pins clash with ours, so this file
also runs as a script in its environment, and imports each tool only where it is used.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
DIRECTED = ("challenge", "drosophila", "email-eu-core", "polblogs")
TOO_SLOW = ("dblp-venues",)  # for the tools that are told its 60 classes
# These were not looked at while the default method was chosen.
HELD_OUT = [
    "actor",
    "citeseer",
    "cora-databases",
    "cora-networking",
    "cora-programming",
    "drosophila-left",
    "email-eu-core",
    "facebook-pages",
    "news-3cl2",
    "polblogs",
    "pubmed",
    "webkb-texas",
]
# Two assortative blocks and a disassortative pair; then one such block and a pair.
MIXED_RATES = {
    "mixed-4": [[8, 1, 1, 1], [1, 8, 1, 1], [1, 1, 1, 8], [1, 1, 8, 1]],
    "mixed-3": [[6, 1, 1], [1, 1, 6], [1, 6, 1]],
}


def read_labelled(folder):
    import pandas as pd

    options = {"dtype": {"source": str, "target": str, "node": str}, "keep_default_na": False}
    edges, labels = (
        pd.read_csv(folder / f"{part}.csv.gz", **options) for part in ("edges", "labels")
    )
    edges = edges[edges.source != edges.target]
    ends = [pd.Index(labels.node).get_indexer(edges[end]) for end in ("source", "target")]
    weights = np.asarray(edges.get("weight", np.ones(len(edges))), float)
    adjacency = sparse.csr_matrix((weights, ends), shape=(len(labels),) * 2)
    if not folder.name.startswith(DIRECTED):
        adjacency = adjacency + adjacency.T
    return largest_component(adjacency, labels.label.to_numpy())


def sample_mixed(rates, *, heavy_tailed, block_size=500, degree=16):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(rates)), block_size)
    activity = 1 + heavy_tailed * random.pareto(2.5, len(labels))
    chances = np.array(rates)[labels][:, labels] * np.outer(activity, activity)
    chances *= degree * len(labels) / chances.sum()
    upper = sparse.csr_matrix(np.triu(random.random(chances.shape) < chances, 1), dtype=float)
    return largest_component(upper + upper.T, labels)


def largest_component(adjacency, labels):
    components = connected_components(adjacency, directed=False)[1]
    kept = components == np.bincount(components).argmax()
    return adjacency[kept][:, kept], np.unique(labels[kept], return_inverse=True)[1]


def undirected(adjacency):
    return adjacency + adjacency.T if (adjacency != adjacency.T).nnz else adjacency


def ours(adjacency, k, seed, method="auto"):
    from grdpg_gpu.clustering.clusters import cluster

    return cluster(adjacency, k, method=method, backend="cpu", random_state=seed).labels


def scikit_network(adjacency, k, seed):
    from sklearn.cluster import KMeans
    from sknetwork.embedding import Spectral

    positions = Spectral(k).fit_transform(undirected(adjacency))
    return KMeans(k, n_init=10, random_state=seed).fit_predict(positions)


def scikit_learn(adjacency, k, seed):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(k, affinity="precomputed", eigen_solver="lobpcg", random_state=seed)
    return model.fit_predict(undirected(adjacency))


def as_igraph(adjacency, seed):
    import random

    import igraph

    random.seed(seed)
    upper = sparse.triu(undirected(adjacency)).tocoo()
    return igraph.Graph(adjacency.shape[0], np.column_stack([upper.row, upper.col])), upper.data


def leiden(adjacency, k, seed):
    """Maximises modularity, which sets its own number of clusters."""
    graph, weights = as_igraph(adjacency, seed)
    return graph.community_leiden("modularity", weights=weights, n_iterations=-1).membership


def infomap(adjacency, k, seed):
    """One trial, where igraph's default is the best of ten."""
    graph, weights = as_igraph(adjacency, seed)
    return graph.community_infomap(weights, trials=1).membership


def graspologic(adjacency, k, seed, laplacian):
    from graspologic import cluster, embed, utils

    adjacency = sparse.csr_array(adjacency)
    if adjacency.max() > 1:
        adjacency = utils.pass_to_ranks(adjacency.toarray())
    options = {"n_components": k, "algorithm": "truncated", "concat": True, "svd_seed": seed}
    if laplacian:
        model = embed.LaplacianSpectralEmbed(form="R-DAD", **options)
    else:
        model = embed.AdjacencySpectralEmbed(**options)
    mixture = cluster.GaussianCluster(k, k, covariance_type="full", n_init=3, random_state=seed)
    return mixture.fit_predict(model.fit_transform(adjacency))


TOOLS = {
    "ours": lambda adjacency, k, seed: ours(adjacency, None, seed),
    "Leiden": leiden,
    "Infomap": infomap,
    "ours, told K": ours,
    "scikit-network, told K": scikit_network,
}
MORE_TOOLS = {"ours, gmm": lambda *job: ours(*job, method="gmm"), "scikit-learn": scikit_learn}
GRASPOLOGIC = {
    "graspologic ASE": lambda *job: graspologic(*job, laplacian=False),
    "graspologic LSE": lambda *job: graspologic(*job, laplacian=True),
}


def score(tools, graphs, n_seeds):
    """Return ``{tool: {graph: mean ARI over the seeds}}``."""
    scores = {tool: {} for tool in tools}
    for name, (adjacency, labels) in graphs.items():
        print(name, file=sys.stderr)
        for tool, run in tools.items():
            with warnings.catch_warnings(action="ignore"):
                found = [run(adjacency, int(labels.max()) + 1, seed) for seed in range(n_seeds)]
            scores[tool][name] = float(np.mean([adjusted_rand_score(labels, f) for f in found]))
    return scores


def score_graspologic(python, graphs, n_seeds):
    with tempfile.TemporaryDirectory() as folder:
        for name, (adjacency, labels) in graphs.items():
            sparse.save_npz(Path(folder, f"{name}.npz"), adjacency)
            np.save(Path(folder, f"{name}.npy"), labels)
        command = [python, "-P", __file__, folder, str(n_seeds)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def table(scores, groups):
    """Markdown: a row for each group of graphs, with its mean."""
    rows = [["Graph", *scores], ["---"] + ["---:"] * len(scores)]
    for title, names in groups.items():
        digits = 2 if len(names) == 1 else 3
        means = (np.mean([column[name] for name in names]) for column in scores.values())
        rows.append([title, *(f"{mean:z.{digits}f}" for mean in means)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench quality", description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds labelled/ and tasks/")
    parser.add_argument("--more", action="store_true", help="add the mixture and scikit-learn")
    parser.add_argument("--graspologic-python", help="the Python of graspologic's environment")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps the peers' scores")
    options = parser.parse_args(argv)
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder: pass --data")

    folders = [options.data / part for part in ("labelled", "tasks")]
    paths = sorted(path.parent for folder in folders for path in folder.glob("*/labels.csv.gz"))
    real = {path.name: read_labelled(path) for path in paths if path.name not in TOO_SLOW}
    graphs = real | {
        name + "-heavy-tailed" * heavy: sample_mixed(rates, heavy_tailed=heavy)
        for name, rates in MIXED_RATES.items()
        for heavy in (False, True)
    }
    tools = TOOLS | (MORE_TOOLS if options.more else {})
    kept = json.loads(options.peers.read_text()) if options.peers and options.peers.exists() else {}
    wanted = {name: run for name, run in tools.items() if "ours" in name or name not in kept}
    scores = dict.fromkeys(tools) | kept | score(wanted, graphs, options.seeds)
    if options.graspologic_python and not GRASPOLOGIC.keys() & kept:
        scores |= score_graspologic(options.graspologic_python, graphs, options.seeds)
    if options.peers:
        options.peers.write_text(json.dumps(scores))
    groups = {name + " (held out)" * (name in HELD_OUT): [name] for name in graphs}
    for title, is_held_out in {"used in tuning": False, "held out": True}.items():
        names = [name for name in real if (name in HELD_OUT) == is_held_out]
        groups[f"**Mean of the {len(names)} real graphs {title}**"] = names
    print(table(scores, groups))


if __name__ == "__main__":
    given = {
        path.stem: (sparse.load_npz(path), np.load(path.with_suffix(".npy")))
        for path in sorted(Path(sys.argv[1]).glob("*.npz"))
    }
    print(json.dumps(score(GRASPOLOGIC, given, int(sys.argv[2]))))
