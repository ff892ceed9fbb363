"""Whatever befalls a write, the earlier files survive whole and nothing is left beside them."""

import errno
import io
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import grdpg_gpu as gg
from tests.cli.conftest import grdpg, start  # noqa: F401

# ruff: noqa: F811

EMBED = "embed edges.csv -d 2"
SBM = "simulate sbm --sizes 40,40 --blocks 0.5,0.1;0.1,0.5"
COMPANY = "simulate enterprise --sources 60 --targets 40 --departments 2 --reach 2"
COMMANDS = {
    "csv": (f"{EMBED} -o a.csv", ["a.csv"]),
    "gzip": (f"{EMBED} -o a.csv.gz", ["a.csv.gz"]),
    "parquet": ("cluster edges.csv -k 2 -o a.parquet", ["a.parquet"]),
    "embedding": (f"{EMBED} -o a.parquet", ["a.parquet"]),
    "report": ("report edges.csv -o a.html", ["a.html"]),
    "simulate": (f"{SBM} -o a.csv", ["a.csv", "a.truth.csv"]),
    "simulate-parquet": (f"{SBM} -o a.parquet", ["a.parquet", "a.truth.parquet"]),
    "lanl": (f"{COMPANY} --format lanl-auth -o a.gz --truth b.csv", ["a.gz", "b.csv"]),
    "links": ("links log.csv --split 70% -o a.csv --roc b.csv", ["a.csv", "b.csv"]),
    "anomalies": (
        "anomalies log.csv --split 70% --model plain -o a.csv --new-edges b.csv",
        ["a.csv", "b.csv"],
    ),
}

# Stalls in a native call that, like a kernel, never returns to the interpreter.
STALL = """
import hashlib, itertools, os, threading
calls, real = itertools.count(1), os.{function}
def stall(*arguments):
    if next(calls) == {call} and threading.current_thread() is threading.main_thread():
        print("stalled", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
    real(*arguments)
os.{function} = stall
"""
SMALL_DISK = """
import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
"""


def each(*quick):
    return [k if k in quick else pytest.param(k, marks=pytest.mark.slow) for k in COMMANDS]


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def earlier(grdpg):
    """Puts earlier files where a command writes. Gives its line, its files, and the folder."""

    def earlier(kind):
        if kind == "report":
            pytest.importorskip("jinja2")
        line, names = COMMANDS[kind]
        if "log.csv" in line:
            assert grdpg(f"{COMPANY} -o log.csv").code == 0
        for name in names:
            Path(name).write_text("earlier")
        return line, names, folder()

    return earlier


@pytest.mark.parametrize("kind", COMMANDS)
def test_if_the_last_file_fails_none_is_replaced(grdpg, earlier, monkeypatch, kind):
    line, names, before = earlier(kind)
    waiting = names[:-1]

    def fsync(descriptor):
        if not waiting:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        waiting.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        result = grdpg(line)

    assert (result.code, folder()) == (1, before)
    assert result.err.endswith(f"Error: Cannot write {names[-1]}: No space left on device.\n")
    assert grdpg(line).code == 0
    assert [name for name, text in sorted(folder().items()) if text != before[name]] == names


@pytest.mark.parametrize("kind", each("simulate-parquet"))
def test_a_full_disk(start, earlier, kind):
    line, names, before = earlier(kind)
    process = start(line, SMALL_DISK, text=True)
    assert process.communicate()[1] == f"Error: Cannot write {names[0]}: File too large.\n"
    assert (process.returncode, folder()) == (1, before)


def stop(start, line, number, **where):
    process = start(line, STALL.format(**where), text=True)
    assert process.stdout.readline() == "stalled\n"
    process.send_signal(number)
    # Only if the signal itself ends a command does a shell stop its script too.
    assert (process.communicate(timeout=30)[1], process.returncode) == ("", -number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("kind", each("simulate"))
def test_a_signal_during_the_last_file(start, earlier, kind, number):
    line, names, before = earlier(kind)
    stop(start, line, number, function="fsync", call=len(names))
    after = folder()
    if number == signal.SIGKILL:
        after = {name: text for name, text in after.items() if not name.startswith(".grdpg-")}
    assert after == before


def test_a_signal_between_two_renamings_leaves_files_that_match(start, earlier, grdpg):
    line, _, _ = earlier("simulate")
    stop(start, line, signal.SIGINT, function="replace", call=2)
    after = folder()
    assert (grdpg(line).code, folder()) == (0, after)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space")])
def test_saving_from_python(earlier, monkeypatch, error):
    _, _, before = earlier("embedding")

    def fail(*_):
        raise error

    monkeypatch.setattr(pq.ParquetWriter, "add_key_value_metadata", fail)
    with pytest.raises((KeyboardInterrupt, gg.GrdpgError)):
        gg.embed("edges.csv", 2).save("a.parquet")
    assert folder() == before


@pytest.mark.parametrize("line", [EMBED, f"{SBM} -o /dev/stdout", "info edges.csv --json"])
def test_a_closed_pipe_is_quiet(start, line):
    reading, writing = os.pipe()
    os.close(reading)
    process = start(line, stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == (b"", 141)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_standard_output_on_a_full_disk_is_an_error(start, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with open("a.csv", "wb") as file:
        process = start(EMBED, SMALL_DISK, stdout=file, text=True)
    assert process.communicate()[1] == "Error: Cannot write to standard output: File too large.\n"
    assert process.returncode == 1


def test_closed_standard_streams(grdpg, monkeypatch):
    table = grdpg(EMBED).out
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", None)
        assert grdpg(EMBED).out == table
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        assert grdpg(EMBED).err == "Error: Cannot write to standard output: it is closed.\n"


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1"])
def test_a_file_that_the_shell_opened_is_written_in_place(start, grdpg, path):
    Path("all.csv").write_text("earlier\n")
    with open("all.csv", "ab") as file:
        assert start(f"{SBM} -o {path}", stdout=file, stderr=subprocess.DEVNULL).wait() == 0
    assert Path("all.csv").read_text() == "earlier\n" + grdpg(SBM).out
    assert sorted(folder()) == ["all.csv", "edges.csv"]


@pytest.mark.parametrize("name", ["pipe.csv", "pipe.parquet"])
def test_a_named_pipe_is_written_to_and_stays(grdpg, name):
    os.mkfifo(name)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path(name).read_bytes)
        assert grdpg(f"{EMBED} -o {name}").code == 0
    assert Path(name).is_fifo()
    if name == "pipe.csv":
        assert received.result().decode() == grdpg(EMBED).out
    else:
        assert pq.read_table(io.BytesIO(received.result())).shape == (9, 3)


def test_a_link_and_the_files_permissions_and_owner_survive(grdpg):
    real = Path("real.csv")
    real.touch()
    real.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(real, 1234, 5678)
    before = real.stat()
    Path("a.csv").symlink_to(real)
    assert grdpg(f"{EMBED} -o a.csv").code == 0
    assert Path("a.csv").is_symlink() and real.read_text() == grdpg(EMBED).out
    after = real.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)


def test_a_link_to_no_file_yet_and_a_loop_of_links(grdpg):
    Path("a.csv").symlink_to("new.csv")
    assert grdpg(f"{EMBED} -o a.csv").code == 0
    assert Path("new.csv").read_text() == grdpg(EMBED).out
    Path("loop.csv").symlink_to("loop.csv")
    result = grdpg(f"{SBM} -o loop.csv")
    assert result.code == 2 and "Too many levels of symbolic links" in result.err


def test_a_read_only_file_is_not_replaced(grdpg, earlier, monkeypatch):
    line, _, before = earlier("embedding")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Nothing is read-only to root.
    assert "it is read-only" in grdpg(line).err
    with pytest.raises(gg.GrdpgError, match="it is read-only"):
        gg.embed("edges.csv", 2).save("a.parquet")
    assert folder() == before


@pytest.mark.parametrize(
    "line",
    [
        f"{EMBED} -o hard.csv",
        "embed . -o edges.csv",
        "links log.csv --split 70% --roc log.csv",
        "links log.csv --pairs edges.csv -o edges.csv",
        "anomalies log.csv --split 70% --new-edges log.csv",
        "anomalies log.csv --split 70% --truth edges.csv -o edges.csv",
        "simulate sbm --sizes 5 --blocks p.csv --truth p.csv",
    ],
)
def test_an_input_is_never_overwritten(grdpg, earlier, line):
    earlier("links")
    os.link("edges.csv", "hard.csv")
    Path("p.csv").write_text("0.5")
    before, result = folder(), grdpg(line)
    assert (result.code, folder()) == (2, before) and "is an input" in result.err


def test_one_seed_gives_the_same_compressed_bytes_at_any_time(grdpg, monkeypatch):
    grdpg(f"{EMBED} -o a.csv.gz")
    monkeypatch.setattr("time.time", lambda: 1e9)
    grdpg(f"{EMBED} -o b.csv.gz")
    assert Path("a.csv.gz").read_bytes() == Path("b.csv.gz").read_bytes()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_graph_with_no_edges_still_has_its_headings(grdpg, suffix):
    assert grdpg(f"simulate sbm --sizes 3 --blocks 0 -o a.{suffix}").code == 0
    if suffix == "csv":
        assert Path("a.csv").read_text() == "source,target\n"
    else:
        assert pq.read_table("a.parquet").to_pydict() == {"source": [], "target": []}
