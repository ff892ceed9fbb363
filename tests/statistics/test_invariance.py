"""What is said about the graph does not depend on the frame in O(p,q)."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.solvers.kmeans import kmeans
from tests.planted import agreement
from tests.truth import indefinite_blocks, transformed

SEEDS = st.integers(0, 2**32)


@cache
def embedded(matrix="adjacency", alpha=0.3):
    graph = gg.sample_mmsbm(400, indefinite_blocks(3), alpha).graph
    return gg.embed(graph, 3, matrix=matrix, dtype="float64")


@given(SEEDS)
def test_scores(seed):
    pairs = np.random.default_rng(seed).integers(400, size=(2, 50))
    assert_allclose(
        transformed(embedded(), seed)[0].score(*pairs), embedded().score(*pairs), atol=1e-10
    )


@given(SEEDS, st.booleans())
def test_memberships(seed, corrected):
    moved, element = transformed(embedded(), seed)
    before, after = (gg.memberships(e, degree_correction=corrected) for e in (embedded(), moved))
    assert_allclose(after.weights, before.weights, atol=1e-5)
    assert_allclose(after.block_matrix, before.block_matrix, atol=1e-5)
    assert_allclose(after.vertices, before.vertices @ element, atol=1e-4)


@given(SEEDS, st.booleans())
def test_mixture_labels(seed, saved):
    original = embedded(alpha=0.1)
    original = replace(original, graph=original.graph.metadata()) if saved else original
    pair = original, transformed(original, seed)[0]
    before, after = (gg.cluster(e, 3, method="gmm").labels for e in pair)
    assert set(before) == {0, 1, 2}
    assert agreement(before, after) == 1


@pytest.mark.parametrize("matrix", ["adjacency", "normalized"])
@given(SEEDS)
def test_covariances_move_with_the_frame(matrix, seed):
    moved, element = transformed(embedded(matrix), seed)
    expected = element.T @ gg.covariances(embedded(matrix)) @ element
    assert_allclose(gg.covariances(moved), expected, atol=1e-8 * expected.max())


def test_k_means_does_change():
    frames = [embedded(), *(transformed(embedded(), seed)[0] for seed in range(5))]
    labels = [kmeans(get_backend("cpu"), e.positions.T.copy(), 3).labels for e in frames]
    assert min(agreement(labels[0], other) for other in labels[1:]) < 0.8
