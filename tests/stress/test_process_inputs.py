"""No call changes what it is given, and no result changes when its input does."""

import inspect

import numpy as np
import pytest
from matplotlib.figure import Figure

import grdpg_gpu as gg
from grdpg_gpu import plots
from tests.stress.calls import CALLS, digest, inputs, leaves


def arrays(things):
    return [leaf for _, leaf in leaves(things) if isinstance(leaf, np.ndarray)]


def test_every_public_function_is_called():
    assert {name for name in gg.__all__ if inspect.isfunction(getattr(gg, name))} <= set(CALLS)


@pytest.mark.parametrize("name", CALLS)
def test_inputs_are_not_changed_nor_kept(tmp_path, backend, name):
    given = inputs(tmp_path, backend=backend)
    before = digest(vars(given))
    expected = digest(CALLS[name](given))
    assert digest(vars(given)) == before

    given = inputs(tmp_path, backend=backend)
    result = CALLS[name](given)
    given.frame.loc[:, :] = 0
    ours = ("graph", "embedding", "events")  # These are results, and are frozen.
    for array in arrays({k: v for k, v in vars(given).items() if k not in ours}):
        if array.flags.writeable:
            array[...] = 0
    assert digest(result) == expected


# Numba compiles each kernel anew for arrays that are read-only.
@pytest.mark.parametrize(
    "backend", ["plain", pytest.param("threaded", marks=pytest.mark.slow)], indirect=True
)
@pytest.mark.parametrize("name", CALLS)
def test_read_only_inputs_give_the_same_result(tmp_path, backend, name):
    given = inputs(tmp_path, backend=backend)
    for array in arrays(vars(given)):
        array.flags.writeable = False
    assert digest(CALLS[name](given)) == digest(CALLS[name](inputs(tmp_path, backend=backend)))


def test_plots_change_nothing(tmp_path):
    i = inputs(tmp_path)
    drawn = {
        "block_matrix": [i.blocks],
        "coordinates": [i.embedding, np.arange(i.n) % 2],
        "roc": [gg.links(i.events, split="70%")],
        "scree": [i.messy],
        "simplex": [gg.memberships(i.embedding)],
        "tsne": [i.embedding, gg.cluster(i.graph, 2)],
    }
    assert sorted(drawn) == sorted(plots.__all__)
    before = digest(drawn)
    for name, arguments in drawn.items():
        getattr(plots, name)(*arguments, ax=Figure().subplots())
    assert digest(drawn) == before
