import numpy as np
import pytest

import grdpg_gpu as gg
from tests.truth import indefinite_blocks, moved_to

FLAT = np.array([[0.7, 0.1], [0.2, 0.6], [0.6, 0.5]])


@pytest.mark.parametrize(
    ("blocks", "best"), [(indefinite_blocks(3), (3, 3)), (FLAT @ FLAT.T, (2, 3))]
)
def test_the_planted_model_scores_best(backend, blocks, best):
    embedding = gg.embed(gg.sample_sbm([300, 250, 200], blocks, backend="cpu").graph, 5)
    found = gg.compare_models(moved_to(backend, embedding), 4)
    assert found.best == best
    assert found.scores[0] == 0
    assert (np.diff(found.scores) < 0).all()


@pytest.mark.parametrize("matrix", ["adjacency", "regularized"])
def test_uneven_degrees_do_not_raise_the_number_of_blocks(matrix):
    factors = np.minimum(np.random.default_rng(7).lognormal(0, 0.6, 3000), 6)
    sample = gg.sample_sbm([1000] * 3, indefinite_blocks(3) / 35, degree_factors=factors)
    assert gg.compare_models(gg.embed(sample.graph, 6, matrix=matrix), 5).best == (3, 3)


def test_blocks_that_differ_only_in_degree_are_one_unless_degrees_count():
    embedding = gg.embed(gg.sample_sbm([300, 300], np.outer([0.3, 0.7], [0.3, 0.7])).graph, 3)
    assert gg.compare_models(embedding, 4).best == (1, 1)
    assert gg.compare_models(embedding, 4, degree_correction=False).best == (1, 2)
