"""Brings an embedding into the frame of known positions, or of another embedding."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.matrices import FEATURES
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked, checked_signs
from grdpg_gpu.geometry.group import indefinite_procrustes
from grdpg_gpu.graph.metadata import BaseGraph


def check_undirected(job: str, graph: BaseGraph) -> None:
    if not graph.symmetric:
        kind = "bipartite" if graph.bipartite else "directed"
        raise InputError(f"{job} does not cover a {kind} graph. Read it as undirected.")


def signs_of(embedding: Any, job: str) -> np.ndarray:
    """The diagonal of I_pq, if the embedding estimates the positions of an undirected model."""
    if not isinstance(embedding, Embedding):
        raise InputError(f"{job} takes an Embedding, not {type(embedding).__name__}. Call embed.")
    check_undirected(job, embedding.graph)
    signs = np.sign(embedding.eigenvalues.tolist())
    if embedding.matrix.endswith("laplacian"):
        raise InputError(
            f"{job} does not cover matrix={embedding.matrix!r}, whose rows are not latent "
            "positions. Use matrix='adjacency' or 'normalized'."
        )
    if embedding.matrix == FEATURES or embedding.n_covariate_axes:
        raise InputError(f"{job} covers neither features nor covariates. Call embed on the graph.")
    if not embedding.scaled:
        raise InputError(f"{job} does not cover an unscaled embedding. Leave out scaled=False.")
    if not signs.all():
        raise InputError(
            f"{job} needs eigenvalues that are not zero, and only {np.count_nonzero(signs)} of "
            f"{len(signs)} are. Use fewer dimensions."
        )
    return signs


def align(embedding: Embedding, positions: Any, signs: Any = None) -> Array:
    """Return T in O(p,q) such that ``embedding.positions @ T ≈ positions``.

    Covariances move with it as ``T.T @ C @ T``.

    Parameters
    ----------
    positions
        Known positions in the order of ``embedding.nodes``; or another ``Embedding``, and then T
        is fitted on the nodes that both name.
    signs
        The diagonal of I_pq for known positions. Left out, it is the embedding's.
    """
    own_signs, backend = signs_of(embedding, "align"), embedding.graph.backend
    with backend.working("align the positions"):
        points = backend.asarray(embedding.positions)
        if isinstance(positions, Embedding):
            if signs is not None:
                raise InputError("An embedding has its own signs: leave them out.")
            signs = signs_of(positions, "align")
            own, other = map(backend.asarray, _shared(embedding, positions))
            points, target = points[own], backend.asarray(positions.positions)[other]
        else:
            target = backend.asarray(checked(positions, "positions", 2))
            if target.shape != points.shape:
                raise InputError(
                    f"The embedding has shape {points.shape}, but the positions {target.shape}."
                )
            signs = own_signs if signs is None else checked_signs(signs, target.shape[1])
        found = indefinite_procrustes(backend, points, own_signs, target, signs)
        return backend.asarray(found) if embedding.graph.on_device else found


def _shared(first: Embedding, second: Embedding) -> tuple[np.ndarray, np.ndarray]:
    from grdpg_gpu.graph.lookup import locate

    found = locate(second.nodes, first.nodes)
    own = np.flatnonzero(found >= 0)
    if len(own) < first.n_components:
        raise InputError(
            f"The embeddings share {len(own):,} nodes, and aligning {first.n_components} "
            "dimensions takes at least that many. Check that they name nodes alike."
        )
    return own, found[own]
