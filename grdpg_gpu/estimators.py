"""``features``, ``embed`` and ``cluster`` as scikit-learn estimators.

For the last two, ``X`` is a square adjacency matrix, in any form that scikit-learn takes, or a
``Graph``, a path, or a NetworkX or igraph graph. A table of edges goes through ``as_graph`` first.
"""

from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted, validate_data

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native, on_host
from grdpg_gpu.clustering.clusters import cluster
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.embedding.learning.features import features
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.graph.lookup import find_names
from grdpg_gpu.readers.inputs import as_graph

__all__ = ["GraphClustering", "GraphEmbedding", "NodeFeatures"]


def _is_host_matrix(X: Any) -> bool:
    """NetworkX and igraph graphs, ``Graph`` and paths have neither a shape nor an array."""
    is_array = hasattr(X, "shape") or hasattr(X, "__array__") or isinstance(X, list)
    return is_array and not is_on_device(X)


def _keywords(estimator: BaseEstimator) -> dict[str, Any]:
    """Its parameters, with any kind of random state as a seed."""
    options = estimator.get_params(deep=False)
    if not isinstance(seed := options["random_state"], Integral):
        options["random_state"] = int(check_random_state(seed).randint(2**31 - 1))
    return options


def _without_edges(embedding: Embedding) -> Embedding:
    """On the host, as ``load`` would give it."""
    arrays = ("positions", "right_positions", "eigenvalues")
    moved = {name: on_host(getattr(embedding, name)) for name in arrays}
    return replace(
        embedding, graph=embedding.graph.metadata().with_host_results().on("cpu"), **moved
    )


def _indexed(estimator: Any, rows: np.ndarray, index: Any) -> Any:
    """Under ``set_output(transform="pandas")``, give the rows this index in place of 0, 1, 2, …"""
    if _get_output_config("transform", estimator)["dense"] != "pandas":
        return rows
    import pandas as pd

    return pd.DataFrame(rows, index)


class _OnGraph(BaseEstimator):
    def _begin(self, X: Any) -> tuple[Graph, dict[str, Any]]:
        """The graph, and the parameters as keywords of ``embed`` or ``cluster``."""
        options = _keywords(self)
        self.__dict__.pop("feature_names_in_", None)
        if _is_host_matrix(X := native(X)):
            X = validate_data(self, X, accept_sparse=["csr", "csc", "coo"], ensure_min_samples=2)
            if X.shape[0] != X.shape[1]:
                raise InputError(
                    f"X must be a square adjacency matrix, not one of {X.shape[0]:,} rows and "
                    f"{X.shape[1]:,} feature(s). For a table of edges or a bipartite graph, pass "
                    "grdpg_gpu.readers.as_graph(X)."
                )
        graph = as_graph(X, backend=options["backend"], directed=options.pop("directed"))
        self.n_features_in_, self.nodes_ = graph.adjacency.shape[1], on_host(graph.nodes)
        return graph, options

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = True
        return tags


@dataclass(eq=False, repr=False)
class GraphEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OnGraph):
    """Node positions. The parameters are those of ``embed``.

    A directed or bipartite graph gives the positions of the sources. They are small, and their
    lengths follow the degrees: for a classifier, ``NodeFeatures`` is the one to use.

    Attributes
    ----------
    embedding_
        The ``Embedding`` on the host, as ``load`` would give it: without the graph's edges.
    nodes_, n_components_, eigenvalues_, signature_
        As in the embedding.

    Examples
    --------
    >>> star = np.zeros((5, 5))
    >>> star[0, 1:] = star[1:, 0] = 1
    >>> model = GraphEmbedding(2).fit(star)
    >>> model.signature_, model.transform([[1, 0, 0, 0, 0]]).shape
    ((1, 1), (1, 2))
    """

    n_components: int | None = None
    _: KW_ONLY
    matrix: str = "adjacency"
    order: str | None = None
    tol: float = 1e-4
    dtype: Any = "float32"
    tau: float | None = None
    scaled: bool | None = None
    dimension: str = "noise-edge"
    covariates: Any = None
    directed: bool | None = None
    backend: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        graph, options = self._begin(X)
        found = embed(graph, **options)
        self.embedding_ = _without_edges(found)
        self.eigenvalues_, self.signature_ = self.embedding_.eigenvalues, found.signature
        self.n_components_ = self._n_features_out = found.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        rows = self.fit(X).embedding_.positions.copy()
        return _indexed(
            self, rows, getattr(X, "index", None) if hasattr(X, "iloc") else self.nodes_
        )

    def transform(self, X: Any) -> np.ndarray:
        """Place nodes: ``X`` has a row for each, and a column for each node that was fitted."""
        check_is_fitted(self)
        if not (_is_host_matrix(X := native(X)) or is_on_device(X)):
            raise InputError(
                "transform takes a matrix, with a column for each fitted node. For the fitted "
                "nodes use fit_transform, and for named new ones embedding_.transform."
            )
        X = validate_data(self, on_host(X), accept_sparse=["csr", "csc", "coo"], reset=False)
        return self.embedding_.transform(X).positions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [np.dtype(self.dtype).name]
        return tags


@dataclass(eq=False, repr=False)
class NodeFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turns node names into their ``features`` in one fixed graph, whose parameters it has.

    ``X`` is a list or one column of names. Every fit sees all the edges and no label, so
    cross-validation splits the labels alone.

    Attributes
    ----------
    embedding_
        The ``Embedding`` on the host, without the graph's edges.

    Examples
    --------
    >>> path = Graph.from_edges(list("abc"), list("bcd"))
    >>> NodeFeatures(path, 2).fit_transform(["d", "a", "b"]).shape
    (3, 2)
    """

    graph: Any
    n_components: int | None = None
    _: KW_ONLY
    covariates: Any = None
    nodes: Any = None
    backend: str = "auto"
    random_state: Any = 0

    def __sklearn_clone__(self) -> Self:
        """Share the graph and the tables, which nothing changes, and which may be large."""
        copied = type(self)(**self.get_params(deep=False))
        settings = {key: value for key, value in vars(self).items() if key.startswith("_sklearn")}
        copied.__dict__.update(deepcopy(settings))
        return copied

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self.embedding_ = _without_edges(features(**_keywords(self)))
        self._n_features_out = self.embedding_.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        names = np.asarray(on_host(X))
        if names.ndim == 0 or names.size != len(names):
            raise InputError(f"X must be one column of node names, not of shape {names.shape}.")
        try:
            rows = find_names(self.embedding_.nodes, names.ravel())
        except InputError as error:
            raise InputError(f"{error} List nodes that have no edges in nodes=.") from None
        index = X.index if hasattr(X, "iloc") else names.ravel()
        return _indexed(self, self.embedding_.positions[rows], index)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


@dataclass(eq=False, repr=False)
class GraphClustering(ClusterMixin, _OnGraph):
    """Clusters of nodes. The parameters are those of ``cluster``.

    Attributes
    ----------
    labels_
        One for each of ``nodes_``; −1 for a node that the embedding does not reach.
    nodes_, n_clusters_, right_labels_, probabilities_
        As in a ``Clustering``, on the host.

    Examples
    --------
    >>> GraphClustering(2).fit_predict(np.kron(np.eye(2), 1 - np.eye(3))[:5, :5]).tolist()
    [0, 0, 0, 1, 1]
    """

    n_clusters: int | None = None
    _: KW_ONLY
    method: str = "auto"
    n_components: int | None = None
    matrix: str | None = None
    kmeans: str = "native"
    covariates: Any = None
    directed: bool | None = None
    backend: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        graph, options = self._begin(X)
        found = cluster(graph, **options)
        self.labels_, self.right_labels_ = on_host(found.labels), on_host(found.right_labels)
        self.n_clusters_, self.probabilities_ = found.n_clusters, on_host(found.probabilities)
        return self
