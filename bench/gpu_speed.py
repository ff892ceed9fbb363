"""Times the CUDA backend beside CuPy's own routines, on graphs drawn on the device."""

import time
from dataclasses import replace
from functools import partial
from statistics import geometric_mean, median

import cupy
import numpy as np
from sklearn.metrics import adjusted_rand_score

import grdpg_gpu as gg
from bench import gpu_peers as peers
from bench.graphs import N_BLOCKS, block_model
from grdpg_gpu.backends import Fused

EDGES = (10**6, 10**7, 10**8, 10**9)
EDGES_PER_NODE = 20
IN_THE_NOISE = 32
NOISE_UP_TO = 10**8  # edges; beyond, the peer alone would take minutes
NCV = {N_BLOCKS: (20, 24, 28, 32, 40), IN_THE_NOISE: (64, 96, 144)}


def machine():
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    return {
        "card": card["name"].decode(),
        "driver": cupy.cuda.runtime.driverGetVersion(),
        "cupy": cupy.__version__,
    }


def timed(call, budget_s=0.3):
    """Return the median seconds and the result. The first call counts only if it is a long one."""
    times = []
    while not times or (len(times) < 16 and (sum(times) < budget_s or len(times) == 1 > times[0])):
        result = None
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        result = call()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return float(f"{median(times[1:] or times):.4g}"), result


def measure(most_edges):
    """Yield the name of a table and a row of it."""
    source = cupy.zeros(2**29, np.float32)
    copy_rate = 2 * source.nbytes / timed(source.copy)[0]
    del source
    yield "copy", {"gb_per_s": round(copy_rate / 1e9)}
    candidates = {}
    for n_edges in (size for size in EDGES if size <= most_edges):
        for heavy in (False, True):
            about = {"edges": n_edges, "degrees": "heavy-tailed" if heavy else "even"}
            for name, row in _measure_graph(
                n_edges, heavy, copy_rate, candidates.setdefault(heavy, {})
            ):
                yield name, about | row
            cupy.get_default_memory_pool().free_all_blocks()


def _measure_graph(n_edges, heavy, copy_rate, candidates):
    n_nodes, matrix = n_edges // EDGES_PER_NODE, "regularized" if heavy else "adjacency"
    sources, targets, blocks = block_model(cupy, n_nodes, n_edges, heavy_tailed=heavy)
    if n_edges == EDGES[-1]:
        ends = sources.get(), targets.get()
        seconds, _ = timed(
            lambda: gg.embed(gg.Graph.from_edges(*ends), 10, matrix=matrix).positions
        )
        yield "from_host", {"matrix": matrix, "seconds": seconds}
    else:  # CuPy's own construction runs out of memory on the largest.
        yield "labels", _labels(sources, targets, blocks)
    seconds, graph = timed(partial(gg.Graph.from_edges, sources, targets))
    yield "build", {"seconds": seconds, "largest_degree": int(graph.degrees.max())}
    sources = targets = ends = None
    cupy.get_default_memory_pool().free_all_blocks()
    yield "product", _product(replace(graph), copy_rate)
    ready = peers.regularized(peers.as_cupyx(graph)) if heavy else peers.as_cupyx(graph)
    for d in (N_BLOCKS, IN_THE_NOISE)[: 1 + (n_edges <= NOISE_UP_TO)]:
        row, ranking = _embed(graph, ready, matrix, d, candidates.get(d, NCV[d]))
        # Long solves try only the two sizes of basis that did best on the graph before.
        candidates[d] = ranking[:2] if row["cupyx_s"] > 0.05 else NCV[d]
        yield "embed", row


def _product(graph, copy_rate):
    x = cupy.ones((8, graph.n_nodes), np.float32)
    out, entries = cupy.empty_like(x), graph.adjacency.n_entries
    repeats = max(1, 2 * 10**8 // entries)
    seconds = (
        timed(lambda: [graph.layout.multiply(x, out, Fused()) for _ in range(repeats)])[0] / repeats
    )
    reference = timed(partial(peers.as_cupyx(graph).dot, x.T))[0]
    moved = graph.adjacency.offsets.nbytes + (4 + 32) * entries + out.nbytes
    return {
        "seconds": seconds,
        "cupyx_s": reference,
        "share_of_copy": round(moved / seconds / copy_rate, 2),
    }


def _embed(graph, ready, matrix, d, candidates):
    # A copy of the graph has none of the layout or degrees that an earlier call made.
    seconds, ours = timed(lambda: gg.embed(replace(graph), d, matrix=matrix))
    values, record = ours.eigenvalues, ours.convergence
    residual = peers.true_residual(ready, values, ours.positions)
    if residual > peers.TOL:
        raise SystemExit(f"Our residual is {residual:.2e}.")
    del ours
    runs = {ncv: _tuned_peer(ready, values, ncv) for ncv in candidates}
    ranking = sorted(runs, key=runs.get)
    peer_s, peer_residual = runs[ranking[0]]
    row = {
        "matrix": matrix,
        "d": d,
        "seconds": seconds,
        "residual": residual,
        "products": record.n_products,
    }
    return row | {"cupyx_s": peer_s, "cupyx_residual": peer_residual, "ncv": ranking[0]}, ranking


def _tuned_peer(ready, values, ncv):
    """The peer is told the smallest wanted eigenvalue, from which its tolerance follows."""
    sizes = cupy.sort(abs(values))
    for share in (1, 0.3):
        tol = share * peers.TOL * float(sizes[0])
        seconds, found = timed(partial(peers.solve, ready, len(values), ncv, tol), 0.1)
        residual = peers.true_residual(ready, *found)
        if residual <= peers.TOL and abs(cupy.sort(abs(found[0])) / sizes - 1).max() < 1e-3:
            return seconds, residual
    return np.inf, residual


def _labels(sources, targets, blocks):
    def job():
        return gg.cluster(gg.Graph.from_edges(sources, targets), N_BLOCKS)

    seconds, ours = timed(job)
    ours_ari = _agreement(blocks[ours.nodes], ours.labels)
    # The regularized matrix's tenth eigenvalue is near 0.25.
    plain = partial(peers.cluster, sources, targets, len(blocks), N_BLOCKS, tol=0.25 * peers.TOL)
    peer_s, labels = min(
        (timed(partial(plain, ncv=ncv)) for ncv in (24, 32)), key=lambda run: run[0]
    )
    return {
        "seconds": seconds,
        "ari": ours_ari,
        "cupy_s": peer_s,
        "cupy_ari": _agreement(blocks, labels),
    }


def _agreement(truth, labels):
    return round(adjusted_rand_score(truth[:200_000].get(), labels[:200_000].get()), 4)


def summarize(results):
    def gain(rows, peer):
        return round(geometric_mean(row[peer] / row["seconds"] for row in rows), 2)

    embeds = results["embed"]
    return {
        "embed": gain(embeds, "cupyx_s"),
        **{f"embed_d{d}": gain([row for row in embeds if row["d"] == d], "cupyx_s") for d in NCV},
        "labels": gain(results["labels"], "cupy_s"),
    }
