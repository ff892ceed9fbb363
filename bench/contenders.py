"""One timed solve in a fresh process, which ``bench.speed`` starts.

It imports nothing of ours for a peer, so that it runs in a peer's own environment too.
"""

import json
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

TOL = 1e-4


def ours(matrix, d, kind, problem):
    import grdpg_gpu as gg

    directed = kind == "directed" or None
    found = gg.embed(matrix, d, matrix=problem["matrix"], directed=directed, backend="cpu")
    return found.eigenvalues, found.positions, found.right_positions


def _arpack(matrix, d, kind, ncv=None, tol=0):
    from scipy.sparse.linalg import eigsh, svds

    start = np.random.default_rng(0).normal(size=min(matrix.shape)).astype(matrix.dtype)
    if kind == "symmetric":
        return *eigsh(matrix, d, ncv=ncv, tol=tol, v0=start), None
    # svds squares its tolerance.
    left, values, right = svds(matrix, d, ncv=ncv, tol=tol**0.5, v0=start)
    return values, left, right.T


def tuned(matrix, d, kind, _):
    return _arpack(matrix, d, kind, max(2 * d + 1, 20), TOL)


def tuned_wide(matrix, d, kind, _):
    return _arpack(matrix, d, kind, 3 * d + 2 if d > 6 else 12, TOL)


def default(matrix, d, kind, _):
    return _arpack(matrix, d, kind)


def primme(matrix, d, kind, problem):
    import primme

    # Its tolerance is relative to the norm, so it is told how far the values spread.
    matrix, options = sp.csr_matrix(matrix), {"tol": TOL * problem["spread"], "which": "LM"}
    if kind == "symmetric":
        return *primme.eigsh(matrix, d, method="PRIMME_DEFAULT_MIN_MATVECS", **options), None
    left, values, right = primme.svds(matrix, d, **options)
    return values, left, right.T


def sknetwork(matrix, d, kind, _):
    from sknetwork.linalg import LanczosEig, LanczosSVD

    if kind == "symmetric":
        found = LanczosEig("LM", tol=TOL).fit(sp.csr_matrix(matrix), d)
        return found.eigenvalues_, found.eigenvectors_, None
    found = LanczosSVD(tol=TOL**0.5).fit(sp.csr_matrix(matrix), d)
    return found.singular_values_, found.singular_vectors_left_, found.singular_vectors_right_


def graspologic(matrix, d, kind, _):
    from graspologic.embed import select_svd

    # Its default, a randomised SVD, comes nowhere near the tolerance.
    left, values, right = select_svd(matrix, d, algorithm="truncated")
    return values, left, right.T


CONTENDERS = {
    f.__name__: f for f in (ours, tuned, tuned_wide, default, primme, sknetwork, graspologic)
}


def memory_mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def main(contender, name, d, kind, spread, folder, limit_s):
    problem = {"matrix": name, "spread": float(spread)}

    def load(file):
        matrix = sp.csr_array(sp.load_npz(Path(folder, file)))
        return matrix.astype(np.float64) if contender == "default" else matrix

    solve = CONTENDERS[contender]
    solve(load("warm-up.npz"), 2, kind, problem)  # imports, and loads compiled code
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = memory_mib("VmRSS")
    matrix = load("adjacency.npz" if contender == "ours" else "matrix.npz")
    signal.setitimer(signal.ITIMER_REAL, float(limit_s))
    start = time.perf_counter()
    values, left, right = solve(matrix, int(d), kind, problem)
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(json.dumps({"seconds": round(seconds, 4), "mib": memory_mib("VmHWM") - before}))
    sides = {"left": left} if right is None else {"left": left, "right": right}
    np.savez(Path(folder, "found.npz"), values=values, **sides)


if __name__ == "__main__":
    main(*sys.argv[1:])
