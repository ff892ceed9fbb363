"""Colours, axes and legends that the plots share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgba_array

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#a0a4a8"
# Okabe and Ito's colours, which stay apart under colour blindness.
_FIRST = [BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", ORANGE]
_MOST_CHARACTERS = 32


def colors(count: int) -> np.ndarray:
    """(count, 3) colours. The first ones do not depend on the count."""
    dark = np.array(colormaps["tab20b"](np.arange(20)))[[0, 12, 6, 17, 8, 3], :3]
    steps = np.arange(count)
    shades = [steps * 0.381966 % 1, 0.85 - steps % 3 * 0.2, 0.85 - steps % 2 * 0.2]
    return np.vstack([to_rgba_array(_FIRST)[:, :3], dark, hsv_to_rgb(np.transpose(shades))])[:count]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def short(name: Any) -> str:
    """A name on one line, without characters that SVG forbids."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 1]}…"


def literal(texts: Iterable[Any]) -> None:
    """Keep a ``$`` from starting mathematics."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    # Matplotlib leaves out a label that starts with an underscore, so texts are set afterwards.
    texts = ax.legend(handles, [" "] * len(handles), fontsize="small", **options).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set_text(label)
    literal(texts)
