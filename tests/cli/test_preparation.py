from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize(
    ("reweight", "weights"), [("log", np.log([4, 100])), ("ranks", [1.5 / 5, 3.5 / 5])]
)
def test_the_component_comes_first_and_the_diagonal_last(grdpg, reweight, weights):
    Path("w.csv").write_text("source,target,weight\na,b,3\nb,c,99\nx,y,50\n")
    options = f"--augment-diagonal --reweight {reweight} --largest-component"
    found = grdpg(f"embed w.csv -d 3 --json {options}")
    matrix = np.diag(weights, 1) + np.diag(weights, -1)
    matrix += np.diag(matrix.sum(axis=0) / 2)
    assert_allclose(sorted(found.facts["eigenvalues"]), np.linalg.eigvalsh(matrix), rtol=1e-5)
    assert "largest component: 3 of 5 nodes" in found.err


def test_only_the_largest_component_is_clustered(grdpg):
    with Path("edges.csv").open("a") as file:
        file.write("p,q\n")
    rows = grdpg("cluster edges.csv -k 2 --largest-component").rows
    assert dict(rows[1:]) == dict(zip("abcdewxyz", "000001111", strict=True))


def test_a_saved_embedding_is_clustered_as_it_is(grdpg):
    assert grdpg("embed edges.csv -d 2 -o saved.parquet").code == 0
    assert grdpg("cluster saved.parquet").rows == grdpg("cluster edges.csv -k 2").rows
    refused = grdpg("cluster saved.parquet --largest-component")
    assert (refused.code, "clustered as it is" in refused.err) == (2, True)
