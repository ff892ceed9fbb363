"""Seeded files with known contents, whole and damaged. A failure names its seed."""

import random
from collections import Counter
from functools import partial

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.graph import accumulator
from grdpg_gpu.readers import files
from tests.readers import samples, test_advice

BY_LINE = ["headed_table", "bare_table", "konect", "event_table", "log", "zeek_json"]
BY_LINE += ["matrix_market", "pajek", "gml", "graphml", "pairs", "hosts", "positions"]
CHECKSUMMED = ["packed", "npz"]
KINDS = [*BY_LINE, *CHECKSUMMED, "parquet"]
JUNK = [
    *(bytes([byte]) for byte in b'""\',;| \t\r\n\n#%\0\xff019.-e{}[]<>*:/\\&'),
    *(text.encode() for text in ["\ufeff", "\u00a0", "\u2028", "٣", "²", "\\ud800", "null", "nan"]),
    *(b"1e999", b"9" * 30, b"0x1", b'""', b"[" * 2000, b"\0" * 9, b"source", b" in row x"),
]


@pytest.fixture(params=[20, pytest.param(600, marks=pytest.mark.slow)])
def seeds(request, monkeypatch):
    """Random generators. Blocks are often small, so that rows fall on their borders."""

    def generate():
        for seed in range(request.param):
            print("seed", seed)
            rng = random.Random(seed)
            monkeypatch.setattr(files, "_BLOCK_BYTES", rng.choice([37, 200, 1 << 20, 1 << 20]))
            monkeypatch.setattr(accumulator, "COMPILED_FROM", rng.choice([0, 10**6]))
            yield rng

    return generate()


@pytest.fixture
def outcome(tmp_path):
    """The facts that are read from some content, or None if it is refused."""

    def outcome(sample, content):
        (path := tmp_path / sample.name).write_bytes(content)
        try:
            return Counter(sample.read(path))
        except gg.InputError as error:
            print(error)
            return None

    return outcome


def spoiled(rng, content, within):
    at = rng.choice(within)
    junk = b"".join(rng.choices(JUNK, k=rng.randint(0, 2)))
    return content[:at] + junk + content[min(at + rng.randrange(4), within.stop) :]


def flipped(rng, content):
    at = rng.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_file_is_read_exactly(outcome, seeds, kind):
    for rng in seeds:
        sample = getattr(samples, kind)(rng)
        assert outcome(sample, sample.content) == Counter(sample.facts), sample.content


@pytest.mark.parametrize("kind", BY_LINE)
def test_damage_to_one_row_loses_no_other(outcome, seeds, kind):
    for rng in seeds:
        sample = getattr(samples, kind)(rng)
        hit = rng.randrange(len(sample.rows))
        found = outcome(sample, content := spoiled(rng, sample.content, sample.rows[hit]))
        lost = set(sample.facts) - {sample.facts[hit]} - set(found or ())
        # The damaged row may become another's pair, and so change its weight or time.
        pairs = {fact[:2] for fact in found or ()}
        assert found is None or not lost or (len(lost) == 1 and lost.pop()[:2] in pairs), content


@pytest.mark.parametrize("kind", [*KINDS, "npz_of_wrong_arrays"])
def test_any_damage_gives_a_result_or_an_input_error(outcome, seeds, kind):
    n_refused = 0
    for rng in seeds:
        sample = getattr(samples, kind)(rng)
        content = sample.content
        for _ in range(rng.choice([1, 1, 2, 8]) * (kind in KINDS)):
            start, stop = sorted(rng.choices(range(len(content) + 1), k=2))
            content = rng.choice([
                spoiled(rng, content, range(len(content))),
                spoiled(rng, content, range(min(len(content), 60))),
                flipped(rng, content),
                content[:start] + content[stop:],
                content[:stop] + content[start:],
            ]) or b"\n"  # fmt: skip
        n_refused += outcome(sample, content) is None
    assert n_refused


@pytest.mark.parametrize("kind", CHECKSUMMED)
def test_a_flipped_bit_under_a_checksum_changes_nothing_or_is_refused(outcome, seeds, kind):
    for rng in seeds:
        sample = getattr(samples, kind)(rng)
        assert outcome(sample, flipped(rng, sample.content)) in (None, Counter(sample.facts))


def test_a_flipped_bit_in_parquet_loses_no_row(outcome, seeds):
    """Its footer has no checksum, and may come to name the weights something else."""
    for rng in seeds:
        sample = samples.parquet(rng)
        found = outcome(sample, flipped(rng, sample.content))
        assert found is None or len(found) == len(sample.facts)


@pytest.mark.parametrize("kind", ["konect", "matrix_market", "gml", "graphml", "npz", "parquet"])
def test_a_cut_is_noticed_where_the_format_can_show_it(outcome, seeds, kind):
    for rng in seeds:
        sample = getattr(samples, kind)(rng)
        stop = sample.rows[-1].start if sample.rows else len(sample.content)
        assert outcome(sample, sample.content[: rng.randrange(stop)]) is None


def test_an_adjacency_list_is_not_taken_for_a_table(outcome, seeds):
    for rng in seeds:
        name = rng.choice([str, "n{}".format])
        lists = [[a, *rng.sample(range(a + 1, 12), rng.randint(0, 3))] for a in range(8)]
        text = "".join(" ".join(map(name, row)) + "\n" for row in lists)
        sample = samples.Sample("a.txt", b"", samples.graph_facts, [])
        assert outcome(sample, text.encode()) is None or len(set(map(len, lists))) == 1, text


@pytest.mark.parametrize("kind", ["directed", "bipartite", "undirected"])
def test_a_damaged_embedding_loads_as_it_was_saved_or_is_refused(tmp_path, outcome, seeds, kind):
    def read(path):
        saved = gg.load(path)
        arrays = saved.nodes, saved.positions, saved.right_positions, saved.eigenvalues
        return [str([np.asarray(x).tolist() for x in (*arrays, saved.graph.degrees)]), repr(saved)]

    options = {} if kind == "undirected" else {kind: True}
    graph = gg.Graph.from_edges(list("aabbcd"), list("bccdde"), **options)
    gg.embed(graph, 2).save(path := tmp_path / "saved.parquet")
    sample = samples.Sample("e.parquet", path.read_bytes(), read, read(path))
    for rng in seeds:
        damage = rng.choice([flipped, partial(spoiled, within=range(len(sample.content)))])
        assert outcome(sample, damage(rng, sample.content)) in (None, Counter(sample.facts))


OTHER_FORMATS = [
    *(case[:3] for case in test_advice.REFUSED.values()),
    *((*case, {}) for case in test_advice.READ.values()),
    ("e.edgelist", "a b {'weight': 3}\nb c {}\n", {}),
    ("out.x", "% asym positive\n1 2\n2 3 4 100\n", {}),
    (
        "e.json",
        '{"nodes": [{"id": "a"}, {"id": 2}], "links": [{"source": "a", "target": 2, "weight": 3}]}',
        {},
    ),
    (
        "e.gexf",
        '<gexf><graph><nodes><node id="1" label="a"/><node id="2"/></nodes>'
        '<edges><edge source="1" target="2" weight="3"/></edges></graph></gexf>',
        {},
    ),
    (
        "e.csv",
        "date,time,u,v,action\n31/01/2024,1:05 pm,a,b,accept\n1 Feb 24,13:00 +01,b,c,deny\n",
        {"since": 0},
    ),
]


def test_damage_to_any_other_format_gives_a_graph_or_an_input_error(outcome, seeds):
    pytest.importorskip("igraph")
    n_refused = 0
    for rng in seeds:
        for name, text, options in rng.sample(OTHER_FORMATS, 12):
            content = spoiled(rng, text.encode(), range(len(text)))
            print(name, content, options)
            sample = samples.Sample(name, content, partial(samples.graph_facts, **options), [])
            n_refused += outcome(sample, content) is None
    assert n_refused
