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
