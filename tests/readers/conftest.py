import pytest

from grdpg_gpu.readers import files
from grdpg_gpu.readers.inputs import read_graph


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read it as a graph."""

    def read(content, name="edges.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_graph(path, **options)

    return read


@pytest.fixture(scope="session")
def edges():
    """A graph as {(source, target): weight}, with each undirected pair once, in sorted order."""

    def edges(graph):
        matrix, right = graph.to_scipy().tocoo(), graph.right_nodes
        sources = graph.nodes[matrix.row].tolist()
        targets = (graph.nodes if right is None else right)[matrix.col].tolist()
        found = zip(sources, targets, matrix.data.tolist(), strict=True)
        return {(a, b): w for a, b, w in found if graph.directed or graph.bipartite or a <= b}

    return edges


@pytest.fixture(params=["one block", "small blocks"])
def any_blocks(request, monkeypatch):
    if request.param == "small blocks":
        monkeypatch.setattr(files, "_BLOCK_BYTES", 23)
