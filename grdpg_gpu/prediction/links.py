"""Predicts new edges."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.history import History, factors
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.lookup import locate_on
from grdpg_gpu.graph.metadata import GraphMetadata
from grdpg_gpu.prediction.blend import Blend, product, score_pairs
from grdpg_gpu.prediction.evaluation import Evaluation, evaluate
from grdpg_gpu.prediction.top_k import best_by_blend, best_by_product
from grdpg_gpu.readers.inputs import as_log
from grdpg_gpu.readers.lists import read_pairs
from grdpg_gpu.readers.options import Time

MAX_PROPOSALS = 200_000_000
"""The most that ``top`` times the number of sources may be."""


@dataclass(frozen=True, eq=False, repr=False)
class Links(Tabular):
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

    def table_columns(self) -> Columns:
        columns = {"source": self.sources, "target": self.targets, "score": self.scores}
        return columns | (
            {"appeared": self.evaluation.appeared.astype(int)} if self.evaluation else {}
        )

    def __repr__(self) -> str:
        return f"<Links: {len(self.scores):,} pairs, by {self.method}, on {self.backend}>"


def links(
    graph: Any,
    *,
    top: int | None = None,
    pairs: Any = None,
    split: Time | None = None,
    method: str | None = None,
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
        Those to score: a file, a table, a list of tuples or ``(sources, targets)``. An unknown node
        has no edges.
    split
        Learn before this time, and evaluate five predictors on what came later. ``"70%"`` learns
        from the first 70% of pairs, or from a random 70% if there are no times.
    method
        ``"blend"``: the probability that the pair appears while the graph grows by a quarter,
        from the embedding, popularity, shared neighbours and recent activity. Weights are
        ignored. ``"grdpg"``: the bare xᵀ I_pq y, on the scale of the adjacency. Left out, it is
        the blend, but for a saved embedding, which has no edges to fit one on.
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
    method = method or (
        "grdpg" if embedding and isinstance(embedding.graph, GraphMetadata) else "blend"
    )
    if embedding:
        own = embedding.n_components, embedding.matrix
        if (n_components or own[0], matrix or own[1]) != own:
            raise InputError("An embedding has its own dimension and matrix. Leave them out.")
        graph, n_components, matrix = embedding.graph, *own
    matrix = _checked_matrix(method, matrix, bare=split is not None or bool(embedding))
    backend = for_task(backend, "links" if method != "grdpg" else "embed", n_components)
    is_bare = method == "grdpg" and embedding and pairs is not None
    log = graph if is_bare else as_log(graph, split=split, backend=backend, **options)
    if pairs is not None:
        known = log.nodes, log.right_nodes if log.bipartite else log.nodes
        pairs = [copy(native(side)) for side in read_pairs(pairs, known)]  # The result keeps them.
    if is_bare and embedding:
        return _given_bare(embedding, pairs)
    if method == "grdpg" and split is None and not embedding:
        whole = log
        if isinstance(log, Events):
            whole = log.to_graph(backend=backend)
        embedding = embed(
            whole, n_components, matrix=matrix, backend=backend, random_state=random_state
        )
        if pairs is not None:
            return _given_bare(embedding, pairs)
    history = History.of(log, embedding.graph.backend if embedding else backend, random_state)
    result = Links(None, None, None, method, history.backend.name)
    with history.backend.working("predict links"):
        if top is not None:
            return _top(result, history, embedding, n_components, int(top))
        if split is None:
            return _given(history, n_components, pairs)
        time = history.split_time(split)
        rows, columns, evaluation, blend = evaluate(history, time, n_components, matrix, k)
        evaluation.scores["blend"] = _chances(evaluation.scores["blend"])
        scores = evaluation.scores["blend" if method == "blend" else "magnitude"]
        result = replace(result, weights=blend.weights, evaluation=evaluation)
        return _named(result, history, rows, columns, scores)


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
        blend = Blend.fit(history, n_components)
        found, recall = best_by_blend(history, blend, top)
        found, result = (*found[:2], _chances(found[2])), replace(result, weights=blend.weights)
    result = replace(result, recall=1.0 if recall is None else recall, exact=recall is None)
    return _named(result, history, *found)


def _given(history: History, n_components: int | None, pairs: Any) -> Links:
    backend, blend = history.backend, Blend.fit(history, n_components)
    rows, columns, notes = _located(backend, history.origin, pairs)
    sends, receives = (backend.xp.append(role, True) for role in history.roles)
    apart = (rows != columns) | (rows < 0) | history.origin.bipartite
    scores = _chances(score_pairs(backend, blend, rows, columns))
    scores = history.output(scores * (sends[rows] & receives[columns] & apart))
    return Links(pairs[0], pairs[1], scores, "blend", backend.name, blend.weights, notes=notes)


def _given_bare(embedding: Embedding, pairs: Any) -> Links:
    """This needs no edge, so a saved embedding will do."""
    graph, backend = embedding.graph, embedding.graph.backend
    with backend.working("score the pairs"):
        xp, scorer = backend.xp, product(backend, *factors(embedding))
        rows, columns, notes = _located(backend, graph, pairs)
        scores = score_pairs(backend, scorer, xp.maximum(rows, 0), xp.maximum(columns, 0))
        scores = graph.output(xp.where((rows | columns) < 0, 0.0, scores))
    return Links(pairs[0], pairs[1], scores, "grdpg", backend.name, notes=notes)


def _located(backend: Backend, log: Any, pairs: Any) -> tuple[Array, Array, tuple[str, ...]]:
    """The pairs' rows and columns, with −1 for a name that is unknown, and a note on those."""
    names = log.nodes, log.right_nodes if log.bipartite else log.nodes
    rows, columns = map(partial(locate_on, backend), names, pairs)
    count = int(((rows | columns) < 0).sum())
    note = f"Pairs with a node that the graph lacks, scored as having no edges: {count:,}."
    return rows, columns, (note,) if count else ()


def _chances(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


def _named(result: Links, history: History, rows: Array, columns: Array, scores: Array) -> Links:
    sources, targets = history.named(0, rows), history.named(1, columns)
    return replace(result, sources=sources, targets=targets, scores=history.output(scores))
