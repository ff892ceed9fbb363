"""Time k-means and the Gaussian mixture against scikit-learn's, and compare their objectives."""

import argparse
import time

import numpy as np
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.solvers.kmeans import kmeans
from grdpg_gpu.solvers.mixture import fit_mixture

SPREADS = {"separated": 4.0, "overlapping": 1.0}  # of the centres, in noise standard deviations


def sample(n, d, k, spread):
    random = np.random.default_rng(0)
    points = random.normal(0, spread, (k, d))[random.integers(k, size=n)] + random.normal(
        size=(n, d)
    )
    return points.astype(np.float32)


def kmeans_cost(points, labels):
    """The mean squared distance to the mean of a point's cluster, in float64."""
    clusters = (points[labels == label].astype(np.float64) for label in np.unique(labels))
    return sum(cluster.var(axis=0).sum() * len(cluster) for cluster in clusters) / len(points)


def contests(backend, points, k):
    """For each job and tool: a function of the seed to time, and the objective of its result."""

    def solve(solver, seed):
        with backend.working("cluster"):
            found = solver(backend, backend.asarray(points.T), k, seed=seed)
            return backend.to_host(found.labels), found

    return {
        ("k-means", "ours"): (
            lambda seed: solve(kmeans, seed),
            lambda result: kmeans_cost(points, result[0]),
        ),
        ("k-means", "scikit-learn"): (
            lambda seed: KMeans(k, n_init=1, random_state=seed).fit(points),
            lambda model: kmeans_cost(points, model.labels_),
        ),
        ("mixture", "ours"): (
            lambda seed: solve(fit_mixture, seed),
            lambda result: -result[1].log_likelihood / len(points),
        ),
        ("mixture", "scikit-learn"): (
            lambda seed: GaussianMixture(k, random_state=seed).fit(points),
            lambda model: -model.score(points.astype(np.float64)),
        ),
    }


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench points", description=__doc__)
    for name, default in {
        "points": 1_000_000,
        "dimensions": 10,
        "clusters": 10,
        "seeds": 3,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--job", choices=["k-means", "mixture"], help="run only this one")
    options = parser.parse_args(argv)
    backend, k = get_backend(options.backend, options.points), options.clusters
    warm_up = contests(backend, sample(20_000, options.dimensions, k, 4.0), k)

    print("| Clusters | Job | Tool | Seconds | Objective |\n|---|---|---|---:|---:|")
    for name, spread in SPREADS.items():
        points = sample(options.points, options.dimensions, k, spread)
        for (job, tool), (run, objective) in contests(backend, points, k).items():
            if options.job not in (None, job):
                continue
            warm_up[job, tool][0](0)
            rows = []
            for seed in range(options.seeds):
                start = time.perf_counter()
                result = run(seed)
                rows.append((time.perf_counter() - start, objective(result)))
            seconds, value = np.median(rows, axis=0)
            print(f"| {name} | {job} | {tool} | {seconds:.3f} | {value:.4f} |", flush=True)


if __name__ == "__main__":
    main()
