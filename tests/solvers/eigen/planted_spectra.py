"""A diagonal matrix as an operator: any spectrum can be planted, and the answer is known."""

from dataclasses import dataclass, field

import numpy as np
from numpy.testing import assert_allclose

from grdpg_gpu.backends.blocks import finish_product, widened
from grdpg_gpu.backends.choice import get_backend
from grdpg_gpu.backends.protocol import SolverAdvice
from grdpg_gpu.solvers.eigen.problem import Eigenproblem
from grdpg_gpu.solvers.eigen.solve import eigenpairs
from grdpg_gpu.solvers.operators import PLAIN, BlockOperator, Space, add_terms

NOISE = np.cos(np.linspace(0, np.pi, 1500))


@dataclass
class Diagonal:
    values: np.ndarray
    chosen: SolverAdvice = field(default=SolverAdvice(2, 0.3))

    def __post_init__(self):
        self.space = Space(get_backend("cpu"), len(self.values), len(self.values))
        bound = abs(self.values).max()
        self.bounds = (0 if self.values.min() >= 0 else -bound, bound)

    def solver_advice(self, count):
        return self.chosen

    def apply(self, x, out, terms=PLAIN):
        out[...] = add_terms(terms, terms.alpha * self.values.astype(x.dtype) * x)

    def block_operator(self, width, dtype):
        def apply(x, out, terms):
            finish_product(self.values[:, None] * widened(x), out, terms)

        return BlockOperator(apply, None)


def check(values, count, advice, order="magnitude", seed=0):
    problem = Eigenproblem(count, order, 1e-4)
    found, record = eigenpairs(Diagonal(values, advice), problem, seed=seed)
    assert_allclose(
        problem.keys(found.values), np.sort(problem.keys(values))[::-1][:count], rtol=3e-4
    )
    residuals = np.linalg.norm(found.vectors * (values - found.values[:, None]), axis=1)
    assert (residuals <= 1e-4 * abs(found.values)).all()
    assert_allclose(found.vectors @ found.vectors.T, np.eye(count), atol=1e-4)
    return record
