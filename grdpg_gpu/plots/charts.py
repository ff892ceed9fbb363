"""Plots of a few numbers: the spectrum, the block matrix and ROC curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator, NullLocator

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.clustering.overview import Mixing, Scree, embedding_scree, graph_scree, mixing
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.plots.style import BLUE, GREY, ORANGE, axes_or_new, colors, legend, literal, short
from grdpg_gpu.readers.inputs import as_graph

_MOST_WRITTEN = 10  # rows, for a number in each cell
_MOST_NAMED = 30
_MOST_STEPS = 2000


def scree(graph: Any, *, random_state: int = 0, ax: Axes | None = None) -> Axes:
    """Plot signed eigenvalues in their order, over the band that noise alone would fill.

    Parameters
    ----------
    graph
        Anything that ``embed`` takes: the values are then those that choose the dimension. Or an
        ``Embedding``, for its own values. That has a band if it is of the adjacency or the default
        regularized matrix, and has not been saved.
    """
    if isinstance(graph, Embedding):
        found = embedding_scree(graph, random_state)
    else:
        found = graph if isinstance(graph, Scree) else graph_scree(as_graph(graph), random_state)
    ax, values, edge = axes_or_new(ax), found.values, found.edge
    numbers = np.arange(1, len(values) + 1)
    clear = np.argsort(np.argsort(-abs(values), kind="stable")) < found.n_signal
    kinds = [
        (clear & (values >= 0), BLUE, "Positive" if found.signed else "Above the noise"),
        (clear & (values < 0), ORANGE, "Negative"),
        (~clear, GREY, "In the noise"),
    ]
    for chosen, color, label in kinds:
        if chosen.any():
            ax.vlines(numbers[chosen], 0, values[chosen], color=color, linewidth=1)
            size = 6 if len(values) <= 30 else 3.5
            ax.plot(numbers[chosen], values[chosen], "o", color=color, ms=size, label=label)
    if edge is not None:
        band: Any = {"color": GREY, "alpha": 0.25, "linewidth": 0, "zorder": 0}
        ax.axhspan(-edge * found.signed, edge, label=f"Noise, up to {edge:.3g}", **band)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    kind = "Eigenvalue" if found.signed else "Singular value"
    ax.set(xlabel="Dimension", ylabel=f"{kind} of the {found.matrix} matrix")
    ax.set_xlim(0.4, len(values) + 0.6)
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        fontsize="small",
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
        borderaxespad=0,
    )
    return ax


def block_matrix(
    result: Any, *, names: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """Show how strongly each block connects to each.

    Parameters
    ----------
    result
        ``Memberships`` or a square array, for B itself. Or a ``Clustering``, for the weight
        between clusters over what their degrees alone would give.
    names
        Of the blocks.
    """
    if isinstance(result, Clustering):
        result = mixing(result.embedding.graph.with_edges(), result)
    relative = isinstance(result, Mixing)
    table = result.lifts if relative else on_host(getattr(result, "block_matrix", result))
    table = np.asarray(table)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or table.dtype.kind not in "iuf":
        raise InputError("block_matrix takes a Clustering, Memberships or a square array.")
    if names is not None and len(names) != len(table):
        raise InputError(f"There are {len(names):,} names for {len(table):,} blocks.")
    ax = axes_or_new(ax)
    if relative:
        reach = float(np.clip(np.nanmax(table, initial=0), 4, 32))
        image = ax.imshow(table.clip(1 / reach), cmap="RdBu_r", norm=LogNorm(1 / reach, reach))
        bar = ax.figure.colorbar(image, ax=ax, label="Times what chance would give")
        ticks = [tick for tick in (1 / 16, 1 / 4, 1, 4, 16) if 1 / reach <= tick <= reach]
        bar.set_ticks(ticks, labels=[f"{t:g}" if t >= 1 else f"1/{1 / t:g}" for t in ticks])
        bar.ax.yaxis.set_minor_locator(NullLocator())
    else:
        image = ax.imshow(table, cmap="Blues", vmin=min(0, table.min()))
        ax.figure.colorbar(image, ax=ax, label="B")
    image.set_interpolation("nearest")
    for (i, j), value in np.ndenumerate(table) if len(table) <= _MOST_WRITTEN else ():
        if np.isfinite(value):
            dark = np.dot(image.to_rgba(image.get_array()[i, j])[:3], [0.3, 0.6, 0.1]) < 0.5  # type: ignore[index]
            text = f"{value:.0f}" if value >= 10 else f"{value:.2f}" if relative else f"{value:.2g}"
            color, size = "white" if dark else "black", 10 - len(table) / 3
            ax.text(j, i, text, ha="center", va="center", color=color, size=size)
    _number_blocks(ax, len(table), names)
    noun = "Cluster" if relative else "Block"
    same = np.allclose(table, table.T, equal_nan=True)
    ax.set(xlabel=noun if same else f"{noun} of the target")
    ax.set(ylabel=noun if same else f"{noun} of the source")
    return ax


def _number_blocks(ax: Axes, count: int, names: Sequence[Any] | None) -> None:
    shown = range(0, count, -(-count // (_MOST_NAMED if names is not None else 16)))
    labels = [short(i if names is None else list(names)[i]) for i in shown]
    ax.set_xticks(shown, labels, rotation=0 if names is None else 90)
    ax.set_yticks(shown, labels)
    literal([*ax.get_xticklabels(), *ax.get_yticklabels()])


def roc(result: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each predictor's ROC curve, with its area.

    Parameters
    ----------
    result
        What ``links(..., split=...)`` returned, or a dictionary from names to pairs of false and
        true positive rates.
    """
    curves = getattr(getattr(result, "evaluation", result), "roc", result)
    if not isinstance(curves, Mapping):
        raise InputError("roc takes the result of links with a split, or a dictionary of curves.")
    ax, lines, labels = axes_or_new(ax), [], []
    for (name, curve), color in zip(curves.items(), colors(len(curves)), strict=True):
        false, true = map(np.asarray, curve)
        # Evenly along the curve, which keeps both ends of every long step.
        cells = np.floor((false + true) * _MOST_STEPS / 4)
        kept = (np.diff(cells, prepend=-1) != 0) | (np.diff(cells, append=-1) != 0)
        lines += ax.plot(false[kept], true[kept], color=color)
        labels.append(f"{short(name)} (AUC {np.trapezoid(true, false):.3f})")
    ax.plot([0, 1], [0, 1], ":", color=GREY)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    legend(ax, lines, labels, loc="lower right")
    return ax
