import numpy as np
import pytest
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.detection.scoring import model
from grdpg_gpu.detection.scoring.factors import embed_pairs
from grdpg_gpu.detection.state.activity import Activity
from grdpg_gpu.graph.pair_set import PairSet
from tests.detection.logs import company


@pytest.mark.parametrize("directed", [False, True])
def test_solved_and_updated_points_give_the_best_matrix_of_their_rank(backend, directed):
    random, blocks = np.random.default_rng(0), np.arange(200) % 2
    draws = random.random((200, 200))
    draws = draws if directed else np.minimum(draws, draws.T)
    chances = np.array([[0.05, 0.5], [0.5, 0.1]])[blocks][:, blocks] * (1 - np.eye(200))
    whole, part = draws < chances, draws < 0.7 * chances
    activity = Activity.blank(gg.Events.from_edges([0], [1], [0], directed=directed), backend, 1)

    def points(dense, earlier=None):
        known = PairSet.of(backend, *map(backend.asarray, np.nonzero(dense)), dense.shape)
        return embed_pairs(activity, known, None, 0, earlier)

    scales = np.sqrt(np.outer(*(whole.sum(axis) + whole.sum() / 200 for axis in (1, 0))))
    u, s, vt = np.linalg.svd(whole / scales)
    with backend.working("test"):
        for found, error in [(points(whole), 0.01), (points(whole, points(part)), 0.06)]:
            left, right = map(backend.to_host, found)
            assert_allclose(left @ right.T, (u[:, :2] * s[:2]) @ vt[:2] * scales, atol=error)


def test_a_log_taken_for_large_still_shows_its_intruders(monkeypatch):
    monkeypatch.setattr(model, "_CHEAP_TO_EMBED", 0)
    monkeypatch.setattr(model, "_MOST_MEASURED", 1000)
    log = company(1000, 400, 2)
    found = gg.anomalies(log.events, log.split)
    assert max(found.ranks_of(log.intruders)) <= 3 and np.mean(found.p_values < 0.01) < 0.03
