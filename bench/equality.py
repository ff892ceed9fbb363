"""The size and power of the two-graph test: how often it rejects at the 5% level."""

import argparse

import numpy as np

import grdpg_gpu as gg

N = 400
RATES = np.array([[0.03, 0.09], [0.09, 0.04]])  # signature (1, 1), mean degree 25
BLOCKS = np.arange(N) % 2


def chances(rates=RATES, blocks=BLOCKS):
    return np.asarray(rates)[blocks][:, blocks]


def draw(random, chances, *, directed=False, counts=False):
    edges = random.poisson(chances) if counts else random.random(chances.shape) < chances
    edges = edges * (1 - np.eye(len(edges)))
    return gg.Graph.from_matrix(edges if directed else np.triu(edges) + np.triu(edges).T)


def moved(n_nodes):
    return chances(blocks=np.where(np.arange(N) < n_nodes, 1 - BLOCKS, BLOCKS))


def cases():
    """The chances of an edge in each graph, and how to draw them."""
    same = chances()
    activity = 1 + np.random.default_rng(0).pareto(2, N)
    hubs = np.minimum(same * np.outer(activity, activity) / activity.mean() ** 2, 1)
    contrast = chances([[1, -1], [-1, 1]])
    return {
        "None": (same, same, {}),
        "None, mean degree 2.5": (same / 10, same / 10, {}),
        "None, heavy-tailed degrees": (hubs, hubs, {}),
        "None, directed counts": (10 * same, 10 * same, {"directed": True, "counts": True}),
        "8 nodes change block": (same, moved(8), {}),
        "16 nodes change block": (same, moved(16), {}),
        "One block's own rate rises by 10%": (same, chances(RATES * [[1, 1], [1, 1.1]]), {}),
        "One block's own rate rises by 30%": (same, chances(RATES * [[1, 1], [1, 1.3]]), {}),
        "Signature (2, 0) becomes (1, 1)": (0.06 + 0.02 * contrast, 0.06 - 0.02 * contrast, {}),
    }


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench equality", description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--resamples", type=int, default=39)
    options = parser.parse_args(argv)
    print("| Change | Rejected at 5% |\n|---|---:|")
    for number, (name, (*both, how)) in enumerate(cases().items()):
        random, n_rejected = np.random.default_rng(number), 0
        for seed in range(options.trials):
            graphs = (draw(random, side, **how) for side in both)
            found = gg.latent_position_test(
                *graphs, n_resamples=options.resamples, random_state=seed
            )
            n_rejected += found.p_value <= 0.05
        print(f"| {name} | {n_rejected / options.trials:.1%} |", flush=True)
