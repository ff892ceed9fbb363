"""Which of cuDF's columns are taken in place. No part of cuDF runs here."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from grdpg_gpu.readers.formats.frames import edge_columns


class Frame(dict):
    columns = ("source", "target")


@pytest.mark.parametrize(
    ("dtype", "expected"), [(np.dtype(int), ("taken", "taken", None)), (pd.Int64Dtype(), None)]
)
def test_nullable_types_go_by_the_host(dtype, expected):
    column = SimpleNamespace(dtype=dtype, null_count=0, to_cupy=lambda: "taken")
    assert edge_columns(Frame(source=column, target=column), 0, 1, None) == expected
