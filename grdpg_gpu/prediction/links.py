"""Predicts new edges."""

from typing import Any, Self

from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.prediction.held_out import with_test_pairs
from grdpg_gpu.prediction.task import FittedPredictor, Links, LinkTask, Settings, check_count
from grdpg_gpu.readers.options import Time


class LinkPredictor:
    """What ``links`` fits, kept to be asked many times. The parameters are those of ``links``.

    Examples
    --------
    >>> from grdpg_gpu import Graph
    >>> model = LinkPredictor().fit(Graph.from_edges(list("aabbc"), list("bccdd")))
    >>> model.top(1, nodes=["a"]).targets.tolist()
    ['d']
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str | None = None,
        matrix: str | None = None,
        backend: str | Backend = "auto",
        random_state: int = 0,
    ) -> None:
        self._settings = Settings(n_components, method, matrix, backend, random_state)
        self._fitted: FittedPredictor | None = None

    def fit(self, graph: Any, **options: Any) -> Self:
        """Learn from anything that ``links`` takes. ``options`` are those of ``read_events``."""
        self._fitted = LinkTask.of(graph, self._settings, options).fit()
        return self

    def top(self, top: int = 10, *, nodes: Any = None) -> Links:
        """The best new targets of these sources, or of all."""
        return self._checked().top(top, nodes)

    def score(self, sources: Any, targets: Any) -> Array:
        """Score pairs of names. An unknown node has no edges."""
        fitted = self._checked()
        sides = tuple(list(x) if isinstance(x, tuple) else x for x in (sources, targets))
        return fitted.given(fitted.task.read(sides)).scores

    def _checked(self) -> FittedPredictor:
        if self._fitted is None:
            raise InputError("This LinkPredictor has not been fitted. Call fit first.")
        return self._fitted


def links(
    graph: Any,
    *,
    top: int | None = None,
    pairs: Any = None,
    split: Time | None = None,
    test: Any = None,
    nodes: Any = None,
    method: str | None = None,
    n_components: int | None = None,
    matrix: str | None = None,
    k: int = 10,
    backend: str | Backend = "auto",
    random_state: int = 0,
    **options: Any,
) -> Links:
    """Score pairs that are not yet edges. Give one of ``top``, ``pairs``, ``split`` and ``test``.

    Parameters
    ----------
    graph
        ``Events``, an ``Embedding``, or anything that ``embed`` takes. Times are used if present.
        Weights are not, but an ``Embedding`` keeps those that it was made from.
    top
        Find this many best new targets for each source, or for each of ``nodes``.
    pairs
        Those to score: a file, a table, a list of tuples or ``(sources, targets)``. An unknown node
        has no edges.
    split
        Learn before this time, and evaluate six predictors on what came later. ``"70%"`` learns
        from the first 70% of pairs, or from a random 70% if there are no times.
    test
        Learn from the whole graph, and evaluate on these new edges, given as ``pairs`` are.
    method
        ``"blend"``: the probability that the pair appears while the graph grows by a quarter,
        from the embedding, popularity, short walks and recent activity. ``"grdpg"``: the bare
        xᵀ I_pq y, on the scale of the adjacency. Left out, it is the blend, but for a saved
        embedding, which has no edges to fit one on.
    n_components, matrix
        Of the embedding. ``matrix`` is for bare scores: ``"regularized"`` (the default),
        ``"adjacency"`` or ``"normalized"``.
    k
        For precision, recall and NDCG at k.
    options
        Those of ``read_events``.

    Examples
    --------
    >>> from grdpg_gpu import Graph
    >>> square = Graph.from_edges(list("aabbc"), list("bccdd"))
    >>> links(square, top=1).targets.tolist()
    ['d', 'a']
    """
    if sum(choice is not None for choice in (top, pairs, split, test)) != 1:
        raise InputError("Give one of --top, --pairs, --split and --test (top=, pairs=, …).")
    if nodes is not None and top is None:
        raise InputError("--node (nodes=) needs --top.")
    check_count("top", top)
    check_count("k", k)
    settings = Settings(n_components, method, matrix, backend, random_state)
    task = LinkTask.of(graph, settings, options, split, evaluating=top is None and pairs is None)
    if top is not None:
        task.sources(top, nodes)  # Refuse a bad request before the work.
        return task.fit().top(top, nodes)
    if pairs is not None:
        pairs = task.read(pairs)
        return task.fit().given(pairs)
    history = task.history
    with history.backend.working("evaluate the predictors"):
        if split is None:
            rows, columns = task.locate(task.read(test))
            return task.evaluated(*with_test_pairs(history, rows, columns), k)
        time = history.split_time(split)
        return task.evaluated(history, *history.cut(time), 0, k)
