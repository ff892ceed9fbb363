from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.planted import block_graph

torch = pytest.importorskip("torch")
if not hasattr(torch.jit, "script"):  # PyTorch Geometric 2.8 calls it while it is imported.
    torch.jit.script = lambda function: function
geometric = pytest.importorskip("torch_geometric.data")
Batch, Data = geometric.Batch, geometric.Data
AddSignedSpectralPE = import_module("grdpg_gpu.pyg").AddSignedSpectralPE

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
def test_the_encoding_and_its_signs_rebuild_the_leading_part_of_the_matrix(device):
    adjacency = block_graph([30, 20], [[0.1, 1], [1, 0.1]], 10)[0].toarray()
    data = Data(edge_index=torch.tensor(np.array(adjacency.nonzero())), num_nodes=50).to(device)
    scales = (adjacency.sum(axis=1) + adjacency.sum() / 50) ** -0.5
    values, vectors = np.linalg.eigh(adjacency * np.outer(scales, scales))

    found = AddSignedSpectralPE(2)(data)

    rows, ends = found.signed_spectral_pe, vectors[:, [0, -1]]
    assert rows.device.type == device and "signed_spectral_pe" not in data
    rebuilt = (rows * found.eigenvalue_signs @ rows.T).cpu()
    assert_allclose(rebuilt, ends * values[[0, -1]] @ ends.T, atol=1e-5)


def test_small_empty_and_directed_graphs_make_one_batch():
    edges = [[[0, 1], [1, 2]], [[], []], [[0], [0]]]
    graphs = [Data(torch.ones(4, 1), torch.tensor(ends, dtype=torch.long)) for ends in edges]
    for graph in graphs:
        graph.edge_weight = torch.full((graph.num_edges,), 3.0, requires_grad=True)
    batch = Batch.from_data_list(list(map(AddSignedSpectralPE(6, None), graphs)))
    assert batch.x.shape == (12, 7) and batch.x[:, 1:].any(dim=1).tolist() == [1] * 3 + [0] * 9
    assert batch.eigenvalue_signs.tolist() == [[1, -1, 0, 0, 0, 0], [0] * 6, [0] * 6]
