"""How well each predictor foresees the pairs that appeared after a split."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.history import History, factors
from grdpg_gpu.errors import InputError
from grdpg_gpu.prediction.blend import Blend, Scorer, labelled_pairs, product, score_pairs
from grdpg_gpu.prediction.top_k import best_of_all, some_sources

_MOST_POSITIVES = 100_000
_PRECISION_SOURCES = 300


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Each dictionary has the keys blend, magnitude, positive, degree-product and adamic-adar."""

    auc: dict[str, float]
    roc: dict[str, tuple[np.ndarray, np.ndarray]]
    """The false and the true positive rate at each threshold."""
    precision: dict[str, float]
    """The share of a source's ``k`` best new pairs that appeared, over sources that gained any."""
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


def evaluate(
    whole: History, time: float, n_components: int | None, matrix: str, k: int
) -> tuple[Array, Array, Evaluation, Blend]:
    """Return the sampled rows and columns, the evaluation, and the blend that was fitted."""
    from sklearn.metrics import roc_curve

    backend, xp, (earlier, later) = whole.backend, whole.backend.xp, whole.cut(time)
    rows, columns, appeared, (n_new, _) = labelled_pairs(whole, earlier, later, _MOST_POSITIVES)
    if appeared.all() or not appeared.any():
        lack = "no" if not appeared.any() else "every"
        raise InputError(
            f"After the split, {lack} new pair of known nodes appears, so there is nothing to "
            "tell apart. Choose another split."
        )
    blend = Blend.fit(earlier, n_components)
    scorers = {"blend": blend} | _baselines(blend, n_components, matrix)
    gainers = xp.concatenate([rows[appeared], columns[appeared]][: 1 + whole.symmetric])
    sources, precision = some_sources(whole, xp.unique(gainers), _PRECISION_SOURCES), {}
    known = earlier.seen[1] & whole.roles[1]
    for name, scorer in scorers.items():

        def among_known(i: Array, j: Array, scorer: Scorer = scorer) -> Array:
            return xp.where(known[j], scorer(i, j), -np.inf)

        i, j, _ = best_of_all(earlier, among_known, sources, k)
        precision[name] = float(whole.taken.holds(i, j).mean()) if len(i) else 0.0

    appeared = backend.to_host(appeared)
    scores = {
        name: backend.to_host(score_pairs(backend, f, rows, columns)) for name, f in scorers.items()
    }
    roc = {name: roc_curve(appeared, values)[:2] for name, values in scores.items()}
    auc = {name: float(np.trapezoid(true, false)) for name, (false, true) in roc.items()}
    counts = len(earlier), int(n_new), len(later) - int(n_new)
    return rows, columns, Evaluation(auc, roc, precision, k, scores, appeared, *counts), blend


def _baselines(blend: Blend, n_components: int | None, matrix: str) -> dict[str, Scorer]:
    """Signed eigenvalues need a symmetric matrix, so both embeddings ignore direction."""
    evidence, history = blend.evidence, blend.evidence.history
    backend, graph, baselines = history.backend, history.graph.symmetrized(), {}
    if history.origin.directed:  # An edge each way is still one edge.
        graph = replace(graph, adjacency=replace(graph.adjacency, values=None))
    if n_components is None and history.symmetric:
        n_components = history.dimension
    count = min(
        n_components or choose_dimension(graph, "noise-edge", seed=history.seed), graph.n_nodes
    )
    embedded = partial(embed, matrix=matrix, tol=1e-3, backend=backend, random_state=history.seed)
    for name, order in {"magnitude": "magnitude", "positive": "largest"}.items():
        found = embedded(graph, count, order=order)
        left, right = factors(found)
        if name == "positive":
            left = left * backend.asarray(found.eigenvalues > 0)
        baselines[name] = product(backend, left, right[-history.shape[1] :])
    out, into = evidence.degrees
    baselines["degree-product"] = lambda i, j: out[i] * into[j]
    # The two sides of a bipartite graph share no neighbour.
    neighbors = evidence.neighbors
    baselines["adamic-adar"] = neighbors.adamic_adar if neighbors else lambda i, j: 0.0 * i
    return baselines
