from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes

import grdpg_gpu as gg
from tests.truth import B2, moved_to


@pytest.fixture(scope="module")
def drawn():
    sample = gg.sample_sbm([300, 200], B2, backend="cpu")
    return sample, gg.embed(sample.graph, 2)


def test_a_stretched_truth_is_reached_where_rotations_fail(backend, drawn):
    sample, embedding = drawn
    truth = sample.positions @ [[np.cosh(1.5), np.sinh(1.5)], [np.sinh(1.5), np.cosh(1.5)]]
    found = gg.align(moved_to(backend, embedding), truth, sample.signs)
    rotation = orthogonal_procrustes(embedding.positions, truth)[0]
    assert_allclose(found * sample.signs @ found.T, np.diag(sample.signs), atol=1e-9)
    errors = [np.linalg.norm(embedding.positions @ t - truth) for t in (found, rotation)]
    assert errors[0] < errors[1] / 2


def test_two_embeddings_align_on_the_nodes_that_they_share(backend, drawn):
    embedding, element = drawn[1], gg.random_transformation([1, -1], random_state=5)
    names = np.arange(100, 600)[::-1]
    positions = np.where((names < 500)[:, None], embedding.positions[names % 500] @ element, 9)
    graph = replace(embedding.graph, names=(names.astype(str), None))
    other = replace(embedding, graph=graph, positions=positions)
    assert_allclose(gg.align(moved_to(backend, embedding), other), element, atol=1e-6)


def test_what_cannot_be_aligned_is_refused(drawn):
    sample, embedding = drawn
    strangers = replace(embedding.graph, names=(np.arange(500) + 500, None))
    for arguments, message in [
        ((sample.positions, [1, 1]), r"signature \(1, 1\) to \(2, 0\)"),
        ((sample.positions[1:],), "shape"),
        ((np.ones((500, 2)) * [2, 1],), "span only 1"),
        ((replace(embedding, graph=strangers),), "share 0 nodes"),
    ]:
        with pytest.raises(gg.InputError, match=message):
            gg.align(embedding, *arguments)
