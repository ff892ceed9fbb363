"""From columns of edges to the fields of a ``Graph``."""

from typing import Any

import numpy as np

from grdpg_gpu.backends.choice import get_backend, is_on_device
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.interchange import on_host
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import checks
from grdpg_gpu.graph.integers import counts_from_zero, index_integers
from grdpg_gpu.graph.shares import assemble_shares


def building_bytes(n_edges: int, weighted: bool) -> int:
    return n_edges * (40 if weighted else 16)


def from_names(
    sources: Any,
    targets: Any,
    weights: Any,
    directed: bool,
    bipartite: bool,
    symmetrize: str | None,
    backend: str | Backend,
) -> dict[str, Any]:
    checks.check_lengths(sources, targets, weights)
    on_device = is_on_device(sources)
    chosen = get_backend(backend, len(sources) * (1 if directed or bipartite else 2), data=sources)
    ends = [
        end.to_numpy() if _has_integers(end) and hasattr(end, "to_numpy") else end
        for end in (sources, targets)
    ]
    sides = [ends[:1], ends[1:]] if bipartite else [ends]
    with chosen.working("build the graph", building_bytes(len(sources), weights is not None)):
        if all(map(_has_integers, ends)):
            common = np.result_type(*(end.dtype for end in ends))
            common = common if common.kind in "iu" else np.dtype(np.int64)
            found = [
                index_integers(chosen, *(chosen.asarray(end, common) for end in side))
                for side in sides
            ]
            names = [_as_names(chosen, integers, on_device) for integers, _ in found]
        elif on_device and not _has_integers(sources):
            raise InputError(f"Node names on a GPU must be integers, not {sources.dtype}.")
        else:
            from grdpg_gpu.graph.names import as_column, holds_text, index_names

            columns = [[as_column(on_host(end)) for end in side] for side in sides]
            found = [index_names(*side) for side in columns]
            names = [
                nodes.astype(np.dtypes.StringDType(), copy=False)
                if any(map(holds_text, side))
                else nodes
                for (nodes, _), side in zip(found, columns, strict=True)
            ]
        edges = [*(column for _, indexed in found for column in indexed), weights]
        shape = (len(found[0][0]), len(found[-1][0]))
        fields = graph_fields(chosen, SOLO, edges, shape, names, directed, symmetrize)
    return fields | {"on_device": on_device}


def graph_fields(
    backend: Backend,
    comm: Communicator,
    edges: list[Any],
    shape: tuple[int, int],
    names: list[Array | None],
    directed: bool,
    symmetrize: str | None,
) -> dict[str, Any]:
    """Each process has some rows, columns and weights in ``edges``, which is emptied.

    ``names`` has two sides if the graph is bipartite.
    """
    bipartite = len(names) == 2
    symmetric = not (directed or bipartite)
    checks.check_size(*shape)
    checks.check_symmetrize(symmetrize, symmetric)
    holder = backend if comm.size == 1 else get_backend("cpu")  # Edges are exchanged on the host.
    edges[:2] = (holder.asarray(end, np.int32) for end in edges[:2])
    edges[2] = None if edges[2] is None else _finite_weights(holder, edges[2])
    n_loops = 0 if bipartite else int(holder.xp.count_nonzero(edges[0] == edges[1]))
    adjacency, held = assemble_shares(
        backend,
        comm,
        edges,
        shape,
        mirror=symmetric,
        loops=bipartite,
        symmetrize=symmetrize,
        name=checks.namer(names[0]),
    )
    return {
        "adjacency": adjacency,
        "backend": backend,
        "n_edges": comm.total(adjacency.n_entries) // (1 + symmetric),
        "directed": directed and not bipartite,
        "bipartite": bipartite,
        "n_loops": comm.total(n_loops),
        "names": (*names, None)[:2],
        "comm": comm,
        "held": held,
    }


def _finite_weights(backend: Backend, weights: Any) -> Array:
    weights = weights if is_on_device(weights) else np.asarray(weights)
    weights = backend.asarray(weights, checks.weight_type(weights.dtype))
    if not (finite := backend.xp.isfinite(weights)).all():
        at = int(finite.argmin())
        raise InputError(
            f"The edge in row {at:,} (from 0) has weight {float(weights[at])}. "
            "Weights must be finite numbers."
        )
    return weights


def _has_integers(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "iu"


def _as_names(backend: Backend, integers: Array, on_device: bool) -> Array | None:
    if counts_from_zero(backend, integers):
        return None
    return integers if on_device else backend.to_host(integers)
