"""Components set aside, and labels handed on along edges."""

from dataclasses import replace

import numpy as np

from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.graphs import entries_of
from grdpg_gpu.backends.protocol import Array, Backend, Sparse
from grdpg_gpu.graph.components import lowest_reached
from grdpg_gpu.graph.graph import Graph

_MOST_WAVES = 32


def only_rows(graph: Graph, kept: Array) -> Graph:
    """Empty the rows that are not ``kept``, which must make up whole components."""
    xp, matrix = graph.backend.xp, graph.adjacency
    offsets = xp.zeros_like(matrix.offsets)
    offsets[1:] = xp.cumsum(xp.diff(matrix.offsets) * kept)
    entries = kept[matrix.rows(xp)]
    values = None if matrix.values is None else matrix.values[entries]
    return replace(graph, adjacency=Sparse(offsets, matrix.columns[entries], values, matrix.shape))


def spread_labels(
    backend: Backend, matrix: Sparse, labels: Array, k: int, comm: Communicator = SOLO
) -> None:
    """Give each node labelled −1 the commonest label among its neighbours, wave after wave.

    ``matrix`` is symmetric. Nodes from which no label can be reached stay at −1. Each process
    has its own rows of the matrix, and all the labels.
    """
    xp = backend.xp
    unlabelled = xp.flatnonzero(labels < 0).astype(np.int32)
    owners, entries = entries_of(xp, matrix.offsets, unlabelled)
    voters = nodes = unlabelled[owners]
    neighbours = matrix.columns[entries]
    for wave in range(_MOST_WAVES + 1):
        known = labels[neighbours] >= 0
        if not comm.total(bool(known.any())):
            return
        if wave == _MOST_WAVES:
            # A long tail would take a wave per node, so each piece that is left votes as one.
            pieces = lowest_reached(backend, len(labels), nodes[~known], neighbours[~known], comm)
            voters = pieces[nodes]
        keys = voters[known].astype(np.int64) * k + labels[neighbours[known]]
        keys = comm.concatenate(keys) if wave == _MOST_WAVES else keys
        keys, votes = xp.unique(keys, return_counts=True)
        tally = xp.zeros(len(labels), np.uint64)
        xp.maximum.at(tally, keys // k, (votes * k + keys % k).astype(np.uint64))
        won = tally[voters].astype(np.int64)
        labels[nodes] = xp.where(won > 0, won % k, -1).astype(np.int32)
        labels[:] = comm.combined(labels, "maximum")
        waiting = xp.flatnonzero(won == 0)
        voters = nodes = nodes[waiting]
        neighbours = neighbours[waiting]
