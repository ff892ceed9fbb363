import pytest


@pytest.fixture(autouse=True)
def machine(request):
    """The stand-in's machine. Every test in this folder needs it, or the real CuPy behind it."""
    if not request.config.getoption("--stand-in"):
        pytest.skip("checks of CUDA code without a GPU need --stand-in")
    from tests.cuda.stand_in import machine

    return machine
