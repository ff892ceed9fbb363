"""HTML in which every plain string stays text."""

import base64
import html
import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Control characters, and those that reverse the direction of text.
CONTROLS = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_MOST_CHARACTERS = 80


class Html(str):
    """Markup, which is not escaped again."""


def join(parts: Iterable[Any], between: str = "") -> Html:
    return Html(between.join(p if isinstance(p, Html) else _escaped(str(p)) for p in parts))


def _escaped(text: str) -> str:
    return html.escape(re.sub(CONTROLS, "\ufffd", text))


def tag(element: str, *children: Any, **attributes: Any) -> Html:
    """``class_`` stands for ``class``, and ``aria_label`` for ``aria-label``."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_escaped(str(value))}"'
        for key, value in attributes.items()
    )
    end = "" if element in ("img", "input", "meta") else f"</{element}>"
    return Html(f"<{element}{written}>{join(children)}{end}")


def section(key: str, heading: str, *parts: Any) -> Html:
    return tag("section", tag("h2", heading), *parts, id=key)


def aside(*sentences: str) -> Html:
    return tag("p", " ".join(sentences), class_="aside")


def names(nodes: Iterable[Any]) -> Html:
    """Nodes' names, each kept apart from the text around it."""
    texts = (re.sub(f"(?s)^(.{{{_MOST_CHARACTERS}}}).+", r"\1…", str(node)) for node in nodes)
    return join((tag("bdi", text) for text in texts), ", ")


def bullets(items: Iterable[Any]) -> Html:
    return tag("ul", *(tag("li", item) for item in items))


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[int]) -> Html:
    def line(cell: str, values: Sequence[Any]) -> Html:
        kinds = ({"class_": "number"} if i in numeric else {} for i in range(len(values)))
        return tag("tr", *(tag(cell, v, **kind) for v, kind in zip(values, kinds, strict=True)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", headings)), body), class_="table")


def picture(draw: Callable[..., Any], size: tuple[float, float], description: str) -> Html:
    """What ``draw(ax=…)`` plots, whatever the user's Matplotlib settings are."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams["svg.hashsalt"] = "grdpg"  # or each run has other identifiers
        figure, svg = Figure(size, layout="constrained"), io.BytesIO()
        draw(ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return tag("img", src=source, alt=description)
