import numpy as np
from numpy.testing import assert_allclose

import grdpg_gpu as gg
from grdpg_gpu.detection import dirichlet
from grdpg_gpu.detection.state.contacts import Contacts
from tests.detection.logs import company


def test_p_values_are_their_definition(backend):
    random = np.random.default_rng(0)
    counts = random.poisson(3, (2, 12, 9)) * (random.random((2, 12, 9)) < 0.4)
    alpha = dirichlet._concentration(np, counts[0].sum(0), (counts[0] > 0).sum(0))
    shares = (counts[0].sum(1) + 0.5) / (counts[0].sum() + 6)
    chances = (alpha * shares[:, None] + counts[0]) / (alpha + counts[0].sum(0))
    mid_p = [
        chances[:, j] @ (1 + np.sign(chances[i, j] - chances[:, j])) / 2
        for i, j in np.argwhere(counts[1])
    ]
    with backend.working("test"):
        past, later = (
            Contacts(*map(backend.asarray, (*np.nonzero(c), c[c > 0])), None, None, None)
            for c in counts
        )
        found = dirichlet.dirichlet_log_p(backend, past, later, (12, 9), 0.5)
    assert_allclose(np.exp(found), 1 - (1 - np.array(mid_p)) ** counts[1][counts[1] > 0])


def test_scaling_the_sources_by_one_another_keeps_their_order():
    log = company(2000, 600)
    found, raw = (
        gg.anomalies(log.events, log.split, model="dirichlet", calibrate=c) for c in (None, False)
    )
    assert 0.002 < np.mean(found.p_values < 0.01) < 0.02 and np.mean(raw.p_values < 0.01) > 0.1
    assert not found.calibrated and (found.sources[:500] == raw.sources[:500]).all()
