import pytest


@pytest.fixture
def lanczos(monkeypatch):
    """Send even the smallest graphs through Lanczos."""
    monkeypatch.setattr("grdpg_gpu.solvers.eigen.DENSE_UP_TO", 0)


@pytest.fixture(params=["default", "lanczos"])
def route(request):
    if request.param == "lanczos":
        request.getfixturevalue("lanczos")
