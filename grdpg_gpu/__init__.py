"""Signed spectral embedding and clustering of large graphs, on GPUs and CPUs."""

# SciPy and our pool need this, and it cannot be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from grdpg_gpu.errors import (
    BackendError,
    ConvergenceError,
    GrdpgError,
    InputError,
    OutOfMemoryError,
)

if TYPE_CHECKING:
    from grdpg_gpu.embedding import Embedding as Embedding
    from grdpg_gpu.embedding.embed import embed as embed
    from grdpg_gpu.embedding.preparation import augment_diagonal as augment_diagonal
    from grdpg_gpu.embedding.preparation import largest_component as largest_component
    from grdpg_gpu.embedding.preparation import log_weights as log_weights
    from grdpg_gpu.embedding.preparation import pass_to_ranks as pass_to_ranks
    from grdpg_gpu.embedding.snapshots import Snapshots as Snapshots
    from grdpg_gpu.embedding.snapshots import embed_snapshots as embed_snapshots
    from grdpg_gpu.embedding.storage import load as load
    from grdpg_gpu.geometry.canonical import block_vertices as block_vertices
    from grdpg_gpu.geometry.canonical import canonical_kernel as canonical_kernel
    from grdpg_gpu.geometry.canonical import canonical_positions as canonical_positions
    from grdpg_gpu.geometry.group import random_transformation as random_transformation
    from grdpg_gpu.geometry.group import two_to_infinity as two_to_infinity
    from grdpg_gpu.graph import Graph as Graph
    from grdpg_gpu.graph.events import Events as Events
    from grdpg_gpu.inference.alignment import align as align
    from grdpg_gpu.inference.anomalies import Anomalies as Anomalies
    from grdpg_gpu.inference.anomalies import anomalies as anomalies
    from grdpg_gpu.inference.bayes import Posterior as Posterior
    from grdpg_gpu.inference.bayes import posterior as posterior
    from grdpg_gpu.inference.clusters import Clustering as Clustering
    from grdpg_gpu.inference.clusters import cluster as cluster
    from grdpg_gpu.inference.combiners import combine as combine
    from grdpg_gpu.inference.combiners import mid_p_bound as mid_p_bound
    from grdpg_gpu.inference.comparison import compare_models as compare_models
    from grdpg_gpu.inference.equality import PositionTest as PositionTest
    from grdpg_gpu.inference.equality import latent_position_test as latent_position_test
    from grdpg_gpu.inference.links import Links as Links
    from grdpg_gpu.inference.links import links as links
    from grdpg_gpu.inference.mixed import Memberships as Memberships
    from grdpg_gpu.inference.mixed import memberships as memberships
    from grdpg_gpu.inference.uncertainty import covariances as covariances
    from grdpg_gpu.inference.uncertainty import ellipses as ellipses
    from grdpg_gpu.inference.uncertainty import limit_covariances as limit_covariances
    from grdpg_gpu.inference.uncertainty import standard_errors as standard_errors
    from grdpg_gpu.models import Sample as Sample
    from grdpg_gpu.models import sample_grdpg as sample_grdpg
    from grdpg_gpu.models import sample_hoff as sample_hoff
    from grdpg_gpu.models import sample_kernel as sample_kernel
    from grdpg_gpu.models import sample_mmsbm as sample_mmsbm
    from grdpg_gpu.models import sample_rdpg as sample_rdpg
    from grdpg_gpu.models import sample_sbm as sample_sbm
    from grdpg_gpu.models.enterprise import sample_enterprise as sample_enterprise
    from grdpg_gpu.readers import read_graph as read_graph
    from grdpg_gpu.readers.events import read_events as read_events

__version__ = "0.2.0"

# Each is imported on first use, so that the command starts quickly.
_HOMES = {
    "Anomalies": "inference.anomalies",
    "Clustering": "inference.clusters",
    "Embedding": "embedding",
    "Events": "graph.events",
    "Graph": "graph",
    "Links": "inference.links",
    "Memberships": "inference.mixed",
    "PositionTest": "inference.equality",
    "Posterior": "inference.bayes",
    "Sample": "models",
    "Snapshots": "embedding.snapshots",
    "align": "inference.alignment",
    "anomalies": "inference.anomalies",
    "augment_diagonal": "embedding.preparation",
    "block_vertices": "geometry.canonical",
    "canonical_kernel": "geometry.canonical",
    "canonical_positions": "geometry.canonical",
    "cluster": "inference.clusters",
    "combine": "inference.combiners",
    "compare_models": "inference.comparison",
    "covariances": "inference.uncertainty",
    "ellipses": "inference.uncertainty",
    "embed": "embedding",
    "embed_snapshots": "embedding.snapshots",
    "largest_component": "embedding.preparation",
    "latent_position_test": "inference.equality",
    "limit_covariances": "inference.uncertainty",
    "links": "inference.links",
    "load": "embedding.storage",
    "log_weights": "embedding.preparation",
    "memberships": "inference.mixed",
    "mid_p_bound": "inference.combiners",
    "pass_to_ranks": "embedding.preparation",
    "posterior": "inference.bayes",
    "random_transformation": "geometry.group",
    "read_events": "readers.events",
    "read_graph": "readers",
    "sample_enterprise": "models.enterprise",
    "sample_grdpg": "models",
    "sample_hoff": "models",
    "sample_kernel": "models",
    "sample_mmsbm": "models",
    "sample_rdpg": "models",
    "sample_sbm": "models",
    "standard_errors": "inference.uncertainty",
    "two_to_infinity": "geometry.group",
}

__all__ = ["BackendError", "ConvergenceError", "GrdpgError", "InputError", "OutOfMemoryError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
