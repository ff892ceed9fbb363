"""Runs ``python -m bench gpu`` on the stand-in, with the rows given as JSON in the first argument.

The benchmark's worker imports this file too, and so gets the same stand-in. That gains here what
only the benchmark may use: CuPy's random numbers, and its eigensolvers, played by SciPy's.
"""

import ast
import json
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import scipy.sparse.linalg as scipy_linalg

from tests.cuda import stand_in
from tests.cuda.stand_in import real, sparse
from tests.cuda.stand_in.array import unwrap, wrap


@real.like(real.cupy.random.Generator)
class Generator:
    def __init__(self, seed):
        self._host = np.random.default_rng(seed)

    def random(self, size):
        return wrap(self._host.random(size))

    def integers(self, low, high, size, dtype):
        return wrap(self._host.integers(low, high, size, dtype))


def with_cupys_signature(function):
    """CuPy's solvers do not import without CUDA's libraries, so read their source."""
    source = Path(real.cupyx.__file__).parent / "scipy/sparse/linalg/_eigen.py"
    definitions = {getattr(node, "name", ""): node for node in ast.parse(source.read_text()).body}
    parameters = ast.unparse(definitions[function.__name__].args)
    return real.checked(eval(f"lambda {parameters}: 0"), function)


class LinearOperator(scipy_linalg.LinearOperator):
    def __init__(self, shape, matvec, dtype):
        super().__init__(dtype, shape)
        self._on_device = matvec

    def _matvec(self, x):
        return unwrap(self._on_device(wrap(x)))


@with_cupys_signature
def eigsh(a, k, *, ncv, tol, maxiter, which="LM", v0=None):
    """Exact pairs, spoiled by about what ``tol`` allows in the installed CuPy."""
    assert k + 2 <= ncv < a.shape[0] and a.dtype == np.float32
    assert v0 is None or unwrap(v0).shape == a.shape[:1]
    matrix = a if isinstance(a, LinearOperator) else a._scipy()
    values, vectors = scipy_linalg.eigsh(matrix, k, which=which, rng=0)
    noise = np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
    noise /= np.linalg.norm(matrix @ noise - noise * values, axis=0)
    is_relative = np.lib.NumpyVersion(real.cupy.__version__) >= "14.3.0"
    return wrap((values, vectors + 1.5 * tol * (abs(values) if is_relative else 1) * noise))


@with_cupys_signature
def svds(a, k, *, ncv, tol, maxiter):
    assert k + 2 <= ncv < min(a.shape)
    return wrap(scipy_linalg.svds(a._scipy(), k, rng=0))


def transposed(matrix):
    parts = matrix.data, matrix.indices, matrix.indptr
    return sparse.csc_matrix(parts, shape=matrix.shape[::-1])


stand_in.install()
stand_in.cupy.random = real.Module(real.cupy.random, default_rng=lambda seed: Generator(seed))
sparse.csr_matrix.T = property(transposed)
sys.modules["cupyx.scipy.sparse.linalg"] = linalg = ModuleType("linalg")
vars(linalg).update(LinearOperator=LinearOperator, eigsh=eigsh, svds=svds)

if __name__ == "__main__":
    from bench import gpu

    gpu.plan.MAIN = [gpu.plan.Row(*row) for row in json.loads(sys.argv[1])]
    gpu.checks.MAIN = {}
    sys.exit(gpu.main(sys.argv[2:]))
