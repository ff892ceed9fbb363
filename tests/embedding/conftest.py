import pytest


def _start_with(solver, monkeypatch):
    monkeypatch.setattr("grdpg_gpu.solvers.eigen.solve.DENSE_UP_TO", 0)
    monkeypatch.setenv("GRDPG_SOLVER", solver)


@pytest.fixture(params=["lanczos", "subspace"])
def iterative(request, monkeypatch):
    """Send even the smallest graphs through each iterative solver."""
    _start_with(request.param, monkeypatch)


@pytest.fixture(params=["default", "lanczos", "subspace"])
def route(request, monkeypatch):
    if request.param != "default":
        _start_with(request.param, monkeypatch)
