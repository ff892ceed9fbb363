"""Predicts new edges."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends import Array, Backend
from grdpg_gpu.embedding import Embedding, embed
from grdpg_gpu.embedding.dimension import choose_dimension
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.lookup import locate
from grdpg_gpu.inference.blend import Blend, product, score_pairs
from grdpg_gpu.inference.evaluation import Evaluation, evaluate
from grdpg_gpu.inference.history import History, factors
from grdpg_gpu.inference.partners import best_by_blend, best_by_product
from grdpg_gpu.readers.events import as_log
from grdpg_gpu.readers.times import Time

MAX_PROPOSALS = 200_000_000
"""The most that ``top`` times the number of sources may be."""


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of node names, with their scores."""

    sources: Array
    targets: Array
    scores: Array
    method: str
    backend: str
    weights: dict[str, float] = field(default_factory=dict)
    """The blend's weight on each kind of evidence."""
    recall: float | None = None
    """With ``top``: the share of the true best pairs found, on sampled sources; 1 if exact."""
    exact: bool = True
    """Whether the search for the best pairs could have missed none."""
    evaluation: Evaluation | None = None
    """With ``split``."""
    notes: tuple[str, ...] = ()


def links(
    graph: Any,
    *,
    top: int | None = None,
    pairs: Sequence[Any] | None = None,
    split: Time | None = None,
    method: str = "blend",
    n_components: int | None = None,
    matrix: str | None = None,
    k: int = 10,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Links:
    """Score pairs that are not yet edges. Give one of ``top``, ``pairs`` and ``split``.

    Parameters
    ----------
    graph
        ``Events``, an ``Embedding``, or anything that ``embed`` takes. Times are used if present.
    top
        Find this many best new targets for each source.
    pairs
        ``(sources, targets)``: two sequences of names to score. An unknown node has no edges.
    split
        Learn before this time, and evaluate five predictors on what came later. ``"70%"`` learns
        from the first 70% of pairs, or from a random 70% if there are no times.
    method
        ``"blend"``: the probability that the pair appears while the graph grows by a quarter,
        from the embedding, popularity, shared neighbours and recent activity. Weights are
        ignored. ``"grdpg"``: the bare xᵀ I_pq y, on the scale of the adjacency.
    n_components, matrix
        Of the embedding. ``matrix`` is for bare scores: ``"regularized"`` (the default),
        ``"adjacency"`` or ``"normalized"``.
    k
        For precision at k.
    options
        Those of ``read_events``.

    Examples
    --------
    >>> from grdpg_gpu import Graph
    >>> square = Graph.from_edges(list("aabbc"), list("bccdd"))
    >>> links(square, top=1).targets.tolist()
    ['d', 'a']
    """
    if sum(choice is not None for choice in (top, pairs, split)) != 1:
        raise InputError("Give one of --top, --pairs and --split (top=, pairs=, split=).")
    for name, count in {"top": top, "k": k, "n_components": n_components}.items():
        if count is not None and not (isinstance(count, Integral) and count > 0):
            raise InputError(f"{name} must be a whole number from 1, not {count!r}.")
    embedding = graph if isinstance(graph, Embedding) else None
    matrix = _checked_matrix(
        method,
        matrix or (embedding and embedding.matrix),
        bare=split is not None or bool(embedding),
    )
    log = as_log(embedding.graph if embedding else graph, split=split, backend=backend, **options)
    history = History.of(log, backend, random_state)
    n_components = n_components or (embedding.n_components if embedding else None)
    result = Links(None, None, None, method, history.backend.name)
    with history.backend.working("predict links"):
        if split is not None:
            time = history.split_time(split, options.get("date_order"))
            rows, columns, evaluation, blend = evaluate(history, time, n_components, matrix, k)
            evaluation.scores["blend"] = _chances(evaluation.scores["blend"])
            scores = evaluation.scores["blend" if method == "blend" else "magnitude"]
            result = replace(result, weights=blend.weights, evaluation=evaluation)
            return _named(result, history, rows, columns, scores)
        if method == "grdpg" and not (embedding and embedding.scaled):
            whole = log.to_graph(backend=history.backend) if isinstance(log, Events) else log
            embedding = embed(
                whole,
                n_components,
                matrix=matrix,
                backend=history.backend,
                random_state=random_state,
            )
        if top is not None:
            return _top(result, history, embedding, n_components, int(top))
        return _given(result, history, embedding, n_components, pairs)


def _checked_matrix(method: str, matrix: Any, *, bare: bool) -> str:
    if method not in ("blend", "grdpg"):
        raise InputError(f"method must be 'blend' or 'grdpg', not {method!r}.")
    if matrix not in (None, "regularized", "adjacency", "normalized"):
        raise InputError(
            f"Links need the regularized, adjacency or normalized matrix, not {matrix!r}."
        )
    if method == "blend" and not bare and matrix not in (None, "regularized"):
        raise InputError("The blend uses the regularized matrix. For another, add --method grdpg.")
    return matrix or "regularized"


def _blend(history: History, n_components: int | None) -> Blend:
    return Blend.fit(
        history, n_components or choose_dimension(history.graph, "noise-edge", seed=history.seed)
    )


def _top(
    result: Links, history: History, embedding: Any, n_components: int | None, top: int
) -> Links:
    top = min(top, history.shape[1])
    if top * history.shape[0] > MAX_PROPOSALS:
        raise InputError(
            f"{top:,} partners for each of {history.shape[0]:,} nodes is over the limit of "
            f"{MAX_PROPOSALS:,} pairs. Lower --top."
        )
    if result.method == "grdpg":
        sides = factors(embedding)
        found, recall = best_by_product(history, *sides, product(history.backend, *sides), top)
    else:
        blend = _blend(history, n_components)
        found, recall = best_by_blend(history, blend, top)
        found, result = (*found[:2], _chances(found[2])), replace(result, weights=blend.weights)
    result = replace(result, recall=1.0 if recall is None else recall, exact=recall is None)
    return _named(result, history, *found)


def _given(
    result: Links, history: History, embedding: Any, n_components: int | None, pairs: Any
) -> Links:
    if not isinstance(pairs, tuple | list) or len(pairs) != 2 or len(pairs[0]) != len(pairs[1]):
        raise InputError("pairs must be (sources, targets): two sequences of names, of one length.")
    rows, columns = map(locate, history.names, pairs)
    unknown, bipartite = (rows < 0) | (columns < 0), history.origin.bipartite
    if result.method == "grdpg":
        scorer = product(history.backend, *factors(embedding))
        scores = score_pairs(history.backend, scorer, rows.clip(0), columns.clip(0)) * ~unknown
    else:
        blend = _blend(history, n_components)
        logits = score_pairs(history.backend, blend, rows.clip(0), columns.clip(0))
        logits[unknown] = blend.of_strangers(rows[unknown], columns[unknown])
        sends, receives = (np.append(role, True) for role in history.roles)
        possible = sends[rows] & receives[columns] & ((rows != columns) | unknown | bipartite)
        scores, result = _chances(logits) * possible, replace(result, weights=blend.weights)
    note = f"Pairs with a node that the graph lacks, scored as having no edges: {unknown.sum():,}."
    notes = (note,) if unknown.any() else ()
    return replace(
        result, sources=pairs[0], targets=pairs[1], scores=history.output(scores), notes=notes
    )


def _chances(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _named(
    result: Links, history: History, rows: np.ndarray, columns: np.ndarray, scores: np.ndarray
) -> Links:
    sources, targets, scores = map(
        history.output, (history.names[0][rows], history.names[1][columns], scores)
    )
    return replace(result, sources=sources, targets=targets, scores=scores)
