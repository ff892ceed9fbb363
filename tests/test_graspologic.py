"""We match graspologic under equal settings.

Its pins clash with ours, so it runs in the Python that GRASPOLOGIC_PYTHON names.
"""

import os
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import grdpg_gpu as gg
from tests.planted import agreement, block_graph

THEIRS = """
import sys
import numpy as np
from graspologic import cluster, embed, utils

found = {}
for kind, matrix in np.load(sys.argv[1]).items():
    part, kept = utils.largest_connected_component(matrix, return_inds=True)
    ranked = utils.pass_to_ranks(part.copy())
    equal = {"n_components": 3, "algorithm": "full", "concat": True}
    models = {
        "adjacency": embed.AdjacencySpectralEmbed(diag_aug=False, **equal),
        "augmented": embed.AdjacencySpectralEmbed(**equal),
        "normalized": embed.LaplacianSpectralEmbed(form="DAD", **equal),
        "regularized": embed.LaplacianSpectralEmbed(form="R-DAD", **equal),
    }
    if kind == "undirected":
        models["laplacian"] = embed.LaplacianSpectralEmbed(form="I-DAD", **equal)
    parts = {"kept": kept, "ranks": ranked, "diagonal": utils.augment_diagonal(ranked.copy())}
    for name, model in models.items():
        parts[name], parts[name + " values"] = model.fit_transform(ranked), model.singular_values_
    mixture = cluster.GaussianCluster(3, 3, covariance_type="full", n_init=3, random_state=0)
    parts["labels"] = mixture.fit_predict(parts["adjacency"])
    found |= {f"{kind} {name}": value for name, value in parts.items()}
np.savez(sys.argv[2], **found)
"""


def weighted_blocks(directed):
    """Both kinds of structure, tied weights, and two nodes apart from the rest."""
    rates = [[12, 1, 1], [1, 1, 12], [1, 12, 1]]
    weights = np.random.default_rng(0).integers(1, 20, (450, 450))
    matrix = block_graph([170, 150, 130], rates, 60, directed=directed)[0].toarray()
    matrix = np.pad(matrix * (weights if directed else weights + weights.T), 1)
    matrix[0, -1] = matrix[-1, 0] = 1
    return matrix


MATRICES = {"undirected": weighted_blocks(False), "directed": weighted_blocks(True)}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    if not (python := os.environ.get("GRASPOLOGIC_PYTHON")):
        pytest.skip("needs GRASPOLOGIC_PYTHON, the Python of an environment with graspologic")
    given, found = (tmp_path_factory.mktemp("graspologic") / "arrays.npz" for _ in range(2))
    np.savez(given, **MATRICES)
    subprocess.run([python, "-P", "-c", THEIRS, given, found], check=True)
    with np.load(found) as arrays:
        return dict(arrays)


@pytest.fixture(params=MATRICES)
def both(request, answers):
    """Our ranked largest component, and a function that looks up their results for it."""
    ranked = gg.pass_to_ranks(gg.largest_component(MATRICES[request.param]))
    return ranked, lambda name: answers[f"{request.param} {name}"]


def test_graphs_are_prepared_alike(both):
    ranked, theirs = both
    assert_array_equal(ranked.nodes, theirs("kept"))
    assert_allclose(ranked.to_scipy().toarray(), theirs("ranks"), rtol=1e-12)
    assert_allclose(
        gg.augment_diagonal(ranked).to_scipy().toarray(), theirs("diagonal"), rtol=1e-12
    )


@pytest.mark.parametrize("name", ["adjacency", "augmented", "normalized", "regularized"])
def test_positions_agree_up_to_each_columns_sign(both, name):
    graph, theirs = both
    graph, matrix = (
        (gg.augment_diagonal(graph), "adjacency") if name == "augmented" else (graph, name)
    )
    found = gg.embed(graph, 3, matrix=matrix, tol=1e-10, dtype="float64")
    ours = np.hstack([found.positions, found.right_positions][: 1 + graph.directed])
    assert_allclose(abs(found.eigenvalues), theirs(f"{name} values"), rtol=1e-9)
    assert_allclose(ours * np.sign((ours * theirs(name)).sum(axis=0)), theirs(name), atol=1e-8)
    assert graph.directed or found.signature == (2, 1)


def test_the_laplacian_form_keeps_the_largest_eigenvalues(answers):
    graph = gg.pass_to_ranks(gg.largest_component(MATRICES["undirected"]))
    options = {"order": "largest", "scaled": True, "tol": 1e-12, "dtype": "float64"}
    found = gg.embed(graph, 3, matrix="normalized-laplacian", **options)
    assert_allclose(abs(found.positions), abs(answers["undirected laplacian"]), atol=1e-8)


def test_the_mixture_finds_the_same_clusters(both):
    graph, theirs = both
    assert agreement(gg.cluster(graph, 3, method="gmm").labels, theirs("labels")) == 1
