"""Samplers, coverage and memberships, measured against the truth and the clock."""

import argparse
import resource
import time

import numpy as np
from scipy.special import expit

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.models import blocks, latent
from tests.truth import (
    B2,
    B3,
    coverage,
    error_with_true_vertices,
    in_frame,
    indefinite_blocks,
    matched,
)

FIRST_SEED = 200  # No constant was chosen on these graphs.


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def timed(job, *arguments, **options):
    start = time.perf_counter()
    result = job(*arguments, **options)
    return time.perf_counter() - start, result


def two_kinds(name, chance, half):
    """A model with two kinds of nodes, and the probabilities within and between the kinds."""
    kinds, table = np.repeat([0, 1], half), chance * np.array([[1, 0.5], [0.5, 0.2]])
    if name == "block":
        return blocks.block_model([half] * 2, table, None, False), table
    if name == "directed":
        return blocks.block_model([half] * 2, table, None, True), 2 * table
    if name == "degree-corrected":
        factors = np.array([1, 0.8])  # They share a group, so thinning tells them apart.
        model = blocks.block_model([2 * half], [[chance]], factors[kinds], False)
        return model, chance * np.outer(factors, factors)
    if name == "mixed":
        return blocks.mixed_model(2 * half, table, 1.0, None, 0), table
    if name == "Hoff":
        alpha = np.log(chance / (1 - chance))
        return latent.distance_model(kinds[:, None], alpha), expit(alpha - 1 + np.eye(2))
    table = table + chance * np.diag([0, 0.6]) * (name == "RDPG")
    vertices = gg.block_vertices(table)
    return latent.product_model(vertices.positions[kinds], vertices.signs), table


def frequencies(options):
    """Edges within and between two kinds of nodes, against their expected numbers."""
    chances, backend = {1e-9: 1_000_000, 1e-6: 100_000, 1e-3: 5000, 0.1: 500, 0.9: 500}, "cpu"
    heading("Largest \\|z\\|", *(f"p = {chance:g}" for chance in chances))
    for name in ("block", "directed", "degree-corrected", "mixed", "RDPG", "GRDPG", "Hoff"):
        cells = []
        for chance, half in chances.items():
            model, table = two_kinds(name, chance, half)
            counts = np.zeros(3)
            for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
                for i, j in model.edges(get_backend(backend), seed):
                    counts += np.bincount(i // half + j // half, minlength=3)
            weights = np.eye(2).repeat(half, axis=0) if model.weights is None else model.weights
            a, b = (part.sum(axis=0) for part in (weights[:half], weights[half:]))
            own = (weights @ table * weights).sum(axis=1).reshape(2, half).sum(axis=1)
            within = (np.array([a @ table @ a, b @ table @ b]) - own) / 2
            expected = np.insert(within, 1, a @ table @ b) * options.seeds
            trials = np.array([half - 1, 2 * half, half - 1]) * half / 2 * options.seeds
            variances = expected * (1 - expected / trials / (1 + model.directed))
            cells.append(f"{abs((counts - expected) / np.sqrt(variances)).max():.1f}")
        row(name, *cells)
    cells = []
    for chance, half in chances.items():
        graph = gg.sample_kernel(
            np.repeat([[1.0], [0.5]], half, axis=0),
            lambda x, y, chance=chance: chance * (x * y)[:, 0],
            bound=chance,
            random_state=FIRST_SEED,
        ).graph
        kinds = np.array([1, 0.5, 0.25]) * chance
        expected = kinds * np.array([half - 1, 2 * half, half - 1]) * half / 2
        counts = np.bincount(sum(end // half for end in graph.to_scipy().nonzero()), minlength=3)
        cells.append(f"{abs((counts / 2 - expected) / np.sqrt(expected * (1 - kinds))).max():.1f}")
    row("kernel", *cells)


def large_model(n_nodes, n_edges, k=10):
    table = indefinite_blocks(k) - 0.09
    return [n_nodes // k] * k, table * 2 * n_edges / table.mean() / n_nodes**2


def sampling(options):
    """Seconds from the block matrix to each tool's finished graph."""
    sizes, table = large_model(options.nodes, options.edges)
    heading("Tool", "Edges", "Seconds", "Peak GB so far")
    for tool in options.tools:
        if tool == "igraph":
            import igraph

            # Its own generator in C, which is faster than the default of calling Python's.
            igraph.set_random_number_generator(None)
            seconds, graph = timed(igraph.Graph.SBM, table.tolist(), sizes)
            n_edges = graph.ecount()
        else:
            gg.sample_sbm(*large_model(10**5, 10**6), backend=options.backend)
            seconds, graph = timed(gg.sample_sbm, sizes, table, backend=options.backend)
            n_edges = graph.graph.n_edges
        del graph
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row(tool, f"{n_edges:,}", f"{seconds:.2f}", f"{peak:.1f}")


def covered_models(seed):
    random = np.random.default_rng(seed)
    factors = np.minimum(1 + random.pareto(2.5, 4000), 8)
    factors /= factors.mean()

    def sbm(sizes, table, **more):
        return gg.sample_sbm(sizes, table, random_state=seed, backend="cpu", **more)

    def mixed(n, table, alpha):
        return gg.sample_mmsbm(n, table, alpha, random_state=seed, backend="cpu")

    def clouds(n, table, spread):
        vertices = gg.block_vertices(table)
        x = vertices.positions[random.integers(2, size=n)] + random.normal(0, spread, (n, 2))
        return gg.sample_grdpg(x, vertices.signs, random_state=seed, backend="cpu")

    yield "2 blocks, (1, 1)", sbm([1200, 800], B2)
    yield "3 blocks, (1, 2)", sbm([1000] * 3, B3)
    yield "8 blocks, (7, 1)", sbm([400] * 8, indefinite_blocks(8))
    yield "2 Gaussian clouds, (1, 1)", clouds(3000, B2 * 0.8, 0.025)
    yield "4 mixed, (3, 1)", mixed(3000, indefinite_blocks(4), 0.5)
    yield "2 blocks, (1, 1)", sbm([2400, 1600], B2 * 30 / 1632)
    yield "2 blocks, Pareto degrees", sbm([2400, 1600], B2 * 30 / 1632, degree_factors=factors)
    yield "3 mixed, (2, 1)", mixed(4000, indefinite_blocks(3) * 90 / 4400, 0.1)
    yield "5 blocks, (4, 1)", sbm([1000] * 5, indefinite_blocks(5) * 30 / 1300)


def covering(options):
    """The share of true positions inside 95% regions, and of probabilities inside intervals."""
    found = {}
    for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
        for number, (name, sample) in enumerate(covered_models(seed)):
            x, n = sample.positions, sample.graph.n_nodes
            plain, normalized = (
                gg.embed(sample.graph, x.shape[1], matrix=m) for m in ("adjacency", "normalized")
            )
            truth, i = in_frame(plain, sample), np.random.default_rng(seed).permutation(n)
            flat, mixture = (gg.posterior(plain, prior=prior) for prior in ("flat", "mixture"))
            chances = (x[i] * sample.signs * x[np.roll(i, 1)]).sum(axis=1)
            _, lower, upper = flat.edge_intervals(i, np.roll(i, 1))
            errors = normalized.positions - in_frame(normalized, sample)
            figures = [
                2 * sample.graph.n_edges / n,
                coverage(flat.means - truth, flat.covariances),
                coverage(errors, gg.covariances(normalized)),
                coverage(mixture.means - truth, mixture.covariances),
                np.mean((lower <= chances) & (chances <= upper)),
                ((mixture.means - truth) ** 2).sum() / ((flat.means - truth) ** 2).sum(),
            ]
            found.setdefault((number, name), []).append(figures)
    columns = "Adjacency", "Normalized", "Mixture prior", "Edges", "Squared error, mixture ÷ flat"
    heading("Model", "Mean degree", *columns)
    for (_, name), rows in found.items():
        degree, *shares, ratio = np.mean(rows, axis=0)
        row(name, f"{degree:.0f}", *(f"{share:.1%}" for share in shares), f"{ratio:.2f}")


def memberships(options):
    """Mean absolute error of the weights, and the block matrix's largest, over its top entry."""
    heading("Model", "Mean degree", "Error", "With the true vertices", "Ratio", "Block matrix")
    uneven = np.random.default_rng(0).uniform(0.2, 1, 5000)
    for name, table, alpha, theta in [
        ("K = 3, α = (1, ½, ½)", B3, [1, 0.5, 0.5], None),
        ("K = 4, α = ½", indefinite_blocks(4), 0.5, None),
        ("K = 4, α = 1", indefinite_blocks(4), 1, None),
        ("K = 6, α = ½", indefinite_blocks(6), 0.5, None),
        ("K = 20, α = 0.05", indefinite_blocks(20) - 0.08, 0.05, None),
        ("K = 4, α = ½, θ from 0.2 to 1", indefinite_blocks(4), 0.5, uneven),
        ("K = 4, α = 0.1, sparse", indefinite_blocks(4) / 30, 0.1, None),
    ]:
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
            sample = gg.sample_mmsbm(
                5000, table, alpha, degree_factors=theta, random_state=seed, backend="cpu"
            )
            embedding = gg.embed(sample.graph, len(table))
            found = gg.memberships(embedding)
            order, error = matched(found.weights, sample.weights)
            scaled = table * (1 if theta is None else theta.mean() ** 2)
            worst = abs(found.block_matrix[order][:, order] - scaled).max() / scaled.max()
            best = error_with_true_vertices(embedding, sample, table)
            rows.append([2 * sample.graph.n_edges / 5000, error, best, worst])
        degree, error, best, worst = np.mean(rows, axis=0)
        errors = f"{error:.4f}", f"{best:.4f}", f"{error / best:.2f}"
        row(name, f"{degree:.0f}", *errors, f"{worst:.1%}")


def comparison(options):
    """How often the best score is that of the planted (d, K)."""
    flat = np.array([[0.7, 0.1], [0.2, 0.6], [0.6, 0.5]])
    factors = np.random.default_rng(0).uniform(0.3, 1, 1500)
    heading("Planted (d, K)", "Best")
    for name, table, theta in [
        ("(2, 2)", B2, None),
        ("(2, 3)", flat @ flat.T, None),
        ("(5, 5)", indefinite_blocks(5) / 3, None),
        ("(2, 2), uneven degrees", B2, factors),
    ]:
        sizes, found = [1500 // len(table)] * len(table), []
        for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
            sample = gg.sample_sbm(sizes, table, degree_factors=theta, random_state=seed)
            found.append(gg.compare_models(gg.embed(sample.graph, 6), 6).best)
        row(name, ", ".join(f"{best} × {found.count(best)}" for best in sorted(set(found))))


def speed(options):
    """Seconds at d = 10, on a mixed-membership graph of mean degree 50. Best of three."""
    results = {}
    for n in (20_000, options.nodes):  # The first pass compiles.
        table = large_model(n, 25 * n)[1]
        graph = gg.sample_mmsbm(n, table, 0.02, backend=options.backend).graph
        embedding = gg.embed(graph, 10)
        for job in (gg.embed, gg.covariances, gg.memberships):
            arguments = (graph, 10) if job is gg.embed else (embedding,)
            results[job.__name__] = min(timed(job, *arguments)[0] for _ in range(3))
    heading("Call", "Seconds", "÷ embed")
    for name, seconds in results.items():
        row(f"`{name}`", f"{seconds:.2f}", f"{seconds / results['embed']:.2f}")


JOBS = {
    "frequencies": frequencies,
    "sampling": sampling,
    "coverage": covering,
    "memberships": memberships,
    "comparison": comparison,
    "speed": speed,
}


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench models", description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seeds", type=int, default=5, help="graphs for each figure")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of sampling and speed")
    parser.add_argument("--edges", type=int, default=100_000_000, help="of sampling")
    parser.add_argument("--backend", default="cpu", help="of sampling and speed")
    tools = ["grdpg", "igraph"]
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools, help="of sampling")
    options = parser.parse_args(argv)
    JOBS[options.job](options)


if __name__ == "__main__":
    main()
