"""A random sketch of all the eigenvectors that stand out, however many there are.

Nodes of one block point the same way in it. Its dimension does not grow with the blocks' number.
"""

import numpy as np

from grdpg_gpu.backends.hashing import stream_key
from grdpg_gpu.backends.points import PointCloud
from grdpg_gpu.backends.protocol import Array, ProductTerms
from grdpg_gpu.clustering.block_model import BlockModel, BlockProblem
from grdpg_gpu.solvers.kmeans import squared_lengths

_DIMENSION = 64  # With half as many, the blocks of an LFR graph of mixing 0.7 are lost.
_LEAST_STEPS, _MOST_STEPS = 4, 8
_TAU = 0.1  # of the mean degree
_GROUP = 16  # vectors multiplied together
_MOST_PIECES = 4096
_POINTS_A_PIECE = 40
_MOST_SAMPLED = 256  # members of a block
_N_SMOOTHINGS = 4
_STREAM = 0x736B


class Sketch:
    """Non-backtracking steps of the regularized matrix on random vectors, with unit rows.

    Eigenvalues of both signs grow alike, and faster than the noise between them. The steps end
    once they outweigh it, because any more would let the strongest blocks drown the weakest.
    """

    def __init__(self, problem: BlockProblem, seed: int) -> None:
        graph, backend, xp = problem.graph, problem.graph.backend, problem.graph.backend.xp
        self._graph, self._random = graph, np.random.default_rng(stream_key(seed, _STREAM))
        space, degrees = graph.spaces[0], graph.degrees / graph.layout.unit
        right = ((degrees + _TAU * degrees.mean()) ** -0.5).astype(np.float32)
        left = space.own(right)

        # A step there and back takes a weight's square, on average the typical one times it.
        returns = space.empty(1, np.float32)
        typical = (graph.typical_weight or 1) / graph.layout.unit
        graph.multiply(left[None] ** 2, returns, ProductTerms(-typical, left**2))

        # The leading vector, which has a part for each mode, says only what the degrees are.
        is_source = problem.parents % 2 == 1
        modes = [is_source, ~is_source] if problem.is_two_mode else [~is_source]
        leading = [degrees * right * mode for mode in modes]
        leading = space.own(xp.stack([x / (x @ x) ** 0.5 for x in leading]).astype(np.float32))

        coordinates = xp.empty((_DIMENSION, graph.n_nodes), np.float32)
        older, old, new = (space.empty(_GROUP, np.float32) for _ in range(3))
        own_returns = -space.join(returns[0]).astype(np.float64)
        noise_growth = float(own_returns @ own_returns / own_returns.sum())
        n_steps = _MOST_STEPS
        for first in range(0, _DIMENSION, _GROUP):
            space.fill_random(new, stream_key(seed, _STREAM, first))
            for step in range(n_steps):
                older, old, new = old, new, older
                back = (older, returns[0]) if step else ()
                graph.multiply(old, new, ProductTerms(1.0, left, right, *back))
                space.remove(leading, new)
                if not first and step + 1 >= _LEAST_STEPS:
                    noise = float(own_returns.sum()) / 3 * noise_growth**step
                    if space.inner_on_host(new, new).diagonal().mean() > 2 * noise:
                        n_steps = step + 1
                        break
            coordinates[first : first + _GROUP] = space.join(new)
        del older, old, new, back
        self.is_faint = n_steps > _LEAST_STEPS
        coordinates /= xp.sqrt(squared_lengths(backend, coordinates)) + 1e-30
        self._points = backend.as_points(coordinates, np.ones(_DIMENSION), coordinates.dtype)
        self.pieces = self._pieces(coordinates)

    def _pieces(self, coordinates: Array) -> Array:
        """Cut the nodes more finely than their blocks are likely to be, by spherical k-means."""
        backend, space, n = self._graph.backend, self._graph.spaces[0], self._graph.n_nodes
        k = max(2, min(int(2 * n**0.5), n // 12, _MOST_PIECES))
        chosen = self._random.choice(n, min(n, _POINTS_A_PIECE * k), replace=False)
        sample = backend.asarray(self._points.take(backend.asarray(chosen), axis=0).T)
        centres = backend.to_host(sample[:, :k]).T[None].astype(np.float64)
        labels, sums = backend.xp.full((1, len(chosen)), -1, np.int32), 0.0
        for _ in range(4):
            sums += backend.points.reassign(PointCloud(sample, None, len(chosen)), centres, labels)[
                0
            ]
            centres = sums[..., :-1] / (np.linalg.norm(sums[..., :-1], axis=2)[..., None] + 1e-6)
        if len(chosen) == n:
            return labels[0, backend.asarray(np.argsort(chosen))]
        labels = backend.xp.full((1, space.n_local), -1, np.int32)
        cloud = PointCloud(space.own(coordinates), None, space.n_local)
        backend.points.reassign(cloud, centres, labels)
        return space.join(labels[0])

    def halves(self, model: BlockModel) -> Array:
        """Cut each block a into 2a and 2a + 1, along the principal axis of a sample of its rows."""
        backend, xp, labels = self._graph.backend, self._graph.backend.xp, model.labels
        size = int(np.clip(1.5 * model.sizes.mean(), 2, _MOST_SAMPLED))
        firsts = np.cumsum(model.sizes) - model.sizes
        shares = (xp.arange(size) + self._random.random()) / size
        places = backend.asarray(firsts[:, None]) + backend.asarray(model.sizes[:, None]) * shares
        short = labels.astype(np.uint16) if model.k <= 2**16 else labels  # NumPy sorts these fast.
        members = xp.argsort(short, kind="stable")[places.astype(np.int64)]
        start = backend.asarray(self._random.normal(size=(1, size)), np.float32)

        def bisect(blocks: slice) -> tuple[Array, Array]:
            points = self._points.take(members[blocks], axis=0)
            means = xp.full((1, size), 1 / size, np.float32) @ points
            points -= means
            axes = start @ points
            for _ in range(6):
                axes = axes @ points.swapaxes(1, 2) @ points
                axes /= xp.sqrt((axes * axes).sum(axis=2, keepdims=True)) + 1e-30
            return axes[:, 0], (axes * means).sum(axis=(1, 2))

        parts = backend.map(bisect, backend.points.chunks(model.k, 4 * size * _DIMENSION))
        axes, middles = map(xp.concatenate, zip(*parts, strict=True))
        along = backend.pair_scores(self._points, axes, xp.arange(len(labels)), labels)
        return 2 * labels + (self._smoothed(along - middles.take(labels), model) > 0)

    def _smoothed(self, values: Array, model: BlockModel) -> Array:
        """Add the neighbours' mean, with the sign that it has beside each block's own values.

        That takes out noise, and makes two blocks that attract each other split alike.
        """
        graph, space, xp = self._graph, self._graph.spaces[0], self._graph.backend.xp
        means = space.empty(1, np.float32)
        group_sums, sizes = graph.backend.graphs.group_sums, graph.backend.asarray(model.sizes)
        for _ in range(_N_SMOOTHINGS):
            graph.multiply(space.own(values)[None].astype(np.float32), means, ProductTerms())
            nearby = space.join(means[0]) * (graph.layout.unit / graph.degrees)
            nearby -= (group_sums(model.labels, nearby, model.k) / sizes).take(model.labels)
            agreement = group_sums(model.labels, values * nearby, model.k)
            values = values + xp.sign(agreement).take(model.labels) * nearby
        return values
