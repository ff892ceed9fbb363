"""Small files that ask for too much are refused by a process that has little memory."""

import gzip
import io
import os
import subprocess
import sys
import threading
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from grdpg_gpu.errors import InputError
from tests.readers.samples import CODECS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")

CHILD = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
import grdpg_gpu as gg
for path in sys.argv[2:]:
    try:
        print(getattr(gg, sys.argv[1])(path, backend="cpu"))
    except gg.InputError as error:
        print(error)
"""
ROWS = {
    "read_graph": (b"source,target\n", b"1,2\n"),
    "read_events": (b"time,src,dst\n", b"1,2,3\n"),
}
ENDLESS = {
    "zeros": (b"\0", "NUL byte"),
    "line": (b"a", "a line of over 16 MiB"),
    "blank lines": (b"\n", "expands to over"),
    "comments": (b"# and so on\n", "expands to over"),
    "one row": (None, "expands to over"),
}


def assert_capped(messages, reader="read_graph"):
    """Read each path, and find its message in what that gives."""
    # The cap counts what threads and Arrow's own allocator reserve and never use.
    settings = {"ARROW_DEFAULT_MEMORY_POOL": "system", "GRDPG_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-c", CHILD, reader, *map(str, messages)],
        cwd=Path(__file__).parents[2],
        env=os.environ | settings | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    for line, message in zip(done.stdout.splitlines(), messages.values(), strict=True):
        assert message in line


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def endless_file(folder, suffix, start, unit):
    """Streams that come to 2 GiB. A zip holds only one, of 128 MiB."""
    chunk, pack = unit * ((1 << 20) // len(unit)), CODECS[suffix]
    content = pack(start + chunk * 128) if suffix == "zip" else pack(start) + pack(chunk) * 2048
    return saved(folder, f"{len(os.listdir(folder))}.csv.{suffix}", content)


@pytest.mark.parametrize(
    ("reader", "suffix"),
    [
        pytest.param(reader, suffix, marks=[] if quick else pytest.mark.slow)
        for reader in ROWS
        for suffix in CODECS
        for quick in [(reader, suffix) == ("read_graph", "gz")]
    ],
)
def test_endless_expansion_is_refused(tmp_path, reader, suffix):
    header, row = ROWS[reader]
    cases = {
        endless_file(tmp_path, suffix, header + row * 2000, unit or row): message
        for unit, message in ENDLESS.values()
    }
    for unit in (b"\n", b"# and so on\n", b"# " + b"a" * 500_000 + b"\n"):  # Above any row.
        cases[endless_file(tmp_path, suffix, b"", unit)] = (
            "no table" if len(unit) < 99 else "expands"
        )
    assert_capped(cases, reader)


def test_a_pipe_that_never_ends_is_refused(tmp_path):
    def feed(path, unit):
        with suppress(BrokenPipeError), open(path, "wb") as pipe:
            while True:
                pipe.write(unit)

    cases = {
        "line.csv": (b"a" * (1 << 16), "a line of over 16 MiB"),
        "comments.csv": (b"# " + b"a" * (1 << 16) + b"\n", "no table"),
        "rows.csv.gz": (gzip.compress(b"100000,200000\n" * (1 << 16)), "expands to over 200 times"),
    }
    for name, (unit, _) in cases.items():
        os.mkfifo(tmp_path / name)
        threading.Thread(target=feed, args=(tmp_path / name, unit), daemon=True).start()
    assert_capped({tmp_path / name: message for name, (_, message) in cases.items()})


@pytest.mark.slow
def test_a_line_of_a_gigabyte_is_refused_in_every_format(tmp_path):
    with open(line := tmp_path / "line", "wb") as out:
        out.writelines([b"1,2 " * 250_000] * 1000)
    links = [tmp_path / f"a.{suffix}" for suffix in ("csv", "mtx", "net", "gml", "graphml")]
    for link in links:
        link.symlink_to(line)
    assert_capped(dict.fromkeys(links, "a line of over 16 MiB"))
    assert_capped({line: "a line of over 16 MiB"}, "read_events")
    line.unlink()


def npz(**arrays):
    out = io.BytesIO()
    np.savez(out, format="coo", **arrays)
    return out.getvalue()


def test_a_declared_size_is_not_believed(tmp_path):
    banner, cases = "%%MatrixMarket matrix {} real general\n", {}
    entries = {"row": [0, 1, 2], "col": [1, 2, 0], "data": [1.0] * 3}
    for n in (10**12, 2**31 - 2):
        rows, declares = "\n1 2 1\n2 3 1\n3 1 1\n", f"declares {n:,} nodes"
        texts = {
            "mtx": (banner.format("coordinate") + f"{n} {n} 3{rows}", declares),
            "full.mtx": (banner.format("coordinate") + f"{n} {n} {n}{rows}", "declares"),
            "dense.mtx": (banner.format("array") + f"{n} {n}\n1\n2\n3\n", "declares"),
            "net": (f"% *Vertices 3\n*Vertices {n}\n*Arcs{rows}", declares),
            "konect": (f"% sym weighted\n% {n} {n} {n}{rows}", "truncated"),
        }
        for suffix, (text, message) in texts.items():
            cases[saved(tmp_path, f"{n}.{suffix}", text.encode())] = message
        cases[saved(tmp_path, f"{n}.npz", npz(shape=[n, n], **entries))] = declares
    with zipfile.ZipFile(saved(tmp_path, "long.npz", npz(shape=[3, 3])), "a") as archive:
        for name in entries:
            with archive.open(f"{name}.npy", "w") as array:
                header = {"descr": "<i8", "fortran_order": False, "shape": (10**12,)}
                np.lib.format.write_array_header_1_0(array, header)
    assert_capped(cases | {tmp_path / "long.npz": "not of the size that it declares"})


@pytest.mark.slow
def test_the_most_isolated_nodes_that_are_allowed_fit(tmp_path):
    pytest.importorskip("igraph")
    texts = {
        "a.mtx": "%%MatrixMarket matrix coordinate pattern symmetric\n{0} {0} 1\n2 1\n",
        "a.net": '*Vertices {0}\n1 "a" 0 0 0 ic red\n*Edges\n2 1\n',
    }
    paths = [saved(tmp_path, name, x.format(20_000_000).encode()) for name, x in texts.items()]
    assert_capped(dict.fromkeys(paths, "20,000,000 nodes, 1 edges"))


@pytest.mark.slow
def test_arrays_that_expand_too_far_are_refused(tmp_path):
    zeros = np.broadcast_to(0, 50_000_000)
    np.savez_compressed(tmp_path / "a.npz", format="coo", row=zeros, col=zeros, data=zeros)
    group = pa.table(dict.fromkeys(["src", "dst"], np.zeros(1_000_000, np.int8)))
    with pq.ParquetWriter(tmp_path / "a.parquet", group.schema) as writer:
        for _ in range(200):
            writer.write_table(group)
        writer.add_key_value_metadata({"grdpg": "{}"})
    assert_capped(dict.fromkeys(tmp_path.iterdir(), "expands to over 200 times"))
    assert_capped({tmp_path / "a.parquet": "expands to over 200 times"}, "load")


def test_a_line_may_not_have_endless_cells_or_take_endless_time(read):
    with pytest.raises(InputError, match="over 50,000 columns"):
        read(b"1," * 1_000_000)
    assert read(b"source,target\n" + b"1" * 1_000_000 + b"x,a\n").n_edges == 1
    assert read((b"1" * 100_000 + b"x, a\n") * 3).n_edges == 1
