"""Work stays on the device: what crosses the bus, and how often the host waits."""

import gc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.clustering import refinement
from grdpg_gpu.solvers.eigen.krylov import Krylov
from grdpg_gpu.solvers.kmeans import kmeans

N = 9000
SMALL_BYTES = 8192  # less than a byte a node; the largest projected problem here


@pytest.fixture(scope="module")
def edges():
    """Three planted blocks of nodes, the block of each being its number modulo 3."""
    random = np.random.default_rng(0)
    sources, targets = random.integers(N, size=(2, 10 * N), dtype=np.int32)
    inside = random.random(len(sources)) < 0.9
    return sources, np.where(inside, targets // 3 * 3 + sources % 3, targets)


def large(transfers):
    return [n_bytes for n_bytes in transfers if n_bytes > SMALL_BYTES]


def waits_per_step(graph, machine, monkeypatch):
    """Synchronisations for each further step that a tighter tolerance takes."""
    steps, grow, counts = [], Krylov.grow, []
    monkeypatch.setattr(Krylov, "grow", lambda *arguments: steps.append(grow(*arguments)))
    monkeypatch.setenv("GRDPG_SOLVER", "lanczos")
    assert graph.layout
    for tol in (1e-2, 1e-10):
        steps.clear()
        tally = machine.start_tally()
        gg.embed(graph, 3, tol=tol, dtype="float64")
        counts.append([tally.n_synchronisations, len(steps)])
    n_waits, n_steps = np.subtract(counts[1], counts[0])
    assert n_steps >= 5
    return n_waits / n_steps


@pytest.mark.parametrize("planted", [False, True])
def test_a_lanczos_step_waits_about_once(cuda, edges, machine, monkeypatch, planted):
    graph = gg.Graph.from_edges(*(end % 600 for end in edges), backend=cuda)
    if planted:
        multiply = graph.layout.multiply

        def multiply_and_peek(x, out, *rest, **options):
            multiply(x, out, *rest, **options)
            assert cuda.xp.isfinite(out).all()

        monkeypatch.setattr(graph.layout, "multiply", multiply_and_peek)
    assert (waits_per_step(graph, machine, monkeypatch) < 1.6) != planted


def test_host_edges_cross_once_and_only_the_positions_come_back(cuda, edges, machine):
    tally = machine.start_tally()
    embedding = gg.embed(gg.Graph.from_edges(*edges, backend=cuda), 3)

    assert isinstance(embedding.positions, np.ndarray)
    assert large(tally.uploads) == [end.nbytes for end in edges]
    assert large(tally.downloads) == [embedding.positions.nbytes]


def test_a_host_matrix_crosses_once(cuda, edges, machine):
    matrix = gg.Graph.from_edges(*edges, backend="cpu").to_scipy()
    tally = machine.start_tally()
    gg.Graph.from_matrix(matrix, backend=cuda)

    assert sum(tally.uploads) <= sum(a.nbytes for a in (matrix.data, matrix.indices, matrix.indptr))
    assert not large(tally.downloads)


def test_device_edges_give_device_positions_without_crossing(cuda, edges, machine):
    given = [cuda.asarray(end) for end in edges]
    tally = machine.start_tally()
    embedding = gg.embed(gg.Graph.from_edges(*given), 3)
    scores = embedding.score(*given)

    assert all(map(is_on_device, (embedding.positions, embedding.nodes, scores)))
    assert not large(tally.uploads + tally.downloads)
    assert_array_equal([end.get() for end in given], edges)


@pytest.mark.parametrize("method", ["auto", "kmeans", "gmm"])
def test_device_edges_give_device_labels_without_crossing(cuda, edges, machine, method):
    given = [cuda.asarray(end) for end in edges]
    tally = machine.start_tally()
    labels = gg.cluster(gg.Graph.from_edges(*given), 3, method=method).labels

    assert is_on_device(labels)
    assert not large(tally.uploads + tally.downloads)
    planted = labels.get().reshape(-1, 3)
    usual = np.median(planted, axis=0)
    assert sorted(usual) == [0, 1, 2]
    assert (planted == usual).mean() > 0.99


def test_a_step_of_clustering_waits_once(cuda, edges, machine, monkeypatch):
    graph = gg.Graph.from_edges(*(end % 600 for end in edges), backend=cuda)
    random, rounds, update = np.random.default_rng(0), [], refinement._update
    points = cuda.asarray(random.normal(size=(3, 600)), np.float32)
    tally = machine.start_tally()
    kmeans(cuda, points, 5)
    assert tally.launches["reassign"] > 5
    assert tally.n_synchronisations <= tally.launches["reassign"] + 3

    monkeypatch.setattr(refinement, "_update", lambda *given: rounds.append(1) or update(*given))
    noisy = np.where(random.random(600) < 0.6, random.integers(3, size=600), np.arange(600) % 3)
    model, labels = refinement._MeanField(graph, 3), [cuda.asarray(noisy, np.int32)]
    model.refine(labels)  # The first product arranges the matrix.
    rounds.clear()
    tally = machine.start_tally()
    model.refine(labels)
    assert len(rounds) > 1
    assert tally.n_synchronisations <= len(rounds) + 1


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dense"])
def test_a_device_matrix_gives_device_results(cuda, layout):
    from cupyx.scipy import sparse

    half = scipy.sparse.random(300, 300, 0.05, random_state=0)
    matrix = (half + half.T).toarray()
    given = cuda.asarray(matrix)
    given = given if layout == "dense" else getattr(sparse, f"{layout}_matrix")(given)

    embedding = gg.embed(given, 1)

    assert is_on_device(embedding.positions)
    assert_allclose(embedding.eigenvalues.get(), np.linalg.eigvalsh(matrix)[-1], rtol=1e-4)


def test_large_arrays_cross_in_pieces_unchanged(cuda, machine):
    array = np.arange(3_000_003).reshape(-1, 3)[::-1]
    tally = machine.start_tally()

    assert_array_equal(cuda.to_host(cuda.asarray(array, np.int32)), array)
    assert len(tally.uploads) > 1
    assert sum(tally.uploads) == sum(tally.downloads) == 4 * array.size


def test_work_runs_on_the_chosen_device_and_leaves_the_current_one(edges, machine, monkeypatch):
    monkeypatch.setattr(machine, "n_devices", 2)
    graph = gg.Graph.from_edges(*(end % 600 for end in edges), backend="cuda:1")

    assert gg.cluster(graph, 3).embedding.positions.shape == (600, 3)
    assert graph.adjacency.columns.device.id == 1
    assert machine.thread.device == 0
    assert get_backend("auto", data=graph.adjacency.columns).device == 1


def test_running_out_of_memory_gives_sizes_and_options(cuda, edges, machine, monkeypatch):
    graph = gg.Graph.from_edges(*edges, backend=cuda)
    gc.collect()
    monkeypatch.setattr(machine, "memory_bytes", machine.used_bytes + 100 * N)

    for work in (lambda: gg.embed(graph, 3), lambda: gg.Graph.from_edges(*edges, backend=cuda)):
        with pytest.raises(gg.OutOfMemoryError, match=r"GPU 0 .* about .*B.* free.*'cpu'"):
            work()


def test_a_job_that_cannot_fit_is_refused_before_it_starts(cuda, machine, monkeypatch):
    monkeypatch.setattr(machine, "memory_bytes", 2**30)
    ends = np.broadcast_to(np.int32(0), 10**9)
    tally = machine.start_tally()

    with pytest.raises(gg.OutOfMemoryError, match=r"about \d\d\.\d GiB.* 1\.0 GiB"):
        gg.Graph.from_edges(ends, ends, backend=cuda)
    assert not tally.uploads
