"""Numba's cache on disk, beside other processes and on a full disk."""

import errno
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from grdpg_gpu.backends.cpu.compiled import cache as compiled

SOURCE = """
from grdpg_gpu.backends.cpu.compiled.jit import kernel
@kernel
def first(x):
    return x[0] + {}
"""


@pytest.fixture
def load(tmp_path):
    """The kernel as a new process would have it, from a release that adds ``term``."""

    def load(term=0):
        path = tmp_path / "module.py"
        if not path.exists() or path.read_text() != SOURCE.format(term):
            path.write_text(SOURCE.format(term))
        return runpy.run_path(str(path), run_name="builtins")["first"]

    return load


def test_a_full_disk_neither_fails_a_call_nor_revives_earlier_code(load, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert load(1)(np.zeros(1)) == 1
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", full)
        assert load(20)(np.zeros(1)) == 20
    assert load(20)(np.zeros(1)) == 20


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
    ids=["empty", "cut short", "zeroed"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(load, files, damage):
    (first := load())(np.zeros(1))
    (path,) = Path(first.stats.cache_path).glob(files)
    path.write_bytes(damage(path.read_bytes()))
    assert load()(np.ones(1)) == 1
    assert (later := load())(np.ones(1)) == 1 and later.stats.cache_hits


def test_another_release_compiles_anew(load, monkeypatch):
    load()(np.zeros(1))
    monkeypatch.setattr(compiled, "__version__", "another")
    (later := load())(np.zeros(1))
    assert not later.stats.cache_hits


def test_cached_kernels_run_without_the_compilers_imports():
    """SciPy's linear algebra is the largest of them."""
    script = """
import sys, zlib, grdpg_gpu as gg
graph = gg.sample_sbm([2000, 2000], [[0.02, 0.002], [0.002, 0.02]], backend="cpu").graph
print(zlib.crc32(gg.embed(graph, 2).positions))
print("numba" in sys.modules, "scipy.linalg" in sys.modules)
"""
    root = Path(__file__).resolve().parents[4]
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=root).split() for _ in range(2)
    )
    assert second == [first[0], b"True", b"False"]


def test_two_processes_that_compile_two_signatures_do_not_mix_them(load, monkeypatch):
    real = IndexDataCacheFile._save_data

    def overtaken(*arguments):
        """The other process read the index before this one wrote to it."""
        monkeypatch.setattr(IndexDataCacheFile, "_save_data", real)
        with monkeypatch.context() as patch:
            patch.setattr(IndexDataCacheFile, "_load_index", lambda _: {})
            load()(np.array([7]))
        real(*arguments)

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", overtaken)
    load()(np.array([0.5]))
    later = load()
    assert (later(np.array([7])), later(np.array([0.5]))) == (7, 0.5)
    assert sum(later.stats.cache_hits.values()) == 2
