import gzip
import json
import tracemalloc
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import grdpg_gpu as gg
from grdpg_gpu.graph import accumulator
from grdpg_gpu.readers import files
from grdpg_gpu.readers.lists import read_hosts


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


def listed(events):
    rows, columns, *fields = events.records
    right = events.right_nodes if events.bipartite else events.nodes
    return sorted(
        zip(*(x.tolist() for x in (events.nodes[rows], right[columns], *fields)), strict=True)
    )


@pytest.mark.parametrize("compiled_from", [100, 10**9])
@pytest.mark.parametrize("bipartite", [False, True])
def test_a_shuffled_log_is_summed_by_pair_and_period(write, monkeypatch, compiled_from, bipartite):
    monkeypatch.setattr(accumulator, "COMPILED_FROM", compiled_from)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 4096)
    rows = np.random.default_rng(0).integers(1, [1000, 30, 30, 5], (9000, 4)).tolist()
    rows += [[5, 77, 78, 1]]
    path = write("time,src,dst,weight\n" + "".join(f"{t},n{a},n{b},{w}\n" for t, a, b, w in rows))
    cells = defaultdict(list)
    for t, a, b, w in rows:
        if 50 <= t < 950 and (a != b or bipartite):
            cells[f"n{a}", f"n{b}", (t - 50) // 200, t >= 333].append((t, w))
    expected = [
        (*key[:2], min(x)[0], max(x)[0], len(x), sum(w for _, w in x)) for key, x in cells.items()
    ]

    events = gg.read_events(path, since=50, until=950, split=333, window=200, bipartite=bipartite)

    assert listed(events) == sorted(expected)
    assert len(events.nodes) == 29
    assert events.between(until=333).n_events == sum(x[4] for x in expected if x[2] < 333)
    with pytest.raises(gg.InputError, match="summarised across 300"):
        events.between(300)


def test_memory_does_not_follow_the_rows(write, monkeypatch):
    monkeypatch.setattr(accumulator, "COMPILED_FROM", 100)
    monkeypatch.setattr(files, "_BLOCK_BYTES", 1 << 12)
    block, peaks = "".join(f"{t},a{t % 7},b{t % 5}\n" for t in range(10_000)), []
    for repeats in (2, 2, 30):
        path = write("time,source,target\n" + block * repeats)
        tracemalloc.start()
        assert gg.read_events(path).n_events == 10_000 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1_000_000  # Four bytes a row would pass it.


ZEEK = "#separator \\x09\n#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\n#types\ttime\n"
FORMATS = [
    ("lanl-auth", "", "{t},ANONYMOUS LOGON@C5,C1$@DOM1,{a},{b},?,Network,LogOn,Success", "?"),
    ("lanl-flows", "", "{t},0,{a},389,{b},N10451,6,10,5323", "?"),
    ("lanl-netflow", "", "{t},4434,{a},{b},6,Port12597,22,1,2,3,4", "?"),
    ("lanl-redteam", "", "{t},U620@DOM1,{a},{b}", "?"),
    ("zeek", ZEEK, "{t}.0\tCx\t{a}\t1032\t{b}\n#close\t2014", "-"),
    ("zeek", "", '{{"ts":{t},"x":[1],"id.orig_h":"{a}","id.resp_h":"{b}"}}', "-"),
    ("zeek", "", '{{"ts":"1970-01-01T00:00:0{t}Z","id.resp_h":"{b}","id.orig_h":"{a}"}}', "-"),
]


@pytest.mark.parametrize(("format", "head", "line", "missing"), FORMATS)
def test_logs_are_read_as_they_are(write, format, head, line, missing):
    rows = [(3, "C2", "C1"), (1, "C1", "C2"), (2, "C3", "C3"), (4, missing, "C1"), (9, "C1", "C2")]
    path = write(head + "".join(line.format(t=t, a=a, b=b) + "\n" for t, a, b in rows), "log.gz")

    events = gg.read_events(path, format=format)

    assert listed(events) == [("C1", "C2", 1, 9, 2, 2), ("C2", "C1", 3, 3, 1, 1)]
    assert events.nodes.tolist() == ["C1", "C2", "C3"] and events.directed and events.n_loops == 1
    assert gg.read_events(path, format=format, since=4).n_events == 1
    for other in {name for name, *_ in FORMATS} - {format}:
        with pytest.raises(gg.InputError):
            gg.read_events(path, format=other)


def test_a_damaged_archive_is_refused(write):
    path = write("time,source,target\n" + "".join(f"{t},a,b\n" for t in range(999)), "log.csv.gz")
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole[:-4], whole[:-8] + bytes(4) + whole[-4:], b"1,a,b\n"):
        path.write_bytes(damaged)
        with pytest.raises(gg.InputError, match="truncated or corrupt"):
            gg.read_events(path)


def test_a_broken_json_line_is_named(write):
    line = json.dumps({"ts": 1, "source": "a", "target": "b"})
    for broken in (line[:-3] + "\n" + line, '{"ts": 2}'):
        with pytest.raises(gg.InputError, match="line 3"):
            gg.read_events(write(f"{line}\n\n{broken}\n"))


def test_real_logs(shared_data):
    for name, counts in {"zeek-conn.log": (249, 264), "zeek-conn-json.log": (5, 4)}.items():
        graph = gg.read_events(shared_data / "formats" / name, format="zeek").to_graph()
        assert (graph.n_nodes, graph.n_edges) == counts
    folder = shared_data / "temporal" / "lanl-auth-sample"
    raw = gg.read_events(folder / "auth.txt.gz", format="lanl-auth", outcome=False)
    assert listed(raw) == listed(gg.read_events(folder / "events.csv.gz"))
    red = read_hosts(shared_data / "temporal" / "lanl-redteam" / "redteam.txt")
    assert sorted(red) == ["C17693", "C18025", "C19932", "C22409"]


def test_frames_and_parquet_keep_typed_times_and_names(tmp_path):
    times = np.array(["2024-01-01", "2024-01-03"], "M8[ns]")
    table = pa.table({"timestamp": times, "source": [10, 2], "target": [2, 7]})
    pq.write_table(table, tmp_path / "log.parquet")
    for log in (table, tmp_path / "log.parquet"):
        assert gg.read_events(log).nodes.tolist() == [2, 7, 10]
        assert listed(gg.read_events(log, since="2 Jan 2024")) == [
            (2, 7, 1704240000, 1704240000, 1, 1)
        ]
    assert gg.embed(gg.read_events(table), 1).eigenvalues == pytest.approx([2**0.5])


def test_a_heading_of_times_marks_a_header(write):
    for heading, options in {"Date": {}, "when": {"time": "when"}}.items():
        path = write(f"user,{heading},computer\na,1970-01-02,b\n")
        assert listed(gg.read_events(path, **options)) == [("a", "b", 86400, 86400, 1, 1)]


def test_parts_may_order_their_columns_differently(write):
    texts = ["", "time,source,target\n1,a,b\n", "target,time,source\nb,2,a\n", "3,a,b\n"]
    parts = [write(text, f"{i}.csv") for i, text in enumerate(texts)]
    assert listed(gg.read_events(parts)) == [("a", "b", 1, 3, 3, 3)]


def test_an_unheaded_time_is_used_only_when_asked(write):
    path = write("100 1 2\n200 2 3\n")
    assert listed(gg.read_events(path, time=1))[0] == (1, 2, 100, 100, 1, 1)
    with pytest.raises(gg.InputError, match="--time"):
        gg.read_events(path, since=150)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("01/02/2024,a,b", {}, "line 2: the time '01/02/2024'.*--date-order"),
        ("1,a,b\n,a,c", {}, "line 3: the time is missing"),
        (",a,b\n1,a,c", {}, "line 2: the time is missing"),
        ("1,a,b\n2,,c", {}, "line 3: a name is missing"),
        ("1,a,b\n2,a,c", {"since": 3}, "runs from 1 to 2"),
        ("1,a,b", {"since": 3, "until": 3}, "not before"),
        ("1,a,b", {"until": "soon"}, "--until"),
        ("1706706300000,a,b", {"since": "2024-02-05"}, "plain number"),
        ("1706706300000,a,b", {"window": "1d"}, "plain number"),
        ("20240131,a,b", {"until": "2024-01-05"}, "plain number"),
        ("2024-01-31,a,b", {"since": "20240205"}, "Give a date"),
        ("1,a,b", {"time": "source"}, "different columns"),
        ("1,a,b", {"format": "pcap"}, "lanl-auth"),
        ("", {}, "no events"),
    ],
)
def test_bad_logs_are_refused(write, rows, options, message):
    with pytest.raises(gg.InputError, match=message):
        gg.read_events(write(f"time,source,target\n{rows}\n"), **options)


def test_parts_may_not_disagree_on_the_order_of_day_and_month(write):
    parts = [
        write(f"time,source,target\n{day},a,b\n", f"{i}.csv")
        for i, day in enumerate(["13/02/2024", "02/13/2024"])
    ]
    with pytest.raises(gg.InputError, match=r"line 2.*read as dmy"):
        gg.read_events(parts)


@pytest.mark.parametrize(
    "text",
    [
        "007\nb\n",
        "Known intruders\nhost\n007\nb\n",
        "host\r\n007\r\nb\r\n007",
        "time,source,target\n1,007,x\n2,b,y\n",
        "1,U@D,007,x\n2,U@D,b,y\n",
        '"1";"U@D";"007";"x";\n"2";"U@D";"b";"y";\n',
        "Known intruders\n\nhost,note\n007,x\nb,y\n",
    ],
)
def test_lists_of_hosts(write, text):
    assert read_hosts(write(text)) == ["007", "b"]


def test_a_log_is_as_directed_as_its_format_declares(write):
    assert gg.read_events(write("Source,Target,Type,Time\na,b,Directed,1\n")).directed
    assert not gg.read_events(write("Source,Target,Type,Time\na,b,Undirected,1\n")).directed
    assert gg.read_events(write('{"ts":1,"id.orig_h":"a","id.resp_h":"b"}\n')).directed
    with pytest.raises(gg.InputError, match="truncated"):
        gg.read_events(write("% asym unweighted\n% 3 3 3\n1 2 1 7\n2 3 1 8\n"), time=4)


@pytest.mark.parametrize("broken", ["null", '{"ts": 2,', '{"ts": NaN}', '{"ts": "x"}', "[]"])
@pytest.mark.parametrize("block_bytes", [1, 1000])
def test_no_json_line_is_passed_over(write, monkeypatch, broken, block_bytes):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block_bytes)
    line = json.dumps({"ts": 1, "source": "a", "target": "b"}) + "\n"
    with pytest.raises(gg.InputError, match="line 4"):
        gg.read_events(write(line * 3 + broken + "\n"))


def test_a_spreadsheets_error_is_no_comment_in_a_log(write):
    with pytest.raises(gg.InputError, match="line 2"):
        gg.read_events(write("1,U,a,b\n#REF!,U,b,c\n"), format="lanl-redteam")


def test_a_log_of_loops_alone_has_no_pairs(write):
    graph = gg.read_events(write("time,source,target\n1,a,a\n")).to_graph()
    assert (graph.nodes.tolist(), graph.n_edges, graph.n_loops) == (["a"], 0, 1)


def test_a_folder_of_lists_is_not_cut_to_its_first(write, tmp_path):
    write("a\n", "1.txt"), write("b\n", "2.txt")
    with pytest.raises(gg.InputError, match="one file"):
        read_hosts(tmp_path)
