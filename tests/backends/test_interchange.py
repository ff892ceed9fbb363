"""Other libraries' arrays on the host behave as NumPy's."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from grdpg_gpu.backends.interchange import native
from grdpg_gpu.estimators import GraphEmbedding
from grdpg_gpu.readers.inputs import as_graph
from tests.foreign import Exported, Proxy, SparseTensor, Tensor

ENDS = np.random.default_rng(0).integers(30, size=(2, 200))
WEIGHTS = np.random.default_rng(1).random(200)
MATRIX = scipy.sparse.coo_array((WEIGHTS, tuple(ENDS))).toarray()


def embedding():
    return gg.embed(gg.Graph.from_edges(*ENDS), 2)


CALLS = {
    "from_edges": lambda a: gg.Graph.from_edges(*map(a, [*ENDS, WEIGHTS]), directed=True).degrees,
    "names": lambda a: gg.Graph.from_edges(*map(a, 7 * ENDS)).nodes,
    "from_indices": lambda a: gg.Graph.from_indices(*map(a, ENDS), None, a(np.arange(40))).nodes,
    "embed": lambda a: gg.embed(a(MATRIX), 2).positions,
    "score": lambda a: embedding().score(*map(a, ENDS)),
    "transform": lambda a: embedding().transform(a(MATRIX[:3])).positions,
    "links": lambda a: gg.links(embedding(), pairs=[*map(a, ENDS)], method="grdpg").scores,
    "events": lambda a: gg.Events.from_edges(*map(a, [*ENDS, WEIGHTS])).pairs().first,
    "align": lambda a: gg.align(embedding(), a(embedding().positions)),
    "sample": lambda a: gg.sample_rdpg(a(MATRIX[:, :2] / 5 + 0.2)).graph.degrees,
    "combine": lambda a: gg.combine(a(-WEIGHTS), "fisher"),
    "estimator": lambda a: GraphEmbedding(2, random_state=0).fit_transform(a(MATRIX + MATRIX.T)),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", [Exported, Tensor, Proxy])
def test_results_are_those_of_numpy_arrays(kind, call):
    assert_array_equal(CALLS[call](kind), CALLS[call](np.asarray), strict=True)


@pytest.mark.parametrize("kind", [Exported, Tensor])
def test_memory_is_shared(kind):
    assert np.shares_memory(native(kind(MATRIX)), MATRIX)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_sparse_tensor_is_its_matrix(layout, dtype):
    matrix = (9 * MATRIX).astype(dtype)
    tensor = SparseTensor(scipy.sparse.coo_array(matrix).asformat(layout), np.asarray)
    assert_allclose(as_graph(tensor).to_scipy().toarray(), matrix)


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"bipartite": True}])
def test_an_edge_index_is_a_table_of_edges(kind):
    found, expected = as_graph(Tensor(ENDS), **kind), gg.Graph.from_edges(*ENDS, **kind)
    assert repr(found) == repr(expected)
    assert_array_equal(found.to_scipy().toarray(), expected.to_scipy().toarray())


def test_a_list_of_single_tensors_holds_their_numbers():
    sources, targets = ([Tensor(np.array(name)) for name in end] for end in ENDS)
    assert gg.Graph.from_edges(sources, targets).nodes.tolist() == list(range(30))


def test_two_rows_of_integers_are_not_taken_for_a_matrix_unasked():
    with pytest.raises(gg.InputError, match=r"2 × 200 .*from_edges.*bipartite=True"):
        gg.embed(ENDS, 1)
    assert gg.Graph.from_matrix(ENDS, bipartite=True).adjacency.shape == (2, 200)


def test_a_proxy_of_a_host_frame_is_read_as_the_frame():
    frame = pd.DataFrame({"source": ENDS[0], "target": ENDS[1], "time": np.arange(200)})
    assert repr(as_graph(Proxy(frame))) == repr(as_graph(frame))
    assert repr(gg.read_events(Proxy(frame))) == repr(gg.read_events(frame))
