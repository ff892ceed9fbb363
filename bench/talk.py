"""Draws the simulations of Rubin-Delanchy's talk on the generalised random dot product graph."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Polygon

import grdpg_gpu as gg
from tests.truth import B2, B3, matched

COLOURS = np.array([[0.0, 0.45, 0.70], [0.90, 0.55, 0.0], [0.0, 0.62, 0.45]])
DOTS = {"s": 4, "linewidths": 0}
ALPHA = [1, 0.5, 0.5]


def aligned(sample):
    embedding = gg.embed(sample.graph, len(sample.signs))
    element = gg.align(embedding, sample.positions, sample.signs)
    return embedding, element, embedding.positions @ element


def outline(axes, centre, covariance, **style):
    found = gg.ellipses(covariance)
    axes.add_patch(
        Ellipse(centre, found.widths, found.heights, angle=found.angles, fill=False, **style)
    )


def block_model():
    """The clouds of a block model, with the ellipses that the central limit theorem predicts."""
    figure = Figure((9, 4), layout="constrained")
    table, shares = np.array([[0.05, 0.3], [0.3, 0.15]]), np.array([0.6, 0.4])
    vertices = gg.block_vertices(table)
    v, signs = vertices.positions, vertices.signs
    limits = gg.limit_covariances(v, v, signs, shares=shares)
    for axes, n in zip(figure.subplots(1, 2, sharex=True, sharey=True), (500, 4000), strict=True):
        sample = gg.sample_sbm(shares * n, table)
        embedding, element, x = aligned(sample)
        estimates = element.T @ gg.covariances(embedding) @ element
        axes.scatter(*x.T, c=COLOURS[sample.labels], alpha=0.7, **DOTS)
        for block, centre in enumerate(v):
            mean = estimates[sample.labels == block].mean(axis=0)
            outline(axes, centre, limits[block] / n, label="95%, Ψ(x)/n")
            outline(axes, centre, mean, color="crimson", ls=":", label="95%, from the graph")
        axes.plot(*v.T, "k+", label="True position")
        axes.set(title=f"Two blocks, signature (1, 1), n = {n:,}", xlabel="x₁ (+)")
    figure.axes[0].set_ylabel("x₂ (−)")
    handles, labels = axes.get_legend_handles_labels()
    axes.legend(handles[2:], labels[2:])
    return figure


def simplex():
    """Mixed memberships fill the triangle whose corners are the blocks."""
    figure = Figure((9, 4), layout="constrained")
    sample, vertices = gg.sample_mmsbm(5000, B3, ALPHA), gg.block_vertices(B3).positions
    embedding, element, x = aligned(sample)
    found = gg.memberships(embedding)
    order, error = matched(found.weights, sample.weights)
    left, right = figure.subplots(1, 2)
    left.scatter(*x[:, 1:].T, c=sample.weights @ COLOURS, **DOTS)
    left.add_patch(Polygon(vertices[:, 1:], fill=False, label="True simplex"))
    corners = (found.vertices @ element)[:, 1:]
    left.add_patch(Polygon(corners, fill=False, color="crimson", ls="--", label="Estimated"))
    left.set(title="Mixed membership, signature (1, 2), n = 5,000")
    left.set(xlabel="x₂ (−)", ylabel="x₃ (−)")
    left.legend()
    for block, colour in enumerate(COLOURS):
        pairs = sample.weights[:1000, block], found.weights[:1000, order[block]]
        right.scatter(*pairs, color=colour, label=f"Block {block + 1}", **DOTS)
    right.axline((0, 0), slope=1, color="black", lw=0.8)
    right.set(title=f"Mean absolute error {error:.3f}", xlabel="True weight", ylabel="Estimate")
    right.legend(markerscale=3)
    return figure


def identifiability():
    """Three sets of positions that give every pair of nodes the same probability."""
    figure = Figure((10, 3.5), layout="constrained")
    sample = gg.sample_mmsbm(1500, B3, ALPHA)
    vertices, (c, s) = gg.block_vertices(B3).positions, (np.cos(2), np.sin(2))
    turn = np.array([[1, 0, 0], [0, c, s], [0, -s, c]])
    c, s = np.cosh(1.2), np.sinh(1.2)
    boost = np.array([[c, s, 0], [s, c, 0], [0, 0, 1]])
    elements = {"Identity": np.eye(3), "Rotation by 2": turn, "Hyperbolic rotation by 1.2": boost}
    panels = figure.subplots(1, 3, sharey=True, width_ratios=[1, 1, 1.5])
    for axes, (name, element) in zip(panels, elements.items(), strict=True):
        x, corners = sample.positions @ element, vertices @ element
        assert np.allclose(x * sample.signs @ x[:9].T, sample.weights @ B3 @ sample.weights[:9].T)
        axes.scatter(*x[:, 1:].T, c=sample.weights @ COLOURS, **DOTS)
        axes.add_patch(Polygon(corners[:, 1:], fill=False))
        sides = np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1)
        title = f"{name}\nsides {', '.join(f'{side:.2f}' for side in sides)}"
        half = 0.7 * (1.5 if element is boost else 1)
        middle = (corners[:, 1].min() + corners[:, 1].max()) / 2
        axes.set(title=title, xlabel="x₂ (−)", xlim=(middle - half, middle + half), aspect=1)
        axes.locator_params(nbins=4, steps=[1, 5, 10])
    panels[0].set(ylabel="x₃ (−)", ylim=(-0.7, 0.7))
    return figure


def largest_error():
    """The 2-to-infinity error falls as √(log n / n)."""
    figure = Figure((5.5, 4), layout="constrained")
    axes, sizes = figure.subplots(), np.array([250, 500, 1000, 2000, 4000])
    errors = np.empty((2, len(sizes), 5))
    for at, seed in np.ndindex(errors.shape[1:]):
        sample = gg.sample_sbm(sizes[at] * np.array([3, 2]) // 5, B2, random_state=seed)
        x = aligned(sample)[2]
        typical = np.sqrt(((x - sample.positions) ** 2).sum(axis=1).mean())
        errors[:, at, seed] = gg.two_to_infinity(x, sample.positions), typical
    rates = {"√(log n / n)": np.sqrt(np.log(sizes) / sizes), "1/√n": sizes**-0.5}
    for name, found, law, colour in zip(("Largest", "RMS"), errors, rates, COLOURS, strict=False):
        slope = np.polyfit(np.log(sizes), np.log(found).mean(axis=1), 1)[0]
        axes.loglog(
            sizes.repeat(5), found.ravel(), ".", color=colour, label=f"{name}, slope −{-slope:.2f}"
        )
        scale = np.exp(np.log(found / rates[law][:, None]).mean())
        axes.loglog(sizes, scale * rates[law], color=colour, lw=0.8, label=f"∝ {law}")
    axes.minorticks_off()
    axes.set_xticks(sizes, [f"{n:,}" for n in sizes])
    axes.set_yticks(ticks := [0.02, 0.05, 0.1, 0.2], map(str, ticks))
    axes.set(title="Error of the aligned embedding", xlabel="Nodes, n", ylabel="Distance")
    axes.legend()
    return figure


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m bench talk", description=__doc__)
    default = Path(__file__).resolve().parents[1] / "docs" / "figures"
    parser.add_argument("--folder", type=Path, default=default)
    folder = parser.parse_args(argv).folder
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (block_model, simplex, identifiability, largest_error):
        path = folder / f"{draw.__name__.replace('_', '-')}.png"
        draw().savefig(path, dpi=100)
        print(path)


if __name__ == "__main__":
    main()
