"""Files of every kind that is read, written at random around known contents."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import grdpg_gpu as gg
from grdpg_gpu.readers.lists import read_hosts, read_pairs, read_positions


class Sample(NamedTuple):
    name: str
    content: bytes
    read: Callable[[Path], list]
    """Gives one fact for each row."""
    facts: list
    rows: tuple[range, ...] = ()
    """The bytes that hold each fact, where they are a line of their own."""


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as out:
        out.writestr("edges.csv", content)
    return archive.getvalue()


CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "lz4": lambda content: pa.compress(content, "lz4", asbytes=True),
    "zip": zipped,
}
NAMES = {
    "number": str,
    "long": lambda i: str(10**19 + i),
    "padded": "{:03}".format,
    "address": lambda i: hex(2**64 - 1 - i),
    "host": "10.0.0.{}".format,
    "word": "n{}é".format,
    "phrase": "Ann Lee {}".format,
    "awkward": lambda i: "a" + ",;|\"#%'\t"[i % 8] + str(i),
}
DATES = [
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y%m%dT%H%M%S%z",
    "%d/%b/%Y:%H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S %z",
    "%Y-%m-%d %H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%a %b %d %H:%M:%S %Y",
]


def graph_facts(path, **options):
    graph = gg.read_graph(path, **options)
    matrix, right = graph.to_scipy().tocoo(), graph.right_nodes
    ends = graph.nodes[matrix.row], (graph.nodes if right is None else right)[matrix.col]
    return list(zip(*(map(str, end.tolist()) for end in ends), matrix.data.tolist(), strict=True))


def event_facts(path, **options):
    events = gg.read_events(path, **options)
    ends = (map(str, events.nodes[end].tolist()) for end in events.records[:2])
    return list(zip(*ends, events.records.first.tolist(), strict=True))


def random_edges(rng, name=str, weighted=True):
    """Distinct arcs among nodes 0 to 11. The first has a name that recurs."""
    others = [(a, b) for a in range(12) for b in range(12) if a != b and a + b > 2]
    pairs = [(0, 1), *rng.sample(others, rng.randint(3, 20)), (2, 0)]
    weights = [rng.choice([0.25, 2.5, 7.0, -3.0, 1234.5]) if weighted else 1.0 for _ in pairs]
    return [(name(a), name(b), w) for (a, b), w in zip(pairs, weights, strict=True)]


def of_lines(rng, name, read, facts, above, rows, below=(), ends=("\n", "\r\n", "\r")):
    end, spans = rng.choice(ends), []
    content = rng.choice(["", "", "\ufeff"]).encode() + "".join(x + end for x in above).encode()
    for row in rows:
        spans.append(range(len(content), len(content) + len(row.encode())))
        content += (row + end * rng.choice([1] * 9 + [2])).encode()
    content += "".join(line + end for line in below).encode()
    return Sample(name, content.rstrip() if rng.random() < 0.2 else content, read, facts, spans)


def delimited(rng, read, facts, headings, rows):
    """Cells that are floats are written with either decimal mark."""
    mark = rng.choice([",", ", ", ";", "\t", "|", " ", "   "])
    always, comma = rng.random() < 0.2, rng.random() < 0.3
    grouped = rng.random() < 0.3 and any(isinstance(x, float) and x % 1 for x in rows[0])

    def cell(value):
        if isinstance(value, float):
            value = f"{value:,}" if grouped else str(value)
            value = value.translate(str.maketrans(".,", ",.")) if comma else value
        needed = any(x in value for x in mark[0] + '"' + "\t" * mark.isspace())
        return '"' + value.replace('"', '""') + '"' if needed or always else value

    order = list(range(len(rows[0])))
    above = rng.choice([[], [], ["# made today", "% by hand"], ["Exported", ""]])
    if headings:
        rng.shuffle(order)
        above = [*above, mark.join(cell(rng.choice([str, str.title])(headings[i])) for i in order)]
    lines = [mark.join(cell(row[i]) for i in order) for row in rows]
    return of_lines(rng, "table.csv", read, facts, above, lines)


def headed_table(rng):
    edges = random_edges(rng, rng.choice(list(NAMES.values())), weighted := rng.random() < 0.6)
    headings = [*rng.choice([("source", "target"), ("from", "to")]), "weight" if weighted else "x"]
    return delimited(rng, partial(graph_facts, directed=True), edges, headings, edges)


def bare_table(rng):
    name = NAMES[rng.choice(["number", "long", "padded", "address", "host", "word"])]
    edges = random_edges(rng, name, weighted := rng.random() < 0.5)
    read = partial(graph_facts, directed=True, weight=3 if weighted else None)
    return delimited(rng, read, edges, None, [edge[: 2 + weighted] for edge in edges])


def konect(rng):
    edges = random_edges(rng)
    above = ["% asym weighted", f"% {len(edges)} 12 12"]
    rows = [" ".join(map(str, edge)) for edge in edges]
    return of_lines(rng, "out.x", graph_facts, edges, above, rows)


def event_table(rng):
    spelling, facts, rows = rng.choice([*DATES, None]), [], []
    for a, b, _ in random_edges(rng, rng.choice(list(NAMES.values()))):
        time = rng.randrange(10**9, 2 * 10**9) if rows else 1706706300  # A 31st settles the order.
        zone = timezone(timedelta(minutes=rng.randint(-20, 20) * 30 * ("%z" in (spelling or ""))))
        facts.append((a, b, float(time)))
        rows.append((a, b, datetime.fromtimestamp(time, zone).strftime(spelling or str(time))))
    return delimited(rng, event_facts, facts, ["src", "dst", "time"], rows)


def log(rng):
    zeek = ["#separator \\x09", "#fields\tts\tuid\tid.orig_h\tid.resp_h", "#types\ttime"]
    format, above, line = rng.choice([
        ("lanl-auth", [], "{2},U1@D,C1$@D,{0},{1},?,Network,LogOn,Success".format),
        ("lanl-flows", [], "{2},0,{0},389,{1},N1,6,10,53".format),
        ("lanl-netflow", [], "{2},44,{0},{1},6,Port1,22,1,2,3,4".format),
        ("lanl-redteam", [], "{2},U6@D,{0},{1}".format),
        ("zeek", zeek, "{2}.000\tCx\t{0}\t{1}".format),
    ])  # fmt: skip
    facts = [(a, b, rng.randrange(10**6)) for a, b, _ in random_edges(rng, "C{}".format)]
    read = partial(event_facts, format=format)
    return of_lines(rng, "conn.log", read, facts, above, [line(*fact) for fact in facts])


def zeek_json(rng):
    facts = [(a, b, rng.randrange(10**6)) for a, b, _ in random_edges(rng, NAMES["host"])]
    rows = [
        json.dumps({"ts": t, "uid": [None, {}], "id.orig_h": a, "id.resp_h": b, "ok": True})
        for a, b, t in facts
    ]
    return of_lines(rng, "conn.log", partial(event_facts, format="zeek"), facts, [], rows)


def matrix_market(rng):
    field = rng.choice(["real", "pattern"])
    edges = random_edges(rng, lambda i: str(i + 1), field == "real")
    above = [f"%%MatrixMarket matrix coordinate {field} general", "%x", f"12 12 {len(edges)}"]
    rows = [rng.choice(" \t").join(map(str, edge[: 2 + (field == "real")])) for edge in edges]
    return of_lines(rng, "a.mtx", graph_facts, edges, above, rows)


def pajek(rng):
    pytest.importorskip("igraph")
    edges = random_edges(rng, "n{}".format)
    above = ["*Vertices 12", *(f'{i + 1} "n{i}"' for i in range(12)), "*Arcs"]
    rows = [f"{int(a[1:]) + 1} {int(b[1:]) + 1} {w}" for a, b, w in edges]
    return of_lines(rng, "a.net", graph_facts, edges, above, rows)


def gml(rng):
    pytest.importorskip("igraph")
    edges = random_edges(rng)
    above = ["graph [", "directed 1", *(f"node [ id {i} ]" for i in range(12))]
    rows = [f"edge [ source {a} target {b} weight {w} ]" for a, b, w in edges]
    return of_lines(rng, "a.gml", graph_facts, edges, above, rows, ["]"])


def graphml(rng):
    pytest.importorskip("igraph")
    edges = random_edges(rng, NAMES["word"])
    above = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
        '<key id="w" for="edge" attr.name="weight" attr.type="double"/>',
        '<graph edgedefault="directed">',
        *(f'<node id="n{i}é"/>' for i in range(12)),
    ]
    rows = [
        '<edge source="{}" target="{}"><data key="w">{}</data></edge>'.format(*e) for e in edges
    ]
    return of_lines(rng, "a.graphml", graph_facts, edges, above, rows, ["</graph></graphml>"])


def pairs(rng):
    def read(path):
        return list(zip(*(end.to_pylist() for end in read_pairs(path)), strict=True))

    facts = [edge[:2] for edge in random_edges(rng, rng.choice(list(NAMES.values())))]
    return delimited(rng, read, facts, ["source", "target"], facts)


def hosts(rng):
    names = list(map(NAMES[rng.choice(["padded", "host", "word", "phrase"])], range(9)))
    read = read_hosts
    if rng.random() < 0.5:
        return delimited(rng, read, names, ["host", "note"], [(name, "x") for name in names])
    return of_lines(rng, "hosts.txt", read, names, rng.choice([[], ["host"], ["# known"]]), names)


def positions(rng):
    d = rng.randint(1, 3)
    facts = [tuple(i + rng.randrange(1, 100) / 128 for _ in range(d)) for i in range(8)]
    headings = [f"x{axis + 1}" for axis in range(d)]
    return delimited(
        rng, lambda p: [*map(tuple, read_positions(p).tolist())], facts, headings, facts
    )


def packed(rng):
    """In several streams, as parallel compressors and ``cat`` write them."""
    sample, suffix = headed_table(rng), rng.choice(["gz", "bz2", "xz", "zip"])
    cut = rng.choice(sample.rows).start * (suffix != "zip")
    parts = [sample.content[:cut], sample.content[cut:]] if cut else [sample.content]
    content = b"".join(map(CODECS[suffix], parts))
    return sample._replace(name=f"table.csv.{suffix}", content=content, rows=())


def parquet(rng):
    edges, out = random_edges(rng, rng.choice(list(NAMES.values()))), io.BytesIO()
    table = pa.table(list(map(list, zip(*edges, strict=True))), ["src", "dst", "weight"])
    pq.write_table(table, out, row_group_size=9, write_page_checksum=True)
    return Sample("a.parquet", out.getvalue(), partial(graph_facts, directed=True), edges)


def npz(rng):
    edges, out = random_edges(rng), io.BytesIO()
    rows, columns, weights = np.array(edges, float).T
    matrix = sp.coo_array((weights, (rows.astype(int), columns.astype(int))), (12, 12))
    layout = rng.choice(["csr", "csc", "coo", "dia", "bsr"])
    sp.save_npz(out, matrix.asformat(layout), compressed=rng.random() < 0.5)
    return Sample("a.npz", out.getvalue(), graph_facts, edges)


def npz_of_wrong_arrays(rng):
    """Whole as an archive. Its facts are not known."""
    sample, out = npz(rng), io.BytesIO()
    arrays = dict(np.load(io.BytesIO(sample.content)))
    key = rng.choice(sorted(arrays))
    old = arrays[key]
    arrays[key] = rng.choice([
        old.ravel()[:-1], old.ravel()[::-1], old[None], old.astype(str), np.array(3), np.zeros(0),
        np.array(b"lil"), np.array(b"\xff"), np.full(old.shape, -1), np.full(old.shape, 10**12),
        np.full(old.shape, 0.5), np.full(old.shape, np.nan), np.full(old.shape, 1j),
        np.zeros(old.shape, int), np.full(old.shape, 2**64 - 1), np.array([12, 12, 12]),
    ])  # fmt: skip
    np.savez(out, **arrays)
    return sample._replace(content=out.getvalue())
