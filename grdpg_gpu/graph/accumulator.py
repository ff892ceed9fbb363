"""What a reader feeds: batches of edges become a ``Graph``, and batches of events ``Events``."""

import tempfile
from collections.abc import Callable, Container
from dataclasses import replace
from typing import IO, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from grdpg_gpu.backends.choice import PendingBackend, get_backend
from grdpg_gpu.backends.communicator import SOLO, Communicator
from grdpg_gpu.backends.protocol import Array, Backend
from grdpg_gpu.errors import InputError
from grdpg_gpu.graph import arrow
from grdpg_gpu.graph.edges import building_bytes, graph_fields
from grdpg_gpu.graph.events import Events, Records
from grdpg_gpu.graph.integers import counts_from_zero, distinct, index_integers
from grdpg_gpu.graph.lookup import find_names
from grdpg_gpu.graph.names import NameIndex, names_as_text, renumber

_NAMES_AT_ONCE = 1 << 16
_FEW_EDGES = 100_000
COMPILED_FROM = 400_000
"""Fewer rows are summed up before compiled kernels would have loaded."""
MAX_LABELS = 1 << 16
_N_TAGS = 4 * MAX_LABELS  # A tag is an outcome and a label.

type Numbering = Callable[[np.ndarray], np.ndarray]
"""From times to the periods that are kept apart."""


class EdgeAccumulator:
    """Gathers edges on the backend that will hold the graph, from the moment that it is ready.

    ``prepare`` batches on any threads, and ``add`` them in order on one. Then call ``number_nodes``
    and ``assemble``. Several processes gather on the host, where they exchange their edges.
    """

    def __init__(
        self, choice: str | Backend, comm: Communicator = SOLO, *, bipartite: bool, weighted: bool
    ) -> None:
        self._pending, self._comm = PendingBackend(choice, comm), comm
        self._bipartite, self._weighted = bipartite, weighted
        self._indexes = [NameIndex(1), NameIndex(1)] if bipartite else [NameIndex(2)]
        self._holder = self._backend = get_backend("cpu")
        self._weights = self._holder.growing_column(np.float64)
        self._n_edges = 0
        self._nodes: list[np.ndarray] = []
        self._ends: list[Array] = []

    def prepare(self, sources: pa.Array, targets: pa.Array) -> tuple[Any, Any]:
        return self._indexes[0].prepare(sources), self._indexes[-1].prepare(targets)

    def add(self, ends: tuple[Any, Any], weights: np.ndarray | None) -> None:
        self._indexes[0].add(0, ends[0])
        self._indexes[-1].add(0 if self._bipartite else 1, ends[1])
        if weights is not None:
            self._weights.append(weights)
        self._n_edges += len(ends[0])

    def expect(self, share_read: float, *, directed: bool) -> None:
        """Say how much of the input the edges so far are, or 0 if that is not known."""
        n_read = self._n_entries(self._n_edges, directed)
        ready = self._pending.expect(n_read / (share_read or 1), n_read)
        if ready is not None and ready is not self._holder:
            for index in self._indexes:
                index.move_to(ready)
            earlier, self._weights = self._weights, ready.growing_column(np.float64)
            self._weights.append(earlier.take())
            self._holder = ready

    def number_nodes(self, *, directed: bool) -> list[np.ndarray]:
        """End the input. Returns the sorted names on the host, of both sides if bipartite."""
        comm = self._comm
        self._backend = self._pending.result(self._n_entries(comm.total(self._n_edges), directed))
        held_bytes = self._n_edges * (8 + 8 * self._weighted) * (self._holder is self._backend)
        need_bytes = building_bytes(self._n_edges, self._weighted) - held_bytes
        self._give_back_memory()
        with self._backend.working("build the graph", need_bytes):
            if comm.size == 1:
                self._holder = self._backend
                sides = [index.finish(self._backend) for index in self._indexes]
            else:
                sides = [_agreed_names(index, comm) for index in self._indexes]
        self._nodes = [nodes for nodes, _ in sides]
        self._ends = [end for _, ends in sides for end in ends]
        self._give_back_memory()
        return self._nodes

    def count_uses(self, end: int, names: pa.Array) -> np.ndarray:
        """How often each of these names of sources (0) or targets (1) stands on its side."""
        holder, nodes = self._holder, self._nodes[-end]
        columns = [self._ends[end]] if self._bipartite else self._ends
        counts = np.zeros(len(names), np.int64)
        with holder.working("count names"):
            found = holder.asarray(find_names(nodes, names))
            for column in filter(len, columns):
                counts += holder.to_host(holder.xp.bincount(column, minlength=len(nodes))[found])
        return self._comm.allreduce(counts)

    def ends_overlap(self) -> bool:
        """Whether some node is both a source and a target."""
        holder, n = self._holder, len(self._nodes[0])
        with holder.working("count names"):
            used = holder.xp.zeros((2, n), np.int32)
            for side, column in enumerate(self._ends):
                used[side][column] = 1
            return bool(self._comm.allreduce(holder.to_host(used)).all(axis=0).any())

    def assemble(self, *, directed: bool, symmetrize: str | None) -> dict[str, Any]:
        shape = len(self._nodes[0]), len(self._nodes[-1])
        names = [None if _need_no_names(nodes) else nodes for nodes in self._nodes]
        edges, self._ends, self._nodes = self._ends, [], []
        with self._backend.working("build the graph"):
            edges.append(self._weights.take() if self._weighted else None)
            return graph_fields(
                self._backend, self._comm, edges, shape, names, directed, symmetrize
            )

    def _n_entries(self, n_edges: int, directed: bool) -> int:
        return n_edges * (1 if directed or self._bipartite else 2)

    def _give_back_memory(self) -> None:
        if self._n_edges > _FEW_EDGES:
            pa.default_memory_pool().release_unused()


def _need_no_names(nodes: np.ndarray) -> bool:
    return nodes.dtype.kind == "i" and counts_from_zero(get_backend("cpu"), nodes)


def _agreed_names(index: NameIndex, comm: Communicator) -> tuple[np.ndarray, list[np.ndarray]]:
    """As ``index.finish``, but with one numbering of all the processes' names."""
    if all(comm.allgather(index.all_integers)):
        backend = get_backend("cpu")
        own, columns = index_integers(backend, *index.integers())
        nodes = comm.merged(own, lambda a, b: distinct(backend, np.concatenate([a, b])))
        renumber(backend, columns, nodes.searchsorted(own).astype(np.int32))
        return nodes.astype(np.int64), columns
    # Names climb a binary tree to the first process, which hands them all back.
    for step in (1 << level for level in range((comm.size - 1).bit_length())):
        _send(index, comm, [comm.rank - step] if comm.rank % (2 * step) == step else [])
    _send(index, comm, [] if comm.rank else range(1, comm.size))
    return index.finish()


def _send(index: NameIndex, comm: Communicator, ranks: Container[int]) -> None:
    """Send these ranks this process's names, and take in any that come."""
    interner = index.interner()
    offsets, data = interner.names() if ranks else (np.zeros(1, np.int64), np.zeros(0, np.uint8))
    for start in range(0, max(comm.allgather(len(offsets) - 1)), _NAMES_AT_ONCE):
        ends = offsets[start : start + _NAMES_AT_ONCE + 1]
        batch = (ends - ends[0], data[ends[0] : ends[-1]]) if len(ends) > 1 else None
        for found in comm.alltoall([batch if rank in ranks else None for rank in range(comm.size)]):
            if found is not None:
                interner.insert(*found)


class _Batch(NamedTuple):
    names: list[pa.Array]
    codes: list[np.ndarray] | None
    times: np.ndarray
    weights: np.ndarray
    outcomes: np.ndarray | None
    labels: pa.DictionaryArray | None


class EventAccumulator:
    """``prepare`` batches on any threads, ``add`` them on one, and then ``finish``.

    Memory follows the distinct pairs. Without a ``numbering`` yet,
    the rows of a long log wait in a temporary file.
    """

    def __init__(self, numbering: Numbering | None) -> None:
        self.n_events, self.span = 0, (np.inf, -np.inf)
        self._numbering, self._has_outcomes = numbering, False
        self._labels: dict[str, int] = {}
        self._waiting: list[tuple[Any, ...]] = []
        self._interner: Any = None
        self._spool: IO[bytes] | None = None
        self._n_spooled = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._spool:
            self._spool.close()

    def prepare(
        self,
        sources: pa.Array,
        targets: pa.Array,
        weights: np.ndarray | None,
        times: np.ndarray | None,
        outcomes: np.ndarray | None,
        labels: pa.Array | None,
    ) -> _Batch:
        names, interner = [names_as_text(sources), names_as_text(targets)], self._interner
        return _Batch(
            names,
            interner and [interner.find(*arrow.to_bytes(end)) for end in names],
            np.zeros(len(sources)) if times is None else times,
            np.ones(len(sources)) if weights is None else weights,
            outcomes,
            None if labels is None else labels.dictionary_encode(null_encoding="encode"),
        )

    def add(self, batch: _Batch) -> None:
        if not len(batch.times):
            return
        self.n_events += len(batch.times)
        self.span = min(self.span[0], batch.times.min()), max(self.span[1], batch.times.max())
        self._waiting.append((batch.names, batch.codes, self._tags(batch), *batch[2:4]))
        if self.n_events < COMPILED_FROM:
            return
        if self._interner is None:
            backend = get_backend("cpu")
            self._tally, self._interner = backend.tally(), backend.interner()
            self._spool = None if self._numbering else tempfile.TemporaryFile()  # noqa: SIM115
        while self._waiting:
            names, codes, *fields = self._waiting.pop(0)
            codes = codes or [np.full(len(end), -1, np.int32) for end in names]
            for end, found in zip(names, codes, strict=True):
                if len(unseen := np.flatnonzero(found < 0)):
                    found[unseen] = self._interner.insert(
                        *arrow.to_bytes(end.take(arrow.to_arrow(unseen)))
                    )
            if self._spool:
                self._n_spooled += 1
                for field in (*codes, *fields):
                    np.save(self._spool, field)
            else:
                self._count(self._numbering, *codes, *fields)

    def _tags(self, batch: _Batch) -> np.ndarray:
        self._has_outcomes = batch.outcomes is not None
        tags = np.zeros(len(batch.times), np.int8) if batch.outcomes is None else batch.outcomes
        if batch.labels is None:
            return tags
        labels = batch.labels.dictionary.to_pylist()
        codes = np.array([self._labels.setdefault(x or "", len(self._labels)) for x in labels])
        if len(self._labels) > MAX_LABELS:
            raise InputError(f"The column for --label has over {MAX_LABELS:,} different values.")
        return 4 * codes[arrow.to_numpy(batch.labels.indices)] + tags

    def _count(self, numbering: Any, *fields: np.ndarray) -> None:
        rows, columns, tags, times, weights = fields
        self._tally.add(rows, columns, numbering(times) * _N_TAGS + tags, times, weights)

    def finish(self, numbering: Numbering, *, directed: bool, bipartite: bool) -> Events:
        if self._interner is None:
            ends, _, *fields = zip(*self._waiting, strict=True)
            tags, times, weights = map(np.concatenate, fields)
            encoded = pa.concat_arrays([x[end] for end in (0, 1) for x in ends]).dictionary_encode()
            names, (rows, columns) = (
                encoded.dictionary,
                arrow.to_numpy(encoded.indices).reshape(2, -1),
            )
            records = Records(rows, columns, times, times, np.ones(len(times), np.int64), weights)
            records, keys = records.merged_by(numbering(times) * _N_TAGS + tags)
        else:
            if self._spool:
                self._spool.seek(0)
                for _ in range(self._n_spooled):
                    self._count(numbering, *(np.load(self._spool) for _ in range(5)))
            *totals, keys = self._tally.totals()
            names, records = arrow.from_bytes(*self._interner.names()), Records(*totals)
        sides = [index_integers(get_backend("cpu"), end) for end in records[:2]]
        sources, targets = (names.take(arrow.to_arrow(used)) for used, _ in sides)
        tags = (keys % _N_TAGS)[bipartite | (records.rows != records.columns)]
        records = records._replace(rows=sides[0][1][0], columns=sides[1][1][0])
        events = Events.from_records(
            sources, targets, records, directed=directed, bipartite=bipartite
        )
        labels = np.array(list(self._labels), np.dtypes.StringDType())
        return replace(
            events,
            outcomes=(tags % 4).astype(np.int8) if self._has_outcomes else None,
            labels=labels[tags // 4] if self._labels else None,
        )
