"""``embed`` and ``cluster`` as scikit-learn estimators.

``X`` is a square adjacency matrix, in any form that scikit-learn takes, or a ``Graph``, a path, or
a NetworkX or igraph graph. A table of edges goes through ``as_graph`` first.
"""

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
from sklearn.utils.validation import check_is_fitted, validate_data

from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.backends.interchange import native, on_host
from grdpg_gpu.clustering.clusters import cluster
from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.inputs import as_graph

__all__ = ["GraphClustering", "GraphEmbedding"]


def _is_host_matrix(X: Any) -> bool:
    """NetworkX and igraph graphs, ``Graph`` and paths have neither a shape nor an array."""
    is_array = hasattr(X, "shape") or hasattr(X, "__array__") or isinstance(X, list)
    return is_array and not is_on_device(X)


class _OnGraph(BaseEstimator):
    def _begin(self, X: Any) -> tuple[Graph, dict[str, Any]]:
        """The graph, and the parameters as keywords of ``embed`` or ``cluster``."""
        options = self.get_params()
        if not isinstance(seed := options["random_state"], Integral):
            options["random_state"] = int(check_random_state(seed).randint(2**31 - 1))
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
    """Node positions as features. The parameters are those of ``embed``.

    A directed or bipartite graph gives the positions of the sources.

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
    directed: bool | None = None
    backend: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        graph, options = self._begin(X)
        found = embed(graph, **options)
        arrays = ("positions", "right_positions", "eigenvalues")
        moved = {name: on_host(getattr(found, name)) for name in arrays}
        metadata = found.graph.metadata().with_host_results().on("cpu")
        self.embedding_ = replace(found, graph=metadata, **moved)
        self.eigenvalues_, self.signature_ = self.embedding_.eigenvalues, found.signature
        self.n_components_ = self._n_features_out = found.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).embedding_.positions.copy()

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
    directed: bool | None = None
    backend: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        graph, options = self._begin(X)
        found = cluster(graph, **options)
        self.labels_, self.right_labels_ = on_host(found.labels), on_host(found.right_labels)
        self.n_clusters_, self.probabilities_ = found.n_clusters, on_host(found.probabilities)
        return self
