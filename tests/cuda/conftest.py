from pathlib import Path

import pytest


def pytest_collection_modifyitems(config, items):
    """Every test in this folder needs the stand-in, or the real CuPy behind it."""
    for item in items:
        if item.path.parent == Path(__file__).parent and not config.getoption("--stand-in"):
            item.add_marker(pytest.mark.skip(reason="needs --stand-in"))


@pytest.fixture
def machine():
    """The stand-in's devices, and its tally of transfers and synchronisations."""
    from tests.cuda.stand_in import machine

    return machine
