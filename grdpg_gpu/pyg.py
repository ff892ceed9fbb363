"""A transform for PyTorch Geometric. It is a plain callable, and imports only PyTorch."""

from copy import copy
from typing import Any

import numpy as np
import torch

from grdpg_gpu.embedding.embed import embed
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph.graph import Graph

__all__ = ["AddSignedSpectralPE"]


class AddSignedSpectralPE:
    """Add each node's position, from the ``k`` eigenvalues of largest magnitude, to a ``Data``.

    The encoding is U|S|^½ of the regularized adjacency, with direction ignored and ``edge_weight``
    used. It is computed on the device of ``edge_index``. Axes that a small graph lacks are zero.

    Parameters
    ----------
    attr_name
        Where the (n, k) encoding goes; None appends it to ``x``. The (1, k) signs of the
        eigenvalues, which a batch stacks, go to ``eigenvalue_signs``.
    options
        Those of ``embed``.
    """

    def __init__(
        self, k: int, attr_name: str | None = "signed_spectral_pe", **options: Any
    ) -> None:
        if not (isinstance(k, int) and k > 0):
            raise InputError(f"k must be a whole number from 1, not {k!r}.")
        self.k, self.attr_name = k, attr_name
        self.options: dict[str, Any] = {"matrix": "regularized"} | options

    def __call__(self, data: Any) -> Any:
        """Return a shallow copy of ``data`` with the encoding."""
        if getattr(data, "edge_index", None) is None:
            raise InputError("The data has no edge_index. For a HeteroData, call to_homogeneous.")
        n, ends = data.num_nodes, data.edge_index.as_subclass(torch.Tensor)
        encoding, signs = (torch.zeros(rows, self.k, device=ends.device) for rows in (n, 1))
        graph = Graph.from_indices(
            ends[0], ends[1], data.edge_weight, np.arange(n), symmetrize="mean"
        )
        if graph.n_edges:
            found = embed(graph, d := min(self.k, n), **self.options)
            encoding[:, :d] = torch.from_dlpack(found.positions)
            signs[0, :d] = torch.from_dlpack(found.eigenvalues).sign()
        data = copy(data)
        data.eigenvalue_signs = signs
        if self.attr_name is None and data.x is not None:
            encoding = torch.cat([data.x.reshape(n, -1), encoding], dim=1)
        setattr(data, self.attr_name or "x", encoding)
        return data

    def __repr__(self) -> str:
        """A data set tells by this whether its stored, transformed copy is out of date."""
        return f"{type(self).__name__}({self.k}, {self.attr_name!r}, **{self.options})"
