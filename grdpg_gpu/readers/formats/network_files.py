"""GraphML, GML and Pajek. igraph reads them, and passes over what it does not understand."""

import re
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.files import TextFile, refusing_damage
from grdpg_gpu.readers.formats.networks import from_igraph
from grdpg_gpu.readers.limits import check_declared_size
from grdpg_gpu.readers.options import ReadOptions

FORMATS = {".graphml": "GraphML", ".gml": "GML", ".net": "Pajek", ".paj": "Pajek"}
_NAME_KEYS = {"GraphML": ("name", "id"), "GML": ("name", "label", "id"), "Pajek": ("name", "id")}
# What to pass over, or else the start of an edge.
_EDGES = {
    "GraphML": rb"(?s)<(?:!--.*?-->|!\[CDATA\[.*?]]>|((?:hyper)?edge)[\s/>])",
    "GML": rb'"[^"]*"|#[^\r\n]*|edge(?<!\wedge)\s*(\[)',
}
_PAJEK_DIRECTIONS = {b"arcs": 1, b"arcslist": 1, b"matrix": 1, b"edges": 0, b"edgeslist": 0}
_PAJEK_NODE_DATA = (b"partition", b"vector", b"permutation", b"cluster", b"hierarchy")


class _XmlFile(TextFile):
    """XML needs no line ends, and may declare an encoding that has NUL bytes."""

    may_hold_nul = True

    def block_end(self, block: bytes) -> int:
        return block.rfind(b">") + 1


def read_network(path: Path, kind: str, options: ReadOptions) -> Graph:
    file = (_XmlFile if kind == "GraphML" else TextFile)(path, options.encoding)
    content, notes = b"".join(file.blocks()), list[str]()
    if kind != "GraphML":
        with refusing_damage(path):
            content.decode()
    elif file.is_recoded:  # Its declaration names the encoding that it had.
        content = re.sub(rb"\A<\?xml[^>]*>", b"", content)
    if kind == "Pajek":
        content, n_edges, notes = _plain_pajek(str(path), content)
    network = _parse(path, kind, content)
    if kind != "Pajek":
        n_edges = sum(map(bool, re.findall(_EDGES[kind], content)))
    if network.ecount() < n_edges:
        raise InputError(
            f"{path} has {n_edges:,} edges, of which {network.ecount():,} can be read. Save one "
            "graph, with no nested graphs or hyperedges."
        )
    if kind == "GraphML" and options.directed is not False:
        other = b"false|0" if network.is_directed() else b"true|1"
        if re.search(rb"""<edge\s[^>]*?\bdirected\s*=\s*["'](?:%s)["']""" % other, content):
            raise InputError(
                f"{path} has edges whose direction is not its edgedefault. Give --undirected, or "
                "write each undirected edge as two directed ones."
            )
    # igraph gives NaN for a weight that is left out, and so cannot tell it from a written one.
    if not re.search(rb"nan(?<![a-z]nan)\b", content.lower()):
        _forget_nans(network)
    graph = from_igraph(network, options, _NAME_KEYS[kind], first_number=int(kind == "Pajek"))
    return replace(graph, notes=(*graph.notes, *notes))


def _parse(path: Path, kind: str, content: bytes) -> Any:
    try:
        import igraph
    except ImportError:
        raise InputError(
            f"Reading {kind} needs igraph: pip install 'grdpg-gpu[formats]'."
        ) from None
    # igraph reads only real files, and warns of each attribute that it leaves out.
    with refusing_damage(path), tempfile.TemporaryFile() as copy, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copy.write(content)
        copy.seek(0)
        try:
            return getattr(igraph.Graph, f"Read_{kind}")(copy)
        except igraph.InternalError as error:
            reason = re.sub(r"^Error at \S+ ", "", str(error))
            raise InputError(f"{path} is not a whole {kind} file: {reason}") from None


def _forget_nans(network: Any) -> None:
    for key in network.es.attributes():
        values = np.fromiter(network.es[key], object, network.ecount())
        if (absent := values != values).any():
            network.es[key] = np.where(absent, np.array(None), values).tolist()


def _plain_pajek(name: str, content: bytes) -> tuple[bytes, int, list[str]]:
    """The sections that make the network, the least number of edges in them, and any notes.

    igraph stops at a blank line, and takes the direction from the last section, even an empty one.
    Such lines become comments, which keeps the numbers of the others.
    """
    content = b"\n" + content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = re.sub(rb"\n[ \t\v\f]*+(?:%[^\n]*+)?(?=\n)", b"\n%", content).rstrip(b"\n")
    above, *sections = re.split(rb"\n[ \t]*+\*", content)
    kept, notes = [b"\n%" * above.count(b"\n")], []
    sizes: list[int] = []
    n_edges, directions, previous = 0, set(), b""
    for section in sections:
        heading, end, body = section.partition(b"\n")
        keyword = re.split(rb"[\s:]", heading.lower(), maxsplit=1)[0]
        rows = (end + body).replace(b"\n%", b"")
        n_rows, keeps = rows.count(b"\n"), False
        if keyword == b"vertices" and not sizes:
            sizes, keeps = _pajek_sizes(name, heading), True
            if 0 < n_rows < sizes[0]:  # igraph would keep each attribute for all of them.
                section = heading + b"\n%" * section.count(b"\n")
                notes.append("Not every vertex is listed, so nodes are numbered.")
        elif keyword in _PAJEK_DIRECTIONS and sizes:
            n_edges += _count_pajek_edges(name, keyword, rows, sizes)
            if keeps := n_rows > 0:
                directions.add(_PAJEK_DIRECTIONS[keyword])
        elif not (
            keyword in (*_PAJEK_NODE_DATA, b"description")
            or (keyword == b"vertices" and previous in _PAJEK_NODE_DATA)
            or (keyword == b"network" and not sizes)
        ):
            raise InputError(
                f"{name} has the line {'*' + heading.decode()[:60]!r}, which is no part of its "
                "first network. Save one network, with *Vertices and then *Arcs or *Edges."
            )
        kept.append(b"\n*" + section if keeps else b"\n%" * (1 + section.count(b"\n")))
        previous = keyword
    if not sizes:
        raise InputError(f"{name} is not a whole Pajek file: it has no *Vertices line.")
    if len(directions) > 1:
        raise InputError(f"{name} has both *Arcs and *Edges. Write each edge as two arcs.")
    check_declared_size(name, sizes[0], n_edges)
    return b"".join(kept)[1:] + b"\n", n_edges, notes


def _pajek_sizes(name: str, heading: bytes) -> list[int]:
    """The number of vertices and, in a two-mode network, of those in the first mode."""
    if not (match := re.match(rb"\w+\s+(\d{1,30})(?:\s+(\d{1,30}))?(?!\S)", heading)):
        raise InputError(f"{name} has no number of vertices in {'*' + heading.decode()[:60]!r}.")
    return [int(size) for size in match.groups() if size]


def _count_pajek_edges(name: str, keyword: bytes, rows: bytes, sizes: list[int]) -> int:
    if keyword in (b"arcs", b"edges"):
        return rows.count(b"\n")
    cells = rows.split()
    if keyword != b"matrix":
        return len(cells) - rows.count(b"\n")
    n, n_first = sizes[0], sizes[-1]
    if len(cells) not in (n * n, n_first * (n - n_first) or n * n):
        raise InputError(f"The *Matrix of {name} has {len(cells):,} cells for {n:,} vertices.")
    return 0
