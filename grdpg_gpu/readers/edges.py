"""From tables of edges to a graph."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from grdpg_gpu import progress
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.accumulator import EdgeAccumulator
from grdpg_gpu.graph.graph import Graph
from grdpg_gpu.readers.columns import EdgeColumns, choose_columns, simplify, unused_columns
from grdpg_gpu.readers.options import ReadOptions
from grdpg_gpu.readers.tables import Batch, Skipped, Table
from grdpg_gpu.readers.text.numbers import marks_of, to_numbers

_MOST_TYPED_NAMES = 20_000
_KONECT = re.compile(r"%\s*(sym|asym|bip)\s+(\w+)")


@dataclass(frozen=True)
class _Declared:
    """What a KONECT file says of itself."""

    kind: str | None = None
    weighted: bool = False
    n_rows: int = 0

    @classmethod
    def by(cls, table: Table) -> "_Declared":
        first, second = [*table.comments, "", ""][:2]
        if not (match := _KONECT.match(first)):
            return cls()
        weighted = match[2].endswith(("weighted", "signed")) and match[2] != "unweighted"
        counts = re.fullmatch(r"%\s*(\d{1,18})(\s+\d+){2}", second)
        # Where edges repeat, the count may be of the repeats and not of the rows.
        counted = counts is not None and (weighted or match[2] == "unweighted")
        return cls(match[1], weighted, int(counts[1]) if counts and counted else 0)


class EdgeRows:
    """Gathers the rows of one or more tables."""

    def __init__(self, first: Table, options: ReadOptions, comm: Communicator = SOLO) -> None:
        self.first, self.declared = first, _Declared.by(first)
        if self.declared.weighted and options.weight is None and len(first.samples) > 2:
            options = replace(options, weight=3)
        self.options, self.comm = options, comm
        self.columns = choose_columns(first, options)
        self.notes = [] if first.format else unused_columns(first, self.columns.used)
        declared_bipartite = self.declared.kind == "bip" and options.directed is None
        self.bipartite = options.bipartite or declared_bipartite
        weighted = self.columns.weight is not None
        self.edges = EdgeAccumulator(
            options.backend, comm, bipartite=self.bipartite, weighted=weighted
        )
        self.directions = {"directed"} if self.declared.kind == "asym" or first.format else set()
        self.doubtful: list[tuple[str, list[str]]] = []
        self.skipped: Counter[tuple[Skipped, str]] = Counter()
        self.n_rows = 0

    def add_all(self, tables: Iterable[Table | None], shares: list[float]) -> None:
        done = 0.0
        with progress.task("Reading") as report:
            for table, share in zip(tables, shares, strict=True):
                if table is not None:
                    for _ in self._add(table):
                        share_read = done + share * table.share_read
                        report(share_read)
                        self.edges.expect(share_read, directed=self._is_directed())
                    self.notes += table.notes
                    for kind, n_lines in table.skipped:
                        self.skipped[kind, table.name] += n_lines
                done += share

    def _add(self, table: Table) -> Iterator[None]:
        """Yields after each batch."""
        columns = self._columns_of(table)
        if table.doubtful_row and len(table.doubtful_row) > max(columns.source, columns.target):
            ends = [table.doubtful_row[columns.source], table.doubtful_row[columns.target]]
            self.doubtful.append((table.name, ends))
        samples = [] if columns.weight is None else table.samples[columns.weight]
        marks = marks_of(samples, self.options.decimal, table.delimiter)

        def convert(batch: Batch) -> tuple[int, Any, np.ndarray | None, set[str]]:
            with batch.naming_rows():
                ends = self.edges.prepare(*batch.columns[:2])
            weights = None
            if columns.weight is not None:
                weights = to_numbers(batch.columns[2], batch.where, **marks)
            return len(batch.columns[0]), ends, weights, self._directions_in(batch, columns)

        for n_rows, ends, weights, directions in table.batches(columns.used, convert):
            self.edges.add(ends, weights)
            self.directions |= directions
            self.n_rows += n_rows
            yield

    @staticmethod
    def _directions_in(batch: Batch, columns: EdgeColumns) -> set[str]:
        if columns.direction is None:
            return set()
        kinds = pc.unique(batch.columns[len(columns.used) - 1].cast(arrow.TEXT)).to_pylist()
        return {kind.lower() for kind in kinds if kind}

    def _columns_of(self, table: Table) -> EdgeColumns:
        """A later part has the first one's headings in any order, or none and its width."""
        first = self.first
        if table is first or (table.headings is None and len(table.samples) == len(first.samples)):
            return self.columns
        if table.headings and first.headings:
            columns = choose_columns(table, self.options)
            here = [simplify(table.headings[column]) for column in columns.used]
            if here == [simplify(first.headings[column]) for column in self.columns.used]:
                return columns
        raise InputError(
            f"{table.name} does not have the columns of {first.name}. "
            "Give only the files that are parts of one table."
        )

    def _pool(self, comm: Communicator) -> None:
        """Learn what the other processes found, but for their edges."""
        self.n_rows = comm.total(self.n_rows)
        self.directions = set().union(*comm.allgather(self.directions))
        self.doubtful = [row for rows in comm.allgather(self.doubtful) for row in rows]
        self.notes = list(dict.fromkeys(chain(*comm.allgather(self.notes))))
        for (kind, name), n_lines in sorted(sum(comm.allgather(self.skipped), Counter()).items()):
            self.notes.append(f"{kind} among the rows of {name}: {n_lines:,}.")

    def _settle_direction(self) -> bool:
        """Hold the rows to what their format declares, and return whether they are directed."""
        options = self.options
        if self.n_rows < self.declared.n_rows:
            raise InputError(
                f"{self.first.name} declares {self.declared.n_rows:,} edges and has "
                f"{self.n_rows:,}: it is truncated. To read it anyway, remove its line of counts."
            )
        if len(self.directions) > 1 and options.directed is None and not options.symmetrize:
            kinds = " and ".join(map(repr, sorted(self.directions)[:3]))
            raise InputError(
                f"The Type column of {self.first.name} mixes {kinds} edges. "
                "Give --directed or --undirected."
            )
        return self._is_directed()

    def _is_directed(self) -> bool:
        return not self.bipartite and self.options.is_directed(self.directions == {"directed"})

    def to_graph(self) -> Graph:
        self._pool(self.comm)
        if not self.n_rows:
            raise InputError(f"There are no edges in {self.first.name}.")
        directed = self._settle_direction()
        for nodes in self.edges.number_nodes(directed=directed):
            self.notes += look_alikes(nodes)
        self._check_first_rows()
        fields = self.edges.assemble(directed=directed, symmetrize=self.options.symmetrize)
        return Graph(**fields, notes=tuple(self.notes))

    def _check_first_rows(self) -> None:
        """A first row is an edge if one of its names is in some row that is not a first row."""
        if not self.doubtful:
            return
        recurs = np.zeros(len(self.doubtful), bool)
        firsts = Counter(name for _, ends in self.doubtful for name in ends)
        for end in (0, 1):
            names = [ends[end] for _, ends in self.doubtful]
            uses = self.edges.count_uses(end, arrow.from_texts(names))
            recurs |= uses > [firsts[name] for name in names]
        if not recurs.all():
            name, (source, target) = self.doubtful[int(recurs.argmin())]
            raise InputError(
                f"Cannot tell whether the first row of {name}, with {source[:40]!r} and "
                f"{target[:40]!r}, is a header or an edge. Give --header or --no-header."
            )


def look_alikes(nodes: np.ndarray) -> list[str]:
    """Names are as typed, so say when two of them may be one node.

    Typed graphs are small. In a large one, the first names are enough to show 7 beside 7.0.
    """
    if nodes.dtype.kind != "T" or not len(nodes):
        return []
    nodes = nodes if len(nodes) <= _MOST_TYPED_NAMES else nodes[: _MOST_TYPED_NAMES // 10]
    folded = pc.utf8_lower(pc.utf8_normalize(arrow.to_arrow(nodes), "NFKC"))
    if pc.ends_with(folded, ".0").true_count:
        folded = pc.replace_substring_regex(folded, r"^(-?\d+)\.0$", r"\1")
    codes = arrow.to_numpy(folded.dictionary_encode().indices)
    uses = np.bincount(codes)
    if uses.max() == 1:
        return []
    first, second = nodes[codes == uses.argmax()][:2]
    return [
        "Names that differ only in case, Unicode form or a final .0 are different nodes, such as "
        f"{first[:40]!r} and {second[:40]!r}."
    ]


def read_tables(
    tables: Iterable[Table | None],
    shares: list[float],
    options: ReadOptions,
    comm: Communicator = SOLO,
) -> Graph | None:
    """One graph from the parts of a table, or None if all are None (empty).

    ``shares`` has each part's share of the work.
    """
    first, tables = first_table(tables)
    if first is None:
        return None
    edges = EdgeRows(first, options, comm)
    edges.add_all(tables, shares)
    return edges.to_graph()


def first_table(tables: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """The first that is not None, if any, and all of them still."""
    seen, rest = [], iter(tables)
    for table in rest:
        seen.append(table)
        if table is not None:
            return table, chain(seen, rest)
    return None, iter(seen)
