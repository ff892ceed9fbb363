"""The measures that a row can name. Each yields fields of its result, as soon as it has them."""

import itertools
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cupy
import numpy as np

import grdpg_gpu as gg
from bench import graphs
from bench.gpu import peers
from bench.gpu.plan import DRAWN
from bench.launch import ROOT

TOL = 1e-4
EDGES_PER_NODE = 20
N_COMMUNITIES = 100  # where no labels are wanted
TUNING_S = 8  # After this long, the peer tries no further setting if one has worked.
_SCORED_NODES = 200_000


def machine():
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    yield {
        "card": card["name"].decode(),
        "driver": cupy.cuda.runtime.driverGetVersion(),
        "cupy": cupy.__version__,
        "python": platform.python_version(),
        "cores": os.cpu_count(),
    }


def embed(row, path):
    """From a graph with nothing cached, against cupyx with its matrix ready-made."""
    graph = _graph(row, path)
    cupy.get_default_memory_pool().free_all_blocks()
    yield {"n_nodes": graph.n_nodes, "n_edges": graph.n_edges}
    seconds, ours = _timed(lambda: gg.embed(_afresh(graph), row.d, matrix=row.matrix, tol=TOL))
    yield {"seconds": seconds, **_effort(ours)}

    found = ours.eigenvalues, ours.positions, ours.right_positions
    del ours
    cupy.get_default_memory_pool().free_all_blocks()
    matrix = peers.as_cupyx(graph)
    if row.matrix == "regularized":
        matrix = peers.regularized(matrix, symmetric=graph.symmetric)
    problem = peers.Problem(matrix, symmetric=graph.symmetric)
    residual, sizes = problem.true_residual(*found), _sizes(found[0])
    del found
    yield {"residual": _rounded(residual)}
    if not residual <= TOL:
        raise ArithmeticError(f"Our residual is {residual:.3g}.")

    trials = []
    for trial in _tune(problem, sizes):
        trials.append(trial)
        yield {"trials": trials}
    if not (accurate := [trial for trial in trials if trial["accurate"]]):
        yield {"unfinished": "no setting of cupyx reached the residual"}
        return
    if max(trial["most_above_ours"] for trial in accurate) > 10 * TOL:
        raise ArithmeticError("cupyx found a larger eigenvalue than we did.")
    # It is timed even if it missed a repeated eigenvalue, which `most_below_ours` then shows.
    peer_s = min(trial["seconds"] for trial in accurate)
    yield {"peer_s": peer_s, "gain": _rounded(peer_s / seconds)}


def _tune(problem, sizes):
    """Yield trials of each solver and size of basis, down to the loosest tolerance that works."""
    d, has_worked = len(sizes), False
    bases = problem.basis_sizes(d)
    for solve in problem.solvers:  # One restart compiles its kernels.
        solve(d, ncv=bases[0], tol=1e-30, maxiter=bases[0] + 1)
    start = time.perf_counter()
    for ncv, solve in itertools.product(bases, problem.solvers):
        if has_worked and time.perf_counter() - start > TUNING_S:
            return
        for tol in problem.tolerances(TOL, float(sizes[0])):
            trial = {"solver": solve.__name__, "ncv": ncv, "tol": _rounded(tol)}
            try:
                seconds, found = _timed(partial(solve, d, ncv=ncv, tol=tol), least_runs=1)
            except (RuntimeError, np.linalg.LinAlgError) as error:  # Its recurrence broke down.
                yield trial | {"accurate": False, "failure": repr(error)}
                break
            residual, excess = problem.true_residual(*found), _sizes(found[0]) / sizes - 1
            del found
            yield trial | {
                "seconds": seconds,
                "accurate": residual <= TOL,
                "residual": _rounded(residual),
                "most_above_ours": _rounded(excess.max()),
                "most_below_ours": _rounded(-excess.min()),
            }
            if residual <= TOL:
                has_worked = True
                break


def labels(row, path):
    """From edge arrays on the device to labels there, given their number."""
    sources, targets, truth = _communities(row, row.d)
    seconds, ours = _timed(lambda: gg.cluster(gg.Graph.from_edges(sources, targets), row.d))
    nodes = ours.nodes[:_SCORED_NODES]
    agreement = partial(_agreement, truth[nodes].get())
    yield {"seconds": seconds, "ari": agreement(ours.labels[:_SCORED_NODES].get())}
    del ours

    trials, plain = [], partial(peers.cluster, sources, targets, len(truth), row.d)
    plain(2 * row.d, 0.1)  # compiles its kernels
    for tol, ncv in itertools.product((1e-2, 1e-3), (2 * row.d, 3 * row.d)):
        peer_s, found = _timed(partial(plain, ncv, tol), least_runs=1)
        ari = agreement(found[nodes].get())
        trials.append({"ncv": ncv, "tol": tol, "seconds": peer_s, "ari": ari})
        yield {"trials": trials}
    good = max(trial["ari"] for trial in trials) - 0.02
    peer_s, ari = min((trial["seconds"], trial["ari"]) for trial in trials if trial["ari"] >= good)
    yield {"peer_s": peer_s, "peer_ari": ari, "gain": _rounded(peer_s / seconds)}


def from_host(row, path):
    """From NumPy arrays of edges, in ordinary memory, to NumPy positions."""
    ends = [end.get() for end in _communities(row, N_COMMUNITIES)[:2]]
    cupy.get_default_memory_pool().free_all_blocks()
    build = partial(gg.Graph.from_edges, *ends, backend="cuda")
    seconds, ours = _timed(lambda: gg.embed(build(), row.d, matrix=row.matrix))
    yield {"n_edges": ours.graph.n_edges, "seconds": seconds, **_effort(ours)}
    del ours
    yield {"build_s": _timed(build, least_runs=1)[0]}


def cold_command(row, path):
    """A new process with no option given. The first may compile kernels that the second loads."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sources, targets, truth = (array.get() for array in _communities(row, row.d))
    cupy.get_default_memory_pool().free_all_blocks()
    with tempfile.TemporaryDirectory() as folder:
        edges, clusters = Path(folder, "edges.parquet"), Path(folder, "clusters.parquet")
        pq.write_table(pa.table({"source": sources, "target": targets}), edges)
        command = [sys.executable, "-m", "grdpg_gpu", "cluster", edges, "-o", clusters, "--json"]
        for field in ("first_s", "seconds"):
            start = time.perf_counter()
            done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
            seconds = time.perf_counter() - start
            if done.returncode:
                raise ChildProcessError(done.stderr)
            yield {field: _rounded(seconds)}
        found = pq.read_table(clusters)[:_SCORED_NODES]
    summary = json.loads(done.stdout)
    ari = _agreement(truth[found["node"].to_numpy()], found["cluster"].to_numpy())
    yield {"backend": summary["backend"], "n_clusters": summary["n_clusters"], "ari": ari}


def _communities(row, n_communities):
    return graphs.communities(cupy, row.edges // EDGES_PER_NODE, row.edges, n_communities)


def _graph(row, path):
    kind = {name: row.kind == name for name in ("directed", "bipartite")}
    if row.graph not in DRAWN:
        return gg.read_graph(path, backend="cuda", **kind)
    if row.graph == "kronecker":
        ends = graphs.kronecker(cupy, round(math.log2(row.edges / 16)))
    elif row.graph == "communities":
        ends = _communities(row, N_COMMUNITIES)
    else:
        ends = graphs.block_model(cupy, row.edges // EDGES_PER_NODE, row.edges)
    return gg.Graph.from_edges(*ends[:2], **kind)


def _afresh(graph):
    """The matrix alone, with no layout, degrees or spectrum. Its results stay on the device."""
    kind = {"directed": graph.directed, "bipartite": graph.bipartite}
    return gg.Graph(
        graph.adjacency, backend=graph.backend, n_edges=graph.n_edges, on_device=True, **kind
    )


def _timed(call, least_runs=2):
    """Return the least seconds of up to nine runs, which leaves out compiling, and a result."""
    times = []
    while len(times) < least_runs or (len(times) < 9 and sum(times[least_runs - 1 :]) < 0.2):
        result = None  # Its memory is free for the next run.
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        result = call()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return _rounded(min(times)), result


def _effort(embedding):
    """The method, and every count of the solver's work."""
    record = vars(embedding.convergence)
    return {name: np.asarray(value).item() for name, value in record.items() if np.isscalar(value)}


def _sizes(values):
    return np.sort(abs(values.get()))


def _agreement(truth, found):
    from sklearn.metrics import adjusted_rand_score

    return round(adjusted_rand_score(truth, found), 3)


def _rounded(number):
    return float(f"{number:.4g}") if math.isfinite(number) else None
