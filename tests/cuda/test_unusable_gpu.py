"""With a GPU that cannot be used, ``auto`` says why and runs on the CPU; ``cuda`` fails."""

import multiprocessing
import sys

import pytest

from grdpg_gpu.backends import choice
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.cuda import probe
from grdpg_gpu.errors import BackendError

LARGE = 10**9


@pytest.fixture(autouse=True)
def forget_probes(monkeypatch):
    monkeypatch.setattr(probe, "gpu_is_present", lambda: True)
    choice.forget_devices()
    yield
    choice.forget_devices()


def fail_to_load(*arguments, **keywords):
    raise ImportError("libcublas.so.13: cannot open shared object file")


@pytest.fixture(params=["no CuPy", "no cuBLAS", "old driver", "no driver", "no device", "full"])
def advice(request, machine, monkeypatch):
    """Breaks the GPU in one way, and gives the words that the user must see."""
    match request.param:
        case "no CuPy":
            monkeypatch.setitem(sys.modules, "cupy", None)
            return "not installed.*pip install"
        case "no cuBLAS":
            monkeypatch.setattr("cupy.ndarray.__matmul__", fail_to_load)
            return r"libcublas.*\[ctk\]"
        case "old driver":
            monkeypatch.setattr(machine, "driver_version", 12040)
            return "driver is too old.*cupy-cuda12x"
        case "no driver":
            monkeypatch.setattr(machine, "driver_version", 0)
            return "--gpus all"
        case "no device":
            monkeypatch.setattr(machine, "n_devices", 0)
            return "CUDA_VISIBLE_DEVICES"
        case "full":
            monkeypatch.setattr(machine, "memory_bytes", 0)
            return "memory is full"


def test_auto_gives_the_advice_of_cuda_once_and_takes_the_cpu(advice, caplog):
    with pytest.raises(BackendError, match=advice) as refusal:
        get_backend("cuda")

    assert [get_backend("auto", LARGE).name for _ in range(2)] == ["cpu", "cpu"]
    (warning,) = caplog.messages
    assert str(refusal.value) in warning


def test_auto_is_silent_on_a_machine_without_a_gpu(machine, monkeypatch, caplog):
    monkeypatch.setattr(machine, "driver_version", 0)
    monkeypatch.setattr(probe, "gpu_is_present", lambda: False)
    assert get_backend("auto", LARGE).name == "cpu"
    assert not caplog.messages


def test_auto_takes_a_working_gpu_for_large_jobs_only(machine):
    tally = machine.start_tally()
    assert get_backend("auto", 1000).name == "cpu"
    assert tally.n_synchronisations == 0
    assert get_backend("auto", LARGE).name == "cuda"


def test_a_forked_child_is_told_to_spawn_and_auto_takes_the_cpu(machine):
    import cupy

    def fail():
        raise cupy.cuda.runtime.CUDARuntimeError(3)  # cudaErrorInitializationError

    def child():
        machine.check = fail
        assert get_backend("auto", LARGE).name == "cpu"
        with pytest.raises(BackendError, match="spawn"):
            get_backend("cuda")

    assert get_backend("auto", LARGE).name == "cuda"
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(BackendError, match="no GPU 3: this machine has 1"):
        get_backend("cuda:3")
