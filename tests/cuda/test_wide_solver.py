"""The wide solver on the device: how often it waits, and what it gives on real graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import grdpg_gpu as gg
from grdpg_gpu.solvers.eigen.correction import CorrectedBlock
from tests.planted import block_graph


@pytest.fixture
def adjacency():
    """Three blocks, and a hub whose row is cut into pieces."""
    matrix = block_graph([120] * 3, np.eye(3) + 0.05, 16)[0].tolil()
    matrix[0, 1:] = matrix[1:, 0] = 1
    return matrix.tocsr()


def test_an_embedding_waits_a_dozen_times_at_most(cuda, machine, adjacency):
    graph = gg.Graph.from_matrix(adjacency, backend=cuda)
    tally = machine.start_tally()
    assert gg.embed(graph, 3, matrix="regularized").convergence.method == "subspace"
    assert tally.n_synchronisations <= 12


def test_steps_neither_wait_nor_allocate(cuda, machine, adjacency, monkeypatch):
    multiply, costs = CorrectedBlock._multiply, []

    def watched(*arguments):
        n_bytes, tally = machine.used_bytes, machine.start_tally()
        multiply(*arguments)
        costs.append((tally.n_synchronisations, len(tally.uploads), tally.peak_bytes - n_bytes))

    monkeypatch.setattr(CorrectedBlock, "_multiply", watched)
    gg.embed(adjacency, 3, backend=cuda)
    assert len(costs) > 5
    assert costs == [(0, 0, 0)] * len(costs)


@pytest.mark.parametrize("solver", ["subspace", "lanczos"])
@pytest.mark.parametrize("directed", [False, True])
def test_the_record_counts_the_passes_that_were_launched(
    cuda, machine, adjacency, monkeypatch, solver, directed
):
    monkeypatch.setenv("GRDPG_SOLVER", solver)
    graph = gg.Graph.from_matrix(adjacency, directed=directed, backend=cuda)
    assert len(graph.right_degrees)
    tally = machine.start_tally()
    record = gg.embed(graph, 3).convergence
    assert record.n_passes == sum(n for name, n in tally.launches.items() if "multiply" in name)


def test_a_real_graph_gives_what_lanczos_gives_on_the_cpu(cuda, shared_data):
    path = shared_data / "labelled/cora-information-retrieval/edges.csv.gz"
    wide, narrow = (gg.embed(path, 8, backend=backend) for backend in (cuda, "cpu"))
    assert (wide.convergence.method, narrow.convergence.method) == ("subspace", "lanczos")
    assert_allclose(wide.eigenvalues, narrow.eigenvalues, rtol=1e-5)
    assert_allclose(wide.positions, narrow.positions, atol=5e-3)

    path = shared_data / "labelled/polblogs/edges.csv.gz"
    labels = [gg.cluster(path, 2, backend=backend).labels for backend in (cuda, "cpu")]
    assert adjusted_rand_score(*labels) > 0.97
