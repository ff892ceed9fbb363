import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from grdpg_gpu import Graph
from grdpg_gpu.graph import components


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"bipartite": True}])
@pytest.mark.parametrize("seed", range(3))
def test_components_match_scipy(backend, monkeypatch, kind, seed):
    monkeypatch.setattr("grdpg_gpu.backends.graphs._HOOKED_AT_ONCE", 70)
    ends = np.random.default_rng(seed).integers(0, 300, (2, 200))
    graph = Graph.from_edges(*ends, backend=backend, **kind)
    expected = connected_components(graph.symmetrized().to_scipy())[1]
    lowest = np.unique(expected, return_index=True)[1]
    assert backend.to_host(components.component_roots(graph)).tolist() == lowest[expected].tolist()
