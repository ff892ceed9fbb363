"""Lanczos keeps its promises on random awkward graphs, for every matrix and order."""

import os

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.embedding.matrices import MATRICES
from grdpg_gpu.solvers.eigen.problem import ORDERS

pytestmark = [pytest.mark.usefixtures("iterative"), pytest.mark.large]
examples = settings(max_examples=int(os.environ.get("GRDPG_EXAMPLES", 8)))
TOL = 1e-4


@st.composite
def adjacencies(draw, symmetric=True):
    """Random graphs, with twin nodes, identical components and isolated nodes, at any scale."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.integers(2, 70))
    shape = (n, n if symmetric else draw(st.integers(1, 70)))
    adjacency = (rng.random(shape) < draw(st.sampled_from([0.03, 0.1, 0.5, 1]))).astype(float)
    if draw(st.booleans()):
        adjacency *= rng.lognormal(size=shape)
    twins = np.append(np.arange(n), rng.integers(n, size=draw(st.integers(0, 20))))
    if symmetric:
        adjacency = (np.triu(adjacency, 1) + np.triu(adjacency, 1).T)[:, twins]
    copies = [adjacency[twins]] * draw(st.sampled_from([1, 1, 2, 5]))
    adjacency = scipy.linalg.block_diag(*copies, np.zeros([draw(st.integers(0, 3))] * 2))
    assume(adjacency.any())
    return adjacency * 10.0 ** draw(st.sampled_from([0, 0, -25, -9, 13, 25]))


def dense(adjacency, matrix):
    def inverse_root(degrees):
        added = degrees.mean() if matrix == "regularized" else 0
        return np.where(degrees > 0, degrees + added, np.inf) ** -0.5

    degrees = adjacency.sum(axis=1)
    if matrix in ("adjacency", "laplacian"):
        return adjacency if matrix == "adjacency" else np.diag(degrees) - adjacency
    scaled = inverse_root(degrees)[:, None] * adjacency * inverse_root(adjacency.sum(axis=0))
    return np.diag(degrees > 0) - scaled if matrix == "normalized-laplacian" else scaled


def assert_accurate(image, vectors, values, norm):
    residuals = np.linalg.norm((image - vectors * values) / norm, axis=0)
    # The allowance is for rounding the output to float32.
    assert (residuals <= TOL * abs(values) / norm + 1e-7).all()


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("matrix", MATRICES)
@examples
@given(adjacency=adjacencies(), count=st.integers(1, 14), seed=st.integers(0, 99))
def test_eigenpairs_match_dense(backend, matrix, order, adjacency, count, seed):
    count, exact = min(count, len(adjacency)), dense(adjacency, matrix)
    values = np.linalg.eigvalsh(exact)
    norm = abs(values).max()
    tied = abs(values) * np.where(values > 0, 1 + 2 * TOL, 1)
    values = values[np.argsort({"magnitude": -tied, "largest": -values, "smallest": values}[order])]

    found = gg.embed(
        adjacency,
        count,
        matrix=matrix,
        order=order,
        scaled=False,
        backend=backend,
        random_state=seed,
    )

    assert found.convergence.method in ("lanczos", "subspace")
    assert_allclose(found.eigenvalues, values[:count], rtol=2 * TOL, atol=1e-12 * norm)
    vectors = found.positions.astype(np.float64)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=2e-5)
    assert_accurate(exact @ vectors, vectors, found.eigenvalues, norm)


@pytest.mark.parametrize("matrix", MATRICES[:3])
@examples
@given(adjacency=adjacencies(symmetric=False), count=st.integers(1, 14))
def test_singular_triplets_match_dense(backend, matrix, adjacency, count):
    count, exact = min(count, *adjacency.shape), dense(adjacency, matrix)
    values = np.linalg.svd(exact, compute_uv=False)
    graph = gg.Graph.from_matrix(adjacency, directed=True, backend=backend)

    found = gg.embed(graph, count, matrix=matrix, scaled=False)

    assert_allclose(found.eigenvalues, values[:count], rtol=2 * TOL, atol=1e-12 * values[0])
    left, right = found.positions.astype(np.float64), found.right_positions.astype(np.float64)
    assert_allclose(left.T @ left, np.diag(found.eigenvalues > 0), atol=3e-4)
    assert_accurate(exact @ right, left, found.eigenvalues, values[0])
    assert_accurate(exact.T @ left, right, found.eigenvalues, values[0])
