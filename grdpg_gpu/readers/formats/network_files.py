"""GraphML and GEXF, through ElementTree. GML and Pajek, through igraph."""

import html
import re
import tempfile
import warnings
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLParser, fromstring

import numpy as np

from grdpg_gpu.errors import InputError
from grdpg_gpu.readers.files import refusing_damage
from grdpg_gpu.readers.formats.networks import Attributes, Network, igraph_network, open_network
from grdpg_gpu.readers.limits import check_declared_size
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Table
from grdpg_gpu.readers.text.delimited import Head

_GML_EDGE = rb'"[^"]*"|#[^\r\n]*|edge(?<!\wedge)\s*(\[)'
_PAJEK_EDGES = (b"arcs", b"edges", b"arcslist", b"edgeslist", b"matrix")
_PAJEK_NODE_DATA = (b"partition", b"vector", b"permutation", b"cluster", b"hierarchy")
_ONE_GRAPH = "Save one graph, with no nested graphs or hyperedges."


def open_xml(head: Head, options: ReadOptions) -> Table:
    name, parser = head.file.name, XMLParser(encoding="utf-8" if head.file.is_recoded else None)
    try:
        root = fromstring(b"".join(head.blocks).removesuffix(b"\n"), parser)
    except (ParseError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name} is not a whole XML file: {error}.") from None
    graphs, kind = root.findall(".//{*}graph"), root.tag.rpartition("}")[2]
    if kind not in ("graphml", "gexf"):
        raise InputError(f"{name} is XML, but not GraphML or GEXF. Save it as one of them, or CSV.")
    if len(graphs) != 1 or root.find(".//{*}hyperedge") is not None:
        raise InputError(f"{name} does not hold one plain graph. {_ONE_GRAPH}")
    nodes, edges = (graphs[0].findall(f".//{{*}}{tag}") for tag in ("node", "edge"))
    if kind == "graphml":
        default = "true" if graphs[0].get("edgedefault") == "directed" else "false"
        two_way = [edge.get("directed", default) in ("false", "0") for edge in edges]
        attributes = _graphml_data(root, "node", nodes), _graphml_data(root, "edge", edges)
    else:
        default = graphs[0].get("defaultedgetype", "undirected")
        two_way = [edge.get("type", default) != "directed" for edge in edges]
        attributes = _gexf_data(root, "node", nodes), _gexf_data(root, "edge", edges)
        if options.weight is None and any(isinstance(x.get("weight"), list) for x in attributes[1]):
            raise InputError(f"The weights of {name} change with time. Give --unweighted.")
    ids = [node.get("id", "") for node in nodes]
    ends = [[edge.get(end, "") for edge in edges] for end in ("source", "target")]
    is_undirected = default not in ("true", "directed")
    network = Network.by_ids(name, ids, ends, *attributes, two_way or is_undirected)
    return open_network(network, options, ["name" if kind == "graphml" else "label"])


def _graphml_data(root: Element, kind: str, items: list[Element]) -> list[dict[str, Any]]:
    keys = [key for key in root.iterfind("{*}key") if key.get("for", "all") in (kind, "all")]
    names = {key.get("id"): key.get("attr.name") for key in keys if key.get("attr.name")}
    defaults = {names.get(key.get("id")): key.findtext("{*}default") for key in keys}
    start: Any = {name: text.strip() for name, text in defaults.items() if name and text}
    return [
        start | {names[key]: (x.text or "").strip() for x in item if (key := x.get("key")) in names}
        for item in items
    ]


def _gexf_data(root: Element, kind: str, items: list[Element]) -> list[dict[str, Any]]:
    """A value that changes with time becomes a list."""
    keys = root.findall(f".//{{*}}attributes[@class='{kind}']/{{*}}attribute")
    names = {key.get("id"): key.get("title", "") for key in keys} | {"weight": "weight"}
    defaults = {names[key.get("id")]: x for key in keys if (x := key.findtext("{*}default"))}

    def data(item: Element) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for value in item.iterfind("{*}attvalues/{*}attvalue") if len(item) else ():
            name = names.get(value.get("for"), "")
            found[name] = [value.get("value")] if name in found else value.get("value")
        own = {key: x for key in ("label", "weight", "start") if (x := item.get(key))}
        return defaults | own | found

    return list(map(data, items))


def open_gml(head: Head, options: ReadOptions) -> Table:
    content = b"".join(head.blocks)
    network = _parse(head, "GML", content, sum(map(bool, re.findall(_GML_EDGE, content))))
    keys, values = network.node_attributes

    def unescaped(key: str) -> list[Any]:
        """igraph leaves the numbered entities, by which NetworkX writes all but ASCII."""
        found = (x if x == x else None for x in values(key))
        return [
            re.sub(r"&#\w+;", lambda m: html.unescape(m[0]), x) if type(x) is str else x
            for x in found
        ]

    network = network._replace(node_attributes=Attributes(keys, unescaped))
    return open_network(network, options, ["name", "label", "id"])


def open_pajek(head: Head, options: ReadOptions) -> Table:
    content, counts, notes = _plain_pajek(head.file.name, b"".join(head.blocks))
    network = _parse(head, "Pajek", content, sum(count for _, count in counts))
    two_way: Any = [keyword.startswith(b"edges") for keyword, _ in counts]
    if len(set(two_way)) > 1 and sum(count for _, count in counts) == len(network.rows):
        two_way = np.repeat(two_way, [count for _, count in counts])
    else:
        two_way = all(two_way)
    bipartite = "type" in network.node_attributes.keys
    network = network._replace(nodes=np.add(network.nodes, 1), two_way=two_way, bipartite=bipartite)
    table = open_network(network, options, ["name", "id"])
    table.notes += notes
    return table


def _parse(head: Head, kind: str, content: bytes, n_edges: int) -> Network:
    """igraph passes over what it does not understand, so it is held to ``n_edges``."""
    try:
        import igraph
    except ImportError:
        raise InputError(
            f"Reading {kind} needs igraph: pip install 'grdpg-gpu[formats]'."
        ) from None
    # igraph reads only real files, and warns of each attribute that it leaves out.
    name = head.file.name
    with (
        refusing_damage(head.file.path),
        tempfile.TemporaryFile() as copy,
        warnings.catch_warnings(),
    ):
        content.decode()
        warnings.simplefilter("ignore")
        copy.write(content)
        copy.seek(0)
        try:
            network = igraph_network(getattr(igraph.Graph, f"Read_{kind}")(copy), name)
        except igraph.InternalError as error:
            reason = re.sub(r"^Error at \S+ ", "", str(error))
            raise InputError(f"{name} is not a whole {kind} file: {reason}") from None
    if (n_read := len(network.rows)) < n_edges:
        raise InputError(
            f"{name} has {n_edges:,} edges, of which {n_read:,} can be read. {_ONE_GRAPH}"
        )
    # It gives NaN for a weight that is left out, and so cannot tell that from a written one.
    if re.search(rb"nan(?<![a-z\"]nan)\b", content.lower()):
        return network
    keys, values = network.edge_attributes
    absent = Attributes(keys, lambda key: [x if x == x else None for x in values(key)])
    return network._replace(edge_attributes=absent)


def _plain_pajek(name: str, content: bytes) -> tuple[bytes, list[tuple[bytes, int]], list[str]]:
    """What igraph can read of a network, the least number of edges in each section, and notes.

    It stops at a blank line, and knows no relations or times. A line that is dropped becomes a
    comment, which keeps the numbers of the others.
    """
    content = b"\n" + content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    content = re.sub(rb"\n[ \t\v\f]*+(?:%[^\n]*+)?(?=\n)", b"\n%", content).rstrip(b"\n")
    content = re.sub(rb"\[[-\d*, ]+\][ \t]*+(?=\n|$)", b"", content)
    content, n_relations = re.subn(rb"\n[ \t]*+\d++:", b"\n", content)
    above, *sections = re.split(rb"\n[ \t]*+\*", content)
    kept, notes, counts, previous = [b"\n%" * above.count(b"\n")], [], [], b""
    sizes: list[int] = []
    for section in sections:
        heading, end, body = section.partition(b"\n")
        keyword = re.split(rb"[\s:]", heading.lower(), maxsplit=1)[0]
        rows = (end + body).replace(b"\n%", b"")
        n_rows, keeps = rows.count(b"\n"), False
        if keyword == b"vertices" and not sizes:
            found = re.match(rb"\w+\s+(\d{1,30})(?:\s+(\d{1,30}))?(?!\S)", heading)
            sizes, keeps = [int(size) for size in found.groups() if size] if found else [], True
            section = re.sub(rb'(\n\s*\d+[ \t]+)([^\s"]+)', rb'\1"\2"', section)  # q is a keyword.
            if sizes and 0 < n_rows < sizes[0]:  # igraph would keep each attribute for all of them.
                section = heading + b"\n%" * section.count(b"\n")
                notes.append("Not every vertex is listed, so nodes are numbered.")
        elif keyword in _PAJEK_EDGES and sizes:
            count = _count_pajek_edges(name, keyword, rows, sizes)
            if keeps := n_rows > 0:
                counts.append((keyword, count))
            section = keyword.replace(b"edges", b"arcs") + end + body
            n_relations += b":" in heading
        elif not (
            keyword in (*_PAJEK_NODE_DATA, b"description")
            or (keyword == b"vertices" and previous in _PAJEK_NODE_DATA)
            or (keyword == b"network" and not sizes)
        ):
            raise InputError(
                f"{name} has the line {'*' + heading.decode(errors='replace')[:60]!r}, which is no "
                "part of its first network. Save one, with *Vertices and then *Arcs or *Edges."
            )
        kept.append(b"\n*" + section if keeps else b"\n%" * (1 + section.count(b"\n")))
        previous = keyword
    if not sizes:
        raise InputError(
            f"{name} is not a whole Pajek file: it has no *Vertices line with a number."
        )
    check_declared_size(name, sizes[0], sum(count for _, count in counts))
    notes += ["The edges of all the relations make one graph."] * (n_relations > 1)
    return b"".join(kept)[1:] + b"\n", counts, notes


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
