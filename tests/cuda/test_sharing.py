"""Streams and memory are shared with PyTorch and RMM, of which no part runs here."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import grdpg_gpu as gg
from grdpg_gpu.backends.cuml_kmeans import kmeans_class
from grdpg_gpu.backends.tsne import max_points

GIB = 2**30


def work(backend):
    ends = np.random.default_rng(0).integers(100, size=(2, 500))
    gg.embed(gg.Graph.from_edges(*ends, backend=backend), 1, tol=1e-2)


def foreign_allocator(n_bytes):
    raise NotImplementedError("the stand-in only notes which allocator is selected")


@pytest.fixture
def torch(monkeypatch):
    stream = SimpleNamespace(cuda_stream=0)
    cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda device: stream)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, Tensor=type("T", (), {})))
    return cuda


@pytest.fixture
def crowded(machine, monkeypatch):
    """Another library holds 72 of the card's 80 GiB."""
    monkeypatch.setattr(machine, "memory_bytes", 8 * GIB)


def test_kernels_run_on_the_stream_selected_in_cupy(cuda, machine, torch):
    torch.current_stream(0).cuda_stream = 77
    tally = machine.start_tally()
    with cuda.xp.cuda.Stream() as stream:
        work(cuda)
    assert tally.streams == {stream.ptr}


@pytest.mark.parametrize("handle", [0, 77])
def test_kernels_run_on_the_stream_selected_in_pytorch(cuda, machine, torch, handle):
    torch.current_stream(0).cuda_stream = handle
    tally = machine.start_tally()
    work(cuda)

    assert tally.streams == {handle}
    assert cuda.xp.cuda.get_current_stream().ptr == 0
    first_and_last = tally.stream_waits[:1] + tally.stream_waits[-1:]
    assert first_and_last == ([(77, 0), (0, 77)] if handle else [])


def test_another_allocator_decides_what_fits(cuda, machine, monkeypatch, crowded):
    monkeypatch.setattr(machine, "allocator", foreign_allocator)
    tally = machine.start_tally()
    with cuda.working("build the graph", 16 * GIB):
        work(cuda)
    assert tally.allocators == {foreign_allocator}


@pytest.mark.parametrize(
    "error", [RuntimeError("CUDA out of memory."), MemoryError("std::bad_alloc: out_of_memory")]
)
def test_another_allocator_running_out_is_explained(cuda, error):
    with pytest.raises(gg.OutOfMemoryError, match="to build"), cuda.working("build the graph"):
        raise error


def test_pytorch_gives_back_its_cache_before_a_job_is_refused(cuda, machine, torch, crowded):
    torch.empty_cache = lambda: setattr(machine, "memory_bytes", 80 * GIB)
    with cuda.working("build the graph", 16 * GIB):
        assert machine.memory_bytes == 80 * GIB
    with pytest.raises(gg.OutOfMemoryError), cuda.working("build the graph", 90 * GIB):
        pass


@pytest.mark.parametrize("has_pool", [False, True])
def test_under_rmm_our_steps_use_a_pool(cuda, machine, monkeypatch, has_pool):
    bare = type("CudaMemoryResource", (), {})
    mr = SimpleNamespace(
        CudaMemoryResource=bare, get_current_device_resource=object if has_pool else bare
    )
    hook = SimpleNamespace(rmm_cupy_allocator=foreign_allocator)
    monkeypatch.setitem(sys.modules, "rmm", SimpleNamespace(mr=mr))
    monkeypatch.setitem(sys.modules, "rmm.allocators.cupy", hook)
    monkeypatch.setattr(machine, "allocator", foreign_allocator)
    tally = machine.start_tally()
    work(cuda)

    own = cuda.xp.get_default_memory_pool().malloc
    assert tally.allocators == {foreign_allocator if has_pool else own}
    assert cuda.xp.cuda.get_allocator() is foreign_allocator


@pytest.fixture
def cuml(machine, monkeypatch, tmp_path):
    """A package that replaces the allocator when it is imported, as cuML does."""
    (package := tmp_path / "cuml").mkdir()
    (package / "__init__.py").write_text(
        "import cupy; cupy.cuda.set_allocator(print); from cuml import cluster, manifold"
    )
    (package / "cluster.py").write_text("class KMeans: ...")
    (package / "manifold.py").write_text("class TSNE: ...")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(machine, "allocator", None)
    yield
    for name in ("cuml", "cuml.cluster", "cuml.manifold"):
        sys.modules.pop(name, None)


def test_cuml_is_imported_only_when_asked_for_and_leaves_the_allocator(cuda, cuml):
    allocator = cuda.xp.cuda.get_allocator()
    assert max_points(cuda) == 2_000
    assert "cuml" not in sys.modules

    assert kmeans_class(cuda).__name__ == "KMeans"
    assert max_points(cuda) == 20_000
    assert cuda.xp.cuda.get_allocator() is allocator
