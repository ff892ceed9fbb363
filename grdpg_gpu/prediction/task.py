"""A request for links, by node name: its checks, its fitted predictor, and its result."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from grdpg_gpu.backends.interchange import native
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.backends.tasks import for_task
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.tables import Columns, Tabular
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.events import Events
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import find_names, locate_on
from grdpg_gpu.prediction.blend import Blend
from grdpg_gpu.prediction.evaluation import Evaluation, evaluate
from grdpg_gpu.prediction.history import History, factors
from grdpg_gpu.prediction.top_k import InnerProduct, score_pairs, search_recall, top_k
from grdpg_gpu.readers.inputs import as_log
from grdpg_gpu.readers.lists import read_pairs
from grdpg_gpu.readers.options import Time
from grdpg_gpu.solvers.inner_products import checked_top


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
    """With ``split`` or ``test``."""
    notes: tuple[str, ...] = ()

    def table_columns(self) -> Columns:
        columns = {"source": self.sources, "target": self.targets, "score": self.scores}
        return columns | (
            {"appeared": self.evaluation.appeared.astype(int)} if self.evaluation else {}
        )

    def __repr__(self) -> str:
        return f"<Links: {len(self.scores):,} pairs, by {self.method}, on {self.backend}>"


class Settings(NamedTuple):
    n_components: int | None
    method: str | None
    matrix: str | None
    backend: str | Backend
    seed: int


@dataclass(frozen=True, eq=False)
class LinkTask:
    """An input, and settings that have been checked against it."""

    log: Any
    embedding: Embedding | None
    method: str
    n_components: int | None
    matrix: str
    backend: str | Backend
    seed: int

    @classmethod
    def of(
        cls,
        graph: Any,
        settings: Settings,
        options: dict[str, Any],
        split: Time | None = None,
        evaluating: bool = False,
    ) -> Self:
        n_components, method, matrix, backend, seed = settings
        check_count("n_components", n_components)
        if method not in (None, "blend", "grdpg"):
            raise InputError(f"method must be 'blend' or 'grdpg', not {method!r}.")
        embedding = graph if isinstance(graph, Embedding) else None
        is_saved = embedding is not None and not isinstance(embedding.graph, Graph)
        method = method or ("grdpg" if is_saved else "blend")
        if embedding:
            own = embedding.n_components, embedding.matrix
            if (n_components or own[0], matrix or own[1]) != own:
                raise InputError("An embedding has its own dimension and matrix. Leave them out.")
            graph, n_components, matrix, backend = embedding.graph, *own, embedding.graph.backend
        if matrix not in (None, "regularized", "adjacency", "normalized"):
            raise InputError(
                f"Links need the regularized, adjacency or normalized matrix, not {matrix!r}."
            )
        if (
            method == "blend"
            and not (embedding or evaluating)
            and matrix not in (None, "regularized")
        ):
            raise InputError(
                "The blend uses the regularized matrix. For another, add --method grdpg."
            )
        backend = for_task(backend, "links" if method == "blend" else "embed", n_components)
        log = graph if is_saved else as_log(graph, split=split, backend=backend, **options)
        return cls(log, embedding, method, n_components, matrix or "regularized", backend, seed)

    @cached_property
    def history(self) -> History:
        log = self.log if isinstance(self.log, Events) else self.log.with_edges()
        return History.of(log, self.backend, self.seed)

    @property
    def device(self) -> Backend:
        """A saved embedding has no history, and needs none to score pairs."""
        return self.embedding.graph.backend if self.embedding else self.history.backend

    @property
    def names(self) -> tuple[Array, Array]:
        return self.log.nodes, self.log.right_nodes if self.log.bipartite else self.log.nodes

    def read(self, pairs: Any) -> list[Any]:
        """Copies of the sources and the targets, since the result keeps them."""
        return [copy(native(side)) for side in read_pairs(pairs, self.names)]

    def locate(self, pairs: Any) -> tuple[Array, Array]:
        """Rows and columns, with −1 for a name that is unknown."""
        rows, columns = map(partial(locate_on, self.device), self.names, pairs)
        return rows, columns

    def sources(self, top: int, nodes: Any) -> tuple[Array, int]:
        """The sorted rows that are asked about, and how many targets each can be given."""
        history, xp = self.history, self.device.xp
        with self.device.working("find the nodes"):
            rows = xp.flatnonzero(history.roles[0])
            if nodes is not None:
                rows = xp.unique(find_names(self.names[0], nodes, self.device))
                rows = rows[history.roles[0][rows]]
        return rows, checked_top(top, len(rows), history.shape[1])

    def fit(self) -> "FittedPredictor":
        with self.device.working("fit the link predictor"):
            if self.method == "blend":
                return FittedPredictor(self, Blend.fit(self.history, self.n_components))
            options: Any = {
                "matrix": self.matrix,
                "backend": self.device,
                "random_state": self.seed,
            }
            embedding = self.embedding or embed(self.history.graph, self.n_components, **options)
            return FittedPredictor(self, InnerProduct(self.device, *factors(embedding)))

    def evaluated(
        self, whole: History, earlier: History, later: History, n_unknown: int, k: int
    ) -> Links:
        rows, columns, found, blend = evaluate(
            whole, earlier, later, self.n_components, self.matrix, k
        )
        found = replace(found, n_unforeseeable=found.n_unforeseeable + n_unknown)
        found.scores["blend"] = _probabilities(found.scores["blend"])
        scores = whole.output(found.scores["blend" if self.method == "blend" else "magnitude"])
        pairs = whole.named(0, rows), whole.named(1, columns)
        return Links(*pairs, scores, self.method, self.device.name, blend.weights, evaluation=found)


@dataclass(frozen=True, eq=False)
class FittedPredictor:
    task: LinkTask
    predictor: Blend | InnerProduct

    def top(self, top: int, nodes: Any) -> Links:
        history, (sources, k) = self.task.history, self.task.sources(top, nodes)
        with history.backend.working("find the best new pairs"):
            search = history.graph, self.predictor, sources, history.roles[1]
            found = top_k(*search, k)
            recall, offered = search_recall(*search, found, history.seed), found.targets >= 0
            rows = history.backend.xp.broadcast_to(sources.astype(np.int32)[:, None], offered.shape)
            pairs = history.named(0, rows[offered]), history.named(1, found.targets[offered])
            scores = found.scores[offered].astype(np.float64)
            if isinstance(self.predictor, Blend):
                scores = _probabilities(scores)
            return self._result(pairs, history.output(scores), recall=recall, exact=found.exact)

    def given(self, pairs: Any) -> Links:
        task, backend, xp = self.task, self.task.device, self.task.device.xp
        with backend.working("score the pairs"):
            rows, columns = task.locate(pairs)
            unknown = (rows | columns) < 0
            scores = score_pairs(backend, self.predictor, rows, columns)
            if isinstance(self.predictor, Blend):
                sends, receives = (xp.append(role, True) for role in task.history.roles)
                apart = (rows != columns) | unknown | task.log.bipartite
                scores = _probabilities(scores) * (sends[rows] & receives[columns] & apart)
            else:
                scores = xp.where(unknown, 0.0, scores)
            scores = scores if getattr(task.log, "on_device", False) else backend.to_host(scores)
            count = int(unknown.sum())
        note = f"Pairs with a node that the graph lacks, scored as having no edges: {count:,}."
        return self._result(pairs, scores, notes=(note,) if count else ())

    def _result(self, pairs: Any, scores: Array, **more: Any) -> Links:
        weights = self.predictor.weights if isinstance(self.predictor, Blend) else {}
        return Links(
            pairs[0], pairs[1], scores, self.task.method, self.task.device.name, weights, **more
        )


def check_count(name: str, count: Any) -> None:
    if count is not None and not (isinstance(count, Integral) and int(count) > 0):
        raise InputError(f"{name} must be a whole number from 1, not {count!r}.")


def _probabilities(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
