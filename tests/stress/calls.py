"""A small call of every public function and estimator, and a way to compare what they return."""

import dataclasses
from functools import cached_property
from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

import grdpg_gpu as gg
from grdpg_gpu.backends.choice import is_on_device
from grdpg_gpu.estimators import GraphClustering, GraphEmbedding


def inputs(folder, n=120, backend="auto"):
    """Fresh arguments, always with the same values."""
    random = np.random.default_rng(0)
    blocks = np.array([[0.5, 0.1], [0.1, 0.4]]) * min(1, 120 / n)
    graph = gg.sample_sbm([n // 2, n // 2], blocks, backend=backend).graph
    csr = graph.to_scipy()
    pairs = sparse.triu(csr, format="coo")
    order = random.permutation(pairs.nnz)
    sources, targets = pairs.row[order], pairs.col[order]
    weights, times = random.integers(1, 9, pairs.nnz) * 1.0, np.arange(pairs.nnz) * 1.0
    weighted = sparse.csr_array((weights, (sources, targets)), csr.shape)
    # Each row from its end, and each entry as two halves and a stored zero.
    backward = np.lexsort((-csr.indices, csr.tocoo().row))
    messy = np.tile([0.5, 0, 0.5], csr.nnz), csr.indices[backward].repeat(3), 3 * csr.indptr
    columns = {"source": sources, "target": targets, "weight": weights, "time": times}
    made = SimpleNamespace(
        n=n, on={"backend": backend}, folder=folder, graph=graph, csr=csr,
        weighted=(weighted + weighted.T).tocsr(), messy=sparse.csr_array(messy, csr.shape),
        dense=csr[:120, :120].toarray(), frame=pd.DataFrame(columns),
        table=pa.table({key: column.copy() for key, column in columns.items()}),
        sources=sources, targets=targets, weights=weights, times=times, names=np.arange(n) + 7,
        blocks=blocks, sizes=np.array([n // 2, n // 2]), factors=random.uniform(0.5, 1, n),
        alpha=np.ones(2), signs=np.array([1.0, -1.0]), log_p=np.log(random.random(20)),
        positions=random.uniform([0.5, 0], [0.7, 0.3], (n, 2)) * min(1, 120 / n) ** 0.5,
        halves=np.arange(n) * 2 // n,
        groups=np.arange(20) % 4, spreads=np.tile([[2.0, 1], [1, 2]], (n, 1, 1)),
        embedding=gg.embed(graph, 2), events=gg.Events.from_edges(sources, targets, times),
    )  # fmt: skip
    made.coo, made.csc = made.messy.copy().tocoo(), made.messy.copy().T
    if not (folder / "edges.csv").exists():
        made.frame.to_csv(folder / "edges.csv", index=False)
        made.embedding.save(folder / "saved.parquet")
    return made


def _kernel(x, y):
    return (x * y).sum(axis=-1)


CALLS = {
    "Events": lambda i: gg.Events.from_edges(i.sources, i.targets, i.times),
    "Graph": lambda i: gg.Graph.from_edges(i.sources, i.targets, i.weights, **i.on),
    "Graph of a matrix": lambda i: gg.Graph.from_matrix(i.weighted, nodes=i.names, **i.on),
    "GraphClustering": lambda i: GraphClustering(2, **i.on).fit_predict(i.messy),
    "GraphEmbedding": lambda i: GraphEmbedding(2, **i.on).fit(i.messy).transform(i.coo),
    "GraphEmbedding, fitted": lambda i: GraphEmbedding(2, **i.on).fit(i.weighted).embedding_,
    "align": lambda i: gg.align(i.embedding, i.positions, abs(i.signs)),
    "anomalies": lambda i: gg.anomalies(i.events, "70%", **i.on),
    "augment_diagonal": lambda i: gg.augment_diagonal(i.weighted),
    "backtest": lambda i: gg.backtest(i.events, "70%", **i.on),
    "block_vertices": lambda i: gg.block_vertices(i.blocks),
    "canonical_kernel": lambda i: gg.canonical_kernel(_kernel, i.positions),
    "canonical_positions": lambda i: gg.canonical_positions(i.positions, i.signs),
    "cluster": lambda i: gg.cluster(i.weighted, **i.on),
    "cluster an embedding": lambda i: gg.cluster(i.embedding, 2, method="gmm"),
    "combine": lambda i: gg.combine(i.log_p, "fisher", i.groups, 4),
    "compare_models": lambda i: gg.compare_models(i.embedding, 2),
    "covariances": lambda i: gg.covariances(i.embedding),
    "ellipses": lambda i: gg.ellipses(i.spreads),
    "embed": lambda i: gg.embed(i.graph, **i.on),
    **{
        f"embed {kind}": lambda i, kind=kind: gg.embed(getattr(i, kind), 2, **i.on)
        for kind in ("csr", "weighted", "messy", "coo", "csc", "dense", "frame", "table")
    },
    "embed_jointly": lambda i: gg.embed_jointly([i.weighted, i.messy], 2, **i.on),
    "embed_snapshots": lambda i: gg.embed_snapshots([i.weighted, i.messy], 2, **i.on),
    "features": lambda i: gg.features(i.messy, 4, **i.on),
    "fit_block_model": lambda i: gg.fit_block_model(i.messy, i.halves, **i.on),
    "largest_component": lambda i: gg.largest_component(i.weighted),
    "latent_position_test": lambda i: gg.latent_position_test(
        i.dense, i.dense.T, 2, n_resamples=19, **i.on
    ),
    "limit_covariances": lambda i: gg.limit_covariances(i.positions[:3], i.positions, i.signs),
    "links": lambda i: gg.links(i.frame, top=2, **i.on),
    "links of pairs": lambda i: gg.links(i.messy, pairs=(i.sources, i.targets), **i.on),
    "links by time": lambda i: gg.links(i.events, split="70%", **i.on),
    "load": lambda i: gg.load(i.folder / "saved.parquet", **i.on),
    "log_weights": lambda i: gg.log_weights(i.weighted),
    "memberships": lambda i: gg.memberships(i.embedding),
    "mid_p_bound": lambda i: gg.mid_p_bound(i.log_p, "fisher", i.groups, 4),
    "pass_to_ranks": lambda i: gg.pass_to_ranks(i.weighted),
    "posterior": lambda i: gg.posterior(i.embedding),
    "random_transformation": lambda i: gg.random_transformation(i.signs),
    "read_events": lambda i: gg.read_events(i.frame),
    "read_graph": lambda i: gg.read_graph(i.folder / "edges.csv", **i.on),
    "report": lambda i: gg.report(i.messy, 2, **i.on).html,
    "sample_enterprise": lambda i: gg.sample_enterprise(100, 60, n_departments=2).events,
    "sample_grdpg": lambda i: gg.sample_grdpg(i.positions, i.signs, **i.on),
    "sample_hoff": lambda i: gg.sample_hoff(i.positions[:120], -1, **i.on),
    "sample_kernel": lambda i: gg.sample_kernel(i.positions[:120], _kernel, **i.on),
    "sample_mmsbm": lambda i: gg.sample_mmsbm(
        i.n, i.blocks, i.alpha, degree_factors=i.factors, **i.on
    ),
    "sample_rdpg": lambda i: gg.sample_rdpg(i.positions, **i.on),
    "sample_sbm": lambda i: gg.sample_sbm(i.sizes, i.blocks, degree_factors=i.factors, **i.on),
    "score": lambda i: i.embedding.score(i.sources, i.targets),
    "standard_errors": lambda i: gg.standard_errors(i.embedding),
    "transform": lambda i: i.embedding.transform(i.messy),
    "two_to_infinity": lambda i: gg.two_to_infinity(i.embedding.positions, i.positions),
}


def leaves(thing, path=""):
    """The arrays and plain values in a result or an input, those made on demand too."""
    if isinstance(thing, np.ndarray | np.generic | str | int | float) or is_on_device(thing):
        yield path, thing
        return
    parts = {}
    if isinstance(thing, dict):
        parts = thing
    elif isinstance(thing, tuple | list):
        parts = dict(enumerate(thing))
    elif isinstance(thing, pd.DataFrame | pa.Table):
        parts = {key: np.asarray(thing[key]) for key in ("source", "target", "weight", "time")}
    elif sparse.issparse(thing):
        names = ("coords", "data") if thing.format == "coo" else ("indptr", "indices", "data")
        parts = {name: getattr(thing, name) for name in names}
    elif dataclasses.is_dataclass(thing):
        names = [field.name for field in dataclasses.fields(thing)]
        if isinstance(thing, gg.Sample | gg.Clustering):
            lazy = property | cached_property
            names += [k for k, v in vars(type(thing)).items() if isinstance(v, lazy)]
        parts = {name: getattr(thing, name) for name in names}
    for name, part in parts.items():
        yield from leaves(part, f"{path}.{name}")


def digest(thing):
    def spelled(leaf):
        array = np.asarray(leaf.get() if is_on_device(leaf) else leaf)
        return array.tobytes() if array.dtype.kind in "biuf" else repr(array.tolist()).encode()

    found = {path: sha256(spelled(leaf)).hexdigest()[:16] for path, leaf in leaves(thing)}
    assert found
    return found
