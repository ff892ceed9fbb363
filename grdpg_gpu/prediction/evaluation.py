"""How well each predictor foresees pairs that it has not seen."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.prediction.blend import Blend
from grdpg_gpu.prediction.held_out import are_edges, foreseeable, labelled_pairs
from grdpg_gpu.prediction.history import History, drawn, factors
from grdpg_gpu.prediction.top_k import (
    InnerProduct,
    Predictor,
    Shortlist,
    edges_of,
    score_pairs,
    top_k,
)
from grdpg_gpu.prediction.walks import SharedNeighbors

_MOST_POSITIVES = 100_000
_MOST_SOURCES = 3000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each dictionary has a key for each predictor.

    They are blend, magnitude, positive, degree-product, adamic-adar and popularity. The measures
    at ``k`` are means over sources that gained a pair.
    """

    auc: dict[str, float]
    roc: dict[str, tuple[np.ndarray, np.ndarray]]
    """The false and the true positive rate at each threshold."""
    precision: dict[str, float]
    """The share of a source's ``k`` best new pairs that appeared."""
    recall: dict[str, float]
    """The share of a source's new pairs that are among its ``k`` best."""
    ndcg: dict[str, float]
    """Hits, each discounted by log₂(1 + its rank), over the most that a source could have."""
    k: int
    scores: dict[str, np.ndarray]
    """Of the sampled pairs."""
    appeared: np.ndarray
    n_training: int
    n_new: int
    n_unforeseeable: int
    """The new pairs that were left out because a node of theirs was new too."""

    def __repr__(self) -> str:
        areas = ", ".join(f"{name} {auc:.3f}" for name, auc in self.auc.items())
        return f"<Evaluation: AUC of {areas}>"


class _AdamicAdar(SharedNeighbors):
    def shortlist(self, graph: Graph, sources: Array, allowed: Array, k: int) -> Shortlist:
        steps = self.last_steps(allowed.astype(np.float32))

        def candidates(part: slice) -> Array:
            first, edges = self.first_steps(sources[part]), edges_of(graph, sources[part])
            return self.backend.graphs.largest_in_product(first, steps, k + 1, edges)[0]

        return Shortlist([candidates], k + 1)


def evaluate(
    whole: History, earlier: History, later: History, n_components: int | None, matrix: str, k: int
) -> tuple[Array, Array, Evaluation, Blend]:
    """Return the sampled rows and columns, the evaluation, and the blend that was fitted."""
    from sklearn.metrics import auc, roc_curve

    backend, new = whole.backend, foreseeable(earlier, later)
    rows, columns, appeared, _ = labelled_pairs(whole, earlier, later, _MOST_POSITIVES)
    if appeared.all() or not appeared.any():
        lack = "no" if not appeared.any() else "every"
        raise InputError(
            f"Among the pairs to test on, {lack} new pair of known nodes appears, so there is "
            "nothing to tell apart. Choose another split."
        )
    blend = Blend.fit(earlier, n_components)
    predictors = {"blend": blend} | _baselines(earlier, n_components, matrix)
    appeared = backend.to_host(appeared)
    scores = {
        name: backend.to_host(score_pairs(backend, predictor, rows, columns))
        for name, predictor in predictors.items()
    }
    roc = {name: roc_curve(appeared, values)[:2] for name, values in scores.items()}
    areas = {name: float(auc(*curve)) for name, curve in roc.items()}
    at_k = _ranking_measures(whole, earlier, new, predictors, k)
    counts = len(earlier), len(new), len(later) - len(new)
    return rows, columns, Evaluation(areas, roc, *at_k, k, scores, appeared, *counts), blend


def _ranking_measures(
    whole: History, earlier: History, new: History, predictors: dict[str, Predictor], k: int
) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
    """Precision, recall and NDCG."""
    backend, xp, gains = whole.backend, whole.backend.xp, new.degrees(0)
    sources, random = xp.flatnonzero(gains), np.random.default_rng(whole.seed)
    sources = sources[drawn(backend, random, len(sources), min(len(sources), _MOST_SOURCES))]
    n_gained, k = backend.to_host(gains[sources]).astype(int), min(k, whole.shape[1])
    discounts, allowed = 1 / np.log2(np.arange(k) + 2), earlier.seen[1] & whole.roles[1]
    precision, recall, ndcg = {}, {}, {}
    for name, predictor in predictors.items():
        targets = top_k(earlier.graph, predictor, sources, allowed, k).targets
        offered = targets >= 0
        hits = are_edges(whole.graph, sources.repeat(k), xp.maximum(targets, 0).ravel())
        hits = backend.to_host(hits.reshape(-1, k) & offered)
        precision[name] = float(hits.mean())
        recall[name] = float(np.mean(hits.sum(axis=1) / n_gained))
        ndcg[name] = float(np.mean(hits @ discounts / discounts.cumsum()[n_gained.clip(max=k) - 1]))
    return precision, recall, ndcg


def _baselines(history: History, n_components: int | None, matrix: str) -> dict[str, Predictor]:
    """Signed eigenvalues need a symmetric matrix, so both embeddings ignore direction."""
    backend, graph = history.backend, history.graph.symmetrized()
    if history.origin.directed:  # An edge each way is still one edge.
        graph = replace(graph, adjacency=replace(graph.adjacency, values=None))
    if n_components is None and history.symmetric:
        n_components = history.dimension
    count = min(
        n_components or choose_dimension(graph, "noise-edge", seed=history.seed), graph.n_nodes
    )
    found: dict[str, Predictor] = {}
    embedded = partial(embed, matrix=matrix, tol=1e-3, backend=backend, random_state=history.seed)
    for name, order in {"magnitude": "magnitude", "positive": "largest"}.items():
        embedding = embedded(graph, count, order=order)
        left, right = factors(embedding)
        if name == "positive":
            left = left * backend.asarray(embedding.eigenvalues > 0)
        found[name] = InnerProduct(backend, left, right[-history.shape[1] :])
    out, into = (history.degrees(side).astype(np.float32)[:, None] for side in (0, 1))
    found["degree-product"] = InnerProduct(backend, out, into)
    # The two sides of a bipartite graph share no neighbour.
    no_score = InnerProduct(backend, 0 * out, into)
    found["adamic-adar"] = no_score if history.origin.bipartite else _AdamicAdar(history.graph)
    return found | {"popularity": InnerProduct(backend, 0 * out + 1, into)}
