"""Plots with a point for each node. A large graph shows a sample that misses no cluster."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.clustering import maps
from grdpg_gpu.clustering.overview import node_labels
from grdpg_gpu.clustering.result import Clustering
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.plots.style import GREY, axes_or_new, colors, legend, short
from grdpg_gpu.statistics import covariances as uncertainty
from grdpg_gpu.statistics.memberships import Memberships

MOST_POINTS = 30_000
_MOST_IN_LEGEND = 12
_MOST_NODE_ELLIPSES = 20


class _Groups(NamedTuple):
    numbers: np.ndarray  # for each node, from 0; −1 for no cluster
    names: list[Any]


def _groups(labels: Any, n_nodes: int) -> _Groups:
    if labels is None:
        return _Groups(np.zeros(n_nodes, int), [])
    labels = node_labels(labels) if isinstance(labels, Clustering) else np.asarray(on_host(labels))
    if labels.shape != (n_nodes,):
        raise InputError(f"labels must have one entry for each of the {n_nodes:,} nodes.")
    names, numbers = np.unique(
        labels.astype(str) if labels.dtype == object else labels, return_inverse=True
    )
    unassigned = int(names.dtype.kind == "i" and names[0] == -1)
    return _Groups(numbers - unassigned, names[unassigned:].tolist())


def _points(embedding: Any) -> np.ndarray:
    if not isinstance(embedding, Embedding):
        raise InputError(f"Give an Embedding, not {type(embedding).__name__}. Call embed.")
    return maps.node_points(embedding)


def _scatter(ax: Axes, places: np.ndarray, shades: np.ndarray, n_nodes: int) -> None:
    size, alpha = np.clip(12_000 / len(places), 1.5, 30), np.clip(8000 / len(places), 0.4, 0.85)
    ax.scatter(
        places[:, 0],
        places[:, 1],
        s=size,
        c=shades,
        alpha=alpha,
        linewidths=0,
        rasterized=len(places) > 2000,
    )
    if len(places) < n_nodes:
        ax.set_title(f"{len(places):,} of {n_nodes:,} nodes", loc="right", size="small")


def _scatter_groups(ax: Axes, places: np.ndarray, rows: np.ndarray, groups: _Groups) -> None:
    palette = np.vstack([colors(max(len(groups.names), 1)), to_rgb(GREY)])
    _scatter(ax, places, palette[groups.numbers[rows]], len(groups.numbers))
    if groups.names:
        counts = np.bincount(groups.numbers + 1)
        shown = np.sort(np.argsort(-counts[1:], kind="stable")[:_MOST_IN_LEGEND]).tolist()
        labels = [short(groups.names[i]) for i in shown] + ["None"] * bool(counts[0])
        handles = [Line2D([], [], ls="", marker="o", color=palette[i]) for i in [*shown, -1]]
        title = f"Largest of {len(groups.names):,}" if len(shown) < len(groups.names) else None
        outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        legend(ax, handles[: len(labels)], labels, title=title, **outside)


def coordinates(
    embedding: Embedding,
    labels: Any = None,
    *,
    dimensions: tuple[int, int] = (0, 1),
    ellipses: Any = "clusters",
    level: float = 0.95,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot two coordinates of each node.

    Parameters
    ----------
    labels
        A ``Clustering``, or any label for each node. If bipartite, targets follow sources.
    dimensions
        Columns of ``positions``, from 0. If directed, those of ``right_positions`` come next.
    ellipses
        ``"clusters"``: where a Gaussian fitted to each label has ``level`` of its mass. Or the
        result of ``covariances``, for the confidence ellipses of up to 20 nodes. Or None.
    """
    points = _points(embedding)
    if len(dimensions) != 2 or len(set(dimensions) & set(range(points.shape[1]))) != 2:
        raise InputError(
            f"dimensions must be two of the {points.shape[1]} columns, from 0, not {dimensions}."
        )
    shape = (len(points), *[points.shape[1]] * 2)
    by_cluster = isinstance(ellipses, str) and ellipses == "clusters"
    if not (by_cluster or ellipses is None or getattr(ellipses, "shape", None) == shape):
        raise InputError(f"ellipses must be 'clusters', None, or covariances of shape {shape}.")
    uncertainty.check_level(level)
    plane, groups = points[:, list(dimensions)], _groups(labels, len(points))
    ax, rows = axes_or_new(ax), maps.fair_sample(groups.numbers, MOST_POINTS, random_state)
    _scatter_groups(ax, plane[rows], rows, groups)
    if by_cluster and groups.names:
        _outline(ax, *maps.group_moments(plane, groups.numbers), level, (0, 1))
    elif not by_cluster and ellipses is not None:
        rows = rows[:_MOST_NODE_ELLIPSES]
        _outline(ax, plane[rows], on_host(ellipses)[rows], level, dimensions)
    x, y = (_coordinate_name(embedding, column) for column in dimensions)
    ax.set(xlabel=x, ylabel=y)
    return ax


def _outline(
    ax: Axes, centres: np.ndarray, covariances: np.ndarray, level: float, axes: tuple[int, int]
) -> None:
    found = uncertainty.ellipses(covariances, level, axes=axes)
    place: Any = {"units": "xy", "offsets": centres, "offset_transform": ax.transData}
    style: Any = {"facecolors": "none", "edgecolors": "0.15", "linewidths": 0.7}
    ax.add_collection(
        EllipseCollection(found.widths, found.heights, found.angles, **place, **style)
    )


def _coordinate_name(embedding: Embedding, column: int) -> str:
    side, column = divmod(column, embedding.n_components)
    kind = "eigenvalue" if embedding.graph.symmetric else "singular value"
    return f"{'xy'[side]}{column + 1} ({kind} {embedding.eigenvalues.tolist()[column]:.3g})"


def simplex(memberships: Memberships, *, random_state: int = 0, ax: Axes | None = None) -> Axes:
    """Plot each node among the blocks, drawn to each by its weight.

    Three blocks make the simplex itself. More make a polygon, in which two mixtures can share a
    place; their colours still differ. Two blocks make a histogram.
    """
    if not isinstance(memberships, Memberships):
        raise InputError(f"Give Memberships, not {type(memberships).__name__}. Call memberships.")
    weights, ax = on_host(memberships.weights), axes_or_new(ax)
    k, palette = weights.shape[1], colors(weights.shape[1])
    if k < 3:
        ax.hist(weights[:, 0], np.linspace(0, 1, 41).tolist(), color=palette[0])
        ax.set(xlabel="Weight of block m1", ylabel="Nodes")
        return ax
    angles = 2 * np.pi * np.arange(k) / k
    corners = np.column_stack([np.sin(angles), np.cos(angles)])
    shown = weights[maps.fair_sample(weights.argmax(axis=1), MOST_POINTS, random_state)]
    _scatter(ax, shown @ corners, (shown @ palette).clip(0, 1), len(weights))
    ax.add_patch(Polygon(corners, fill=False, color=GREY, zorder=0))
    for i, (x, y) in enumerate(1.12 * corners):
        ax.text(x, y, f"m{i + 1}", color=palette[i], ha="center", va="center", weight="bold")
    ax.set(aspect="equal", xlim=(-1.2, 1.2), ylim=(corners[:, 1].min() * 1.12 - 0.1, 1.2))
    ax.set_axis_off()
    return ax


def tsne(
    embedding: Embedding,
    labels: Any = None,
    *,
    directions: bool = False,
    random_state: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a t-SNE map of all the dimensions, in which nodes that connect alike lie together.

    t-SNE lays out up to 2,000 nodes, or 20,000 on a GPU after ``import cuml``. Each other node
    goes among the most similar of those. The labels only colour the map, and see that none goes
    unsampled.

    Parameters
    ----------
    labels
        As for ``coordinates``.
    directions
        Map each row's direction alone, so that degree does not matter.
    """
    points = _points(embedding)
    groups = _groups(labels, len(points))
    rows = maps.fair_sample(groups.numbers, MOST_POINTS, random_state)
    points = maps.directions(points[rows]) if directions else points[rows]
    backend = embedding.graph.backend
    places = maps.flatten(backend, points, groups.numbers[rows], random_state)
    ax = axes_or_new(ax)
    _scatter_groups(ax, places, rows, groups)
    ax.set(aspect="equal", xticks=[], yticks=[])
    ax.set_xlabel(f"t-SNE of {embedding.n_components} dimensions")
    return ax
