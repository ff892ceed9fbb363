"""Opens what version 0.2.0 stored: saved embeddings of format 1, and pickled estimators.

That version kept two facts only by implication, and they are recovered here.
"""

import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from grdpg_gpu.graph.metadata import GraphMetadata, WeightChange

# Its pickles name these two classes, in a module that is gone.
Outline = _NoEntries = SimpleNamespace
sys.modules["grdpg_gpu.embedding.outline"] = sys.modules[__name__]

_WEIGHT_NOTES = {
    "Replaced the weights by log(1 + weight)": WeightChange("log"),
    "Replaced the weights by their ranks": WeightChange("ranks"),
}


def from_version_1(fields: dict[str, Any], **graph: Any) -> dict[str, Any]:
    """The fields of an ``Embedding``, from those that were stored of it and of its graph."""
    sentences = (note.partition(".")[0] for note in graph["notes"])
    changes = tuple(_WEIGHT_NOTES[sentence] for sentence in sentences if sentence in _WEIGHT_NOTES)
    tau, mean_degree = fields["tau"], graph["host_degrees"][0].mean()
    return fields | {
        "graph": GraphMetadata(**graph, weight_changes=changes),
        "is_default_tau": tau is None or bool(np.isclose(tau, mean_degree, rtol=1e-12, atol=0)),
    }


def from_pickle(fields: dict[str, Any]) -> dict[str, Any]:
    old = fields["graph"]
    kept = ("backend", "n_edges", "directed", "bipartite", "n_loops", "notes", "names")
    weights = old.adjacency.values
    fields = from_version_1(
        fields,
        **{name: getattr(old, name) for name in kept},
        host_degrees=old.host_degrees,
        typical_weight=None if weights is None else float(weights[0]),
    )
    # It took new weights as they were given, and a stored model must go on giving what it gave.
    return fields | {"graph": replace(fields["graph"], weight_changes=())}
