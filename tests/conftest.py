"""Fixtures and options that the whole suite shares. See docs/testing.md."""

import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--stand-in", action="store_true", help="run the CUDA backend on a stand-in for CuPy"
    )
    parser.addoption(
        "--reverse-threads", action="store_true", help="on the stand-in, run the last thread first"
    )
    parser.addoption(
        "--no-pool", action="store_true", help="on a GPU, allocate each array on its own"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out unless --slow or -m slow is given")
    config.addinivalue_line("markers", "large: too big for CUDA kernels that run on the host")
    if config.getoption("--stand-in"):
        if not (find_spec("cupy") and shutil.which("g++")):
            raise pytest.UsageError('--stand-in needs g++, and `pip install -e ".[cuda-checks]"`')
        from tests.cuda import stand_in

        stand_in.install()
        stand_in.machine.reverse_threads = config.getoption("--reverse-threads")
    if config.getoption("--no-pool"):
        import cupy

        cupy.cuda.set_allocator(None)


def pytest_itemcollected(item):
    if "cuda" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("cuda")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow") and "slow" not in config.getoption("-m"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@cache
def _backend(name):
    if name == "plain":
        from grdpg_gpu.backends.cpu.plain import PlainBackend

        return PlainBackend()
    if name == "threaded":
        from grdpg_gpu.backends.cpu.threaded import ThreadedBackend

        return ThreadedBackend()
    from grdpg_gpu.backends.cuda.backend import CudaBackend

    return CudaBackend(0)


def _cuda(request):
    from grdpg_gpu.backends.choice import available_backends

    if request.config.getoption("--stand-in"):
        if request.node.get_closest_marker("large"):
            pytest.skip("too large for the stand-in")
    elif "cuda" not in available_backends():
        pytest.skip("needs a GPU, or --stand-in")
    return _backend("cuda")


@pytest.fixture(params=["plain", "threaded", "cuda"])
def backend(request):
    """Each backend in turn."""
    return _cuda(request) if request.param == "cuda" else _backend(request.param)


@pytest.fixture
def cuda(request):
    """The CUDA backend alone, on a GPU or on the stand-in."""
    return _cuda(request)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real graphs beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return SHARED_DATA
