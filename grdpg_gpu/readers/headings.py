"""What a heading says of its column."""

import re
from collections.abc import Sequence

from grdpg_gpu.readers.options import ReadOptions

_ENDS = [(a, b) for a in ("source", "src") for b in ("target", "destination", "dest", "dst", "tgt")]
_ENDS.append(("from", "to"))
_NODE_WORDS = ["", "id", "node", "nodeid", "ip", "addr", "address", "ipaddress", "host", "name"]
USUAL_PAIRS = [
    *({(a + x, b + x) for a, b in _ENDS} | {(x + a, x + b) for a, b in _ENDS} for x in _NODE_WORDS),
    {("v1", "v2"), ("node1", "node2"), ("startid", "endid"), ("idorigh", "idresph")},
]
"""Sources and targets, in groups from the surest down."""
USUAL_HEADINGS = {
    "source": {source for pairs in USUAL_PAIRS for source, _ in pairs},
    "target": {target for pairs in USUAL_PAIRS for _, target in pairs},
    "weight": {"weight", "weights"},
    "time": {"time", "timestamp"},
}
OTHER_TIMES = ("ts", "datetime", "date", "eventtime", "timegenerated", "createdat", "starttime")
TIMES = {*USUAL_HEADINGS["time"], *OTHER_TIMES}
OUTCOMES = ("outcome", "eventoutcome", "action", "success", "authsuccess", "result", "status")
MEASURE = re.compile(
    r".*(weight|count|score|rating|value|amount|cost|distance|duration|bytes|packets|plays)|year"
)

# What tells two headings of one kind of thing apart, as in protein1 and protein2.
_MARKS = [*_ENDS, "12", "01", "ab", "ij", "uv", "xy", ("start", "end"), ("left", "right")]
_ROLES = (
    "user:friend follower:followee follower:followed parent:child citing:cited head:tail ego:alter "
    "sender:recipient sender:receiver caller:callee exporter:importer "
    "origin:destination origin:dest"
)
_PUNCTUATION = re.compile(r":(int|long|float|double)$|[\s_\-#%.:@]")
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def simplify(heading: str) -> str:
    return _PUNCTUATION.sub("", heading).casefold()


def is_unnamed(heading: str) -> bool:
    return _UNNAMED.fullmatch(heading) is not None


def asked_headings(options: ReadOptions) -> list[str]:
    asked = (options.source, options.target, options.weight, options.time)
    return [simplify(name) for name in asked if isinstance(name, str) and not name.isdecimal()]


def is_header(row: Sequence[str], asked: Sequence[str]) -> bool:
    """Whether a row holds the headings that were asked for, or else the usual ones."""
    cells = set(map(simplify, row))
    if asked and cells.issuperset(asked):
        return True
    return bool(cells & USUAL_HEADINGS["source"] and cells & USUAL_HEADINGS["target"])


def are_pair(first: str, second: str) -> bool:
    """Whether two headings name a source and a target that are one kind of thing."""
    a, b = simplify(first)[:80], simplify(second)[:80]
    return (
        (a in USUAL_HEADINGS["source"] and b in USUAL_HEADINGS["target"])
        or f"{a.removesuffix('id')}:{b.removesuffix('id')}" in _ROLES.split()
        or any(
            a.startswith(mark, at) and a[:at] + other + a[at + len(mark) :] == b
            for mark, other in _MARKS
            for at in range(len(a))
        )
    )


def only_number(headings: Sequence[str]) -> bool:
    """Whether a program made these up, as it does 0, 1, 2 or V1, V2, V3."""
    named = [heading for heading in headings if not is_unnamed(heading)]
    stems = {heading.rstrip("0123456789") for heading in named}
    return len(stems) <= 1 and stems.isdisjoint(named)
