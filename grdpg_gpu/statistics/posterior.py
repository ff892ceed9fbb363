"""A posterior for each node's position, and what follows from it for edges."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grdpg_gpu.backends.protocol import Array
from grdpg_gpu.embedding.result import Embedding
from grdpg_gpu.embedding.tables import Columns, Tabular, numbered
from grdpg_gpu.errors import InputError
from grdpg_gpu.geometry.arrays import checked_count, checked_seed, each_chunk, pair_products
from grdpg_gpu.statistics.alignment import signs_of
from grdpg_gpu.statistics.covariances import check_level, for_every_node, sampling_error_of
from grdpg_gpu.statistics.prior import SAMPLE_SIZE, Prior, condition, learn_prior
from grdpg_gpu.statistics.sampling_error import SamplingError

MOST_CLUSTERS = 64
_LEARNING_EDGES = 0.1  # Noise that is overstated would be taken out of the learned spreads.


class Intervals(NamedTuple):
    estimates: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Tabular):
    """Independent posteriors, one for each of ``nodes``, in the frame of ``embedding``."""

    means: Array
    """(n, d)"""
    covariances: Array
    """(n, d, d)"""
    prior: Prior | None
    """The learned mixture; None if the prior is flat."""
    embedding: Embedding

    @property
    def nodes(self) -> Array:
        return self.embedding.nodes

    @property
    def backend(self) -> str:
        return self.embedding.backend

    def draws(self, n_draws: int, *, random_state: int = 0) -> Array:
        """Return ``(n_draws, n, d)`` positions. Every backend draws the same ones."""
        seed, (n, d) = checked_seed(random_state), self.means.shape
        checked_count(n_draws, "n_draws")
        backend, dtype = self.embedding.graph.backend, self.means.dtype
        with backend.working("hold the draws", n_draws * n * d * dtype.itemsize):
            out, random = backend.xp.empty((n_draws, n, d), dtype), np.random.default_rng(seed)
            k = 1 if self.prior is None else 2 * len(self.prior.shares)
            noise = self.prior and SamplingError(self.embedding, signs_of(self.embedding, "draws"))
            for rows in backend.points.chunks(n, 8 * d * (k + d + n_draws)):
                x = backend.asarray(self.embedding.positions[rows]).astype(np.float64)
                x -= noise.biases(rows) if noise else 0
                # One more normal chooses the component, so that chunks do not change the draws.
                normals = random.standard_normal((len(x), n_draws, d + 1))
                out[:, rows] = self._drawn(rows, x, normals).swapaxes(0, 1)
            return self.embedding.graph.output(out)

    def _drawn(self, rows: slice, x: Array, normals: np.ndarray) -> Array:
        from scipy.special import ndtr

        backend = self.embedding.graph.backend
        xp, steps = backend.xp, backend.asarray(normals[..., :-1])
        if self.prior is None:
            roots = xp.linalg.cholesky(backend.asarray(self.covariances[rows]).astype(np.float64))
            return x[:, None] + steps @ roots.swapaxes(1, 2)
        shares, means, variances, axes, _ = condition(backend, self.prior.heavy_tailed, x)
        picks, starts = backend.asarray(ndtr(normals[..., -1])), xp.cumsum(shares, axis=0) - shares
        found = xp.zeros_like(steps)
        for part in range(len(shares)):
            drawn = means[part][:, None] + steps * xp.sqrt(variances[part])[:, None] @ axes[part]
            found = xp.where((picks >= starts[part][:, None])[..., None], drawn, found)
        return found

    def edge_intervals(self, sources: Any, targets: Any, level: float = 0.95) -> Intervals:
        """Return credible intervals for the probabilities of edges, by node name.

        Each is the normal interval with the posterior mean and variance of xᵀ I_pq y, cut to
        [0, 1].
        """
        from scipy.special import ndtri

        from grdpg_gpu.graph.lookup import find_names

        check_level(level)
        if self.embedding.matrix != "adjacency":
            raise InputError("edge_intervals needs the posterior of matrix='adjacency'.")
        if len(sources) != len(targets):
            raise InputError(f"There are {len(sources):,} sources but {len(targets):,} targets.")
        backend, graph = self.embedding.graph.backend, self.embedding.graph
        with backend.working("find the intervals"):
            xp, signs = backend.xp, backend.asarray(signs_of(self.embedding, "edge_intervals"))
            i, j = (find_names(self.nodes, names, backend) for names in (sources, targets))
            if (i == j).any():
                raise InputError("A pair names one node twice, and the model has no self-loops.")
            means, covariances = backend.asarray(self.means), backend.asarray(self.covariances)
            centres, variances = xp.empty(len(i)), xp.empty(len(i))

            def fill(pairs: slice) -> None:
                x, a = means[i[pairs]].astype(np.float64), covariances[i[pairs]]
                y, b = means[j[pairs]] * signs, covariances[j[pairs]] * signs * signs[:, None]
                centres[pairs] = (x * y).sum(axis=1)
                terms = a * (b + y[:, :, None] * y[:, None]) + b * x[:, :, None] * x[:, None]
                variances[pairs] = terms.sum(axis=(1, 2))

            each_chunk(backend, len(i), 8 * len(signs) ** 2, fill)
            reach = float(ndtri((1 + level) / 2)) * xp.sqrt(xp.maximum(variances, 0))
            return Intervals(
                *(graph.output(xp.clip(centres + side * reach, 0, 1)) for side in (0, -1, 1))
            )

    def __repr__(self) -> str:
        prior = "flat" if self.prior is None else f"{len(self.prior.shares)}-Gaussian"
        return f"<Posterior: {len(self.means):,} nodes, {prior} prior, on {self.backend}>"

    def table_columns(self) -> Columns:
        errors = self.covariances.diagonal(0, 1, 2) ** 0.5
        return {"node": self.nodes} | numbered("x", self.means) | numbered("se", errors)


def posterior(
    embedding: Embedding,
    *,
    prior: str = "flat",
    n_clusters: int | None = None,
    random_state: int = 0,
) -> Posterior:
    """Return a posterior for each node's position, with the central limit theorem as likelihood.

    It covers the embeddings that ``covariances`` does.

    Parameters
    ----------
    prior
        ``"flat"``, or ``"mixture"`` for a mixture of Gaussians learned from the embedding, which
        draws each node toward those like it.
    n_clusters
        How many Gaussians, up to 64; chosen by BIC if left out.
    """
    seed = checked_seed(random_state)
    if prior not in ("flat", "mixture"):
        raise InputError(f"prior must be 'flat' or 'mixture', not {prior!r}.")
    if n_clusters is not None and prior == "flat":
        raise InputError("n_clusters belongs to prior='mixture'.")
    noise = sampling_error_of(embedding, "posterior")
    graph, backend, (n, d) = embedding.graph, noise.backend, noise.points.shape
    if n_clusters is not None:
        checked_count(n_clusters, "n_clusters", min(MOST_CLUSTERS, n))
    if prior == "flat":
        covariances = graph.output(for_every_node(noise, (d, d), lambda matrices: matrices))
        return Posterior(embedding.positions, covariances, None, embedding)

    with backend.working("find the posteriors", n * d * d * noise.points.dtype.itemsize):
        xp, positions = backend.xp, backend.asarray(embedding.positions)
        rows = backend.asarray(
            np.random.default_rng(seed).choice(n, min(n, SAMPLE_SIZE), replace=False)
        )
        x, errors = (
            backend.to_host(a).astype(np.float64)
            for a in (
                positions[rows] - noise.biases(rows),
                noise.of_positions(rows, _LEARNING_EDGES),
            )
        )
        learned = learn_prior(x, errors, n_clusters, float(noise.noise_shares.max()), seed)
        means, covariances = xp.empty_like(positions), xp.empty((n, d, d), positions.dtype)

        def fill(rows: slice) -> None:
            x = positions[rows] - noise.biases(rows)
            shares, centres, variances, axes, _ = condition(backend, learned.heavy_tailed, x)
            mean = (shares[..., None] * centres).sum(axis=0)
            gaps = ((centres - mean) * xp.sqrt(shares)[..., None]).swapaxes(0, 1)
            along = (shares[..., None] * variances).swapaxes(0, 1).reshape(len(mean), -1)
            within = along @ pair_products(backend, axes.reshape(-1, d))
            means[rows] = mean
            covariances[rows] = within.reshape(-1, d, d) + gaps.swapaxes(1, 2) @ gaps

        each_chunk(backend, n, 8 * d * (2 * len(learned.shares) + d), fill)
        return Posterior(graph.output(means), graph.output(covariances), learned, embedding)
