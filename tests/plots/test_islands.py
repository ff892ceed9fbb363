import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array

from grdpg_gpu.plots.report.islands import HEIGHT, WIDTH, lay_out
from tests.planted import block_graph


@pytest.mark.parametrize("k", [1, 2, 7, 300])
def test_islands_fill_the_frame_and_never_overlap(k):
    random = np.random.default_rng(k)
    fine = np.append(np.arange(k), random.zipf(1.5, 3000) % k)
    points, contacts = random.random((len(fine), 3)), eye_array(len(fine), format="csr")
    found = lay_out([fine // 10, fine], points, contacts)

    centres, radii = np.hsplit(found.ellipses, 2)
    assert (found.labels[found.homes] == np.transpose([fine // 10, fine])).all()
    assert (centres - radii > 0).all() and (centres + radii < [WIDTH, HEIGHT]).all()
    are_apart = (abs(centres[:, None] - centres) >= radii[:, None] + radii).any(axis=2)
    assert (are_apart == ~np.eye(k, dtype=bool)).all()
    assert np.pi * radii.prod(axis=1).sum() > WIDTH * HEIGHT / 3
    assert len(set(zip(found.homes, found.radii, found.turns, strict=True))) == len(fine)


def test_nodes_with_edges_to_other_islands_lie_at_the_rim():
    adjacency, labels = block_graph([100, 100], [[1, 0.02], [0.02, 1]], 15)
    found = lay_out([labels], np.eye(2)[labels], csr_array(adjacency))
    looks_out = (adjacency @ np.eye(2)[labels]).min(axis=1) > 0
    assert found.radii[looks_out].min() >= np.median(found.radii[~looks_out])
