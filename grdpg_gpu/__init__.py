"""Signed spectral embedding and clustering of large graphs, on GPUs and CPUs."""

# joblib, SciPy and our pool need these, which cannot be imported once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grdpg_gpu.clustering.clusters import cluster as cluster
    from grdpg_gpu.clustering.result import Clustering as Clustering
    from grdpg_gpu.detection.anomalies import anomalies as anomalies
    from grdpg_gpu.detection.backtest import Backtest as Backtest
    from grdpg_gpu.detection.backtest import backtest as backtest
    from grdpg_gpu.detection.detector import Detector as Detector
    from grdpg_gpu.detection.result import Anomalies as Anomalies
    from grdpg_gpu.embedding.embed import embed as embed
    from grdpg_gpu.embedding.learning.features import features as features
    from grdpg_gpu.embedding.learning.similarity import SimilarNodes as SimilarNodes
    from grdpg_gpu.embedding.preparation import augment_diagonal as augment_diagonal
    from grdpg_gpu.embedding.preparation import largest_component as largest_component
    from grdpg_gpu.embedding.preparation import log_weights as log_weights
    from grdpg_gpu.embedding.preparation import pass_to_ranks as pass_to_ranks
    from grdpg_gpu.embedding.result import Embedding as Embedding
    from grdpg_gpu.embedding.result import load as load
    from grdpg_gpu.embedding.snapshots import Snapshots as Snapshots
    from grdpg_gpu.embedding.snapshots import embed_snapshots as embed_snapshots
    from grdpg_gpu.errors import BackendError as BackendError
    from grdpg_gpu.errors import ConvergenceError as ConvergenceError
    from grdpg_gpu.errors import GrdpgError as GrdpgError
    from grdpg_gpu.errors import InputError as InputError
    from grdpg_gpu.errors import OutOfMemoryError as OutOfMemoryError
    from grdpg_gpu.geometry.canonical import block_vertices as block_vertices
    from grdpg_gpu.geometry.canonical import canonical_kernel as canonical_kernel
    from grdpg_gpu.geometry.canonical import canonical_positions as canonical_positions
    from grdpg_gpu.geometry.group import random_transformation as random_transformation
    from grdpg_gpu.geometry.group import two_to_infinity as two_to_infinity
    from grdpg_gpu.graph.events import Events as Events
    from grdpg_gpu.graph.graph import Graph as Graph
    from grdpg_gpu.models.blocks import sample_mmsbm as sample_mmsbm
    from grdpg_gpu.models.blocks import sample_sbm as sample_sbm
    from grdpg_gpu.models.enterprise import sample_enterprise as sample_enterprise
    from grdpg_gpu.models.latent import sample_grdpg as sample_grdpg
    from grdpg_gpu.models.latent import sample_hoff as sample_hoff
    from grdpg_gpu.models.latent import sample_kernel as sample_kernel
    from grdpg_gpu.models.latent import sample_rdpg as sample_rdpg
    from grdpg_gpu.models.model import Sample as Sample
    from grdpg_gpu.plots.report.page import Report as Report
    from grdpg_gpu.plots.report.page import report as report
    from grdpg_gpu.prediction.links import LinkPredictor as LinkPredictor
    from grdpg_gpu.prediction.links import links as links
    from grdpg_gpu.prediction.task import Links as Links
    from grdpg_gpu.readers.events import read_events as read_events
    from grdpg_gpu.readers.inputs import read_graph as read_graph
    from grdpg_gpu.statistics.alignment import align as align
    from grdpg_gpu.statistics.block_model import BlockModel as BlockModel
    from grdpg_gpu.statistics.block_model import fit_block_model as fit_block_model
    from grdpg_gpu.statistics.covariances import covariances as covariances
    from grdpg_gpu.statistics.covariances import ellipses as ellipses
    from grdpg_gpu.statistics.covariances import limit_covariances as limit_covariances
    from grdpg_gpu.statistics.covariances import standard_errors as standard_errors
    from grdpg_gpu.statistics.joint_embedding import JointEmbedding as JointEmbedding
    from grdpg_gpu.statistics.joint_embedding import embed_jointly as embed_jointly
    from grdpg_gpu.statistics.memberships import Memberships as Memberships
    from grdpg_gpu.statistics.memberships import memberships as memberships
    from grdpg_gpu.statistics.model_selection import compare_models as compare_models
    from grdpg_gpu.statistics.p_values import combine as combine
    from grdpg_gpu.statistics.p_values import mid_p_bound as mid_p_bound
    from grdpg_gpu.statistics.posterior import Posterior as Posterior
    from grdpg_gpu.statistics.posterior import posterior as posterior
    from grdpg_gpu.statistics.two_sample_test import PositionTest as PositionTest
    from grdpg_gpu.statistics.two_sample_test import latent_position_test as latent_position_test

__version__ = "0.2.0"

_HOMES = {
    "clustering.clusters": "cluster",
    "clustering.result": "Clustering",
    "detection.anomalies": "anomalies",
    "detection.backtest": "Backtest backtest",
    "detection.detector": "Detector",
    "detection.result": "Anomalies",
    "embedding.embed": "embed",
    "embedding.learning.features": "features",
    "embedding.learning.similarity": "SimilarNodes",
    "embedding.preparation": "augment_diagonal largest_component log_weights pass_to_ranks",
    "embedding.result": "Embedding load",
    "embedding.snapshots": "Snapshots embed_snapshots",
    "errors": "BackendError ConvergenceError GrdpgError InputError OutOfMemoryError",
    "geometry.canonical": "block_vertices canonical_kernel canonical_positions",
    "geometry.group": "random_transformation two_to_infinity",
    "graph.events": "Events",
    "graph.graph": "Graph",
    "models.blocks": "sample_mmsbm sample_sbm",
    "models.enterprise": "sample_enterprise",
    "models.latent": "sample_grdpg sample_hoff sample_kernel sample_rdpg",
    "models.model": "Sample",
    "plots.report.page": "Report report",
    "prediction.links": "LinkPredictor links",
    "prediction.task": "Links",
    "readers.events": "read_events",
    "readers.inputs": "read_graph",
    "statistics.alignment": "align",
    "statistics.block_model": "BlockModel fit_block_model",
    "statistics.covariances": "covariances ellipses limit_covariances standard_errors",
    "statistics.joint_embedding": "JointEmbedding embed_jointly",
    "statistics.memberships": "Memberships memberships",
    "statistics.model_selection": "compare_models",
    "statistics.p_values": "combine mid_p_bound",
    "statistics.posterior": "Posterior posterior",
    "statistics.two_sample_test": "PositionTest latent_position_test",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    return _on_first_use(__name__, _MODULES, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


def _on_first_use(package: str, modules: dict[str, str], name: str) -> Any:
    """How a package offers its modules' names, so that the command starts quickly.

    No ``__init__.py`` imports a module of its own. A thread that imports one holds its lock while
    it waits for the package, so it could deadlock with the thread that is importing the package.
    """
    if name not in modules:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f"{package}.{modules[name]}"), name)
