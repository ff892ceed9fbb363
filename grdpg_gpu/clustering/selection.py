"""The default clustering: the blocks of a block model if one fits, and else a spectral cut.

``python -m bench quality`` is the check.
"""

from typing import NamedTuple

import numpy as np

from grdpg_gpu import progress
from grdpg_gpu.clustering.block_model import BlockModel, block_problem
from grdpg_gpu.clustering.block_search import (
    BlockSearch,
    as_labelling,
    distinctness,
    has_homogeneous_blocks,
)
from grdpg_gpu.clustering.candidates import LARGE, SpectralCandidates
from grdpg_gpu.clustering.labelling import Labeller, Labelling
from grdpg_gpu.embedding.dimension import MAX_DIMENSION, count_signal
from grdpg_gpu.embedding.spectrum import Spectrum
from grdpg_gpu.graph.graph import Graph

_FEW = 24  # Up to so many clusters, eigenvectors are quicker to find than a sketch.
_CROWDED = 1.15  # times the first eigenvalue in the noise
_DISTINCT = 2.0  # A merge of two real blocks loses this many times the nats that it saves.
_SPARSE_TABLE = 0.2  # the share of its cells, past one for each block, that may be special


class Selection(NamedTuple):
    labelling: Labelling
    spectrum: Spectrum | None
    """The leading K pairs of the graph, if they were found on the way."""


def select_clusters(
    graph: Graph, as_given: Graph, k: int | None, labeller: Labeller, seed: int
) -> Selection:
    """``as_given`` is the graph before any change to its weights."""
    candidates = SpectralCandidates(graph, as_given, labeller, seed)
    if graph.has_negative_weights:  # The block model is one of counts.
        found = candidates.best(k or _count_signed(candidates))
    elif k is None:
        found = _without_k(candidates, seed)
    else:
        found = (k > _FEW and _resized_blocks(candidates, k, seed)) or candidates.best(k)
    return Selection(found, candidates.known_spectrum(found.k))


def _count_signed(candidates: SpectralCandidates) -> int:
    found = candidates.signal(MAX_DIMENSION)
    count = len(found.values)
    return candidates.count_at_gap(2, count) if _trails_off(found) else max(count, 1)


def _without_k(candidates: SpectralCandidates, seed: int) -> Labelling:
    candidates.set_aside_small_components(None)
    estimate = count_signal(candidates.undirected, seed=seed)
    count, is_clean = _FEW + 1, False
    if estimate <= _FEW:
        found = candidates.signal(_FEW + 1)
        count = len(found.values)
        is_clean = count <= _FEW and not _trails_off(found)

    # A small graph can afford to look for blocks that are too small to show in the spectrum.
    has_wide_gap = is_clean and count > 1 and candidates.has_wide_gap(count)
    could_be_blocks = True
    if not is_clean or (count > 1 and candidates.graph.n_entries < LARGE):
        search, model = _fitted(candidates, seed)
        is_planted, n_modes = _is_planted(model), 1 + model.problem.is_two_mode
        could_be_blocks = is_planted or model.saving <= 0
        # A few weak blocks show better in the spectrum, and a wide gap in it is not overruled.
        is_overruled = is_clean and (search.is_faint or count * n_modes > model.k)
        if has_wide_gap and not _is_flat(model):
            is_overruled |= bool(
                np.sort(model.sizes)[-count * n_modes :].sum() < 0.85 * model.sizes.sum()
            )
        if could_be_blocks and _is_concise(model, estimate) and not is_overruled:
            # The two colours of a small lattice's patches pass for weak blocks.
            is_weak = distinctness(model) < _DISTINCT
            return (is_weak and candidates.bottlenecks(None)) or as_labelling(model)

    if candidates.n_components > _FEW:
        return candidates.components()
    if has_wide_gap:
        return candidates.best(max(count, candidates.n_components))
    if bottlenecks := candidates.bottlenecks(None):
        return bottlenecks
    least = max(candidates.n_components, count if is_clean and could_be_blocks else 2)
    if count <= 1 or (is_clean and candidates.graph.n_entries >= LARGE):
        return candidates.best(max(count, candidates.n_components))
    # The noise edge errs on the high side, so a gap just under it counts too.
    return candidates.best(candidates.count_at_gap(least, max(least, min(count + 2, _FEW))))


def _trails_off(found: Spectrum) -> bool:
    """Whether the pairs above the noise come ever closer to it, as a real graph's do.

    A block model has one for each block, and then a gap; or, if its blocks are weak, all crowded.
    """
    n_crowded = int((abs(found.values) < _CROWDED * abs(found.next_value)).sum())
    return 3 <= n_crowded < len(found.values) - 1


def _fitted(candidates: SpectralCandidates, seed: int) -> tuple[BlockSearch, BlockModel]:
    groups = candidates.components_as_array()
    with progress.task("Fitting the block model"):
        search = BlockSearch(block_problem(candidates.undirected, groups), seed)
        return search, search.best()


def _is_planted(model: BlockModel) -> bool:
    """Whether the graph looks drawn from these blocks: alike within, and unlike each other."""
    return (_is_flat(model) or distinctness(model) >= _DISTINCT) and has_homogeneous_blocks(model)


def _is_flat(model: BlockModel) -> bool:
    """Whether the last nats of the labels explain as much as the average one, however little."""
    return distinctness(model) * model.entropy > model.fit


def _is_concise(model: BlockModel, n_eigenvalues: float) -> bool:
    """Whether the blocks shorten the description, and are not the steps of a staircase on a slope.

    Most pairs of them must be alike, unless the spectrum bears them out.
    """
    is_sparse = model.n_special - model.k <= _SPARSE_TABLE * model.k**2
    is_borne_out = n_eigenvalues > max(_FEW, 0.6 * model.k / (1 + model.problem.is_two_mode))
    return model.saving > 0 and (is_sparse or is_borne_out)


def _resized_blocks(candidates: SpectralCandidates, k: int, seed: int) -> Labelling | None:
    """The block model's clusters, if it fits and has at least half of the ``k`` asked for."""
    candidates.set_aside_small_components(k)
    search, model = _fitted(candidates, seed)
    if 2 * model.k < k or not _is_planted(model):
        return None
    found = as_labelling(model if model.problem.is_two_mode else search.resized(model, k))
    return found if found.k == k else None
