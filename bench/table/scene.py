"""The inputs of the table at one size, each made when a row first names it.

The graph is of a family that no default was chosen on: seven blocks of falling size, log-normal
degrees, and a table of rates in which some blocks attract and others repel.
"""

import multiprocessing
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as pv
import scipy.sparse as sp

import grdpg_gpu as gg

K, DEGREE, DAY = 7, 16, 86_400
SHARES = 0.8 ** np.arange(K) / (0.8 ** np.arange(K)).sum()
RATES = 0.06 + np.eye(K)[[0, 2, 1, 3, 4, 6, 5]] / np.sqrt(np.outer(SHARES, SHARES)) / K


def _apart(job):
    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    process.join()


class Scene:
    def __init__(self, n, folder):
        self.n, self.folder = n, Path(folder, str(n))
        self.folder.mkdir(exist_ok=True)
        self.sizes = np.diff(np.round(np.cumsum([0, *SHARES]) * n)).astype(int)
        self.table = RATES * DEGREE / (n * SHARES @ RATES @ SHARES)
        self.out, self.saved_out = self.folder / "out.csv", self.folder / "out.parquet"

    def _random(self, stream):
        return np.random.default_rng([stream, self.n])

    @cached_property
    def blocks(self):
        return self._random(0).permutation(np.repeat(np.arange(K), self.sizes))

    def _edges(self, stream):
        """Drawn without our samplers. The order of the rows says nothing of the blocks."""
        random, activity = self._random(stream), self._random(1).lognormal(0, 0.6, self.n)
        chances = (RATES * np.outer(SHARES, SHARES)).ravel()
        kinds = random.choice(K * K, self.n * DEGREE // 2, p=chances / chances.sum())
        ends = np.empty((2, len(kinds)), np.int64)
        for end, blocks in zip(ends, np.divmod(kinds, K), strict=True):
            for block in range(K):
                nodes, rows = np.flatnonzero(self.blocks == block), np.flatnonzero(blocks == block)
                end[rows] = nodes[random.permutation(np.repeat(
                    np.arange(len(nodes)),
                    random.multinomial(len(rows), activity[nodes] / activity[nodes].sum()),
                ))]  # fmt: skip
        while len(missing := np.flatnonzero(np.bincount(ends.ravel(), minlength=self.n) == 0)):
            ends[0, random.integers(len(kinds), size=len(missing))] = missing
        return ends

    ends = cached_property(lambda self: self._edges(2))
    sources = cached_property(lambda self: self.ends[0])
    targets = cached_property(lambda self: self.ends[1])
    times = cached_property(lambda self: np.sort(self._random(3).integers(28 * DAY, size=self.m)))
    m = property(lambda self: len(self.sources))
    graph = cached_property(lambda self: gg.Graph.from_edges(*self.ends, backend="cpu"))
    other = cached_property(lambda self: gg.Graph.from_edges(*self._edges(4), backend="cpu"))
    matrix = cached_property(lambda self: self.graph.to_scipy().astype(np.float32))
    other_matrix = cached_property(lambda self: self.other.to_scipy().astype(np.float32))
    events = cached_property(lambda self: gg.Events.from_edges(*self.ends, self.times))
    embedding = cached_property(lambda self: gg.embed(self.graph, K))
    clusters = cached_property(lambda self: gg.cluster(self.graph, K))
    mixed = cached_property(lambda self: gg.memberships(self.embedding))
    errors = cached_property(lambda self: gg.covariances(self.embedding))
    beliefs = cached_property(lambda self: gg.posterior(self.embedding))
    tested = cached_property(lambda self: gg.links(self.graph, split="80%"))
    new_rows = cached_property(lambda self: self.other_matrix[: self.n // 10])
    log_p = cached_property(lambda self: np.log(self._random(6).random(self.n)))
    vertices = cached_property(lambda self: gg.block_vertices(self.table))
    signs = cached_property(lambda self: self.vertices.signs)
    positions = cached_property(lambda self: self.vertices.positions[self.blocks])
    estimate = cached_property(lambda self: self.embedding.positions)
    corners = cached_property(lambda self: np.eye(K)[self.blocks])
    positive = cached_property(lambda self: self.corners * np.sqrt(DEGREE / self.sizes))
    # In a square of this side, Hoff's model with α = 0 has about the same mean degree.
    plane = cached_property(lambda self: self._random(7).random((self.n, 2)) * (self.n / 3) ** 0.5)

    @cached_property
    def pairs(self):
        first, step = self._random(5).integers(self.n - 1, size=(2, self.n))
        return first, (first + 1 + step) % self.n

    def kernel(self, x, y):
        return ((x @ self.table) * y).sum(axis=1)

    @cached_property
    def weighted_matrix(self):
        upper = sp.triu(self.matrix, format="csr")
        upper.data = self._random(8).lognormal(0, 2, upper.nnz).astype(np.float32)
        return sp.csr_array(upper + upper.T)

    weighted = cached_property(lambda self: gg.Graph.from_matrix(self.weighted_matrix))

    @cached_property
    def pieces_matrix(self):
        """The graph beside a tenth as many nodes in pairs."""
        pairs = sp.kron(sp.eye_array(self.n // 20), [[0, 1], [1, 0]])
        return sp.csr_array(sp.block_diag([self.matrix, pairs], "csr", np.float32))

    pieces = cached_property(lambda self: gg.Graph.from_matrix(self.pieces_matrix))

    def _write(self, name, sources, targets, **more):
        """In another process, or Arrow's pool would keep memory for the next row to reuse."""

        def write():
            names = pa.array(np.char.add("host", np.arange(2 * self.n).astype(str)))
            table = pa.table({"source": names.take(sources), "target": names.take(targets)} | more)
            pv.write_csv(table, self.folder / name, pv.WriteOptions(quoting_style="none"))

        _apart(write)
        return self.folder / name

    csv = cached_property(lambda self: self._write("edges.csv", *self.ends))
    log = cached_property(lambda self: self._write("log.csv", *self.ends, time=self.times))

    @cached_property
    def new_csv(self):
        return self._write("new.csv", self.sources[: self.m // 10] + self.n, self.targets[::10])

    @cached_property
    def saved(self):
        edges, path = self.csv, self.folder / "saved.parquet"
        _apart(lambda: gg.embed(edges, K).save(path))
        return path

    size_list = property(lambda self: ",".join(map(str, self.sizes)))
    table_text = property(lambda self: ";".join(",".join(map(str, row)) for row in self.table))
