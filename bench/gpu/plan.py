"""The rows of the benchmark, most important first, and the targets that sum them up."""

from statistics import geometric_mean
from typing import NamedTuple

DRAWN = ("communities", "kronecker", "even")
MILLION, BILLION = 10**6, 10**9


class Row(NamedTuple):
    measure: str  # a function of measures.py
    graph: str  # one of DRAWN, or a folder of the real graphs
    edges: int = 0  # about how many are drawn
    matrix: str = "regularized"
    d: int = 16  # for labels, the number of communities
    kind: str = "undirected"  # or directed, bipartite

    def __str__(self):
        size = f" {self.edges / MILLION:g}M" if self.edges else ""
        problem = f", {self.kind}, {self.matrix}, d={self.d}" if self.measure == "embed" else ""
        return f"{self.measure} {self.graph}{size}{problem}"


def _both_matrices(graph, edges=0, **rest):
    return [Row("embed", graph, edges, matrix, **rest) for matrix in ("adjacency", "regularized")]


# Every target has a row among the first nine.
MAIN = [
    Row("embed", "communities", 10 * MILLION),
    Row("embed", "kronecker", 10 * MILLION, "adjacency"),
    *_both_matrices("com-dblp"),
    Row("labels", "communities", 10 * MILLION, d=20),
    Row("embed", "communities", 100 * MILLION),
    Row("embed", "kronecker", 100 * MILLION, "adjacency"),
    Row("from_host", "communities", BILLION, "adjacency", 10),
    Row("cold_command", "communities", 100 * MILLION, d=20),
    Row("embed", "cnr-2000", 0, "adjacency", kind="directed"),
    Row("embed", "web-notredame", kind="directed"),
    Row("embed", "lanl-user-computer", 0, "adjacency", kind="bipartite"),
    Row("embed", "communities", MILLION, "adjacency"),
    Row("embed", "kronecker", MILLION),
    Row("embed", "even", 10 * MILLION, "adjacency", 10),
]
FURTHER = [
    *_both_matrices("cnr-2000"),
    *_both_matrices("web-notredame"),
    Row("embed", "lanl-user-computer", kind="bipartite"),
    Row("embed", "com-dblp", d=64),
    Row("embed", "communities", MILLION),
    Row("embed", "kronecker", MILLION, "adjacency"),
    Row("labels", "communities", MILLION, d=20),
    Row("embed", "communities", 10 * MILLION, "adjacency"),
    Row("embed", "communities", 10 * MILLION, d=64),
    Row("embed", "kronecker", 10 * MILLION),
    Row("embed", "kronecker", 10 * MILLION, "adjacency", kind="directed"),
    Row("embed", "even", 10 * MILLION, "adjacency", 32),  # 22 of them in the noise
    Row("labels", "communities", 100 * MILLION, d=20),
    Row("embed", "communities", 100 * MILLION, "adjacency"),
    Row("embed", "kronecker", 100 * MILLION),
    Row("embed", "even", 100 * MILLION, "adjacency", 10),
    Row("embed", "kronecker", BILLION, "adjacency"),
    Row("embed", "communities", BILLION),
]


def summarize(results):
    """Set the sound rows against each target. A gain is the peer's seconds over ours."""

    def target(field, measure, combine, floor, goal, leave_out=None):
        rows = [row for row in results if row["measure"] == measure and row["graph"] != leave_out]
        values = [row[field] for row in rows if field in row and "error" not in row]
        figure = round(combine(values), 2) if values else None
        return {field: figure, "floor": floor, "goal": goal, "rows": len(values), "of": len(rows)}

    return {
        "embed, real shapes": target("gain", "embed", geometric_mean, 2, 4, leave_out="even"),
        "embed, the worst row": target("gain", "embed", min, 1, 1.5),
        "edge arrays to labels": target("gain", "labels", geometric_mean, 3, 6),
        "a billion edges from the host": target("seconds", "from_host", max, 5, 2),
        "a cold command": target("seconds", "cold_command", max, 10, 5),
    }
