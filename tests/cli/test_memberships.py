"""``grdpg memberships`` and ``grdpg embed --errors``."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg


@pytest.fixture
def truth(grdpg):
    grdpg("simulate mmsbm -n 600 --blocks 0.1,0.9;0.9,0.2 --alpha 0.6,0.3 -o g.csv")
    return np.loadtxt("g.truth.csv", delimiter=",", skiprows=1)[:, 2:4]


@pytest.mark.parametrize("source", ["g.csv", "g.csv -k 2", "saved.parquet"])
def test_simulated_memberships_are_recovered(grdpg, truth, source):
    grdpg("embed g.csv -d 2 -o saved.parquet")
    header, *rows = grdpg(f"memberships {source}").rows
    assert header == ["node", "m1", "m2"]
    assert abs(np.array(rows, float)[:, 1:] - truth).mean() < 0.035


def test_the_summary_has_the_block_matrix(grdpg, truth):
    facts = grdpg("memberships g.csv --json").facts
    assert (facts["n_blocks"], facts["degree_correction"]) == (2, False)
    assert_allclose(facts["block_matrix"], [[0.1, 0.9], [0.9, 0.2]], atol=0.05)
    assert_allclose(facts["block_shares"], truth.mean(axis=0), atol=0.02)
    assert grdpg("memberships g.csv --degree-correction --json").facts["degree_correction"]


def test_standard_errors_follow_the_positions(grdpg):
    header, *rows = grdpg("embed edges.csv -d 2 --errors").rows
    expected = gg.covariances(gg.embed("edges.csv", 2)).diagonal(0, 1, 2) ** 0.5
    assert header == ["node", "x1", "x2", "se1", "se2"]
    assert_allclose(np.array(rows)[:, 3:].astype(float), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed --errors --matrix regularized", "--errors does not cover matrix='regularized'"),
        ("embed --errors --directed", "--errors does not cover a directed graph"),
        ("memberships --bipartite", "does not cover a bipartite graph"),
    ],
)
def test_what_is_not_covered_is_named(grdpg, line, message):
    result = grdpg(f"{line} edges.csv")
    assert (result.code, result.out, message in result.err) == (2, "", True)
