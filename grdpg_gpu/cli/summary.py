"""What a command read and found: as sentences, and as the facts that ``--json`` prints."""

from collections.abc import Iterable
from typing import Any

_MOST_LISTED = 10


class Summary:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.facts: dict[str, Any] = {"notes": []}

    def add(self, line: str, notes: Iterable[str] = (), **facts: Any) -> "Summary":
        """Results repeat the notes of what they were made from, so each is kept once."""
        new = [note for note in dict.fromkeys(notes) if note not in self.facts["notes"]]
        self.lines += [line, *(f"  {note}" for note in new)]
        self.facts |= facts | {"notes": self.facts.pop("notes") + new}
        return self

    def add_graph(self, graph: Any) -> "Summary":
        loops = [f"Dropped {counted(graph.n_loops, 'self-loop')}."] if graph.n_loops else []
        nodes, edges = counted(graph.n_nodes, "node"), counted(graph.n_edges, "edge")
        read = "Read a saved embedding of" if is_saved(graph) else "Read"
        shared = f", on {graph.comm.size} processes" * (graph.comm.size > 1)
        return self.add(
            f"{read} {nodes} and {edges}{shared}: {kind_of(graph)}.",
            [*loops, *graph.notes],
            n_nodes=graph.n_nodes,
            n_edges=graph.n_edges,
            directed=graph.directed,
            bipartite=graph.bipartite,
            weighted=graph.weighted,
            n_loops=graph.n_loops,
            backend=graph.backend.name,
        )

    def add_embedding(self, embedding: Any) -> "Summary":
        values = embedding.eigenvalues.tolist()
        signed = embedding.right_positions is None
        spectrum = f"signature {embedding.signature}, eigenvalues" if signed else "singular values"
        what = "features" if embedding.matrix == "features" else f"the {embedding.matrix} matrix"
        what += f" in {counted(len(values), 'dimension')}"
        done = f"Embedded {what} on {embedding.backend}"
        return self.add(
            f"{f'Loaded {what}' if is_saved(embedding.graph) else done}: "
            f"{spectrum} {listed(values, '.5g')}.",
            embedding.notes,
            backend=embedding.backend,
            matrix=embedding.matrix,
            n_components=len(values),
            eigenvalues=values,
            signature=embedding.signature,
        )


def is_saved(graph: Any) -> bool:
    from grdpg_gpu.graph.metadata import GraphMetadata

    return isinstance(graph, GraphMetadata) and not graph.n_processes


def kind_of(graph: Any) -> str:
    return f"{graph.kind}, {'weighted' if graph.weighted else 'unweighted'}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(values: list[Any], style: str) -> str:
    shown = ", ".join(format(value, style) for value in values[:_MOST_LISTED])
    return shown + (f" and {len(values) - _MOST_LISTED:,} more" * (len(values) > _MOST_LISTED))
